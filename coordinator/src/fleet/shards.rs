//! Gathers the shards of a run from labs elsewhere, and merges them into one of the fleet's runs.
//!
//! Until then they wait in `shards/ID/I`, beside a file that names their operator.

use std::convert::Infallible;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use refute_proto::OperatorError::{self, Refused};
use refute_proto::{Answers, Piece, RunState, ShardsGate};
use refute_verdict::{RunRecord, RunResult};
use tokio::task::block_in_place;

use super::index::Kept;
use super::outcome::{abridged, kind_of};
use super::queue::verdict_of;
use super::run::{Lacking, Run};
use super::{Download, Fleet};
use crate::campaign::{self, CampaignError};
use crate::run_directory::RunDirectory;

const OPERATOR_FILE: &str = "operator";

const MAX_SHARD_BYTES: u64 = 16 << 30;

/// Runs that lack a shard.
const MAX_WAITING_RUNS: usize = 256;

/// When no shard has come for this long, the run is merged without the rest.
const MAX_WAIT: Duration = Duration::from_secs(7 * 86_400);

const LOOK_AGAIN: Duration = Duration::from_secs(3600);

pub struct Shards {
    fleet: Arc<Fleet>,
    dir: PathBuf,
    /// Held while a shard is filed and its run is merged.
    filing: tokio::sync::Mutex<()>,
}

fn refused(cause: CampaignError) -> OperatorError {
    Refused(cause.to_string())
}

fn record_in(dir: &Path) -> Result<RunRecord, CampaignError> {
    Ok(RunDirectory::open_to_read(dir)?.load()?.record)
}

/// The entries of a folder whose names are a `T`.
fn entries_named<T: std::str::FromStr>(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let named = entries.filter(|it| it.file_name().to_string_lossy().parse::<T>().is_ok());
    named.map(|entry| entry.path()).collect()
}

impl Shards {
    pub fn new(fleet: Arc<Fleet>) -> Arc<Shards> {
        let dir = fleet.config.data_dir.join("shards");
        // What a killed coordinator was receiving.
        let _ = fs::remove_dir_all(dir.join("incoming"));
        Arc::new(Shards {
            fleet,
            dir,
            filing: tokio::sync::Mutex::default(),
        })
    }

    async fn receive(
        &self,
        mut pieces: Answers<Piece>,
    ) -> Result<tempfile::TempDir, OperatorError> {
        let incoming = self.dir.join("incoming");
        let dir = fs::create_dir_all(&incoming).and_then(|()| tempfile::tempdir_in(incoming));
        let (dir, mut bytes) = (dir.map_err(OperatorError::failed)?, 0);
        let mut download = Download::begin(dir.path(), "").map_err(OperatorError::failed)?;
        while let Some(piece) = pieces.next().await.transpose()? {
            bytes += piece.content.len() as u64;
            if bytes > MAX_SHARD_BYTES {
                let most = MAX_SHARD_BYTES >> 30;
                return Err(Refused(format!("a shard may have {most} GiB")));
            }
            block_in_place(|| download.add(piece)).map_err(refused)?;
        }
        download.finish().map_err(OperatorError::failed)?;
        Ok(dir)
    }

    /// Returns how many shards are missing. A second result for one shard is refused, never dropped:
    /// it might be the one that failed.
    fn file(&self, operator: &str, id: &str, arrived: &Path) -> Result<u32, OperatorError> {
        let record = record_in(arrived).map_err(refused)?;
        let shard = record.selection.shard;
        let shard = shard.ok_or_else(|| Refused("this run was made without --shard".to_owned()))?;
        if self.is_taken(id)? {
            let merged = record_in(&self.fleet.run_dir(id)).ok();
            return match merged.and_then(|it| it.merged) {
                Some(merged) if merged.runs.contains(&record.id) => Ok(0),
                _ => Err(taken(id)),
            };
        }
        let waiting = self.dir.join(id);
        if !waiting.exists() && entries_named::<uuid::Uuid>(&self.dir).len() >= MAX_WAITING_RUNS {
            let full = format!("{MAX_WAITING_RUNS} runs wait for shards already");
            return Err(Refused(full));
        }
        let place = waiting.join(shard.index().to_string());
        if !place.exists() {
            fs::create_dir_all(&waiting)
                .and_then(|()| fs::write(waiting.join(OPERATOR_FILE), operator))
                .and_then(|()| fs::rename(arrived, &place))
                .map_err(OperatorError::failed)?;
        } else if record_in(&place).map_err(OperatorError::failed)?.id != record.id {
            let twice = format!("the run `{id}` has another result for the shard {shard} already");
            return Err(Refused(twice));
        }
        let held = entries_named::<u32>(&waiting).len() as u32;
        let missing = shard.count().saturating_sub(held);
        if missing == 0 {
            self.merge(id)?;
        }
        Ok(missing)
    }

