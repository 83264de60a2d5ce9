//! The coordinator's end of an operator's connection.

use std::sync::Arc;

use refute_history::CommandOutcome;
use refute_verdict::RunResult;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use crate::convert::{FromWire, ToWire, WireError, field};
use crate::serving::{Outbound, caller};
use crate::wire::{self, runs_server};
use crate::{
    AgentSummary, AuditLog, Cancellation, OperatorError, Piece, Released, Role, RunFilter,
    RunListing, RunOrder, RunSummary, RunUpdate, TrendFilter, TrendList, Watch,
};

/// Receives the calls of operators whose certificates name them as such.
#[tonic::async_trait]
pub trait RunsGate: Send + Sync + 'static {
    fn agents(&self) -> Vec<AgentSummary>;

    fn runs(&self) -> Result<Vec<RunSummary>, OperatorError>;

    fn run(&self, id: &str) -> Result<RunSummary, OperatorError>;

    fn find_runs(&self, filter: RunFilter) -> Result<RunListing, OperatorError>;

    fn trends(&self, filter: TrendFilter) -> Result<TrendList, OperatorError>;

    async fn cancel_all(&self, operator: &str) -> Result<Cancellation, OperatorError>;

    fn release(&self) -> Result<Released, OperatorError>;

    async fn submit(&self, operator: &str, order: RunOrder) -> Result<RunSummary, OperatorError>;

    fn watch(
        &self,
        operator: &str,
        watch: Watch,
    ) -> Result<mpsc::Receiver<RunUpdate>, OperatorError>;

    fn answer(
        &self,
        operator: &str,
        run: &str,
        command: &str,
        outcome: CommandOutcome,
    ) -> Result<(), OperatorError>;

    fn cancel(&self, operator: &str, id: &str) -> Result<RunSummary, OperatorError>;

    async fn result(&self, id: &str) -> Result<RunResult, OperatorError>;

    fn fetch(
        &self,
        id: &str,
        path: Option<String>,
    ) -> Result<mpsc::Receiver<Result<Piece, OperatorError>>, OperatorError>;
}

/// A live page asks for these every second, which would push all else out of the audit log.
const LISTINGS: [&str; 3] = ["runs", "agents", "trends"];

/// A service for operators, in front of its gate.
pub(crate) struct Audited<G: ?Sized> {
    pub gate: Arc<G>,
    pub audit: Arc<AuditLog>,
}

impl<G: ?Sized> Audited<G> {
    /// The way of every call: the role is checked first, and the outcome is written down.
    pub async fn serve<T, R>(
        &self,
        request: Request<T>,
        asked: &str,
        run: fn(&T) -> Option<&String>,
        work: impl AsyncFnOnce(String, T) -> Result<R, OperatorError>,
    ) -> Result<Response<R>, Status> {
        let operator = caller(&request, Role::Operator, asked, &self.audit)?;
        let about = json!({"run": run(request.get_ref())});
        let done = work(operator.clone(), request.into_inner()).await;
        let refusal = done.as_ref().err().map(ToString::to_string);
        if refusal.is_some() || !LISTINGS.contains(&asked) || self.audit.is_news(&operator, asked) {
            self.audit.record(&operator, asked, about, refusal);
        }
        Ok(Response::new(done?))
    }
}

pub(crate) fn pieces(queue: mpsc::Receiver<Result<Piece, OperatorError>>) -> Outbound<wire::Piece> {
    Box::pin(ReceiverStream::new(queue).map(|piece| Ok(piece?.to_wire())))
}

pub(crate) fn refused(cause: WireError) -> OperatorError {
    OperatorError::Refused(cause.to_string())
}

#[tonic::async_trait]
impl runs_server::Runs for Audited<dyn RunsGate> {
    type WatchStream = Outbound<wire::RunUpdate>;
    type FetchStream = Outbound<wire::Piece>;

