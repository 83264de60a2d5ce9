//! Everything came back: each node settled and answered for each key, and a write succeeded.

mod own;

use std::collections::{BTreeSet, HashSet};

use refute_history::{Model, Operation, Value};

use super::{Measured, last_error};
use crate::catch_up::Replicas;
use crate::trial::facts::Facts;
use crate::words::{count, seconds};
use crate::{Blame, Recovery};

/// A tenant and a key.
type Object<'a> = (Option<&'a str>, &'a Value);

/// What did not come back. The system is to blame only for what it had been seen to do before.
struct Gap {
    blame: Blame,
    reason: String,
}

pub(super) fn measure(facts: &Facts<'_>) -> Measured {
    if let Some(Gap { blame, reason }) = gap(facts) {
        let reason = match blame {
            Blame::Sut => format!("the system did not recover: {reason}"),
            _ => reason,
        };
        return Measured::Lacks(facts.too_weak(blame, reason));
    }
    if facts.scenario.workload.is_none() {
        return Measured::not_needed("the scenario has no workload");
    }
    let written = writes_after_heal(facts).filter(|op| op.is_ok()).count();
    let is_behind = facts.replicas == Replicas::Undecided;
    if !facts.records_proofs() && (is_behind || written == 0 && has_writes(facts)) {
        return Measured::NotRecorded(match is_behind {
            true => "whether the nodes caught up, since their final reads were not repeated",
            false => "whether a write would have succeeded once the system had settled",
        });
    }
    let mut parts = Vec::new();
    let finals = facts.ops.iter().filter(|op| op.is_final);
    if own::is_custom(facts) && finals.clone().next().is_some() {
        let answered = count(finals.filter(|op| op.is_ok()).count(), "final read");
        parts.push(format!("{answered} succeeded"));
    } else if finals.count() > 0 {
        let (nodes, keys) = (readers(facts).count(), objects(facts.ops).len());
        let (nodes, keys) = (count(nodes, "node"), count(keys, "key"));
        parts.push(format!(
            "{nodes} with clients answered a final read of {keys}"
        ));
    }
    if let Some(last) = facts.progress.changes.last() {
        let took = seconds(last.to_ts - facts.progress.first_ts);
        parts.push(format!("the answers last changed {took} after the first"));
    }
    parts.push(format!(
        "{} succeeded {}",
        count(written, "write"),
        since(facts)
    ));
    Measured::Holds(parts.join("; "))
}

/// How the system failed to come back, where nothing else is to blame for that.
pub(in crate::trial) fn not_recovered(facts: &Facts<'_>) -> Option<String> {
    let gap = gap(facts).filter(|gap| gap.blame == Blame::Sut)?;
    Some(gap.reason)
}

fn gap(facts: &Facts<'_>) -> Option<Gap> {
    let mut gap = silence(facts)
        .or_else(|| unsettled(facts, false))
        .or_else(|| unanswered(facts, facts.ops, "final read"))
        .or_else(|| unsettled(facts, true))
        .or_else(|| never_read(facts))
        .or_else(|| silent_lock_node(facts))
        .or_else(|| unanswered_reread(facts))
        .or_else(|| no_write(facts))
        .or_else(|| own::never_worked(facts))
        .or_else(|| still_behind(facts))?;
    // The system may have been waiting for a client that had crashed.
    if !facts.record.seen.client_crashes.is_empty() {
        gap.blame = Blame::Harness;
    }
    Some(gap)
}

