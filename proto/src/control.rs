//! The messages of the control stream.

use std::collections::BTreeMap;

use refute_history::{Bound, Evidence, Nanos, Side};
use serde::Serialize;

use crate::wire::{self, evidence::Needs, from_agent, refusal::Kind, reply, to_agent};
use crate::{LinkError, Request};

#[derive(Clone, Debug)]
pub enum FromAgent {
    Hello(Hello),
    Reply(Reply),
    Pong { sent_ns: Nanos, agent_ns: Nanos },
}

#[derive(Clone, Debug)]
pub enum ToAgent {
    Welcome { instance: String },
    Call(Call),
    Heartbeat(Heartbeat),
}

#[derive(Clone, Debug)]
pub struct Hello {
    pub protocol: u32,
    pub version: String,
    pub instance: String,
    pub clock: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub sent_ns: Nanos,
    pub sessions: Vec<String>,
    pub settled_below: u64,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: u64,
    pub session: String,
    pub trace_parent: String,
    pub operator: String,
    pub run: String,
    request: bytes::Bytes,
}

impl Call {
    pub fn new(id: u64, session: &str, request: &Request) -> Call {
        Call {
            id,
            session: session.to_owned(),
            trace_parent: match request.is_polled() {
                true => String::new(),
                false => crate::trace::parent(),
            },
            operator: String::new(),
            run: String::new(),
            request: serde_json::to_vec(request).unwrap_or_default().into(),
        }
    }

    pub fn request(&self) -> Result<Request, Refusal> {
        let unreadable =
            |error| Refusal::Failed(format!("the agent cannot read the request: {error}"));
        serde_json::from_slice(&self.request).map_err(unreadable)
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub id: u64,
    pub spooled: u64,
    pub result: Result<Answer, Refusal>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    body: bytes::Bytes,
    pub evidence: Vec<Evidence>,
}

impl Answer {
    pub fn of(body: impl Serialize) -> Answer {
        Answer {
            body: serde_json::to_vec(&body).unwrap_or_default().into(),
            evidence: Vec::new(),
        }
    }

    pub fn body<T: serde::de::DeserializeOwned>(&self) -> Result<T, Refusal> {
        let unreadable =
            |error| Refusal::Failed(format!("the agent's answer is unreadable: {error}"));
        serde_json::from_slice(&self.body).map_err(unreadable)
    }
}

/// Why a call was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Failed(String),
    /// The host lacks something, or the agent's policy does not allow it.
    #[error("{0}")]
    UnmetNeed(String),
    /// A driver or a client program misbehaved.
    #[error("{0}")]
    Client(String),
    /// The agent, or its memory of the session, is gone.
    #[error("{0}")]
    Lost(String),
}

impl Refusal {
    pub fn failed(cause: impl ToString) -> Refusal {
        Refusal::Failed(cause.to_string())
    }
}

fn empty() -> LinkError {
    LinkError::new("the peer sent a message of a kind that this version does not know")
}

impl From<FromAgent> for wire::FromAgent {
    fn from(message: FromAgent) -> wire::FromAgent {
        let message = match message {
            FromAgent::Hello(hello) => from_agent::Message::Hello(wire::Hello {
                protocol: hello.protocol,
                version: hello.version,
                instance: hello.instance,
                clock: hello.clock,
                labels: hello.labels,
            }),
            FromAgent::Reply(reply) => from_agent::Message::Reply(reply.into()),
            FromAgent::Pong { sent_ns, agent_ns } => {
                from_agent::Message::Pong(wire::Pong { sent_ns, agent_ns })
            }
        };
        wire::FromAgent {
            message: Some(message),
        }
    }
}

impl TryFrom<wire::FromAgent> for FromAgent {
    type Error = LinkError;

    fn try_from(message: wire::FromAgent) -> Result<FromAgent, LinkError> {
        Ok(match message.message.ok_or_else(empty)? {
            from_agent::Message::Hello(hello) => FromAgent::Hello(Hello {
                protocol: hello.protocol,
                version: hello.version,
                instance: hello.instance,
                clock: hello.clock,
                labels: hello.labels,
            }),
            from_agent::Message::Reply(reply) => FromAgent::Reply(reply.try_into()?),
            from_agent::Message::Pong(wire::Pong { sent_ns, agent_ns }) => {
                FromAgent::Pong { sent_ns, agent_ns }
            }
        })
    }
}

