//! The life of a run: queued, given its agents, carried out, ended.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use refute_plan::Plan;
use refute_proto::{RunOrder, RunState, Settings};
use refute_verdict::RunResult;
use serde_json::json;
use tracing::Instrument;

use super::Fleet;
use super::claims::{Claim, Connected};
use super::index::{IndexError, Kept, Unended};
use super::order::{Order, Work};
use super::outcome::cut;
use super::run::{Lacking, Run, State};
use super::site::Claimed;
use super::survey::Survey;
use crate::agents::CALLER;
use crate::campaign::{self, CampaignError};
use crate::run_directory::sha256;
use crate::{ClusterExecutor, Progress, lock};

/// How often runs that wait look whether their agents have come.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// Agents try again every second. A run that took the first few to return might miss nodes.
const AGENTS_RETURN: Duration = Duration::from_secs(2);

/// A run that a restart interrupted has trials to lose, and its hosts may be restarting too.
const TIMEOUTS_AFTER_RESTART: u32 = 30;

impl Fleet {
    pub(super) fn restore(&self) -> Result<(), IndexError> {
        for Unended {
            mut summary,
            cancelled,
            kept,
        } in self.index.unended()?
        {
            summary.state = RunState::Queued;
            let (order, unfit) = match kept {
                Kept::Lacking(what) => (Err(Lacking(what)), None),
                Kept::Order { plan, settings } => {
                    let order = self.stored_order(&summary.id, plan, &settings);
                    let unfit = order.as_ref().err().map(|Lacking(cause)| cause.clone());
                    (order.map(Arc::new), unfit)
                }
            };
            let run = Run::new(summary, order, self.stopping.child_token());
            lock(&self.live).push(run.clone());
            if cancelled {
                self.end(&run, RunState::Cancelled, None, None);
            } else if unfit.is_some() {
                self.end(&run, RunState::Failed, None, unfit);
            }
        }
        Ok(())
    }

    fn stored_order(&self, id: &str, plan: Vec<u8>, settings: &[u8]) -> Result<Order, Lacking> {
        let settings = Settings::from_json(settings);
        let stored = RunOrder {
            id: id.to_owned(),
            plan,
            settings: settings.map_err(|cause| Lacking(cause.to_string()))?,
            ..RunOrder::default()
        };
        let order = Order::check(&stored, self.config.lint, self.run_dir(id));
        order.map_err(|cause| Lacking(cause.to_string()))
    }

    pub(super) fn live_runs(&self) -> Vec<Arc<Run>> {
        lock(&self.live).clone()
    }

    pub(super) async fn schedule(self: &Arc<Self>) -> Infallible {
        if !self.live_runs().is_empty() {
            tokio::time::sleep(AGENTS_RETURN).await;
        }
        loop {
            let changed = self.queue_changed.notified();
            match self.start_what_can() {
                0 => changed.await,
                _ => drop(tokio::time::timeout(LOOK_AGAIN, changed).await),
            }
        }
    }

    /// Returns how many runs still wait. Each keeps later runs off the agents that it waits for.
    fn start_what_can(self: &Arc<Self>) -> usize {
        let _claiming = lock(&self.claiming);
        let agents = self.registry.agents();
        let connected = agents.iter().map(|a| (a.name.as_str(), &a.hello.labels));
        let connected: Connected = connected.collect();
        let (running, queued): (Vec<_>, Vec<_>) = self
            .live_runs()
            .into_iter()
            .partition(|run| run.state().summary.state == RunState::Running);
        let mut taken: BTreeSet<_> = running.iter().flat_map(|r| r.summary().agents).collect();
        let waiting = queued
            .iter()
            .filter(|run| self.consider(run, &running, &connected, &mut taken));
        waiting.count()
    }

