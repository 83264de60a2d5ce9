//! How far a command has come, gathered from its `--events`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use refute_coordinator::Event;
use refute_plan::Purpose;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Enough for all that a query has to say.
const MAX_NOTES: usize = 6;

#[derive(Default, Serialize)]
pub struct Progress {
    trials_ended: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    trials_planned: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    findings: Option<u64>,
    /// The one that began last.
    #[serde(skip_serializing_if = "Option::is_none")]
    trial: Option<Trial>,
    /// The latest notes, and lines that are no events.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub notes: VecDeque<String>,
    #[serde(skip)]
    pub has_begun: bool,
    /// When it is expected to start no more trials.
    #[serde(skip)]
    end: Option<Instant>,
}

#[derive(Serialize)]
struct Trial {
    #[serde(skip)]
    number: u64,
    scenario: String,
    purpose: Purpose,
    doing: String,
}

impl Progress {
    pub fn read(&mut self, line: &str) {
        let json: Value = serde_json::from_str(line).unwrap_or_default();
        if let Some(left) = json["left_ms"].as_u64() {
            self.end = Instant::now().checked_add(Duration::from_millis(left));
        }
        match (Event::deserialize(&json), json["event"].as_str()) {
            (Ok(event), _) => self.observe(event),
            (_, Some("note" | "log")) => self.note(json["message"].as_str().unwrap_or(line)),
            (_, Some(_)) => {}
            (_, None) => self.note(line),
        }
    }

    fn note(&mut self, text: &str) {
        if self.notes.len() == MAX_NOTES {
            self.notes.pop_front();
        }
        self.notes.push_back(text.to_owned());
    }

    fn observe(&mut self, event: Event) {
        self.has_begun = true;
        match event {
            Event::Explored {
                trials, findings, ..
            } => {
                (self.trials_ended, self.findings, self.trial) = (trials, Some(findings), None);
            }
            // A search's trials run side by side, so their own events mix.
            _ if self.findings.is_some() => {}
            Event::RunStarted { planned_trials, .. } => {
                self.trials_planned = Some(planned_trials).filter(|count| *count > 0);
            }
            Event::TrialStarted {
                number,
                scenario,
                purpose,
                ..
            } => {
                self.trial = Some(Trial {
                    number,
                    scenario,
                    purpose,
                    doing: "prepare".to_owned(),
                });
            }
            Event::TrialEnded { number, .. } => {
                self.trials_ended += 1;
                self.trial.take_if(|trial| trial.number == number);
            }
            Event::Phase { name } => self.is_doing(name),
            Event::FaultApplied { description } => self.is_doing(description),
            Event::FaultLifted { .. } => self.is_doing("load".to_owned()),
            Event::Operations { .. } => {}
        }
    }

    fn is_doing(&mut self, what: String) {
        if let Some(trial) = &mut self.trial {
            trial.doing = what;
        }
    }

    pub fn seconds_left(&self) -> Option<u64> {
        Some(
            self.end?
                .saturating_duration_since(Instant::now())
                .as_secs(),
        )
    }
}
