//! What a level asks of the current order, as clauses for the search.

use rustc_hash::FxHashSet;

use super::super::level::Base;
use super::super::origins::INITIAL;
use super::super::sub_history::{Read, Source};
use super::super::weak::Sorting;
use super::overlaps::Overlaps;
use super::polygraph::Polygraph;
use super::sat::{Literal, Sat, Theory};
use super::sources::Sources;
use crate::Budget;

/// Mending one read tends to break those just before it, so the round steps back this far.
const READERS_REVISITED: usize = 32;

/// A transaction that a reader must have seen.
struct Visible {
    txn: u32,
    /// The first of the reader's reads that it bears on.
    from_read: u32,
    /// The place in the list of the one that saw it, and the read by which that did.
    seen_by: usize,
    read: Option<u32>,
}

pub struct Axioms<'a> {
    graph: &'a Polygraph<'a>,
    budget: &'a Budget,
    overlaps: Overlaps<'a>,
    sources: Sources<'a>,
    sorting: Sorting<'a>,
    /// Those whose reads the chains do not settle. They are visited round and round.
    readers: Vec<u32>,
    next_reader: usize,
    last_reader: Option<u32>,
}

impl Theory for Axioms<'_> {
    fn broken_clause(&mut self, sat: &mut Sat) -> Option<Vec<Literal>> {
        if let Some(clause) = self.overlaps.broken_clause(sat) {
            return Some(clause);
        }
        let count = self.readers.len();
        for place in (self.next_reader..count).chain(0..self.next_reader) {
            let reader = self.readers[place];
            let clause = (self.broken_by_source(reader, sat))
                .or_else(|| self.broken_by_visibility(reader, sat));
            if clause.is_some() || self.budget.is_expired() {
                self.next_reader = place.saturating_sub(READERS_REVISITED);
                self.last_reader = Some(reader);
                return clause;
            }
        }
        None
    }
}