    /// Starts or ends a queued run, or says that it still waits.
    fn consider(
        self: &Arc<Self>,
        run: &Arc<Run>,
        running: &[Arc<Run>],
        connected: &Connected,
        taken: &mut BTreeSet<String>,
    ) -> bool {
        let mut state = run.state();
        // It may have ended since the live runs were listed.
        if state.summary.state != RunState::Queued {
            return false;
        }
        if state.cancelled {
            drop(state);
            self.end(run, RunState::Cancelled, None, None);
            return false;
        }
        if self.hold.keeps_back(run, &mut state) {
            return true;
        }
        let had_started = !state.summary.agents.is_empty();
        let claim = match &state.order {
            Ok(order) if !had_started => order.claim(&state.survey, running, connected, taken),
            _ => Claim::by_name(state.summary.agents.iter(), connected),
        };
        let busy = claim.agents.intersection(taken).next().cloned();
        taken.extend(claim.agents.iter().cloned());

        let lost = state.order.as_ref().err().map(|Lacking(what)| what);
        let lacking = lost.or(claim.missing.as_ref()).cloned();
        let since = state.lacking_since.unwrap_or_else(Instant::now);
        state.lacking_since = lacking.as_ref().map(|_| since);
        let timeout = match had_started && state.order.is_ok() {
            true => self.config.patience * TIMEOUTS_AFTER_RESTART,
            false => self.config.patience,
        };
        let is_in_time = since.elapsed() < timeout;
        let lacking = lacking.filter(|_| is_in_time);
        // It looks for its nodes when it is new, and again when nothing else keeps it waiting.
        if let Ok(order) = state.order.clone()
            && order.can_be_surveyed()
            && !(had_started || lacking.is_some() || state.survey.is_fresh())
            && (busy.is_none() || !matches!(state.survey, Survey::Taken(..)))
        {
            self.survey(run, &order, &mut state.survey);
            return true;
        }
        let awaited = match (state.order.clone(), lacking, busy) {
            (_, Some(lacking), _) => lacking,
            (Err(Lacking(what)), None, _) => {
                drop(state);
                let why = format!("the coordinator restarted and lost {what}; submit it again");
                self.end(run, RunState::Failed, None, Some(why));
                return false;
            }
            (Ok(_), None, Some(agent)) => format!("the agent `{agent}`, which another run has"),
            // If an agent is still missing, the trials that need it will say so.
            (Ok(order), None, None) => {
                let summary = &mut state.summary;
                (summary.state, summary.reason) = (RunState::Running, None);
                summary.agents = claim.agents.into_iter().collect();
                self.save(run, &state);
                drop(state);
                self.start(run.clone(), order, connected);
                return false;
            }
        };
        let reason = Some(format!("waiting for {awaited}"));
        if state.summary.reason != reason {
            state.summary.reason = reason;
            run.announce(&state);
        }
        true
    }

    fn start(self: &Arc<Self>, run: Arc<Run>, order: Arc<Order>, connected: &Connected) {
        let mut agents = run.summary().agents;
        let plan = sha256(&order.request.source);
        let about = json!({"run": run.id, "plan_sha256": plan, "agents": agents});
        self.audit.record(&run.operator, "start", about, None);
        agents.retain(|name| !connected.contains_key(name.as_str()));
        let cluster = Claimed::new(self, &run, &order, agents.into_iter().collect());
        let caller = (run.operator.clone(), run.id.clone());
        let span = tracing::info_span!(parent: None, "run", id = run.id, operator = run.operator);
        let span = refute_proto::trace::continuing(span, &order.trace_parent);
        let fleet = self.clone();
        let carrying_out = async move {
            tracing::info!("the run starts");
            fleet.begin_progress(&run, &order.work);
            let ended = AssertUnwindSafe(fleet.carry_out(cluster, &order)).catch_unwind();
            let ended = ended.await;
            let residue = ended
                .iter()
                .flatten()
                .find_map(|it| it.residue.first().cloned());
            let (state, verdict, mut reason) = match ended {
                Ok(Ok(result)) if !result.interrupted => (
                    RunState::Finished,
                    Some(verdict_of(&result)),
                    Some(result.reason),
                ),
                Ok(Ok(result)) if run.state().cancelled => {
                    (RunState::Cancelled, Some(verdict_of(&result)), None)
                }
                // The coordinator is stopping. The index still says `running`, so it will go on.
                Ok(Ok(_)) => return,
                Ok(Err(error)) => (RunState::Failed, None, Some(error.to_string())),
                Err(_) => (RunState::Failed, None, Some("Refute panicked".to_owned())),
            };
            // The list of runs, the page and the webhook all show the reason.
            if let Some(left) = residue {
                let why = reason.or_else(|| run.summary().reason).unwrap_or_default();
                reason = Some(format!("{why}; it left something behind: {}", cut(&left)));
            }
            fleet.end(&run, state, verdict, reason);
        };
        self.running
            .spawn(CALLER.scope(caller, carrying_out.instrument(span)));
    }

