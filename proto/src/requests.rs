//! What a coordinator asks of an agent during a trial, and the answers.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use refute_history::units::Period;
use refute_history::{Call, ClientRoute, CommandOutcome, Interval, Model, Nanos};
use refute_plan::{FaultKind, GroupSpec, Injection, Member, Selector, Step, Vars, Workload};
use serde::{Deserialize, Serialize};

use crate::{Gate, SnapshotSource, WatchSpec};

/// How often a coordinator renews leases. Many renewals fit in a lease, so a few may be lost.
pub const HEARTBEAT: Duration = Duration::from_millis(250);

/// How long a fault outlives the last renewal.
pub const FAULT_LEASE: Duration = Duration::from_secs(5);

/// How long a node that Refute started, and its clients, outlive the last renewal.
pub const SESSION_LEASE: Duration = Duration::from_secs(20);

/// A key that the clients used, in the workload's own form.
pub type UsedKey = serde_json::Value;

/// In the order of a trial. Each names the type of its answer, where that is not `()`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Request {
    /// Lists the running nodes that match, as [`Discovery`]. It needs no session.
    Discover(Selector),
    /// Starts a session if the policy and the host allow all of it. Answers [`Location`].
    Open(Box<Opening>),
    /// Prepares the faults and runs `setup`. Answers `Option<CommandOutcome>`.
    Prepare {
        members: Vec<Member>,
    },
    Start,
    /// Answers [`Readiness`].
    Await(Condition),
    /// Sets the workload of the calls that follow.
    Configure(Box<RoundSpec>),
    /// Has the driver create its tables or streams.
    Initialise,
    Connect,
    /// Answers [`LeaderAnswer`].
    IsLeader,
    /// The same, in a system with shards: of the key that this number chooses among the workload's,
    /// or of any shard.
    LeadsShard {
        key: Option<u64>,
    },
    /// Answers [`Location`], which changes when a container or a pod is replaced.
    Locate,
    /// Says where all the nodes are, after one has moved.
    Moved {
        members: Vec<Member>,
    },
    /// Runs the clients, if any, and starts to watch the host. Answers [`Loaded`].
    Load {
        start_ns: Nanos,
    },
    /// Keeps a load that is running going until then.
    ExtendLoad {
        until_ns: Nanos,
    },
    /// Ends a load that is running sooner than was planned.
    CutLoad {
        at_ns: Nanos,
    },
    /// Has the clients read each key before they overwrite it, from the moment of a heal on.
    AnnounceHeal {
        at_ns: Nanos,
    },
    /// Has the clients leave one more key alone, for the final reads to see.
    SpareKey {
        from_ns: Nanos,
    },
    /// Runs a command of the plan's. Answers `CommandOutcome`.
    Run {
        step: Step,
        timeout: Period,
    },
    /// Answers `Option<String>`: the signal of a `restart`, where the node chose it.
    Arm {
        fault: u64,
        injection: Injection,
    },
    /// Applies an armed fault at that moment, unless a watch has done so, and lifts it when its
    /// length has passed.
    Fire {
        fault: u64,
        at_ns: Nanos,
    },
    /// Lifts a fault now, before its length has passed.
    End {
        fault: u64,
    },
    /// Starts to count a node's events.
    Watch {
        watch: u64,
        spec: Box<WatchSpec>,
    },
    /// Tells a watch when a fault on other nodes comes to one of its gates.
    OpenWatch {
        watch: u64,
        gate: Gate,
        at_ns: Nanos,
    },
    /// Waits for a match and its hold, or until there can be none. Answers `Option<Matched>`.
    AwaitMatch {
        watch: u64,
    },
    /// Has a watch look no further.
    CloseWatch {
        watch: u64,
    },
    /// Lets go of a watch's caller. Answers [`Watched`](crate::Watched).
    EndWatch {
        watch: u64,
    },
    /// Waits for a fault to end, or disarms it. Answers `Option<Lifted>`, with the evidence.
    Lift {
        fault: u64,
    },
    /// Answers the TCP ports on which something other than the node's processes serves.
    ForeignPorts,
    /// Has each client try one write after the load. Answers [`Loaded`].
    TryWrites,
    /// Answers [`Loaded`].
    FinalReads {
        keys: Vec<UsedKey>,
        deadline: Period,
    },
    /// Answers [`Captured`](crate::Captured).
    Observe(SnapshotSource),
    /// Ends the clients. Answers [`Health`].
    EndRound,
    /// Makes every call in progress end as soon as it can, lifting the faults.
    Abort,
    /// The result of an [`OperatorCall`](crate::OperatorCall).
    OperatorAnswer {
        id: u64,
        outcome: CommandOutcome,
    },
    /// Stops the node, removes what was made for it and inspects the host. Answers [`Closed`].
    Close,
    /// Gives up a node whose pod is now on another machine. Its faults stay until they are lifted.
    /// Answers [`HandedOver`].
    #[doc(hidden)]
    HandOver,
}

