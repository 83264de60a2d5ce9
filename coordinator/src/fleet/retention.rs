//! Removes the directories of old runs, but none that shows a finding.

use std::convert::Infallible;
use std::fs;
use std::io::{self, ErrorKind};
use std::num::NonZeroU32;
use std::time::Duration;

use serde_json::json;

use super::index::IndexError;
use super::{Fleet, time_ago};
use crate::campaign;

/// An attached `refute run` fetches its run as soon as that has ended.
const FETCHING_TIME: Duration = Duration::from_secs(5);

/// How often to look for runs that have grown too old, and to try again after a failure.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

const RUNS_PER_COMMIT: u32 = 100;

/// A run is moved here first, so that nobody fetches half of it.
const PRUNING: &str = ".pruning";

/// A run is pruned once it is past either limit. With neither, none is.
#[derive(Clone, Copy, Default)]
pub struct Retention {
    pub runs: Option<NonZeroU32>,
    pub age: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
enum PruneError {
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error(transparent)]
    Files(#[from] io::Error),
}

fn unless_missing(done: io::Result<()>) -> io::Result<()> {
    match done {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        done => done,
    }
}

impl Fleet {
    pub(super) async fn keep_pruning(&self) -> Infallible {
        let Retention { runs, age } = self.history.retention;
        if runs.is_none() && age.is_none() {
            return std::future::pending().await;
        }
        let mut ended = self.run_ended.subscribe();
        let period = age.map_or(LOOK_AGAIN, |age| age.clamp(FETCHING_TIME, LOOK_AGAIN));
        // The runs that had ended only just now are due a little later.
        let mut pause = FETCHING_TIME;
        loop {
            match tokio::task::block_in_place(|| self.prune_some()) {
                Ok(0) => {}
                Ok(_) => {
                    tokio::task::yield_now().await;
                    continue;
                }
                Err(cause) => tracing::error!(%cause, "cannot prune old runs"),
            }
            pause = match tokio::time::timeout(pause, ended.changed()).await {
                Ok(_) => FETCHING_TIME,
                Err(_) => period,
            };
        }
    }

    /// Says how many it pruned. After a crash at any point, the next call completes the work.
    fn prune_some(&self) -> Result<usize, PruneError> {
        let Retention { runs, age } = self.history.retention;
        let (expired, settled) = (
            age.map(time_ago).unwrap_or_default(),
            time_ago(FETCHING_TIME),
        );
        let keep = runs.map(NonZeroU32::get);
        let mut due = self
            .index
            .prunable(keep, (&expired, &settled), RUNS_PER_COMMIT)?;
        let pruning = self.run_dir(PRUNING);
        if !due.is_empty() {
            fs::create_dir_all(&pruning)?;
        }
        due.retain(|id| {
            let moved = unless_missing(fs::rename(self.run_dir(id), pruning.join(id)));
            let logged =
                moved.inspect_err(|cause| tracing::error!(id, %cause, "cannot prune a run"));
            logged.is_ok()
        });
        if !due.is_empty() {
            self.index.mark_pruned(&due, &campaign::now())?;
            self.audit
                .record("coordinator", "prune", json!({"runs": due}), None);
            self.metrics.count_pruned(due.len());
        }
        unless_missing(fs::remove_dir_all(&pruning))?;
        Ok(due.len())
    }
}
