//! The runs of a put and appends that spell an answer, or use up the ending call on the way to one.

use rustc_hash::FxHashMap;

use super::State;
use super::targets::Targets;
use crate::linearizability::object::{Action, UNSEEN, ValueId};
use crate::linearizability::sweep::open::Open;
use crate::linearizability::sweep::slots::Slots;

/// Steps from one state, beyond which its texts are too ambiguous to follow them all.
const MAX_STEPS: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
enum When {
    Now,
    /// Now, with the appends that no put covers, since they could not vanish otherwise.
    NowKeepingCovered,
    /// Just before the latest put, with the calls that it covers.
    Past,
}

pub struct Moves<'a, 'b, const W: usize> {
    pub open: &'a Open<W>,
    pub targets: &'a mut Targets<'b, W>,
    pub appended: &'a mut FxHashMap<(ValueId, ValueId), ValueId>,
    pub ending: usize,
    /// States in which the ending call has not taken effect yet, and those in which it has.
    pub midway: Vec<State<W>>,
    pub arrived: &'a mut Vec<State<W>>,
    pub left: usize,
}

impl<const W: usize> Moves<'_, '_, W> {
    pub fn expand(&mut self, state: State<W>) {
        if state.done.has(self.ending) {
            return self.arrived.push(state);
        }
        let (open, mut ended) = (self.open, state);
        let call = &open.calls[self.ending];
        ended.done.set(self.ending, true);
        if call.mutates() && (call.optional || state.covered.has(self.ending)) {
            self.arrived.push(ended);
        } else if call.action == Action::Append {
            ended.value = UNSEEN;
            self.arrived.push(ended);
        }
        self.left = MAX_STEPS;
        for when in [When::NowKeepingCovered, When::Now, When::Past] {
            self.append(state, when);
        }
        let replacing = State {
            replaced: state.value,
            covered: open.all,
            ..state
        };
        for (from, when) in [(replacing, When::Now), (state, When::Past)] {
            let puts = self.usable(&state, when) & open.writes;
            for slot in puts {
                if (open.sooner_twins[slot] & puts).is_empty() {
                    self.take(from, slot, open.calls[slot].new, when);
                }
            }
        }
    }

    fn usable(&self, state: &State<W>, when: When) -> Slots<W> {
        match when {
            When::Past => (self.open.all & state.covered) - state.done,
            _ => self.open.all - state.done,
        }
    }

    /// Tries one append of each text: the one that ends first.
    fn append(&mut self, state: State<W>, when: When) {
        let (open, texts) = (self.open, self.targets.texts);
        let value = match when {
            When::Past => state.replaced,
            _ => state.value,
        };
        let usable = self.usable(&state, when) & open.appends;
        let preferred = match when {
            When::NowKeepingCovered => usable - state.covered,
            _ => usable,
        };
        for slot in usable.into_iter().take_while(|_| value != UNSEEN) {
            let (word, twins) = (open.calls[slot].new, open.sooner_twins[slot]);
            let is_best = match preferred.has(slot) {
                true => (twins & preferred).is_empty(),
                false => {
                    let mut rivals = preferred.into_iter();
                    (twins & usable).is_empty() && rivals.all(|it| open.calls[it].new != word)
                }
            };
            if is_best {
                let longer = self.appended.entry((value, word));
                let longer = *longer.or_insert_with(|| texts.open(value).append(word));
                self.take(state, slot, longer, when);
            }
        }
    }

    /// Lets the call in `slot` leave `value`, if that leads towards an answer, and goes on from there.
    fn take(&mut self, mut state: State<W>, slot: usize, value: ValueId, when: When) {
        let usable = self.usable(&state, when);
        let (mut is_wanted, mut readers) = (false, Slots::NONE);
        let continuing = self.targets.continuing(value).0;
        for target in &self.targets.all[continuing] {
            match target.slot {
                Some(reader) if usable.has(reader) => {
                    is_wanted = true;
                    readers.set(reader, target.answer == value);
                }
                Some(_) => {}
                None => is_wanted |= when != When::Past,
            }
        }
        let is_due = slot == self.ending && self.open.writes.has(slot) && when != When::Past;
        if !is_due && (!is_wanted || self.left == 0) {
            return;
        }
        self.left = self.left.saturating_sub(1);
        match when {
            When::Past => state.replaced = value,
            _ => state.value = value,
        }
        state.done.set(slot, true);
        state.done |= readers;
        if state.done.has(self.ending) {
            return self.arrived.push(state);
        } else if !readers.is_empty() {
            self.midway.push(state);
        }
        self.append(state, when);
    }
}
