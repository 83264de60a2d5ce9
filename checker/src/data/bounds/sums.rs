//! Whether some subset of the adds in doubt explains a count exactly.

use std::collections::BTreeMap;

use refute_history::{Nanos, Operation, Outcome};
use rustc_hash::FxHashSet;

/// Subset sum is NP-complete. The search handles this many ranges of sums in all, and no more.
pub(super) const MAX_RANGES: usize = 1 << 22;

/// What the adds allow one read to return.
pub(crate) struct PossibleCounts<'a> {
    /// The initial value, and every request that was acknowledged in time, once.
    pub certain: i128,
    /// Each may or may not have taken effect. A request's other attempts are among them.
    pub adds: Vec<&'a Operation>,
}

fn amount(add: &Operation) -> i128 {
    add.input.as_int().unwrap_or(0).into()
}

impl<'a> PossibleCounts<'a> {
    /// The read must show the adds that were acknowledged before `horizon`.
    pub(crate) fn of(
        adds: impl Iterator<Item = &'a Operation>,
        read: &Operation,
        horizon: Nanos,
        initial: i64,
    ) -> PossibleCounts<'a> {
        let mut counted = FxHashSet::default();
        let mut counts = PossibleCounts {
            certain: initial.into(),
            adds: Vec::new(),
        };
        for add in adds.filter(|add| add.outcome != Outcome::Fail && !read.precedes(add)) {
            let is_due = add.latest() < horizon;
            match is_due && add.idempotency_key().is_none_or(|key| counted.insert(key)) {
                true => counts.certain += amount(add),
                false => counts.adds.push(add),
            }
        }
        counts
    }

    pub(crate) fn spans(&self, count: i128) -> bool {
        (self.extreme(i128::min)..=self.extreme(i128::max)).contains(&count)
    }

    fn extreme(&self, part: fn(i128, i128) -> i128) -> i128 {
        let parts = self.adds.iter().map(|add| part(amount(add), 0));
        self.certain + parts.sum::<i128>()
    }

    /// None if the search reached its limit.
    pub(crate) fn explains(&self, count: i128) -> Option<bool> {
        // Leaving a decrement out is adding its size to the least possible count.
        let mut copies: BTreeMap<i128, i128> = BTreeMap::new();
        for size in self.adds.iter().map(|add| amount(add).abs()) {
            *copies.entry(size).or_default() += 1;
        }
        copies.remove(&0);
        // A subset's complement is a subset too, so the nearer end will do.
        let target = (count - self.extreme(i128::min)).min(self.extreme(i128::max) - count);
        let unit = copies.keys().copied().fold(0, greatest_common_divisor);
        if target <= 0 || target % unit != 0 {
            return Some(target == 0);
        }
        let bundles = copies.into_iter();
        let bundles = bundles.flat_map(|(size, copies)| bundles_of(size / unit, copies));
        has_subset(bundles.collect(), target / unit)
    }
}

fn greatest_common_divisor(one: i128, other: i128) -> i128 {
    match other {
        0 => one,
        _ => greatest_common_divisor(other, one % other),
    }
}

/// Bundles of 1, 2, 4… copies and the rest, whose subsets make up any number of the copies.
fn bundles_of(size: i128, mut copies: i128) -> impl Iterator<Item = i128> {
    (0..).map_while(move |power| {
        let taken = copies.min(1 << power);
        copies -= taken;
        (taken > 0).then_some(taken * size)
    })
}

/// Keeps the reachable sums as ranges, which merge into few once the small sizes are in.
fn has_subset(mut sizes: Vec<i128>, target: i128) -> Option<bool> {
    sizes.sort_unstable();
    let mut left: i128 = sizes.iter().sum();
    let (mut ranges, mut handled) = (vec![(0, 0)], 0);
    for size in sizes {
        handled += 2 * ranges.len();
        if handled > MAX_RANGES {
            return None;
        }
        left -= size;
        let shifted = Vec::from_iter(ranges.iter().map(|(low, high)| (low + size, high + size)));
        ranges.extend(shifted);
        ranges.retain(|&(low, high)| low <= target && target <= high + left);
        ranges.sort();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        if ranges.last().is_some_and(|&(_, high)| target <= high) {
            return Some(true);
        }
    }
    Some(false)
}
