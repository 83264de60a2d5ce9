//! Both ends of a shard's upload.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Request, Response, Status, Streaming};

use crate::convert::ToWire;
use crate::serving::caller;
use crate::wire::shard_part::Part;
use crate::wire::{self, shards_client, shards_server};
use crate::{Address, Answers, AuditLog, OperatorError, Piece, Role, Routes, transport};

/// Receives the shards of operators whose certificates name them as such.
#[tonic::async_trait]
pub trait ShardsGate: Send + Sync + 'static {
    /// `pieces` ends without an error only if the shard is whole. Returns how many are still missing.
    async fn upload(
        &self,
        operator: &str,
        run: &str,
        pieces: Answers<Piece>,
    ) -> Result<u32, OperatorError>;
}

struct Service {
    gate: Arc<dyn ShardsGate>,
    audit: Arc<AuditLog>,
}

impl Routes {
    #[doc(hidden)]
    #[must_use]
    pub fn with_shards(self, gate: Arc<dyn ShardsGate>, audit: Arc<AuditLog>) -> Routes {
        let server = shards_server::ShardsServer::new(Service { gate, audit });
        Routes(self.0.add_service(server))
    }
}

fn malformed() -> OperatorError {
    OperatorError::Refused("a shard is the run's id, then its files, then `end`".to_owned())
}

#[tonic::async_trait]
impl shards_server::Shards for Service {
    async fn upload(
        &self,
        request: Request<Streaming<wire::ShardPart>>,
    ) -> Result<Response<wire::ShardReceipt>, Status> {
        let operator = caller(&request, Role::Operator, "upload", &self.audit)?;
        let mut parts = request.into_inner().map(|part| part.map(|it| it.part));
        let Some(Some(Part::RunId(run))) = parts.try_next().await? else {
            return Err(malformed().into());
        };
        // What follows the last part is reached only if no `end` came.
        let parts = parts.chain(tokio_stream::once(Ok(None)));
        let pieces = parts.map_while(|part| match part {
            Ok(Some(Part::End(_))) => None,
            Ok(Some(Part::Piece(wire::Piece { path, content }))) => {
                Some(Ok(Piece { path, content }))
            }
            Ok(Some(Part::RunId(_)) | None) => Some(Err(malformed())),
            Err(status) => Some(Err(status.into())),
        });
        let missing = self.gate.upload(&operator, &run, Box::pin(pieces)).await;
        let refusal = missing.as_ref().err().map(ToString::to_string);
        let about = serde_json::json!({ "run": run });
        self.audit.record(&operator, "upload", about, refusal);
        Ok(Response::new(wire::ShardReceipt { missing: missing? }))
    }
}

/// Sends one shard of the run `run`, and returns how many are still missing.
pub async fn upload_shard(
    coordinator: &Address,
    pki: &Path,
    run: &str,
    pieces: mpsc::Receiver<Result<Piece, OperatorError>>,
) -> Result<u32, OperatorError> {
    let channel = transport::connect(coordinator, pki).await;
    let channel = channel.map_err(|cause| OperatorError::Unreachable(cause.to_string()))?;
    let (unreadable, mut read_error) = mpsc::channel(1);
    let pieces = ReceiverStream::new(pieces).map(|piece| Ok(Part::Piece(piece?.to_wire())));
    let parts = tokio_stream::once(Ok::<_, OperatorError>(Part::RunId(run.to_owned())))
        .chain(pieces)
        .chain(tokio_stream::once(Ok(Part::End(wire::Nothing {}))))
        .map_while(move |part| part.map_err(|cause| unreadable.try_send(cause)).ok())
        .map(|part| wire::ShardPart { part: Some(part) });
    match shards_client::ShardsClient::new(channel)
        .upload(parts)
        .await
    {
        Ok(receipt) => Ok(receipt.into_inner().missing),
        Err(status) if status.code() == Code::Unimplemented => Err(OperatorError::Refused(
            "this coordinator takes no shards; upgrade it".to_owned(),
        )),
        Err(status) => Err(read_error.try_recv().unwrap_or_else(|_| status.into())),
    }
}
