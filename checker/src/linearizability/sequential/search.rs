//! One attempt on one key, and the witness of a key that has no order.
//!
//! A model's states cannot be listed, so a witness cannot start from "any state", as a register's
//! does. It starts from what the calls that ended before its `since` may have left.

use refute_history::Nanos;

use super::model::Machine;
use super::table::Table;
use super::{dive, register};
use crate::linearizability::decide::{self, Counterexample, Finding};
use crate::linearizability::object::{Call, ValueId};
use crate::linearizability::problem::Problem;
use crate::linearizability::sweep::{self, Limits, Stop, Swept, Transitions};
use crate::linearizability::witness::SHRINKING;

/// A witness is chosen from this many calls, the last to end before the search got stuck.
const WINDOW_CALLS: usize = 12;

/// With fewer lingering calls, telling them apart costs too little to be worth avoiding.
const LEAST_POOLED: usize = 4;

pub enum Proof {
    AsRegister(Counterexample),
    Stuck(Stuck),
}

/// A pass that dropped no state, and got no further than `at`.
#[derive(Clone, Copy)]
pub struct Stuck {
    at: Nanos,
    pub is_pooled: bool,
    /// Its limits, with the work that it did.
    cost: Limits,
}

pub struct Witness {
    /// By position in the history.
    pub calls: Vec<u32>,
    pub since: Nanos,
    /// Where the last of the calls was refused.
    pub states: Vec<ValueId>,
}

pub fn attempt<M: Machine>(table: &Table<'_, M>, round: u32) -> Finding<Proof> {
    let finding = match register::learn(table) {
        _ if table.budget.is_expired() => Finding::Stopped(Stop::Time),
        Some(object) => match decide::attempt(&object, round, table.budget) {
            Finding::Refuted(proof) => Finding::Refuted(Proof::AsRegister(proof)),
            Finding::Linearizable => Finding::Linearizable,
            Finding::Open => Finding::Open,
            Finding::Stopped(stop) => Finding::Stopped(stop),
        },
        None if dive::finds_order(table, round) => Finding::Linearizable,
        None => step_by_step(table, round),
    };
    if matches!(finding, Finding::Refuted(_)) {
        table.check_unknown_outcomes();
    }
    table.stop().map_or(finding, Finding::Stopped)
}

/// Gives the work that it did in the limits.
fn pass<M: Machine>(table: &Table<'_, M>, calls: Vec<Call>, limits: Limits) -> (Swept, Limits) {
    let problem = Problem {
        model: Some(table),
        ..Problem::plain(calls, table.starts.clone())
    };
    let mut left = limits;
    let swept = sweep::run(&problem, &mut left, table.budget);
    let work = limits.work - left.work;
    let swept = table.stop().map_or(swept, Swept::Stopped);
    (swept, Limits { work, ..limits })
}

pub fn step_by_step<M: Machine>(table: &Table<'_, M>, round: u32) -> Finding<Proof> {
    let refuted = |at, is_pooled, cost| {
        Finding::Refuted(Proof::Stuck(Stuck {
            at,
            is_pooled,
            cost,
        }))
    };
    // Variants grow more slowly than states, or they would crowd out longer runs of lingering calls.
    let limits = Limits {
        variants: 2usize.saturating_pow(round),
        retries: 1,
        ..decide::FIRST_ROUND.wider(round + 1)
    };
    let (swept, cost) = pass(table, table.calls.clone(), limits);
    let at = match swept {
        Swept::Ordered => return Finding::Linearizable,
        Swept::Stopped(stop) => return Finding::Stopped(stop),
        Swept::Stuck { at, is_proof: true } => return refuted(at, false, cost),
        Swept::Stuck { at, .. } => at,
    };
    // Each subset of the lingering calls is a state of its own. Pooled, only their number counts,
    // and as that only adds orders, a pass that still gets stuck is a proof.
    let mut calls = up_to(&table.calls, at, |_| true);
    if calls.iter().filter(|call| call.lingers()).count() < LEAST_POOLED {
        return Finding::Open;
    }
    table.pool(&mut calls);
    let limits = Limits {
        variants: usize::MAX,
        work: (cost.work.max(decide::LEAST_WORK_NEARBY << round.min(32))).saturating_mul(4),
        retries: 0,
        ..cost.wider(2)
    };
    match pass(table, calls, limits) {
        (Swept::Stuck { at, is_proof: true }, cost) => refuted(at, true, cost),
        _ => Finding::Open,
    }
}

/// The calls that had begun by `at`. Those that had ended and are `wanted` must take effect.
fn up_to(calls: &[Call], at: Nanos, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
    let begun = calls.iter().take_while(|call| call.begin <= at);
    let relax = |call: &Call| Call {
        optional: call.optional || call.end > at || !wanted(call),
        ..*call
    };
    begun.map(relax).collect()
}

/// Takes the last calls before the search got stuck, and leaves out each that the proof can spare.
pub fn witness<M: Machine>(table: &Table<'_, M>, stuck: Stuck) -> Witness {
    let is_due = |call: &&Call| !call.optional && call.end <= stuck.at;
    let mut window: Vec<&Call> = table.calls.iter().filter(is_due).collect();
    window.sort_by_key(|call| call.end);
    let first = window.get(window.len().saturating_sub(WINDOW_CALLS));
    let since = first.map_or(stuck.at, |call| call.end);
    window.retain(|call| call.end >= since);

    // Each try is a pass from the start, so a long history gets only a few.
    let mut work = SHRINKING.work.max(stuck.cost.work.saturating_mul(4));
    let mut states = Vec::new();
    let mut is_witness = |kept: &[&Call]| {
        let Some(last) = kept.last().filter(|_| work > stuck.cost.work) else {
            return false;
        };
        let is_wanted = |call: &Call| call.end < since || kept.iter().any(|it| it.op == call.op);
        let mut calls = up_to(&table.calls, last.end, is_wanted);
        if stuck.is_pooled {
            table.pool(&mut calls);
        }
        let limits = Limits {
            work: work.min(stuck.cost.work.saturating_mul(2) + decide::LEAST_WORK_NEARBY),
            retries: 0,
            ..stuck.cost.wider(3)
        };
        let (swept, cost) = pass(table, calls, limits);
        work -= cost.work;
        let is_proof = matches!(swept, Swept::Stuck { is_proof: true, .. });
        if is_proof {
            states = table.stuck_in.take();
        }
        is_proof
    };
    for stride in [WINDOW_CALLS / 3, 1] {
        let mut start = 0;
        while start + stride < window.len() {
            let fewer = [&window[..start], &window[start + stride..]].concat();
            match is_witness(&fewer) {
                true => window = fewer,
                false => start += stride,
            }
        }
    }
    is_witness(&window);
    Witness {
        calls: window.iter().map(|call| call.op).collect(),
        since,
        states,
    }
}
