//! The messages of the record stream: operations, logs and what happened to processes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use refute_history::{Nanos, NodeChange, OpKind, OpType, Operation, Outcome, RequestTags, Value};

use crate::LinkError;
use crate::wire::{self, operation, recorded};

#[derive(Clone, Debug)]
pub struct Entry {
    pub sequence: u64,
    pub instance: String,
    /// What [`Recorded::encode`] gave.
    pub recorded: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recorded {
    pub session: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// On the agent's clock, and not yet numbered.
    Operations(Vec<Operation>),
    /// Whole lines, from an agent that does not say when it read them.
    Log(Vec<u8>),
    /// Whole lines, and when the agent read them.
    TimedLog {
        at_ns: Nanos,
        lines: Vec<u8>,
    },
    Process {
        at_ns: Nanos,
        process: String,
        change: NodeChange,
    },
    OperatorCall(OperatorCall),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OperatorCall {
    pub id: u64,
    pub template: String,
    pub timeout: Duration,
}

impl Recorded {
    pub fn encode(&self) -> Vec<u8> {
        let mut log_ns = None;
        let content = match &self.content {
            Content::Operations(ops) => recorded::Content::Operations(encode_operations(ops)),
            Content::Log(lines) => recorded::Content::Log(Bytes::copy_from_slice(lines)),
            Content::TimedLog { at_ns, lines } => {
                log_ns = Some(*at_ns);
                recorded::Content::Log(Bytes::copy_from_slice(lines))
            }
            Content::Process {
                at_ns,
                process,
                change,
            } => {
                let mut message = wire::ProcessChange {
                    at_ns: *at_ns,
                    process: process.clone(),
                    ..Default::default()
                };
                if let NodeChange::Exited {
                    code,
                    signal,
                    asked,
                } = *change
                {
                    message = wire::ProcessChange {
                        exited: true,
                        code,
                        signal,
                        asked,
                        ..message
                    };
                }
                recorded::Content::Process(message)
            }
            Content::OperatorCall(call) => recorded::Content::OperatorCall(wire::OperatorCall {
                id: call.id,
                template: call.template.clone(),
                timeout_ms: call.timeout.as_millis() as u64,
            }),
        };
        let (session, content) = (self.session.clone(), Some(content));
        wire::Recorded {
            session,
            log_ns,
            content,
        }
        .encode_to_vec()
    }

    pub fn decode(bytes: Bytes) -> Result<Recorded, LinkError> {
        let message = wire::Recorded::decode(bytes).map_err(LinkError::new)?;
        let content = match message
            .content
            .ok_or_else(|| LinkError::new("an entry is empty"))?
        {
            recorded::Content::Operations(batch) => Content::Operations(decode_operations(batch)?),
            recorded::Content::Log(lines) => match (message.log_ns, lines.into()) {
                (Some(at_ns), lines) => Content::TimedLog { at_ns, lines },
                (None, lines) => Content::Log(lines),
            },
            recorded::Content::Process(wire::ProcessChange {
                at_ns,
                process,
                exited,
                code,
                signal,
                asked,
            }) => {
                let change = match exited {
                    true => NodeChange::Exited {
                        code,
                        signal,
                        asked,
                    },
                    false => NodeChange::Started,
                };
                Content::Process {
                    at_ns,
                    process,
                    change,
                }
            }
            recorded::Content::OperatorCall(call) => Content::OperatorCall(OperatorCall {
                id: call.id,
                template: call.template,
                timeout: Duration::from_millis(call.timeout_ms),
            }),
        };
        Ok(Recorded {
            session: message.session,
            content,
        })
    }
}

fn encode_operations(ops: &[Operation]) -> wire::Operations {
    // One buffer holds the JSON of the whole batch, which saves three allocations an operation.
    let mut json = Vec::with_capacity(ops.len() * 48);
    let mut ends = Vec::with_capacity(ops.len() * 3);
    for value in ops.iter().flat_map(|op| [&op.key, &op.input, &op.output]) {
        if !value.is_null() {
            serde_json::to_writer(&mut json, value).expect("a value is JSON, and a Vec takes any");
        }
        ends.push(json.len());
    }
    let (json, mut ends, mut start) = (Bytes::from(json), ends.into_iter(), 0);
    let mut next_value = || {
        let end = ends.next().unwrap_or(start);
        json.slice(std::mem::replace(&mut start, end)..end)
    };
    let mut last_node = "";
    let operations = ops.iter().map(|op| {
        let node = op.node_seen.as_deref().unwrap_or_default();
        let outcome = match op.outcome {
            Outcome::Ok => operation::Outcome::Ok,
            Outcome::Fail => operation::Outcome::Fail,
            Outcome::Unknown => operation::Outcome::Unknown,
        };
        wire::Operation {
            process_id: op.process_id,
            op_type: op.op_type.name().to_owned(),
            own_write: op.op_type.own_kind().map(|kind| kind == OpKind::Write),
            key: next_value(),
            input: next_value(),
            output: next_value(),
            outcome: outcome.into(),
            error: op.error.as_deref().map(str::to_owned),
            invoke_ns: op.invoke_ts,
            complete_ns: op.complete_ts,
            send_lag_ns: op.send_lag,
            node_seen: (std::mem::replace(&mut last_node, node) != node).then(|| node.to_owned()),
            is_final: op.is_final,
            never_sent: op.never_sent,
            idempotency_key: op.idempotency_key().map(str::to_owned),
            tenant: op.tenant().map(str::to_owned),
        }
    });
    wire::Operations {
        operations: operations.collect(),
    }
}

fn decode_operations(batch: wire::Operations) -> Result<Vec<Operation>, LinkError> {
    let value = |json: &Bytes| match json.is_empty() {
        true => Ok(Value::Null),
        false => serde_json::from_slice(json).map_err(LinkError::new),
    };
    let mut node_seen: Option<Arc<str>> = None;
    let mut ops = Vec::with_capacity(batch.operations.len());
    for op in batch.operations {
        let unknown = || LinkError::new(format!("unknown operation `{}`", op.op_type));
        let op_type = match op.own_write {
            Some(true) => OpType::own(&op.op_type, OpKind::Write).map_err(LinkError::new)?,
            Some(false) => OpType::own(&op.op_type, OpKind::Read).map_err(LinkError::new)?,
            None => OpType::named(&op.op_type).ok_or_else(unknown)?,
        };
        let outcome = match op.outcome() {
            operation::Outcome::Ok => Outcome::Ok,
            operation::Outcome::Fail => Outcome::Fail,
            operation::Outcome::Unknown => Outcome::Unknown,
        };
        if let Some(node) = op.node_seen {
            node_seen = (!node.is_empty()).then(|| node.into());
        }
        let tags = RequestTags {
            idempotency_key: op.idempotency_key,
            tenant: op.tenant,
        };
        ops.push(Operation {
            key: value(&op.key)?,
            input: value(&op.input)?,
            output: value(&op.output)?,
            outcome,
            error: op.error.map(Into::into),
            complete_ts: op.complete_ns,
            send_lag: op.send_lag_ns,
            node_seen: node_seen.clone(),
            is_final: op.is_final,
            never_sent: op.never_sent,
            tags: (tags != RequestTags::default()).then(|| Box::new(tags)),
            ..Operation::invoked(0, op.process_id, op_type, op.invoke_ns)
        });
    }
    Ok(ops)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_arrives_as_it_was_recorded() {
        let full = Operation {
            key: "k\"1".into(),
            input: Value::list([1, 2]),
            output: Value::map([("a", 1)]),
            outcome: Outcome::Fail,
            error: Some("mismatch".into()),
            complete_ts: 9,
            send_lag: 3,
            node_seen: Some("n1".into()),
            is_final: true,
            never_sent: true,
            tags: Some(Box::new(RequestTags {
                idempotency_key: Some("i".into()),
                tenant: Some("t".into()),
            })),
            ..Operation::invoked(0, 7, OpType::Cas, -5)
        };
        let bare = Operation::invoked(0, 8, OpType::Read, 1);
        let own = |name, kind| Operation::invoked(0, 9, OpType::own(name, kind).unwrap(), 1);
        let (writes, reads) = (
            own("read", OpKind::Write),
            own("order-status", OpKind::Read),
        );
        let ops = vec![bare.clone(), full.clone(), full, bare, writes, reads];
        let sent = Recorded {
            session: "s".into(),
            content: Content::Operations(ops),
        };
        assert_eq!(Recorded::decode(sent.encode().into()).unwrap(), sent);
    }
}
