//! Shares the search's time among its sources of trials, by stride scheduling.

use serde::{Deserialize, Serialize};

/// A place among the queues.
pub type QueueId = usize;

pub const PROBES: QueueId = 0;
/// Loads with no fault.
pub const CALM: QueueId = 1;
pub const MUTATIONS: QueueId = 2;
/// The rest hold points. A context whose everyday calls are attacked too adds one.
pub const FILE_CALLS: QueueId = 3;
/// Calls on files that only a fault brings about.
pub const REVEALED_CALLS: QueueId = 4;
pub const SOCKET_CALLS: QueueId = 5;
pub const LINES: QueueId = 6;

/// Most crash bugs lie between two calls on files, so those get the most.
const WEIGHTS: [f64; 7] = [1.5, 0.2, 0.6, 4.0, 1.0, 0.4, 0.5];
/// For a recovery, and for a context in which a node turns to new files.
pub const RECOVERY_WEIGHT: f64 = 1.5;
pub const NEW_FILES_WEIGHT: f64 = 6.0;
/// Isolation breaks with no fault at all.
pub const CALM_WEIGHT_FOR_ISOLATION: f64 = 20.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queues {
    all: Vec<Queue>,
    /// The `pass` of the queue that was served last.
    clock: f64,
    /// What the next trial is taken to cost, where that is more than a second. With too little,
    /// every queue would get one trial before the heaviest got its second.
    #[serde(default)]
    pub trial_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Queue {
    weight: f64,
    /// The time that it has had, divided by its weight.
    pass: f64,
}

impl Default for Queues {
    fn default() -> Queues {
        let all = WEIGHTS.map(|weight| Queue { weight, pass: 0.0 });
        Queues {
            all: all.into(),
            clock: 0.0,
            trial_ms: 0,
        }
    }
}

impl Queues {
    pub fn add(&mut self, weight: f64) -> QueueId {
        let pass = self.clock;
        self.all.push(Queue { weight, pass });
        self.all.len() - 1
    }

    pub fn set_weight(&mut self, id: QueueId, weight: f64) {
        self.all
            .get_mut(id)
            .into_iter()
            .for_each(|it| it.weight = weight);
    }

    pub fn weight_without(&self, ids: &[QueueId]) -> f64 {
        let others = (0..).zip(&self.all).filter(|(id, _)| !ids.contains(id));
        others.map(|(_, queue)| queue.weight).sum()
    }

    /// The one that is furthest behind comes first, and among equals the heaviest.
    pub fn in_turn(&self) -> Vec<QueueId> {
        let mut ids = Vec::from_iter(0..self.all.len());
        let trial_ms = self.trial_ms.max(1000) as f64;
        let due = |id: &QueueId| self.all[*id].pass + trial_ms / self.all[*id].weight;
        ids.sort_by(|a, b| due(a).total_cmp(&due(b)));
        ids
    }

    /// A queue that was empty has saved up nothing.
    pub fn serve(&mut self, id: QueueId) {
        if let Some(queue) = self.all.get_mut(id) {
            queue.pass = queue.pass.max(self.clock);
            self.clock = queue.pass;
        }
    }

    pub fn charge(&mut self, id: QueueId, millis: f64) {
        self.all
            .get_mut(id)
            .into_iter()
            .for_each(|it| it.pass += millis / it.weight);
    }
}
