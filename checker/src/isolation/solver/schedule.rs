//! A first guess at a schedule, made in one pass that never goes back.
//!
//! It follows the edges, and keeps a writer waiting while the key's current version has readers to
//! come. A node that has waited too long goes anyway, and the search mends that later.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::super::groups::Groups;
use super::obstacles::{Obstacles, Queue};
use super::polygraph::Polygraph;

/// How many later writers may pass one that waits. If all could, the schedule would be far from any
/// right one wherever it has gone wrong once.
const MAX_OVERTAKING: usize = 16;

/// What suggests when a transaction ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// The writers of each key commit in the order in which they completed.
    CommitOrder,
    /// When it completed, though others may go first.
    Completion,
    /// How far through its session it is, for histories whose times say nothing.
    Progress,
}

pub struct Schedule {
    /// Every node, with all edges leading forward.
    pub order: Vec<u32>,
    /// How many nodes went while they should have waited.
    pub errors: usize,
}

pub struct Scheduler<'a> {
    graph: &'a Polygraph<'a>,
    chains: &'a Groups<(u32, u32)>,
    successors: Groups<(u32, u32)>,
    predecessors: Vec<u32>,
    sorted: Vec<u32>,
}

impl<'a> Scheduler<'a> {
    /// An error has the nodes of a cycle.
    pub fn new(
        graph: &'a Polygraph<'a>,
        chains: &'a Groups<(u32, u32)>,
    ) -> Result<Scheduler<'a>, Vec<u32>> {
        let successors = Groups::new(graph.nodes as usize, &graph.edges, |(from, _)| *from);
        let mut predecessors = vec![0u32; graph.nodes as usize];
        (graph.edges.iter()).for_each(|(_, to)| predecessors[*to as usize] += 1);
        let mut unsorted = predecessors.clone();
        let mut sorted =
            Vec::from_iter((0..graph.nodes).filter(|node| unsorted[*node as usize] == 0));
        let mut done = 0;
        while let Some(&node) = sorted.get(done) {
            done += 1;
            for (_, next) in successors.of(node) {
                unsorted[*next as usize] -= 1;
                sorted.extend((unsorted[*next as usize] == 0).then_some(*next));
            }
        }
        match sorted.len() == unsorted.len() {
            false => Err(cycle(&graph.edges, &unsorted)),
            true => Ok(Scheduler {
                graph,
                chains,
                successors,
                predecessors,
                sorted,
            }),
        }
    }

    /// By node, the time by which it or something that follows it had ended.
    fn deadlines(&self, hint: Hint) -> Vec<i64> {
        let (graph, history) = (self.graph, self.graph.history);
        let mut due = vec![i64::MAX; graph.nodes as usize];
        for session in &history.sessions {
            for (place, txn) in (1..).zip(session) {
                due[graph.commit(*txn) as usize] = match hint {
                    Hint::CommitOrder | Hint::Completion => history.op(*txn).latest(),
                    Hint::Progress => (place << 32) / session.len() as i64,
                };
            }
        }
        for &node in self.sorted.iter().rev() {
            for (_, next) in self.successors.of(node) {
                due[node as usize] = due[node as usize].min(due[*next as usize]);
            }
        }
        due
    }

    /// By chain, the last commit of the one that is due before it.
    fn turns(&self, due: &[i64]) -> Vec<Option<u32>> {
        let chains = &self.graph.chains;
        let mut turns = vec![None; chains.items().len()];
        for key in 0..chains.count() {
            let mut sorted = Vec::from_iter(chains.range(key).zip(chains.of(key)));
            sorted.sort_by_key(|(_, chain)| due[chain.first as usize]);
            (sorted.windows(2)).for_each(|pair| turns[pair[1].0 as usize] = Some(pair[0].1.last));
        }
        turns
    }

    /// The nodes that can spoil nothing, and so go as soon as they may.
    fn harmless(&self, obstacles: &Obstacles<'_>, hint: Hint) -> Vec<bool> {
        let (graph, history) = (self.graph, self.graph.history);
        let is_harmless = |node: u32| match graph.txn(node) {
            Some(txn) if hint == Hint::CommitOrder && node != graph.commit(txn) => true,
            Some(txn) if !history.candidates.is_empty() => {
                history.writes.of(txn).is_empty() && graph.chains.count() > 0
            }
            _ => (obstacles.chains(node))
                .all(|(_, it)| node == it.end || (node != it.start && node != it.first)),
        };
        (0..graph.nodes).map(is_harmless).collect()
    }

    pub fn run(&self, hint: Hint) -> Schedule {
        let due = self.deadlines(hint);
        let turns = if hint == Hint::CommitOrder {
            self.turns(&due)
        } else {
            Vec::new()
        };
        let mut obstacles = Obstacles::new(self.graph, self.chains, turns);
        let is_harmless = self.harmless(&obstacles, hint);
        let entry = |node: u32| match is_harmless[node as usize] {
            true => Reverse((i64::MIN, node)),
            false => Reverse((due[node as usize], node)),
        };
        let mut unscheduled = self.predecessors.clone();
        let free = (0..self.graph.nodes).filter(|node| unscheduled[*node as usize] == 0);
        let (mut ready, mut blocked): (Queue, Queue) = (free.map(entry).collect(), Queue::new());
        let mut was_blocked = vec![false; unscheduled.len()];
        let (mut order, mut errors) = (Vec::with_capacity(unscheduled.len()), 0);
        // For each of the last writers to go, when it was due.
        let mut recent = VecDeque::new();
        loop {
            while blocked
                .peek()
                .is_some_and(|it| obstacles.is_scheduled[it.0.1 as usize])
            {
                blocked.pop();
            }
            let is_overtaken = |oldest: &Reverse<(i64, u32)>| {
                recent.len() == MAX_OVERTAKING && recent.iter().all(|due| *due > oldest.0.0)
            };
            let is_forced = ready
                .peek()
                .is_none_or(|next| next.0.0 > i64::MIN && blocked.peek().is_some_and(is_overtaken));
            let Some(Reverse((_, node))) = if is_forced { &mut blocked } else { &mut ready }.pop()
            else {
                return Schedule { order, errors };
            };
            if obstacles.is_scheduled[node as usize] {
                obstacles.offer_locks(node, true, &mut ready);
                continue;
            }
            let error = obstacles.error(node);
            if let Some(obstacle) = obstacles.turn(node).or(error).filter(|_| !is_forced) {
                obstacles.wait(obstacle, entry(node));
                obstacles.offer_locks(node, true, &mut ready);
                if !std::mem::replace(&mut was_blocked[node as usize], true) {
                    blocked.push(Reverse((due[node as usize], node)));
                }
                continue;
            }
            errors += usize::from(error.is_some());
            obstacles.schedule(node, &mut ready);
            order.push(node);
            if !is_harmless[node as usize] && !is_forced {
                recent.truncate(MAX_OVERTAKING - 1);
                recent.push_front(due[node as usize]);
            }
            for (_, next) in self.successors.of(node) {
                unscheduled[*next as usize] -= 1;
                ready.extend((unscheduled[*next as usize] == 0).then(|| entry(*next)));
            }
        }
    }
}

/// Every node that could not be sorted follows another such, so going back must come round.
fn cycle(edges: &[(u32, u32)], unsorted: &[u32]) -> Vec<u32> {
    let mut back = vec![0; unsorted.len()];
    let mut node = 0;
    for &(from, to) in edges
        .iter()
        .filter(|(from, _)| unsorted[*from as usize] > 0)
    {
        (back[to as usize], node) = (from, to);
    }
    (0..unsorted.len()).for_each(|_| node = back[node as usize]);
    let others =
        std::iter::successors(Some(back[node as usize]), |node| Some(back[*node as usize]));
    others
        .take_while(|other| *other != node)
        .chain([node])
        .collect()
}
