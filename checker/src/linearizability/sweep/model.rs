//! The steps of a model about which nothing is known but its answers.
//!
//! A call is *covered* once it could have taken effect without changing the state. It may then end
//! at no cost, or still be used to change a later state, so reads cause no branching.

use std::rc::Rc;

use super::Stop;
use super::frontier::State;
use super::slots::Slots;
use super::steps::{Source, Steps};
use crate::linearizability::object::{Action, Call, ValueId};

/// What a request may do to one state. It is refused if it neither stays nor moves.
#[derive(Clone, Default)]
pub struct Next {
    pub stays: bool,
    one: Option<ValueId>,
    /// In place of `one`, where there are several.
    many: Option<Rc<Vec<ValueId>>>,
}

impl Next {
    /// The other states that it may leave.
    #[inline]
    pub fn moves(&self) -> &[ValueId] {
        self.many.as_deref().map_or(self.one.as_slice(), |all| all)
    }

    #[inline]
    pub fn add_move(&mut self, state: ValueId) {
        match self.one {
            Some(first) if !self.moves().contains(&state) => {
                Rc::make_mut(self.many.get_or_insert_with(|| Rc::new(vec![first]))).push(state);
            }
            Some(_) => {}
            None => self.one = Some(state),
        }
    }
}

pub trait Transitions {
    fn after(&self, state: ValueId, request: ValueId) -> Next;

    /// Why `after` can no longer be believed.
    fn stop(&self) -> Option<Stop>;

    /// Hears the states in which the search tried a call, and failed.
    fn note_stuck(&self, states: Vec<ValueId>);
}

pub fn begin<const W: usize>(
    model: &dyn Transitions,
    call: &Call,
    slot: usize,
    states: &mut [State<W>],
) {
    for state in states {
        let is_free = call.optional || model.after(state.value, call.old).stays;
        let is_look = call.action == Action::Look;
        state.done.set(slot, is_free && is_look);
        state.covered.set(slot, is_free && !is_look);
    }
}

impl<const W: usize> Steps<'_, W> {
    /// Takes each single step that changes the state.
    pub fn by_model(&mut self, state: &State<W>, model: &dyn Transitions) {
        let open = self.open;
        for slot in open.appends - state.done {
            if self.is_best_twin(state, slot) {
                for &value in model.after(state.value, open.calls[slot].old).moves() {
                    self.move_to(value, state, Source::Open(slot), model);
                }
            }
        }
        for place in 0..self.lingering.appends.len() {
            let class = self.lingering.appends[place];
            if let Some(call) = self.spare(state, class, Slots::NONE, u32::MAX) {
                for &value in model.after(state.value, call.old).moves() {
                    self.move_to(value, state, Source::Lingering(class), model);
                }
            }
        }
    }

    fn move_to(
        &mut self,
        value: ValueId,
        state: &State<W>,
        source: Source,
        model: &dyn Transitions,
    ) {
        let (open, mut next) = (self.open, self.using(state, source));
        next.value = value;
        for slot in open.all - next.done - next.covered {
            if model.after(value, open.calls[slot].old).stays {
                match open.observers.has(slot) {
                    true => next.done.set(slot, true),
                    false => next.covered.set(slot, true),
                }
            }
        }
        if next.done.has(self.ending) {
            return self.arrive(next);
        }
        // If it was covered before, it arrived then, and this step can wait.
        if (next.covered - state.covered).has(self.ending) {
            self.arrive(next);
        }
        self.midway.insert(next, &self.rule, self.lingering);
    }
}