    fn is_taken(&self, id: &str) -> Result<bool, OperatorError> {
        let found = self.fleet.index.find(id).map_err(OperatorError::failed)?;
        Ok(found.is_some())
    }

    fn merge(&self, id: &str) -> Result<(), OperatorError> {
        let waiting = self.dir.join(id);
        let (mut shards, merged) = (entries_named::<u32>(&waiting), waiting.join("merged"));
        shards.sort();
        let _ = fs::remove_dir_all(&merged);
        let place = self.fleet.run_dir(id);
        // Where `refute fetch` puts it by default.
        let fetched = Path::new("refute-runs").join(id);
        let result =
            campaign::merge_as(&shards, &merged, id.to_owned(), &fetched).map_err(refused)?;
        let operator = fs::read_to_string(waiting.join(OPERATOR_FILE)).unwrap_or_default();
        let _admitting = self.fleet.admitting.blocking_lock();
        if self.is_taken(id)? {
            return Err(taken(id));
        }
        // Not being in the index, it can only be from a merge that was cut short.
        let _ = fs::remove_dir_all(&place);
        fs::rename(merged, place).map_err(OperatorError::failed)?;
        self.list(operator, &result)?;
        let _ = fs::remove_dir_all(waiting);
        Ok(())
    }

    /// Ends it as any run ends, so that it is counted, kept and announced like the others.
    fn list(&self, operator: String, result: &RunResult) -> Result<(), OperatorError> {
        let summary = refute_proto::RunSummary {
            id: result.run_id.clone(),
            name: result.name.clone(),
            soak: false,
            operator,
            state: RunState::Running,
            verdict: None,
            reason: None,
            submitted_at: result.started_at.clone(),
            ended_at: None,
            agents: Vec::new(),
        };
        let (fleet, lost) = (&self.fleet, "its shards".to_owned());
        let added = fleet.index.add(
            &summary,
            &Kept::Lacking(lost.clone()),
            kind_of(result),
            &abridged(&result.overrides),
        );
        added.map_err(OperatorError::failed)?;
        let run = Run::new(summary, Err(Lacking(lost)), fleet.stopping.child_token());
        let (verdict, reason) = (verdict_of(result), result.reason.clone());
        fleet.end(&run, RunState::Finished, Some(verdict), Some(reason));
        Ok(())
    }

    /// Merges the runs whose other shards never came. They are inconclusive unless they have failed.
    pub async fn merge_abandoned(&self) -> Infallible {
        loop {
            for waiting in entries_named::<uuid::Uuid>(&self.dir) {
                let _filing = self.filing.lock().await;
                let changed = waiting.metadata().and_then(|it| it.modified());
                if changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > MAX_WAIT)) {
                    let id = waiting.file_name().unwrap_or_default().to_string_lossy();
                    if let Err(cause) = block_in_place(|| self.merge(&id)) {
                        tracing::error!(%id, %cause, "dropped shards that cannot be merged");
                        let _ = fs::remove_dir_all(&waiting);
                    }
                }
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}

fn taken(id: &str) -> OperatorError {
    Refused(format!("the run `{id}` exists already, without this shard"))
}

#[async_trait]
impl ShardsGate for Shards {
    async fn upload(
        &self,
        operator: &str,
        id: &str,
        pieces: Answers<Piece>,
    ) -> Result<u32, OperatorError> {
        super::service::require_run_id(id)?;
        let arrived = self.receive(pieces).await?;
        let _filing = self.filing.lock().await;
        block_in_place(|| self.file(operator, id, arrived.path()))
    }
}
