//! What operators may ask of a fleet.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use refute_history::CommandOutcome;
use refute_proto::OperatorError::{self, Forbidden, NotFound, Refused};
use refute_proto::{
    AgentSummary, Cancellation, Piece, Released, RunFilter, RunKind, RunListing, RunOrder,
    RunState, RunSummary, RunUpdate, RunsGate, TrendFilter, TrendList, Watch,
};
use refute_verdict::RunResult;
use tokio::sync::mpsc;

use super::index::Kept;
use super::order::{Order, OrderError};
use super::outcome::abridged;
use super::run::Run;
use super::{Fleet, Work, transfer};
use crate::run_directory::RunDirectory;
use crate::{campaign, lock};

/// Each holds its plan in memory and its files on disk.
const MAX_LIVE_RUNS: usize = 256;

pub struct Service(pub Arc<Fleet>);

impl Service {
    fn live(&self, id: &str) -> Option<Arc<Run>> {
        lock(&self.0.live).iter().find(|run| run.id == id).cloned()
    }

    /// Takes a shortened id too. An id reaches a path only after this has found it.
    fn known(&self, id: &str) -> Result<RunSummary, OperatorError> {
        if let Some(run) = self.live(id) {
            return Ok(run.summary());
        }
        match self.0.stored_run(id)? {
            run if run.id == id => Ok(run),
            run => self.known(&run.id),
        }
    }

    /// The run's directory, if it holds what is wanted of it.
    fn dir_with(&self, id: &str, holds: fn(&Path) -> bool) -> Result<PathBuf, OperatorError> {
        let run = self.known(id)?;
        let dir = self.0.run_dir(&run.id);
        if !holds(&dir) {
            let pruned_at = self.0.index.pruned_at(&run.id);
            if let Some(at) = pruned_at.map_err(OperatorError::failed)? {
                return Err(NotFound(format!(
                    "the run `{id}` was pruned at {at} by the coordinator's retention limit; only its verdict, {}, and its scenarios' are kept",
                    run.verdict.as_deref().unwrap_or("none")
                )));
            }
            let why = run.reason.map(|reason| format!(" ({reason})"));
            return Err(NotFound(format!(
                "the run `{id}` has no results: it is {}{}",
                run.state,
                why.unwrap_or_default()
            )));
        }
        Ok(dir)
    }

    /// Checks a submission, and puts its files where trials will look for them.
    async fn accept(&self, submission: RunOrder) -> Result<(Order, Kept), OperatorError> {
        let fleet = self.0.clone();
        let accepted = tokio::task::spawn_blocking(move || {
            let id = &submission.id;
            let order = Order::check(&submission, fleet.config.lint, fleet.run_dir(id))?;
            let dir = fleet.plan_dir(id);
            let unpacked = unpack(&submission, &order, &dir);
            unpacked.inspect_err(|_| drop(fs::remove_dir_all(&dir)))?;
            let RunOrder { plan, settings, .. } = submission;
            let kept = match order.needs_of_operator() {
                Some(what) => Kept::Lacking(what.to_owned()),
                None => Kept::Order {
                    plan,
                    settings: settings.to_json(),
                },
            };
            Ok((order, kept))
        });
        accepted
            .await
            .map_err(OperatorError::failed)?
            .map_err(|cause: OrderError| Refused(cause.to_string()))
    }
}

fn unpack(submission: &RunOrder, order: &Order, dir: &Path) -> Result<(), OrderError> {
    let _ = fs::remove_dir_all(dir);
    refute_proto::unpack(&submission.files, dir)?;
    // An empty folder has no file to stand for it.
    let named = order.trials.iter().flat_map(|trial| &trial.system.files);
    for name in named.filter(|name| refute_proto::stays_inside(name)) {
        let _ = fs::create_dir_all(dir.join(name));
    }
    Ok(())
}

pub(super) fn require_run_id(id: &str) -> Result<(), OperatorError> {
    match uuid::Uuid::parse_str(id).is_ok_and(|parsed| parsed.to_string() == id) {
        true => Ok(()),
        false => Err(Refused(
            "a run's id must be a UUID, in lower case and with dashes".to_owned(),
        )),
    }
}

fn require_own(operator: &str, run: &RunSummary) -> Result<(), OperatorError> {
    match run.operator == operator {
        true => Ok(()),
        false => Err(Forbidden(format!(
            "the run `{}` belongs to `{}`",
            run.id, run.operator
        ))),
    }
}

#[async_trait]
impl RunsGate for Service {
    fn agents(&self) -> Vec<AgentSummary> {
        let mut runs: Vec<_> = self.0.live_runs().iter().map(|run| run.summary()).collect();
        runs.retain(|run| run.state == RunState::Running);
        let agents = self.0.registry.agents().into_iter().map(|agent| {
            let holder = runs.iter().find(|run| run.agents.contains(&agent.name));
            AgentSummary {
                name: agent.name.clone(),
                version: agent.hello.version.clone(),
                labels: agent.hello.labels.clone(),
                run: holder.map(|run| run.id.clone()),
            }
        });
        agents.collect()
    }

