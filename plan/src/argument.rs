//! The plan as a whole, and the argument that it makes.

use indexmap::IndexMap;
use refute_history::Category;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shorthand::{Shorthand, WrittenConfidence, absent};
use crate::{Matrix, Scenario, System};

pub type Vars = IndexMap<String, serde_json::Value>;

/// A system, its claims, hypotheses of how they break, and scenarios that try to break them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The version of the plan format: 2, or 1. Absent means 1.
    #[serde(default, skip_serializing_if = "absent")]
    pub version: Option<u32>,
    /// What reports call the plan.
    #[serde(default, skip_serializing_if = "absent")]
    pub name: Option<String>,
    /// The folder that counts as the plan's own, from the one that holds its file.
    #[serde(default, skip_serializing_if = "absent")]
    pub dir: Option<String>,
    /// Values that templates read as `vars.NAME`, and that `--set` overrides.
    #[serde(default, skip_serializing_if = "absent")]
    pub vars: Vars,
    /// For some names of `vars`, a list of values. Each scenario runs with every combination.
    #[serde(default, skip_serializing_if = "absent")]
    pub matrix: Matrix,
    /// How to start or find the system under test.
    #[serde(default, skip_serializing_if = "absent")]
    pub system: System,
    /// What the system promises.
    pub claims: Vec<Claim>,
    /// The concrete ways in which a claim could break.
    #[serde(default, skip_serializing_if = "absent")]
    pub hypotheses: Vec<Hypothesis>,
    /// The attempts to falsify the claims.
    #[serde(default, skip_serializing_if = "absent")]
    pub scenarios: Vec<Scenario>,
    /// The change that the plan is about. Absent means the whole project.
    #[serde(default, skip_serializing_if = "absent")]
    pub scope: Option<Scope>,
    /// Tests that the project already has.
    #[serde(default, skip_serializing_if = "absent")]
    pub existing_tests: Vec<ExistingTest>,
    /// Claims, or arms of claims, that are knowingly left untested.
    #[serde(default, skip_serializing_if = "absent")]
    pub not_covered: Vec<NotCovered>,
    /// How sure a pass of every scenario would make the authors.
    #[serde(default, skip_serializing_if = "absent")]
    #[serde(deserialize_with = "WrittenConfidence::read")]
    #[schemars(with = "WrittenConfidence")]
    pub confidence: Option<Confidence>,
    /// The system's design, in brief.
    #[serde(default, skip_serializing_if = "absent")]
    pub architecture: Option<Prose>,
    /// The techniques that were chosen, and why.
    #[serde(default, skip_serializing_if = "absent")]
    pub techniques: Option<Prose>,
    /// Why these scenarios are enough.
    #[serde(default, skip_serializing_if = "absent")]
    pub adequacy: Option<Prose>,
    /// What stays unknown even if every scenario passes.
    #[serde(default, skip_serializing_if = "absent")]
    pub residual_uncertainty: Option<Prose>,
    /// What the plan lacks, such as a threshold that has no source.
    #[serde(default, skip_serializing_if = "absent")]
    pub gaps: Option<Prose>,
    /// What someone still has to answer.
    #[serde(default, skip_serializing_if = "absent")]
    pub open_questions: Option<Prose>,
}

impl Plan {
    /// The version of the format that `refute init` writes, and the latest that can be read.
    pub const LATEST_VERSION: u32 = 2;

    /// The version of the format. A plan that does not say is of version 1.
    pub fn version(&self) -> u32 {
        self.version.unwrap_or(1)
    }

    /// The checker that counts in `scenario` although it is not named. Version 1 has none.
    #[doc(hidden)]
    pub fn implied_checker(
        &self,
        scenario: &Scenario,
        checks_data: impl Fn(&str) -> bool,
    ) -> Option<&'static str> {
        let missing = scenario.missing_data_checker(checks_data);
        missing.filter(|_| self.version() >= 2)
    }
}

/// One promise of the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    /// A short name, such as C1, that the rest of the plan refers to.
    pub id: String,
    /// The kind of promise, which decides the checkers that can test it.
    pub category: Category,
    /// The promise, in words that a history could contradict.
    pub statement: String,
    /// Where the promise is made.
    #[serde(default, skip_serializing_if = "absent")]
    pub source: Option<String>,
    /// True for a promise that the code implies and no document makes.
    #[serde(default, skip_serializing_if = "absent")]
    pub missing: bool,
    /// The claim's arms, such as api and cli. Each gets its own verdict.
    #[serde(default, skip_serializing_if = "absent")]
    pub surfaces: Vec<String>,
}

/// One way in which a claim could break.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hypothesis {
    /// A short name, such as H1, that scenarios refer to.
    pub id: String,
    /// The id of the claim that would break.
    pub claim: String,
    /// How it would break.
    pub statement: String,
}

/// The change that a plan is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scope {
    /// What changed.
    #[serde(default, skip_serializing_if = "absent")]
    pub change: Option<String>,
    /// The revision that it is compared with.
    #[serde(default, skip_serializing_if = "absent")]
    pub base: Option<String>,
    /// The files and folders that it touches.
    #[serde(default, skip_serializing_if = "absent")]
    pub paths: Vec<String>,
}

/// A test that the project already has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExistingTest {
    /// Where it is.
    #[serde(default, skip_serializing_if = "absent")]
    pub path: Option<String>,
    /// How to run it. Refute only quotes this.
    #[serde(default, skip_serializing_if = "absent")]
    pub command: Option<String>,
    /// The ids of the claims that it tests.
    #[serde(default, skip_serializing_if = "absent")]
    pub covers: Vec<String>,
}

/// A claim that is knowingly left untested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NotCovered {
    /// The claim's id.
    pub claim: String,
    /// One arm of the claim. Absent means all of it.
    #[serde(default, skip_serializing_if = "absent")]
    pub surface: Option<String>,
    /// Why no scenario tests it.
    pub reason: String,
}

/// How sure a pass would make the authors.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confidence {
    /// No stronger than the coverage.
    pub level: ConfidenceLevel,
    /// What the level rests on.
    #[serde(default, skip_serializing_if = "absent")]
    pub statement: Option<String>,
}

refute_history::named_enum! {
    ConfidenceLevel {
        Low = "low",
        #[serde(alias = "moderate")]
        Medium = "medium",
        High = "high",
    }
}

/// Text, or a list of points.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Prose {
    Text(String),
    Points(Vec<String>),
}
