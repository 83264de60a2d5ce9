//! The coordinator's end of the two streams.

use std::pin::Pin;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use crate::compat::Negotiation;
use crate::serving::{Outbound, caller};
use crate::wire::{self, agents_server};
use crate::{AuditLog, Entry, FromAgent, LinkError, MAX_MESSAGE_BYTES, Role, Routes, ToAgent};

pub type Inbound<T> = Pin<Box<dyn Stream<Item = Result<T, LinkError>> + Send>>;

/// Why a peer that proved who it is was still turned away.
#[derive(Clone, Debug)]
pub struct Denial(pub String);

/// Receives the streams of agents whose certificates name them as such.
#[tonic::async_trait]
pub trait AgentGate: Send + Sync + 'static {
    async fn control(
        &self,
        agent: &str,
        inbound: Inbound<FromAgent>,
    ) -> Result<mpsc::Receiver<ToAgent>, Denial>;

    async fn record(
        &self,
        agent: &str,
        entries: Inbound<Entry>,
    ) -> Result<mpsc::Receiver<u64>, Denial>;
}

impl Routes {
    pub fn for_agents(gate: Arc<dyn AgentGate>) -> Routes {
        Routes::for_audited_agents(gate, Arc::default())
    }

    pub(crate) fn for_audited_agents(gate: Arc<dyn AgentGate>, audit: Arc<AuditLog>) -> Routes {
        let server = agents_server::AgentsServer::new(Agents { gate, audit });
        let server = server.max_decoding_message_size(MAX_MESSAGE_BYTES);
        Routes(tonic::service::Routes::new(server))
    }
}

impl From<Denial> for Status {
    fn from(denial: Denial) -> Status {
        Status::failed_precondition(denial.0)
    }
}

struct Agents {
    gate: Arc<dyn AgentGate>,
    audit: Arc<AuditLog>,
}

#[tonic::async_trait]
impl agents_server::Agents for Agents {
    type ControlStream = Outbound<wire::ToAgent>;
    type RecordStream = Outbound<wire::Ack>;

    async fn control(
        &self,
        request: Request<Streaming<wire::FromAgent>>,
    ) -> Result<Response<Self::ControlStream>, Status> {
        let agent = caller(&request, Role::Agent, "join", &self.audit)?;
        let peer = Negotiation::default();
        let (heard, inbound) = (peer.clone(), request.into_inner());
        let inbound = inbound.map(move |message| FromAgent::received(message?, &heard));
        let joined = self.gate.control(&agent, Box::pin(inbound)).await;
        let refusal = joined.as_ref().err().map(|denial| denial.0.clone());
        self.audit.record(&agent, "join", Value::Null, refusal);
        let outbound = ReceiverStream::new(joined?);
        Ok(Response::new(Box::pin(
            outbound.map(move |message| Ok(message.into_wire(&peer))),
        )))
    }

    async fn record(
        &self,
        request: Request<Streaming<wire::Entry>>,
    ) -> Result<Response<Self::RecordStream>, Status> {
        let agent = caller(&request, Role::Agent, "record", &self.audit)?;
        let entries = request.into_inner().map(|entry| {
            let wire::Entry {
                sequence,
                instance,
                recorded,
            } = entry?;
            Ok(Entry {
                sequence,
                instance,
                recorded,
            })
        });
        let acks = ReceiverStream::new(self.gate.record(&agent, Box::pin(entries)).await?);
        Ok(Response::new(Box::pin(
            acks.map(|through| Ok(wire::Ack { through })),
        )))
    }
}
