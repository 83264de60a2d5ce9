//! What the clients did beside the witness: their errors, and other operations on its values.

use std::collections::HashMap;

use refute_history::{Model, Nanos, Observations, OpType, Operation, Outcome, Value};
use refute_verdict::{Subject, WitnessOperation};
use serde::Serialize;

use super::log_lines::kind_of;
use super::values::{Values, for_each_plain};
use super::{Inquiry, Room};

/// An error that holds a random word would otherwise be a new kind each time.
const MAX_KINDS_COUNTED: usize = 1_000;
const MAX_KINDS_SHOWN: usize = 6;
/// A value that more operations carry than this names none of them.
const MAX_CARRIERS: usize = 4;

/// Errors that differ only in their numbers.
#[derive(Clone, Debug, Serialize)]
pub(super) struct ClientError {
    pub op_type: OpType,
    pub outcome: Outcome,
    pub count: u64,
    pub first_ts: Nanos,
    /// The first of them.
    pub error: String,
}

/// Give it each operation of the trial.
pub struct ClientActivity {
    witness: Vec<u64>,
    /// Each value in question, as text and as a number, with the operations that were given it.
    carriers: Vec<([Value; 2], Vec<Operation>)>,
    errors: HashMap<(OpType, Outcome, u64), ClientError>,
}

impl Inquiry<'_> {
    pub fn client_activity(&self) -> ClientActivity {
        let sought = Values::of(self).all.into_iter();
        let sought = sought.filter(|it| it.is_in_question && it.is_distinctive());
        let spellings = |text: String| [text.parse::<i64>().ok().into(), text.into()];
        ClientActivity {
            witness: self.witness().iter().map(|op| op.op_id).collect(),
            carriers: sought.map(|it| (spellings(it.text), Vec::new())).collect(),
            errors: HashMap::new(),
        }
    }
}

impl ClientActivity {
    pub fn add(&mut self, op: &Operation) {
        if let Some(error) = op
            .error
            .as_deref()
            .filter(|_| !op.is_ok() && !op.is_mismatch())
        {
            let key = (op.op_type, op.outcome, kind_of(error));
            if self.errors.len() < MAX_KINDS_COUNTED || self.errors.contains_key(&key) {
                let known = self.errors.entry(key).or_insert_with(|| ClientError {
                    op_type: op.op_type,
                    outcome: op.outcome,
                    count: 0,
                    first_ts: op.invoke_ts,
                    error: error.to_owned(),
                });
                known.count += 1;
                known.first_ts = known.first_ts.min(op.invoke_ts);
            }
        }
        for (spellings, carriers) in self
            .carriers
            .iter_mut()
            .filter(|it| it.1.len() <= MAX_CARRIERS)
        {
            let mut is_given = false;
            for_each_plain(&op.input, &mut |it| is_given |= spellings.contains(it));
            carriers.extend(is_given.then(|| op.clone()));
        }
    }

    /// The commonest first.
    pub(super) fn errors(&self, room: Room) -> Vec<ClientError> {
        let mut all = Vec::from_iter(self.errors.values());
        all.sort_by_key(|it| (std::cmp::Reverse(it.count), it.first_ts));
        let shown = all.into_iter().take(room.items(MAX_KINDS_SHOWN));
        Vec::from_iter(shown.map(|it| ClientError {
            error: room.text(&it.error, 200),
            ..it.clone()
        }))
    }

    pub(super) fn related(&self) -> Vec<WitnessOperation> {
        let few = self.carriers.iter().filter(|it| it.1.len() <= MAX_CARRIERS);
        let mut ops = Vec::from_iter(few.flat_map(|it| &it.1));
        ops.retain(|op| !self.witness.contains(&op.op_id));
        ops.sort_by_key(|op| op.op_id);
        ops.dedup_by_key(|op| op.op_id);
        let subject = Subject {
            model: Model::Custom,
            ops: &[],
            observations: &Observations::default(),
        };
        Vec::from_iter(ops.into_iter().map(|op| WitnessOperation::of(subject, op)))
    }
}
