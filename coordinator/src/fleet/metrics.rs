//! `/metrics` for Prometheus and `/healthz` for probes, in plain HTTP. They name plans, but no
//! run or agent.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fmt::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use refute_proto::{ChangeKind, RunState};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::Fleet;
use super::index::Changed;
use super::outcome::cut;
use crate::{Event, lock};

/// Anyone may connect here, and must not be able to use up the descriptors that agents need.
const MAX_CONNECTIONS: usize = 32;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Each name makes some twenty series in Prometheus. Later plans share one.
const MAX_PLANS: usize = 100;
const OTHER_PLANS: &str = "(other)";

/// Name, label and help.
type Family = (&'static str, &'static str, &'static str);

const AGENTS: Family = ("refute_agents", "", "Agents that are connected.");
const HELD: Family = (
    "refute_queue_held",
    "",
    "1 from `cancel --all` until `release`.",
);
const RUNS: Family = ("refute_runs", "state", "Runs that have not ended.");
const ENDED: Family = ("refute_runs_ended_total", "state", "Runs that have ended.");
const PRUNED: Family = (
    "refute_runs_pruned_total",
    "",
    "Runs that the retention limit removed.",
);
const TRIALS: Family = (
    "refute_trials_total",
    "outcome",
    "Trials and soak rounds judged.",
);
const OPERATIONS: Family = (
    "refute_operations_total",
    "outcome",
    "Operations of judged trials.",
);
const FAULTS: Family = (
    "refute_faults_total",
    "landed",
    "Faults applied and lifted.",
);
const IN_FORCE: Family = (
    "refute_faults_in_force",
    "",
    "Faults that are in force now.",
);
const CHANGES: Family = (
    "refute_verdict_changes_total",
    "change",
    "Verdicts of scenarios that differ from the one before.",
);
const WEBHOOK: Family = (
    "refute_webhook_calls_total",
    "outcome",
    "Calls of the webhook.",
);

/// By family, the value of its label, and the plan. An empty label is left out.
#[derive(Clone, Default)]
struct Values {
    counts: BTreeMap<(Family, &'static str, String), u64>,
    plans: BTreeSet<String>,
}

impl Values {
    fn add(&mut self, family: Family, label: &'static str, plan: Option<&str>, count: u64) {
        let plan = self.admit(plan);
        *self.counts.entry((family, label, plan)).or_default() += count;
    }

    /// A new plan's series start at zero, so that Prometheus sees their first increase.
    fn admit(&mut self, plan: Option<&str>) -> String {
        let mut plan = cut(plan.unwrap_or_default());
        if !plan.is_empty() && !self.plans.contains(&plan) && self.plans.len() >= MAX_PLANS {
            plan = OTHER_PLANS.to_owned();
        }
        if self.plans.insert(plan.clone()) {
            let states = RunState::ALL.iter().map(|state| match state.has_ended() {
                true => (ENDED, state.name()),
                false => (RUNS, state.name()),
            });
            let changes = ChangeKind::ALL.iter().map(|kind| (CHANGES, kind.name()));
            for (family, label) in states.chain(changes).chain([(IN_FORCE, "")]) {
                self.counts.insert((family, label, plan.clone()), 0);
            }
        }
        plan
    }
}

#[derive(Default)]
pub struct Metrics(Mutex<Values>);

impl Metrics {
    pub fn count_end(&self, plan: Option<&str>, state: RunState) {
        lock(&self.0).add(ENDED, state.name(), plan, 1);
    }

    pub fn count_changes(&self, plan: Option<&str>, changes: &[Changed]) {
        for changed in changes {
            lock(&self.0).add(CHANGES, changed.change.kind.name(), plan, 1);
        }
    }

    pub fn count_pruned(&self, runs: usize) {
        lock(&self.0).add(PRUNED, "", None, runs as u64);
    }

    pub fn count_webhook_call(&self, outcome: &'static str) {
        lock(&self.0).add(WEBHOOK, outcome, None, 1);
    }

    pub fn count(&self, plan: Option<&str>, event: &Event) {
        let add = |family, label, count| lock(&self.0).add(family, label, plan, count);
        match event {
            Event::TrialEnded { outcome, ops, .. } => {
                add(TRIALS, outcome.name(), 1);
                add(OPERATIONS, "ok", ops.ok);
                add(OPERATIONS, "fail", ops.fail);
                add(OPERATIONS, "unknown", ops.unknown);
            }
            Event::FaultLifted { landed, .. } => {
                add(FAULTS, if *landed { "true" } else { "false" }, 1);
            }
            _ => {}
        }
    }
}

fn current_values(fleet: &Fleet) -> Values {
    let runs = fleet.live_runs().into_iter();
    let mut runs = Vec::from_iter(runs.map(|run| (run.summary(), run.faults.in_force().len())));
    runs.retain(|(run, _)| !run.state.has_ended());
    let mut values = {
        let mut counted = lock(&fleet.metrics.0);
        for (run, _) in &runs {
            counted.admit(run.name.as_deref());
        }
        counted.clone()
    };
    for (run, faults) in &runs {
        values.add(RUNS, run.state.name(), run.name.as_deref(), 1);
        values.add(IN_FORCE, "", run.name.as_deref(), *faults as u64);
    }
    values.add(AGENTS, "", None, fleet.registry.agents().len() as u64);
    values.add(HELD, "", None, fleet.hold.current().is_some().into());
    values
}

fn exposition(values: Values) -> String {
    let (mut text, mut described) = (String::new(), "");
    for (((name, label, help), value, plan), count) in values.counts {
        if std::mem::replace(&mut described, name) != name {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        }
        let plan = plan
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        let labels = [(label, value), ("plan", &plan)].into_iter();
        let labels = labels.filter(|(_, value)| !value.is_empty());
        let labels = Vec::from_iter(labels.map(|(label, value)| format!("{label}=\"{value}\"")));
        let _ = match labels.is_empty() {
            true => writeln!(text, "{name} {count}"),
            false => writeln!(text, "{name}{{{}}} {count}", labels.join(",")),
        };
    }
    text
}

fn respond(fleet: &Fleet, path: &str) -> Result<Response<String>, hyper::http::Error> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, exposition(current_values(fleet))),
        "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
        _ => (
            StatusCode::NOT_FOUND,
            "try /metrics or /healthz\n".to_owned(),
        ),
    };
    let response = Response::builder().status(status);
    response
        .header("content-type", "text/plain; version=0.0.4")
        .body(body)
}

pub async fn serve(listener: TcpListener, fleet: Arc<Fleet>) -> Infallible {
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = room.clone().acquire_owned().await;
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let fleet = fleet.clone();
        tokio::spawn(async move {
            let service =
                service_fn(|request| std::future::ready(respond(&fleet, request.uri().path())));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(socket), service);
            let _ = tokio::time::timeout(REQUEST_TIMEOUT, connection).await;
            drop(permit);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plans_beyond_the_limit_share_one_label_and_are_still_counted() {
        let mut values = Values::default();
        for number in (0..MAX_PLANS + 50).chain([0]) {
            values.add(ENDED, "finished", Some(&format!("p{number}")), 1);
        }
        let text = exposition(values);
        let ended = r#"refute_runs_ended_total{state="finished",plan="#;
        assert_eq!(text.matches(ended).count(), MAX_PLANS + 1);
        assert!(
            text.contains(&format!("{ended}\"(other)\"}} 50\n")),
            "{text}"
        );
        assert!(text.contains(&format!("{ended}\"p0\"}} 2\n")), "{text}");
    }
}
