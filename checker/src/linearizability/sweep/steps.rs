//! The ways in which a state can let the call that is ending take effect.
//!
//! Any order can be rearranged so that calls take effect only when one ends (Lowe), in runs of a
//! write and the swaps or appends that build on it. A run that is a bare write and is overwritten
//! at once need not be chosen then: it is slipped in under cover when one of its calls ends.

use super::frontier::{Dominance, Frontier, State};
use super::lingering::{ClassId, Lingering};
use super::open::{Open, accepts};
use super::slots::Slots;
use crate::linearizability::object::{Action, Call, UNSEEN, ValueId};
use crate::linearizability::problem::Problem;
use crate::linearizability::texts::Texts;

pub struct Steps<'a, const W: usize> {
    pub open: &'a Open<W>,
    pub problem: &'a Problem<'a>,
    pub lingering: &'a mut Lingering,
    pub rule: Dominance<W>,
    /// The slot of the call that is ending.
    pub ending: usize,
    /// States in which it has not taken effect yet, and those in which it has.
    pub midway: &'a mut Frontier<W>,
    pub arrived: &'a mut Frontier<W>,
    /// No state may use this many lingering calls, since one has arrived with far fewer.
    pub too_many_used: u32,
}

#[derive(Clone, Copy)]
pub enum Source {
    Open(usize),
    Lingering(ClassId),
}

