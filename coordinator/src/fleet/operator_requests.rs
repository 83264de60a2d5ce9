//! The plan's commands that go back to the operator. The coordinator itself runs none.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use refute_history::CommandOutcome;
use refute_plan::{Purpose, Templates};
use refute_proto::OperatorRequest;
use tokio::sync::{oneshot, watch};

use crate::campaign::{self, RunRequest};
use crate::operator_commands::operator_commands;
use crate::{Recipe, lock};

const PRESENCE_CHECK: Duration = Duration::from_millis(250);

/// On the operator's machine: how to run what the coordinator asks for, if the operator's own plan has its command.
///
/// The variables and the plan's folder are the operator's own. The coordinator's part, which is the
/// nodes and the trial's id and seed, is quoted like any value.
pub fn recipe_for(request: &RunRequest, asked: &OperatorRequest, scratch: &Path) -> Option<Recipe> {
    let plan = &request.clone().in_cells().plan;
    let mut scenarios = campaign::selected(plan, &request.selection)
        .ok()?
        .into_iter();
    let scenario = scenarios.find(|scenario| scenario.label() == asked.scenario)?;
    let spec = plan.trial(scenario, asked.seed, Purpose::Planned, &request.overrides);
    operator_commands(&spec)
        .contains(&asked.template)
        .then(|| Recipe {
            template: asked.template.clone(),
            templates: Templates {
                node: asked.node.clone(),
                nodes: asked.nodes.clone(),
                plan_dir: request.plan_dir.to_string_lossy().into_owned(),
                trial_id: asked.trial_id.clone(),
                seed: asked.seed,
                vars: spec.vars,
            },
            check: asked
                .check
                .as_ref()
                .map(|(step, _)| (*step, scratch.join("history.jsonl"))),
        })
}

/// The requests of one run. The operator is told all that are due, so a new connection loses none.
#[derive(Default)]
pub struct OperatorRequests {
    due: watch::Sender<Vec<OperatorRequest>>,
    waiting: Mutex<HashMap<String, oneshot::Sender<CommandOutcome>>>,
    given_up: AtomicBool,
}

impl OperatorRequests {
    pub fn attend(&self) -> watch::Receiver<Vec<OperatorRequest>> {
        let mut due = self.due.subscribe();
        due.mark_changed();
        due
    }

    /// `None` if the operator has stayed away for longer than `timeout`. Dropping it stops the command.
    pub async fn run(&self, asked: OperatorRequest, timeout: Duration) -> Option<CommandOutcome> {
        let (answer, answered) = oneshot::channel();
        let _due = Due(self, asked.id.clone());
        lock(&self.waiting).insert(asked.id.clone(), answer);
        self.due.send_modify(|due| due.push(asked));
        let absent = async {
            let mut seen = Instant::now();
            loop {
                if self.due.receiver_count() > 0 {
                    seen = Instant::now();
                } else if seen.elapsed() > timeout || self.given_up.load(Relaxed) {
                    return self.given_up.store(true, Relaxed);
                }
                tokio::time::sleep(PRESENCE_CHECK).await;
            }
        };
        tokio::select! {
            outcome = answered => outcome.ok(),
            () = absent => None,
        }
    }

    pub fn answer(&self, asked: &str, outcome: CommandOutcome) {
        if let Some(waiter) = lock(&self.waiting).remove(asked) {
            let _ = waiter.send(outcome);
        }
    }
}

struct Due<'a>(&'a OperatorRequests, String);

impl Drop for Due<'_> {
    fn drop(&mut self) {
        let Due(operator_requests, id) = self;
        lock(&operator_requests.waiting).remove(id);
        operator_requests
            .due
            .send_modify(|due| due.retain(|asked| asked.id != *id));
    }
}

#[cfg(test)]
mod tests {
    use refute_history::units::Period;

    use super::*;

    #[test]
    fn the_operator_runs_only_commands_that_its_own_plan_has_for_it() {
        let source = "version: 1\nvars: {x: mine}\n\
            system: {nodes: 1, up: 'echo {{ vars.x }} {{ trial.id }}', setup: there, start: x}\n\
            claims: [{id: C, category: safety, statement: s}]\n\
            scenarios: [{name: s, falsifies: C, command: beside-a-node}]";
        let request = RunRequest {
            plan_path: "plan.yaml".into(),
            plan_dir: "/plan".into(),
            source: source.into(),
            plan: refute_plan::parse(source.as_bytes()).unwrap(),
            overrides: Default::default(),
            selection: Default::default(),
            out: "out".into(),
            run_id: None,
            check_timeout: None,
            remote: None,
        };
        let script = |template: &str| {
            let asked = OperatorRequest {
                id: "1".into(),
                scenario: "s".into(),
                template: template.into(),
                node: None,
                nodes: Vec::new(),
                trial_id: "a; b".into(),
                seed: 1,
                timeout: Period::default(),
                check: None,
            };
            recipe_for(&request, &asked, Path::new("/scratch")).map(|r| r.script().unwrap())
        };
        let up = script("echo {{ vars.x }} {{ trial.id }}");
        assert_eq!(up.as_deref(), Some("echo mine 'a; b'"));
        for other in ["echo", "there", "beside-a-node"] {
            assert_eq!(script(other), None);
        }
    }
}
