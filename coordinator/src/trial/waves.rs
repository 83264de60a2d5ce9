//! What agents apply at one instant: it is armed on each, fired, and lifted with its evidence.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use refute_history::{Bound, Evidence, FaultRecord, Interval, Nanos, Side};
use refute_plan::{FaultKind, Injection};
use refute_proto::{Effect, FAULT_LEASE, Gate, Lifted, Refusal, Request};
use refute_verdict::ProblemKind;

use super::lateness::Preparation;
use super::round::RunningRound;
use super::sessions::NodeSession;
use super::steps::Step;
use super::watching::{Hit, Watching, demand_match};
use super::{problem, refused};
use crate::Event;
use crate::fault_tracker::TrackedFault;

/// How far ahead the instant of firing is set, so that the order reaches every agent in time.
const FIRING_TIME: Nanos = 5_000_000;
const FIRING_TIME_PER_AGENT: Nanos = 200_000;

/// One agent's part of an injection.
pub(super) struct Part {
    /// The node's place in the system.
    pub index: usize,
    /// The fault stays with this one, wherever the node goes.
    pub session: Arc<NodeSession>,
    pub injection: Injection,
}

/// A whole injection, or one node's turn in a rolling one.
pub(super) struct Wave<'a> {
    /// The last wave has its step's own, so that `after` waits for all of them.
    pub id: u64,
    pub record: FaultRecord,
    pub parts: Vec<Part>,
    pub armed: Option<TrackedFault>,
    /// In place before the fault, so that it sees what the fault causes at once.
    pub until: Option<Watching<'a>>,
}

impl Wave<'_> {
    pub fn has_part(&self, node: usize) -> bool {
        self.parts.iter().any(|part| part.index == node)
    }
}

