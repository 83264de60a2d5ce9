//! The coordinator's end of the first release's service for operators.

use std::sync::Arc;

use refute_history::CommandOutcome;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::results::{RESULT, as_released};
use crate::convert::ToWire;
use crate::runs_server::{Audited, pieces};
use crate::serving::Outbound;
use crate::wire::{self, operators_server};
use crate::{
    AgentSummary, AuditLog, MAX_MESSAGE_BYTES, OperatorError, Piece, RunSummary, RunsGate,
    Submission, Update, Watch,
};

/// Receives the calls of operators whose certificates name them as such.
#[tonic::async_trait]
pub trait OperatorGate: Send + Sync + 'static {
    fn agents(&self) -> Vec<AgentSummary>;

    fn runs(&self) -> Result<Vec<RunSummary>, OperatorError>;

    async fn submit(
        &self,
        operator: &str,
        submission: Submission,
    ) -> Result<RunSummary, OperatorError>;

    fn watch(&self, operator: &str, watch: Watch) -> Result<mpsc::Receiver<Update>, OperatorError>;

    fn answer(
        &self,
        operator: &str,
        run: &str,
        errand: &str,
        outcome: CommandOutcome,
    ) -> Result<(), OperatorError>;

    fn cancel(&self, operator: &str, id: &str) -> Result<RunSummary, OperatorError>;

    fn fetch(
        &self,
        id: &str,
        path: Option<String>,
    ) -> Result<mpsc::Receiver<Result<Piece, OperatorError>>, OperatorError>;
}

type Service = operators_server::OperatorsServer<Audited<dyn OperatorGate>>;

pub(crate) fn released_service(gate: Arc<dyn OperatorGate>, audit: Arc<AuditLog>) -> Service {
    Service::new(Audited { gate, audit }).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

/// Today's gate, as the first release's.
pub(crate) struct AsReleased(pub Arc<dyn RunsGate>);

#[tonic::async_trait]
impl OperatorGate for AsReleased {
    fn agents(&self) -> Vec<AgentSummary> {
        self.0.agents()
    }

    fn runs(&self) -> Result<Vec<RunSummary>, OperatorError> {
        self.0.runs()
    }

    async fn submit(
        &self,
        operator: &str,
        submission: Submission,
    ) -> Result<RunSummary, OperatorError> {
        self.0.submit(operator, submission.try_into()?).await
    }

    fn watch(&self, operator: &str, watch: Watch) -> Result<mpsc::Receiver<Update>, OperatorError> {
        let (mut updates, (watcher, queue)) = (self.0.watch(operator, watch)?, mpsc::channel(1));
        tokio::spawn(async move {
            // A run must notice that its operator has gone even while it has nothing to tell.
            while let Some(update) = tokio::select! {
                update = updates.recv() => update,
                () = watcher.closed() => None,
            } {
                let _ = watcher.send(update.into()).await;
            }
        });
        Ok(queue)
    }

    fn answer(
        &self,
        operator: &str,
        run: &str,
        errand: &str,
        outcome: CommandOutcome,
    ) -> Result<(), OperatorError> {
        self.0.answer(operator, run, errand, outcome)
    }

    fn cancel(&self, operator: &str, id: &str) -> Result<RunSummary, OperatorError> {
        self.0.cancel(operator, id)
    }

    fn fetch(
        &self,
        id: &str,
        path: Option<String>,
    ) -> Result<mpsc::Receiver<Result<Piece, OperatorError>>, OperatorError> {
        match path.as_deref() == Some(RESULT) {
            true => self.0.fetch(id, path).map(as_released),
            false => self.0.fetch(id, path),
        }
    }
}

#[tonic::async_trait]
impl operators_server::Operators for Audited<dyn OperatorGate> {
    type WatchStream = Outbound<wire::Update>;
    type FetchStream = Outbound<wire::Piece>;

    async fn list_agents(
        &self,
        request: Request<wire::Nothing>,
    ) -> Result<Response<wire::AgentList>, Status> {
        let list = async |_, _| {
            let agents = self.gate.agents().to_wire();
            Ok(wire::AgentList { agents })
        };
        self.serve(request, "agents", |_| None, list).await
    }

    async fn list_runs(
        &self,
        request: Request<wire::Nothing>,
    ) -> Result<Response<wire::RunList>, Status> {
        let list = async |_, _| {
            let runs = self.gate.runs()?.into_iter().map(Into::into).collect();
            Ok(wire::RunList { runs })
        };
        self.serve(request, "runs", |_| None, list).await
    }

    async fn submit(
        &self,
        request: Request<wire::Submission>,
    ) -> Result<Response<wire::Run>, Status> {
        let submit = async |operator: String, submission: wire::Submission| {
            let submission = submission.try_into()?;
            Ok(self.gate.submit(&operator, submission).await?.into())
        };
        self.serve(request, "submit", |r| Some(&r.id), submit).await
    }

    async fn watch(
        &self,
        request: Request<wire::WatchRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let watch = async |operator: String, wire::WatchRequest { id, replay, attend }| {
            let updates = self.gate.watch(&operator, Watch { id, replay, attend })?;
            let updates = ReceiverStream::new(updates).map(|update| Ok(update.into()));
            Ok(Box::pin(updates) as Self::WatchStream)
        };
        self.serve(request, "watch", |r| Some(&r.id), watch).await
    }

    async fn answer(
        &self,
        request: Request<wire::ErrandOutcome>,
    ) -> Result<Response<wire::Nothing>, Status> {
        let answer = async |operator: String, answer: wire::ErrandOutcome| {
            let outcome = serde_json::from_slice(&answer.outcome);
            let outcome = outcome.map_err(|cause| OperatorError::Refused(cause.to_string()))?;
            self.gate
                .answer(&operator, &answer.run, &answer.errand, outcome)?;
            Ok(wire::Nothing {})
        };
        self.serve(request, "answer", |r| Some(&r.run), answer)
            .await
    }

    async fn cancel(&self, request: Request<wire::RunId>) -> Result<Response<wire::Run>, Status> {
        let cancel = async |operator: String, run: wire::RunId| {
            Ok(self.gate.cancel(&operator, &run.id)?.into())
        };
        self.serve(request, "cancel", |r| Some(&r.id), cancel).await
    }

    async fn fetch(
        &self,
        request: Request<wire::FetchRequest>,
    ) -> Result<Response<Self::FetchStream>, Status> {
        let fetch = async |_, wanted: wire::FetchRequest| {
            self.gate.fetch(&wanted.id, wanted.path).map(pieces)
        };
        self.serve(request, "fetch", |r| Some(&r.id), fetch).await
    }
}