fn since(facts: &Facts<'_>) -> &'static str {
    match facts.healed_ts {
        Some(_) => "after the last heal",
        None => "in the load",
    }
}

fn silence(facts: &Facts<'_>) -> Option<Gap> {
    if facts.ops.is_empty() || facts.ok_after_heal > 0 || facts.may_be_locked_out() {
        return None;
    }
    // A system that never served this workload has not been shown to lose the ability.
    if !facts.ops.iter().any(Operation::is_ok) {
        let (attempts, error) = (
            count(facts.ops.len(), "attempt"),
            last_error(facts.ops.iter()),
        );
        return of_harness(format!("no operation succeeded in {attempts}{error}"));
    }
    let finals = match facts.ops.iter().any(|op| op.is_final) {
        true => ", not even a final read",
        false => "",
    };
    let node = unsettled(facts, false).map(|gap| format!(", and {}", gap.reason));
    let (error, node) = (last_error(facts.ops.iter()), node.unwrap_or_default());
    of_system(format!(
        "no operation succeeded after the last heal{finals}{error}{node}"
    ))
}

/// A node that runs and answers, and whose `settle.until` never held, may be working through a
/// backlog. `is_working` chooses between those nodes and the rest.
fn unsettled(facts: &Facts<'_>, is_working: bool) -> Option<Gap> {
    let works = |recovery: &Recovery| {
        let node = recovery.node.as_str();
        let mut finals = facts.ops.iter().filter(|op| op.is_final && is_on(op, node));
        let answers = finals.clone().next().is_none() || finals.any(Operation::is_ok);
        recovery.running && answers && facts.has_settle_condition(node)
    };
    let recovery = facts.unsettled().find(|it| works(it) == is_working)?;
    let detail = recovery.detail.iter().map(|detail| format!(" ({detail})"));
    let (node, detail): (_, String) = (&recovery.node, detail.collect());
    match is_working {
        true => of_harness(format!(
            "the deadline passed before {node} settled{detail}, so nothing is lost yet; raise \
             `settle.timeout`, or correct `settle.until`"
        )),
        false if facts.healed_ts.is_some() => {
            of_system(format!("{node} did not settle after the last heal{detail}"))
        }
        false => of_system(format!("{node} did not settle after the load{detail}")),
    }
}

fn is_on(op: &Operation, node: &str) -> bool {
    op.node_seen.as_deref() == Some(node)
}

fn readers<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a String> {
    let nodes = facts.record.seen.observations.client_nodes.iter();
    nodes.filter(|node| !facts.is_excused(node))
}

fn objects_of(op: &Operation) -> impl Iterator<Item = Object<'_>> {
    op.accesses().map(|access| (op.tenant(), access.key))
}

/// Those that hold an acknowledged write or, in a load that has none, all.
fn objects(ops: &[Operation]) -> BTreeSet<Object<'_>> {
    let written = ops.iter().filter(|op| op.is_ok()).flat_map(|op| {
        let writes = op.accesses().filter(|access| access.op_type.is_write());
        writes.map(|write| (op.tenant(), write.key))
    });
    let written: HashSet<Object<'_>> = written.collect();
    match written.is_empty() {
        true => ops.iter().flat_map(objects_of).collect(),
        false => written.into_iter().collect(),
    }
}

fn unanswered(facts: &Facts<'_>, ops: &[Operation], read: &str) -> Option<Gap> {
    if own::is_custom(facts) {
        return own::unanswered_final(facts);
    }
    // A lock holds nothing, and a driver may have been given no way to read.
    ops.iter().find(|op| op.is_final)?;
    let finals = || ops.iter().filter(|op| op.is_final);
    let answered = finals().filter(|op| op.is_ok()).flat_map(|op| {
        let node = op.node_seen.as_deref();
        objects_of(op).map(move |object| (node, object))
    });
    let (answered, objects): (HashSet<_>, _) = (answered.collect(), objects(ops));
    let (node, (tenant, key)) = readers(facts).find_map(|node| {
        let lacks = |object: &&Object<'_>| !answered.contains(&(Some(node.as_str()), **object));
        Some((node, *objects.iter().find(lacks)?))
    })?;
    let error = last_error(finals().filter(|op| is_on(op, node)));
    let whose = tenant.map_or_else(String::new, |tenant| format!(" for the tenant {tenant}"));
    let reason = format!(
        "{node} answered no {read} of key {}{whose}{error}",
        key.to_plain()
    );
    let mut earlier = ops.iter().filter(|op| !op.is_final && is_on(op, node));
    let has_served = |op: &Operation| op.is_ok() && !op.is_write();
    let was_asked = earlier.clone().any(|op| !op.is_write());
    match earlier.any(has_served) || !was_asked && facts.healed_ts.is_some() {
        true => of_system(reason),
        false => of_harness(format!(
            "{reason}, nor any read before; if it is not meant to, send the clients elsewhere \
             with `workload.to`"
        )),
    }
}

