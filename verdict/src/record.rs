//! What one trial left behind. It holds observations, never conclusions, so that a run can be
//! judged again without the cluster.

use refute_history::units::Period;
use refute_history::{ClientRoute, CommandOutcome, Nanos, Observations, named_enum};
use refute_plan::{Cell, Purpose, Scenario, Scheduled};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const TRIAL_FORMAT: u32 = 1;

/// The [`TrialObservations::revision`] of the trials that this release runs.
#[doc(hidden)]
pub const SEEN_REVISION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialRecord {
    pub format: u32,
    /// `trial.id` in templates: unique among all runs, in lower-case letters, digits and dashes.
    pub id: String,
    /// Its place among the run's trials, from 1.
    pub number: u64,
    pub scenario: String,
    /// The values of the plan's `matrix` under which it ran. Absent without a matrix.
    #[serde(default, skip_serializing_if = "Cell::is_empty")]
    pub cell: Cell,
    pub seed: u64,
    pub purpose: Purpose,
    /// In RFC 3339.
    pub started_at: String,
    /// The planned length of the load.
    pub duration: Period,
    /// The injections that were asked for.
    pub schedule: Vec<Scheduled>,
    /// What ran in place of the plan's scenario, in a trial that tried a smaller one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Box<Scenario>>,
    /// Absent if the trial ended before it had one.
    pub history: Option<StoredFile>,
    /// In a soak, what this round read of an earlier round's keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reread: Option<Reread>,
    #[serde(flatten)]
    pub seen: TrialObservations,
}

impl TrialRecord {
    /// Whether it is a trial of this scenario, in this scenario's cell.
    #[doc(hidden)]
    pub fn is_of(&self, scenario: &Scenario) -> bool {
        scenario.is(&self.scenario, &self.cell)
    }

    pub fn histories(&self) -> impl Iterator<Item = &StoredFile> {
        let reread = self.reread.iter().map(|reread| &reread.history);
        self.history.iter().chain(reread)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reread {
    /// The `number` of the earlier round.
    pub round: u64,
    /// That round's operations, moved to before this round's load, and then this round's reads.
    pub history: StoredFile,
}

/// A file of the run directory, with what it takes to notice that it has changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    /// Relative to the run directory.
    pub path: String,
    pub sha256: String,
}

/// What the executor saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrialObservations {
    /// Which proofs the executor gathered. In 0 it did not note crashes of clients or unsent
    /// requests, have clients read first, try writes after the load, or repeat final reads.
    pub revision: u32,
    pub observations: Observations,
    /// The distinct calls and lines of each node, where the trial's purpose was to list them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<refute_plan::Point>,
    /// Likewise, the calls that unlike nodes made to each other.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub service_points: Vec<refute_plan::ServicePoint>,
    /// Why the trial is not whole, the first cause first. Empty if it is.
    pub problems: Vec<Problem>,
    /// The scenario's `abort_if` stopped the run, and the first problem says why.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aborted: bool,
    pub phases: Vec<Phase>,
    /// One for each node, if the trial got as far as settling.
    pub recoveries: Vec<Recovery>,
    /// The scenario's own `command`.
    pub command: Option<CommandOutcome>,
    /// The plan's other commands that ran to their end.
    pub steps: Vec<StepRecord>,
    pub logs: Vec<LogRecord>,
    /// Where a checker reads the logs: the time up to which they count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs_until_ts: Option<Nanos>,
    /// The file that holds the snapshots of `observations`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshots: Option<StoredFile>,
    pub hosts: Vec<HostHealth>,
    /// The operations that `rate` called for and no client was free to send.
    pub unsent_ops: u64,
    /// One for each node on which a client program ended unasked.
    pub client_crashes: Vec<ClientCrashes>,
    pub client_route: Option<ClientRoute>,
    /// When the clients began to try writes after the load, if none had succeeded since the last heal.
    pub writes_tried_ts: Option<Nanos>,
    /// In a soak, how many keys of an earlier round the final reads were to read again.
    pub reread_keys: u64,
    /// What the inspection found afterwards that was not there before.
    pub residue: Vec<String>,
    /// The programs that the nodes ran.
    pub programs: Vec<Program>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientCrashes {
    pub node: String,
    pub count: u64,
    /// How the first one ended, with its last words.
    pub first: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub kind: ProblemKind,
    pub node: Option<String>,
    pub message: String,
}

named_enum! {
    ProblemKind {
        /// A requirement is missing, or an agent's policy refused.
        UnmetNeed = "unmet-need",
        /// `up`, `setup` or `init` failed, or the first start never became ready.
        NeverReady = "never-ready",
        AgentLost = "agent-lost",
        OperationsLost = "operations-lost",
        /// A driver or a client program misbehaved, or its credentials were refused.
        Client = "client",
        Interrupted = "interrupted",
        /// Refute itself failed.
        Internal = "internal",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Phase {
    pub name: String,
    pub took_ms: u64,
}

#[doc(hidden)]
impl Phase {
    /// The first phase that depends on the workload.
    pub const CONNECT: &str = "connect";
}

/// Whether a node was ready and settled again after the last heal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Recovery {
    pub node: String,
    /// Absent if the deadline passed, or the node was down.
    pub settled_ts: Option<Nanos>,
    /// All of its programs were running when the wait ended.
    pub running: bool,
    /// What the last probe said, where it did not settle.
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StepRecord {
    /// The plan's key: `up`, `setup`, `init` or `down`; or a step of a `command` checker.
    pub key: String,
    pub node: Option<String>,
    pub outcome: CommandOutcome,
}

/// The steps of a `command` checker have its `run` as their command.
#[doc(hidden)]
impl StepRecord {
    pub const EMPTY_HISTORY: &str = "/dev/null";
    /// A checker that rejected the history, run again on an empty one.
    pub const CHECKER_ON_NOTHING: &str = "checker on an empty history";
    /// A checker's `canary` that printed no history.
    pub const FAILED_CANARY: &str = "canary of the checker";
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LogRecord {
    pub node: String,
    /// Relative to the run directory.
    pub path: String,
    /// The first few lines that look like a panic or a crash.
    pub alarming_lines: Vec<String>,
    pub last_lines: Vec<String>,
}

/// How an agent's host fared from the start of the load to the end of the final reads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HostHealth {
    pub node: String,
    /// The longest that a timer of the agent's fired late. No fault slows an agent.
    pub longest_stall_ms: u64,
    /// The share of the time in which some task waited for each, where the kernel tells.
    pub cpu_pressure: Option<f64>,
    pub memory_pressure: Option<f64>,
    pub io_pressure: Option<f64>,
    /// On the disk of the agent's own state, at its lowest.
    pub free_disk_bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Program {
    pub path: String,
    pub sha256: String,
}
