//! A graph without cycles proves a level only if the order of every key's versions is known.
//! Otherwise the proof is an order of the transactions, which the solver looks for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::findings::Findings;
use super::graph::{ACYCLIC, Graph};
use super::inference::Inference;
use super::level::{Base, Level, LevelName, Order};
use super::solver::{Solution, solve};
use super::sub_history::{SubHistory, Traced};
use super::{explain_witness, weak, witness};
use crate::Budget;

/// The first turn of each level that is tried. Each later one is four times as long.
fn first_conflicts(history: &SubHistory<'_>) -> u64 {
    2_000 + u64::from(history.len())
}

/// Why the search ended without an answer.
#[derive(Debug, thiserror::Error)]
pub enum Undecided {
    #[error("the time limit was reached")]
    OutOfTime,
    #[error("the memory limit was reached")]
    OutOfMemory,
}

/// The transactions whose order the graph leaves to be proven, if there are any.
pub fn open_part<'a>(
    traced: Traced<'a>,
    inference: &Inference<'_>,
    cyclic: Option<&Graph>,
    level: Level,
) -> Option<SubHistory<'a>> {
    match (level.base, traced.txns.holds_lists) {
        (Base::Uncommitted, _) | (Base::Committed | Base::Serial, true) => None,
        (Base::Committed, false) if inference.repeating_keys.is_empty() => None,
        // Components can run one after another, so only appends within one can be made to overlap.
        (Base::Snapshot, true) => {
            let components = cyclic?.view(Base::Serial.with(level.order)).components();
            let mut rivals = FxHashMap::<_, u32>::default();
            for (txn, key) in &inference.unread_appends {
                *rivals.entry((components[*txn as usize], key)).or_default() += 1;
            }
            rivals.retain(|(component, _), count| *component != ACYCLIC && *count > 1);
            let contested = FxHashSet::from_iter(rivals.keys().map(|(component, _)| *component));
            let members = 0..traced.txns.ops.len() as u32;
            let members = members.filter(|txn| contested.contains(&components[*txn as usize]));
            (!contested.is_empty()).then(|| traced.part(level, members.collect(), &[]))
        }
        _ => Some(traced.whole(level)),
    }
}

/// Finds an order that keeps the level, or adds a witness that there is none.
pub fn prove(
    traced: Traced<'_>,
    history: &SubHistory<'_>,
    level: Level,
    findings: &mut Findings,
    budget: &Budget,
) -> Result<(), Undecided> {
    let mut stricter = stricter_levels(history, level);
    for turn in 0.. {
        let max_conflicts = first_conflicts(history) << (2 * turn).min(30);
        stricter.retain(|level| !findings.rule_out(*level));
        for &other in &stricter {
            match solve(history, other, max_conflicts, budget) {
                Solution::Holds => return Ok(()),
                Solution::Refuted { .. } => findings.add_level(other),
                Solution::GaveUp | Solution::OutOfMemory => {}
            }
        }
        let is_alone = stricter.iter().all(|level| findings.rule_out(*level));
        match solve(
            history,
            level,
            if is_alone { u64::MAX } else { max_conflicts },
            budget,
        ) {
            Solution::Holds => break,
            Solution::Refuted { near, conflicts } => {
                let witness = witness::find(traced, history, level, (&near, conflicts), budget);
                let anomaly = explain_witness::anomaly(&witness, level, budget);
                findings.add(&anomaly.kind.clone(), witness.level, || anomaly);
                break;
            }
            Solution::OutOfMemory => return Err(Undecided::OutOfMemory),
            Solution::GaveUp if budget.is_expired() => return Err(Undecided::OutOfTime),
            Solution::GaveUp => {}
        }
    }
    Ok(())
}

/// Whether a short search finds an order that keeps the level.
pub fn holds_readily(history: &SubHistory<'_>, level: Level, budget: &Budget) -> bool {
    let max_conflicts = first_conflicts(history);
    let mut levels = stricter_levels(history, level).into_iter().chain([level]);
    levels.any(|level| solve(history, level, max_conflicts, budget) == Solution::Holds)
}

/// An order for one of these proves the level too. They leave fewer orders to try, so it is often
/// far easier to find.
fn stricter_levels(history: &SubHistory<'_>, level: Level) -> Vec<Level> {
    let base = match level.base {
        Base::Snapshot | Base::Serial => level.base,
        _ if history.candidates.is_empty() => return Vec::new(),
        _ => Base::Snapshot,
    };
    let orders = Order::ALL.into_iter().rev();
    let orders = orders.filter(|order| *order != Order::Realtime || history.has_real_time());
    let levels = orders.map(|order| base.with(order));
    levels
        .filter(|other| *other != level && other.implies(level))
        .collect()
}

/// Notes which of the levels between read committed and snapshot isolation the history breaks.
pub fn rule_out_weak_levels(history: &SubHistory<'_>, findings: &mut Findings, budget: &Budget) {
    let mut kept: Vec<Level> = Vec::new();
    let levels = LevelName::ALL.iter().rev().map(|name| name.level());
    for level in levels.filter(|level| (Base::Cursor..Base::Snapshot).contains(&level.base)) {
        if findings.rule_out(level) || kept.iter().any(|kept| kept.implies(level)) {
            continue;
        }
        let is_broken = match level.base {
            Base::Cursor => matches!(solve(history, level, 0, budget), Solution::Refuted { .. }),
            _ => weak::find_cycle(history, level, budget).is_some(),
        };
        match is_broken {
            true => findings.add_level(level),
            false => kept.push(level),
        }
    }
}
