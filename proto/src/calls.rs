//! One call to an agent, and its reply.

use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use refute_history::{Bound, Evidence, Side};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::answers::Body;
use crate::compat::{Encoding, from_json, to_json};
use crate::convert::{FromWire, ToWire, require_whole};
use crate::wire::{self, evidence::Needs, refusal::Kind, reply};
use crate::{AnswerBody, MAX_MESSAGE_BYTES, Request};

/// Leaves room for the rest of a reply.
const MAX_BODY_BYTES: usize = MAX_MESSAGE_BYTES - (1 << 20);

#[derive(Clone, Debug)]
pub struct Call {
    pub id: u64,
    pub session: String,
    pub trace_parent: String,
    pub operator: String,
    pub run: String,
    /// One that cannot be read is refused, and the stream goes on.
    request: Result<Arc<Request>, Refusal>,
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
            request: Ok(Arc::new(request.clone())),
        }
    }

    pub fn request(&self) -> Result<Request, Refusal> {
        self.request.clone().map(Arc::unwrap_or_clone)
    }

    pub(crate) fn into_wire(self, encoding: Encoding) -> wire::Call {
        let (json, typed): (_, Option<wire::Request>) = match (self.request, encoding) {
            (Ok(request), Encoding::Typed) => (None, Arc::unwrap_or_clone(request).to_wire()),
            (Ok(request), Encoding::Json) => (Some(to_json(&request)), None),
            (Err(_), _) => (None, None),
        };
        wire::Call {
            id: self.id,
            session: self.session,
            trace_parent: self.trace_parent,
            operator: self.operator,
            run: self.run,
            request: json.unwrap_or_default(),
            typed_request_size: typed.as_ref().map_or(0, Message::encoded_len) as u64,
            typed_request: typed,
        }
    }
}

impl From<wire::Call> for Call {
    fn from(call: wire::Call) -> Call {
        let request = match call.typed_request {
            Some(typed) => require_whole(&typed, call.typed_request_size)
                .and_then(|()| Request::from_wire(typed))
                .map_err(unreadable_request),
            None => from_json(&call.request).map_err(unreadable_request),
        };
        Call {
            id: call.id,
            session: call.session,
            trace_parent: call.trace_parent,
            operator: call.operator,
            run: call.run,
            request: request.map(Arc::new),
        }
    }
}

fn unreadable_request(cause: impl Display) -> Refusal {
    Refusal::Failed(format!(
        "the agent cannot read the request: {cause}; upgrade it if it is older than the coordinator"
    ))
}

fn unreadable_answer(cause: impl Display) -> Refusal {
    Refusal::Failed(format!("the agent's answer is unreadable: {cause}"))
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub id: u64,
    pub spooled: u64,
    pub result: Result<Answer, Refusal>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    content: Content,
    pub evidence: Vec<Evidence>,
}

#[derive(Clone, Debug)]
enum Content {
    Typed(Body),
    /// Only whoever asked knows its type.
    Json(Bytes),
}

impl Content {
    fn json(&self) -> Bytes {
        match self {
            Content::Typed(body) => to_json(body),
            Content::Json(json) => json.clone(),
        }
    }
}

impl Answer {
    pub fn new(body: impl AnswerBody) -> Answer {
        Answer {
            content: Content::Typed(body.into_body()),
            evidence: Vec::new(),
        }
    }

    pub fn read<T: AnswerBody>(&self) -> Result<T, Refusal> {
        match &self.content {
            Content::Typed(body) => {
                T::of_body(body).ok_or_else(|| unreadable_answer("it is for another request"))
            }
            Content::Json(json) => from_json(json).map_err(unreadable_answer),
        }
    }

    #[deprecated(note = "use `Answer::new`, whose answer is typed on the wire")]
    pub fn of(body: impl Serialize) -> Answer {
        Answer {
            content: Content::Json(to_json(&body)),
            evidence: Vec::new(),
        }
    }

    #[deprecated(note = "use `Answer::read`")]
    pub fn body<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        from_json(&self.content.json()).map_err(unreadable_answer)
    }

    fn into_wire(self, encoding: Encoding) -> wire::Answer {
        let typed: Option<wire::AnswerBody> = match (&self.content, encoding) {
            (Content::Typed(body), Encoding::Typed) => body.clone().to_wire(),
            (Content::Json(_), _) | (_, Encoding::Json) => None,
        };
        // The limit on a snapshot counts its JSON, in which a table of small numbers is shorter.
        let typed = typed.filter(|typed| typed.encoded_len() <= MAX_BODY_BYTES);
        wire::Answer {
            body: (typed.as_ref()).map_or_else(|| self.content.json(), |_| Bytes::new()),
            typed_body: typed,
            evidence: self.evidence.into_iter().map(Into::into).collect(),
        }
    }
}

impl TryFrom<wire::Answer> for Answer {
    type Error = Refusal;

    fn try_from(answer: wire::Answer) -> Result<Answer, Refusal> {
        let typed = Option::from_wire(answer.typed_body).map_err(unreadable_answer)?;
        Ok(Answer {
            content: typed.map_or(Content::Json(answer.body), Content::Typed),
            evidence: answer.evidence.into_iter().map(Into::into).collect(),
        })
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

impl Reply {
    pub(crate) fn into_wire(self, encoding: Encoding) -> wire::Reply {
        let refusal = |kind: Kind, message| {
            reply::Result::Refusal(wire::Refusal {
                kind: kind.into(),
                message,
            })
        };
        let result = match self.result {
            Ok(answer) => reply::Result::Answer(answer.into_wire(encoding)),
            Err(Refusal::Failed(message)) => refusal(Kind::Failed, message),
            Err(Refusal::UnmetNeed(message)) => refusal(Kind::UnmetNeed, message),
            Err(Refusal::Client(message)) => refusal(Kind::Client, message),
            Err(Refusal::Lost(message)) => refusal(Kind::Lost, message),
        };
        wire::Reply {
            id: self.id,
            spooled: self.spooled,
            result: Some(result),
        }
    }
}

impl From<wire::Reply> for Reply {
    fn from(reply: wire::Reply) -> Reply {
        let result = match reply.result {
            Some(reply::Result::Answer(answer)) => answer.try_into(),
            Some(reply::Result::Refusal(refusal)) => Err(match refusal.kind() {
                Kind::Failed => Refusal::Failed(refusal.message),
                Kind::UnmetNeed => Refusal::UnmetNeed(refusal.message),
                Kind::Client => Refusal::Client(refusal.message),
                Kind::Lost => Refusal::Lost(refusal.message),
            }),
            None => Err(unreadable_answer("it is empty")),
        };
        Reply {
            id: reply.id,
            spooled: reply.spooled,
            result,
        }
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

#[cfg(test)]
mod tests;
