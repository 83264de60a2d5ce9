//! The agent's end of the record stream: it sends the spool, and forgets what is acknowledged.

use std::convert::Infallible;
use std::sync::Arc;

use refute_proto::{AgentsClient, Entry, LinkError};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_stream::StreamExt;

use crate::reconnect::Backoff;
use crate::spool::Spool;

/// The rest waits on disk, so a slow link costs no memory.
const ENTRIES_IN_MEMORY: usize = 4;

pub async fn send(client: &AgentsClient, instance: &str, spool: &Arc<Spool>) -> Infallible {
    let mut backoff = Backoff::new("record");
    loop {
        // An idle agent holds one connection, not two.
        spool.wait_for(spool.oldest()).await;
        let Err(cause) = send_from_oldest(client, instance, spool, &mut backoff).await;
        backoff.wait(&cause).await;
    }
}

async fn send_from_oldest(
    client: &AgentsClient,
    instance: &str,
    spool: &Arc<Spool>,
    backoff: &mut Backoff,
) -> Result<Infallible, LinkError> {
    let (entries, queue) = mpsc::channel(ENTRIES_IN_MEMORY);
    let mut acks = client.record(queue).await?;
    let sending = async {
        let mut sequence = spool.oldest();
        loop {
            spool.wait_for(sequence).await;
            let spool = spool.clone();
            let read = spawn_blocking(move || spool.read(sequence)).await;
            if let Some(recorded) = read.map_err(LinkError::new)?.map_err(LinkError::new)? {
                let entry = Entry {
                    sequence,
                    instance: instance.to_owned(),
                    recorded: recorded.into(),
                };
                entries.send(entry).await.map_err(LinkError::new)?;
            }
            sequence += 1;
        }
    };
    let acknowledging = async {
        while let Some(through) = acks.next().await {
            spool.forget_through(through?);
            backoff.connected();
        }
        Err(LinkError::new("the coordinator hung up"))
    };
    tokio::select! {
        ended = sending => ended,
        ended = acknowledging => ended,
    }
}
