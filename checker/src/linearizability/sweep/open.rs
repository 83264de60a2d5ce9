//! The calls that have begun and not yet ended.

use refute_history::Nanos;

use super::slots::Slots;
use crate::linearizability::object::{Action, Call, ValueId};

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
        (self.calls[slot], self.sooner_twins[slot]) = (*call, Slots::NONE);
        let kind = match call.action {
            Action::Read | Action::Mismatch | Action::Look => &mut self.observers,
            Action::Write => &mut self.writes,
            Action::Swap => &mut self.swaps,
            Action::Append | Action::Step => &mut self.appends,
        };
        if call.mutates() {
            for other in *kind {
                let twin = &self.calls[other];
                let equal =
                    (twin.old, twin.new, twin.optional) == (call.old, call.new, call.optional);
                self.sooner_twins[slot].set(other, equal && twin.end <= call.end);
                self.sooner_twins[other].set(slot, equal && twin.end > call.end);
            }
        }
        kind.set(slot, true);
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
        let mut satisfied = Slots::NONE;
        for slot in among & self.observers {
            satisfied.set(slot, accepts(&self.calls[slot], value));
        }
        satisfied
    }
}

/// Whether the call is an observer that could have found `value`.
#[inline]
pub fn accepts(call: &Call, value: ValueId) -> bool {
    !call.mutates() & ((call.old == value) == (call.action == Action::Read))
}
