//! The levels from read committed to causal consistency, decided without a search.
//!
//! Each says which transactions a read must have seen. Any of those that wrote its key must then
//! have committed before the write that it returned, and the level holds if that leaves no cycle.
//! The axioms are those of Biswas and Enea, "On the Complexity of Checking Transactional
//! Consistency" (2019). Møldrup and Pavlogiannis's AWDIT showed which few edges are enough.

mod atomicity;
mod causality;
mod sorting;

use super::cycles::{Cycle, short_cycles};
use super::graph::{Kind, Link, Links};
use super::groups::Groups;
use super::level::{Base, Level, Order};
use super::origins::INITIAL;
use super::sub_history::SubHistory;
use crate::Budget;
pub use sorting::Sorting;

/// In a link's `to_step`, it marks a `ww` or `rw` edge that a read forces.
pub const FORCED: u32 = u32::MAX;

/// A writer that a read must have seen, and that is not the one whose write it returned.
#[derive(Clone, Copy, Debug)]
struct Overwritten {
    seen: u32,
    /// Perhaps [`INITIAL`].
    writer: u32,
    /// Its place among all reads.
    read: u32,
}

/// A cycle, if the level does not hold. Reads with several candidates are left out, and so is real
/// time. The answer means nothing once the budget has expired.
///
/// A link's `from_step` is the place of its read among all reads, or the key of a list's `ww` edge.
pub fn find_cycle(history: &SubHistory<'_>, level: Level, budget: &Budget) -> Option<Cycle> {
    let sorting = Sorting::new(history, level.order);
    let overwritten = match level.base {
        Base::Monotonic | Base::Atomic => atomicity::overwritten(history, level, budget),
        Base::Causal => match sorting.sort(&Groups::default()) {
            (order, true) => causality::overwritten(&sorting, &order, budget),
            (_, false) => Vec::new(),
        },
        _ => Vec::new(),
    };
    if overwritten.iter().all(|it| it.writer != INITIAL) {
        let mut edges = Vec::from_iter(overwritten.iter().map(|it| (it.seen, it.writer)));
        history.each_append_edge(|from, to, _| edges.push((from, to)));
        let edges = Groups::new(history.members.len(), &edges, |(_, to)| *to);
        if sorting.sort(&edges).1 {
            return None;
        }
    }
    shortest_cycle(history, level, &overwritten, budget)
}

/// The transactions of a cycle, and those whose reads force its edges.
pub fn involved(history: &SubHistory<'_>, cycle: &Cycle) -> Vec<u32> {
    let forced = cycle.0.iter().filter(|link| link.to_step == FORCED);
    let readers = forced.map(|link| history.reads.group_at(link.from_step));
    cycle
        .0
        .iter()
        .map(|link| link.from)
        .chain(readers)
        .collect()
}

fn shortest_cycle(
    history: &SubHistory<'_>,
    level: Level,
    overwritten: &[Overwritten],
    budget: &Budget,
) -> Option<Cycle> {
    let mut links = Links::new(history.len());
    let link = |kind, from, to, from_step, to_step| Link {
        from_step,
        to_step,
        ..Link::new(kind, Order::Any, from, to)
    };
    history.each_edge(level.order, |kind, from, to, cause| {
        links.push(link(kind, from, to, cause, cause));
    });
    for it in overwritten {
        links.push(match it.writer {
            INITIAL => link(
                Kind::Rw,
                history.reads.group_at(it.read),
                it.seen,
                it.read,
                FORCED,
            ),
            writer => link(Kind::Ww, it.seen, writer, it.read, FORCED),
        });
    }
    let graph = links.into_graph();
    let cycles = short_cycles(graph.view(Base::Serial.with(Order::Any)), budget);
    cycles.into_iter().next()
}
