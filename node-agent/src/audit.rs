//! What of a coordinator's calls goes into the host's audit log: all that reaches for something.

use refute_proto::Request;
use serde_json::{Value, json};

/// The request's name and its particulars. Variables and files are left out, and may be secret.
pub fn describe(request: &Request) -> Option<(&'static str, Value)> {
    Some(match request {
        Request::Discover(selector) => ("discover", json!({"select": selector})),
        Request::Open(opening) => {
            let (group, workload) = (&opening.group, &opening.workload);
            let mut about = json!({
                "select": group.select, "setup": group.setup, "start": group.start,
                "ready": group.ready, "settle": group.settle, "leader": group.leader,
                "faults": opening.faults, "workload": workload,
                "env": Vec::from_iter(opening.env.keys()),
            });
            if let Some(owner) = &group.owner {
                about["owner"] = json!(owner);
            }
            if let Some(replacement) = &opening.replacement {
                about["replacement"] = json!(replacement);
            }
            ("open", about)
        }
        Request::Configure(round) => ("workload", json!({"workload": round.workload})),
        Request::Run { step, .. } => ("run", json!({"command": step.command()})),
        Request::Arm { injection, .. } => (
            "fault",
            json!({"fault": injection.fault, "for": injection.length}),
        ),
        Request::Watch { spec, .. } => ("watch", json!({"event": spec.event, "hold": spec.hold})),
        Request::Observe(source) => ("observe", json!({"source": source})),
        Request::Close => ("close", json!({})),
        _ => return None,
    })
}
