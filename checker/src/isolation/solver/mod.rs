//! Decides whether some order of a history's transactions keeps a level.
//!
//! That is NP-complete from snapshot isolation up, and at every level if values repeat. A first
//! guess at a schedule often fits. If not, the pairs of writes that can go only one way round are
//! settled, as in Cobra (Tan et al., 2020) and PolySI (Huang et al., 2023). Clause learning then
//! searches the rest, with the graph inside the solver as in VeriStrong (Cai et al., 2025).

mod axioms;
mod dag;
mod obstacles;
mod overlaps;
mod polygraph;
mod prune;
mod sat;
mod schedule;
mod sources;
#[cfg(test)]
mod tests;

use super::level::{Base, Level, Order};
use super::sub_history::SubHistory;
use super::weak;
use crate::Budget;
use axioms::Axioms;
use dag::Dag;
use overlaps::Overlaps;
use polygraph::Polygraph;
use sat::{Answer, Sat};
use schedule::{Hint, Scheduler};

/// Pruning stops when the nodes of all its rounds add up to this: a few seconds.
const NODES_PRUNED: usize = 2_000_000;

/// It also stops when a round adds less than one edge in so many.
const WORTHWHILE_SHARE: usize = 1_000;

#[derive(Debug, PartialEq, Eq)]
pub enum Solution {
    Holds,
    /// With transactions near the contradiction, and the conflicts that it took to find.
    Refuted {
        near: Vec<u32>,
        conflicts: u64,
    },
    GaveUp,
    OutOfMemory,
}

/// It gives up after `max_conflicts`, or when the budget expires.
pub fn solve(
    history: &SubHistory<'_>,
    level: Level,
    max_conflicts: u64,
    budget: &Budget,
) -> Solution {
    let refuted = |near| Solution::Refuted { near, conflicts: 0 };
    let solution = match level.base {
        Base::Cursor | Base::Snapshot | Base::Serial => {
            search(history, level, max_conflicts, budget)
        }
        _ => match weak::find_cycle(history, level, budget) {
            Some(cycle) => Err(weak::involved(history, &cycle)),
            None if history.candidates.is_empty() && level.order < Order::Realtime => {
                Ok(Solution::Holds)
            }
            None => search(history, level, max_conflicts, budget),
        },
    };
    // Work that was cut short finds nothing, and so proves nothing.
    match solution {
        Ok(Solution::Holds) if budget.is_expired() => Solution::GaveUp,
        solution => solution.unwrap_or_else(refuted),
    }
}

/// An error has transactions near a contradiction that needed no search.
fn search(
    history: &SubHistory<'_>,
    level: Level,
    max_conflicts: u64,
    budget: &Budget,
) -> Result<Solution, Vec<u32>> {
    let mut graph = Polygraph::new(history, level)?;
    let by_node = graph.chains_by_node();
    let mut hints = match history.has_real_time() {
        true if level.order == Order::Realtime => vec![Hint::Completion, Hint::CommitOrder],
        true => vec![Hint::CommitOrder, Hint::Completion, Hint::Progress],
        false => vec![Hint::Progress],
    };
    let mut rounds = NODES_PRUNED / (graph.nodes as usize).max(1);
    let schedule = loop {
        let txns =
            |nodes: Vec<u32>| Vec::from_iter(nodes.into_iter().filter_map(|it| graph.txn(it)));
        let scheduler = Scheduler::new(&graph, &by_node).map_err(txns)?;
        let mut schedule = scheduler.run(hints[0]);
        for other in 1..hints.len() {
            let guess = (schedule.errors > 0).then(|| scheduler.run(hints[other]));
            if let Some(better) = guess.filter(|guess| guess.errors < schedule.errors) {
                schedule = better;
                hints.swap(0, other);
            }
        }
        hints.truncate(2);
        if schedule.errors == 0 && history.candidates.is_empty() {
            return Ok(Solution::Holds);
        }
        if schedule.errors == 0 || rounds == 0 || budget.is_expired() {
            break schedule;
        }
        let forced = prune::forced_edges(&graph, &schedule.order)?;
        if forced.len() <= graph.edges.len() / WORTHWHILE_SHARE {
            break schedule;
        }
        graph.edges.extend(forced);
        rounds -= 1;
    };
    let mut sat = Sat::new(Dag::new(&schedule.order, &graph.edges));
    let overlaps = Overlaps::new(&graph, &by_node, &sat.dag);
    let mut axioms = Axioms::new(&graph, overlaps, &sat, budget);
    let answer = sat.solve(&mut axioms, max_conflicts, budget);
    Ok(match answer {
        Answer::Satisfied => Solution::Holds,
        Answer::Unsatisfiable => Solution::Refuted {
            near: axioms.focus(),
            conflicts: sat.conflicts,
        },
        Answer::GaveUp => Solution::GaveUp,
        Answer::OutOfMemory => Solution::OutOfMemory,
    })
}
