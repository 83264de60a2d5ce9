//! The live line of a terminal.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use crate::outlook::time_left;
use crate::stderr::{self, Mode};

/// Dropping it clears the line.
pub struct Spinner(pub ProgressBar);

impl Spinner {
    /// There is none unless standard error is a terminal.
    pub fn start() -> Option<Spinner> {
        let bar = (stderr::mode() == Mode::Terminal).then(ProgressBar::new_spinner)?;
        bar.enable_steady_tick(Duration::from_millis(120));
        Some(Spinner(bar))
    }

    /// Follows the message with the time until `end`.
    pub fn count_down_to(&self, end: Instant) {
        let left = move |_: &ProgressState, to: &mut dyn std::fmt::Write| {
            let _ = to.write_str(&time_left(end));
        };
        if let Ok(style) = ProgressStyle::with_template("{spinner} {msg}, {left}") {
            self.0.set_style(style.with_key("left", left));
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
