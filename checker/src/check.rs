//! What every checker is given, and what it answers.

use std::collections::BTreeMap;

use refute_history::packed::Packed;
use refute_history::{Model, Nanos, Observations, Operation, named_enum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Budget;

/// One history, whole: failed and unknown operations included, in no promised order.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub model: Model,
    pub ops: &'a [Operation],
    pub observations: &'a Observations,
}

pub trait Checker: Send + Sync {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed>;

    /// Confirms an anomaly against the whole history, sharing no logic with `check`.
    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, budget: &Budget) -> Verification;

    /// Sets the verification of each anomaly. A verifier may share one pass among them all.
    fn verify_all(&self, subject: Subject<'_>, anomalies: &mut [Anomaly], budget: &Budget) {
        for anomaly in anomalies {
            anomaly.verification = self.verify(subject, anomaly, budget);
        }
    }

    /// Like `check`, for transactions whose steps are packed. `None` if it needs them as values.
    #[doc(hidden)]
    fn check_packed(&self, _ops: &[Operation], _steps: &Packed, _budget: &Budget) -> Option<Check> {
        None
    }

    /// Plants a plausible error in an `ok` operation that began after `after_ts`.
    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary>;

    /// Whether it needs lengths of time, and not only the order of events. Whoever has read one of
    /// Jepsen's files then calls `History::use_clock` first.
    fn measures_time(&self, _model: Model) -> bool {
        false
    }

    /// In place of `plant`, for a checker that can only find its canary by trying several.
    fn search_canary(&self, _subject: Subject<'_>, _budget: &Budget) -> Option<CanaryResult> {
        None
    }

    /// The same, for a checker that keeps to the operations that began after `after_ts`.
    fn search_canary_after(
        &self,
        subject: Subject<'_>,
        _after_ts: Nanos,
        budget: &Budget,
    ) -> Option<CanaryResult> {
        self.search_canary(subject, budget)
    }
}

named_enum! {
    Decision {
        Valid = "valid",
        Invalid = "invalid",
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub result: Decision,
    /// Why the result is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// A bounded number of examples, the clearest first.
    pub anomalies: Vec<Anomaly>,
    /// The keys that were decided, given only when others were not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decided: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undecided: Vec<String>,
    /// The isolation levels that the history rules out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules_out: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<Measure>,
    /// Each assertion that some trial must reach, and whether this one did.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reached: BTreeMap<String, bool>,
}

impl Check {
    /// Valid if there are no anomalies, and invalid otherwise.
    pub fn of(anomalies: Vec<Anomaly>) -> Check {
        Check {
            result: match anomalies.is_empty() {
                true => Decision::Valid,
                false => Decision::Invalid,
            },
            reason: None,
            anomalies,
            decided: Vec::new(),
            undecided: Vec::new(),
            rules_out: Vec::new(),
            measures: Vec::new(),
            reached: BTreeMap::new(),
        }
    }

    pub fn unknown(reason: impl Into<String>) -> Check {
        Check {
            result: Decision::Unknown,
            reason: Some(reason.into()),
            ..Check::of(Vec::new())
        }
    }

    #[must_use]
    pub fn measuring(mut self, what: impl Into<String>, value: f64) -> Check {
        let what = what.into();
        self.measures.push(Measure { what, value });
        self
    }
}

/// A figure that shows how much the checker had to work with, or how close it was.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measure {
    pub what: String,
    pub value: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Anomaly {
    #[serde(rename = "type")]
    pub kind: String,
    /// The `op_id`s of the few operations that show it.
    pub witness: Vec<u64>,
    pub explanation: String,
    /// For an isolation anomaly, the dependencies that close the cycle.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cycle: Vec<Edge>,
    /// Whatever else the verifier needs to be told, such as the lost element.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub detail: serde_json::Value,
    #[serde(default)]
    pub verification: Verification,
}

impl Anomaly {
    pub fn new(kind: &str, witness: Vec<u64>, explanation: String) -> Anomaly {
        Anomaly {
            kind: kind.to_owned(),
            witness,
            explanation,
            cycle: Vec::new(),
            detail: serde_json::Value::Null,
            verification: Verification::Unverified,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    pub from: u64,
    pub to: u64,
    /// `ww`, `wr`, `rw`, `process` or `realtime`.
    pub kind: String,
    pub explanation: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verification {
    Verified,
    /// The verifier ran out of budget, which is not a rejection.
    #[default]
    Unverified,
    Rejected(String),
}

/// A small change to a real history, after which the checker must say `invalid`.
#[derive(Clone, Debug, Default)]
pub struct Canary {
    pub description: String,
    /// Replacements, each with its position in [`Subject::ops`].
    pub ops: Vec<(usize, Operation)>,
    /// A replacement, for the checkers that read these rather than operations.
    pub observations: Option<Observations>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CanaryResult {
    pub caught: bool,
    /// What was planted, or why nothing could be.
    pub description: String,
}

/// An operation whose input or output does not have the shape that its model requires.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed {
    pub op_id: u64,
    pub cause: String,
}
