//! What a node's clients are told about the faults while their load runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use refute_history::Nanos;

/// A write that is chosen just before a heal would be sent after it.
const LOOKAHEAD: Nanos = 2_000_000;

/// A handle on running clients. Its times are on the monotonic clock.
#[derive(Clone, Debug, Default)]
pub struct Cues(Arc<Mutex<Told>>);

#[derive(Debug, Default)]
struct Told {
    end: Nanos,
    /// In order.
    heals: Vec<Nanos>,
    last_heal: Option<Nanos>,
}

/// The latest heal that a client must heed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Heal {
    pub at: Nanos,
    /// No fault follows it.
    pub is_last: bool,
}

impl Cues {
    /// Keeps the load going until then, if that is later than it would end.
    pub fn extend_load(&self, until: Nanos) {
        let mut told = self.lock();
        told.end = told.end.max(until);
    }

    /// From `at` on, each client reads a key before it next overwrites it.
    pub fn announce_heal(&self, at: Nanos, is_last: bool) {
        let mut told = self.lock();
        let place = told.heals.partition_point(|known| *known <= at);
        told.heals.insert(place, at);
        if is_last {
            told.last_heal.get_or_insert(at);
        }
    }

    pub(crate) fn end(&self) -> Nanos {
        self.lock().end
    }

    pub(crate) fn heal_before(&self, time: Nanos) -> Option<Heal> {
        let (told, time) = (self.lock(), time.saturating_add(LOOKAHEAD));
        let passed = &told.heals[..told.heals.partition_point(|at| *at <= time)];
        Some(Heal {
            at: *passed.last()?,
            is_last: told.last_heal.is_some_and(|at| at <= time),
        })
    }

    fn lock(&self) -> MutexGuard<'_, Told> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