impl Request {
    /// Its name on the wire.
    pub fn name(&self) -> String {
        match serde_json::json!(self) {
            serde_json::Value::Object(named) => named.into_iter().map(|(name, _)| name).collect(),
            name => name.as_str().unwrap_or_default().to_owned(),
        }
    }

    /// Whether it comes many times a second, and would drown a trace.
    pub(crate) fn is_polled(&self) -> bool {
        matches!(
            self,
            Request::IsLeader
                | Request::LeadsShard { .. }
                | Request::Locate
                | Request::Observe(_)
                | Request::ExtendLoad { .. }
        )
    }

    /// Whether its answer counts only once all that the agent recorded before it has arrived.
    pub fn waits_for_records(&self) -> bool {
        matches!(
            self,
            Request::FinalReads { .. } | Request::EndRound | Request::Close | Request::HandOver
        )
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Discovery {
    pub nodes: Vec<String>,
    /// Nodes that match but run elsewhere, each with its machine.
    pub elsewhere: Vec<(String, String)>,
    /// What is there instead, for when nothing matches.
    pub others: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Opening {
    pub node: String,
    pub group: GroupSpec,
    /// Each fault that may hit the node, with its longest length.
    pub faults: Vec<(FaultKind, Period)>,
    /// The calls that a trigger or a fault may watch. Its programs must start with a filter for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The longest that a trigger holds one of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_hold: Option<Period>,
    pub workload: Option<Workload>,
    /// Whether the node will be asked to run a command that is not in its group.
    pub runs_commands: bool,
    /// Whether its programs are to be told where an Antithesis SDK writes its assertions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub collects_assertions: bool,
    pub plan_dir: PlanDir,
    pub trial_id: String,
    pub seed: u64,
    pub vars: Vars,
    pub env: BTreeMap<String, String>,
    /// The pod that is the node, which another agent has had so far.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replacement: Option<Replacement>,
}

/// A running pod that may take the place of a node's.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    pub pod: String,
    pub uid: String,
    pub machine: String,
    /// The ids of its containers whose exits the node's present agent has reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reported_exits: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanDir {
    /// The agent sees the operator's file system.
    Shared(String),
    Shipped(Vec<ShippedFile>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ShippedFile {
    /// Relative to the plan.
    pub path: String,
    pub executable: bool,
    #[serde(with = "crate::base64_text")]
    pub content: Vec<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Location {
    pub addresses: Vec<IpAddr>,
    pub dir: String,
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_uid: Option<String>,
    /// While it is down: the pods on other machines that may be its replacement, the oldest first.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<Replacement>,
}

#[doc(hidden)]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HandedOver {
    /// What the node's clients knew, in a form that only agents read.
    pub clients: Option<String>,
}

/// What to wait for. Each includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Ready,
    /// What the driver adds, such as agreement on who the primary is.
    DriverSettled,
    /// The plan's `settle.until`.
    Settled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Readiness {
    /// When the condition held, or why it did not.
    pub reached: Result<Nanos, String>,
    pub running: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoundSpec {
    pub model: Model,
    pub workload: Workload,
    /// The indices of this node's clients.
    pub clients: Vec<u32>,
    pub total_clients: u32,
    pub duration: Period,
    pub key_prefix: String,
    pub seed: u64,
    /// For the model `custom`: every `unique` input is above it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unique_above: Option<u64>,
    /// What the clients knew on the node's last machine, from [`HandedOver`].
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumed: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeaderAnswer {
    pub asked: Interval,
    pub leader: Option<bool>,
    /// What the plan's command or the driver said, unless that was yes.
    #[serde(default)]
    pub remark: Option<String>,
    /// It belongs to another shard than the one that was asked about.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_outsider: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Loaded {
    /// How many operations the clients made. The coordinator must have received as many.
    pub operations: u64,
    pub keys: Vec<UsedKey>,
    pub unsent: u64,
    /// What a driver or a client program did wrong.
    pub broken: Option<String>,
    /// When the round's last acknowledged write was sent.
    #[serde(default)]
    pub last_write_ns: Option<Nanos>,
    /// When the last request that was carried out or refused was sent.
    #[serde(default)]
    pub last_answer_ns: Option<Nanos>,
    /// How often a client program has crashed in the round, and the error of the first.
    #[serde(default)]
    pub crashes: Option<(u64, String)>,
    /// Absent on a node without clients.
    #[serde(default)]
    pub route: Option<ClientRoute>,
    /// No `unique` input of the round is above it.
    #[serde(default)]
    pub highest_unique: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lifted {
    pub applied: Interval,
    pub lifted: Interval,
    pub healed: bool,
    /// The lease ran out, so the agent lifted it early.
    pub lapsed: bool,
    pub error: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Health {
    pub longest_stall_ms: u64,
    pub cpu_pressure: Option<f64>,
    pub memory_pressure: Option<f64>,
    pub io_pressure: Option<f64>,
    pub free_disk_bytes: Option<u64>,
    /// The path and the SHA-256 of each program that the node runs.
    pub programs: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Closed {
    pub residue: Vec<String>,
}
