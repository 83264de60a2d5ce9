//! One round on a system that runs: load with faults, heal, settle and final reads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::future::{join, join_all};
use refute_history::units::Period;
use refute_history::{CheckerName, Interval, Nanos, Snapshot};
use refute_plan::{Place, Step, TrialSpec};
use refute_proto::{Loaded, Request, UsedKey, clock};
use refute_verdict::{ClientCrashes, Problem, ProblemKind, REREAD_REACH};
use tokio_util::sync::CancellationToken;

use super::cues::Cue;
use super::load_end::LoadEnd;
use super::operator::COMMAND_TIMEOUT;
use super::sessions::NodeSession;
use super::{System, TrialNode, problem};
use crate::agents::ClockMapping;
use crate::{AgentLink, Event, TrialPlace, lock};

/// How far ahead the start of the load is set, so that all clients start together.
const STARTING_TIME: Nanos = 10_000_000;

/// How soon the clients hear that their load must wait for a fault.
const LOAD_END_POLL: Nanos = 50_000_000;

const PROGRESS_EVERY: Duration = Duration::from_millis(200);

pub(super) struct RunningRound<'a> {
    pub system: &'a System,
    pub spec: &'a TrialSpec,
    pub place: &'a TrialPlace,
    /// One of the agents that it began with, and that one's clock.
    first_agent: Option<(Arc<AgentLink>, ClockMapping)>,
    /// The start of the load, on the coordinator's clock.
    pub origin: Nanos,
    pub load_end: LoadEnd,
    pub load_over: CancellationToken,
    /// One for each of the schedule's injections.
    pub steps: Vec<super::steps::Step<'a>>,
    clients: Mutex<ClientTotals>,
    /// What the clients have been told so far, for those that start again on another machine.
    pub cues: Mutex<Vec<Cue>>,
}

/// What the agents have said of their clients so far.
pub(super) struct ClientTotals {
    /// For each node.
    pub operations: Vec<u64>,
    keys: Vec<UsedKey>,
    /// When the last acknowledged write was sent.
    pub last_write_ts: Option<Nanos>,
    /// For each node with clients, when the last request that it answered was sent.
    pub last_answer_ts: BTreeMap<usize, Option<Nanos>>,
}

impl System {
    pub(super) async fn run_round(
        &mut self,
        spec: &TrialSpec,
        place: &TrialPlace,
        reread: Option<usize>,
    ) {
        self.recording.begin_round(place);
        let connecting = async {
            self.connect(spec, place).await?;
            self.probe_once(spec).await;
            if self.notes.broken.is_cancelled() {
                return Ok(None);
            }
            self.observe_before_load(spec).await.map(Some)
        };
        let connected = self.notes.broken.run_until_cancelled(connecting).await;
        let Some(mut before) = connected.and_then(|connected| self.notes.keep(connected)?) else {
            return;
        };
        let agents: Vec<_> = self
            .nodes
            .iter()
            .map(|node| node.session().agent.clone())
            .collect();
        let origin = clock::now()
            + STARTING_TIME
            + agents
                .iter()
                .map(|agent| agent.round_trip())
                .max()
                .unwrap_or(0);
        let timelines = ClockMapping::for_all(&agents, origin);
        for (node, timeline) in self.nodes.iter().zip(&timelines) {
            node.session().clock.set(timeline.clone());
        }
        self.recording.set_timelines(&timelines);
        let round = RunningRound {
            system: self,
            spec,
            place,
            first_agent: agents.first().cloned().zip(timelines.first().cloned()),
            cues: Mutex::default(),
            origin,
            load_end: LoadEnd::new(spec.duration.nanos()),
            load_over: CancellationToken::new(),
            steps: super::steps::Step::all(spec),
            clients: Mutex::new(ClientTotals {
                operations: vec![0; agents.len()],
                keys: Vec::new(),
                last_write_ts: None,
                last_answer_ts: BTreeMap::new(),
            }),
        };
        for Snapshot { taken, .. } in &mut before {
            (taken.from_ts, taken.to_ts) = (taken.from_ts - origin, taken.to_ts - origin);
        }
        round.keep_snapshots(before);
        let earlier = reread.and_then(|round| self.used_keys.get(&round));
        let keys = self
            .abortable(round.run(earlier.map_or(&[], Vec::as_slice)))
            .await;

        self.used_keys.insert(self.rounds, keys);
        if self.used_keys.len() > REREAD_REACH {
            self.used_keys.pop_first();
        }
        self.recording.end_history();
        if !self.notes.broken.is_cancelled() {
            self.run_command_checks(spec, place).await;
            self.run_model_checks(spec, place).await;
        }
    }
}

