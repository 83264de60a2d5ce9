//! What the rest of Refute may know about a fault, in place of its kind.

use refute_history::units::Period;

use super::{Drain, Partition, PodDelete};
use crate::{CallPattern, FaultKind, Start, Step};

/// How long after its heal a fault still excuses an exit. See [`Excuse::Starved`].
pub const EXCUSED_EXIT_WINDOW: Period = Period::from_millis(10_000);

/// The facts of one fault. There is no `Default`, so each kind must state every one.
#[derive(Clone, Debug)]
pub struct FaultFacts<'a> {
    pub links: Links<'a>,
    pub programs: Programs,
    /// The one process that it acts on. Absent means the whole node.
    pub process: Option<&'a str>,
    /// The signal with which it asks a program to end.
    pub signal: Option<StopSignal<'a>>,
    /// Every command that it runs. An agent's policy must have `allow_commands` if there is any.
    pub commands: Vec<FaultCommand<'a>>,
    /// It may leave a container or a unit down, which must then be started again at its end.
    pub may_end_node: bool,
    /// It damages the node's files, so that a correct node may refuse to start.
    pub damages_files: bool,
    pub excuse: Excuse,
    /// It puts the node's folder on a file system of Refute's, on which a system may not start.
    pub mounts_disk: bool,
    /// What it makes the host look short of, so that the host is not blamed for that.
    pub strains: Option<HostResource>,
    /// Without a `target` it hits every node, rather than one.
    pub hits_all_by_default: bool,
    /// It takes its targets one at a time, and waits until each is ready again.
    pub is_rolling: bool,
    /// It does its work at once, so `for` may be zero.
    pub may_be_instant: bool,
    /// Another seed does other damage, even at the same time and on the same node.
    pub seed_picks_damage: bool,
    /// The system calls that it acts on, for which the node must start with a filter.
    pub calls: Option<CallPattern>,
    /// It is an operator's routine work, so a system that stands it has not withstood a fault.
    pub is_routine: bool,
}

/// The links between nodes whose packets a fault hits.
#[derive(Clone, Copy, Debug)]
pub enum Links<'a> {
    None,
    /// Those from every other node to its targets.
    ToTargets,
    /// Those of a cut, in which both sides take part.
    Cut(&'a Partition),
}

/// What a fault is meant to do to the node's programs while it lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Programs {
    KeepRunning,
    Frozen,
    /// They are started again at its heal.
    Ended,
}

#[derive(Clone, Copy, Debug)]
pub struct StopSignal<'a> {
    /// Without its prefix: `TERM`.
    pub name: &'a str,
    /// As the plan gives it. It counts towards the `max_duration` of an agent's policy.
    pub grace: Option<Period>,
}

/// A command of a fault's, with the key that holds it.
#[derive(Clone, Copy, Debug)]
pub enum FaultCommand<'a> {
    Run(&'static str, &'a Step),
    /// One that ends the fault, and so belongs in the journal.
    Undo(&'static str, &'a Step),
    /// One that takes the place of the node's `start`.
    Start(&'static str, &'a Start),
}

impl<'a> FaultCommand<'a> {
    /// Its key, and each shell command that the key holds.
    #[doc(hidden)]
    pub fn templates(self) -> Vec<(&'static str, &'a str)> {
        match self {
            FaultCommand::Run(key, step) | FaultCommand::Undo(key, step) => {
                vec![(key, step.command())]
            }
            FaultCommand::Start(key, start) => {
                Vec::from_iter(start.processes().into_iter().map(|(_, it)| (key, it)))
            }
        }
    }

    pub fn step(self) -> Option<&'a Step> {
        match self {
            FaultCommand::Run(_, step) | FaultCommand::Undo(_, step) => Some(step),
            FaultCommand::Start(..) => None,
        }
    }
}

/// Which exits of a node a fault accounts for, beyond those that Refute itself brings about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    None,
    /// A correct node may exit while it lasts, or within [`EXCUSED_EXIT_WINDOW`] of its heal. The
    /// node must then be able to start again.
    Starved,
    /// Its commands may end the node in any way while it lasts.
    ScriptMayEnd,
    /// Its commands may stop the node while it lasts, but a crash is still a death.
    ScriptMayStop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostResource {
    Cpu,
    Memory,
    DiskSpace,
    DiskTime,
}

impl FaultKind {
    /// The `process` that names a node's clients rather than one of its own processes.
    pub const CLIENT: &'static str = "client";

    /// Whether its excuse is [`Excuse::Starved`].
    #[doc(hidden)]
    pub fn excuses_exit(&self) -> bool {
        self.facts().excuse == Excuse::Starved
    }

    /// Whether it ends programs of the node, which are started again at its heal.
    #[doc(hidden)]
    pub fn ends_programs(&self) -> bool {
        self.facts().programs == Programs::Ended
    }

    /// Whether it ends programs of the system's own, rather than its clients.
    #[doc(hidden)]
    pub fn ends_servers(&self) -> bool {
        self.ends_programs() && self.facts().process != Some(FaultKind::CLIENT)
    }

    /// Whether it ends or freezes every program of the node.
    #[doc(hidden)]
    pub fn stops_whole_node(&self) -> bool {
        let facts = self.facts();
        facts.programs != Programs::KeepRunning && facts.process.is_none()
    }

    /// Whether it damages the node's files, so that a correct node may refuse to start.
    #[doc(hidden)]
    pub fn damages_files(&self) -> bool {
        self.facts().damages_files
    }

    /// Whether it has Kubernetes remove the node's pod.
    #[doc(hidden)]
    pub fn removes_pod(&self) -> bool {
        matches!(self, FaultKind::PodDelete(_) | FaultKind::Drain(_))
    }

    /// How long the plan lets the node take to stop, if it says.
    #[doc(hidden)]
    pub fn grace(&self) -> Option<Period> {
        match self {
            FaultKind::PodDelete(PodDelete { grace }) | FaultKind::Drain(Drain { grace }) => *grace,
            other => other.facts().signal?.grace,
        }
    }

    /// Whether it puts rules into the node's network namespace.
    #[doc(hidden)]
    pub fn has_rules(&self) -> bool {
        self.is_network() || !self.proxied_ports().is_empty() || matches!(self, FaultKind::Dns(_))
    }

    /// Whether it acts on the packets between nodes.
    pub fn is_network(&self) -> bool {
        match self.facts().links {
            Links::None => false,
            Links::ToTargets | Links::Cut(_) => true,
        }
    }

    /// Whether its target's rules also hit what the node sends. Peers that a fault names take no
    /// part in it, so the target must do the other end's work too.
    #[doc(hidden)]
    pub fn acts_on_sent_packets(&self) -> bool {
        let is_two_way = |cut: &Partition| cut.shape != Some(super::Shape::OneWay);
        let ends_connections = matches!(self, FaultKind::Reset(_));
        !self.named_peers().is_empty()
            && (ends_connections || self.partition().is_some_and(is_two_way))
    }

    /// The partition that says which links it cuts, if it cuts any.
    pub(crate) fn partition(&self) -> Option<&Partition> {
        match self.facts().links {
            Links::Cut(partition) => Some(partition),
            Links::None | Links::ToTargets => None,
        }
    }
}
