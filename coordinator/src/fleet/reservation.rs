//! The agents that a run holds: those that it claims as it starts, and those to which its nodes move.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use refute_plan::SystemSpec;
use refute_proto::RunState;

use super::Fleet;
use super::claims::{Claim, Connected, team_size};
use super::order::Order;
use super::run::Run;
use super::survey::Survey;
use crate::lock;

const LOOK_AGAIN: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
#[error("a node is now on the agent `{agent}`, which the run {run} holds")]
pub struct Held {
    agent: String,
    run: String,
}

impl Order {
    pub(super) fn systems(&self) -> Vec<&SystemSpec> {
        self.trials.iter().map(|trial| &trial.system).collect()
    }

    /// What it would hold if it started now.
    pub(super) fn claim(
        &self,
        survey: &Survey,
        running: &[Arc<Run>],
        connected: &Connected,
        taken: &BTreeSet<String>,
    ) -> Claim {
        let mut attached = survey.agents().cloned();
        // A node that another run has killed just now escapes a survey.
        for other in running.iter().map(|run| run.state()) {
            if let (Some(attached), Ok(order)) = (&mut attached, &other.order)
                && order.overlaps(self)
            {
                attached.extend(other.summary.agents.iter().cloned());
            }
        }
        let systems = self.systems();
        let mut claim = Claim::of(&systems, attached.as_ref(), connected, taken);
        if team_size(&systems).is_some() && claim.agents.is_disjoint(taken) {
            claim.widen(self.work.jobs() as usize, connected, taken);
        }
        claim
    }
}

impl Fleet {
    /// Adds agents to those of a running run, waiting for a while if another run has one. With
    /// `only`, it lets go of all others.
    pub(super) async fn reserve(
        &self,
        run: &Run,
        agents: &BTreeSet<String>,
        only: bool,
    ) -> Result<(), Held> {
        let deadline = tokio::time::Instant::now() + self.config.patience;
        loop {
            let held = tokio::task::block_in_place(|| self.try_to_reserve(run, agents, only));
            if held.is_ok() || run.cancel.is_cancelled() || tokio::time::Instant::now() > deadline {
                return held;
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    fn try_to_reserve(&self, run: &Run, agents: &BTreeSet<String>, only: bool) -> Result<(), Held> {
        let _claiming = lock(&self.claiming);
        let others = self.live_runs().into_iter().map(|other| other.summary());
        for other in others.filter(|it| it.id != run.id && it.state == RunState::Running) {
            if let Some(agent) = other.agents.into_iter().find(|it| agents.contains(it)) {
                let run = other.id;
                return Err(Held { agent, run });
            }
        }
        let mut state = run.state();
        let mut held = agents.clone();
        held.extend(state.summary.agents.iter().filter(|_| !only).cloned());
        if held.iter().ne(&state.summary.agents) {
            state.summary.agents = held.into_iter().collect();
            self.save(run, &state);
            self.queue_changed.notify_waiters();
        }
        Ok(())
    }
}
