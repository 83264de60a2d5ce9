//! How far a run has come, from its events.

use std::time::{Duration, Instant};

use refute_plan::Purpose;
use refute_proto::RunProgress;

use super::Work;
use crate::Event;

#[derive(Default)]
pub struct ProgressCounter {
    /// Absent until the run has started.
    began: Option<Instant>,
    /// For how long a soak or a search had run before a restart.
    earlier: Duration,
    length: Option<Duration>,
    /// Absent until the first trial has started, whose number says how many went before it.
    judged: Option<u64>,
    last_started: u64,
    expected: u64,
}

impl ProgressCounter {
    /// `stored` is from the result so far, if a restart has cut the run short.
    pub fn begin(&mut self, work: &Work, stored: Option<RunProgress>) {
        let length = match work {
            Work::Run { .. } => None,
            Work::Soak(length) => Some(length.0),
            Work::Search(search) => Some(search.length.0),
        };
        self.begin_lasting(length, stored);
    }

    /// `length` is that of a soak or a search.
    pub fn begin_lasting(&mut self, length: Option<Duration>, stored: Option<RunProgress>) {
        self.began = Some(Instant::now());
        self.earlier = Duration::from_millis(stored.map_or(0, |it| it.elapsed_ms));
        self.length = length;
    }

    pub fn count(&mut self, event: &Event) {
        match event {
            Event::RunStarted { planned_trials, .. } => self.expected = *planned_trials,
            Event::TrialStarted {
                number, purpose, ..
            } => {
                self.judged.get_or_insert(number.saturating_sub(1));
                self.last_started = self.last_started.max(*number);
                self.expected += u64::from(*purpose != Purpose::Planned);
            }
            Event::TrialEnded { .. } => *self.judged.get_or_insert(0) += 1,
            _ => {}
        }
    }

    pub fn now(&self) -> Option<RunProgress> {
        Some(RunProgress {
            trials: self.judged.unwrap_or(0),
            expected_trials: (self.length.is_none())
                .then_some(self.expected.max(self.last_started)),
            elapsed_ms: (self.earlier + self.began?.elapsed()).as_millis() as u64,
            planned_ms: self.length.map(|length| length.as_millis() as u64),
        })
    }
}
