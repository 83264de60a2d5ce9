//! Which faults of a run may be in force, from their arming until each agent has lifted its part.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use refute_proto::FaultInForce;
use tokio::sync::watch;

/// A soak may fail to heal again and again. Its records have them all.
const MAX_UNHEALED: usize = 256;

#[derive(Clone, Default)]
pub struct FaultTracker(Arc<watch::Sender<Faults>>);

#[derive(Default)]
struct Faults {
    next_key: u64,
    armed: BTreeMap<u64, ArmedFault>,
    unhealed: VecDeque<(Instant, Doubt)>,
}

pub(crate) struct ArmedFault {
    pub description: String,
    pub trial: u64,
    pub scenario: String,
    /// Absent until the coordinator has fired it. A trigger may have done so already.
    pub since: Option<jiff::Timestamp>,
    /// One for each part that has not been lifted.
    pub agents: Vec<String>,
}

/// One agent's part of a fault, which is not known to be healed.
#[derive(Clone)]
pub(crate) struct Doubt {
    pub agent: String,
    pub description: String,
    pub cause: Unhealed,
}

#[derive(Clone)]
pub(crate) enum Unhealed {
    /// The agent has not answered yet.
    Awaited,
    /// The agent was lost, and so heals by its lease and its journal.
    Unconfirmed,
    Failed {
        trial: u64,
        error: String,
    },
}

impl ArmedFault {
    fn doubt(&self, agent: &str, cause: Unhealed) -> Doubt {
        Doubt {
            agent: agent.to_owned(),
            description: self.description.clone(),
            cause,
        }
    }
}

impl Faults {
    fn add_unhealed(&mut self, doubt: Doubt) {
        if self.unhealed.len() == MAX_UNHEALED {
            self.unhealed.pop_front();
        }
        self.unhealed.push_back((Instant::now(), doubt));
    }
}

impl FaultTracker {
    pub(crate) fn track(&self, fault: ArmedFault) -> TrackedFault {
        let mut key = 0;
        self.0.send_modify(|faults| {
            key = faults.next_key;
            faults.next_key += 1;
            faults.armed.insert(key, fault);
        });
        let tracker = self.clone();
        TrackedFault { tracker, key }
    }

    pub fn in_force(&self) -> Vec<FaultInForce> {
        let faults = self.0.borrow();
        let unlifted = faults.armed.values().filter(|it| !it.agents.is_empty());
        let mut fired = Vec::from_iter(unlifted.filter_map(|fault| {
            Some(FaultInForce {
                description: fault.description.clone(),
                trial: fault.trial,
                scenario: fault.scenario.clone(),
                since: format!("{:.3}", fault.since?),
                agents: fault.agents.clone(),
            })
        }));
        fired.sort_by(|a, b| a.since.cmp(&b.since));
        fired
    }

    /// Returns when no agent for which `is_awaited` holds has a part left to lift.
    pub(crate) async fn lifted_by(&self, is_awaited: impl Fn(&String) -> bool) {
        let is_lifted = |faults: &Faults| {
            let mut agents = faults.armed.values().flat_map(|fault| &fault.agents);
            !agents.any(&is_awaited)
        };
        let _ = self.0.subscribe().wait_for(is_lifted).await;
    }

    /// Each with the time at which it arose, unless it is still awaited.
    pub(crate) fn doubts(&self) -> Vec<(Option<Instant>, Doubt)> {
        let faults = self.0.borrow();
        let awaited = faults.armed.values().flat_map(|fault| {
            let agents = fault.agents.iter();
            agents.map(|agent| (None, fault.doubt(agent, Unhealed::Awaited)))
        });
        let settled = faults.unhealed.iter();
        let settled = settled.map(|(at, doubt)| (Some(*at), doubt.clone()));
        settled.chain(awaited).collect()
    }
}

/// When it is dropped, the parts that were never lifted count as unconfirmed.
pub(crate) struct TrackedFault {
    tracker: FaultTracker,
    key: u64,
}

impl TrackedFault {
    pub fn fired(&self) {
        self.tracker.0.send_modify(|faults| {
            if let Some(fault) = faults.armed.get_mut(&self.key) {
                fault.since.get_or_insert_with(jiff::Timestamp::now);
            }
        });
    }

    pub fn lifted(&self, agent: &str, unhealed: Option<Unhealed>) {
        self.tracker.0.send_modify(|faults| {
            let Some(fault) = faults.armed.get_mut(&self.key) else {
                return;
            };
            if let Some(place) = fault.agents.iter().position(|name| name == agent) {
                fault.agents.remove(place);
            }
            if let Some(doubt) = unhealed.map(|cause| fault.doubt(agent, cause)) {
                faults.add_unhealed(doubt);
            }
        });
    }
}

impl Drop for TrackedFault {
    fn drop(&mut self) {
        self.tracker.0.send_modify(|faults| {
            if let Some(fault) = faults.armed.remove(&self.key) {
                for agent in &fault.agents {
                    faults.add_unhealed(fault.doubt(agent, Unhealed::Unconfirmed));
                }
            }
        });
    }
}
