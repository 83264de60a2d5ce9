//! What was asked of a run, and what it was asked of.

use std::fmt;
use std::str::FromStr;

use refute_history::units::Period;
use refute_history::{named_enum, written_as_text};
use refute_plan::Vars;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const RUN_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub format: u32,
    pub id: String,
    /// In RFC 3339.
    pub started_at: String,
    /// Absent while the run goes on, and for good if it was killed.
    pub ended_at: Option<String>,
    pub interrupted: bool,
    /// Why a scenario's `abort_if` interrupted the run, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aborted: Option<String>,
    /// The trials on record when this was last written, so that a missing one is noticed.
    pub trials: u64,
    /// The numbers below `trials` that have no record. Trials that run side by side end in any
    /// order, and one that was cut short runs again under a new number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unrecorded: Vec<u64>,
    pub selection: Selection,
    /// Those of `--set`. The value of a variable of `system.env` is replaced by `${NAME}`.
    pub overrides: Vars,
    /// The variables whose values were so replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<String>,
    pub provenance: Provenance,
    /// How long each check may take, if not the usual time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check_timeout: Option<Period>,
    /// Present if the run was joined from shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    /// Present if the run is a soak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak_for: Option<Period>,
    /// Present if the run is a search.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exploration: Option<ExplorationSettings>,
    /// Why Refute itself could not go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

impl RunRecord {
    /// Notes that the trial of this number is on record.
    #[doc(hidden)]
    pub fn count(&mut self, number: u64) {
        self.unrecorded.extend(self.trials + 1..number);
        self.unrecorded.retain(|other| *other != number);
        self.trials = self.trials.max(number);
    }

    /// Notes that these trials are on record, and no others.
    #[doc(hidden)]
    pub fn recount(&mut self, numbers: impl IntoIterator<Item = u64>) {
        (self.trials, self.unrecorded) = (0, Vec::new());
        numbers.into_iter().for_each(|number| self.count(number));
    }
}

/// The time for which a soak or a search lay cut short.
#[doc(hidden)]
pub struct Gap {
    pub length: Period,
    /// What [`RunRecord::aborted`] said before the operator resumed the run.
    pub aborted: Option<String>,
}

/// What `refute explore` was asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExplorationSettings {
    /// For how long trials are started, counted from `resumed_at`.
    pub length: Period,
    /// How long it had searched when it was last given more time.
    pub resumed_at: Period,
    pub strategy: SearchStrategy,
    /// How many trials run at once. Absent means as many as the host bears.
    pub jobs: Option<u32>,
    pub stop_at_first: bool,
    /// The run directory as the operator named it, for the command that replays a finding.
    pub out: String,
}

impl ExplorationSettings {
    #[doc(hidden)]
    pub fn planned_ms(&self) -> u64 {
        (self.resumed_at.0 + self.length.0).as_millis() as u64
    }
}

named_enum! {
    SearchStrategy {
        Guided = "guided",
        Random = "random",
    }
}

/// The part of a plan that a run takes on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    /// Empty means all.
    pub scenarios: Vec<String>,
    pub tier: Tier,
    /// Each scenario's first seed, in place of the plan's.
    pub seed: Option<u64>,
    pub shard: Option<Shard>,
}

named_enum! {
    #[derive(Default)]
    Tier {
        /// One seed for each scenario.
        Smoke = "smoke",
        #[default]
        Hardening = "hardening",
    }
}

/// One of several equal shares of a run's planned trials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shard {
    /// From 1 to `count`.
    index: u32,
    count: u32,
}

written_as_text!(Shard, "A share of a run's trials, such as 2/4.");

/// The most that a Kubernetes Indexed Job runs at once. It bounds the list of missing shards.
const MAX_SHARDS: u32 = 100_000;

impl Shard {
    pub fn count(self) -> u32 {
        self.count
    }

    #[doc(hidden)]
    pub fn index(self) -> u32 {
        self.index
    }

    /// The shard, of as many, that holds the planned trial at `position`, counted from 0.
    pub(crate) fn holder_of(self, position: usize) -> Shard {
        let index = (position % self.count as usize) as u32 + 1;
        Shard { index, ..self }
    }

    /// This shard and all the others of the same run.
    pub fn siblings(self) -> impl Iterator<Item = Shard> {
        (1..=self.count).map(move |index| Shard { index, ..self })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShardError {
    #[error("`{0}` has too many shards; the most is {MAX_SHARDS}")]
    TooMany(String),
    #[error("`{0}` is not a shard; write I/N with I at most N, such as `2/4`")]
    Unreadable(String),
}

/// `0/N` is `N/N`, so that shards may count from 1, as people do, or from 0, as Kubernetes does.
impl FromStr for Shard {
    type Err = ShardError;

    fn from_str(text: &str) -> Result<Shard, ShardError> {
        let number = |part: &str| part.trim().parse::<u32>().ok();
        let parts = text.split_once('/');
        match parts.and_then(|(index, count)| number(index).zip(number(count))) {
            Some((_, count)) if count > MAX_SHARDS => Err(ShardError::TooMany(text.to_owned())),
            Some((index, count)) if count > 0 && index <= count => Ok(Shard {
                index: if index == 0 { count } else { index },
                count,
            }),
            _ => Err(ShardError::Unreadable(text.to_owned())),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Merged {
    /// The ids of the runs that were joined.
    pub runs: Vec<String>,
    pub missing_shards: Vec<Shard>,
}

/// What was tested, with what, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// As it was given on the command line.
    pub plan_path: String,
    /// `plan.dir` in templates.
    pub plan_dir: String,
    pub plan_sha256: String,
    pub refute_version: String,
    /// Absent if the plan is in no Git checkout.
    pub checkout: Option<Checkout>,
    /// The coordinator's.
    pub host: Host,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    /// Absent before the first commit.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// Some file is changed, or is neither tracked nor ignored.
    pub dirty: bool,
    pub in_conflict: bool,
    /// How many commits of its upstream it lacked at the last fetch. Absent with no upstream.
    pub behind: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Host {
    pub kernel: String,
    pub architecture: String,
    pub cores: usize,
}
