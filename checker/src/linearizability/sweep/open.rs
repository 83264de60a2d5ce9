//! The calls that have begun and not yet ended.

use refute_history::Nanos;

use super::slots::Slots;
use crate::linearizability::object::{Action, Call, ValueId};

/// Calls are also indexed by their values, modulo this. Scanning all the open calls instead
/// takes a loop whose length the processor cannot predict.
const BUCKETS: usize = 16;

fn bucket(value: ValueId) -> usize {
    value as usize % BUCKETS
}

#[derive(Clone)]
pub struct Open<const W: usize> {
    pub calls: Vec<Call>,
    /// For each call, the equal ones that end sooner, and so are the better ones to use up.
    pub sooner_twins: Vec<Slots<W>>,
    /// The last to end comes first.
    by_end: Vec<(Nanos, usize)>,
    pub all: Slots<W>,
    /// Reads and mismatches.
    pub observers: Slots<W>,
    pub writes: Slots<W>,
    pub swaps: Slots<W>,
    /// Appends, or the steps of a user's model: what they leave depends on what they find.
    pub appends: Slots<W>,
    pub optional: Slots<W>,
    mismatches: Slots<W>,
    by_old: [Slots<W>; BUCKETS],
    by_new: [Slots<W>; BUCKETS],
    /// No call has an `old` that shares its bucket with another value.
    has_few_values: bool,
}

impl<const W: usize> Open<W> {
    pub fn new() -> Open<W> {
        Open {
            calls: Vec::new(),
            sooner_twins: Vec::new(),
            by_end: Vec::new(),
            all: Slots::NONE,
            observers: Slots::NONE,
            writes: Slots::NONE,
            swaps: Slots::NONE,
            appends: Slots::NONE,
            optional: Slots::NONE,
            mismatches: Slots::NONE,
            by_old: [Slots::NONE; BUCKETS],
            by_new: [Slots::NONE; BUCKETS],
            has_few_values: true,
        }
    }

    /// The time and the slot of the next call to end.
    #[inline]
    pub fn next_end(&self) -> Option<(Nanos, usize)> {
        self.by_end.last().copied()
    }

    /// Gives the call a slot, unless all are taken.
    #[inline]
    pub fn admit(&mut self, call: &Call) -> Option<usize> {
        let slot = (!self.all).into_iter().next()?;
        if slot == self.calls.len() {
            self.calls.push(*call);
            self.sooner_twins.push(Slots::NONE);
        }
        let former = &self.calls[slot];
        self.by_old[bucket(former.old)].set(slot, false);
        self.by_new[bucket(former.new)].set(slot, false);
        self.by_old[bucket(call.old)].set(slot, true);
        self.by_new[bucket(call.new)].set(slot, true);
        self.has_few_values &= (call.old as usize) < BUCKETS;
        self.mismatches.set(slot, call.action == Action::Mismatch);
        (self.calls[slot], self.sooner_twins[slot]) = (*call, Slots::NONE);
        let (is_write, is_swap) = (call.action == Action::Write, call.action == Action::Swap);
        let alike = (self.all - self.observers)
            & self.by_old[bucket(call.old)]
            & self.by_new[bucket(call.new)];
        for twins in &mut self.sooner_twins {
            twins.set(slot, false);
        }
        for other in alike {
            let twin = &self.calls[other];
            let equal = (twin.action, twin.old, twin.new, twin.optional)
                == (call.action, call.old, call.new, call.optional);
            self.sooner_twins[slot].set(other, equal && twin.end <= call.end);
            self.sooner_twins[other].set(slot, equal && twin.end > call.end);
        }
        self.observers.set(slot, !call.mutates());
        self.writes.set(slot, is_write);
        self.swaps.set(slot, is_swap);
        self.appends
            .set(slot, call.mutates() & !is_write & !is_swap);
        self.all.set(slot, true);
        self.optional.set(slot, call.optional);
        let mut place = self.by_end.len();
        self.by_end.push((call.end, slot));
        while place > 0 && self.by_end[place - 1].0 <= call.end {
            self.by_end.swap(place - 1, place);
            place -= 1;
        }
        Some(slot)
    }

    /// Removes the next call to end.
    #[inline]
    pub fn retire(&mut self) {
        if let Some((_, slot)) = self.by_end.pop() {
            self.all.set(slot, false);
            for kind in [
                &mut self.observers,
                &mut self.writes,
                &mut self.swaps,
                &mut self.appends,
            ] {
                *kind = *kind & self.all;
            }
        }
    }

    /// Those of the observers `among` that can take effect while the object holds `value`.
    #[inline]
    pub fn satisfied(&self, among: Slots<W>, value: ValueId) -> Slots<W> {
        let (among, finding) = (among & self.observers, self.finding(value));
        among & ((finding - self.mismatches) | (self.mismatches - finding))
    }

    /// The calls whose `old` is `value`.
    #[inline]
    pub fn finding(&self, value: ValueId) -> Slots<W> {
        let mut found = self.by_old[bucket(value)] & self.all;
        if !self.has_few_values || value as usize >= BUCKETS {
            for slot in found {
                found.set(slot, self.calls[slot].old == value);
            }
        }
        found
    }
}

/// Whether the call is an observer that could have found `value`.
#[inline]
pub fn accepts(call: &Call, value: ValueId) -> bool {
    !call.mutates() & ((call.old == value) == (call.action == Action::Read))
}
