//! Which write each read returned, as far as its value tells.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use refute_history::packed::Symbol;
use rustc_hash::FxHashMap;

use super::transactions::{Step, Transactions};

/// Stands for the state before any transaction, where a writer is expected.
pub const INITIAL: u32 = u32::MAX - 1;

/// Stands for several writers, any of which may be the one.
pub const REPEATED: u32 = u32::MAX - 2;

/// By step, so that the threads which go through the keys can all write to it.
///
/// For a register it holds the writer, and for a list how many of [`Versions::appenders`] it had.
/// Writes have none, nor do reads of a transaction's own register and reads that are anomalies.
pub struct Origins(Vec<AtomicU32>);

impl Origins {
    pub fn new(txns: &Transactions<'_>) -> Origins {
        let steps = txns.packed.steps().iter();
        Origins(steps.map(|_| AtomicU32::new(0)).collect())
    }

    pub fn set(&self, read: &Step, origin: u32) {
        self.0[read.index as usize].store(origin + 1, Relaxed);
    }

    pub fn of(&self, read: &Step) -> Option<u32> {
        self.0[read.index as usize].load(Relaxed).checked_sub(1)
    }
}

/// What origins refer to.
#[derive(Default)]
pub struct Versions {
    /// By key, the transaction behind each element of the longest list that was read.
    pub appenders: FxHashMap<u32, Vec<u32>>,
    /// The transactions that may have left a value in a register, where a read cannot tell which.
    pub writers: FxHashMap<(u32, Symbol), Vec<u32>>,
}

impl Versions {
    pub fn append(&mut self, other: Versions) {
        self.appenders.extend(other.appenders);
        self.writers.extend(other.writers);
    }
}
