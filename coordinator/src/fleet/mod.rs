//! The long-lived coordinator: a queue of runs, carried out on the agents that have dialled in.
//!
//! Its data folder holds `index.sqlite`, `audit.jsonl`, `runs/ID/` for each run directory, and
//! `plans/ID/` for the shipped files of each run that has not ended.

mod changes;
mod claims;
mod folder_trends;
mod history;
mod hold;
mod index;
mod listing;
mod metrics;
mod operator_requests;
mod order;
mod outcome;
mod progress;
mod queue;
mod reservation;
mod retention;
mod run;
mod service;
mod shards;
mod site;
mod survey;
mod transfer;
mod webhook;

use std::fmt::Display;
use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_plan::{Linted, Vars};
use refute_proto::{AuditLog, Identity, Routes};
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use crate::operator_commands::operator_commands;
#[doc(hidden)]
pub use folder_trends::{EndedRun, trends_of};
#[doc(hidden)]
pub use history::HistorySettings;
pub use operator_requests::recipe_for;
#[doc(hidden)]
pub use order::Work;
pub use order::submission;
#[doc(hidden)]
pub use outcome::{Outcome, abridged, progress_of};
#[doc(hidden)]
pub use progress::ProgressCounter;
#[doc(hidden)]
pub use retention::Retention;
pub use transfer::Download;
#[doc(hidden)]
pub use transfer::pieces_of;
#[doc(hidden)]
pub use webhook::{Webhook, WebhookError};

use crate::Registry;
use hold::QueueHold;
use index::Index;
use metrics::Metrics;
use run::Run;

/// How long runs get to heal and stop their nodes when the coordinator is stopped.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

/// Lints a plan's file with the variables of `--set`.
pub type Lint = fn(&[u8], &Vars) -> Linted;

pub struct Config {
    pub data_dir: PathBuf,
    /// How long an agent or an operator that a run needs may be away.
    pub patience: Duration,
    pub lint: Lint,
}

pub struct Fleet {
    config: Config,
    history: HistorySettings,
    registry: Arc<Registry>,
    index: Index,
    audit: Arc<AuditLog>,
    metrics: Metrics,
    /// The runs that have not ended, oldest first.
    live: Mutex<Vec<Arc<Run>>>,
    queue_changed: Notify,
    hold: QueueHold,
    run_ended: watch::Sender<()>,
    /// Held while agents change hands, and taken before any run's state.
    claiming: Mutex<()>,
    /// Submissions are taken one at a time, so that two of one id cannot both be new.
    admitting: tokio::sync::Mutex<()>,
    stopping: CancellationToken,
    running: TaskTracker,
    _lock: File,
}

impl Fleet {
    /// Takes the data folder, and the queue that an earlier coordinator left in it.
    pub fn open(config: Config) -> Result<Arc<Fleet>, String> {
        Fleet::open_with(config, HistorySettings::default())
    }

    #[doc(hidden)]
    pub fn open_with(mut config: Config, history: HistorySettings) -> Result<Arc<Fleet>, String> {
        let given = config.data_dir.clone();
        let unusable = |cause: &dyn Display| format!("cannot use {}: {cause}", given.display());
        let (dir, lock) = take_folder(&given).map_err(|cause| unusable(&cause))?;
        let index = Index::open(&dir.join("index.sqlite")).map_err(|cause| unusable(&cause))?;
        let audit = AuditLog::open(&dir).map_err(|cause| unusable(&cause))?;
        config.data_dir = dir;
        let fleet = Fleet {
            registry: Registry::new(config.patience),
            config,
            history,
            hold: QueueHold::new(index.hold().map_err(|cause| unusable(&cause))?),
            run_ended: watch::Sender::default(),
            index,
            audit: Arc::new(audit),
            metrics: Metrics::default(),
            live: Mutex::default(),
            queue_changed: Notify::new(),
            claiming: Mutex::default(),
            admitting: tokio::sync::Mutex::default(),
            stopping: CancellationToken::new(),
            running: TaskTracker::new(),
            _lock: lock,
        };
        fleet
            .read_earlier_runs()
            .map_err(|cause| unusable(&cause))?;
        fleet.restore().map_err(|cause| unusable(&cause))?;
        Ok(Arc::new(fleet))
    }

    /// Serves until `stop`. Runs are then cut short in good order, and go on at the next start.
    pub async fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        identity: impl Fn() -> Identity,
        metrics: Option<TcpListener>,
        stop: CancellationToken,
    ) -> Result<(), String> {
        let gate = Arc::new(service::Service(self.clone()));
        let routes = Routes::for_runs(self.registry.clone(), gate, self.audit.clone());
        let routes = routes.await.map_err(|cause| cause.to_string())?;
        let shards = shards::Shards::new(self.clone());
        let routes = routes.with_shards(shards.clone(), self.audit.clone());
        // In tasks of their own, since they block while the disk works.
        let (pruner, caller) = (self.clone(), self.clone());
        let _chores = [
            tokio::spawn(async move { pruner.keep_pruning().await }),
            tokio::spawn(async move { caller.keep_calling_webhook().await }),
            tokio::spawn(async move { shards.merge_abandoned().await }),
        ]
        .map(AbortOnDropHandle::new);
        let working = async {
            stop.run_until_cancelled(self.schedule()).await;
            self.stopping.cancel();
            self.running.close();
            let _ = tokio::time::timeout(STOP_TIMEOUT, self.running.wait()).await;
        };
        tokio::select! {
            ended = refute_proto::serve(listener, identity, routes) => {
                ended.map_err(|cause| cause.to_string())
            }
            Some(never) = async { Some(metrics::serve(metrics?, self.clone()).await) } => match never {},
            () = working => Ok(()),
        }
    }

    #[doc(hidden)]
    pub fn audit(&self) -> Arc<AuditLog> {
        self.audit.clone()
    }

    fn run_dir(&self, id: &str) -> PathBuf {
        self.config.data_dir.join("runs").join(id)
    }

    fn plan_dir(&self, id: &str) -> PathBuf {
        self.config.data_dir.join("plans").join(id)
    }
}

/// As the index writes times, so that they compare as text.
fn time_ago(age: Duration) -> String {
    let then = jiff::Timestamp::now().checked_sub(age);
    format!("{:.3}", then.unwrap_or(jiff::Timestamp::UNIX_EPOCH))
}

fn take_folder(dir: &Path) -> std::io::Result<(PathBuf, File)> {
    let mut private = DirBuilder::new();
    private.recursive(true).mode(0o700).create(dir)?;
    let lock = File::open(dir)?;
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        return Err(std::io::Error::other("another coordinator is using it"));
    }
    private.create(dir.join("runs"))?;
    private.create(dir.join("plans"))?;
    Ok((dir.canonicalize()?, lock))
}
