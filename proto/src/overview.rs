//! What an operator sees of a whole fleet: its runs, the faults in force, and the hold.

use std::fmt;

use refute_history::named_enum;
use refute_history::units::Period;
use refute_plan::Vars;
use serde::{Deserialize, Serialize};

use crate::{RunState, RunSummary};

/// As many as fit in one message, even with hundreds of agents each.
pub const MAX_LISTED_RUNS: u32 = 1000;

/// A run must match every field that is given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunFilter {
    pub states: Vec<RunState>,
    pub plan: Option<String>,
    /// It was submitted at most this long ago, by the coordinator's clock.
    pub since: Option<Period>,
    pub ids: Vec<String>,
    /// How many to list, of the newest.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunListing {
    /// The oldest first.
    pub runs: Vec<RunDetails>,
    /// More than are listed, if the limit was reached.
    pub matching: u64,
    pub hold: Option<Hold>,
}

named_enum! {
    RunKind {
        Run = "run",
        Soak = "soak",
        Explore = "explore",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunDetails {
    #[serde(flatten)]
    pub status: RunSummary,
    /// The end of its id, which names no other run now.
    pub short_id: String,
    pub kind: RunKind,
    /// Those of `--set`, with secrets concealed and long values cut.
    pub overrides: Vars,
    pub progress: Option<RunProgress>,
    pub faults: Vec<FaultInForce>,
    /// The first of the things that it left behind on the hosts.
    pub residue: Vec<String>,
    /// When the retention limit removed its directory.
    pub pruned_at: Option<String>,
}

/// For a coordinator that tells no more than the status.
impl From<RunSummary> for RunDetails {
    fn from(status: RunSummary) -> RunDetails {
        RunDetails {
            short_id: status.id.clone(),
            kind: match status.soak {
                true => RunKind::Soak,
                false => RunKind::Run,
            },
            status,
            overrides: Vars::default(),
            progress: None,
            faults: Vec::new(),
            residue: Vec::new(),
            pruned_at: None,
        }
    }
}

/// It is kept in the index, so a new key must have a default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunProgress {
    /// The trials, or the rounds of a soak, that have been judged.
    pub trials: u64,
    /// Except in a soak or a search: the planned trials, and the reruns and controls so far.
    pub expected_trials: Option<u64>,
    pub elapsed_ms: u64,
    /// Only in a soak or a search.
    pub planned_ms: Option<u64>,
}

/// A fault that has been applied, and that not every agent has lifted yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultInForce {
    pub description: String,
    pub trial: u64,
    pub scenario: String,
    pub since: String,
    /// Those that have yet to lift it.
    pub agents: Vec<String>,
}

/// No run starts until an operator releases the queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hold {
    pub operator: String,
    pub since: String,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "held by `{}` since {}", self.operator, self.since)
    }
}

/// What came of cancelling every run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Cancellation {
    pub hold: Hold,
    /// Those that were queued or running.
    pub runs: Vec<RunSummary>,
    /// Empty if every fault of those runs is healed.
    pub unhealed: Vec<UnhealedFault>,
    /// The agents that those runs held, and that are not connected.
    pub away: Vec<String>,
}

/// One agent's part of a fault, which may still be in force.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UnhealedFault {
    pub run: String,
    pub agent: String,
    pub description: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Released {
    /// The hold that has ended, if there was one.
    pub hold: Option<Hold>,
    /// How many runs were waiting.
    pub queued: u64,
}
