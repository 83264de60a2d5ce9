//! The limits of one check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Checkers have no clock. Whoever has one calls [`Budget::expire`] on a clone.
#[derive(Clone, Debug)]
pub struct Budget {
    /// For the search, beyond the history itself.
    pub max_memory_bytes: usize,
    pub threads: usize,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    expired: AtomicBool,
    out_of_memory: AtomicBool,
    ops_done: AtomicU64,
}

impl Budget {
    pub fn new(max_memory_bytes: usize, threads: usize) -> Budget {
        Budget {
            max_memory_bytes,
            threads: threads.max(1),
            shared: Arc::default(),
        }
    }

    pub fn expire(&self) {
        self.shared.expired.store(true, Relaxed);
    }

    pub fn is_expired(&self) -> bool {
        self.shared.expired.load(Relaxed)
    }

    /// Records that a checker left something undecided because of `max_memory_bytes`.
    #[doc(hidden)]
    pub fn mark_out_of_memory(&self) {
        self.shared.out_of_memory.store(true, Relaxed);
    }

    /// Whether time or memory ran out, so that a larger budget might decide more.
    #[doc(hidden)]
    pub fn is_exhausted(&self) -> bool {
        self.is_expired() || self.shared.out_of_memory.load(Relaxed)
    }

    /// Counts operations that are dealt with, for progress displays.
    pub fn advance(&self, ops: u64) {
        self.shared.ops_done.fetch_add(ops, Relaxed);
    }

    pub fn ops_done(&self) -> u64 {
        self.shared.ops_done.load(Relaxed)
    }
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::new(2 << 30, 1)
    }
}
