//! Where a round's `unique` inputs begin, so that they meet none that the system already holds.

use std::time::{Duration, SystemTime};

use refute_plan::TrialSpec;

/// The start of 2025. Counting from it keeps the numbers within the 14 digits that Lua prints.
const EPOCH: Duration = Duration::from_secs(1_735_689_600);

/// A trial that draws fewer numbers a second stays below those of the next.
const NUMBERS_PER_SECOND: u64 = 100_000;

/// The highest number that the clients of one living system have drawn.
#[derive(Default)]
pub(super) struct UniqueNumbers(u64);

impl UniqueNumbers {
    /// A system that may hold an earlier trial's data gets numbers from the clock.
    pub fn floor(&self, spec: &TrialSpec) -> u64 {
        let elapsed = (SystemTime::UNIX_EPOCH + EPOCH)
            .elapsed()
            .unwrap_or_default();
        match spec.starts_empty() {
            true => self.0,
            false => self
                .0
                .max(elapsed.as_millis() as u64 * (NUMBERS_PER_SECOND / 1000)),
        }
    }

    pub fn note(&mut self, drawn: u64) {
        self.0 = self.0.max(drawn);
    }
}
