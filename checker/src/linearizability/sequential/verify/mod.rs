//! Confirms a witness against the whole history. It shares only the model with the checker.
//!
//! The witness's operations must take effect, and the others around them may or may not. Before
//! that, either all that ended before the anomaly's `since` must take effect too, or the object
//! may be in any state that an earlier operation can have left.

mod walk;

use std::collections::BTreeMap;

use refute_history::{NEVER, Nanos, OpKind, Operation, Outcome};
use rustc_hash::FxHashSet;

use super::model::{Machine, Request};
use crate::{Anomaly, Budget, Subject, Verification};
use walk::{Span, Walk};

pub fn verify<M: Machine>(
    machine: &M,
    subject: Subject<'_>,
    anomaly: &Anomaly,
    budget: &Budget,
) -> Verification {
    let reject = |why: &str| Verification::Rejected(why.to_owned());
    let ids: FxHashSet<u64> = anomaly.witness.iter().copied().collect();
    let named = subject.ops.iter().filter(|op| ids.contains(&op.op_id));
    let objects = FxHashSet::from_iter(named.clone().map(|op| (op.tenant(), &op.key)));
    if objects.len() != 1 || named.count() != ids.len() {
        return reject("the witness does not name operations on one key of the history");
    }
    let same_object = |op: &&Operation| objects.contains(&(op.tenant(), &op.key));
    let requests = requests(subject.ops.iter().filter(same_object));
    let own = || {
        requests
            .iter()
            .filter(|(_, op)| op.is_ok() && ids.contains(&op.op_id))
    };
    let from = own().map(|(from, _)| *from).min().unwrap_or(Nanos::MAX);
    let to = own().map(|(from, op)| op.latest().max(*from)).max();
    let to = to.unwrap_or(Nanos::MIN);

    let since = anomaly.detail["since"].as_i64();
    let mut walk = Walk::new(machine, budget);
    let begun = requests.iter().filter(|(from, _)| *from <= to);
    let mut spans = Vec::from_iter(begun.clone().map(|&(from, op)| {
        let to = op.latest().max(from);
        let is_old = since.is_some_and(|since| to < since);
        Span {
            from,
            to,
            is_required: op.is_ok() && (is_old || ids.contains(&op.op_id)),
            choice: walk.choice(vec![Request::of(op)]),
        }
    }));
    if anomaly.detail["pooled"] == true {
        let unknown = begun.filter(|(_, op)| op.latest() == NEVER);
        let unknown = FxHashSet::from_iter(unknown.map(|(_, op)| Request::of(op)));
        let any = walk.choice(Vec::from_iter(unknown));
        let lingering = spans
            .iter_mut()
            .filter(|it| it.to == NEVER && !it.is_required);
        lingering.for_each(|span| span.choice = any);
    }
    let starts = match since {
        Some(_) => walk.first_states(),
        None => walk.states_before(&spans, from),
    };
    spans.retain(|span| since.is_some() || span.to >= from);
    match starts.and_then(|starts| walk.has_order(&spans, starts)) {
        Ok(true) => reject("the witness's operations can be put in order"),
        Ok(false) => Verification::Verified,
        Err(Some(cause)) if !budget.is_expired() => Verification::Rejected(cause),
        Err(_) => Verification::Unverified,
    }
}

/// Each request that may matter, with its earliest time. Its attempts count once: as the first
/// success, if there is one.
fn requests<'a>(ops: impl Iterator<Item = &'a Operation>) -> Vec<(Nanos, &'a Operation)> {
    let (mut requests, mut repeated) = (Vec::new(), BTreeMap::new());
    for op in ops.filter(|op| op.outcome != Outcome::Fail) {
        let is_read = op.op_type.own_kind() == Some(OpKind::Read);
        match op.idempotency_key().filter(|_| !is_read) {
            Some(key) => {
                let request = repeated.entry((key, op.op_type, &op.input));
                let (from, best) = request.or_insert((op.earliest(), op));
                *from = op.earliest().min(*from);
                *best = std::cmp::min_by_key(*best, op, |op| (!op.is_ok(), op.latest()));
            }
            None if is_read && !op.is_ok() => {}
            None => requests.push((op.earliest(), op)),
        }
    }
    requests.extend(repeated.into_values());
    requests
}
