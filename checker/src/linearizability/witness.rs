//! Finds few calls that no order explains.
//!
//! A set of calls is a *witness* if the object has no order even when only they are required:
//! other reads are dropped, other writes may take effect or not, and the object may start with
//! any value written before the set begins. Each of those only adds orders, so a witness refutes
//! the whole history, and the proof looks at the witness's stretch of time alone.

use refute_history::Nanos;
use rustc_hash::{FxHashMap, FxHashSet};

use super::object::{Action, Call, Object, UNSEEN, ValueId};
use super::problem::{Problem, Unsearchable};
use super::sweep::{self, Limits, Stop, Swept};
use crate::Budget;

/// Most violations involve only the last few calls.
const FIRST_WINDOW_CALLS: usize = 8;

/// Shrinking stops after about a fifth of a second, with what it has.
pub const SHRINKING: Limits = Limits {
    states: 1 << 12,
    variants: 1 << 8,
    work: 30_000_000,
    retries: 0,
};

/// The object in which only `required`, by position in the history, must take effect.
fn relax<'a>(object: &Object<'a>, required: &[u32]) -> Object<'a> {
    let required: FxHashSet<u32> = required.iter().copied().collect();
    let is_required = |call: &Call| !call.optional && required.contains(&call.op);
    let span = object.calls.iter().filter(|call| is_required(call));
    let (from, to) = span.fold((Nanos::MAX, Nanos::MIN), |(from, to), call| {
        (from.min(call.begin), to.max(call.end))
    });
    let mut values = vec![object.values[UNSEEN as usize]];
    let mut ids = FxHashMap::from_iter([(UNSEEN, UNSEEN)]);
    let mut renumber = |id: ValueId| {
        *ids.entry(id).or_insert_with(|| {
            values.push(object.values[id as usize]);
            values.len() as ValueId - 1
        })
    };
    let begun = &object.calls[..object.calls.partition_point(|call| call.begin <= to)];
    let kept = begun
        .iter()
        .filter(|call| call.end >= from && (call.mutates() || is_required(call)));
    let calls: Vec<Call> = kept
        .map(|call| Call {
            old: renumber(call.old),
            new: renumber(call.new),
            optional: !is_required(call),
            ..*call
        })
        .collect();
    let earlier = || begun.iter().filter(|call| call.end < from);
    let written = earlier()
        .filter(|call| call.sets_new())
        .map(|call| call.new);
    let starts = object.starts.iter().copied().chain(written);
    let mut starts: Vec<_> = match calls.iter().any(|call| call.action == Action::Append) {
        // A text that no call names may still be the start of one that is read.
        true => starts.map(renumber).collect(),
        false => starts
            .map(|id| ids.get(&id).copied().unwrap_or(UNSEEN))
            .collect(),
    };
    starts.sort_unstable();
    starts.dedup();
    Object {
        subject: object.subject,
        calls,
        values,
        starts,
        starts_anywhere: object.starts_anywhere
            || earlier().any(|call| call.action == Action::Append),
    }
}

/// Whether the object has no order, if the limits allow an answer.
fn is_refuted(object: &Object<'_>, limits: &mut Limits, budget: &Budget) -> Option<bool> {
    let swept = match Problem::new(object) {
        Ok(problem) => sweep::run(&problem, limits, budget),
        Err(Unsearchable::Tokens(_)) => return Some(true),
        Err(Unsearchable::TooMuchText) => Swept::Stopped(Stop::Text),
    };
    match swept {
        Swept::Ordered => Some(false),
        Swept::Stuck { is_proof: true, .. } => Some(true),
        _ => None,
    }
}

/// Whether the calls can be shown to be a witness within the limits.
pub fn holds(object: &Object<'_>, calls: &[u32], limits: &mut Limits, budget: &Budget) -> bool {
    is_refuted(&relax(object, calls), limits, budget) == Some(true)
}

pub fn required(calls: &[Call]) -> Vec<u32> {
    calls
        .iter()
        .filter(|call| !call.optional)
        .map(|call| call.op)
        .collect()
}

/// Looks for a witness in ever longer stretches around the time at which a search got stuck.
pub fn near(
    object: &Object<'_>,
    stuck_at: Nanos,
    mut limits: Limits,
    budget: &Budget,
) -> Option<Vec<u32>> {
    let begun = object.calls.partition_point(|call| call.begin <= stuck_at);
    let (begun, all) = (
        required(&object.calls[..begun]).len(),
        required(&object.calls),
    );
    let mut length = FIRST_WINDOW_CALLS;
    loop {
        // A search can get stuck on account of a call that is still to come.
        let window = &all[begun.saturating_sub(length)..all.len().min(begun + length / 4)];
        if is_refuted(&relax(object, window), &mut limits, budget)? {
            return Some(window.to_vec());
        }
        if window.len() == all.len() {
            return None;
        }
        length *= 2;
    }
}

/// Leaves out halves, then quarters and so on, as long as the rest is still a witness.
pub fn shrink(object: &Object<'_>, mut witness: Vec<u32>, budget: &Budget) -> Vec<u32> {
    let mut object = relax(object, &witness);
    let mut limits = SHRINKING;
    let mut stride = witness.len();
    while stride > 1 {
        stride = stride.div_ceil(2);
        // From the front, which keeps the calls that are closest to the violation.
        let mut start = 0;
        while start < witness.len() && limits.work > 0 && !budget.is_expired() {
            let end = witness.len().min(start + stride);
            let fewer = [&witness[..start], &witness[end..]].concat();
            let relaxed = relax(&object, &fewer);
            // Each call costs far more to prepare than a comparison of two states does.
            limits.work = limits.work.saturating_sub(16 * object.calls.len() as u64);
            let mut share = Limits {
                work: limits.work / 4,
                ..limits
            };
            let refuted =
                !fewer.is_empty() && is_refuted(&relaxed, &mut share, budget) == Some(true);
            limits.work -= limits.work / 4 - share.work;
            match refuted {
                true => (witness, object) = (fewer, relaxed),
                false => start = end,
            }
        }
    }
    witness
}
