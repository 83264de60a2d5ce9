//! Shows a run's trials: a few lines for each, and on a terminal a live one.

use std::collections::BTreeMap;
use std::time::Instant;

use refute_coordinator::Event;
use refute_history::text::printable;
use refute_plan::Purpose;

use crate::outlook::{Forecast, SHORTEST_TRIAL};
use crate::spinner::Spinner;
use crate::stderr;

#[derive(Default)]
pub struct TrialDisplay {
    /// By their numbers.
    running: BTreeMap<u64, Trial>,
    /// Two have overlapped. Events of phases and faults do not say whose they are, so they are left out.
    is_side_by_side: bool,
    spinner: Option<Spinner>,
}

struct Trial {
    title: String,
    began: Instant,
    phase: String,
    operations: u64,
}

impl TrialDisplay {
    pub fn show(&mut self, event: Event, forecast: &Forecast) {
        match event {
            Event::Explored { .. } => {}
            Event::RunStarted { .. } => *self = TrialDisplay::default(),
            Event::TrialStarted {
                number,
                scenario,
                seed,
                purpose,
            } => {
                self.spinner = None;
                let (so_far, planned) = (forecast.planned_so_far, forecast.planned);
                let place = match purpose {
                    Purpose::Planned if so_far <= planned => format!("{so_far}/{planned}"),
                    // A soak's round keeps its number through a restart.
                    Purpose::Planned if planned == 0 => number.to_string(),
                    Purpose::Planned => so_far.to_string(),
                    other => other.to_string(),
                };
                let title = format!("[{place}] {scenario}, seed {seed}");
                let mut line = title.clone();
                line.extend(forecast.in_words().map(|left| format!(" ({left})")));
                self.line(&line);
                self.spinner = Spinner::start();
                if let Some((spinner, end)) = self.spinner.as_ref().zip(forecast.end()) {
                    spinner.count_down_to(end);
                }
                let trial = Trial {
                    title,
                    began: Instant::now(),
                    phase: String::new(),
                    operations: 0,
                };
                self.running.insert(number, trial);
                self.is_side_by_side |= self.running.len() > 1;
                self.update(|_| {});
            }
            Event::FaultLifted { .. } if self.is_side_by_side => {}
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
            Event::TrialEnded {
                number,
                outcome,
                ops,
                ..
            } => {
                let trial = self.running.remove(&number);
                self.spinner.take_if(|_| self.running.is_empty());
                self.update(|_| {});
                let took = trial.as_ref().map(|trial| trial.began.elapsed());
                let took = took.filter(|took| *took >= SHORTEST_TRIAL);
                let mut line = match trial.filter(|_| self.is_side_by_side) {
                    Some(Trial { title, .. }) => format!("      {title}: {outcome}"),
                    None => format!("      {outcome}"),
                };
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
        let running = self.running.len();
        let Some(trial) = self.running.values_mut().next() else {
            return;
        };
        change(trial);
        if let Some(Spinner(bar)) = &self.spinner {
            bar.set_message(match trial.operations {
                _ if self.is_side_by_side => format!("    trials under way: {running}"),
                0 => format!("    {}", printable(&trial.phase)),
                count => format!("    {}, {count} operations", printable(&trial.phase)),
            });
        }
    }

    fn line(&self, text: &str) {
        let print = || stderr::note(printable(text));
        match &self.spinner {
            Some(Spinner(bar)) => bar.suspend(print),
            None => print(),
        }
    }
}
