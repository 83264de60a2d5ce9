//! Judges stored trials, giving each check the clock that the checkers themselves lack.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use refute_history::Operation;
use refute_plan::Plan;
use refute_verdict::{
    Budget, Histories, JudgedTrial, Problem, ProblemKind, RunRecord, StoredFile, judge_trial,
};
use tokio_util::sync::CancellationToken;

use super::CampaignError;
use crate::run_directory::{RunDirectory, StoredTrial};

/// Histories that Refute generates take well under a second. A search this long will not end.
const DEFAULT_CHECK_TIMEOUT: Duration = Duration::from_secs(120);
/// For a search, beyond the history itself: what a small CI machine can spare.
const CHECK_MEMORY_BYTES: usize = 2 << 30;
/// After Ctrl-C, a trial that is already recorded gets this long to be judged.
const CHECK_TIME_WHEN_INTERRUPTED: Duration = Duration::from_secs(2);
/// How soon an expired budget or an interruption is noticed.
const WATCH_EVERY: Duration = Duration::from_millis(20);

/// Its methods block.
pub(super) struct Judge<'a> {
    pub directory: &'a RunDirectory,
    pub plan: &'a Plan,
    pub run: &'a RunRecord,
    pub cancel: &'a CancellationToken,
}

impl Judge<'_> {
    /// Judges trials that were recorded earlier, once it is sure that they are as they were.
    pub fn judge_all(&self, trials: &[StoredTrial]) -> Result<Vec<JudgedTrial>, CampaignError> {
        self.directory.verify(trials)?;
        let each = trials.iter().map(|trial| Ok(self.judge(trial)?.0));
        each.collect()
    }

    pub fn judge(
        &self,
        trial: &StoredTrial,
    ) -> Result<(JudgedTrial, Vec<Operation>), CampaignError> {
        let mut record = trial.record.clone();
        let mut read = |file: Option<&StoredFile>| {
            let read = file.map_or(Ok(Vec::new()), |file| self.directory.history(&file.path));
            // It is as the executor wrote it, so an unreadable history is Refute's own failure.
            read.unwrap_or_else(|error| {
                let cause = match error {
                    CampaignError::Damaged { cause, .. } => cause,
                    other => other.to_string(),
                };
                record.seen.problems.push(Problem {
                    kind: ProblemKind::Internal,
                    node: None,
                    message: format!("the history cannot be read: {cause}"),
                });
                Vec::new()
            })
        };
        let ops = read(trial.record.history.as_ref());
        let reread = read(trial.record.reread.as_ref().map(|reread| &reread.history));
        let seen = &mut record.seen;
        if let Some(file) = &seen.snapshots {
            seen.observations.snapshots = self.directory.snapshots(file)?;
        }
        seen.observations.logs = (seen.logs_until_ts).map(|ts| self.directory.logs(&seen.logs, ts));
        let histories = Histories {
            ops: &ops,
            reread: &reread,
        };
        let judged = self.with_budgets(|budget| judge_trial(self.plan, &record, histories, budget));
        let path = self.directory.record_path(&trial.name);
        let unknown = || CampaignError::damaged(&path, "the plan does not have its scenario");
        Ok((judged.ok_or_else(unknown)?, ops))
    }

    fn with_budgets<T>(&self, work: impl FnOnce(&dyn Fn() -> Budget) -> T) -> T {
        let limit = self
            .run
            .check_timeout
            .map_or(DEFAULT_CHECK_TIMEOUT, |t| t.0);
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let began = Instant::now();
        let current: Mutex<Option<(Budget, Instant)>> = Mutex::default();
        let current = || current.lock().unwrap_or_else(PoisonError::into_inner);
        let (done, watch) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while watch.recv_timeout(WATCH_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let given_up = began.elapsed() > CHECK_TIME_WHEN_INTERRUPTED;
                    if let Some((budget, since)) = &*current()
                        && (since.elapsed() > limit || (given_up && self.cancel.is_cancelled()))
                    {
                        budget.expire();
                    }
                }
            });
            // Dropped when the work ends or panics, which ends the watch.
            let _done = done;
            work(&|| {
                let budget = Budget::new(CHECK_MEMORY_BYTES, threads);
                *current() = Some((budget.clone(), Instant::now()));
                budget
            })
        })
    }
}
