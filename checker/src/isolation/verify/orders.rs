//! Whether a closed witness has an order that keeps a level, by plain case analysis on the
//! definitions. It learns nothing and guesses nothing, which a few transactions can afford.

use rustc_hash::FxHashSet;

use super::super::level::Base;
use super::closed::{Member, Writer};
use crate::Budget;

/// Past this the answer is left open. It takes some ten seconds.
const MAX_WORK: usize = 4_000_000_000;
/// Each open case holds a table that is square in the transactions, and a frame of the stack.
pub const MAX_MEMBERS: usize = 1_000;
const MAX_DEPTH: usize = 200;

/// That one event comes before another. A member's start is twice its number, and its commit next.
type Before = (usize, usize);

/// What is known, and the pairs of which one must hold and neither is known to.
type State = (Known, Vec<[Before; 2]>);

/// By member and read, the writer if one has been chosen.
type Chosen = Vec<Vec<Option<Writer>>>;

fn start(member: usize) -> usize {
    2 * member
}

fn commit(member: usize) -> usize {
    2 * member + 1
}

/// For each event, a bit for every event that is known to follow it, and for itself.
#[derive(Clone)]
struct Known(Vec<Vec<u64>>);

impl Known {
    fn has(&self, (first, second): Before) -> bool {
        self.0[first][second / 64] >> (second % 64) & 1 == 1
    }

    /// Whether it can hold too.
    fn add(&mut self, (first, second): Before) -> bool {
        if self.has((second, first)) {
            return false;
        }
        let later = self.0[second].clone();
        for event in 0..self.0.len() {
            if self.has((event, first)) && !self.has((event, second)) {
                (self.0[event].iter_mut().zip(&later)).for_each(|(own, other)| *own |= other);
            }
        }
        true
    }
}

struct Cases<'a> {
    members: &'a [Member],
    base: Base,
    work: usize,
    budget: &'a Budget,
}

/// `None` if there were too many cases to try.
pub fn is_possible(members: &[Member], base: Base, budget: &Budget) -> Option<bool> {
    let only_writer = |writers: &[Writer]| writers.first().copied().filter(|_| writers.len() == 1);
    let reads = |member: &Member| {
        member
            .reads
            .iter()
            .map(|it| only_writer(&it.writers))
            .collect()
    };
    let mut cases = Cases {
        members,
        base,
        work: 0,
        budget,
    };
    cases.try_writers(members.iter().map(reads).collect(), 0)
}

