//! An operator's end of the first release's service.

use std::path::Path;

use refute_history::CommandOutcome;
use tokio_stream::StreamExt;
use tonic::transport::Channel;

use crate::convert::FromWire;
use crate::wire::{self, operators_client};
use crate::{
    Address, AgentSummary, Answers, MAX_MESSAGE_BYTES, OperatorError, Piece, RunSummary,
    Submission, Update, Watch, transport,
};

/// One connection. Once it is lost, every call fails.
#[derive(Clone)]
pub struct OperatorsClient(operators_client::OperatorsClient<Channel>);

impl OperatorsClient {
    pub async fn connect(coordinator: &Address, pki: &Path) -> Result<Self, OperatorError> {
        let channel = transport::connect(coordinator, pki).await;
        let channel = channel.map_err(|cause| OperatorError::Unreachable(cause.to_string()))?;
        Ok(OperatorsClient::over(channel))
    }

    pub(crate) fn over(channel: Channel) -> Self {
        let client = operators_client::OperatorsClient::new(channel);
        Self(client.max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    pub async fn agents(&mut self) -> Result<Vec<AgentSummary>, OperatorError> {
        let list = self.0.list_agents(wire::Nothing {}).await?.into_inner();
        FromWire::from_wire(list.agents).map_err(OperatorError::unreadable)
    }

    pub async fn runs(&mut self) -> Result<Vec<RunSummary>, OperatorError> {
        let list = self.0.list_runs(wire::Nothing {}).await?.into_inner();
        list.runs.into_iter().map(TryInto::try_into).collect()
    }

    pub async fn submit(&mut self, submission: Submission) -> Result<RunSummary, OperatorError> {
        let submitted = self.0.submit(wire::Submission::from(submission)).await?;
        submitted.into_inner().try_into()
    }

    pub async fn watch(&mut self, watch: Watch) -> Result<Answers<Update>, OperatorError> {
        let Watch { id, replay, attend } = watch;
        let request = wire::WatchRequest { id, replay, attend };
        let updates = self.0.watch(request).await?.into_inner();
        Ok(Box::pin(updates.map(|update| update?.try_into())))
    }

    pub async fn answer(
        &mut self,
        run: &str,
        errand: &str,
        outcome: &CommandOutcome,
    ) -> Result<(), OperatorError> {
        let outcome = wire::ErrandOutcome {
            run: run.to_owned(),
            errand: errand.to_owned(),
            outcome: serde_json::to_vec(outcome).unwrap_or_default().into(),
        };
        self.0.answer(outcome).await?;
        Ok(())
    }

    pub async fn cancel(&mut self, id: &str) -> Result<RunSummary, OperatorError> {
        let cancelled = self.0.cancel(wire::RunId { id: id.to_owned() }).await?;
        cancelled.into_inner().try_into()
    }

    /// The run's directory, or only the file at `path` in it.
    pub async fn fetch(
        &mut self,
        id: &str,
        path: Option<&str>,
    ) -> Result<Answers<Piece>, OperatorError> {
        let (id, path) = (id.to_owned(), path.map(str::to_owned));
        let pieces = self.0.fetch(wire::FetchRequest { id, path }).await?;
        Ok(Box::pin(pieces.into_inner().map(|piece| {
            let wire::Piece { path, content } = piece?;
            Ok(Piece { path, content })
        })))
    }
}
