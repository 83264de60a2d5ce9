//! Keeps a client from overwriting what a fault may have lost before anyone has looked at it.

use std::collections::HashSet;

use refute_history::{Model, Nanos, OpType, Operation, Value};

use super::{Dice, final_read};
use crate::UsedKey;
use crate::cues::Caution;
use crate::driver::{Request, Step};

pub(super) struct ReadFirst {
    model: Model,
    healed_ts: Option<Nanos>,
    /// The keys that this client has read since then.
    read: HashSet<String>,
    /// The write that waits for the read which was sent in its place.
    pub deferred: Option<Request>,
}

impl ReadFirst {
    pub fn new(model: Model) -> ReadFirst {
        ReadFirst {
            model,
            healed_ts: None,
            read: HashSet::new(),
            deferred: None,
        }
    }

    /// The request itself, or the read that must go before it.
    pub fn admit(&mut self, request: Request, caution: Caution, dice: &Dice) -> Request {
        if std::mem::replace(&mut self.healed_ts, caution.healed_ts) != caution.healed_ts {
            self.read.clear();
        }
        // One read shows only one node at one moment. A key that is left alone is seen by every
        // node's final read.
        let kept = overwritten(&request).find(|key| dice.is_spare(key, caution.spared));
        let is_unread = |key: &&str| self.healed_ts.is_some() && !self.read.contains(*key);
        let unread = overwritten(&request).find(is_unread);
        let (is_kept, key) = (kept.is_some(), kept.or(unread));
        let key = key.map(|key| UsedKey(key.to_owned()));
        match key.and_then(|key| final_read(self.model, &key, request.tenant.as_deref())) {
            Some(read) => {
                self.deferred = (!is_kept).then_some(request);
                read
            }
            None => request,
        }
    }

    pub fn observe(&mut self, operation: &Operation) {
        if !operation.is_ok() {
            self.deferred = None;
        } else if self.healed_ts.is_some_and(|ts| operation.invoke_ts >= ts) {
            let reads = operation.accesses().filter(|it| !it.op_type.is_write());
            let keys = reads.filter_map(|read| read.key.as_text());
            self.read.extend(keys.map(str::to_owned));
        }
    }
}

/// A `cas` is among them because it would change a key that is to be left alone.
fn overwritten(request: &Request) -> impl Iterator<Item = &str> {
    let is_txn = request.op_type == OpType::Txn;
    let steps = request
        .steps()
        .filter(move |step| is_txn && step.action == Step::WRITE);
    let replaces = request.op_type.overwrites() || request.op_type == OpType::Cas;
    let alone = Value::as_text(&request.key).filter(|_| replaces);
    steps.map(|step| step.key).chain(alone)
}
