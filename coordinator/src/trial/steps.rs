//! A round's schedule: when each step has its turn, and which steps wait for which.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};

use futures::future::join_all;
use refute_history::{FaultRecord, Nanos};
use refute_plan::{Fault, Scheduled, TrialSpec, Trigger};
use refute_proto::{Condition, Request};
use tokio_util::sync::CancellationToken;

use super::cut_short::excuse_failure;
use super::lateness::Preparation;
use super::round::RunningRound;
use super::waves::Timing;
use crate::Event;

/// Finding the target and arming take time, so they start this long before the fault is due.
const ARMING_TIME: Nanos = 150_000_000;

/// The load that is added after a fault whose time the plan does not know.
const RECOVERY_TIME: Nanos = 2_000_000_000;

/// The load that a search gives a system that is ready again after its last fault.
const LOAD_AFTER_RECOVERY: Nanos = 200_000_000;

/// A name for a fault or a watch that no other has on any agent.
pub(super) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// One injection of the schedule, and how far it has come.
pub(super) struct Step<'a> {
    pub fault: &'a Fault,
    pub scheduled: &'a Scheduled,
    pub id: u64,
    /// When it is due to end. A step that still waits for its event could end at any time.
    end_ts: AtomicI64,
    pub was_applied: AtomicBool,
    /// When its first wave was fired.
    pub began_ts: OnceLock<Nanos>,
    pub over: CancellationToken,
}

fn planned_end(scheduled: &Scheduled) -> Nanos {
    scheduled.at.nanos() + scheduled.length.nanos()
}

impl<'a> Step<'a> {
    pub fn all(spec: &'a TrialSpec) -> Vec<Step<'a>> {
        let each = spec.schedule.iter().map(|scheduled| {
            let fault = &spec.scenario.faults[scheduled.fault];
            let end_ts = match fault.when {
                Some(_) => Nanos::MAX,
                None => planned_end(scheduled),
            };
            Step {
                fault,
                scheduled,
                id: new_id(),
                end_ts: end_ts.into(),
                was_applied: false.into(),
                began_ts: OnceLock::new(),
                over: CancellationToken::new(),
            }
        });
        each.collect()
    }

    /// A step without triggers keeps the end that the plan gives it, even if it runs late.
    pub fn ends_at(&self, ts: Nanos) {
        if self.fault.outlasts_load() {
            self.end_ts.store(ts, Relaxed);
        }
    }

    /// Faults that the plan keeps apart stay apart, even when one runs late.
    fn waits_for(&self, earlier: &Step<'_>) -> bool {
        let is_planned = earlier.fault.when.is_none();
        earlier.scheduled.fault == self.scheduled.fault
            || is_planned && planned_end(earlier.scheduled) <= self.scheduled.at.nanos()
    }
}

impl<'a> RunningRound<'a> {
    /// Returns when every fault has been lifted.
    pub(super) async fn run_steps(&'a self) {
        let steps = self.steps.iter().enumerate();
        join_all(steps.map(|(position, step)| self.run_step(step, &self.steps[..position]))).await;
        let order =
            |fault: &FaultRecord| fault.applied.map_or(Nanos::MAX, |applied| applied.from_ts);
        (self.system.notes).edit(|seen| seen.observations.faults.sort_by_key(order));
        if self.spec.purpose.is_guess() && !self.steps.is_empty() {
            self.load_over.run_until_cancelled(self.cut_load()).await;
        }
    }

    /// Once the system has recovered, more load would only keep the next trial waiting.
    async fn cut_load(&self) {
        let nodes = 0..self.system.nodes.len();
        join_all(nodes.map(|node| self.await_node(node, Condition::Ready))).await;
        let end_ts = self.now() + LOAD_AFTER_RECOVERY;
        self.load_end.cut_at(end_ts);
        let cut = |at_ns| Request::CutLoad { at_ns };
        self.tell_clients(end_ts, cut).await;
    }

    async fn run_step(&'a self, step: &'a Step<'a>, earlier: &[Step<'_>]) {
        let _over = step.over.drop_guard_ref();
        let arming_ts = step.scheduled.at.nanos() - ARMING_TIME;
        self.sleep_until(arming_ts).await;
        let mut preparation = Preparation::begin(self, step.scheduled, arming_ts);
        for earlier in earlier.iter().filter(|earlier| step.waits_for(earlier)) {
            earlier.over.cancelled().await;
        }
        preparation.done_with("waiting for an earlier fault to end");
        if self.system.notes.broken.is_cancelled() {
            return;
        }
        let records = match &step.fault.when {
            Some(when) => {
                drop(preparation);
                self.inject_on_event(step, when).await
            }
            None => match self.aim(step, step.fault).await {
                Ok(aim) => {
                    preparation.done_with(match aim.leader {
                        Some(_) => "finding the leader",
                        None => "finding its target",
                    });
                    self.inject(step, aim, Timing::Planned(preparation)).await
                }
                Err(cause) => vec![self.unaimed(step, cause)],
            },
        };
        let is_routine = |step: &Step<'_>| step.fault.kind.facts().is_routine;
        for mut record in records {
            if is_routine(step) {
                let faults = self.steps.iter().filter(|it| !is_routine(it));
                let began = faults.filter_map(|it| it.began_ts.get().copied());
                excuse_failure(&mut record, &Vec::from_iter(began));
            }
            let notes = &self.system.notes;
            let matched = record.when.iter().flat_map(|when| &when.matched);
            let event: String = matched.map(|it| format!(" ({})", it.event)).collect();
            (notes.progress)(Event::FaultLifted {
                description: format!("{}{event}", record.description),
                landed: record.landed(),
            });
            notes.edit(|seen| seen.observations.faults.push(record));
        }
    }

    /// The injection that a trigger's `after` means. Where both faults repeat, they go in pairs.
    pub(super) fn predecessor(&self, step: &Step<'_>, trigger: &Trigger) -> Option<&Step<'_>> {
        let of = |fault| (self.steps.iter()).filter(move |it| it.scheduled.fault == fault);
        let repeat = of(step.scheduled.fault).position(|own| own.id == step.id)?;
        let fault = self.spec.scenario.predecessor(trigger)?;
        of(fault).take(repeat + 1).last()
    }

    /// A step at a time cannot wait to learn whether one at an event will outlast it.
    pub(super) fn ends_last(&self, step: &Step<'_>) -> bool {
        let ends = self.steps.iter().map(|other| other.end_ts.load(Relaxed));
        let mut ends = ends.filter(|ts| *ts != Nanos::MAX || step.fault.when.is_some());
        ends.all(|ts| ts <= step.end_ts.load(Relaxed))
    }

    /// A node that the step before has ended gets as long to come back as it had to start.
    pub(super) async fn await_recovery(&self, step: &Step<'_>, trigger: &Trigger, nodes: &[usize]) {
        let repeats = self.steps.iter().take_while(|it| it.id != step.id);
        let repeat = repeats
            .filter(|it| it.scheduled.fault == step.scheduled.fault)
            .last();
        let mut before = self.predecessor(step, trigger).into_iter().chain(repeat);
        if before.any(|it| it.was_applied.load(Relaxed) && it.fault.kind.ends_servers()) {
            let _load_goes_on = self.load_end.wait_for(0);
            let ready = |&node: &usize| self.await_node(node, Condition::Ready);
            join_all(nodes.iter().map(ready)).await;
            self.leave_time_to_recover();
        }
    }

    /// Has the load go on for long enough to see a recovery, or a next step's event.
    pub(super) fn leave_time_to_recover(&self) {
        self.load_end.not_before(self.now() + RECOVERY_TIME);
    }
}
