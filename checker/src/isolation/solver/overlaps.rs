//! Finds the chains of a key that overlap in the current order, looking only where nodes moved.

use super::super::groups::Groups;
use super::super::origins::INITIAL;
use super::dag::Dag;
use super::polygraph::{Chain, Polygraph};
use super::sat::{Literal, Sat};

pub struct Overlaps<'a> {
    graph: &'a Polygraph<'a>,
    by_node: &'a Groups<(u32, u32)>,
    /// Each key's chains in the order of their first commits, with the position that each had then.
    /// A key's part is where its chains are in the polygraph.
    sorted: Vec<((i64, u32), u32)>,
    places: Vec<u32>,
    /// The chains to compare with their neighbours. Taking the newest keeps the search in one spot.
    suspects: Vec<u32>,
    /// The transactions of the last overlap.
    pub last: Vec<u32>,
}

impl<'a> Overlaps<'a> {
    pub fn new(
        graph: &'a Polygraph<'a>,
        by_node: &'a Groups<(u32, u32)>,
        dag: &Dag,
    ) -> Overlaps<'a> {
        let chains = (0..).zip(graph.chains.items());
        let mut sorted = Vec::from_iter(chains.map(|(id, chain)| (dag.position(chain.first), id)));
        for range in (0..graph.chains.count()).map(|key| graph.chains.range(key)) {
            sorted[range.start as usize..range.end as usize].sort_unstable();
        }
        let mut places = vec![0; sorted.len()];
        (0..)
            .zip(&sorted)
            .for_each(|(place, (_, id))| places[*id as usize] = place);
        let mut overlaps = Overlaps {
            graph,
            by_node,
            sorted,
            places,
            suspects: Vec::new(),
            last: Vec::new(),
        };
        let mut suspects = overlaps.sorted.clone();
        suspects.retain(|(_, id)| overlaps.overlap(*id, dag).is_some());
        suspects.sort_unstable();
        overlaps.suspects = suspects.into_iter().rev().map(|(_, id)| id).collect();
        overlaps
    }

    fn chain(&self, id: u32) -> &'a Chain {
        &self.graph.chains.items()[id as usize]
    }

    /// The place of the chain before or after the one at a place, if that has the same key.
    fn beside(&self, place: u32, key: u32, offset: i32) -> Option<u32> {
        let other = place.checked_add_signed(offset)?;
        self.graph
            .chains
            .range(key)
            .contains(&other)
            .then_some(other)
    }

    fn overlap(&self, id: u32, dag: &Dag) -> Option<[&'a Chain; 2]> {
        let (chain, place) = (self.chain(id), self.places[id as usize]);
        let beside = |offset| {
            Some(self.chain(self.sorted[self.beside(place, chain.key, offset)? as usize].1))
        };
        let pairs = [
            beside(-1).map(|it| [it, chain]),
            beside(1).map(|it| [chain, it]),
        ];
        let holds = |(from, to): (u32, u32)| dag.is_before(from, to);
        pairs
            .into_iter()
            .flatten()
            .find(|[a, b]| !a.before(b).into_iter().all(holds))
    }

    fn follow_moves(&mut self, dag: &mut Dag) {
        for node in std::mem::take(&mut dag.moved) {
            for &(_, id) in self.by_node.of(node) {
                if self.chain(id).first == node {
                    self.reposition(id, dag.position(node));
                }
                self.suspects.push(id);
            }
        }
    }

    fn reposition(&mut self, id: u32, position: (i64, u32)) {
        let (key, mut place) = (self.chain(id).key, self.places[id as usize]);
        let offset = if position > self.sorted[place as usize].0 {
            1
        } else {
            -1
        };
        let old = place;
        while let Some(other) = self.beside(place, key, offset)
            && (self.sorted[other as usize].0 < position) == (offset == 1)
        {
            self.sorted[place as usize] = self.sorted[other as usize];
            self.places[self.sorted[place as usize].1 as usize] = place;
            place = other;
        }
        (self.sorted[place as usize], self.places[id as usize]) = ((position, id), place);
        // The two that it left are neighbours now.
        self.suspects
            .extend((place != old).then(|| self.sorted[old as usize].1));
    }

    /// That one of two overlapping chains comes before the other.
    pub fn broken_clause(&mut self, sat: &mut Sat) -> Option<Vec<Literal>> {
        self.follow_moves(&mut sat.dag);
        let [a, b] = loop {
            match self.overlap(*self.suspects.last()?, &sat.dag) {
                Some(pair) => break pair,
                None => self.suspects.pop(),
            };
        };
        self.last = self.graph.txns_at([a, b]);
        let lacking = [a.before(b), b.before(a)].map(|edges| {
            edges
                .into_iter()
                .find(|(from, to)| !sat.dag.is_before(*from, *to))
        });
        Some(
            lacking
                .into_iter()
                .flatten()
                .map(|(from, to)| sat.before(from, to))
                .collect(),
        )
    }

    /// The last transaction to commit a write of the key before a node. No chains may overlap.
    pub fn latest_writer(&self, key: u32, node: u32, dag: &Dag) -> u32 {
        let range = self.graph.chains.range(key);
        let sorted = &self.sorted[range.start as usize..range.end as usize];
        let begun = sorted.partition_point(|(position, _)| *position < dag.position(node));
        sorted[..begun].last().map_or(INITIAL, |(_, id)| {
            let writers = &self.graph.writers[self.chain(*id).writers()];
            writers[writers.partition_point(|txn| dag.is_before(self.graph.commit(*txn), node)) - 1]
        })
    }
}
