//! Learns whether a model acts as a register on one key, by trying each of the key's requests in
//! every state that they can reach. Most other models give themselves away in two or three states.

use super::model::Machine;
use super::table::Table;
use crate::linearizability::object::{Action, Call, NO_VALUE, Object, UNSEEN, ValueId};
use crate::linearizability::sweep::Transitions;

/// Beyond what [`Machine::TRIAL_STEPS`] allows, and in all.
const FREE_STEPS: usize = 20_000;
const MAX_STEPS: usize = 16_000_000;

/// What one request has done in the states that were tried. Values are states plus one.
#[derive(Clone, Copy, Default)]
struct Behaviour {
    stays: usize,
    stayed_at: ValueId,
    refused_at: ValueId,
    moves: usize,
    from: ValueId,
    to: ValueId,
}

enum Role {
    Is(Action, ValueId, ValueId),
    /// It says nothing about the state, and leaves it alone.
    Idle,
}

impl Behaviour {
    /// Whether it did something in at most one of the states, or in all but one.
    fn may_fit(&self, tried: usize, is_certain: bool) -> bool {
        let is_extreme = |count| count <= 1 || count + 1 >= tried;
        is_extreme(self.moves) && (!is_certain || is_extreme(self.stays))
    }

    /// Staying is the same as not happening for a call that need not happen.
    fn role(&self, states: usize, is_certain: bool) -> Option<Role> {
        let stays_at_target = self.stays == 1 && self.stayed_at == self.to;
        Some(match (self.moves, self.stays) {
            (0, stays) if !is_certain || stays == states => Role::Idle,
            (0, 0) => Role::Is(Action::Read, states as ValueId + 1, UNSEEN),
            (0, 1) => Role::Is(Action::Read, self.stayed_at, UNSEEN),
            (0, stays) if stays + 1 == states => {
                Role::Is(Action::Mismatch, self.refused_at, UNSEEN)
            }
            (moves, _) if moves + 1 == states && (!is_certain || stays_at_target) => {
                Role::Is(Action::Write, UNSEEN, self.to)
            }
            (1, stays) if !is_certain || stays == 0 => Role::Is(Action::Swap, self.from, self.to),
            _ => return None,
        })
    }
}

/// The key as reads, writes, swaps and mismatches, if that is all that the model makes of it.
pub fn learn<'a, M: Machine>(table: &Table<'a, M>) -> Option<Object<'a>> {
    let max_steps = MAX_STEPS.min(FREE_STEPS + M::TRIAL_STEPS * table.calls.len());
    let is_certain = |request: usize| table.requests[request].request.output.is_some();
    let mut behaviours = vec![Behaviour::default(); table.requests.len()];
    let mut tried = 0;
    while tried < table.states() {
        let state = tried as ValueId;
        tried += 1;
        for (request, seen) in behaviours.iter_mut().enumerate() {
            let next = table.ask(state, request as ValueId);
            match next.stays {
                true => (seen.stays, seen.stayed_at) = (seen.stays + 1, state + 1),
                false => seen.refused_at = state + 1,
            }
            match *next.moves() {
                [] => {}
                [to] if seen.moves == 0 || seen.to == to + 1 => {
                    (seen.moves, seen.from, seen.to) = (seen.moves + 1, state + 1, to + 1);
                }
                _ => return None,
            }
            seen.may_fit(tried, is_certain(request)).then_some(())?;
        }
        let is_over = table.stop().is_some() || table.budget.is_expired();
        if is_over || table.states() * behaviours.len() > max_steps {
            return None;
        }
    }
    let roles = behaviours.iter().enumerate();
    let roles = roles.map(|(request, seen)| seen.role(tried, is_certain(request)));
    let roles: Vec<Role> = roles.collect::<Option<_>>()?;
    let convert = |call: &Call| match roles[call.old as usize] {
        Role::Idle => None,
        Role::Is(action, old, new) => Some(Call {
            action,
            old,
            new,
            ..*call
        }),
    };
    Some(Object {
        subject: table.subject,
        calls: table.calls.iter().filter_map(convert).collect(),
        // Only explanations read them, and those of a user's model are written elsewhere.
        values: vec![&NO_VALUE; tried + 2],
        starts: table.starts.iter().map(|state| state + 1).collect(),
        starts_anywhere: false,
    })
}
