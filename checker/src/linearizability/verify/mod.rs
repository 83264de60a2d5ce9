//! Confirms a witness against the whole history, with a plain search that shares no code with
//! the checker.
//!
//! The witness's operations must take effect. Any other write may or may not, unknown ones
//! included, and the object may start with whatever was written before the witness began. If even
//! that allows no order, the history has none.

mod requests;
mod search;

use refute_history::{Model, Nanos, Operation, Value};
use rustc_hash::FxHashSet;

use crate::{Budget, Subject, Verification};
use requests::{Effect, Request};
use search::Content;

pub fn verify(
    subject: Subject<'_>,
    initial: &Value,
    witness: &[u64],
    budget: &Budget,
) -> Verification {
    let reject = |why: &str| Verification::Rejected(why.to_owned());
    let ids: FxHashSet<u64> = witness.iter().copied().collect();
    let named: Vec<&Operation> = subject
        .ops
        .iter()
        .filter(|op| ids.contains(&op.op_id))
        .collect();
    let Some(first) = named.first().filter(|_| named.len() == ids.len()) else {
        return reject("the witness is empty, or names an operation that the history lacks");
    };
    let same_object = |op: &&Operation| op.key == first.key && op.tenant() == first.tenant();
    if !named.iter().all(same_object) {
        return reject("the witness spans several keys");
    }
    let requests = requests::of(subject.ops.iter().filter(same_object), &ids);
    let required = || requests.iter().filter(|request| request.is_required);
    let from = required()
        .map(|request| request.from)
        .min()
        .unwrap_or(Nanos::MAX);
    let to = required()
        .map(|request| request.to)
        .max()
        .unwrap_or(Nanos::MIN);

    if subject.model == Model::Lock && has_two_holders(&requests, to) {
        return Verification::Verified;
    }
    let first_value = if subject.model == Model::Lock {
        &requests::UNLOCKED
    } else {
        initial
    };
    let mut starts = vec![Content::Exactly(first_value.clone())];
    let mut seen = FxHashSet::default();
    for request in requests.iter().filter(|request| request.to < from) {
        match request.effect {
            Effect::Set(value) | Effect::Replace(_, value) if seen.insert(Some(value)) => {
                starts.push(Content::Exactly(value.clone()));
            }
            Effect::Append(_) if seen.insert(None) => {
                starts.push(Content::EndingWith(String::new()))
            }
            _ => {}
        }
    }
    let matters = |request: &Request<'_>| {
        let changes = !matches!(request.effect, Effect::Is(_) | Effect::IsNot(_));
        request.is_required || (changes && request.to >= from && request.from <= to)
    };
    let requests = Vec::from_iter(requests.iter().copied().filter(matters));
    let is_text = subject.model == Model::Kv;
    let search = |requests: &[Request<'_>], reuses_optional| {
        search::has_order(
            requests.to_vec(),
            starts.clone(),
            is_text,
            reuses_optional,
            budget,
        )
    };
    // Equal appends can be chosen in too many ways. Both of these have few, and only add orders:
    // optional ones may begin at any time, or may be used again.
    let loosely = || {
        let early = requests.iter().map(|&request| Request {
            from: if request.is_required {
                request.from
            } else {
                Nanos::MIN
            },
            ..request
        });
        search(&Vec::from_iter(early), false) == Some(false)
            || search(&requests, true) == Some(false)
    };
    match search(&requests, false).or_else(|| (is_text && loosely()).then_some(false)) {
        Some(true) => reject("the witness's operations can be put in order"),
        Some(false) => Verification::Verified,
        None => Verification::Unverified,
    }
}

/// Whether, at that time, too few releases can have happened for the acquires that had.
fn has_two_holders(requests: &[Request<'_>], time: Nanos) -> bool {
    let holders = requests.iter().map(|request| match request.effect {
        Effect::Replace(old, _) if *old == requests::UNLOCKED => {
            i64::from(request.succeeded && request.to <= time)
        }
        _ => -i64::from(request.from <= time),
    });
    holders.sum::<i64>() >= 2
}
