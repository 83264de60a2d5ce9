//! The one loop: ask a strategy for trials, run them, record them, judge them, and tell the strategy.

use std::time::Instant;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::stream::FuturesUnordered;
use procfs_core::FromRead;
use procfs_core::process::Status;
use refute_plan::TrialSpec;
use refute_search::{Choice, Observation, Strategy};
use refute_verdict::{JudgedTrial, Usage};

use super::CampaignError;
use super::kept::KeptTrials;
use super::recorder::Recorder;
use super::rounds::Rounds;
use crate::Executor;
use crate::run_directory::StoredTrial;

/// The time from one report to the next, as a multiple of the time that the first took.
const REPORT_SPACING: u32 = 20;

/// When the reports are refreshed between trials.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    Always,
    /// For reports that grow with the run: they take at most a twentieth of its time.
    WhenCheap,
    Never,
}

type Ended = Result<(StoredTrial, JudgedTrial), CampaignError>;

struct Loop<'a, S> {
    recorder: &'a mut Recorder,
    strategy: &'a mut S,
    executor: &'a dyn Executor,
    refresh: Refresh,
    rounds: Rounds,
    kept: KeptTrials,
    /// Each trial that starts a system of its own goes here with its number, and comes back ended.
    starts: UnboundedSender<(u64, TrialSpec)>,
    ends: UnboundedReceiver<Ended>,
    running: usize,
    last_number: u64,
    began: Instant,
    report_due: Instant,
}

/// Returns when the strategy has no more trials or the run is cancelled, with no system left up.
/// `kept` are the stored trials that a resumed strategy's ledger keeps.
pub(super) async fn run_trials(
    recorder: &mut Recorder,
    strategy: &mut impl Strategy,
    executor: &dyn Executor,
    refresh: Refresh,
    kept: Vec<StoredTrial>,
) -> Result<(), CampaignError> {
    let ((starts, to_start), (to_end, ends)) = (unbounded(), unbounded());
    // Trials go on by themselves while the loop writes its files, since their faults are timed.
    let running = run_each(recorder.clone(), executor, to_start, to_end);
    let choosing = Loop {
        last_number: recorder.run.trials,
        recorder,
        strategy,
        executor,
        refresh,
        rounds: Rounds::default(),
        kept: KeptTrials::new(kept),
        starts,
        ends,
        running: 0,
        began: Instant::now(),
        report_due: Instant::now(),
    };
    tokio::join!(choosing.run(), running).0
}

async fn run_each(
    recorder: Recorder,
    executor: &dyn Executor,
    mut starts: UnboundedReceiver<(u64, TrialSpec)>,
    ends: UnboundedSender<Ended>,
) {
    let (recorder, mut running) = (&recorder, FuturesUnordered::new());
    loop {
        tokio::select! {
            Some((number, spec)) = starts.next() => {
                running.push(async move { recorder.trial(executor, number, &spec).await });
            }
            Some(ended) = running.next() => drop(ends.unbounded_send(ended)),
            else => return,
        }
    }
}

impl<S: Strategy> Loop<'_, S> {
    async fn run(mut self) -> Result<(), CampaignError> {
        let mut ended = self.store().await;
        loop {
            if ended.is_ok() {
                ended = self.start_trials().await;
            }
            if self.running == 0 {
                break;
            }
            // Even after an error, each trial is waited for: it may tell of something left behind.
            self.running -= 1;
            if let Some(trial) = self.ends.next().await {
                ended = ended.and(self.observe(trial, Usage::default()).await);
            }
        }
        // The strategy may have settled something as it found that no trial was left.
        ended.and(self.stop_rounds().await).and(self.store().await)
    }

    async fn start_trials(&mut self) -> Result<(), CampaignError> {
        while let Some(Choice { spec, shared }) = self.strategy.next() {
            if (shared.as_ref()).is_none_or(|it| it.first_round > self.last_number) {
                self.stop_rounds().await?;
            }
            if self.recorder.cancel.is_cancelled() {
                break;
            }
            self.refresh_reports().await?;
            self.last_number += 1;
            let Some(shared) = shared else {
                self.running += 1;
                let _ = self.starts.unbounded_send((self.last_number, spec));
                continue;
            };
            let (recorder, number) = (&*self.recorder, self.last_number);
            let round =
                (self.rounds).run(recorder, self.executor, (number, &spec), shared, &self.kept);
            let round = round.await;
            let usage = Usage {
                memory_bytes: resident_bytes().unwrap_or(0),
                disk_bytes: recorder.directory.size_bytes(),
                ..Usage::default()
            };
            self.observe(round, usage).await?;
        }
        Ok(())
    }

    async fn observe(&mut self, ended: Ended, usage: Usage) -> Result<(), CampaignError> {
        let (stored, trial) = ended?;
        let seen = &stored.record.seen;
        // Shrinking adds trials to a run that has ended, and must not change how it did.
        let is_aborted = seen.aborted && self.recorder.run.ended_at.is_none();
        if let Some(cause) = seen.problems.first().filter(|_| is_aborted) {
            (self.recorder.run.aborted).get_or_insert_with(|| cause.message.clone());
        }
        let counted = self.recorder.count(stored.record.number).await;
        self.kept.add(stored);
        let elapsed_ms = self.began.elapsed().as_millis() as u64;
        self.strategy.observe(Observation {
            trial,
            usage: Usage {
                elapsed_ms,
                ..usage
            },
            interrupted: self.recorder.cancel.is_cancelled(),
        });
        counted.and(self.store().await)
    }

    async fn store(&mut self) -> Result<(), CampaignError> {
        self.kept.store(self.recorder, self.strategy.ledger()).await
    }

    async fn stop_rounds(&mut self) -> Result<(), CampaignError> {
        (self
            .rounds
            .stop(self.recorder, self.strategy, &mut self.kept))
        .await
    }

    async fn refresh_reports(&mut self) -> Result<(), CampaignError> {
        let now = Instant::now();
        if self.refresh != Refresh::Never && now >= self.report_due {
            let so_far = self.strategy.result(&self.recorder.run);
            self.recorder.publish(so_far).await?;
            if self.refresh == Refresh::WhenCheap {
                self.report_due = now + now.elapsed() * REPORT_SPACING;
            }
        }
        Ok(())
    }
}

fn resident_bytes() -> Option<u64> {
    Some(Status::from_file("/proc/self/status").ok()?.vmrss? * 1024)
}
