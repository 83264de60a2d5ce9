//! What the journal can hold, and the one interpreter that every route to healing uses.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Result;

/// One step back. Each is idempotent, is harmless if its fault was never applied, needs nothing
/// from the process that recorded it, and counts a victim that has vanished as healed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "undo", rename_all = "kebab-case")]
pub(crate) enum Undo {
    RemoveRules(crate::network::RemoveRules),
    Unmount(crate::disk::Unmount),
    RemoveCgroup(crate::resources::RemoveCgroup),
    RestoreLimit(crate::resources::RestoreLimit),
    RestoreClocks(crate::clock::RestoreClocks),
    Resume(crate::signals::Resume),
    RunScript(crate::scripts::RunScript),
    StartAgain(crate::restarting::StartAgain),
    Uncordon(crate::pods::Uncordon),
}

impl Undo {
    pub fn run(&self) -> Result<()> {
        match self {
            Undo::RemoveRules(undo) => undo.run(),
            Undo::Unmount(undo) => undo.run(),
            Undo::RemoveCgroup(undo) => undo.run(),
            Undo::RestoreLimit(undo) => undo.run(),
            Undo::RestoreClocks(undo) => undo.run(),
            Undo::Resume(undo) => undo.run(),
            Undo::RunScript(undo) => undo.run(),
            Undo::StartAgain(undo) => undo.run(),
            Undo::Uncordon(undo) => undo.run(),
        }
    }

    /// Whether a living agent tries it again until it works. That suits an undo which needs a
    /// server that may be away, and which cannot touch a later fault's work.
    pub fn is_retried(&self) -> bool {
        matches!(self, Undo::Uncordon(_))
    }

    /// Whether there is anything left to undo once the machine has restarted. Process ids, devices
    /// and namespaces of an earlier boot name other things now, so their undos must not run.
    pub fn outlives_boot(&self) -> bool {
        match self {
            Undo::RemoveRules(_) => false,
            Undo::Unmount(_) => false,
            Undo::RemoveCgroup(_) => false,
            Undo::RestoreLimit(_) => false,
            Undo::RestoreClocks(_) => false,
            Undo::Resume(_) => false,
            Undo::RunScript(_) => true,
            Undo::StartAgain(_) => false,
            Undo::Uncordon(_) => true,
        }
    }
}

/// Says what it does, in the imperative: `remove the nftables table refute_1a2b3c4d_7`.
impl fmt::Display for Undo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Undo::RemoveRules(undo) => undo.fmt(f),
            Undo::Unmount(undo) => undo.fmt(f),
            Undo::RemoveCgroup(undo) => undo.fmt(f),
            Undo::RestoreLimit(undo) => undo.fmt(f),
            Undo::RestoreClocks(undo) => undo.fmt(f),
            Undo::Resume(undo) => undo.fmt(f),
            Undo::RunScript(undo) => undo.fmt(f),
            Undo::StartAgain(undo) => undo.fmt(f),
            Undo::Uncordon(undo) => undo.fmt(f),
        }
    }
}
