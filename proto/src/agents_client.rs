//! An agent's end of the two streams.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

use crate::compat::Negotiation;
use crate::wire::{self, agents_client};
use crate::{Dial, Entry, FromAgent, Inbound, LinkError, MAX_MESSAGE_BYTES, ToAgent, transport};

/// Each stream that it opens has a connection of its own.
pub struct AgentsClient {
    pub coordinator: Arc<dyn Dial>,
    pub pki: PathBuf,
}

impl AgentsClient {
    async fn connect(&self) -> Result<agents_client::AgentsClient<Channel>, LinkError> {
        let channel = transport::connect(&*self.coordinator, &self.pki).await?;
        let client = agents_client::AgentsClient::new(channel);
        Ok(client.max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    pub async fn control(
        &self,
        outbound: mpsc::Receiver<FromAgent>,
    ) -> Result<Inbound<ToAgent>, LinkError> {
        let peer = Negotiation::default();
        let (told, outbound) = (peer.clone(), ReceiverStream::new(outbound));
        let outbound = outbound.map(move |message| message.into_wire(&told));
        let inbound = self.connect().await?.control(outbound).await?.into_inner();
        let inbound = inbound.map(move |message| ToAgent::received(message?, &peer));
        Ok(Box::pin(inbound))
    }

    /// The answers are the sequence numbers through which all entries have arrived.
    pub async fn record(&self, entries: mpsc::Receiver<Entry>) -> Result<Inbound<u64>, LinkError> {
        let entries = ReceiverStream::new(entries).map(|entry| wire::Entry {
            sequence: entry.sequence,
            instance: entry.instance,
            recorded: entry.recorded,
        });
        let acks = self.connect().await?.record(entries).await?.into_inner();
        Ok(Box::pin(acks.map(|ack| Ok(ack?.through))))
    }
}
