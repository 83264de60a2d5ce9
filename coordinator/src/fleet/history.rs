//! Keeps what runs have shown: as each ends, and from the directories of an earlier release.

use refute_proto::RunState;

use super::index::{Changed, IndexError};
use super::outcome::{Outcome, progress_of};
use super::retention::Retention;
use super::run::{Run, State};
use super::webhook::{self, Webhook};
use super::{Fleet, Work};
use crate::run_directory::RunDirectory;

/// A crash loses at most this many runs' reading, which is then done again.
const RUNS_PER_COMMIT: u32 = 200;

/// What a coordinator does about runs that have ended.
#[derive(Default)]
pub struct HistorySettings {
    pub retention: Retention,
    pub webhook: Option<Webhook>,
    /// The variables of `--set`, such as a build's number, across whose values verdicts are compared.
    pub ignored_vars: Vec<String>,
}

impl Fleet {
    pub(super) fn outcome_of(&self, id: &str, state: RunState) -> Outcome {
        let read = || Outcome::read(&self.run_dir(id), state, &self.history.ignored_vars);
        tokio::task::block_in_place(read)
    }

    pub(super) fn begin_progress(&self, run: &Run, work: &Work) {
        let read = || RunDirectory::published(&self.run_dir(&run.id));
        let so_far = tokio::task::block_in_place(read).ok();
        run.progress().begin(work, so_far.as_ref().map(progress_of));
    }

    /// It precedes every new verdict, so that each is compared with the one before it.
    pub(super) fn read_earlier_runs(&self) -> Result<(), IndexError> {
        let mut count = 0;
        loop {
            let runs = self.index.without_outcome(RUNS_PER_COMMIT)?;
            if runs.is_empty() {
                return Ok(());
            }
            count += runs.len();
            let read = runs.into_iter().map(|run| {
                let outcome = self.outcome_of(&run.id, run.state);
                (run.id, outcome)
            });
            self.index.add_outcomes(&Vec::from_iter(read))?;
            tracing::info!(runs = count, "read the verdicts of earlier runs");
        }
    }

    /// Watchers hear of the end last, so that what they ask next has it.
    pub(super) fn save_end(&self, run: &Run, state: &State, outcome: &Outcome) {
        let summary = &state.summary;
        let body = |details, changes: &[Changed]| {
            let webhook = self.history.webhook.as_ref();
            webhook.map(|_| webhook::body(&details, outcome.findings, changes))
        };
        match self.index.end((summary, state.cancelled), outcome, body) {
            Ok(changes) => self
                .metrics
                .count_changes(summary.name.as_deref(), &changes),
            Err(cause) => tracing::error!(id = run.id, %cause, "the run's end is not stored"),
        }
        self.metrics
            .count_end(summary.name.as_deref(), summary.state);
        self.run_ended.send_replace(());
        run.announce(state);
    }
}