    async fn carry_out(
        self: &Arc<Self>,
        cluster: Claimed,
        order: &Order,
    ) -> Result<RunResult, CampaignError> {
        let (fleet, run) = (self.clone(), cluster.run.clone());
        let (plan_dir, cancel) = (self.plan_dir(&run.id), run.cancel.clone());
        let plan = run.summary().name;
        let progress: Progress = Arc::new(move |event| {
            fleet.metrics.count(plan.as_deref(), &event);
            run.tell(&event);
        });
        let executor = ClusterExecutor {
            cluster: Arc::new(cluster),
            plan_dir,
            env: order.env.clone(),
            progress: progress.clone(),
            cancel: cancel.clone(),
        };
        let request = order.request.clone();
        match order.work.clone() {
            Work::Run { jobs } => {
                campaign::resume_with_jobs(request, jobs, &executor, progress, cancel).await
            }
            Work::Soak(length) => {
                campaign::resume_soak(request, length, &executor, progress, cancel).await
            }
            Work::Search(settings) => {
                let is_valid =
                    |plan: &Plan| plan.passes(self.config.lint, &order.request.overrides);
                let search = (settings, true);
                campaign::explore(request, search, &is_valid, &executor, progress, cancel).await
            }
        }
    }

    /// The run heals, stops its nodes and writes its report before it ends.
    pub(super) fn cancel(&self, run: &Run, reason: String) {
        let mut state = run.state();
        if !state.cancelled && !state.summary.state.has_ended() {
            (state.cancelled, state.summary.reason) = (true, Some(reason));
            run.cancel.cancel();
            self.save(run, &state);
            self.queue_changed.notify_waiters();
        }
    }

    pub(super) fn end(
        &self,
        run: &Run,
        how: RunState,
        verdict: Option<String>,
        reason: Option<String>,
    ) {
        let _ = std::fs::remove_dir_all(self.plan_dir(&run.id));
        tracing::info!(
            id = run.id,
            state = how.name(),
            verdict,
            "the run has ended"
        );
        let outcome = self.outcome_of(&run.id, how);
        let mut state = run.state();
        let summary = &mut state.summary;
        (summary.state, summary.verdict) = (how, verdict);
        summary.reason = reason.or(summary.reason.take());
        summary.ended_at = Some(campaign::now());
        self.save_end(run, &state, &outcome);
        drop(state);
        lock(&self.live).retain(|other| other.id != run.id);
        self.queue_changed.notify_waiters();
    }

    /// A run goes on without its index: its directory has all that it found.
    pub(super) fn save(&self, run: &Run, state: &State) {
        if let Err(cause) = self.index.update(&state.summary, state.cancelled) {
            tracing::error!(id = run.id, %cause, "the run's state is not stored");
        }
        run.announce(state);
    }
}

pub(super) fn verdict_of(result: &RunResult) -> String {
    match &result.soak {
        Some(soak) => soak.verdict.to_string(),
        None => result.verdict.to_string(),
    }
}
