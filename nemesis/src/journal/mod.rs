//! Undos on disk, written and synced before the change that they undo.
//!
//! Each fault in force has one file, so a torn write cannot touch another fault's undos.

mod file;
mod log;
mod replay;
mod retry;

pub(crate) use file::{Header, entries};
pub(crate) use log::{Journal, UndoLog};
pub(crate) use replay::heal_entries;
pub use replay::{Healed, heal_journal, journal_folder};
