//! What a run tells whoever watches it.

use refute_history::Tally;
use refute_plan::Purpose;
use refute_verdict::{PointCounts, TrialOutcome};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Event {
    /// The run directory exists. Reruns and controls come on top of `planned_trials`.
    RunStarted {
        id: String,
        planned_trials: u64,
    },
    /// `number` counts the run's trials, or a soak's rounds, from 1.
    TrialStarted {
        number: u64,
        scenario: String,
        seed: u64,
        purpose: Purpose,
    },
    /// The trial is recorded and judged.
    TrialEnded {
        number: u64,
        outcome: TrialOutcome,
        ops: Tally,
        reason: Option<String>,
    },
    /// How far a search has come. Its trials run side by side, so their own events mix.
    Explored {
        trials: u64,
        points: PointCounts,
        findings: u64,
        /// While it shrinks or replays something: how many such trials it has begun.
        triage_trial: Option<u64>,
        left_ms: u64,
    },
    /// The trial entered one of its phases.
    Phase {
        name: String,
    },
    /// How many operations the round has recorded so far.
    Operations {
        count: u64,
    },
    FaultApplied {
        description: String,
    },
    FaultLifted {
        description: String,
        landed: bool,
    },
}
