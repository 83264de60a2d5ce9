//! Reads could see a loss: where a write hides the value before it, some key was read first.

use std::collections::{HashMap, HashSet};

use refute_checker::find;
use refute_history::{Category, FaultRecord, Model, Nanos, OpType, Outcome};
use refute_plan::{FaultKind, TrialSpec};

use super::{Measured, last_error};
use crate::Blame;
use crate::trial::facts::Facts;
use crate::words::{count, injection};

/// A write that was sent longer than this before a heal, and ended after it, had waited for it.
const MIN_RETRY_WAIT: Nanos = 20_000_000;

pub(super) fn measure(facts: &Facts<'_>) -> Measured {
    if !facts.is_about_data() {
        return Measured::not_needed("the claim is not about data");
    }
    // Clients overwrite no key that they have not read since a heal, so the last covers them all.
    let last = facts
        .applied()
        .max_by_key(|(fault, _)| fault.lifted.map(|it| it.to_ts));
    let Some((fault, kind)) = last else {
        return Measured::not_needed("the trial has no fault");
    };
    match facts.scenario.model {
        Some(Model::Membership) => return members_kept(facts, fault),
        Some(Model::Ledger) if is_blind_to_lost_transfers(facts) => {
            let reason = "no read could have seen a loss: a ledger that loses whole transfers \
                          keeps its total; test durability with the model `set` or `counter`";
            return Measured::Lacks(facts.too_weak(Blame::Harness, reason.to_owned()));
        }
        Some(Model::Custom) => {
            return Measured::not_needed("the checkers decide what shows a loss of own operations");
        }
        Some(model) if model.overwrites() => {}
        _ => return Measured::not_needed("no write of this model hides an earlier one"),
    }
    let keys = heals(facts, fault, kind).map(|healed_ts| keys_read_first(facts, kind, healed_ts));
    let what = injection(fault);
    match keys.max().unwrap_or(0) {
        0 if !facts.records_proofs() => {
            Measured::NotRecorded("a read before the next write, since clients did not read first")
        }
        0 => {
            let error = last_error(facts.ops.iter().filter(|op| !op.is_write()));
            let reason = format!(
                "no read could have seen a loss: no key was read after {what} and before its next \
                 write{error}; give the workload several `keys`, and let reads succeed also where a key holds nothing"
            );
            Measured::Lacks(facts.too_weak(Blame::Harness, reason))
        }
        keys => {
            let keys = count(keys, "key");
            Measured::Holds(format!(
                "{keys} read after {what} and before the next write"
            ))
        }
    }
}

/// A team's own checker may know what the balances should be.
fn is_blind_to_lost_transfers(facts: &Facts<'_>) -> bool {
    facts.category == Category::Durability
        && facts.record.seen.observations.command_checks.is_empty()
        && !facts.scenario.uses(refute_history::CheckerName::Invariant)
}

/// Only final views are judged, so some member from before the fault must never have left.
fn members_kept(facts: &Facts<'_>, fault: &FaultRecord) -> Measured {
    let of_type = |op_type| facts.ops.iter().filter(move |op| op.op_type == op_type);
    let leaves = of_type(OpType::Leave).filter(|op| op.outcome != Outcome::Fail);
    let left: HashSet<_> = leaves.map(|op| &op.input).collect();
    let ended_ts = fault.in_force().map_or(0, |span| span.to_ts);
    let joins = of_type(OpType::Join).filter(|op| op.is_ok() && op.complete_ts <= ended_ts);
    let what = injection(fault);
    match joins.filter(|op| !left.contains(&op.input)).count() {
        0 if !facts.records_proofs() => {
            Measured::NotRecorded("a member that stayed, since clients removed them all")
        }
        0 => {
            let reason = format!(
                "no read could have seen a loss: no member that joined before {what} ended was \
                 kept; give the fault a later `at`"
            );
            Measured::Lacks(facts.too_weak(Blame::Harness, reason))
        }
        kept => Measured::Holds(format!(
            "{} joined before {what} ended, and never left",
            count(kept, "member")
        )),
    }
}

/// The moments from which a read would show what the fault did: its heal, and the time that the
/// heal was due, unless the node was still running then.
fn heals(facts: &Facts<'_>, fault: &FaultRecord, kind: &FaultKind) -> impl Iterator<Item = Nanos> {
    let exit_ts = facts
        .last_exit_under(fault)
        .filter(|_| kind.ends_programs());
    let due = fault.due.map(|due| due.to_ts);
    let due = due.filter(|due_ts| exit_ts.is_none_or(|exit_ts| exit_ts <= *due_ts));
    let lifted = fault
        .lifted
        .into_iter()
        .flat_map(|it| [it.from_ts, it.to_ts]);
    due.into_iter().chain(lifted)
}

/// How many keys held a write from before that time, and were read before they were overwritten.
fn keys_read_first(facts: &Facts<'_>, kind: &FaultKind, healed_ts: Nanos) -> usize {
    /// Whether it was written before, and when it was first read and first overwritten after.
    struct Key(bool, Nanos, Nanos);
    let mut keys = HashMap::new();
    for op in facts.ops.iter().filter(|op| op.outcome != Outcome::Fail) {
        for access in op.accesses() {
            let key = keys.entry((op.tenant(), access.key));
            let Key(held, read_ts, hidden_ts) = key.or_insert(Key(false, Nanos::MAX, Nanos::MAX));
            // A client that retries can deliver a write of the outage to the restarted node.
            let is_retried = kind.ends_programs()
                && op.is_ok()
                && op.invoke_ts < healed_ts - MIN_RETRY_WAIT
                && op.complete_ts > healed_ts;
            if op.invoke_ts < healed_ts && !is_retried {
                *held |= op.is_ok() && access.op_type.is_write();
            } else if access.op_type.overwrites() {
                *hidden_ts = op.invoke_ts.min(*hidden_ts);
            } else if op.is_ok() && op.invoke_ts >= healed_ts && !access.op_type.is_write() {
                *read_ts = op.complete_ts.min(*read_ts);
            }
        }
    }
    let shown = |Key(held, read_ts, hidden_ts): &&Key| *held && read_ts < hidden_ts;
    keys.values().filter(shown).count()
}

/// Whether clients must read a key after a heal before they overwrite it. A version 1 scenario that
/// only measures keeps its load as it is.
pub fn reads_first(spec: &TrialSpec) -> bool {
    let mut checkers = spec.scenario.checker_options().into_iter();
    let only_measures = checkers.all(|(name, _)| find(&name).is_some_and(|it| it.is_threshold));
    spec.scenario.model.is_some_and(Model::overwrites) && (spec.plan_version >= 2 || !only_measures)
}
