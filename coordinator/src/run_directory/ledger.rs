//! The ledger of a soak or a search, which stands for the trials that were not kept.

use std::fs;

use refute_history::units::Period;
use refute_plan::Plan;
use refute_search::{EXPLORATION_FORMAT, Exploration, Ledger};
use refute_verdict::{RunRecord, SOAK_FORMAT, SoakLedger};
use serde::de::DeserializeOwned;

use super::files::{self, Durability};
use super::{ARTIFACTS, EXPLORATION, LOGS, REPLAYS, RUN, RunDirectory, SOAK_LEDGER, StoredTrial};
use crate::error::CampaignError;

impl RunDirectory {
    /// A search's replay plans go first, so that no ledger names one that is missing.
    pub fn write_ledger(
        &self,
        ledger: &Ledger,
        plan: &Plan,
        run: &RunRecord,
    ) -> Result<(), CampaignError> {
        match ledger {
            Ledger::Soak(soak) => files::write_json(&self.root.join(SOAK_LEDGER), soak),
            Ledger::Exploration(search) => {
                self.write_replays(search, plan, run)?;
                files::write_json(&self.root.join(EXPLORATION), search)?;
                let mut merged = search.ledger.former_replays();
                merged.try_for_each(|path| {
                    let _ = fs::remove_file(files::inside(&self.root, &path)?);
                    Ok(())
                })
            }
        }
    }

    fn write_replays(
        &self,
        search: &Exploration,
        plan: &Plan,
        run: &RunRecord,
    ) -> Result<(), CampaignError> {
        for cause in search.ledger.causes.iter().filter(|it| it.is_proven()) {
            let path = files::inside(&self.root, &cause.replay_path())?;
            let text = cause.replay_plan(plan, run).to_yaml();
            if !files::read(&path).is_ok_and(|known| known == text.as_bytes()) {
                fs::create_dir_all(self.root.join(REPLAYS))
                    .map_err(CampaignError::writing(&path))?;
                files::write(&path, text.as_bytes(), Durability::Synced)?;
            }
        }
        Ok(())
    }

    pub(super) fn read_ledger(&self, run: &RunRecord) -> Result<Option<Ledger>, CampaignError> {
        if run.soak_for.is_some() {
            let stored = self.read_once_begun(run, SOAK_LEDGER, SOAK_FORMAT)?;
            return Ok(Some(Ledger::Soak(
                stored.unwrap_or_else(|| SoakLedger::new().into()),
            )));
        }
        if run.exploration.is_some() {
            let stored = self.read_once_begun(run, EXPLORATION, EXPLORATION_FORMAT)?;
            return Ok(Some(Ledger::Exploration(stored.unwrap_or_default())));
        }
        Ok(None)
    }

    /// A run that was killed as it began has no ledger yet.
    fn read_once_begun<T: DeserializeOwned>(
        &self,
        run: &RunRecord,
        name: &str,
        format: u32,
    ) -> Result<Option<T>, CampaignError> {
        let path = self.root.join(name);
        match run.trials == 0 && !path.exists() {
            true => Ok(None),
            false => files::read_json(&path, format).map(Some),
        }
    }

    /// A kill may have left trials that the ledger does not know, or no longer keeps.
    pub(super) fn load_kept(&self, ledger: &Ledger) -> Result<Vec<StoredTrial>, CampaignError> {
        let mut wanted = ledger.kept();
        let mut trials = self.recorded_trials()?;
        trials.retain(|trial| wanted.remove(&trial.record.number));
        match wanted.first() {
            Some(&number) => Err(self.missing_record(number)),
            None => Ok(trials),
        }
    }

    /// The run's record is written after each trial. In whole seconds, and at least one.
    pub fn time_since_last_record(&self) -> Period {
        let written = fs::metadata(self.root.join(RUN)).and_then(|found| found.modified());
        let since = written.ok().and_then(|at| at.elapsed().ok());
        Period::from_millis(since.unwrap_or_default().as_secs().max(1) * 1000)
    }

    /// Removes what a kill has left of other trials.
    pub fn remove_all_but(&self, kept: &[StoredTrial]) -> Result<(), CampaignError> {
        let folders = [ARTIFACTS, LOGS].map(|folder| fs::read_dir(self.root.join(folder)));
        let entries = folders.into_iter().flatten().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        let names =
            Vec::from_iter(folders.filter_map(|entry| entry.file_name().into_string().ok()));
        let is_a_trial = |name: &&String| name.starts_with(|first: char| first.is_ascii_digit());
        let mut strays = names
            .iter()
            .filter(is_a_trial)
            .filter(|name| kept.iter().all(|it| it.name != **name));
        strays.try_for_each(|name| self.remove_trial(name))
    }
}