impl<const W: usize> Steps<'_, W> {
    #[inline]
    pub fn arrive(&mut self, mut state: State<W>) {
        // The slot is about to be free, so what it held must not tell states apart.
        state.done.set(self.ending, true);
        state.may_write = true;
        let slack = u32::try_from(self.arrived.variants).unwrap_or(u32::MAX);
        self.too_many_used = self
            .too_many_used
            .min(slack.saturating_add(state.used.count + 1));
        self.arrived.insert(state, &self.rule, self.lingering);
    }

    /// Lets the ending call take effect without changing the value: under cover, or not at all.
    #[inline]
    pub fn in_the_past(&mut self, state: &State<W>) {
        let call = &self.open.calls[self.ending];
        let usable = state.covered - state.done;
        if !usable.has(self.ending) || call.action == Action::Swap {
            if call.optional {
                self.arrive(*state);
            }
            return;
        }
        let open = self.open;
        let slip_in = |steps: &mut Self, source, write: &Call| {
            let mut next = steps.using(state, source);
            next.done |= open.satisfied(usable, write.new);
            if !steps.strands(&next, write.new) {
                steps.arrive(next);
            }
        };
        match call.action {
            Action::Append | Action::Step => self.arrive(*state),
            Action::Write => slip_in(self, Source::Open(self.ending), call),
            _ => self.each_write(
                state,
                usable,
                state.covered_lingering,
                |_, new| accepts(call, new),
                slip_in,
            ),
        }
    }

    /// Takes each single step that can help the ending call to take effect now.
    #[inline]
    pub fn now(&mut self, state: &State<W>) {
        let open = self.open;
        let usable = open.all - state.done;
        if let Some(model) = self.problem.model {
            return self.by_model(state, model);
        }
        for slot in open.finding(state.value) & open.swaps & usable {
            let swap = &open.calls[slot];
            if (open.sooner_twins[slot] & usable & open.swaps).is_empty() {
                self.step(state, Source::Open(slot), swap, swap.new);
            }
        }
        for place in 0..self.lingering.swaps_from(state.value).len() {
            let class = self.lingering.swaps_from(state.value)[place];
            if let Some(swap) = self.spare(state, class, open.swaps & usable, u32::MAX) {
                self.step(state, Source::Lingering(class), &swap, swap.new);
            }
        }
        if let Some(texts) = &self.problem.texts {
            self.appends(state, usable, texts);
        }
        if state.may_write && !self.strands(state, state.value) {
            let ending = &open.calls[self.ending];
            let leads_on = |steps: &Self, new| {
                accepts(ending, new)
                    || (ending.action == Action::Write && ending.new == new)
                    || !(open.finding(new) & open.swaps & usable).is_empty()
                    || (steps.problem.texts.is_some() && new != UNSEEN)
                    || !steps.lingering.swaps_from(new).is_empty()
            };
            let write = |steps: &mut Self, source, write: &Call| {
                steps.step(state, source, write, write.new)
            };
            self.each_write(state, usable, u32::MAX, leads_on, write);
        }
    }

    /// An append that no `get` can see waits until it ends or a write covers it.
    fn appends(&mut self, state: &State<W>, usable: Slots<W>, texts: &Texts<'_>) {
        let (open, prefix) = (self.open, texts.open(state.value));
        for slot in open.appends & usable {
            let value = prefix.append(open.calls[slot].new);
            if self.is_best_twin(state, slot) && (value != UNSEEN || slot == self.ending) {
                self.step(state, Source::Open(slot), &open.calls[slot], value);
            }
        }
        for place in (0..self.lingering.appends.len()).take_while(|_| state.value != UNSEEN) {
            let class = self.lingering.appends[place];
            let value = prefix.append(self.lingering.classes[class as usize].call.new);
            if value != UNSEEN
                && let Some(append) = self.spare(state, class, open.appends & usable, u32::MAX)
            {
                self.step(state, Source::Lingering(class), &append, value);
            }
        }
    }

    /// Whether no equal append or step is the better one to use up.
    pub fn is_best_twin(&self, state: &State<W>, slot: usize) -> bool {
        let twins = (self.open.sooner_twins[slot] & self.open.appends) - state.done;
        // A covered twin is worth keeping, since it may yet vanish under its cover.
        match state.covered.has(slot) {
            true => twins.is_empty(),
            false => (twins - state.covered).is_empty(),
        }
    }

    /// Visits the best usable write of each wanted value.
    #[inline]
    fn each_write(
        &mut self,
        state: &State<W>,
        usable: Slots<W>,
        begun: u32,
        is_wanted: impl Fn(&Self, ValueId) -> bool,
        visit: impl Fn(&mut Self, Source, &Call),
    ) {
        let open = self.open;
        let writes = open.writes & usable;
        for slot in writes {
            let write = &open.calls[slot];
            if (open.sooner_twins[slot] & writes).is_empty() && is_wanted(self, write.new) {
                visit(self, Source::Open(slot), write);
            }
        }
        for place in 0..self.lingering.writes.len() {
            let class = self.lingering.writes[place];
            if is_wanted(self, self.lingering.classes[class as usize].call.new)
                && let Some(write) = self.spare(state, class, writes, begun)
            {
                visit(self, Source::Lingering(class), &write);
            }
        }
    }

    /// Whether replacing `value` would leave a call that can never find it.
    #[inline]
    fn strands(&self, state: &State<W>, value: ValueId) -> bool {
        let Some(&Some(needed_until)) = self.problem.needed_until.get(value as usize) else {
            return false;
        };
        let open = self.open;
        let mut waiting = ((open.observers | open.swaps) - open.optional - state.done).into_iter();
        needed_until > open.calls[self.ending].end
            || waiting.any(|slot| open.calls[slot].old == value && open.calls[slot].needs_old())
    }

    /// A lingering call of the class, unless none is left or an equal open call would do.
    pub fn spare(
        &mut self,
        state: &State<W>,
        class: ClassId,
        rivals: Slots<W>,
        begun: u32,
    ) -> Option<Call> {
        let call = self.lingering.classes[class as usize].call;
        let mut rivals = rivals.into_iter().map(|slot| &self.open.calls[slot]);
        let has_twin = rivals.any(|other| (other.old, other.new) == (call.old, call.new));
        let is_spare = !has_twin && self.lingering.has_spare(state.used, class, begun);
        let is_too_many = state.used.count + 1 >= self.too_many_used;
        self.arrived.is_lossy |= is_spare && is_too_many;
        (is_spare && !is_too_many).then_some(call)
    }

    #[inline]
    pub fn using(&mut self, state: &State<W>, source: Source) -> State<W> {
        let mut next = *state;
        match source {
            Source::Open(slot) => next.done.set(slot, true),
            Source::Lingering(class) => next.used = self.lingering.spend(state.used, class),
        }
        next
    }

    #[inline]
    fn step(&mut self, state: &State<W>, source: Source, call: &Call, value: ValueId) {
        let mut next = self.using(state, source);
        if call.action == Action::Swap && self.strands(&next, state.value) {
            return;
        }
        let satisfied = self.open.satisfied(!state.done, value);
        next.value = value;
        next.done |= satisfied;
        next.may_write = match call.action {
            Action::Write => false,
            Action::Swap if !call.optional => true,
            _ => !satisfied.is_empty(),
        };
        if call.action == Action::Write {
            (next.covered, next.covered_lingering) = (self.open.all, self.lingering.begun);
        }
        match next.done.has(self.ending) {
            true => self.arrive(next),
            false => self.midway.insert(next, &self.rule, self.lingering),
        }
    }
}
