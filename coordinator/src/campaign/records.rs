//! Reads a stored run for whoever asks about it. It judges nothing again while the result is
//! there, and writes nothing. These functions block.

use std::path::Path;

use refute_history::{Observations, Operation, Snapshot};
use refute_report::{Explanation, Inquiry};
use refute_verdict::{RunResult, TrialRecord, TrialResult};

use super::export::find;
use super::{CampaignError, judge_again};
use crate::run_directory::{RunDirectory, StoredRun, StoredTrial};

/// The trials of a run, or one of them.
pub struct Records {
    directory: RunDirectory,
    trials: Vec<StoredTrial>,
    result: Option<RunResult>,
    has_ended: bool,
}

impl Records {
    /// `only` is a trial's number, its id or its folder's name.
    pub fn open(dir: &Path, only: Option<&str>) -> Result<Records, CampaignError> {
        let directory = RunDirectory::open_to_read(dir)?;
        let StoredRun {
            mut trials, record, ..
        } = directory.load()?;
        if let Some(wanted) = only {
            trials = vec![find(&trials, wanted, dir)?.clone()];
        }
        Ok(Records {
            result: directory.result()?,
            has_ended: record.ended_at.is_some(),
            directory,
            trials,
        })
    }

    pub fn trials(&self) -> impl Iterator<Item = &TrialRecord> {
        self.trials.iter().map(|trial| &trial.record)
    }

    /// A trial that has just ended is not in the result yet.
    pub fn judged(&self, trial: &TrialRecord) -> Option<&TrialResult> {
        self.result.as_ref()?.trials().find(|it| it.id == trial.id)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether a search or a soak has dropped the files of some trials.
    pub fn lacks_trials(&self) -> bool {
        let Some(result) = &self.result else {
            return false;
        };
        let searched = result.exploration.as_ref();
        let ran = searched.map(|it| it.trials + it.triage_trials);
        let ran = ran.or(result.soak.as_ref().map(|it| it.rounds));
        ran.is_some_and(|ran| ran > result.trials().count() as u64)
    }

    /// Those of the trials that took any, each with its trial's number.
    pub fn snapshots(&self) -> Result<Vec<(u64, Vec<Snapshot>)>, CampaignError> {
        let mut all = Vec::new();
        for trial in self.trials() {
            if let Some(file) = &trial.seen.snapshots {
                self.directory.verify_one(file)?;
                all.push((trial.number, self.directory.snapshots(file)?));
            }
        }
        Ok(all)
    }

    pub fn observations(&self, trial: &TrialRecord, with_logs: bool) -> Observations {
        let (seen, mut observations) = (&trial.seen, trial.seen.observations.clone());
        observations.logs = with_logs.then(|| self.directory.whole_logs(&seen.logs));
        observations
    }

    /// Gives `take` the trial's operations, a part at a time.
    pub fn operations<E: From<CampaignError>>(
        &self,
        trial: &TrialRecord,
        take: impl FnMut(&[Operation]) -> Result<(), E>,
    ) -> Result<(), E> {
        match &trial.history {
            Some(file) => self.directory.history_parts(file, take),
            None => Ok(()),
        }
    }
}

/// `what` is a finding's id, a scenario's name or a trial's number. By default it is the worst.
pub fn explain(dir: &Path, what: Option<&str>) -> Result<Explanation, CampaignError> {
    let mut records = Records::open(dir, None)?;
    let result = records.result.take().map_or_else(|| judge_again(dir), Ok)?;
    let inquiry = Inquiry::named(&result, what).map_err(|unknown| {
        let cause = format!("{} has {unknown}", dir.display());
        CampaignError::unfit("unknown-finding", cause, &unknown.hint)
    })?;
    let mut clients = inquiry.client_activity();
    let is_its = |it: &&TrialRecord| inquiry.trial().is_some_and(|trial| trial.id == it.id);
    let directory = &records.directory;
    let excerpt = std::thread::scope(|scope| {
        let logs = scope.spawn(|| inquiry.excerpt(&|logs| directory.whole_logs(logs)));
        if let Some(trial) = records.trials().find(is_its) {
            records.operations(trial, |ops| {
                ops.iter().for_each(|op| clients.add(op));
                Ok::<(), CampaignError>(())
            })?;
        }
        let excerpt = logs.join();
        Ok(excerpt.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    Ok(inquiry.explain(dir, &excerpt, &clients))
}
