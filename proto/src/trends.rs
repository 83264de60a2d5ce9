//! Each scenario's verdicts over time.

use refute_history::named_enum;
use refute_plan::Vars;
use refute_verdict::{Standing, Tier, Verdict};
use serde::{Deserialize, Serialize};

use crate::RunKind;

/// Together these keep an answer within one message.
pub const MAX_TRENDS: u32 = 1000;
pub const MAX_TREND_POINTS: u32 = 200;

/// A trend must match every field that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TrendFilter {
    pub plan: Option<String>,
    pub scenario: Option<String>,
    /// Its verdict has changed at some time.
    pub changed: bool,
    /// How many of each trend's newest verdicts to give.
    pub points: Option<u32>,
    /// How many trends to list, of those that ran last.
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TrendList {
    /// By plan and scenario.
    pub trends: Vec<Trend>,
    /// More than are listed, if the limit was reached.
    pub matching: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trend {
    #[serde(flatten)]
    pub series: Series,
    /// How many verdicts it has in all.
    pub runs: u64,
    /// The newest of them, in the order in which their runs ended.
    pub points: Vec<TrendPoint>,
    /// The first run with the present verdict, if there was another before it.
    pub last_change: Option<TrendPoint>,
}

/// What runs must have in common for their verdicts to be compared. It is kept in the index, so a
/// new key must have a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub plan: Option<String>,
    pub scenario: String,
    pub cell: Vars,
    pub overrides: Vars,
    pub kind: RunKind,
    pub tier: Tier,
    pub shard: Option<String>,
}

/// A scenario's verdict in one run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TrendPoint {
    pub run_id: String,
    pub short_id: String,
    pub ended_at: String,
    pub verdict: Verdict,
    pub counts_as: Standing,
    pub change: Option<VerdictChange>,
}

/// How a verdict differs from the one before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct VerdictChange {
    pub kind: ChangeKind,
    pub before: Verdict,
    /// The last run with that verdict.
    pub before_run_id: String,
}

named_enum! {
    ChangeKind {
        /// It fails, and did not when it last passed or failed.
        Regressed = "regressed",
        Weakened = "weakened",
        /// It passes, and had failed.
        Fixed = "fixed",
        Strengthened = "strengthened",
    }
}