    async fn submit(
        &self,
        mut request: Request<wire::SubmitRequest>,
    ) -> Result<Response<wire::RunStatus>, Status> {
        if request.get_ref().id.is_empty() {
            request.get_mut().id = uuid::Uuid::now_v7().to_string();
        }
        let submit = async |operator: String, order: wire::SubmitRequest| {
            let order = RunOrder::from_wire(order).map_err(refused)?;
            Ok(self.gate.submit(&operator, order).await?.to_wire())
        };
        self.serve(request, "submit", |r| Some(&r.id), submit).await
    }

    async fn watch(
        &self,
        request: Request<wire::WatchRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let watch = async |operator: String, watch: wire::WatchRequest| {
            let watch = Watch::from_wire(watch).map_err(refused)?;
            let updates = ReceiverStream::new(self.gate.watch(&operator, watch)?);
            Ok(Box::pin(updates.map(|update| Ok(update.to_wire()))) as Self::WatchStream)
        };
        self.serve(request, "watch", |r| Some(&r.id), watch).await
    }

    async fn get_run(
        &self,
        request: Request<wire::RunId>,
    ) -> Result<Response<wire::RunStatus>, Status> {
        let get = async |_, run: wire::RunId| Ok(self.gate.run(&run.id)?.to_wire());
        self.serve(request, "status", |r| Some(&r.id), get).await
    }

    async fn get_result(
        &self,
        request: Request<wire::RunId>,
    ) -> Result<Response<wire::RunResult>, Status> {
        let get = async |_, run: wire::RunId| Ok(self.gate.result(&run.id).await?.to_wire());
        self.serve(request, "result", |r| Some(&r.id), get).await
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

    async fn cancel(
        &self,
        request: Request<wire::RunId>,
    ) -> Result<Response<wire::RunStatus>, Status> {
        let cancel = async |operator: String, run: wire::RunId| {
            Ok(self.gate.cancel(&operator, &run.id)?.to_wire())
        };
        self.serve(request, "cancel", |r| Some(&r.id), cancel).await
    }

    async fn answer(
        &self,
        request: Request<wire::AnswerRequest>,
    ) -> Result<Response<wire::Nothing>, Status> {
        let answer = async |operator: String, answer: wire::AnswerRequest| {
            let outcome = field("outcome", answer.outcome).map_err(refused)?;
            self.gate
                .answer(&operator, &answer.run, &answer.command, outcome)?;
            Ok(wire::Nothing {})
        };
        self.serve(request, "answer", |r| Some(&r.run), answer)
            .await
    }

    async fn list_runs(
        &self,
        request: Request<wire::Nothing>,
    ) -> Result<Response<wire::RunStatusList>, Status> {
        let list = async |_, _| {
            let runs = self.gate.runs()?.to_wire();
            Ok(wire::RunStatusList { runs })
        };
        self.serve(request, "runs", |_| None, list).await
    }

    async fn find_runs(
        &self,
        request: Request<wire::FindRunsRequest>,
    ) -> Result<Response<wire::RunListing>, Status> {
        let find = async |_, wanted: wire::FindRunsRequest| {
            let filter = RunFilter::from_wire(wanted).map_err(refused)?;
            Ok(self.gate.find_runs(filter)?.to_wire())
        };
        self.serve(request, "runs", |_| None, find).await
    }

    async fn list_trends(
        &self,
        request: Request<wire::ListTrendsRequest>,
    ) -> Result<Response<wire::TrendList>, Status> {
        let list = async |_, wanted: wire::ListTrendsRequest| {
            let filter = TrendFilter::from_wire(wanted).map_err(refused)?;
            Ok(self.gate.trends(filter)?.to_wire())
        };
        self.serve(request, "trends", |_| None, list).await
    }

    async fn cancel_all(
        &self,
        request: Request<wire::Nothing>,
    ) -> Result<Response<wire::Cancellation>, Status> {
        let cancel =
            async |operator: String, _| Ok(self.gate.cancel_all(&operator).await?.to_wire());
        self.serve(request, "cancel-all", |_| None, cancel).await
    }

    async fn release(
        &self,
        request: Request<wire::Nothing>,
    ) -> Result<Response<wire::Released>, Status> {
        let release = async |_, _| Ok(self.gate.release()?.to_wire());
        self.serve(request, "release", |_| None, release).await
    }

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
}
