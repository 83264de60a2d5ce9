//! What verifiers work with: plain scans of the whole history, and none of the checkers' indexes.

use refute_history::{OpType, Operation, Outcome, Value};
use serde::de::DeserializeOwned;

use crate::{Anomaly, Subject, Verification};

/// Why a verifier does not accept a witness.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("this checker reports no `{0}`")]
    ForeignAnomaly(String),
    #[error("the history has no operation {0}")]
    NoOperation(u64),
    #[error("the anomaly does not give its `{0}`")]
    NoDetail(&'static str),
    #[error("there is no {kind} edge from op {from} to op {to} that continues the cycle")]
    NoEdge { kind: String, from: u64, to: u64 },
    /// The step of the verifier's own argument that does not hold.
    #[error("{0}")]
    Unmet(&'static str),
}

/// The outcome of one step in verifying a witness.
pub(crate) type Checked<T = ()> = Result<T, Rejection>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Checked {
    holds.then_some(()).ok_or(Rejection::Unmet(otherwise))
}

#[derive(Clone, Copy)]
pub(crate) struct Witness<'a> {
    pub subject: Subject<'a>,
    pub anomaly: &'a Anomaly,
}

impl<'a> Witness<'a> {
    pub(crate) fn confirm(
        subject: Subject<'a>,
        anomaly: &'a Anomaly,
        verifier: impl FnOnce(Witness<'a>) -> Checked,
    ) -> Verification {
        match verifier(Witness { subject, anomaly }) {
            Ok(()) => Verification::Verified,
            Err(why) => Verification::Rejected(why.to_string()),
        }
    }

    pub(crate) fn kind(self) -> &'a str {
        &self.anomaly.kind
    }

    pub(crate) fn foreign(self) -> Checked {
        Err(Rejection::ForeignAnomaly(self.kind().to_owned()))
    }

    pub(crate) fn by_id(self, op_id: u64) -> Checked<&'a Operation> {
        let op = self.subject.ops.iter().find(|op| op.op_id == op_id);
        op.ok_or(Rejection::NoOperation(op_id))
    }

    pub(crate) fn op(self, place: usize) -> Checked<&'a Operation> {
        let op_id = self.anomaly.witness.get(place);
        self.by_id(*op_id.ok_or(Rejection::Unmet("the witness is too short"))?)
    }

    /// A successful operation of the witness, on the same object as its first.
    pub(crate) fn ok(self, place: usize, types: &[OpType]) -> Checked<&'a Operation> {
        let (first, op) = (self.op(0)?, self.op(place)?);
        let same_object = op.key == first.key && op.tenant() == first.tenant();
        require(same_object, "the operations are on different keys")?;
        require(
            types.contains(&op.op_type),
            "an operation has the wrong type",
        )?;
        require(op.is_ok(), "an operation did not succeed")?;
        Ok(op)
    }

    pub(crate) fn detail<T: DeserializeOwned>(self, name: &'static str) -> Checked<T> {
        let detail = self.anomaly.detail.get(name);
        let detail = detail.and_then(|detail| T::deserialize(detail).ok());
        detail.ok_or(Rejection::NoDetail(name))
    }

    pub(crate) fn element(self) -> Checked<Value> {
        self.detail("element")
    }

    /// Every operation on the same object as `op`.
    pub(crate) fn beside(self, op: &'a Operation) -> impl Iterator<Item = &'a Operation> + Clone {
        let ops = self.subject.ops.iter();
        ops.filter(move |other| other.key == op.key && other.tenant() == op.tenant())
    }

    /// The operations of one type on the same object that may have taken effect.
    pub(crate) fn possible(
        self,
        op: &'a Operation,
        op_type: OpType,
    ) -> impl Iterator<Item = &'a Operation> + Clone {
        let ops = self.beside(op);
        ops.filter(move |other| other.op_type == op_type && other.outcome != Outcome::Fail)
    }

    /// The attempts at the request that `op` belongs to which may have taken effect.
    pub(crate) fn attempts(self, op: &'a Operation) -> impl Iterator<Item = &'a Operation> + Clone {
        let key = op.idempotency_key();
        self.possible(op, op.op_type).filter(move |other| {
            other.op_id == op.op_id || (key.is_some() && other.idempotency_key() == key)
        })
    }

    /// The successful final reads of the same object.
    pub(crate) fn finals(self, op: &'a Operation, read: OpType) -> Vec<&'a Operation> {
        let reads = self.possible(op, read).filter(|op| op.is_ok());
        if self.subject.ops.iter().any(|op| op.is_final) {
            return reads.filter(|op| op.is_final).collect();
        }
        let mut quiet_from = None;
        for other in self.beside(op) {
            let writes = other.op_type != read && other.op_type != OpType::Dequeue;
            if writes && other.outcome != Outcome::Fail {
                let ended = other.is_ok().then_some(other.complete_ts);
                quiet_from = quiet_from.max(ended.or(Some(other.invoke_ts)));
            }
        }
        reads.filter(|op| Some(op.invoke_ts) > quiet_from).collect()
    }

    /// Whether none of `reads` began on the same node after `read` had ended.
    pub(crate) fn is_last_word(read: &Operation, reads: &[&Operation]) -> bool {
        let later = |other: &&Operation| other.node_seen == read.node_seen && read.precedes(other);
        !reads.iter().rev().any(later)
    }

    /// Whether one node answered both or, if neither names a node, one process made both.
    pub(crate) fn have_one_observer(one: &Operation, other: &Operation) -> bool {
        one.node_seen == other.node_seen
            && (one.node_seen.is_some() || one.process_id == other.process_id)
    }

    /// Whether none of `reads` with the same observer began after `read` had ended.
    pub(crate) fn is_observers_last(read: &Operation, reads: &[&Operation]) -> bool {
        let mut reads = reads.iter();
        !reads.any(|other| Witness::have_one_observer(read, other) && read.precedes(other))
    }

    /// Confirms that no write can explain the element, which `read` is known to have returned.
    pub(crate) fn never_written(self, read: &'a Operation, write: OpType) -> Checked {
        let element = self.element()?;
        let mut writes = self.possible(read, write);
        let explained = writes.any(|write| write.input == element && !read.precedes(write));
        require(!explained, "a write of the element may have come first")
    }
}
