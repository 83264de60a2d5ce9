//! Shows trials that run in turn: a few lines for each, and on a terminal a live one.

use std::time::Instant;

use refute_coordinator::Event;
use refute_history::text::printable;
use refute_plan::Purpose;

use crate::outlook::{Forecast, SHORTEST_TRIAL};
use crate::spinner::Spinner;
use crate::stderr;

#[derive(Default)]
pub struct TrialDisplay {
    trial: Option<Trial>,
}

struct Trial {
    began: Instant,
    spinner: Option<Spinner>,
    phase: String,
    operations: u64,
}

impl TrialDisplay {
    pub fn show(&mut self, event: Event, forecast: &Forecast) {
        match event {
            Event::Explored { .. } | Event::RunStarted { .. } => {}
            Event::TrialStarted {
                scenario,
                seed,
                purpose,
                ..
            } => {
                self.trial = None;
                let (so_far, planned) = (forecast.planned_so_far, forecast.planned);
                let place = match purpose {
                    Purpose::Planned if so_far <= planned => format!("{so_far}/{planned}"),
                    Purpose::Planned => so_far.to_string(),
                    other => other.to_string(),
                };
                let mut line = format!("[{place}] {scenario}, seed {seed}");
                line.extend(forecast.in_words().map(|left| format!(" ({left})")));
                self.line(&line);
                let spinner = Spinner::start();
                if let Some((spinner, end)) = spinner.as_ref().zip(forecast.end()) {
                    spinner.count_down_to(end);
                }
                self.trial = Some(Trial {
                    began: Instant::now(),
                    spinner,
                    phase: String::new(),
                    operations: 0,
                });
            }
            Event::Phase { name } => self.update(|trial| trial.phase = name),
            Event::Operations { count } => self.update(|trial| trial.operations = count),
            Event::FaultApplied { description } => self.update(|trial| trial.phase = description),
            Event::FaultLifted {
                description,
                landed,
            } => {
                self.update(|trial| trial.phase = "load".to_owned());
                self.line(&format!(
                    "      {description}: {}",
                    if landed { "landed" } else { "not proven" }
                ));
            }
            Event::TrialEnded { outcome, ops, .. } => {
                let took = self.trial.take().map(|trial| trial.began.elapsed());
                let took = took.filter(|took| *took >= SHORTEST_TRIAL);
                let mut line = format!("      {outcome}");
                line.extend(took.map(|took| format!(", in {:.1} s", took.as_secs_f64())));
                if ops.total() > 0 {
                    line += &format!(
                        " ({} ok, {} failed, {} unknown)",
                        ops.ok, ops.fail, ops.unknown
                    );
                }
                self.line(&line);
            }
        }
    }

    fn update(&mut self, change: impl FnOnce(&mut Trial)) {
        let Some(trial) = &mut self.trial else {
            return;
        };
        change(trial);
        if let Some(Spinner(bar)) = &trial.spinner {
            bar.set_message(match trial.operations {
                0 => format!("    {}", printable(&trial.phase)),
                count => format!("    {}, {count} operations", printable(&trial.phase)),
            });
        }
    }

    fn line(&self, text: &str) {
        let print = || stderr::note(printable(text));
        match self.trial.as_ref().and_then(|trial| trial.spinner.as_ref()) {
            Some(Spinner(bar)) => bar.suspend(print),
            None => print(),
        }
    }
}
