//! What an operator and a coordinator say to each other.

use std::collections::BTreeMap;

use bytes::Bytes;
use refute_history::named_enum;
use refute_history::units::Period;
use refute_plan::Member;
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use crate::wire::{self, update};
use crate::{LinkError, PROTOCOL, ShippedFile};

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

/// It holds secrets, and so cannot be printed.
#[derive(Clone, Default)]
pub struct Submission {
    pub id: String,
    pub plan: Vec<u8>,
    /// JSON, in a form that the coordinator defines.
    pub settings: Vec<u8>,
    pub files: Vec<ShippedFile>,
    pub env: BTreeMap<String, String>,
    pub attended: bool,
    pub trace_parent: String,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub id: String,
    pub replay: bool,
    pub attend: bool,
}

#[derive(Clone, Debug)]
pub enum Update {
    Run(Box<RunSummary>),
    /// JSON, in a form that the coordinator defines.
    Event(Bytes),
    /// All that should be running now.
    Errands(Vec<OperatorRequest>),
}

/// One of the plan's commands, for the operator's machine. It is a template and not a script, so
/// that the operator can look it up in its own plan and put the values in by itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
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

fn unreadable(what: &str) -> OperatorError {
    OperatorError::failed(format_args!(
        "the coordinator sent {what} that this version cannot read; upgrade this Refute"
    ))
}

impl From<RunSummary> for wire::Run {
    fn from(run: RunSummary) -> wire::Run {
        wire::Run {
            state: run.state.name().to_owned(),
            id: run.id,
            name: run.name,
            soak: run.soak,
            operator: run.operator,
            verdict: run.verdict,
            reason: run.reason,
            submitted_at: run.submitted_at,
            ended_at: run.ended_at,
            agents: run.agents,
        }
    }
}

impl TryFrom<wire::Run> for RunSummary {
    type Error = OperatorError;

    fn try_from(run: wire::Run) -> Result<RunSummary, OperatorError> {
        Ok(RunSummary {
            id: run.id,
            name: run.name,
            soak: run.soak,
            operator: run.operator,
            state: RunState::named(&run.state).ok_or_else(|| unreadable("a state"))?,
            verdict: run.verdict,
            reason: run.reason,
            submitted_at: run.submitted_at,
            ended_at: run.ended_at,
            agents: run.agents,
        })
    }
}

impl From<Submission> for wire::Submission {
    fn from(submission: Submission) -> wire::Submission {
        let files = submission.files.into_iter().map(|file| wire::File {
            path: file.path,
            executable: file.executable,
            content: file.content.into(),
        });
        wire::Submission {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            id: submission.id,
            plan: submission.plan.into(),
            settings: submission.settings.into(),
            files: files.collect(),
            env: submission.env,
            attended: submission.attended,
            trace_parent: submission.trace_parent,
        }
    }
}

impl TryFrom<wire::Submission> for Submission {
    type Error = OperatorError;

    fn try_from(submission: wire::Submission) -> Result<Submission, OperatorError> {
        if submission.protocol != PROTOCOL {
            return Err(OperatorError::Refused(format!(
                "this command ({}) speaks protocol {}, and the coordinator ({}) speaks {PROTOCOL}; upgrade the older one",
                submission.version,
                submission.protocol,
                env!("CARGO_PKG_VERSION"),
            )));
        }
        let files = submission.files.into_iter().map(|file| ShippedFile {
            path: file.path,
            executable: file.executable,
            content: file.content.into(),
        });
        Ok(Submission {
            id: submission.id,
            plan: submission.plan.into(),
            settings: submission.settings.into(),
            files: files.collect(),
            env: submission.env,
            attended: submission.attended,
            trace_parent: submission.trace_parent,
        })
    }
}

impl From<Update> for wire::Update {
    fn from(update: Update) -> wire::Update {
        let update = match update {
            Update::Run(run) => update::Update::Run((*run).into()),
            Update::Event(event) => update::Update::Event(event),
            Update::Errands(errands) => {
                update::Update::Errands(serde_json::to_vec(&errands).unwrap_or_default().into())
            }
        };
        wire::Update {
            update: Some(update),
        }
    }
}

impl TryFrom<wire::Update> for Update {
    type Error = OperatorError;

    fn try_from(update: wire::Update) -> Result<Update, OperatorError> {
        Ok(
            match update.update.ok_or_else(|| unreadable("a message"))? {
                update::Update::Run(run) => Update::Run(Box::new(run.try_into()?)),
                update::Update::Event(event) => Update::Event(event),
                update::Update::Errands(json) => Update::Errands(
                    serde_json::from_slice(&json).map_err(|_| unreadable("a command"))?,
                ),
            },
        )
    }
}