/// What decides when a wave fires.
pub(super) enum Timing<'a> {
    Planned(Preparation<'a>),
    /// Its event has come, and a caller may be waiting.
    Triggered(Box<Watching<'a>>, Hit),
    OnceArmed,
}

impl<'a> RunningRound<'a> {
    pub(super) async fn arm(&'a self, step: &'a Step<'a>, wave: &mut Wave<'a>) {
        let Wave {
            id,
            record,
            parts,
            armed,
            until,
        } = wave;
        if armed.is_some() {
            return;
        }
        record.participants = parts.iter().map(|part| part.session.node.clone()).collect();
        // In this order, so that whoever cancels and then finds no fault armed knows that none will be.
        *armed = Some(self.track(record, parts));
        if self.system.notes.broken.is_cancelled() {
            record.error = Some("the trial was cut short".to_owned());
            return;
        }
        let armed = join_all(parts.iter().map(|part| {
            part.session.call(Request::Arm {
                fault: *id,
                injection: part.injection.clone(),
            })
        }));
        let (armed, foreign_ports) =
            tokio::join!(armed, self.foreign_ports(&step.fault.kind, parts));
        record.foreign_ports = foreign_ports;
        for (part, armed) in parts.iter().zip(armed) {
            let stop_signal = armed.and_then(|answer| answer.read::<Option<String>>());
            if let Some(Some(name)) = self.note_refusal(record, &part.session, stop_signal)
                && let Some(signal) = &mut record.signal
            {
                signal.name = name;
            }
        }
        let Some(trigger) = step.fault.until.as_ref().filter(|_| record.error.is_none()) else {
            return;
        };
        match self.watched(step, trigger, Some(&record.nodes)).await {
            Ok(nodes) => {
                let nodes = nodes.into_iter().map(|it| (it, Effect::End { fault: *id }));
                let gate = Some(Gate::Applied(*id));
                *until =
                    Some(Watching::begin(self, step, trigger, nodes.collect(), gate, record).await);
            }
            Err(cause) => record.error = Some(cause.to_string()),
        }
    }

    /// Returns once it has been lifted.
    pub(super) async fn apply(
        &'a self,
        step: &'a Step<'a>,
        mut wave: Wave<'a>,
        mut timing: Timing<'a>,
    ) -> FaultRecord {
        let arming = self.load_end.wait_for(match &timing {
            Timing::Planned(preparation) => preparation.due_ts,
            Timing::Triggered(..) | Timing::OnceArmed => self.now(),
        });
        self.arm(step, &mut wave).await;
        let mut is_last = false;
        if wave.record.error.is_none() {
            let due = self.due(&mut wave, &mut timing);
            step.began_ts.get_or_init(|| due.from_ts);
            step.ends_at(due.to_ts);
            is_last = wave.id == step.id && self.ends_last(step);
            let fired = async {
                self.fire(&mut wave, due).await;
                let gate = Gate::Applied(wave.id);
                join_all(wave.until.iter().map(|it| it.open(gate, self.now()))).await;
            };
            tokio::join!(fired, self.caution_clients(due, is_last));
        }
        match timing {
            Timing::Triggered(watching, hit) => {
                let seen = watching.end(Some(hit)).await;
                demand_match(&mut wave.record, "when", &seen);
                wave.record.when = Some(seen);
            }
            Timing::Planned(preparation) => drop(preparation),
            Timing::OnceArmed => {}
        }
        drop(arming);
        if let Some(until) = wave.until.take() {
            self.end_at_event(step, &mut wave, until, is_last).await;
        }
        self.lift(step, &mut wave).await;
        if let Some(due) = wave.record.due {
            self.announce_late_heal(due).await;
        }
        wave.record
    }

    async fn end_at_event(
        &self,
        step: &Step<'_>,
        wave: &mut Wave<'a>,
        until: Watching<'_>,
        is_last: bool,
    ) {
        let due_ts = wave.record.due.map_or(0, |due| due.to_ts);
        let hit = until.wait(self.sleep_until(due_ts)).await;
        let hit = hit.filter(|hit| hit.acted_ts < due_ts);
        if let Some((hit, due)) = hit.as_ref().zip(wave.record.due.as_mut()) {
            due.to_ts = hit.acted_ts.max(due.from_ts);
            step.ends_at(due.to_ts);
            self.system.recording.move_boundary(due_ts, due.to_ts);
            let parts = wave.parts.iter();
            let ended = join_all(parts.map(|it| it.session.call(Request::End { fault: wave.id })));
            tokio::join!(self.announce_early_heal(is_last), ended);
        }
        let seen = until.end(hit).await;
        demand_match(&mut wave.record, "until", &seen);
        wave.record.until = Some(seen);
    }

    /// Decides when it is in force, and has the load wait for that.
    fn due(&self, wave: &mut Wave<'_>, timing: &mut Timing<'_>) -> Interval {
        let first = wave.parts.first();
        let length = first.map_or(0, |part| part.injection.length.nanos());
        let mut from_ts = self.now() + self.firing_time(&wave.parts);
        match timing {
            Timing::Planned(preparation) => {
                preparation.done_with("arming it");
                from_ts = from_ts.max(preparation.due_ts);
                wave.record.late = preparation.fire_at(from_ts);
            }
            Timing::Triggered(watching, hit) if watching.has_fired(hit) => from_ts = hit.acted_ts,
            Timing::Triggered(..) => from_ts = self.now(),
            Timing::OnceArmed => self.load_end.not_before(from_ts + length),
        }
        Interval {
            from_ts,
            to_ts: from_ts + length,
        }
    }

    async fn fire(&self, wave: &mut Wave<'_>, due: Interval) {
        wave.record.due = Some(due);
        self.system.recording.expect_fault(due);
        let (fault, armed) = (wave.id, &wave.armed);
        let fired = join_all(wave.parts.iter().map(|part| async move {
            let at_ns = part.session.timeline().on_agent(due.from_ts);
            let fired = part.session.call(Request::Fire { fault, at_ns }).await;
            armed.iter().for_each(TrackedFault::fired);
            fired
        }));
        for (part, fired) in wave.parts.iter().zip(fired.await) {
            self.note_refusal(&mut wave.record, &part.session, fired);
        }
        (self.system.notes.progress)(Event::FaultApplied {
            description: wave.record.description.clone(),
        });
    }

    /// Waits for it to end, or disarms it.
    pub(super) async fn lift(&self, step: &Step<'_>, wave: &mut Wave<'_>) {
        join_all(wave.until.take().map(|until| until.end(None))).await;
        let (fault, record, parts) = (wave.id, &mut wave.record, &wave.parts);
        let mut in_effect = Vec::new();
        let armed = &wave.armed;
        let lifted = parts.iter().map(|Part { session, .. }| async move {
            let answer = session.call(Request::Lift { fault }).await;
            let answer =
                answer.and_then(|answer| Ok((answer.read::<Option<Lifted>>()?, answer.evidence)));
            if let Some(armed) = armed {
                let lifted = answer.as_ref().map(|(lifted, _)| lifted.as_ref());
                armed.lifted(&session.agent.name, self.unhealed(lifted));
            }
            answer
        });
        for (part, answer) in parts.iter().zip(join_all(lifted).await) {
            if let Some((Some(lifted), evidence)) = self.note_refusal(record, &part.session, answer)
            {
                in_effect.push(part.session.timeline().place(lifted.applied.to_ts));
                self.add_part(record, part, lifted, evidence);
                step.was_applied.store(true, Relaxed);
            }
        }
        let (first, last) = (in_effect.iter().min(), in_effect.iter().max());
        record.spread_ns = first.zip(last).map_or(0, |(first, last)| last - first);
    }

    /// A node that cannot be looked at, such as a container that is down, has none to show.
    async fn foreign_ports(&self, kind: &FaultKind, parts: &[Part]) -> Vec<(String, u16)> {
        let stopped = parts.iter().filter(|_| kind.stops_whole_node());
        let each = stopped.map(|Part { session, .. }| async {
            let ports: Vec<u16> = session.ask(Request::ForeignPorts).await.unwrap_or_default();
            ports.into_iter().map(|port| (session.node.clone(), port))
        });
        join_all(each).await.into_iter().flatten().collect()
    }

    fn firing_time(&self, parts: &[Part]) -> Nanos {
        let slowest = parts
            .iter()
            .map(|part| part.session.agent.round_trip())
            .max();
        FIRING_TIME + FIRING_TIME_PER_AGENT * parts.len() as Nanos + slowest.unwrap_or(0)
    }

    /// A fault that cannot be applied has not landed. Any other refusal breaks the trial.
    pub(super) fn note_refusal<T>(
        &self,
        record: &mut FaultRecord,
        session: &NodeSession,
        result: Result<T, Refusal>,
    ) -> Option<T> {
        let refusal = match result {
            Ok(value) => return Some(value),
            Err(refusal) => refusal,
        };
        record
            .error
            .get_or_insert_with(|| format!("{}: {refusal}", session.node));
        if matches!(refusal, Refusal::Lost(_)) {
            record.notes.push(format!(
                "its undo on {} was left to the lease and the journal",
                session.node
            ));
        }
        if !matches!(refusal, Refusal::Failed(_)) {
            self.system.notes.report(refused(&session.node, refusal));
        }
        None
    }

    fn add_part(
        &self,
        record: &mut FaultRecord,
        part: &Part,
        lifted: Lifted,
        mut evidence: Vec<Evidence>,
    ) {
        let name = &part.session.node;
        let span = |so_far: Option<Interval>, own| {
            let own = part.session.timeline().enclose(own);
            let so_far = so_far.unwrap_or(own);
            Some(Interval {
                from_ts: so_far.from_ts.min(own.from_ts),
                to_ts: so_far.to_ts.max(own.to_ts),
            })
        };
        record.applied = span(record.applied, lifted.applied);
        record.lifted = span(record.lifted, lifted.lifted);
        record.healed &= lifted.healed;
        if part.injection.fault.has_rules() && part.session.superseded.is_cancelled() {
            let moves = Evidence::new(Side::Injector, "moves to a machine without the rules", 1.0);
            evidence.push(moves.needing(Bound::AtMost(0.0)));
        }
        record
            .evidence
            .extend(evidence.into_iter().map(|item| Evidence {
                node: Some(name.clone()),
                ..item
            }));
        record
            .notes
            .extend(lifted.notes.iter().map(|note| format!("{name}: {note}")));
        record.error = record
            .error
            .take()
            .or(lifted.error.map(|error| format!("{name}: {error}")));
        if lifted.lapsed {
            let message = format!(
                "its agent heard no renewal for {FAULT_LEASE:?}, and healed the {} early",
                record.fault_type
            );
            self.system
                .notes
                .report(problem(ProblemKind::AgentLost, Some(name), message));
        }
    }
}
