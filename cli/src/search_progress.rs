//! Shows a search as it goes: one live line on a terminal, and elsewhere a line now and then.

use std::time::{Duration, Instant};

use refute_coordinator::Event;

use crate::outlook::time_left;
use crate::spinner::Spinner;
use crate::stderr;

const LINE_EVERY: Duration = Duration::from_secs(10);

pub struct SearchDisplay {
    spinner: Option<Spinner>,
    /// When the last line was printed, and how many findings it told of.
    last_line: Option<(Instant, u64)>,
}

impl SearchDisplay {
    pub fn new() -> SearchDisplay {
        SearchDisplay {
            spinner: Spinner::start(),
            last_line: None,
        }
    }

    pub fn show(&mut self, event: &Event) {
        let &Event::Explored {
            trials,
            points,
            findings,
            triage_trial,
            left_ms,
        } = event
        else {
            return;
        };
        let (attacked, seen) = (points.attacked, points.seen);
        let triage = triage_trial.map(|trial| format!(" (shrinking and replaying, trial {trial})"));
        let triage = triage.unwrap_or_default();
        let text = format!(
            "trials: {trials}, points attacked: {attacked} of {seen}, findings: {findings}{triage}"
        );
        let end = Instant::now() + Duration::from_millis(left_ms);
        if let Some(spinner) = &self.spinner {
            spinner.count_down_to(end);
            return spinner.0.set_message(text);
        }
        if (self.last_line).is_none_or(|(at, told)| at.elapsed() >= LINE_EVERY || told != findings)
        {
            self.last_line = Some((Instant::now(), findings));
            stderr::note(format_args!("{text}, {}", time_left(end)));
        }
    }
}
