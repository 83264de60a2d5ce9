//! What keeps a node from going next in a schedule that is being guessed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::super::groups::Groups;
use super::super::origins::INITIAL;
use super::super::sub_history::Source;
use super::polygraph::{Chain, Polygraph};

/// Nodes, the one with the lowest number beside it first.
pub type Queue = BinaryHeap<Reverse<(i64, u32)>>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Obstacle {
    /// A key has two: one from a chain's first commit to its end, and one from its start to its
    /// last commit.
    Lock(u32),
    /// A read's key does not hold its value, which these candidates wrote.
    Value(u32),
    /// The guess is that this node comes first. Passing it is no error.
    Turn(u32),
}

pub struct Obstacles<'a> {
    graph: &'a Polygraph<'a>,
    by_node: &'a Groups<(u32, u32)>,
    /// By chain, the node that it waits its turn behind. Empty if there are no turns.
    turns: Vec<Option<u32>>,
    /// By transaction, the lists of candidates that it is in.
    lists: Groups<(u32, u32)>,
    holders: Vec<u32>,
    latest_writers: Vec<u32>,
    pub is_scheduled: Vec<bool>,
    waiting: FxHashMap<Obstacle, Queue>,
}

impl<'a> Obstacles<'a> {
    pub fn new(
        graph: &'a Polygraph<'a>,
        by_node: &'a Groups<(u32, u32)>,
        turns: Vec<Option<u32>>,
    ) -> Obstacles<'a> {
        let history = graph.history;
        let lists = (0..).zip(&history.candidates);
        let lists = lists.flat_map(|(list, txns)| txns.iter().map(move |txn| (*txn, list)));
        let lists = lists.filter(|(txn, _)| *txn != INITIAL);
        Obstacles {
            graph,
            by_node,
            turns,
            lists: Groups::of_each(history.members.len(), lists, |(txn, _)| *txn),
            holders: vec![0; 2 * history.key_count],
            latest_writers: vec![INITIAL; history.key_count],
            is_scheduled: vec![false; graph.nodes as usize],
            waiting: FxHashMap::default(),
        }
    }

    pub fn chains(&self, node: u32) -> impl Iterator<Item = (u32, &'a Chain)> + use<'a> {
        let chains = self.graph.chains.items();
        (self.by_node.of(node).iter()).map(|(_, id)| (*id, &chains[*id as usize]))
    }

    /// The locks that a node takes, or those that it gives back.
    fn locks(&self, node: u32, takes: bool) -> impl Iterator<Item = u32> + use<'a> {
        self.chains(node).flat_map(move |(_, chain)| {
            let (for_readers, for_writers) = match takes {
                true => (chain.first, chain.start),
                false => (chain.end, chain.last),
            };
            let is_for_writers = chain.start != chain.first && node == for_writers;
            let first = (node == for_readers).then_some(2 * chain.key);
            first
                .into_iter()
                .chain(is_for_writers.then_some(2 * chain.key + 1))
        })
    }

    /// The transaction whose start or commit a node is, where values repeat.
    fn txn_with_values(&self, node: u32, of: impl Fn(u32) -> u32) -> Option<u32> {
        let has_values = !self.graph.history.candidates.is_empty();
        self.graph
            .txn(node)
            .filter(|txn| has_values && of(*txn) == node)
    }

    /// What would make the schedule wrong if the node went now.
    pub fn error(&self, node: u32) -> Option<Obstacle> {
        let (graph, history) = (self.graph, self.graph.history);
        let mut locks = self.locks(node, true);
        let held = locks.find(|lock| self.holders[*lock as usize] > 0);
        held.map(Obstacle::Lock).or_else(|| {
            let reader = self.txn_with_values(node, |txn| graph.start(txn))?;
            history
                .reads
                .of(reader)
                .iter()
                .find_map(|read| match read.source {
                    Source::OneOf(list) if graph.needs_latest(reader, read.key) => {
                        let latest = &self.latest_writers[read.key as usize];
                        let found = history.candidates[list as usize].binary_search(latest);
                        found.is_err().then_some(Obstacle::Value(list))
                    }
                    _ => None,
                })
        })
    }

    pub fn turn(&self, node: u32) -> Option<Obstacle> {
        let begun = self.chains(node).filter(|(_, chain)| chain.start == node);
        let mut ahead = begun.filter_map(|(id, _)| *self.turns.get(id as usize)?);
        ahead
            .find(|it| !self.is_scheduled[*it as usize])
            .map(Obstacle::Turn)
    }

    pub fn wait(&mut self, obstacle: Obstacle, entry: Reverse<(i64, u32)>) {
        self.waiting.entry(obstacle).or_default().push(entry);
    }

    /// Lets a node go, and moves those that waited for that to `ready`.
    pub fn schedule(&mut self, node: u32, ready: &mut Queue) {
        let graph = self.graph;
        self.is_scheduled[node as usize] = true;
        (self.locks(node, true)).for_each(|lock| self.holders[lock as usize] += 1);
        (self.locks(node, false)).for_each(|lock| self.holders[lock as usize] -= 1);
        self.offer_locks(node, false, ready);
        ready.extend(
            self.waiting
                .remove(&Obstacle::Turn(node))
                .into_iter()
                .flatten(),
        );
        if let Some(writer) = self.txn_with_values(node, |txn| graph.commit(txn)) {
            let keys = graph.history.writes.of(writer).iter();
            keys.for_each(|key| self.latest_writers[*key as usize] = writer);
            for (_, list) in self.lists.of(writer) {
                ready.extend(
                    self.waiting
                        .remove(&Obstacle::Value(*list))
                        .into_iter()
                        .flatten(),
                );
            }
        }
    }

    /// Offers each free lock that a node takes, or gives back, to the first that waits for it.
    pub fn offer_locks(&mut self, node: u32, takes: bool, ready: &mut Queue) {
        for lock in self
            .locks(node, takes)
            .filter(|lock| self.holders[*lock as usize] == 0)
        {
            let waiting = self.waiting.get_mut(&Obstacle::Lock(lock));
            ready.extend(waiting.and_then(Queue::pop));
        }
    }
}
