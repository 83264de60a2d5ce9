//! Something was at stake: a write was acknowledged before each fault ended.

use std::collections::HashSet;

use refute_history::{FaultRecord, Model, OpType, Operation, Outcome};

use super::{Measured, last_error};
use crate::Blame;
use crate::trial::facts::Facts;
use crate::words::{count, injection, seconds};

pub(super) fn measure(facts: &Facts<'_>) -> Measured {
    if !facts.is_about_data() {
        return Measured::not_needed("the claim is not about data");
    }
    // A fault that repeats has had its chance if its last injection had.
    let applied: Vec<&FaultRecord> = facts.applied().map(|(fault, _)| fault).collect();
    let mut seen = HashSet::new();
    let last = applied
        .into_iter()
        .rev()
        .filter(|fault| seen.insert(fault.index));
    let stakes = last.map(|fault| (at_stake(facts, fault), fault));
    match stakes.min_by_key(|(writes, _)| *writes) {
        None => match writes(facts).filter(|op| op.is_ok()).count() {
            0 => lacks(
                facts,
                format!("no write succeeded{}", last_error(writes(facts))),
            ),
            all => Measured::Holds(format!("{} acknowledged", count(all, "write"))),
        },
        Some((0, fault)) => lacks(facts, nothing_before(facts, fault)),
        Some((writes, fault)) => Measured::Holds(format!(
            "{} acknowledged before or during {}",
            count(writes, "write"),
            injection(fault)
        )),
    }
}

fn writes<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Operation> {
    facts.ops.iter().filter(|op| op.is_write())
}

fn at_stake(facts: &Facts<'_>, fault: &FaultRecord) -> usize {
    let Some(span) = fault.in_force() else {
        return 0;
    };
    // What has left a queue can no longer be lost from it.
    let taken = facts
        .ops
        .iter()
        .filter(|op| op.op_type == OpType::Dequeue && op.is_ok());
    let taken = taken.filter(|op| op.complete_ts < span.from_ts);
    let taken: HashSet<_> = taken.map(|op| &op.output).collect();
    let acknowledged = writes(facts).filter(|op| op.is_ok() && op.complete_ts <= span.to_ts);
    let kept = |op: &&Operation| op.op_type != OpType::Enqueue || !taken.contains(&op.input);
    acknowledged
        .filter(kept)
        .count()
        .saturating_sub(unknown_dequeues(facts))
}

/// Each of them excuses the loss of one element.
fn unknown_dequeues(facts: &Facts<'_>) -> usize {
    let dequeues = facts.ops.iter().filter(|op| op.op_type == OpType::Dequeue);
    dequeues.filter(|op| op.outcome == Outcome::Unknown).count()
}

fn nothing_before(facts: &Facts<'_>, fault: &FaultRecord) -> String {
    let (what, ended_ts) = (
        injection(fault),
        fault.in_force().map_or(0, |span| span.to_ts),
    );
    let first = writes(facts)
        .filter(|op| op.is_ok())
        .map(|op| op.complete_ts)
        .min();
    let error = last_error(writes(facts).filter(|op| op.invoke_ts < ended_ts && !op.never_sent));
    let remedy = match first {
        Some(ts) if ts <= ended_ts && facts.scenario.model == Some(Model::Queue) => {
            let unknown = count(unknown_dequeues(facts), "dequeue");
            return format!(
                "at {what} the queue was empty, or {unknown} of unknown outcome may have emptied \
                 it; give `enqueue` more weight in `ops`, and reply `fail` to a request that was \
                 never sent"
            );
        }
        Some(ts) => format!(
            "the first was at {}, so give the fault a later `at`, or make `ready` wait until the \
             system takes writes",
            seconds(ts)
        ),
        None => "the workload must be able to write".to_owned(),
    };
    format!("no write was acknowledged before or during {what}{error}; {remedy}")
}

fn lacks(facts: &Facts<'_>, how: String) -> Measured {
    Measured::Lacks(facts.too_weak(Blame::Harness, format!("nothing was at stake: {how}")))
}
