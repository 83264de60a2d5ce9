//! Has the nodes' snapshots taken: before the load, during it, and at the end until the
//! invariants have had their time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use refute_history::{
    Interval, Nanos, Observations, Operation, Snapshot, SnapshotError, SnapshotTime,
};
use refute_plan::{Observer, TrialSpec};
use refute_proto::{Captured, Request, SnapshotSource, clock};
use refute_verdict::{Awaited, Budget, Problem, ProblemKind};
use tokio::task::spawn_blocking;

use super::looks::Looks;
use super::round::RunningRound;
use super::{System, TrialNode, problem};
use crate::lock;
use crate::run_directory::read_logs;

/// How long a node that has settled may go on failing to answer.
const RETRY_TIME: Duration = Duration::from_secs(10);

/// A retry or a queued job can still break an invariant that holds, so the snapshots must stay as
/// they are for this long. A search ends its load early, and waits twice as long here.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// Snapshots that never stop changing are watched for this many times as long.
const MAX_QUIET_TIMES: u32 = 2;

const TRIALS_PER_WATCH: u64 = 8;

/// For all of a scenario's queries, at one look. Their checks have their own limit.
const QUERY_TIME: Duration = Duration::from_secs(30);

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// For all the samples of one snapshot in one trial.
const MAX_SAMPLED_CELLS: usize = 10_000_000;

impl System {
    /// Its times are on the coordinator's clock, since the trial's has not started.
    pub(super) async fn observe_before_load(
        &self,
        spec: &TrialSpec,
    ) -> Result<Vec<Snapshot>, Problem> {
        let members = self.members();
        for (name, observer) in &spec.system.observe {
            if !members.iter().any(|member| observer.is_taken_on(member)) {
                let nodes = Vec::from_iter(members.iter().map(|it| it.name.as_str())).join(", ");
                let node = observer.node.as_deref().unwrap_or_default();
                let message =
                    format!("the snapshot `{name}` is of `{node}`, and the nodes are {nodes}");
                return Err(problem(ProblemKind::UnmetNeed, None, message));
            }
        }
        let has_older_data = self.rounds > 0 || !spec.starts_empty();
        let observers = &spec.system.observe;
        (self.notes).edit(|seen| {
            seen.observations.has_older_data = has_older_data && !observers.is_empty()
        });
        let look = || self.observe(observers.iter(), SnapshotTime::BeforeLoad, 0);
        match look().await? {
            first if first.iter().all(|it| it.table.is_ok()) => Ok(first),
            _ => look().await,
        }
    }

    async fn observe(
        &self,
        observers: impl Iterator<Item = (&String, &Observer)>,
        time: SnapshotTime,
        origin: Nanos,
    ) -> Result<Vec<Snapshot>, Problem> {
        let each = observers.flat_map(|(name, observer)| {
            let nodes =
                (self.nodes.iter()).filter(|node| observer.is_taken_on(&lock(&node.member)));
            nodes.map(move |node| self.take(node, name, Some(observer), time, origin))
        });
        join_all(Vec::from_iter(each)).await.into_iter().collect()
    }

    /// With no observer, takes the SDK's assertions.
    async fn take(
        &self,
        node: &TrialNode,
        name: &str,
        observer: Option<&Observer>,
        time: SnapshotTime,
        origin: Nanos,
    ) -> Result<Snapshot, Problem> {
        let source = observer.map_or(SnapshotSource::Assertions, |it| {
            SnapshotSource::Observer(Box::new(it.clone()))
        });
        let from_ts = clock::now() - origin;
        let captured: Captured = node.ask(Request::Observe(source)).await?;
        let to_ts = clock::now() - origin;
        let (secrets, observer) = (self.secrets.clone(), observer.cloned());
        let (known, key) = (self.known_columns.clone(), name.to_owned());
        let read = spawn_blocking(move || {
            let mut table = captured.and_then(|capture| known.table_of(key, capture, observer));
            secrets.redact_table(&mut table);
            table.map(Arc::new)
        });
        let internal = |cause| {
            problem(
                ProblemKind::Internal,
                None,
                format!("reading `{name}`: {cause}"),
            )
        };
        Ok(Snapshot {
            name: name.to_owned(),
            node: node.name.clone(),
            time,
            taken: Interval { from_ts, to_ts },
            table: read.await.map_err(internal)?,
        })
    }
}

