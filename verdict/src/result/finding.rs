//! A violation, with what came of trying to refute it.

use refute_checker::{Edge, Verification};
use refute_history::{Nanos, OpType, Outcome, Value, named_enum};
use refute_plan::Cell;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Blame, ScenarioResult};

/// One kind of violation in one scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// `F1`, `F2`, … within this result.
    pub id: String,
    pub scenario: String,
    /// The values of the plan's `matrix` under which it showed. Absent without a matrix.
    #[serde(default, skip_serializing_if = "Cell::is_empty")]
    pub cell: Cell,
    pub claim: String,
    /// The anomaly, or `node-died`, `node-cannot-restart`, `command-failed` or, in a search, `never-recovers`.
    #[serde(rename = "type")]
    pub kind: String,
    /// Null where no checker is involved.
    pub checker: Option<String>,
    pub severity: Severity,
    pub blame: Blame,
    pub trigger: Trigger,
    /// What went wrong, in plain words.
    pub symptom: String,
    /// The plan's `expect` asked for it.
    pub expected: bool,
    /// The `number` of the trial that the witness is from.
    pub trial: u64,
    pub seed: u64,
    /// In the order in which they began.
    pub witness: Vec<WitnessOperation>,
    /// How many more operations the witness has than are given here.
    pub witness_omitted: usize,
    /// For an isolation anomaly, the dependencies that close the cycle.
    pub cycle: Vec<Edge>,
    /// The end of the node's log, or of the command's output, where that is the evidence.
    pub output: Vec<String>,
    /// Null where there is no witness to verify.
    pub verification: Option<Verification>,
    /// The planned trials and reruns that show it.
    pub seen_in: Vec<u64>,
    /// How many planned trials and reruns were whole.
    pub out_of: u64,
    pub control: Control,
    /// Each attempt to refute it and what came of it, in sentences.
    pub refutation: Vec<String>,
    /// A shell command.
    pub reproduce: String,
    /// In a search, what was done and what came of it, in one sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    /// In a search, an ordinary plan that shows it, within the run directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    /// The share of that plan's trials that showed it, from 0 to 1. Absent until one has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_rate: Option<f64>,
}

impl Finding {
    /// Its scenario's name, with its cell if it has one.
    #[doc(hidden)]
    pub fn label(&self) -> String {
        refute_plan::label(&self.scenario, &self.cell)
    }

    #[doc(hidden)]
    pub fn is_of(&self, scenario: &ScenarioResult) -> bool {
        self.scenario == scenario.name && self.cell == scenario.cell
    }
}

named_enum! {
    Severity {
        /// A verified witness shows wrong or lost data, or a broken boundary.
        P0 = "P0",
        /// A node died or stayed down, an existing test failed, or a witness is unverified.
        P1 = "P1",
        /// A threshold was missed.
        P2 = "P2",
        /// The plan expects it.
        P3 = "P3",
    }
}

named_enum! {
    /// What it takes to bring a violation about.
    Trigger {
        MessageTiming = "message-timing",
        FaultTiming = "fault-timing",
        Reboot = "reboot",
        /// It shows with no fault at all.
        NoFault = "no-fault",
    }
}

named_enum! {
    /// What the same trial showed with its faults taken out.
    Control {
        FaultNeeded = "fault-needed",
        FaultNotNeeded = "fault-not-needed",
        Inconclusive = "inconclusive",
        NotRun = "not-run",
        /// The scenario has no fault to take out.
        NotApplicable = "not-applicable",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WitnessOperation {
    pub op_id: u64,
    pub process_id: u64,
    pub op_type: OpType,
    pub key: Value,
    pub input: Value,
    pub output: Value,
    pub outcome: Outcome,
    pub error: Option<String>,
    pub invoke_ts: Nanos,
    /// Null for an unknown, which may take effect at any later time.
    pub complete_ts: Option<Nanos>,
    pub node_seen: Option<String>,
    /// It is one of the reads after the load.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
    /// The elements that the violation is about, which no view of this operation leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub in_question: Vec<Value>,
    /// The whole operation in words.
    pub text: String,
}
