//! The emergency stop: every run is cancelled, and none starts until an operator releases the queue.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::join_all;
use refute_proto::{
    Cancellation, FAULT_LEASE, Hold, OperatorError, Released, RunState, RunSummary, UnhealedFault,
};
use serde_json::json;

use super::Fleet;
use super::index::IndexError;
use super::outcome::cut;
use super::run::{Run, State};
use crate::fault_tracker::{Doubt, Unhealed};
use crate::{campaign, lock};

/// Longer than a plan's own `heal` may take.
const HEAL_TIMEOUT: Duration = Duration::from_secs(90);

/// How soon an agent that has gone is no longer waited for.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct QueueHold {
    current: Mutex<Option<Hold>>,
    /// Taken for the whole of a hold or a release, so that the index ends up as `current` does.
    changing: Mutex<()>,
}

impl QueueHold {
    pub fn new(stored: Option<Hold>) -> QueueHold {
        QueueHold {
            current: Mutex::new(stored),
            changing: Mutex::default(),
        }
    }

    pub fn current(&self) -> Option<Hold> {
        lock(&self.current).clone()
    }

    /// Why a run waits, if the queue is held.
    pub fn reason(&self) -> Option<String> {
        let hold = self.current()?;
        Some(format!("waiting for `refute release`: the queue is {hold}"))
    }

    /// Call it with the state locked until the run has started. A run then either sees the hold, or
    /// had started before it and is cancelled with the rest.
    pub fn keeps_back(&self, run: &Run, state: &mut State) -> bool {
        let Some(reason) = self.reason() else {
            return false;
        };
        state.lacking_since = None;
        if state.summary.reason.as_ref() != Some(&reason) {
            state.summary.reason = Some(reason);
            run.announce(state);
        }
        true
    }
}

/// A run as `cancel --all` found it.
struct Stopped {
    run: Arc<Run>,
    summary: RunSummary,
}

impl Fleet {
    pub(super) async fn cancel_all(&self, operator: &str) -> Result<Cancellation, OperatorError> {
        let began = Instant::now();
        let (hold, stopped, stored) =
            tokio::task::block_in_place(|| self.hold_and_cancel(operator));
        stored.map_err(|cause| {
            OperatorError::failed(format_args!(
                "every run is being cancelled, but a restart would end the hold, since {cause}"
            ))
        })?;
        let healed = async {
            while !self
                .have_lifted(&stopped, began.elapsed() < FAULT_LEASE)
                .await
            {}
        };
        let _ = tokio::time::timeout(HEAL_TIMEOUT, healed).await;

        let connected = self.connected();
        let held = stopped.iter().flat_map(|it| &it.summary.agents);
        let away: BTreeSet<_> = held.filter(|name| !connected.contains(*name)).collect();
        Ok(Cancellation {
            hold,
            runs: stopped.iter().map(|it| it.run.summary()).collect(),
            unhealed: Vec::from_iter(stopped.iter().flat_map(|it| it.unhealed(began, &connected))),
            away: away.into_iter().cloned().collect(),
        })
    }

    /// No heal waits for the disk: the index is written once every run has been told.
    fn hold_and_cancel(&self, operator: &str) -> (Hold, Vec<Stopped>, Result<(), IndexError>) {
        let _changing = lock(&self.hold.changing);
        let new = || Hold {
            operator: operator.to_owned(),
            since: campaign::now(),
        };
        let hold = lock(&self.hold.current).get_or_insert_with(new).clone();
        let reason = format!("cancelled by `{operator}`, with every other run");
        let stopped = Vec::from_iter(self.live_runs().into_iter().filter_map(|run| {
            let mut state = run.state();
            if state.summary.state.has_ended() {
                return None;
            }
            if !std::mem::replace(&mut state.cancelled, true) {
                state.summary.reason = Some(reason.clone());
                run.cancel.cancel();
                run.announce(&state);
            }
            let summary = state.summary.clone();
            drop(state);
            Some(Stopped { run, summary })
        }));
        let summaries = Vec::from_iter(stopped.iter().map(|it| it.summary.clone()));
        let stored = self.index.set_hold(&hold, &summaries);
        let ids = Vec::from_iter(summaries.iter().map(|run| &run.id));
        self.audit
            .record(operator, "hold", json!({"runs": ids}), None);
        tracing::warn!(
            operator,
            runs = ids.len(),
            "every run is cancelled, and the queue is held"
        );
        self.queue_changed.notify_waiters();
        (hold, stopped, stored)
    }

    /// False if some agent has yet to lift a fault after a short wait.
    async fn have_lifted(&self, stopped: &[Stopped], awaits_absent: bool) -> bool {
        let connected = self.connected();
        let is_awaited = |agent: &String| awaits_absent || connected.contains(agent);
        let lifted = join_all(stopped.iter().map(|it| it.run.faults.lifted_by(is_awaited)));
        tokio::time::timeout(LOOK_AGAIN, lifted).await.is_ok()
    }

    fn connected(&self) -> BTreeSet<String> {
        let agents = self.registry.agents().into_iter();
        agents.map(|agent| agent.name.clone()).collect()
    }

    pub(super) fn release(&self) -> Result<Released, IndexError> {
        let _changing = lock(&self.hold.changing);
        self.index.clear_hold()?;
        let waits = |run: &&Arc<Run>| {
            let state = run.state();
            state.summary.state == RunState::Queued && !state.cancelled
        };
        let queued = self.live_runs().iter().filter(waits).count() as u64;
        let hold = lock(&self.hold.current).take();
        self.queue_changed.notify_waiters();
        Ok(Released { hold, queued })
    }
}

impl Stopped {
    /// An agent that was lost before the cancel, and is back, has healed by its journal.
    fn unhealed(&self, began: Instant, connected: &BTreeSet<String>) -> Vec<UnhealedFault> {
        let mut doubts = self.run.faults.doubts();
        doubts.retain(|(at, doubt)| {
            !(matches!(doubt.cause, Unhealed::Unconfirmed)
                && at.is_some_and(|at| at < began)
                && connected.contains(&doubt.agent))
        });
        // A queued run has agents only if a restart cut it short, and its faults are forgotten.
        let was_cut_short = self.summary.state == RunState::Queued;
        let agents = self.summary.agents.iter();
        let unasked = agents.filter(|agent| was_cut_short && !connected.contains(*agent));
        let unasked = unasked.map(|agent| Doubt {
            agent: agent.clone(),
            description: "any fault from before the coordinator's restart".to_owned(),
            cause: Unhealed::Unconfirmed,
        });
        let doubts = doubts.into_iter().map(|(_, doubt)| doubt).chain(unasked);
        let each = doubts.map(|doubt| UnhealedFault {
            run: self.summary.id.clone(),
            reason: match doubt.cause {
                Unhealed::Failed { trial, error } => {
                    format!("its heal failed in trial {trial}: {}", cut(&error))
                }
                Unhealed::Awaited if connected.contains(&doubt.agent) => {
                    format!("the agent has not lifted it within {HEAL_TIMEOUT:?}")
                }
                Unhealed::Awaited | Unhealed::Unconfirmed => format!(
                    "the agent is or was away, and has not confirmed the heal that is due {FAULT_LEASE:?} after its last heartbeat"
                ),
            },
            agent: doubt.agent,
            description: doubt.description,
        });
        each.collect()
    }
}
