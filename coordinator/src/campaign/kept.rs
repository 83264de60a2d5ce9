//! The trials that keep their files, in a run whose ledger stands for the rest.

use refute_search::Ledger;

use super::CampaignError;
use super::recorder::{Recorder, blocking};
use super::resuming::is_void;
use crate::Event;
use crate::run_directory::StoredTrial;

/// The one that ended last comes last.
pub(super) struct KeptTrials(Vec<StoredTrial>);

impl KeptTrials {
    pub fn new(stored: Vec<StoredTrial>) -> KeptTrials {
        KeptTrials(stored)
    }

    pub fn add(&mut self, trial: StoredTrial) {
        self.0.push(trial);
    }

    pub fn find(&self, number: u64) -> Option<&StoredTrial> {
        self.0.iter().find(|trial| trial.record.number == number)
    }

    pub fn last_mut(&mut self) -> Option<&mut StoredTrial> {
        self.0.last_mut()
    }

    /// Writes the ledger, if there is one, and then removes the trials that it no longer keeps.
    pub async fn store(
        &mut self,
        recorder: &Recorder,
        ledger: Option<Ledger>,
    ) -> Result<(), CampaignError> {
        let Some(ledger) = ledger else {
            self.0.clear();
            return Ok(());
        };
        if let (Ledger::Exploration(search), Some(settings)) = (&ledger, &recorder.run.exploration)
        {
            (recorder.progress)(Event::Explored {
                trials: search.ledger.trials(),
                points: search.point_counts(),
                findings: search.ledger.findings(),
                triage_trial: (search.ledger.causes.iter().any(|it| !it.is_triaged()))
                    .then_some(search.ledger.triage_trials + 1),
                left_ms: settings
                    .planned_ms()
                    .saturating_sub(search.ledger.elapsed_ms),
            });
        }
        let kept = ledger.kept();
        let is_old = |trial: &mut StoredTrial| {
            let number = trial.record.number;
            !kept.contains(&number) && (is_void(trial) || !ledger.awaits(number))
        };
        let old: Vec<StoredTrial> = self.0.extract_if(.., is_old).collect();
        let (directory, plan, run) = (
            recorder.directory.clone(),
            recorder.plan.clone(),
            recorder.run.clone(),
        );
        blocking(move || {
            directory.write_ledger(&ledger, &plan, &run)?;
            (old.iter()).try_for_each(|trial| directory.remove_trial(&trial.name))
        })
        .await
    }
}
