//! Packs transactions while a file is read, so that their values are never all held at once.

use rustc_hash::FxHashSet;

use super::History;
use crate::packed::Packed;
use crate::{Model, NEVER, Operation, Value};

pub struct Packer {
    packed: Packed,
    /// How many operations have been looked at, and those among them that are not packed.
    seen: usize,
    left: Vec<usize>,
    /// Some operation must be seen as it is: it is malformed, or a repeat of a request.
    has_given_up: bool,
}

impl Packer {
    /// `None` for a model without transactions.
    pub fn of(model: Option<Model>) -> Option<Packer> {
        let model = model.filter(|it| matches!(it, Model::ListAppend | Model::RwRegister))?;
        Some(Packer {
            packed: Packed::new(model),
            seen: 0,
            left: Vec::new(),
            has_given_up: false,
        })
    }

    /// Packs the operations that have completed, or with `is_end` all.
    pub fn pack(&mut self, ops: &mut [Operation], is_end: bool) {
        self.left.extend(self.seen..ops.len());
        self.seen = ops.len();
        if self.has_given_up {
            return;
        }
        self.left.retain(|position| {
            let op = &mut ops[*position];
            if self.has_given_up || (op.complete_ts == NEVER && !is_end) {
                return true;
            }
            self.has_given_up =
                op.idempotency_key().is_some() || self.packed.add(*position, op).is_err();
            if !self.has_given_up {
                (op.input, op.output) = (Value::Null, Value::Null);
            }
            self.has_given_up
        });
    }

    pub fn finish(mut self, history: &mut History) {
        self.pack(&mut history.ops, true);
        if !self.has_given_up {
            history.packed = Some(self.packed);
            return;
        }
        let ops = (0..).zip(&mut history.ops);
        for (position, op) in ops.filter(|(at, _)| self.left.binary_search(at).is_err()) {
            self.packed.unpack(position as u32, op);
        }
    }
}

impl History {
    /// The steps of all the transactions, if [`read_packed`](super::read_packed) packed them.
    #[doc(hidden)]
    pub fn packed(&self) -> Option<&Packed> {
        self.packed.as_ref()
    }

    /// Gives every transaction its steps again.
    #[doc(hidden)]
    pub fn unpack(&mut self) {
        if let Some(packed) = self.packed.take() {
            (0..)
                .zip(&mut self.ops)
                .for_each(|(position, op)| packed.unpack(position, op));
        }
    }

    /// Gives their steps to some transactions, to all that share a key with those, and so on for
    /// as many `rounds`.
    #[doc(hidden)]
    pub fn unpack_around(&mut self, op_ids: &FxHashSet<u64>, rounds: usize) {
        let Some(packed) = self.packed.take() else {
            return;
        };
        let mut is_wanted = Vec::from_iter(self.ops.iter().map(|op| op_ids.contains(&op.op_id)));
        let mut is_touched = vec![false; packed.key_count()];
        let keys = |position: u32| {
            packed
                .steps_of(position)
                .iter()
                .map(|step| step.key as usize)
        };
        for _ in 0..rounds {
            let wanted = (0..).zip(&is_wanted).filter(|(_, is_wanted)| **is_wanted);
            wanted
                .flat_map(|(position, _)| keys(position))
                .for_each(|key| is_touched[key] = true);
            for (position, is_wanted) in (0..).zip(&mut is_wanted) {
                *is_wanted |= keys(position).any(|key| is_touched[key]);
            }
        }
        let ops = (0..)
            .zip(&mut self.ops)
            .filter(|(at, _)| is_wanted[*at as usize]);
        ops.for_each(|(position, op)| packed.unpack(position, op));
    }
}
