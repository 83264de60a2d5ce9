//! Keeps a client from overwriting what a fault may have lost before anyone has looked at it.

use std::collections::HashSet;

use refute_history::{Model, Nanos, OpType, Operation, Value};

use super::final_read;
use crate::UsedKey;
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
    pub fn admit(&mut self, request: Request, healed_ts: Nanos) -> Request {
        if self.healed_ts.replace(healed_ts) != Some(healed_ts) {
            self.read.clear();
        }
        let unread = overwritten(&request).find(|key| !self.read.contains(*key));
        let key = unread.map(|key| UsedKey(key.to_owned()));
        match key.and_then(|key| final_read(self.model, &key, request.tenant.as_deref())) {
            Some(read) => {
                self.deferred = Some(request);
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
pub(super) fn overwritten(request: &Request) -> impl Iterator<Item = &str> {
    let is_txn = request.op_type == OpType::Txn;
    let steps = request
        .steps()
        .filter(move |step| is_txn && step.action == Step::WRITE);
    let replaces = request.op_type.overwrites() || request.op_type == OpType::Cas;
    let alone = Value::as_text(&request.key).filter(|_| replaces);
    steps.map(|step| step.key).chain(alone)
}
