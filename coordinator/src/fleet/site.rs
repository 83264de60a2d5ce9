//! The agents that a run holds, as the place of its trials.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use refute_history::CommandOutcome;
use refute_history::units::Period;
use refute_plan::TrialSpec;
use refute_proto::OperatorRequest;

use super::Fleet;
use super::run::Run;
use crate::{AgentLink, Cluster, OperatorCommand, Recipe, Site, lock};

pub struct Claimed {
    pub fleet: Arc<Fleet>,
    pub run: Arc<Run>,
    /// Agents that were waited for in vain. No later trial waits for them, unless they were back.
    pub written_off: Mutex<BTreeSet<String>>,
}

#[async_trait]
impl Cluster for Claimed {
    fn fault_tracker(&self) -> crate::FaultTracker {
        self.run.faults.clone()
    }

    /// `runs_on: lab` needs nothing here that `hosts` does not, so a lab's plan runs as it is.
    async fn provide(&self, spec: &TrialSpec) -> Result<Arc<dyn Site>, String> {
        let (fleet, run) = (&self.fleet, &self.run);
        let claimed = run.summary().agents;
        let absent = |agents: &[Arc<AgentLink>]| -> BTreeSet<String> {
            let is_absent = |name: &&String| agents.iter().all(|agent| agent.name != **name);
            claimed.iter().filter(is_absent).cloned().collect()
        };
        let back = fleet
            .registry
            .wait_for(|agents| absent(agents).is_subset(&lock(&self.written_off)));
        let back = tokio::time::timeout(fleet.config.patience, back);
        run.cancel.run_until_cancelled(back).await;

        let mut agents = fleet.registry.agents();
        let away = absent(&agents);
        lock(&self.written_off).clone_from(&away);
        let mut groups = spec.system.groups.iter();
        if let Some(name) = away.first()
            && groups.any(|group| group.select.is_some())
        {
            return Err(format!(
                "the agent `{name}` is away, so `select` would miss its nodes"
            ));
        }
        agents.retain(|agent| claimed.contains(&agent.name));
        for agent in &agents {
            agent.work_for(&run.operator, &run.id);
        }
        Ok(Arc::new(FleetSite {
            fleet: fleet.clone(),
            run: run.clone(),
            scenario: spec.scenario.label(),
            agents,
        }))
    }
}

struct FleetSite {
    fleet: Arc<Fleet>,
    run: Arc<Run>,
    scenario: String,
    agents: Vec<Arc<AgentLink>>,
}

#[async_trait]
impl Site for FleetSite {
    fn agents(&self) -> Vec<Arc<AgentLink>> {
        self.agents.clone()
    }

    fn shares_files(&self) -> bool {
        false
    }

    async fn run(&self, command: OperatorCommand) -> CommandOutcome {
        let Recipe {
            template,
            templates,
            check,
        } = command.recipe;
        let (timeout, run_dir) = (self.fleet.config.patience, self.fleet.run_dir(&self.run.id));
        let asked = OperatorRequest {
            id: uuid::Uuid::now_v7().to_string(),
            scenario: self.scenario.clone(),
            template,
            node: templates.node,
            nodes: templates.nodes,
            trial_id: templates.trial_id,
            seed: templates.seed,
            timeout: Period(command.timeout),
            check: check.map(|(step, history)| {
                let inside = history.strip_prefix(&run_dir).unwrap_or(&history);
                (step, inside.to_string_lossy().into_owned())
            }),
        };
        // The operator ends the command on time. This is for one that does not.
        let limit = command.timeout + 2 * timeout;
        let answered = tokio::time::timeout(limit, self.run.operator_requests.run(asked, timeout));
        let why = match command.stop.run_until_cancelled(answered).await {
            Some(Ok(Some(outcome))) => return outcome,
            Some(Ok(None)) => {
                let why = "the operator, who runs commands of the plan's, has gone";
                self.fleet.cancel(&self.run, why.to_owned());
                why
            }
            Some(Err(_)) => "the operator's machine did not answer",
            None => "the trial was cut short",
        };
        CommandOutcome {
            command: command.script,
            output: why.to_owned(),
            ..CommandOutcome::default()
        }
    }

    async fn release(&self) -> Vec<String> {
        Vec::new()
    }
}
