//! The messages of the control stream.

use std::collections::BTreeMap;

use refute_history::Nanos;

use crate::compat::Negotiation;
use crate::wire::{self, from_agent, to_agent};
use crate::{Call, LinkError, Reply};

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

fn empty() -> LinkError {
    LinkError::new("the peer sent a message of a kind that this version does not know")
}

impl FromAgent {
    pub(crate) fn into_wire(self, peer: &Negotiation) -> wire::FromAgent {
        let message = match self {
            FromAgent::Hello(hello) => from_agent::Message::Hello(wire::Hello {
                protocol: hello.protocol,
                version: hello.version,
                instance: hello.instance,
                clock: hello.clock,
                labels: hello.labels,
                typed_calls: true,
            }),
            FromAgent::Reply(reply) => from_agent::Message::Reply(reply.into_wire(peer.encoding())),
            FromAgent::Pong { sent_ns, agent_ns } => {
                from_agent::Message::Pong(wire::Pong { sent_ns, agent_ns })
            }
        };
        wire::FromAgent {
            message: Some(message),
        }
    }

    pub(crate) fn received(
        message: wire::FromAgent,
        peer: &Negotiation,
    ) -> Result<FromAgent, LinkError> {
        Ok(match message.message.ok_or_else(empty)? {
            from_agent::Message::Hello(hello) => {
                peer.greeted(hello.typed_calls);
                FromAgent::Hello(Hello {
                    protocol: hello.protocol,
                    version: hello.version,
                    instance: hello.instance,
                    clock: hello.clock,
                    labels: hello.labels,
                })
            }
            from_agent::Message::Reply(reply) => FromAgent::Reply(reply.into()),
            from_agent::Message::Pong(wire::Pong { sent_ns, agent_ns }) => {
                FromAgent::Pong { sent_ns, agent_ns }
            }
        })
    }
}

impl ToAgent {
    pub(crate) fn into_wire(self, peer: &Negotiation) -> wire::ToAgent {
        let message = match self {
            ToAgent::Welcome { instance } => to_agent::Message::Welcome(wire::Welcome {
                instance,
                typed_calls: true,
            }),
            ToAgent::Call(call) => to_agent::Message::Call(call.into_wire(peer.encoding())),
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

    pub(crate) fn received(
        message: wire::ToAgent,
        peer: &Negotiation,
    ) -> Result<ToAgent, LinkError> {
        Ok(match message.message.ok_or_else(empty)? {
            to_agent::Message::Welcome(welcome) => {
                peer.greeted(welcome.typed_calls);
                let instance = welcome.instance;
                ToAgent::Welcome { instance }
            }
            to_agent::Message::Call(call) => ToAgent::Call(call.into()),
            to_agent::Message::Heartbeat(beat) => ToAgent::Heartbeat(Heartbeat {
                sent_ns: beat.sent_ns,
                sessions: beat.sessions,
                settled_below: beat.settled_below,
            }),
        })
    }
}
