//! Looks for one order, depth first (Wing and Gong), where a pass through time would carry them all.
//!
//! A stack remembers in which order its pushes came, so its states multiply with its depth. Guessing
//! and going back is far cheaper then. This can find an order, but never rule one out.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use refute_history::{NEVER, Nanos};
use rustc_hash::FxHashSet;

use super::model::Machine;
use super::table::Table;
use crate::linearizability::object::ValueId;
use crate::linearizability::sweep::Transitions;

/// The first round's steps. Each further round has four times as many.
const STEPS_PER_CALL: usize = 8;
const FREE_STEPS: usize = 20_000;

/// Each dead end tries every order of the unknown calls, so only the latest few are candidates.
/// Each further round takes one more.
const RECENT_UNKNOWN_CALLS: usize = 5;

/// A step may add a place to those that were visited.
const BYTES_PER_STEP: usize = 48;

struct Place {
    state: ValueId,
    /// A digest of the calls taken so far. A collision can only hide an order.
    taken: u64,
    /// The call that led here.
    via: Option<usize>,
    /// Calls that may come next and are not yet tried, the likeliest last.
    untried: Vec<usize>,
    /// States that the last one tried may leave.
    pending: Vec<(usize, ValueId)>,
}

fn digest(call: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    call.hash(&mut hasher);
    hasher.finish()
}

pub fn finds_order<M: Machine>(table: &Table<'_, M>, round: u32) -> bool {
    let (calls, budget) = (&table.calls, table.budget);
    let mut steps = (FREE_STEPS + STEPS_PER_CALL * calls.len())
        .saturating_mul(4usize.saturating_pow(round))
        .min(budget.max_memory_bytes / budget.threads / BYTES_PER_STEP);
    let recent = RECENT_UNKNOWN_CALLS + round as usize;
    let of_kind = |optional| (0..calls.len()).filter(move |&it| calls[it].optional == optional);
    let unknown = Vec::from_iter(of_kind(true));
    // The calls that are not taken: required ones, then optional ones.
    let mut left = [false, true].map(|optional| BTreeSet::from_iter(of_kind(optional)));
    let place = |left: &[BTreeSet<usize>; 2], state, taken, via| {
        let mut deadline: Nanos = NEVER;
        let mut untried = Vec::new();
        untried.extend(left[0].iter().copied().take_while(|&it| {
            deadline = deadline.min(calls[it].end);
            calls[it].begin <= deadline
        }));
        untried.sort_by_key(|&it| std::cmp::Reverse(calls[it].begin.midpoint(calls[it].end)));
        let begun = calls.partition_point(|call| call.begin <= deadline);
        let latest = unknown[..unknown.partition_point(|&it| it < begun)]
            .iter()
            .rev();
        for &optional in latest.take(recent).filter(|it| left[1].contains(it)) {
            untried.insert(0, optional);
        }
        let pending = Vec::new();
        Place {
            state,
            taken,
            via,
            untried,
            pending,
        }
    };
    let mut path = Vec::from_iter(table.starts.iter().map(|&it| place(&left, it, 0, None)));
    let mut visited = FxHashSet::default();
    while let Some(here) = path.last_mut() {
        if left[0].is_empty() {
            return true;
        } else if steps == 0 || table.stop().is_some() || budget.is_expired() {
            return false;
        } else if let Some((call, state)) = here.pending.pop() {
            let taken = here.taken ^ digest(call);
            if visited.insert((taken, state)) {
                left[usize::from(calls[call].optional)].remove(&call);
                let next = place(&left, state, taken, Some(call));
                steps = steps.saturating_sub(next.untried.len() / STEPS_PER_CALL);
                path.push(next);
            }
        } else if let Some(call) = here.untried.pop() {
            steps -= 1;
            let next = table.after(here.state, calls[call].old);
            here.pending
                .extend(next.moves().iter().map(|&it| (call, it)));
            if next.stays && !calls[call].optional {
                here.pending.push((call, here.state));
                // It is most likely a read, which loses nothing by coming first.
                if next.moves().is_empty() {
                    here.untried.clear();
                }
            }
        } else if let Some(call) = path.pop().and_then(|place| place.via) {
            left[usize::from(calls[call].optional)].insert(call);
        }
    }
    false
}
