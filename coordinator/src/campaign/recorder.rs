//! What the loop does with a trial: runs it, records it, judges it, reports it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use refute_plan::{Plan, TrialSpec};
use refute_search::Strategy;
use refute_verdict::{
    JudgedTrial, Problem, ProblemKind, RunRecord, RunResult, TRIAL_FORMAT, TrialObservations,
    TrialRecord,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::judging::Judge;
use super::{CampaignError, now};
use crate::run_directory::{RunDirectory, StoredTrial};
use crate::{Event, Executor, Progress, TrialPlace};

#[derive(Clone)]
pub(super) struct Recorder {
    pub directory: Arc<RunDirectory>,
    pub plan: Arc<Plan>,
    pub run: RunRecord,
    pub progress: Progress,
    pub cancel: CancellationToken,
}

/// A trial that has its folders, and waits for what the executor sees.
pub(super) struct Begun {
    pub place: TrialPlace,
    pub stored: StoredTrial,
}

impl Recorder {
    /// Runs one trial on a fresh system.
    pub async fn trial(
        &self,
        executor: &dyn Executor,
        number: u64,
        spec: &TrialSpec,
    ) -> Result<(StoredTrial, JudgedTrial), CampaignError> {
        let mut begun = self.begin(number, spec)?;
        let (scenario, purpose) = (spec.scenario.label(), spec.purpose.name());
        let span = tracing::info_span!("trial", scenario, seed = spec.seed, purpose);
        let execute = async {
            let mut system = executor.start(spec, &begun.place).await;
            let mut seen = system.round(spec, &begun.place, None).await;
            system.stop(&mut seen).await;
            seen
        };
        let seen = unless_it_panics(execute).instrument(span.clone()).await;
        begun.stored.record.seen = seen.unwrap_or_else(|seen| *seen);
        self.end(begun).instrument(span).await
    }

    pub fn begin(&self, number: u64, spec: &TrialSpec) -> Result<Begun, CampaignError> {
        let (name, place) = self.directory.place(number, spec)?;
        let (scenario, seed, purpose) = (&spec.scenario, spec.seed, spec.purpose);
        (self.progress)(Event::TrialStarted {
            number,
            scenario: scenario.label(),
            seed,
            purpose,
        });
        let record = TrialRecord {
            format: TRIAL_FORMAT,
            id: place.id.clone(),
            number,
            scenario: scenario.name.clone(),
            cell: scenario.cell.clone(),
            seed,
            purpose,
            started_at: now(),
            duration: spec.duration,
            schedule: spec.schedule.clone(),
            variant: purpose
                .varies_scenario()
                .then(|| Box::new(scenario.clone())),
            history: None,
            reread: None,
            seen: TrialObservations::default(),
        };
        let stored = StoredTrial { name, record };
        Ok(Begun { place, stored })
    }

    /// The record is on disk before the history is checked, which may take long or be killed.
    pub async fn end(&self, begun: Begun) -> Result<(StoredTrial, JudgedTrial), CampaignError> {
        let Begun { place, mut stored } = begun;
        let name = "check".to_owned();
        (self.progress)(Event::Phase { name });
        let run = self.run.clone();
        let (directory, plan) = (self.directory.clone(), self.plan.clone());
        let cancel = self.cancel.clone();
        let work = blocking(move || {
            stored.record.history = directory.seal_history(&place.history)?;
            let seen = &mut stored.record.seen;
            let snapshots = std::mem::take(&mut seen.observations.snapshots);
            seen.snapshots = directory.write_snapshots(&stored.name, &snapshots)?;
            directory.write_trial(&stored)?;
            let judge = Judge {
                directory: &directory,
                plan: &plan,
                run: &run,
                cancel: &cancel,
            };
            let (judged, ops) = judge.judge(&stored)?;
            directory.write_metrics(&stored.name, &ops)?;
            Ok((stored, judged))
        });
        let (stored, judged) = work.instrument(tracing::info_span!("check")).await?;
        let result = judged.result();
        (self.progress)(Event::TrialEnded {
            number: result.number,
            outcome: result.outcome,
            ops: result.ops,
            reason: result.reason.clone(),
        });
        Ok((stored, judged))
    }

    /// Notes in the run's record that a trial is on disk.
    pub async fn count(&mut self, number: u64) -> Result<(), CampaignError> {
        self.run.count(number);
        let (directory, run) = (self.directory.clone(), self.run.clone());
        blocking(move || directory.write_record(&run)).await
    }

    pub async fn judge_all(
        &self,
        trials: Vec<StoredTrial>,
    ) -> Result<Vec<JudgedTrial>, CampaignError> {
        let (directory, plan) = (self.directory.clone(), self.plan.clone());
        let (run, cancel) = (self.run.clone(), self.cancel.clone());
        blocking(move || {
            let judge = Judge {
                directory: &directory,
                plan: &plan,
                run: &run,
                cancel: &cancel,
            };
            judge.judge_all(&trials)
        })
        .await
    }

    pub async fn publish(&self, result: RunResult) -> Result<RunResult, CampaignError> {
        let directory = self.directory.clone();
        blocking(move || directory.publish(&result).map(|()| result)).await
    }

    /// Ends the run with a report, or with as much of one as a full disk allows.
    pub async fn finish(
        mut self,
        ended: Result<(), CampaignError>,
        strategy: impl Strategy,
    ) -> RunResult {
        self.run.ended_at = Some(now());
        self.run.interrupted = self.cancel.is_cancelled();
        self.run.failure = ended.err().map(|error| error.to_string());
        let recorded = self.directory.write_record(&self.run);
        let published = self.publish(strategy.result(&self.run)).await;
        recorded.and(published).unwrap_or_else(|error| {
            self.run.failure.get_or_insert(error.to_string());
            strategy.result(&self.run)
        })
    }
}

/// A bug in the executor must not cost the run its report.
pub(super) async fn unless_it_panics<T>(
    work: impl Future<Output = T>,
) -> Result<T, Box<TrialObservations>> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| {
        let problem = Problem {
            kind: ProblemKind::Internal,
            node: None,
            message: "Refute panicked while it ran the trial".to_owned(),
        };
        Box::new(TrialObservations {
            problems: vec![problem],
            ..TrialObservations::default()
        })
    })
}

/// Keeps files and checking off the threads that renew leases and serve agents.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) => std::panic::resume_unwind(error.into_panic()),
    }
}
