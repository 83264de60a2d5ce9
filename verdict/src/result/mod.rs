//! `result.json`: a judged run, with all that a report needs, since a report decides nothing.

mod exploration;
mod finding;
mod names;
mod soak;
mod trial;

use refute_history::{Category, Model};
use refute_plan::{Cell, ConfidenceLevel, Vars, label};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use exploration::*;
pub use finding::*;
pub use names::*;
pub use soak::*;
pub use trial::*;

use crate::{Merged, Program, Provenance, Selection};

pub const RESULT_FORMAT: u32 = 1;

/// A judged run. Paths in it are relative to the run directory, and `_ts` is nanoseconds since a
/// trial's load began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunResult {
    pub format: u32,
    pub run_id: String,
    pub verdict: RunVerdict,
    /// Why the run has this verdict, in one sentence.
    pub reason: String,
    /// The plan's `name`.
    pub name: Option<String>,
    pub started_at: String,
    /// Absent while the run goes on, and for good if it was killed.
    pub ended_at: Option<String>,
    pub interrupted: bool,
    /// Why a scenario's `abort_if` interrupted the run, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aborted: Option<String>,
    /// How Refute itself failed, if it did.
    pub failures: Vec<String>,
    /// What Refute left behind on the hosts.
    pub residue: Vec<String>,
    pub selection: Selection,
    /// Those of `--set`.
    pub overrides: Vars,
    /// The variables of `system.env` whose values `overrides` holds as `${NAME}`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<String>,
    pub provenance: Tested,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    pub claims: Vec<ClaimResult>,
    /// The most severe first.
    pub findings: Vec<Finding>,
    /// Every scenario of the plan, in its order and once for each cell, whether it ran or not.
    pub scenarios: Vec<ScenarioResult>,
    pub not_run: Vec<NotRun>,
    pub coverage: Coverage,
    pub confidence: ConfidenceChange,
    /// The plan's residual uncertainty and gaps, then what this run adds to them.
    pub uncertainty: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<SoakResult>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exploration: Option<ExplorationResult>,
}

impl RunResult {
    /// Whether Refute itself failed or left residue, which outranks every verdict.
    pub fn refute_failed(&self) -> bool {
        !self.failures.is_empty() || !self.residue.is_empty()
    }

    /// The names of the matrix that `--set` gave one value, with those values.
    #[doc(hidden)]
    pub fn narrowed_to(&self) -> Cell {
        narrowed_to(&self.scenarios, &self.overrides)
    }

    pub fn trials(&self) -> impl Iterator<Item = &TrialResult> {
        self.scenarios.iter().flat_map(|scenario| &scenario.trials)
    }
}

pub(crate) fn narrowed_to(scenarios: &[ScenarioResult], overrides: &Vars) -> Cell {
    let mut cell = scenarios
        .first()
        .map(|it| it.cell.clone())
        .unwrap_or_default();
    cell.retain(|name, _| overrides.contains_key(name));
    cell
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tested {
    #[serde(flatten)]
    pub recorded: Provenance,
    /// The programs that the nodes ran, in any trial.
    pub programs: Vec<Program>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimResult {
    pub id: String,
    /// That of its weakest scenario, cell or arm. Null if nothing that attacks it ran.
    pub verdict: Option<Verdict>,
    /// Why it has no verdict, or why that is not a pass.
    pub reason: Option<String>,
    pub category: Category,
    pub statement: String,
    pub source: Option<String>,
    /// No document makes this promise.
    pub missing: bool,
    pub scenarios: Vec<String>,
    pub arms: Vec<ArmResult>,
    /// The plan's reason for leaving the whole claim untested.
    pub not_covered: Option<String>,
    /// For a pass, each way in which its faults were narrow. It changes no verdict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rests_on: Vec<NarrowBasis>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NarrowBasis {
    pub kind: Narrowness,
    /// What landed, in a sentence.
    pub measured: String,
}

/// One surface of a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ArmResult {
    pub surface: String,
    pub verdict: Option<Verdict>,
    pub scenarios: Vec<String>,
    pub not_covered: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioResult {
    pub name: String,
    /// The values of the plan's `matrix` under which it runs. Absent without a matrix.
    #[serde(default, skip_serializing_if = "Cell::is_empty")]
    pub cell: Cell,
    pub falsifies: String,
    /// Null if it was not attempted.
    pub verdict: Option<Verdict>,
    /// Null for a pass, and for a scenario that was not attempted.
    pub blame: Option<Blame>,
    /// Null only for a pass that was expected.
    pub reason: Option<String>,
    pub counts_as: Standing,
    /// The plan says `expect: fail`.
    pub expects_failure: bool,
    pub surface: Option<String>,
    pub hypotheses: Vec<String>,
    pub model: Option<Model>,
    pub checkers: Vec<String>,
    /// The types of its faults, each once.
    pub fault_types: Vec<String>,
    /// The seeds that this run was to try.
    pub seeds: Vec<u64>,
    /// How many different schedules its trials held under, by their times, targets and sizes.
    /// Trials without a fault have none. In a soak only the rounds that were kept count.
    #[serde(default)]
    pub schedules: u64,
    /// What a reader should know although it changes no verdict.
    pub notes: Vec<String>,
    /// In the order in which they began.
    pub trials: Vec<TrialResult>,
}

impl ScenarioResult {
    /// Its name, with its cell if it has one. No two in a result have the same.
    #[doc(hidden)]
    pub fn label(&self) -> String {
        label(&self.name, &self.cell)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NotRun {
    pub scenario: String,
    /// The values of the plan's `matrix` under which it was to run. Absent without a matrix.
    #[serde(default, skip_serializing_if = "Cell::is_empty")]
    pub cell: Cell,
    /// The seeds that did not run, which may be only some of the scenario's.
    pub seeds: Vec<u64>,
    pub reason: String,
    /// `--scenario` or `--shard` left it out, so it is not held against the run.
    pub left_out: bool,
}

impl NotRun {
    #[doc(hidden)]
    pub fn label(&self) -> String {
        label(&self.scenario, &self.cell)
    }
}

/// What the run achieved, against what it was to do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    /// Achieved: passed or refuted, in full.
    pub claims: Share,
    /// Achieved: attacked by a scenario that passed or failed.
    pub hypotheses: Share,
    /// Achieved: passed or failed.
    pub scenarios: Share,
    /// Of planned trials. Achieved: recorded whole.
    pub trials: Share,
    /// In the planned trials that ran. Achieved: landed.
    pub injections: Share,
    /// Claims against fault types, with a cell for each pair that the plan has.
    pub matrix: Vec<CoverageCell>,
    /// Claims and arms that have no scenario and are not in `not_covered`.
    pub gaps: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub planned: u64,
    pub achieved: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CoverageCell {
    pub claim: String,
    /// A fault's type, or `none`.
    pub fault: String,
    pub scenarios: Vec<String>,
    pub injections: Share,
    /// The weakest among its scenarios.
    pub verdict: Option<Verdict>,
}

/// The plan's confidence, before and after this run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ConfidenceChange {
    pub planned: Option<ConfidenceLevel>,
    /// The plan's own statement.
    pub statement: Option<String>,
    /// The most that the evidence supports. Never above `planned`.
    pub supported: ConfidenceLevel,
    pub explanation: String,
}