impl RunningRound<'_> {
    pub fn now(&self) -> Nanos {
        clock::now() - self.origin
    }

    /// For an agent that a node moves to.
    pub fn timeline_of(&self, agent: &Arc<AgentLink>) -> ClockMapping {
        let first = self.first_agent.as_ref();
        first.map_or_else(Default::default, |(first, its)| {
            its.for_newcomer(first, agent)
        })
    }

    /// Ends early when the trial breaks.
    pub async fn sleep_until(&self, ts: Nanos) {
        let sleep = tokio::time::sleep(clock::until(self.origin.saturating_add(ts)));
        self.system.notes.broken.run_until_cancelled(sleep).await;
    }

    /// Returns the keys that the clients used.
    async fn run(&self, earlier_keys: &[UsedKey]) -> Vec<UsedKey> {
        let (system, notes) = (self.system, &self.system.notes);
        notes.enter("load");
        let survey = self.begin_survey().await;
        let has_settled = CancellationToken::new();
        let faulted = async {
            let _has_settled = has_settled.drop_guard_ref();
            tokio::join!(self.load(), self.run_steps());
            notes.enter("settle");
            let settled = self.settle().await;
            // `settle.until` and the driver must wait for those writes too.
            match self.try_writes().await && self.has_settled() {
                true => self.settle().await,
                false => settled,
            }
        };
        let settled = tokio::select! {
            (done, ()) = join(faulted, self.follow_pods(&has_settled)) => done,
            never = self.watch() => match never {},
        };
        (notes
            .broken
            .run_until_cancelled(system.probe_once(self.spec)))
        .await;
        let mut keys = std::mem::take(&mut self.clients().keys);
        keys.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
        keys.dedup();

        notes.enter("final reads");
        notes.edit(|seen| seen.reread_keys = earlier_keys.len() as u64);
        self.final_reads([&keys, earlier_keys].concat(), &settled)
            .await;
        self.observe_at_end().await;
        // A node may catch up only as it is read.
        self.end_survey(survey).await;
        let nodes = system.nodes.iter().enumerate();
        join_all(nodes.map(|(index, node)| self.end_on(index, node))).await;
        keys
    }

    pub fn clients(&self) -> MutexGuard<'_, ClientTotals> {
        lock(&self.clients)
    }

    /// Runs beside the load and the settling.
    async fn watch(&self) -> std::convert::Infallible {
        let system = self.system;
        let sampling = async {
            if self.spec.scenario.uses(CheckerName::SingleLeader) {
                system.sample_leaders().await;
            }
        };
        let telling = async {
            loop {
                tokio::time::sleep(PROGRESS_EVERY).await;
                (system.notes.progress)(Event::Operations {
                    count: system.recording.operations(),
                });
                system.relocate().await;
                // An agent that has nothing to do just now must still be missed at once.
                let mut sessions = system.nodes.iter().map(TrialNode::session);
                if let Some(lost) = sessions.find(|it| it.agent.is_lost()) {
                    let message = format!("the agent `{}` was lost", lost.agent.name);
                    system
                        .notes
                        .report(problem(ProblemKind::AgentLost, Some(&lost.node), message));
                }
            }
        };
        let probing = system.keep_probing(self.spec);
        tokio::join!(telling, sampling, self.sample_snapshots(), probing).0
    }

    /// Returns when the node's clients have stopped, or have been handed over.
    pub async fn load_on(&self, index: usize, session: &NodeSession, from_ts: Nanos) {
        let start_ns = session.timeline().on_agent(from_ts);
        let loaded = session.ask(Request::Load { start_ns }).await;
        self.keep_loaded(index, session, loaded);
    }

    async fn load(&self) {
        let nodes = self.system.nodes.iter().enumerate();
        let clients = join_all(
            nodes.map(|(index, node)| async move { self.load_on(index, &node.session(), 0).await }),
        );
        let timed = async {
            let to_ts = match &self.spec.scenario.command {
                Some(command) => {
                    self.run_command(command).await;
                    self.now()
                }
                None => self.await_load_end().await,
            };
            self.load_over.cancel();
            self.system
                .notes
                .edit(|seen| seen.observations.load = Some(Interval { from_ts: 0, to_ts }));
        };
        tokio::join!(clients, timed);
    }

    async fn await_load_end(&self) -> Nanos {
        let mut told_ts = self.spec.duration.nanos();
        loop {
            let now = self.now();
            let end_ts = self.load_end.at(now);
            if now >= end_ts || self.system.notes.broken.is_cancelled() {
                return now.min(end_ts);
            }
            if std::mem::replace(&mut told_ts, end_ts) < end_ts {
                let extend = |until_ns| Request::ExtendLoad { until_ns };
                self.tell_clients(end_ts, extend).await;
            }
            self.sleep_until(end_ts.min(now + LOAD_END_POLL)).await;
        }
    }

    /// Runs the team's own test, beside the first node unless the plan moves it.
    async fn run_command(&self, step: &Step) {
        let (system, timeout) = (self.system, COMMAND_TIMEOUT.max(self.spec.duration.0));
        self.sleep_until(0).await;
        let node = system
            .nodes
            .first()
            .filter(|_| step.place_or(Place::Node) == Place::Node);
        let outcome = match (node, &system.operator) {
            (Some(node), _) => system.notes.keep(
                node.ask(Request::Run {
                    step: step.clone(),
                    timeout: Period(timeout),
                })
                .await,
            ),
            (None, Some(operator)) => {
                let script = operator.render(step.command(), system.members().into_iter().next());
                Some(
                    operator
                        .run(
                            script,
                            timeout,
                            !system.nodes.is_empty(),
                            &system.notes.broken,
                        )
                        .await,
                )
            }
            (None, None) => None,
        };
        system.notes.edit(|seen| seen.command = outcome);
    }

    /// Takes in an agent's answer about its clients, and says how many operations they made.
    pub fn keep_loaded(
        &self,
        index: usize,
        session: &NodeSession,
        loaded: Result<Loaded, Problem>,
    ) -> u64 {
        let (notes, node) = (&self.system.notes, &self.system.nodes[index].name);
        let loaded = notes.keep(loaded).unwrap_or_default();
        if let Some(cause) = &loaded.broken {
            notes.report(problem(ProblemKind::Client, Some(node), cause));
        }
        notes.edit(|seen| {
            seen.unsent_ops += loaded.unsent;
            // An agent of the first release names no route, and gathers none of the proofs.
            if loaded.operations > 0 && loaded.route.is_none() {
                seen.revision = 0;
            }
            seen.client_route = seen.client_route.max(loaded.route);
            if let Some((count, first)) = loaded.crashes {
                seen.client_crashes.retain(|known| known.node != *node);
                let node = node.clone();
                seen.client_crashes
                    .push(ClientCrashes { node, count, first });
            }
        });
        crate::lock(&self.system.unique_numbers).note(loaded.highest_unique);
        let place = |ns: Option<Nanos>| ns.map(|ns| session.timeline().place(ns));
        let mut totals = self.clients();
        totals.operations[index] += loaded.operations;
        totals.keys.extend(loaded.keys);
        totals.last_write_ts = totals.last_write_ts.max(place(loaded.last_write_ns));
        if loaded.route.is_some() {
            totals
                .last_answer_ts
                .insert(index, place(loaded.last_answer_ns));
        }
        loaded.operations
    }
}
