//! What follows a round's load: the nodes settle, a write succeeds, and final reads are repeated
//! until they can tell late from lost.

use std::time::{Duration, Instant};

use futures::future::join_all;
use refute_history::units::Period;
use refute_history::{Model, Nanos};
use refute_proto::{Condition, Loaded, Readiness, Request, UsedKey};
use refute_verdict::{CatchUp, Recovery};

use super::round::RunningRound;

/// How long a node that has settled may go without answering a final read.
const FINAL_READ_TIME: Duration = Duration::from_secs(10);

/// A node that never settled gets its chance, but is not waited for again.
const UNSETTLED_READ_TIME: Duration = Duration::from_millis(500);

/// Enough for a slow election among nodes that are already ready. `settle.timeout` may give more.
const MIN_WRITE_TIME: Duration = Duration::from_secs(10);

/// Repeats start quickly and slow down: most lag is short, and each read adds to the history.
const FIRST_PAUSE: Duration = Duration::from_millis(30);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Large answers are asked for less often: the pause is at least this many times the last pass.
const PAUSE_PER_PASS: u32 = 2;

impl RunningRound<'_> {
    /// Says for each node whether it settled.
    pub(super) async fn settle(&self) -> Vec<bool> {
        let notes = &self.system.notes;
        let nodes = self.system.nodes.iter().enumerate();
        let recoveries = join_all(nodes.map(|(index, node)| async move {
            let (session, Readiness { reached, running }) =
                notes.keep(self.await_node(index, Condition::Settled).await)?;
            let timeline = session.timeline();
            let settled_ts = reached.as_ref().ok().map(|at_ns| timeline.place(*at_ns));
            Some(Recovery {
                node: node.name.clone(),
                settled_ts,
                running,
                detail: reached.err(),
            })
        }))
        .await;
        let settled = |recovery: &Option<Recovery>| {
            recovery
                .as_ref()
                .is_some_and(|recovery| recovery.settled_ts.is_some())
        };
        let settled = recoveries.iter().map(settled).collect();
        notes.edit(|seen| seen.recoveries = recoveries.into_iter().flatten().collect());
        settled
    }

    /// Whether every node has, but for those whose files a fault has damaged.
    pub(super) fn has_settled(&self) -> bool {
        self.system.notes.edit(|seen| {
            let faults = seen.observations.faults.iter();
            let damaging =
                faults.filter(|it| self.spec.scenario.faults[it.index].kind.damages_files());
            let damaged: Vec<&String> = damaging.flat_map(|fault| &fault.nodes).collect();
            let mut recoveries = seen.recoveries.iter();
            recoveries.all(|it| it.settled_ts.is_some() || damaged.contains(&&it.node))
        })
    }

    /// If the load ended before a write had succeeded after the last heal, has the clients try on.
    /// Says whether that made one succeed.
    pub(super) async fn try_writes(&self) -> bool {
        let notes = &self.system.notes;
        let healed_ts = notes.edit(|seen| {
            let faults = seen.observations.faults.iter();
            faults.filter_map(|fault| Some(fault.lifted?.to_ts)).max()
        });
        let has_final_reads = self.spec.scenario.model.is_some_and(Model::has_final_reads);
        let lacks_write = || {
            let totals = self.clients();
            // Without final reads, these are also each node's last chance to answer.
            let is_silent = totals.last_answer_ts.values().any(|ts| *ts < healed_ts);
            totals.last_write_ts < healed_ts || is_silent && !has_final_reads
        };
        if !lacks_write() || self.spec.scenario.workload.is_none() {
            return false;
        }
        let from_ts = self.now();
        notes.edit(|seen| seen.writes_tried_ts = Some(from_ts));
        let groups = self.spec.system.groups.iter();
        let given = groups.filter_map(|group| group.settle.as_ref()?.timeout);
        let limit = given.fold(MIN_WRITE_TIME, |limit, given| limit.max(given.0));
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        while lacks_write() && self.pause(&mut pause).await {
            let nodes = self.system.nodes.iter().enumerate();
            let tried = join_all(nodes.map(|(index, node)| async move {
                // An agent of an earlier release refuses, which leaves the proof to the load.
                let session = node.session();
                let loaded: Loaded = session.ask(Request::TryWrites).await.unwrap_or_default();
                self.keep_loaded(index, &session, Ok(loaded))
            }));
            let can_write = tried.await.iter().any(|operations| *operations > 0);
            if !can_write || !self.has_settled() || began.elapsed() >= limit {
                break;
            }
        }
        !lacks_write()
    }

    pub(super) async fn final_reads(&self, keys: Vec<UsedKey>, settled: &[bool]) {
        self.read_on_every_node(&keys, settled).await;
        let catch_up = CatchUp::of(self.spec);
        if !catch_up.counts || !self.has_settled() || keys.is_empty() {
            return;
        }
        let (mut pause, mut watched_ts, mut began) = (FIRST_PAUSE, Nanos::MIN, Instant::now());
        while let Some((keys, until_ts)) = self.system.recording.keys_to_reread(&catch_up).await {
            pause = pause.max(began.elapsed() * PAUSE_PER_PASS);
            // A node that no longer answers can be watched no further.
            if until_ts <= watched_ts || !self.pause(&mut pause).await {
                break;
            }
            (watched_ts, began) = (until_ts, Instant::now());
            let keys: Vec<UsedKey> = keys.iter().map(|key| serde_json::json!(key)).collect();
            self.read_on_every_node(&keys, settled).await;
        }
    }

    async fn read_on_every_node(&self, keys: &[UsedKey], settled: &[bool]) {
        if self.system.notes.broken.is_cancelled() {
            return;
        }
        let nodes = self.system.nodes.iter().enumerate();
        join_all(nodes.map(|(index, node)| async move {
            let answers = settled[index] && !self.system.recording.last_final_failed(index);
            let deadline = Period(match answers {
                true => FINAL_READ_TIME,
                false => UNSETTLED_READ_TIME,
            });
            let (keys, session) = (keys.to_vec(), node.session());
            let loaded = session.ask(Request::FinalReads { keys, deadline }).await;
            self.keep_loaded(index, &session, loaded);
        }))
        .await;
    }

    /// False if the trial broke meanwhile.
    async fn pause(&self, pause: &mut Duration) -> bool {
        let sleep = tokio::time::sleep(std::mem::replace(pause, LONGEST_PAUSE.min(*pause * 3 / 2)));
        (self.system.notes.broken.run_until_cancelled(sleep).await).is_some()
    }
}