impl From<ToAgent> for wire::ToAgent {
    fn from(message: ToAgent) -> wire::ToAgent {
        let message = match message {
            ToAgent::Welcome { instance } => to_agent::Message::Welcome(wire::Welcome { instance }),
            ToAgent::Call(call) => to_agent::Message::Call(wire::Call {
                id: call.id,
                session: call.session,
                request: call.request,
                trace_parent: call.trace_parent,
                operator: call.operator,
                run: call.run,
            }),
            ToAgent::Heartbeat(beat) => to_agent::Message::Heartbeat(wire::Heartbeat {
                sent_ns: beat.sent_ns,
                sessions: beat.sessions,
                settled_below: beat.settled_below,
            }),
        };
        wire::ToAgent {
            message: Some(message),
        }
    }
}

impl TryFrom<wire::ToAgent> for ToAgent {
    type Error = LinkError;

    fn try_from(message: wire::ToAgent) -> Result<ToAgent, LinkError> {
        Ok(match message.message.ok_or_else(empty)? {
            to_agent::Message::Welcome(wire::Welcome { instance }) => ToAgent::Welcome { instance },
            to_agent::Message::Call(call) => ToAgent::Call(Call {
                id: call.id,
                session: call.session,
                request: call.request,
                trace_parent: call.trace_parent,
                operator: call.operator,
                run: call.run,
            }),
            to_agent::Message::Heartbeat(beat) => ToAgent::Heartbeat(Heartbeat {
                sent_ns: beat.sent_ns,
                sessions: beat.sessions,
                settled_below: beat.settled_below,
            }),
        })
    }
}

impl From<Reply> for wire::Reply {
    fn from(reply: Reply) -> wire::Reply {
        let refusal = |kind: Kind, message| {
            reply::Result::Refusal(wire::Refusal {
                kind: kind.into(),
                message,
            })
        };
        let result = match reply.result {
            Ok(answer) => reply::Result::Answer(wire::Answer {
                body: answer.body,
                evidence: answer.evidence.into_iter().map(Into::into).collect(),
            }),
            Err(Refusal::Failed(message)) => refusal(Kind::Failed, message),
            Err(Refusal::UnmetNeed(message)) => refusal(Kind::UnmetNeed, message),
            Err(Refusal::Client(message)) => refusal(Kind::Client, message),
            Err(Refusal::Lost(message)) => refusal(Kind::Lost, message),
        };
        wire::Reply {
            id: reply.id,
            spooled: reply.spooled,
            result: Some(result),
        }
    }
}

impl TryFrom<wire::Reply> for Reply {
    type Error = LinkError;

    fn try_from(reply: wire::Reply) -> Result<Reply, LinkError> {
        let result = match reply.result.ok_or_else(empty)? {
            reply::Result::Answer(answer) => Ok(Answer {
                body: answer.body,
                evidence: answer.evidence.into_iter().map(Into::into).collect(),
            }),
            reply::Result::Refusal(refusal) => Err(match refusal.kind() {
                Kind::Failed => Refusal::Failed(refusal.message),
                Kind::UnmetNeed => Refusal::UnmetNeed(refusal.message),
                Kind::Client => Refusal::Client(refusal.message),
                Kind::Lost => Refusal::Lost(refusal.message),
            }),
        };
        Ok(Reply {
            id: reply.id,
            spooled: reply.spooled,
            result,
        })
    }
}

impl From<Evidence> for wire::Evidence {
    fn from(evidence: Evidence) -> wire::Evidence {
        wire::Evidence {
            of_victim: evidence.side == Side::Victim,
            what: evidence.what,
            value: evidence.value,
            needs: evidence.needs.map(|bound| match bound {
                Bound::AtLeast(bound) => Needs::AtLeast(bound),
                Bound::AtMost(bound) => Needs::AtMost(bound),
                Bound::SumAtLeast(bound) => Needs::SumAtLeast(bound),
            }),
        }
    }
}

/// It names no node: the coordinator knows whom it asked, and takes no agent's word for that.
impl From<wire::Evidence> for Evidence {
    fn from(evidence: wire::Evidence) -> Evidence {
        let side = if evidence.of_victim {
            Side::Victim
        } else {
            Side::Injector
        };
        Evidence {
            needs: evidence.needs.map(|needs| match needs {
                Needs::AtLeast(bound) => Bound::AtLeast(bound),
                Needs::AtMost(bound) => Bound::AtMost(bound),
                Needs::SumAtLeast(bound) => Bound::SumAtLeast(bound),
            }),
            ..Evidence::new(side, evidence.what, evidence.value)
        }
    }
}
