//! What a coordinator asks an agent to watch for, and what the agent saw.

use refute_history::Nanos;
use refute_history::units::Period;
use refute_plan::{EventPattern, Point};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WatchSpec {
    pub event: EventPattern,
    /// The occurrence that is the match.
    pub nth: u32,
    /// How long a caller waits before the match is acted on.
    pub hold: Period,
    /// Earlier events never count.
    pub not_before_ns: Nanos,
    /// Events count only from these moments on, or from an `OpenWatch` for each.
    pub gates: Vec<Gate>,
    pub effect: Effect,
}

/// A moment in the life of a fault, which its own agents know first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    Applied(u64),
    Lifted(u64),
}

/// What the agent does at the match, by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Effect {
    /// Keeps the caller until the watch ends, while the coordinator decides what to fire.
    Report,
    /// Applies an armed fault. Where other nodes have a part in it, the caller waits for them too.
    Fire { fault: u64, is_only_part: bool },
    /// Lifts the fault now, if it is in force on this node.
    End { fault: u64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Matched {
    pub event: String,
    pub at_ns: Nanos,
    /// When the hold was over.
    pub acted_ns: Nanos,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Watched {
    pub occurrences: u64,
    /// The distinct events that did not match.
    pub others: Vec<Point>,
    /// For a survey, the calls that unlike nodes made to this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub served: Vec<refute_plan::ServicePoint>,
    /// The caller was let go because the fault took too long.
    pub released_early: bool,
}