impl<'a> Axioms<'a> {
    /// Once the budget has expired, it may find no clause although one is broken.
    pub fn new(
        graph: &'a Polygraph<'a>,
        overlaps: Overlaps<'a>,
        sat: &Sat,
        budget: &'a Budget,
    ) -> Axioms<'a> {
        let history = graph.history;
        let is_open = |read: &Read| has_visibility(graph) || history.writer(read).is_none();
        let has_open = |txn: &u32| history.reads.of(*txn).iter().any(is_open);
        let mut readers = Vec::from_iter((0..history.len()).filter(has_open));
        readers.sort_unstable_by_key(|txn| sat.dag.position(graph.start(*txn)));
        Axioms {
            graph,
            budget,
            overlaps,
            sources: Sources::new(graph),
            sorting: Sorting::new(history, graph.level.order),
            readers,
            next_reader: 0,
            last_reader: None,
        }
    }

    /// The transactions that the search was last concerned with.
    pub fn focus(self) -> Vec<u32> {
        self.overlaps
            .last
            .into_iter()
            .chain(self.last_reader)
            .collect()
    }

    /// The writer that a read has for now: the one chosen, or else the nearest before it.
    fn writer(&self, place: u32, reader: u32, sat: &Sat) -> Option<u32> {
        let history = self.graph.history;
        let known = history.writer(&history.reads.items()[place as usize]);
        known
            .or_else(|| Some(self.sources.chosen(place, sat)?.0))
            .or_else(|| {
                let candidates = self.sources.candidates(place).iter().copied();
                let earlier = candidates.filter(|it| self.sources.is_before(*it, reader, &sat.dag));
                earlier
                    .min_by_key(|it| (*it == INITIAL, self.sources.distance(*it, reader, &sat.dag)))
            })
    }

    fn broken_by_source(&mut self, reader: u32, sat: &mut Sat) -> Option<Vec<Literal>> {
        let (graph, reads) = (self.graph, &self.graph.history.reads);
        for (place, read) in reads.range(reader).zip(reads.of(reader)) {
            if !matches!(read.source, Source::OneOf(_)) {
                continue;
            }
            if !graph.needs_latest(reader, read.key) {
                let writer = self.writer(place, reader, sat);
                match writer.is_some_and(|it| self.sources.is_before(it, reader, &sat.dag)) {
                    true => continue,
                    false => return self.sources.broken_clause(place, reader, sat),
                }
            }
            let latest = self
                .overlaps
                .latest_writer(read.key, graph.start(reader), &sat.dag);
            if self
                .sources
                .candidates(place)
                .binary_search(&latest)
                .is_ok()
            {
                continue;
            }
            return self.sources.broken_clause(place, reader, sat).or_else(|| {
                let (writer, choice) = self.sources.chosen(place, sat)?;
                let mut clause = vec![
                    !choice,
                    sat.before(graph.start(reader), graph.commit(latest)),
                ];
                if writer != INITIAL {
                    clause.push(sat.before(graph.commit(latest), graph.commit(writer)));
                }
                Some(clause)
            });
        }
        None
    }

    /// That a writer which the reader has seen comes before the writer of its read.
    fn broken_by_visibility(&mut self, reader: u32, sat: &mut Sat) -> Option<Vec<Literal>> {
        let history = self.graph.history;
        if !has_visibility(self.graph) {
            return None;
        }
        let visible = self.visible(reader, sat);
        for (place, read) in history.reads.range(reader).zip(history.reads.of(reader)) {
            let writer = self.writer(place, reader, sat)?;
            let is_newer = |it: &Visible| {
                it.from_read <= place
                    && history.wrote(it.txn, read.key)
                    && (writer == INITIAL || sat.dag.is_before(writer, it.txn))
            };
            let Some(newer) = (1..visible.len()).find(|at| is_newer(&visible[*at])) else {
                continue;
            };
            let path = std::iter::successors(Some(newer), |at| Some(visible[*at].seen_by));
            let path = path
                .take_while(|at| *at > 0)
                .filter_map(|at| visible[at].read);
            let mut clause = Vec::new();
            for read in [place].into_iter().chain(path) {
                if history
                    .writer(&history.reads.items()[read as usize])
                    .is_none()
                {
                    let Some((_, choice)) = self.sources.chosen(read, sat) else {
                        return self
                            .sources
                            .broken_clause(read, history.reads.group_at(read), sat);
                    };
                    clause.extend(Some(!choice).filter(|it| !clause.contains(it)));
                }
            }
            clause.extend((writer != INITIAL).then(|| sat.before(visible[newer].txn, writer)));
            return Some(clause);
        }
        None
    }

    /// The reader comes first.
    fn visible(&self, reader: u32, sat: &Sat) -> Vec<Visible> {
        let (history, base) = (self.graph.history, self.graph.level.base);
        let seen = |txn, from_read, seen_by, read| Visible {
            txn,
            from_read,
            seen_by,
            read,
        };
        let mut visible = vec![seen(reader, 0, 0, None)];
        let mut known = FxHashSet::from_iter([reader, INITIAL]);
        for at in 0.. {
            let Some(&Visible { txn, read, .. }) = visible.get(at) else {
                break;
            };
            let in_session = base == Base::Causal || (base == Base::Atomic && read.is_none());
            let previous =
                self.sorting.previous[txn as usize].filter(|it| in_session && known.insert(*it));
            visible.extend(previous.map(|previous| seen(previous, 0, at, None)));
            if base == Base::Atomic && previous.is_some() {
                // The whole session goes in before the writers, which may be in it but lead no further.
                continue;
            }
            let (txn, at) = if base == Base::Causal {
                (txn, at)
            } else {
                (reader, 0)
            };
            for place in history.reads.range(txn) {
                let writer = self
                    .writer(place, txn, sat)
                    .filter(|writer| known.insert(*writer));
                let from_read = if base == Base::Monotonic {
                    place + 1
                } else {
                    0
                };
                visible.extend(writer.map(|writer| seen(writer, from_read, at, Some(place))));
            }
            if base != Base::Causal {
                break;
            }
        }
        visible
    }
}

/// Without a choice of writers, [`super::super::weak`] has decided these levels already.
fn has_visibility(graph: &Polygraph<'_>) -> bool {
    matches!(
        graph.level.base,
        Base::Monotonic | Base::Atomic | Base::Causal
    )
}
