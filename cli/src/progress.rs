//! Shows work as it goes, on standard error: as lines for people, as events, or hardly at all.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use refute_coordinator::{Event, Progress};
use refute_history::text::printable;
use serde_json::json;

use crate::outlook::Forecast;
use crate::output::Output;
use crate::search_progress::SearchDisplay;
use crate::stderr::{self, Mode};
use crate::trial_progress::TrialDisplay;

/// The pause after the first quiet line. Each later one is twice as long, so a day takes a dozen lines.
const FIRST_QUIET_PAUSE: Duration = Duration::from_secs(60);

struct Display {
    forecast: Forecast,
    /// The run directory, until it has been told.
    dir: Option<PathBuf>,
    trials: TrialDisplay,
    search: Option<SearchDisplay>,
    /// When the last quiet line was printed, and the pause before the next.
    last_quiet_line: Option<(Instant, Duration)>,
}

pub fn on_standard_error(output: &Output) -> Progress {
    let display = Mutex::new(Display {
        forecast: Forecast::new(output.outlook.clone()),
        dir: output.outlook.dir.clone(),
        trials: TrialDisplay::default(),
        search: None,
        last_quiet_line: None,
    });
    Arc::new(move |event| {
        let mut display = display.lock().unwrap_or_else(PoisonError::into_inner);
        display.forecast.observe(&event);
        match stderr::mode() {
            Mode::Terminal | Mode::Lines => display.in_lines(event),
            Mode::Quiet => display.quietly(&event),
            Mode::Events => display.as_json(&event),
        }
    })
}

impl Display {
    fn in_lines(&mut self, event: Event) {
        if let Event::Explored { .. } = event {
            self.trials = TrialDisplay::default();
            (self.search.get_or_insert_with(SearchDisplay::new)).show(&event);
        } else if self.search.is_none() {
            self.trials.show(event, &self.forecast);
        }
    }

    fn quietly(&mut self, event: &Event) {
        let Event::TrialStarted { number, .. } = event else {
            return;
        };
        let pause = match self.last_quiet_line {
            Some((at, pause)) if at.elapsed() < pause => return,
            Some((_, pause)) => pause * 2,
            None => FIRST_QUIET_PAUSE,
        };
        self.last_quiet_line = Some((Instant::now(), pause));
        let mut line = format!("Trial {number}");
        line.extend((self.dir.take()).map(|dir| format!(", into {}", dir.display())));
        line.extend(self.forecast.in_words().map(|left| format!(", {left}")));
        stderr::note(printable(&line));
    }

    fn as_json(&mut self, event: &Event) {
        if let Some(dir) = self.dir.take() {
            stderr::event(&json!({"event": "directory", "dir": dir.to_string_lossy()}));
        }
        let mut told = json!(event);
        if let (Event::TrialStarted { .. }, Some(end)) = (event, self.forecast.end()) {
            let left = end.saturating_duration_since(Instant::now());
            told["left_ms"] = (left.as_millis() as u64).into();
        }
        stderr::event(&told);
    }
}