impl RunningRound<'_> {
    pub(super) fn keep_snapshots(&self, snapshots: Vec<Snapshot>) {
        (self.system.notes).edit(|seen| seen.observations.snapshots.extend(snapshots));
    }

    /// Runs beside the load and the settling. A sample that is cut off is not kept.
    pub(super) async fn sample_snapshots(&self) {
        let (system, observers) = (self.system, self.spec.system.observe.iter());
        let each = observers.map(|named| async move {
            let (every, mut cells) = (named.1.every?.nanos(), 0);
            for number in 0.. {
                self.sleep_until((self.now().max(0) / every + 1) * every)
                    .await;
                if self.load_over.is_cancelled() || system.notes.broken.is_cancelled() {
                    break;
                }
                let time = SnapshotTime::DuringLoad(number);
                let taken = system.observe([named].into_iter(), time, self.origin).await;
                let mut taken = system.notes.keep(taken)?;
                let tables = taken.iter().flat_map(|it| &it.table);
                cells += tables.map(|table| table.cells() + 1).sum::<usize>();
                if cells > MAX_SAMPLED_CELLS {
                    let limit =
                        format!("{MAX_SAMPLED_CELLS} cells in all its samples; raise `every`");
                    let error = SnapshotError::TooLarge(limit);
                    taken
                        .iter_mut()
                        .for_each(|it| it.table = Err(error.clone()));
                    self.keep_snapshots(taken);
                    break;
                }
                self.keep_snapshots(taken);
            }
            Some(())
        });
        join_all(Vec::from_iter(each)).await;
    }

    pub(super) async fn observe_at_end(&self) {
        let (system, notes) = (self.system, &self.system.notes);
        let awaited = Awaited::of(&self.spec.scenario);
        let observing = async {
            if !self.spec.system.observe.is_empty() {
                notes.enter("observe");
                self.observe_until_still(&awaited).await?;
            }
            let started =
                (system.nodes.iter()).filter(|it| awaited.needs_assertions && !it.attached);
            let time = SnapshotTime::AtEnd(0);
            let each = started
                .map(|node| system.take(node, Snapshot::ASSERTIONS, None, time, self.origin));
            self.keep_snapshots(join_all(each).await.into_iter().collect::<Result<_, _>>()?);
            Ok(())
        };
        notes.keep(
            notes
                .broken
                .run_until_cancelled(observing)
                .await
                .unwrap_or(Ok(())),
        );
        if awaited.needs_logs {
            notes.edit(|seen| seen.logs_until_ts = Some(self.now()));
        }
    }

    async fn observe_until_still(&self, awaited: &Awaited) -> Result<(), Problem> {
        let (system, observers) = (self.system, &self.spec.system.observe);
        let quiet = QUIET_TIME * if self.spec.purpose.is_guess() { 2 } else { 1 };
        let ops = match awaited.deadlines().next() {
            Some(_) => Arc::new(
                system
                    .recording
                    .with_history(Some)
                    .await
                    .unwrap_or_default(),
            ),
            None => Arc::default(),
        };
        let (mut looks, mut pause, mut is_pending) = (Looks::default(), FIRST_PAUSE, false);
        let [mut answered, mut changed, mut pending] = [Instant::now(); 3];
        let (watch_until_ts, mut is_checked) = (self.watch_until_ts(awaited), false);
        for number in 0.. {
            let began = Instant::now();
            let look = system
                .observe(observers.iter(), SnapshotTime::AtEnd(number), self.origin)
                .await?;
            let errors = Vec::from_iter(look.iter().filter_map(|it| it.table.clone().err()));
            let may_mend = errors
                .iter()
                .all(|it| matches!(it, SnapshotError::Failed(_)));
            let has_changed = looks.add(look, awaited);
            if has_changed {
                changed = began;
            }
            if errors.is_empty() {
                answered = Instant::now();
            }
            is_pending = (is_pending || has_changed)
                && self.ask(Awaited::is_pending, awaited, &ops, &looks).await;
            is_checked &= !has_changed;
            if is_pending {
                pending = Instant::now();
            }
            let is_still = began.duration_since(changed) >= quiet
                || pending.elapsed() >= quiet * MAX_QUIET_TIMES;
            let is_over = match errors.is_empty() {
                _ if !awaited.has_invariants() && errors.is_empty() => true,
                true if is_pending || !is_still || number == 0 => false,
                true if Some(self.now()) >= watch_until_ts => true,
                true => {
                    !std::mem::replace(&mut is_checked, true)
                        && self.ask(Awaited::is_lost, awaited, &ops, &looks).await
                }
                false if may_mend => {
                    let longest = awaited
                        .deadlines()
                        .map(|it| it.0)
                        .fold(RETRY_TIME, Duration::max);
                    answered.elapsed() >= longest && number > 0
                }
                false => number > 0,
            };
            if is_over {
                break;
            }
            // Large snapshots are asked for less often.
            tokio::time::sleep(pause.max(began.elapsed().min(QUIET_TIME))).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        self.keep_snapshots(looks.snapshots());
        Ok(())
    }

    /// A search has many trials, and can afford to wait so long in only some.
    fn watch_until_ts(&self, awaited: &Awaited) -> Option<Nanos> {
        let waits =
            !self.spec.purpose.is_guess() || self.spec.seed.is_multiple_of(TRIALS_PER_WATCH);
        let healed_ts = self.system.notes.edit(|seen| {
            let faults = seen.observations.faults.iter();
            faults.filter_map(|fault| Some(fault.lifted?.to_ts)).max()
        });
        Some(healed_ts?.saturating_add(awaited.watch_time().filter(|_| waits)?.nanos()))
    }

    /// Puts a question about the looks so far to the invariants. No answer is a no.
    async fn ask(
        &self,
        question: fn(&Awaited, &[Operation], &Observations, &Budget) -> bool,
        awaited: &Awaited,
        ops: &Arc<Vec<Operation>>,
        looks: &Looks,
    ) -> bool {
        if awaited.deadlines().next().is_none() {
            return false;
        }
        let mut seen = self.system.notes.edit(|seen| seen.observations.clone());
        seen.snapshots.extend(looks.snapshots());
        let (awaited, ops, budget) = (awaited.clone(), ops.clone(), Budget::default());
        let (run_dir, logs) = (
            self.system.recording.run_dir(),
            self.system.recording.log_records(),
        );
        let _stops_the_query = ExpiresOnDrop(budget.clone());
        let asked = spawn_blocking(move || {
            seen.logs = awaited
                .needs_logs
                .then(|| read_logs(&run_dir, &logs, Nanos::MAX));
            question(&awaited, &ops, &seen, &budget)
        });
        matches!(tokio::time::timeout(QUERY_TIME, asked).await, Ok(Ok(true)))
    }
}

struct ExpiresOnDrop(Budget);

impl Drop for ExpiresOnDrop {
    fn drop(&mut self) {
        self.0.expire();
    }
}