    fn runs(&self) -> Result<Vec<RunSummary>, OperatorError> {
        let stored = self
            .0
            .index
            .newest()
            .map_err(OperatorError::failed)?
            .into_iter();
        let current = |run: RunSummary| self.live(&run.id).map_or(run, |live| live.summary());
        Ok(stored.map(current).collect())
    }

    fn run(&self, id: &str) -> Result<RunSummary, OperatorError> {
        self.known(id)
    }

    fn find_runs(&self, filter: RunFilter) -> Result<RunListing, OperatorError> {
        self.0.find_runs(filter)
    }

    fn trends(&self, filter: TrendFilter) -> Result<TrendList, OperatorError> {
        self.0.trends(&filter)
    }

    async fn cancel_all(&self, operator: &str) -> Result<Cancellation, OperatorError> {
        self.0.cancel_all(operator).await
    }

    fn release(&self) -> Result<Released, OperatorError> {
        self.0.release().map_err(OperatorError::failed)
    }

    async fn submit(
        &self,
        operator: &str,
        submission: RunOrder,
    ) -> Result<RunSummary, OperatorError> {
        let (fleet, id) = (&self.0, submission.id.clone());
        require_run_id(&id)?;
        let _admitting = fleet.admitting.lock().await;
        match self.known(&id) {
            Err(NotFound(_)) => {}
            known => {
                require_own(operator, &known?)?;
                if let Some(run) = self.live(&id).filter(|run| run.state().order.is_err()) {
                    let (order, _) = self.accept(submission).await?;
                    run.state().order = Ok(Arc::new(order));
                }
                return self.known(&id);
            }
        }
        if lock(&fleet.live).len() >= MAX_LIVE_RUNS {
            return Err(Refused(format!(
                "the queue is full, with {MAX_LIVE_RUNS} runs; cancel some, or wait"
            )));
        }
        let (order, kept) = self.accept(submission).await?;
        let kind = match order.work {
            Work::Run { .. } => RunKind::Run,
            Work::Soak(_) => RunKind::Soak,
            Work::Search(_) => RunKind::Explore,
        };
        let overrides = abridged(&campaign::concealed(&order.env, &order.request.overrides));
        let summary = RunSummary {
            id,
            name: order.request.plan.name.clone(),
            soak: kind == RunKind::Soak,
            operator: operator.to_owned(),
            state: RunState::Queued,
            verdict: None,
            reason: fleet.hold.reason(),
            submitted_at: campaign::now(),
            ended_at: None,
            agents: Vec::new(),
        };
        fleet
            .index
            .add(&summary, &kept, kind, &overrides)
            .map_err(OperatorError::failed)?;
        let run = Run::new(
            summary.clone(),
            Ok(Arc::new(order)),
            fleet.stopping.child_token(),
        );
        lock(&fleet.live).push(run);
        fleet.queue_changed.notify_waiters();
        Ok(summary)
    }

    fn watch(
        &self,
        operator: &str,
        watch: Watch,
    ) -> Result<mpsc::Receiver<RunUpdate>, OperatorError> {
        let id = self.known(&watch.id)?.id;
        // In this order, since a run is in the index as ended before it stops being live.
        let (live, summary) = (self.live(&id), self.known(&id)?);
        if watch.attend {
            require_own(operator, &summary)?;
        }
        if let Some(run) = live {
            return Ok(run.watch(watch.replay, watch.attend));
        }
        let (watcher, queue) = mpsc::channel(1);
        let _ = watcher.try_send(RunUpdate::Status(Box::new(summary)));
        Ok(queue)
    }

    fn answer(
        &self,
        operator: &str,
        run: &str,
        asked: &str,
        outcome: CommandOutcome,
    ) -> Result<(), OperatorError> {
        let run = self.known(run)?;
        require_own(operator, &run)?;
        if let Some(run) = self.live(&run.id) {
            run.operator_requests.answer(asked, outcome);
        }
        Ok(())
    }

    /// Any operator may stop any run: whoever sees harm must not have to find its owner first.
    fn cancel(&self, operator: &str, id: &str) -> Result<RunSummary, OperatorError> {
        let id = self.known(id)?.id;
        if let Some(run) = self.live(&id) {
            self.0.cancel(&run, format!("cancelled by `{operator}`"));
        }
        self.known(&id)
    }

    async fn result(&self, id: &str) -> Result<RunResult, OperatorError> {
        let dir = self.dir_with(id, RunDirectory::holds_a_result)?;
        let read = tokio::task::spawn_blocking(move || RunDirectory::published(&dir)).await;
        (read.map_err(OperatorError::failed)?).map_err(OperatorError::failed)
    }

    fn fetch(
        &self,
        id: &str,
        path: Option<String>,
    ) -> Result<mpsc::Receiver<Result<Piece, OperatorError>>, OperatorError> {
        transfer::upload(self.dir_with(id, RunDirectory::holds_a_run)?, path)
    }
}
