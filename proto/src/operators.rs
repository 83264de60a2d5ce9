//! What an operator and a coordinator say to each other.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::pin::Pin;

use bytes::Bytes;
use refute_history::named_enum;
use refute_history::units::Period;
use refute_plan::Member;
use serde::{Deserialize, Serialize};
use tokio_stream::Stream;
use tonic::{Code, Status};

use crate::{Event, LinkError};

pub type Answers<T> = Pin<Box<dyn Stream<Item = Result<T, OperatorError>> + Send>>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OperatorError {
    /// Trying again may help.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

impl OperatorError {
    pub fn failed(cause: impl ToString) -> OperatorError {
        OperatorError::Failed(cause.to_string())
    }

    pub(crate) fn unreadable(cause: impl Display) -> OperatorError {
        OperatorError::failed(format_args!(
            "this version cannot read what the coordinator sent ({cause}); upgrade this Refute"
        ))
    }
}

impl From<OperatorError> for Status {
    fn from(error: OperatorError) -> Status {
        let code = match error {
            OperatorError::Unreachable(_) => Code::Unavailable,
            OperatorError::Forbidden(_) => Code::PermissionDenied,
            OperatorError::NotFound(_) => Code::NotFound,
            OperatorError::Refused(_) => Code::InvalidArgument,
            // Transports use `Internal` for a broken stream.
            OperatorError::Failed(_) => Code::Aborted,
        };
        Status::new(code, error.to_string())
    }
}

impl From<Status> for OperatorError {
    fn from(status: Status) -> OperatorError {
        let kind = match status.code() {
            Code::PermissionDenied | Code::Unauthenticated => OperatorError::Forbidden,
            Code::NotFound => OperatorError::NotFound,
            Code::InvalidArgument | Code::OutOfRange | Code::Unimplemented => {
                OperatorError::Refused
            }
            Code::Aborted => OperatorError::Failed,
            _ => OperatorError::Unreachable,
        };
        kind(LinkError::from(status).to_string())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AgentSummary {
    pub name: String,
    pub version: String,
    pub labels: BTreeMap<String, String>,
    /// The run that holds it.
    pub run: Option<String>,
}

named_enum! {
    RunState {
        Queued = "queued",
        Running = "running",
        Finished = "finished",
        Cancelled = "cancelled",
        Failed = "failed",
    }
}

impl RunState {
    pub fn has_ended(self) -> bool {
        !matches!(self, RunState::Queued | RunState::Running)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RunSummary {
    #[serde(rename = "run_id")]
    pub id: String,
    /// The plan's.
    pub name: Option<String>,
    pub soak: bool,
    pub operator: String,
    pub state: RunState,
    pub verdict: Option<String>,
    /// What it waits for, or why it ended as it did.
    pub reason: Option<String>,
    pub submitted_at: String,
    pub ended_at: Option<String>,
    pub agents: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub id: String,
    pub replay: bool,
    pub attend: bool,
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub enum RunUpdate {
    Status(Box<RunSummary>),
    Event(Event),
    /// All that should be running now.
    Commands(Vec<OperatorRequest>),
}

/// One of the plan's commands, for the operator's machine. It is a template and not a script, so
/// that the operator can look it up in its own plan and put the values in by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperatorRequest {
    pub id: String,
    pub scenario: String,
    pub template: String,
    pub node: Option<Member>,
    pub nodes: Vec<Member>,
    pub trial_id: String,
    pub seed: u64,
    pub timeout: Period,
    /// For a `command` checker, with the history's path in the run directory.
    pub check: Option<(CheckStep, String)>,
}

/// The commands of a `command` checker, in their order, and that of a plan's own model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckStep {
    OnHistory,
    PlantCanary,
    OnCanary,
    /// On an empty history, keeping only its standard error.
    OnNothing,
    /// The whole check of a history with a sequential model, whose canary follows that time.
    WithModel {
        after_ts: i64,
    },
}

#[derive(Clone, Debug)]
pub struct Piece {
    pub path: String,
    pub content: Bytes,
}