impl Cases<'_> {
    fn spend(&mut self, work: usize, depth: usize) -> Option<()> {
        self.work += work;
        (self.work < MAX_WORK && depth < MAX_DEPTH && !self.budget.is_expired()).then_some(())
    }

    /// The read with the fewest writers that are not refuted at once is chosen for first.
    fn try_writers(&mut self, chosen: Chosen, depth: usize) -> Option<bool> {
        let mut fewest: Option<Vec<Chosen>> = None;
        for (reader, member) in self.members.iter().enumerate() {
            let reads = member.reads.iter().enumerate();
            for (place, read) in reads.filter(|(place, _)| chosen[reader][*place].is_none()) {
                let mut cases = Vec::new();
                for writer in &read.writers {
                    let mut case = chosen.clone();
                    case[reader][place] = Some(*writer);
                    cases.extend(self.consequences(&case, depth)?.map(|_| case));
                }
                fewest = fewest.filter(|it| it.len() <= cases.len()).or(Some(cases));
            }
        }
        let Some(cases) = fewest else {
            return match self.consequences(&chosen, depth)? {
                Some((known, either)) => self.try_orders(known, either, depth),
                None => Some(false),
            };
        };
        for case in cases {
            if self.try_writers(case, depth + 1)? {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Of each pair in `either`, one must hold. A pair with a side that fails at once goes first.
    fn try_orders(&mut self, known: Known, either: Vec<[Before; 2]>, depth: usize) -> Option<bool> {
        let mut cases = Vec::new();
        for pair in &either {
            cases.clear();
            for side in pair {
                let mut known = known.clone();
                known.add(*side);
                cases.extend(self.settle(known, either.clone(), depth)?);
            }
            if cases.len() < 2 {
                break;
            }
        }
        for (known, either) in cases {
            if self.try_orders(known, either, depth + 1)? {
                return Some(true);
            }
        }
        Some(either.is_empty())
    }

    /// Adds the other side of each pair of which one cannot hold. The inner `None` is a contradiction.
    fn settle(
        &mut self,
        mut known: Known,
        mut either: Vec<[Before; 2]>,
        depth: usize,
    ) -> Option<Option<State>> {
        loop {
            either.retain(|pair| !pair.iter().any(|side| known.has(*side)));
            self.spend(4 * either.len() + 20 * known.0.len(), depth)?;
            let is_impossible = |(first, second): Before| known.has((second, first));
            let forced = either.iter().find_map(|&[a, b]| {
                (is_impossible(a).then_some(b)).or(is_impossible(b).then_some(a))
            });
            match forced {
                None => return Some(Some((known, either))),
                Some(side) if known.add(side) => {}
                Some(_) => return Some(None),
            }
        }
    }

    /// What the level makes of the reads that have a writer.
    fn consequences(&mut self, chosen: &Chosen, depth: usize) -> Option<Option<State>> {
        let members = self.members;
        // Only under snapshot isolation does anything happen between a start and its commit.
        let begin = |member| {
            if self.base == Base::Snapshot {
                start(member)
            } else {
                commit(member)
            }
        };
        let (mut certain, mut either) = (Vec::new(), Vec::new());
        for (own, member) in members.iter().enumerate() {
            certain.push((start(own), commit(own)));
            certain.extend(member.follows.iter().map(|it| (commit(*it), begin(own))));
            for (other, rival) in members[..own].iter().enumerate() {
                if self.base == Base::Snapshot
                    && rival.writes.iter().any(|it| member.writes.contains(it))
                {
                    either.push([(commit(other), start(own)), (commit(own), start(other))]);
                }
            }
            for (place, read) in member.reads.iter().enumerate() {
                let Some(writer) = chosen[own][place] else {
                    continue;
                };
                certain.extend(writer.map(|writer| (commit(writer), begin(own))));
                let needs_latest = self.base >= Base::Snapshot
                    || (self.base == Base::Cursor && member.writes.contains(&read.key));
                let visible = self.visible(chosen, own, place);
                let rivals = (0..members.len()).filter(|it| *it != own && Some(*it) != writer);
                for rival in rivals.filter(|it| members[*it].writes.contains(&read.key)) {
                    let is_older = writer.map(|writer| (commit(rival), commit(writer)));
                    let is_too_late = (begin(own), commit(rival));
                    match (is_older, visible.contains(&rival)) {
                        (None, true) => return Some(None),
                        (Some(is_older), true) => certain.push(is_older),
                        _ if !needs_latest => {}
                        (Some(is_older), false) => either.push([is_older, is_too_late]),
                        (None, false) => certain.push(is_too_late),
                    }
                }
            }
        }
        let events = 2 * members.len();
        self.spend(4 * events * (events + certain.len()), depth)?;
        let mut known = Known(vec![vec![0; events.div_ceil(64)]; events]);
        (0..events).for_each(|event| known.0[event][event / 64] = 1 << (event % 64));
        match certain.into_iter().all(|before| known.add(before)) {
            true => self.settle(known, either, depth),
            false => Some(None),
        }
    }

    /// The members that a read must have seen, at the levels that are defined by that.
    fn visible(&self, chosen: &Chosen, reader: usize, place: usize) -> FxHashSet<usize> {
        let read_from = |reader: usize, count: usize| {
            let reads = self.members[reader]
                .reads
                .iter()
                .zip(&chosen[reader])
                .take(count);
            reads.flat_map(|(read, writer)| read.also_saw.iter().copied().chain(writer.flatten()))
        };
        let direct = |reader: usize| {
            read_from(reader, usize::MAX).chain(self.members[reader].session.iter().copied())
        };
        let mut visible: FxHashSet<usize> = match self.base {
            Base::Monotonic => read_from(reader, place).collect(),
            Base::Atomic | Base::Causal => direct(reader).collect(),
            _ => FxHashSet::default(),
        };
        let mut unexplored = Vec::from_iter(
            visible
                .iter()
                .copied()
                .filter(|_| self.base == Base::Causal),
        );
        while let Some(member) = unexplored.pop() {
            unexplored.extend(direct(member).filter(|it| visible.insert(*it)));
        }
        visible
    }
}
