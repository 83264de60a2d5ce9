//! The choice of a writer for each read of a value that several wrote.

use rustc_hash::FxHashMap;

use super::super::origins::INITIAL;
use super::super::sub_history::Source;
use super::dag::Dag;
use super::polygraph::Polygraph;
use super::sat::{Literal, Sat};

/// A value may have thousands of writers, so a read is offered the nearest few, and then twice as
/// many each time that none will do.
const FIRST_OFFER: usize = 4;

struct Offer {
    writers: Vec<(u32, Literal)>,
    /// That the writer is in a later offer. The last offer has none.
    later: Option<Literal>,
}

pub struct Sources<'a> {
    graph: &'a Polygraph<'a>,
    /// By the read's place among all reads.
    offers: FxHashMap<u32, Vec<Offer>>,
}

impl<'a> Sources<'a> {
    pub fn new(graph: &'a Polygraph<'a>) -> Sources<'a> {
        let offers = FxHashMap::default();
        Sources { graph, offers }
    }

    /// Rising, and perhaps with the reader among them. Empty if the read has just one writer.
    pub fn candidates(&self, read: u32) -> &'a [u32] {
        let history = self.graph.history;
        match history.reads.items()[read as usize].source {
            Source::OneOf(list) => &history.candidates[list as usize],
            _ => &[],
        }
    }

    pub fn chosen(&self, read: u32, sat: &Sat) -> Option<(u32, Literal)> {
        let mut offered = self
            .offers
            .get(&read)?
            .iter()
            .flat_map(|offer| &offer.writers);
        offered.find(|(_, literal)| sat.is_true(*literal)).copied()
    }

    pub fn is_before(&self, writer: u32, reader: u32, dag: &Dag) -> bool {
        writer == INITIAL || dag.is_before(self.graph.commit(writer), self.graph.start(reader))
    }

    /// How far a writer is from a reader in the current order.
    pub fn distance(&self, writer: u32, reader: u32, dag: &Dag) -> u64 {
        let label = |node| dag.position(node).0;
        let written = if writer == INITIAL {
            0
        } else {
            label(self.graph.commit(writer))
        };
        written.abs_diff(label(self.graph.start(reader)))
    }

    /// That the read has a writer and comes after it, unless one is chosen and that is so.
    pub fn broken_clause(&mut self, read: u32, reader: u32, sat: &mut Sat) -> Option<Vec<Literal>> {
        match self.chosen(read, sat) {
            Some((writer, _)) if self.is_before(writer, reader, &sat.dag) => None,
            Some((writer, choice)) => {
                let edge = sat.before(self.graph.commit(writer), self.graph.start(reader));
                Some(vec![!choice, edge])
            }
            None => Some(self.offer(read, reader, sat)),
        }
    }

    fn offer(&mut self, read: u32, reader: u32, sat: &mut Sat) -> Vec<Literal> {
        let mut offers = self.offers.remove(&read).unwrap_or_default();
        let is_passed = |offer: &&Offer| offer.later.is_some_and(|later| sat.is_true(later));
        let passed = offers.iter().take_while(is_passed).count();
        if passed == offers.len() {
            let earlier = offers.iter().flat_map(|offer| &offer.writers);
            let mut offered = Vec::from_iter(earlier.map(|(writer, _)| *writer).chain([reader]));
            offered.sort_unstable();
            let mut left = self.candidates(read).to_vec();
            left.retain(|writer| offered.binary_search(writer).is_err());
            let size = FIRST_OFFER << passed;
            let later = (left.len() > size).then(|| {
                left.select_nth_unstable_by_key(size, |it| self.distance(*it, reader, &sat.dag));
                sat.choice()
            });
            let writers = left
                .into_iter()
                .take(size)
                .map(|it| (it, sat.choice()))
                .collect();
            offers.push(Offer { writers, later });
        }
        let mut writers = offers[passed].writers.clone();
        writers.sort_by_key(|(writer, _)| self.distance(*writer, reader, &sat.dag));
        let mut clause = Vec::from_iter(writers.into_iter().map(|(_, literal)| literal));
        clause.extend(offers[passed].later);
        clause.extend(
            offers[..passed]
                .last()
                .and_then(|offer| offer.later)
                .map(|it| !it),
        );
        self.offers.insert(read, offers);
        clause
    }
}
