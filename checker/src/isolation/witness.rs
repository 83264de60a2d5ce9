//! From a history that breaks a level to a few transactions that break it by themselves.

use super::groups::Groups;
use super::level::{Base, Level, LevelName, Order};
use super::solver::{Solution, solve};
use super::sub_history::{Source, SubHistory, Traced};
use super::weak::Sorting;
use crate::Budget;

/// A part may be much harder to decide than the whole, so each gets a few times the conflicts that
/// the whole took, and at least this many. After so many undecided ones the witness stays as it is.
const MIN_CONFLICTS: u64 = 2_000;
const MAX_UNDECIDED: usize = 40;

/// A witness that could not be shrunk below this is too long to read, whatever is done to it.
const MAX_REFINED: usize = 1_000;

pub struct Witness<'a> {
    /// The weakest level that it breaks.
    pub level: Level,
    /// Unless a limit was reached, it has no transaction and no read that it could do without.
    pub history: SubHistory<'a>,
}

struct Shrinker<'a> {
    traced: Traced<'a>,
    level: Level,
    max_conflicts: u64,
    undecided: usize,
    budget: &'a Budget,
}

/// `near` and `conflicts` are from the solution that refuted `history`.
pub fn find<'a>(
    traced: Traced<'a>,
    history: &SubHistory<'_>,
    level: Level,
    (near, conflicts): (&[u32], u64),
    budget: &'a Budget,
) -> Witness<'a> {
    let mut shrinker = Shrinker {
        traced,
        level,
        max_conflicts: MIN_CONFLICTS + 4 * conflicts,
        undecided: 0,
        budget,
    };
    let members = shrinker.surroundings(history, near);
    let members = shrinker.shrink(members, |shrinker, members| shrinker.breaks(members, &[]));
    if members.len() > MAX_REFINED || budget.is_expired() {
        let history = traced.part(level, members, &[]);
        return Witness { level, history };
    }
    let mut weaker = Vec::from_iter(LevelName::ALL.iter().map(|name| name.level()));
    weaker.retain(|weaker| level.implies(*weaker) && weaker.base > Base::Uncommitted);
    weaker.sort_unstable_by_key(|level| (level.order, level.base));
    for weaker in weaker {
        shrinker.level = weaker;
        if weaker == level || shrinker.breaks(&members, &[]) {
            break;
        }
    }
    let part = traced.part(shrinker.level, members.clone(), &[]);
    let mut reads = Vec::from_iter(part.reads.items().iter().map(|read| read.index));
    reads.sort_unstable();
    let others = |kept: &[u32]| {
        Vec::from_iter(
            reads
                .iter()
                .copied()
                .filter(|read| kept.binary_search(read).is_err()),
        )
    };
    let kept = shrinker.shrink(reads.clone(), |shrinker, kept| {
        shrinker.breaks(&members, &others(kept))
    });
    Witness {
        level: shrinker.level,
        history: traced.part(shrinker.level, members, &others(&kept)),
    }
}

impl Shrinker<'_> {
    fn breaks(&mut self, members: &[u32], ignored: &[u32]) -> bool {
        let part = self.traced.part(self.level, members.to_vec(), ignored);
        let solution = solve(&part, self.level, self.max_conflicts, self.budget);
        self.undecided += usize::from(matches!(solution, Solution::GaveUp | Solution::OutOfMemory));
        matches!(solution, Solution::Refuted { .. })
    }

    /// Ever more of what ran around the contradiction, until that breaks the level. The result is
    /// roughly in the order of execution, so that long runs of it can go at once.
    fn surroundings(&mut self, history: &SubHistory<'_>, near: &[u32]) -> Vec<u32> {
        let (order, _) = Sorting::new(history, Order::Process).sort(&Groups::default());
        let mut is_near = vec![false; order.len()];
        near.iter().for_each(|txn| is_near[*txn as usize] = true);
        let centres = Vec::from_iter((0..order.len()).filter(|at| is_near[order[*at] as usize]));
        let mut radius = 0;
        loop {
            let mut is_in = vec![radius >= order.len(); order.len()];
            let mut has_candidates = vec![false; history.candidates.len()];
            let mut done = 0;
            for centre in &centres {
                let end = order.len().min(centre + radius + 1);
                for &txn in &order[done.max(centre.saturating_sub(radius))..end] {
                    is_in[txn as usize] = true;
                    for read in history.reads.of(txn) {
                        match read.source {
                            Source::OneOf(list) => has_candidates[list as usize] = true,
                            _ => history
                                .seen(read)
                                .iter()
                                .for_each(|it| is_in[*it as usize] = true),
                        }
                    }
                }
                done = end;
            }
            let candidates = history
                .candidates
                .iter()
                .zip(has_candidates)
                .filter(|(_, has)| *has);
            for txn in candidates.flat_map(|(candidates, _)| candidates) {
                is_in
                    .get_mut(*txn as usize)
                    .into_iter()
                    .for_each(|is_in| *is_in = true);
            }
            let members = order.iter().filter(|txn| is_in[**txn as usize]);
            let members = Vec::from_iter(members.map(|txn| history.members[*txn as usize]));
            if members.len() == order.len()
                || (!self.budget.is_expired() && self.breaks(&members, &[]))
            {
                return members;
            }
            radius = 4 * radius + 4;
        }
    }

    /// Leaves out halves, then quarters and so on, as long as what is left still breaks the level.
    fn shrink(
        &mut self,
        mut kept: Vec<u32>,
        breaks: impl Fn(&mut Self, &[u32]) -> bool,
    ) -> Vec<u32> {
        let mut size = 2 * kept.len();
        while size > 1 {
            size = size.min(kept.len()).div_ceil(2);
            let mut start = 0;
            while start < kept.len() && self.undecided < MAX_UNDECIDED && !self.budget.is_expired()
            {
                let rest = [&kept[..start], &kept[kept.len().min(start + size)..]].concat();
                match breaks(self, &rest) {
                    true => kept = rest,
                    false => start += size,
                }
            }
        }
        kept
    }
}
