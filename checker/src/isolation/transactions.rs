//! A history taken apart into the reads and writes of each key.

use std::hint::black_box;
use std::mem::discriminant;
use std::ops::{Deref, Range};

use refute_history::packed::{Packed, PackedStep, Symbol};
use refute_history::{Model, Operation, Outcome, Value};

use super::groups::Groups;
use super::sessions::Sessions;
use super::shares::both;
use crate::Malformed;

/// So many transactions fit in the first-level cache.
const BATCH: usize = 32;
const VALUES_PER_CACHE_LINE: usize = 64 / size_of::<Value>();

/// A write of any transaction, or a read of one that is `ok`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    /// The transaction's position in the history.
    pub txn: u32,
    /// The step's position in [`Packed::steps`].
    pub index: u32,
    packed: PackedStep,
}

impl Deref for Step {
    type Target = PackedStep;

    fn deref(&self) -> &PackedStep {
        &self.packed
    }
}

/// A position in [`Transactions::steps`].
pub type StepId = u32;

pub struct Transactions<'a> {
    /// Their steps are not read from here, and may be absent.
    pub ops: &'a [Operation],
    pub packed: &'a Packed,
    pub holds_lists: bool,
    /// Within a key, the steps of one transaction are together and in order.
    pub steps: Groups<Step>,
    pub sessions: Sessions,
    /// Apart from the operations, so that looking one up seldom misses the cache.
    pub outcomes: Vec<Outcome>,
}

pub fn pack(model: Model, ops: &[Operation]) -> Result<Packed, Malformed> {
    let mut packed = Packed::new(model);
    for (position, op) in in_cached_batches(ops).enumerate() {
        packed.add(position, op).map_err(|cause| Malformed {
            op_id: op.op_id,
            cause: cause.to_string(),
        })?;
    }
    Ok(packed)
}

impl<'a> Transactions<'a> {
    pub fn new(ops: &'a [Operation], packed: &'a Packed, threads: usize) -> Transactions<'a> {
        let outcomes: Vec<Outcome> = ops.iter().map(|op| op.outcome).collect();
        let by_key = || {
            let steps = (0..).zip(&outcomes).flat_map(|(txn, outcome)| {
                steps_in(packed, txn).filter(move |step| !step.is_read || *outcome == Outcome::Ok)
            });
            Groups::of_each(packed.key_count(), steps, |step| step.key)
        };
        let (steps, sessions) = both(threads, by_key, || Sessions::of(ops));
        Transactions {
            ops,
            packed,
            holds_lists: packed.holds_lists(),
            steps,
            sessions,
            outcomes,
        }
    }

    pub fn step(&self, id: StepId) -> &Step {
        &self.steps.items()[id as usize]
    }

    pub fn steps_of(&self, key: u32) -> Range<StepId> {
        self.steps.range(key)
    }

    /// A transaction's steps in order, with the reads that were never answered.
    pub fn steps_in(&self, txn: u32) -> impl Iterator<Item = Step> + Clone + use<'a> {
        steps_in(self.packed, txn)
    }

    /// The steps on a key, one transaction at a time.
    pub fn visits(&self, key: u32) -> impl Iterator<Item = Range<StepId>> {
        let mut end = self.steps_of(key).start;
        let visits = self.steps.of(key).chunk_by(|a, b| a.txn == b.txn);
        visits.map(move |visit| {
            end += visit.len() as u32;
            end - visit.len() as u32..end
        })
    }

    /// What a read of a list returned.
    pub fn elements(&self, id: StepId) -> &'a [Symbol] {
        self.packed.elements(**self.step(id))
    }

    pub fn value(&self, id: StepId) -> Value {
        self.packed.value(**self.step(id))
    }

    /// The step's position in its transaction.
    pub fn place(&self, id: StepId) -> u32 {
        let step = self.step(id);
        step.index - self.packed.span(step.txn).start
    }

    pub fn txn_of(&self, id: StepId) -> u32 {
        self.step(id).txn
    }

    pub fn outcome_of(&self, id: StepId) -> Outcome {
        self.outcomes[self.txn_of(id) as usize]
    }

    pub fn op_of(&self, id: StepId) -> &'a Operation {
        &self.ops[self.txn_of(id) as usize]
    }
}

fn steps_in(packed: &Packed, txn: u32) -> impl Iterator<Item = Step> + Clone {
    let steps = packed.span(txn).zip(packed.steps_of(txn));
    steps.map(move |(index, &packed)| Step { txn, index, packed })
}

/// Steps are scattered over the heap, and waiting for each in turn would take most of a check's
/// time. In a loop that does nothing but touch them, the processor waits for many at once.
pub fn in_cached_batches(ops: &[Operation]) -> impl Iterator<Item = &Operation> {
    ops.chunks(BATCH).flat_map(|batch| {
        let sides = batch
            .iter()
            .flat_map(|op| [&op.input, &op.output])
            .filter_map(Value::as_list);
        sides.clone().for_each(touch);
        sides.flatten().filter_map(Value::as_list).for_each(touch);
        batch
    })
}

fn touch(values: &[Value]) {
    for value in values.iter().step_by(VALUES_PER_CACHE_LINE) {
        black_box(discriminant(value));
    }
}
