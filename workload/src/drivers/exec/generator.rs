//! A team's own program that chooses one client's operations: one JSON line each way.

use std::sync::Arc;
use std::time::Duration;

use refute_history::{OpType, Operation, Options, Value};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::DEFAULT_STARTUP;
use super::error_log::ErrorLog;
use super::program::Program;
use crate::driver::{OpError, Request};
use crate::wire::values::{excerpt, storable};
use crate::{ClientError, ClientProcesses, Endpoint, LoadSpec};

/// It only computes, so this is long even on a machine that a fault keeps busy.
const REPLY_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct GeneratorProgram {
    program: Program,
    errors: Arc<ErrorLog>,
    op_types: Vec<OpType>,
    /// The keys that every question has.
    question: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reply {
    op_type: String,
    #[serde(default)]
    input: Value,
}

/// What went wrong with the program. It follows the words "the generator".
#[derive(Debug, thiserror::Error)]
pub(crate) enum GeneratorError {
    #[error("cannot be started: {0}")]
    Template(String),
    #[error("stopped: {}", .0.message().replacen("the client", "it", 1).replacen("it's", "its", 1))]
    Stopped(OpError),
    #[error("read no input within {DEFAULT_STARTUP:?}")]
    NotStarted,
    #[error(
        "gave no line within {REPLY_LIMIT:?}; it must write and flush one for each that it reads"
    )]
    Silent,
    #[error("wrote a line that cannot be parsed ({0}): `{1}`")]
    Syntax(serde_json::Error, String),
    #[error("chose `{0}`, which is not in `operations`")]
    UnknownOperation(String),
}

impl GeneratorError {
    fn with_last_words(self, errors: &ErrorLog) -> ClientError {
        let words = match self {
            GeneratorError::Stopped(OpError::Broken(_)) => String::new(),
            _ => errors.last_words(),
        };
        ClientError::new(format!("the generator {self}{words}"))
    }
}

impl GeneratorProgram {
    pub async fn start(
        template: &str,
        client: u32,
        spec: &LoadSpec,
        endpoint: &Endpoint,
    ) -> Result<GeneratorProgram, ClientError> {
        // A fault on `process: client` is meant for what speaks to the system.
        let endpoint = &Endpoint {
            processes: ClientProcesses::default(),
            ..endpoint.clone()
        };
        let errors = Arc::new(ErrorLog::new(endpoint));
        let starting = async {
            let names = Options::from_iter([("client".into(), json!({ "index": client }))]);
            let command = endpoint.render.command(template, &names);
            let command = command.map_err(GeneratorError::Template)?;
            let started = timeout(
                DEFAULT_STARTUP,
                Program::start(&command, client, endpoint, &errors),
            );
            let started = started.await.map_err(|_| GeneratorError::NotStarted)?;
            started.map_err(GeneratorError::Stopped)
        };
        let program = starting
            .await
            .map_err(|error| error.with_last_words(&errors))?;
        Ok(GeneratorProgram {
            program,
            errors,
            op_types: spec.ops.iter().map(|(op_type, _)| *op_type).collect(),
            question: json!({
                "seed": spec.seed,
                "client": client,
                "clients": spec.total_clients,
                "tenant": spec.tenant_of(client),
                "last": null,
            }),
        })
    }

    /// Keeps the client's latest operation for the next question.
    pub fn observe(&mut self, done: &Operation) {
        self.question["last"] = json!({
            "op_type": done.op_type,
            "input": done.input,
            "outcome": done.outcome,
            "output": done.output,
        });
    }

    pub async fn next(&mut self, unique: i64) -> Result<Request, ClientError> {
        self.question["unique"] = unique.into();
        let asked = self.ask().await;
        asked.map_err(|error| error.with_last_words(&self.errors))
    }

    async fn ask(&mut self) -> Result<Request, GeneratorError> {
        let question = format!("{}\n", self.question);
        let line = timeout(REPLY_LIMIT, self.program.ask(&question)).await;
        let line = line.map_err(|_| GeneratorError::Silent)?;
        let line = line.map_err(GeneratorError::Stopped)?;
        let line = String::from_utf8_lossy(&line);
        let reply = serde_json::from_str::<Reply>(line.trim_start_matches('\u{feff}'));
        let reply = reply.map_err(|error| GeneratorError::Syntax(error, excerpt(&line)))?;
        let op_type = self.op_types.iter().find(|it| it.name() == reply.op_type);
        let op_type =
            op_type.ok_or_else(|| GeneratorError::UnknownOperation(excerpt(&reply.op_type)))?;
        Ok(Request::new(*op_type, Value::Null, storable(reply.input)))
    }
}