fn never_read(facts: &Facts<'_>) -> Option<Gap> {
    let holds_data = facts.scenario.model.is_some_and(Model::has_final_reads);
    let is_needed = holds_data && facts.is_about_data() && facts.records_proofs();
    if !is_needed || readers(facts).next().is_none() || facts.ops.iter().any(|op| op.is_final) {
        return None;
    }
    of_harness("there was no final read; give the driver a request that reads a key".to_owned())
}

/// A lock has no final read, and own operations need none, so each node must answer something instead.
fn silent_lock_node(facts: &Facts<'_>) -> Option<Gap> {
    let is_lock = facts.scenario.model.is_some_and(|it| !it.has_final_reads());
    let healed_ts = facts
        .healed_ts
        .filter(|_| is_lock && facts.records_proofs())?;
    let asked =
        |node| (facts.ops.iter()).filter(move |op| op.invoke_ts >= healed_ts && is_on(op, node));
    let node = readers(facts).find(|node| !asked(node.as_str()).any(Operation::was_answered))?;
    let error = last_error(asked(node));
    if let Some(gap) = own::never_answered(facts, node) {
        return Some(gap);
    }
    of_system(format!(
        "{node} answered no request after the last heal{error}"
    ))
}

fn unanswered_reread(facts: &Facts<'_>) -> Option<Gap> {
    let asked = facts.record.seen.reread_keys;
    match &facts.record.reread {
        Some(reread) => {
            let read = format!("reread, from round {},", reread.round);
            unanswered(facts, facts.reread, &read)
        }
        None if asked > 0 && facts.ops.iter().any(|op| op.is_final) => {
            let keys = count(asked, "key");
            of_system(format!(
                "the reread of {keys} of an earlier round was not answered"
            ))
        }
        None => None,
    }
}

fn has_writes(facts: &Facts<'_>) -> bool {
    facts.ops.iter().any(Operation::is_write)
}

fn writes_after_heal<'a>(facts: &Facts<'a>) -> impl Iterator<Item = &'a Operation> {
    let healed_ts = facts.healed_ts;
    let writes = facts.ops.iter().filter(|op| op.is_write());
    writes.filter(move |op| healed_ts.is_none_or(|ts| op.invoke_ts >= ts))
}

fn no_write(facts: &Facts<'_>) -> Option<Gap> {
    let writes = || facts.ops.iter().filter(|op| op.is_write());
    if !has_writes(facts) || writes_after_heal(facts).any(Operation::is_ok) {
        return None;
    }
    if !writes().any(Operation::is_ok) {
        let (attempts, error) = (count(writes().count(), "attempt"), last_error(writes()));
        return of_harness(format!("no write succeeded in {attempts}{error}"));
    }
    if !facts.records_proofs() || facts.may_be_locked_out() {
        return None;
    }
    if let Some(gap) = own::refused_writes(facts) {
        return Some(gap);
    }
    let attempts = count(writes_after_heal(facts).count(), "attempt");
    let error = last_error(writes_after_heal(facts));
    of_system(format!(
        "no write succeeded after the last heal, in {attempts}{error}; if it only needs longer, \
         raise `settle.timeout`"
    ))
}

fn still_behind(facts: &Facts<'_>) -> Option<Gap> {
    let (deadline, key) = match facts.catch_up.is_staleness {
        true => (facts.catch_up.deadline, "`max_staleness`"),
        false => (facts.catch_up.deadline, "`settle.timeout`"),
    };
    match facts.replicas {
        Replicas::Late => of_harness(format!(
            "the deadline of {deadline} passed while the system was still catching up, so nothing \
             is lost yet; raise {key}"
        )),
        Replicas::Undecided if facts.records_proofs() => of_system(format!(
            "a node stopped answering final reads while the system was still behind{}",
            last_error(facts.ops.iter().filter(|op| op.is_final))
        )),
        Replicas::Undecided | Replicas::CaughtUp | Replicas::Accepted | Replicas::Stopped(_) => {
            None
        }
    }
}

fn of_system(reason: String) -> Option<Gap> {
    let blame = Blame::Sut;
    Some(Gap { blame, reason })
}

fn of_harness(reason: String) -> Option<Gap> {
    let blame = Blame::Harness;
    Some(Gap { blame, reason })
}
