//! Every node serves again soon after each heal.

use std::collections::BTreeMap;

use refute_history::units::Period;
use refute_history::{
    Category, CheckerName, FaultRecord, Interval, Model, Nanos, NodeChange, NodeEvent,
    Observations, Operation,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{build, timed_out, was_served};
use crate::oracle::{
    Checked, Coverage, Findings, Rejection, Witness, anomaly, lasting, named, replacing, require,
};
use crate::{
    Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Need, Subject, Verification, wording,
};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Recovery.name(),
    models: Model::ALL,
    categories: &[
        Category::Liveness,
        Category::Operational,
        Category::Performance,
    ],
    catches: "a node that serves nothing for `within` after a heal, although it is asked",
    blind_spots: "nodes without clients; a node that serves once and fails again, or serves \
                  only reads; a heal that the next fault follows too soon",
    anomalies: &["slow-recovery"],
    needs: &[Need::Fault],
    is_threshold: true,
    checks_data: false,
    options_schema: || schemars::schema_for!(Recovery),
    build: build::<Recovery>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Recovery {
    /// How soon after a heal each node must serve an operation.
    within: Period,
    /// Where the number comes from: an SLO, a baseline, a specification.
    source: String,
}

/// A heal after which no fault was in force for at least the time allowed.
struct Heal {
    /// Its fault's place in the observations.
    place: usize,
    /// It ends when the fault is undone and each stopped node has been started again.
    lifted: Interval,
    deadline: Nanos,
    /// When the next fault began.
    calm_until: Nanos,
}

/// For each node, its operations in order of their end.
fn by_node(ops: &[Operation]) -> BTreeMap<&str, Vec<&Operation>> {
    let mut nodes: BTreeMap<&str, Vec<&Operation>> = BTreeMap::new();
    for op in ops {
        if let Some(node) = &op.node_seen {
            nodes.entry(node).or_default().push(op);
        }
    }
    nodes
        .values_mut()
        .for_each(|ops| ops.sort_by_key(|op| op.complete_ts));
    nodes
}

/// From each exit that was asked for to that program's next start. A cluster decides how long
/// that takes, by its scheduler, its image pulls and its back-off.
fn outages(observations: &Observations) -> Vec<Interval> {
    let mut stopped = BTreeMap::new();
    let mut outages: Vec<Interval> = Vec::new();
    for event in &observations.node_events {
        let program = (&event.node, &event.process);
        match event.change {
            NodeChange::Exited { asked: true, .. } => {
                stopped.entry(program).or_insert(event.ts);
            }
            NodeChange::Exited { .. } => {}
            NodeChange::Started => {
                let to_ts = event.ts;
                outages.extend(
                    stopped
                        .remove(&program)
                        .map(|from_ts| Interval { from_ts, to_ts }),
                );
            }
        }
    }
    let to_ts = Nanos::MAX;
    outages.extend(
        stopped
            .into_values()
            .map(|from_ts| Interval { from_ts, to_ts }),
    );
    outages
}

/// An exit may be noticed a little after its fault is lifted. One after this is the trial's end.
fn last_stop_ts(observations: &Observations, lifted: Interval) -> Nanos {
    (observations.load).map_or(lifted.to_ts, |load| load.to_ts.max(lifted.to_ts))
}

impl Recovery {
    fn heals(&self, observations: &Observations) -> Vec<Heal> {
        let (faults, outages) = (&observations.faults, outages(observations));
        let spans: Vec<Interval> = faults.iter().filter_map(FaultRecord::widest).collect();
        let heals = faults.iter().enumerate().filter_map(|(place, fault)| {
            let lifted = fault
                .lifted
                .filter(|_| fault.healed && fault.applied.is_some())?;
            let later = spans.iter().filter(|span| span.to_ts > lifted.to_ts);
            let calm_until = later.map(|span| span.from_ts).min().unwrap_or(Nanos::MAX);
            let stops_end = last_stop_ts(observations, lifted);
            let begun =
                (outages.iter()).filter(|it| it.from_ts < calm_until && it.from_ts <= stops_end);
            let to_ts = begun.map(|it| it.to_ts).fold(lifted.to_ts, Nanos::max);
            let lifted = Interval { to_ts, ..lifted };
            let deadline = to_ts.saturating_add(self.within.nanos());
            (deadline < calm_until).then_some(Heal {
                place,
                lifted,
                deadline,
                calm_until,
            })
        });
        heals.collect()
    }

    /// Whether an operation shows that the node was asked, and still not serving at the deadline.
    /// One that was sent late and then succeeded shows only that the clients were slow to ask.
    fn shows_outage(&self, op: &Operation, heal: &Heal) -> bool {
        let (sent, ended) = (
            op.invoke_ts.saturating_add(op.clock_error),
            op.complete_ts.saturating_sub(op.clock_error),
        );
        let was_asked = match was_served(op) {
            true => sent < heal.deadline - self.within.nanos() / 2,
            false => sent <= heal.deadline || op.complete_ts < heal.calm_until,
        };
        was_asked && op.earliest() >= heal.lifted.to_ts && ended > heal.deadline
    }

    fn judge(
        &self,
        subject: Subject<'_>,
        heal: &Heal,
        node: &str,
        ops: &[&Operation],
        findings: &mut Findings,
    ) -> Coverage {
        let since = &ops[ops.partition_point(|op| op.complete_ts < heal.lifted.from_ts)..];
        let served = since
            .iter()
            .find(|op| was_served(op))
            .filter(|op| op.invoke_ts < heal.calm_until);
        let served_ts = served.map_or(Nanos::MAX, |op| {
            op.complete_ts.saturating_sub(op.clock_error)
        });
        let took = served.map(|op| (op.complete_ts - heal.lifted.to_ts).max(0));
        if let Some(took) = took {
            findings.highest("slowest recovery (ms)", took as f64 / 1e6);
        }
        if served_ts <= heal.deadline {
            return Coverage::Decided;
        }
        let (when, within) = (wording::time(subject, heal.lifted.to_ts), self.within);
        let mut unserved = since.iter().filter(|op| op.invoke_ts < served_ts);
        let Some(proof) = unserved.find(|op| self.shows_outage(op, heal)) else {
            return Coverage::Undecided(format!(
                "{node} served nothing for {within} after the heal at {when}, but no client was asking \
                 it by then; let the load run for longer than that after the heal"
            ));
        };
        findings.report("slow-recovery", |kind| {
            let end = took.map_or("it was not seen to serve again".to_owned(), |took| format!("it served again after {}", lasting(took)));
            let text = format!(
                "{node} must serve within {within} of the heal at {when} ({}), but {} was not served by then; {end}",
                self.source,
                named(proof)
            );
            let detail = json!({ "fault": heal.place });
            Anomaly { detail, ..anomaly(kind, &[proof], text) }
        });
        Coverage::Decided
    }
}

impl Checker for Recovery {
    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        let faults = &subject.observations.faults;
        if !faults.iter().any(|fault| fault.healed) {
            return Ok(Check::unknown(
                "no fault was healed; only a run records one",
            ));
        }
        let mut nodes = by_node(subject.ops);
        for node in &subject.observations.client_nodes {
            nodes.entry(node).or_default();
        }
        let mut findings = Findings::new(ENTRY.anomalies);
        for heal in self.heals(subject.observations) {
            findings.count("heals judged", 1);
            for (node, ops) in &nodes {
                let coverage = self.judge(subject, &heal, node, ops, &mut findings);
                findings.cover(format!("{node} after fault {}", heal.place + 1), coverage);
            }
        }
        Ok(findings.finish("no node had clients and `within` free of faults after a heal"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| {
            verify(witness, self.within.nanos())
        })
    }

    fn plant(&self, subject: Subject<'_>, _: Nanos) -> Option<Canary> {
        let heal = self.heals(subject.observations).pop()?;
        by_node(subject.ops).into_iter().find_map(|(node, ops)| {
            let since = ops
                .into_iter()
                .filter(|op| op.complete_ts >= heal.lifted.from_ts);
            let mut unserved: Vec<_> = since.map(timed_out).collect();
            let waiting = unserved
                .iter_mut()
                .find(|op| op.earliest() >= heal.lifted.to_ts)?;
            waiting.complete_ts = waiting
                .complete_ts
                .max(heal.deadline + waiting.clock_error + 1);
            replacing(
                subject,
                format!("timed out everything on {node} after the last heal"),
                unserved,
            )
        })
    }
}

fn verify(witness: Witness<'_>, within: Nanos) -> Checked {
    let (faults, asked) = (&witness.subject.observations.faults, witness.op(0)?);
    let fault = faults
        .get(witness.detail::<usize>("fault")?)
        .filter(|fault| fault.healed);
    let lifted = fault
        .and_then(|fault| fault.lifted)
        .ok_or(Rejection::Unmet("no such fault was healed"))?;
    let spans = faults.iter().filter_map(FaultRecord::widest);
    let later = spans.filter(|span| span.to_ts > lifted.to_ts);
    let next_fault_ts = later.map(|span| span.from_ts).min().unwrap_or(Nanos::MAX);
    let observations = witness.subject.observations;
    let (events, stops_end) = (
        &observations.node_events,
        last_stop_ts(observations, lifted),
    );
    let mut healed_ts = lifted.to_ts;
    for (at, exit) in events.iter().enumerate() {
        let is_stop = matches!(exit.change, NodeChange::Exited { asked: true, .. });
        if is_stop && exit.ts < next_fault_ts && exit.ts <= stops_end {
            let restarts = |it: &&NodeEvent| {
                it.change == NodeChange::Started
                    && it.node == exit.node
                    && it.process == exit.process
            };
            let start = events[at..].iter().find(restarts);
            let start = start.ok_or(Rejection::Unmet("a stopped node was never started again"))?;
            healed_ts = healed_ts.max(start.ts);
        }
    }
    let deadline = healed_ts.saturating_add(within);
    require(
        deadline < next_fault_ts,
        "another fault was in force before the deadline",
    )?;
    let was_waiting = asked.invoke_ts >= healed_ts && asked.complete_ts > deadline;
    require(
        was_waiting,
        "the operation does not show that the node was still being asked",
    )?;
    let mut on_node = witness
        .subject
        .ops
        .iter()
        .filter(|op| op.node_seen == asked.node_seen);
    let in_time = |op: &Operation| {
        op.complete_ts >= lifted.from_ts
            && op.complete_ts.saturating_sub(op.clock_error) <= deadline
    };
    require(
        !on_node.any(|op| (op.is_ok() || op.is_mismatch()) && in_time(op)),
        "the node served in time",
    )
}
