//! What a read must have seen under causal consistency: all that leads to it by reads and sessions.
//!
//! The transactions are laid in chains, each seen by the next, and a vector clock says how much of
//! each chain is in a transaction's past. Clocks are worked out for a few chains at a time, so
//! memory does not grow with the number of sessions.

use super::super::origins::INITIAL;
use super::super::shares::in_shares;
use super::{Overwritten, Sorting};
use crate::Budget;

/// One cache line.
const LANES: usize = 16;

/// For each chain, the rank of its last transaction that is included. Ranks count from one.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Clock([u32; LANES]);

impl Clock {
    fn join(&mut self, other: &Clock) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = other.max(*own);
        }
    }
}

/// A write, in the list of those to one key in one chain.
#[derive(Clone, Copy, Default)]
struct Write {
    rank: u32,
    previous: u32,
    /// An earlier one, spaced so that any is found in logarithmic time (Myers, 1983).
    jump: u32,
    depth: u32,
}

struct Pass<'a> {
    sorting: &'a Sorting<'a>,
    order: &'a [u32],
    chains: &'a [u32],
    clocks: Vec<Clock>,
    /// By key: the rank of each chain's last write so far, and its place in `writes`.
    newest: Vec<(Clock, [u32; LANES])>,
    /// The first is none.
    writes: Vec<Write>,
    found: Vec<Overwritten>,
}

/// `order` has each transaction after its causal past.
pub(super) fn overwritten(
    sorting: &Sorting<'_>,
    order: &[u32],
    budget: &Budget,
) -> Vec<Overwritten> {
    let (chains, count) = lay_chains(sorting, order);
    let shares = in_shares(count.div_ceil(LANES), budget.threads, |blocks| {
        let mut pass = Pass {
            sorting,
            order,
            chains: &chains,
            clocks: Vec::new(),
            newest: Vec::new(),
            writes: Vec::new(),
            found: Vec::new(),
        };
        blocks.for_each(|block| pass.run(block * LANES, budget));
        pass.found
    });
    shares.concat()
}

/// By transaction its chain, and how many there are. Only writers need one.
fn lay_chains(sorting: &Sorting<'_>, order: &[u32]) -> (Vec<u32>, usize) {
    let history = sorting.history;
    let mut goes_on = vec![false; order.len()];
    (sorting.previous.iter().flatten()).for_each(|txn| goes_on[*txn as usize] = true);
    let (mut chains, mut tails) = (vec![u32::MAX; order.len()], Vec::new());
    for &txn in order {
        let chain_of = |txn: u32| Some(chains[txn as usize]).filter(|chain| *chain != u32::MAX);
        let is_free_tail = |source: &&u32| {
            !goes_on[**source as usize] && tails[chains[**source as usize] as usize] == **source
        };
        let mut sources = history
            .reads
            .of(txn)
            .iter()
            .flat_map(|read| history.seen(read));
        let chain = match sorting.previous[txn as usize].and_then(chain_of) {
            Some(chain) => chain,
            None if history.writes.of(txn).is_empty() => continue,
            None => sources
                .find(is_free_tail)
                .map_or(tails.len() as u32, |tail| chains[*tail as usize]),
        };
        tails.resize(tails.len().max(chain as usize + 1), 0);
        (chains[txn as usize], tails[chain as usize]) = (chain, txn);
    }
    (chains, tails.len())
}

impl Pass<'_> {
    fn run(&mut self, first_chain: usize, budget: &Budget) {
        let history = self.sorting.history;
        self.clocks.clear();
        self.clocks.resize(self.order.len(), Clock::default());
        self.newest.clear();
        self.newest.resize(history.key_count, Default::default());
        self.writes.clear();
        self.writes.push(Write::default());
        for (rank, &txn) in (1..).zip(self.order).take_while(|_| !budget.is_expired()) {
            let previous = self.sorting.previous[txn as usize];
            let mut clock = previous.map_or(Clock::default(), |txn| self.clocks[txn as usize]);
            for read in history.reads.of(txn) {
                let sources = history.seen(read).iter();
                sources.for_each(|source| clock.join(&self.clocks[*source as usize]));
            }
            for (place, read) in history.reads.range(txn).zip(history.reads.of(txn)) {
                if let Some(writer) = history.writer(read) {
                    self.follow_read(&clock, place, read.key, writer);
                }
            }
            let lane = (self.chains[txn as usize] as usize).wrapping_sub(first_chain);
            if lane < LANES {
                clock.0[lane] = rank;
                (history.writes.of(txn).iter()).for_each(|key| self.add_write(*key, lane, rank));
            }
            self.clocks[txn as usize] = clock;
        }
    }

    /// Writes in the past of the read's own writer are before that anyway.
    fn follow_read(&mut self, clock: &Clock, read: u32, key: u32, writer: u32) {
        let known = match writer {
            INITIAL => Clock::default(),
            writer => self.clocks[writer as usize],
        };
        let (ranks, places) = &self.newest[key as usize];
        let has_news = |lane: usize| ranks.0[lane].min(clock.0[lane]) > known.0[lane];
        if !(0..LANES).fold(false, |any, lane| any | has_news(lane)) {
            return;
        }
        for lane in (0..LANES).filter(|lane| has_news(*lane)) {
            let mut write = self.writes[places[lane] as usize];
            while write.rank > clock.0[lane] {
                let far = self.writes[write.jump as usize];
                write = match far.rank > clock.0[lane] {
                    true => far,
                    false => self.writes[write.previous as usize],
                };
            }
            if write.rank > known.0[lane] {
                let seen = self.order[write.rank as usize - 1];
                self.found.push(Overwritten { seen, writer, read });
            }
        }
    }

    fn add_write(&mut self, key: u32, lane: usize, rank: u32) {
        let (ranks, places) = &mut self.newest[key as usize];
        let previous = places[lane];
        let parent = self.writes[previous as usize];
        let far = self.writes[parent.jump as usize];
        let is_even = parent.depth - far.depth == far.depth - self.writes[far.jump as usize].depth;
        (ranks.0[lane], places[lane]) = (rank, self.writes.len() as u32);
        self.writes.push(Write {
            rank,
            previous,
            jump: if is_even { far.jump } else { previous },
            depth: parent.depth + 1,
        });
    }
}
