//! What each type of fault is called, and what it does, in words.

use refute_history::units::Period;

use crate::{Fault, FaultKind, Target};

/// How long after its heal a fault still excuses an exit. See [`FaultKind::excuses_exit`].
#[doc(hidden)]
pub const EXCUSED_EXIT_WINDOW: Period = Period::from_millis(10_000);

impl FaultKind {
    /// The `process` that names a node's clients rather than one of its own processes.
    pub const CLIENT: &'static str = "client";

    pub fn name(&self) -> &'static str {
        use FaultKind::*;
        match self {
            Partition { .. } => "partition",
            Delay { .. } => "delay",
            Loss(_) => "loss",
            Duplicate(_) => "duplicate",
            Reorder { .. } => "reorder",
            Corrupt(_) => "corrupt",
            Bandwidth { .. } => "bandwidth",
            Reset { .. } => "reset",
            Kill { .. } => "kill",
            Pause { .. } => "pause",
            Restart { .. } => "restart",
            Clock { .. } => "clock",
            PowerLoss(_) => "power-loss",
            DiskFull(_) => "disk-full",
            DiskStall(_) => "disk-stall",
            IoError { .. } => "io-error",
            IoDelay { .. } => "io-delay",
            Bitflip { .. } => "bitflip",
            Truncate { .. } => "truncate",
            Cpu { .. } => "cpu",
            Memory { .. } => "memory",
            Membership { .. } => "membership",
            Command { .. } => "command",
        }
    }

    /// Whether a correct node may exit because of it, while it lasts or within
    /// [`EXCUSED_EXIT_WINDOW`] of its heal. The node must then be able to start again.
    #[doc(hidden)]
    pub fn excuses_exit(&self) -> bool {
        use FaultKind::*;
        matches!(self, DiskFull(_) | IoError { .. } | Memory { .. })
    }

    /// Whether it ends programs of the node, which are started again at its heal.
    #[doc(hidden)]
    pub fn ends_programs(&self) -> bool {
        use FaultKind::*;
        matches!(self, Kill { .. } | Restart { .. } | PowerLoss(_))
    }

    /// Whether it ends or freezes every program of the node.
    #[doc(hidden)]
    pub fn stops_whole_node(&self) -> bool {
        match self {
            FaultKind::Kill { process, .. } | FaultKind::Pause { process } => process.is_none(),
            _ => self.ends_programs(),
        }
    }

    /// Whether it damages the node's files, so that a correct node may refuse to start.
    #[doc(hidden)]
    pub fn damages_files(&self) -> bool {
        matches!(self, FaultKind::Bitflip { .. } | FaultKind::Truncate { .. })
    }

    /// Whether it acts on the node's disk or memory.
    #[deprecated(note = "too wide for an excuse, and no verdict uses it")]
    pub fn excuses_death(&self) -> bool {
        use FaultKind::*;
        self.excuses_exit()
            || self.damages_files()
            || matches!(self, PowerLoss(_) | DiskStall(_) | IoDelay { .. })
    }

    /// Whether it acts on the packets between nodes.
    pub fn is_network(&self) -> bool {
        use FaultKind::*;
        matches!(
            self,
            Partition { .. }
                | Delay { .. }
                | Loss(_)
                | Duplicate(_)
                | Reorder { .. }
                | Corrupt(_)
                | Bandwidth { .. }
                | Reset { .. }
        )
    }

    /// What it does to `nodes`, as a command.
    pub(crate) fn describe(&self, nodes: &str) -> String {
        use FaultKind::*;
        let part = |process: &Option<String>| match process {
            Some(process) => format!("{process} on {nodes}"),
            None => nodes.to_owned(),
        };
        match self {
            Partition { cut: Some(_), .. } => "cut the listed links".to_owned(),
            Partition {
                shape: Some(shape), ..
            } => format!("partition {nodes} ({shape})"),
            Partition { .. } => format!("partition {nodes} from the rest"),
            Delay { by, .. } => format!("delay packets to {nodes} by {by}"),
            Loss(share) => format!("drop {} of packets to {nodes}", share.percent),
            Duplicate(share) => format!("duplicate {} of packets to {nodes}", share.percent),
            Reorder { .. } => format!("reorder packets to {nodes}"),
            Corrupt(share) => format!("corrupt {} of packets to {nodes}", share.percent),
            Bandwidth { limit, .. } => format!("limit traffic to {nodes} to {limit}"),
            Reset { .. } => format!("reset the connections of {nodes}"),
            Kill {
                signal: Some(signal),
                process,
                ..
            } => format!("send {signal} to {}", part(process)),
            Kill { process, .. } => format!("kill {}", part(process)),
            Pause { process } => format!("pause {}", part(process)),
            Restart { start: Some(_), .. } => format!("restart {nodes} with another command"),
            Restart { .. } => format!("restart {nodes}"),
            Clock {
                offset,
                rate,
                strobe,
                process,
                ..
            } => {
                let changes = [
                    offset.map(|offset| format!("by {offset}")),
                    rate.map(|rate| format!("to {rate} times its speed")),
                    strobe
                        .map(|strobe| format!("by {} and back every {}", strobe.by, strobe.period)),
                ];
                let changes: Vec<String> = changes.into_iter().flatten().collect();
                format!(
                    "skew the clock of {} {}",
                    part(process),
                    changes.join(" and ")
                )
            }
            PowerLoss(_) => format!("cut the power of {nodes}"),
            DiskFull(_) => format!("fill the disk of {nodes}"),
            DiskStall(_) => format!("stall the disk of {nodes}"),
            IoError { errno, .. } => format!(
                "fail file calls of {nodes} with {}",
                errno.as_deref().unwrap_or("EIO")
            ),
            IoDelay { by, .. } => format!("delay file calls of {nodes} by {by}"),
            Bitflip { .. } => format!("flip bits in the files of {nodes}"),
            Truncate { .. } => format!("truncate a file of {nodes}"),
            Cpu { limit } => format!("limit {nodes} to {limit} of a core"),
            Memory { limit } => format!("limit {nodes} to {limit} of memory"),
            Membership { .. } => format!("take {nodes} out of the cluster"),
            Command { .. } => format!("run the plan's own fault on {nodes}"),
        }
    }
}

impl Fault {
    /// What it will do, before its target is chosen: `kill leader`.
    pub fn describe(&self) -> String {
        let words = self.target_words().join(", ");
        self.kind.describe(&match &self.target {
            Some(Target::InGroup { group, .. }) => format!("{words} of {group}"),
            _ => words,
        })
    }
}
