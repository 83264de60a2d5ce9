//! The messages of the first release's service for operators, which hold JSON.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::convert::{ToWire, field};
use crate::runs_server::refused;
use crate::wire::{self, update};
use crate::{
    OperatorError, OperatorRequest, PROTOCOL, RunOrder, RunState, RunSummary, RunUpdate, Settings,
    ShippedFile,
};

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
pub enum Update {
    Run(Box<RunSummary>),
    /// JSON, in a form that the coordinator defines.
    Event(Bytes),
    /// All that should be running now.
    Errands(Vec<OperatorRequest>),
}

impl From<RunOrder> for Submission {
    fn from(order: RunOrder) -> Submission {
        Submission {
            settings: order.settings.to_json(),
            id: order.id,
            plan: order.plan,
            files: order.files,
            env: order.env,
            attended: order.attended,
            trace_parent: order.trace_parent,
        }
    }
}

impl TryFrom<Submission> for RunOrder {
    type Error = OperatorError;

    fn try_from(submission: Submission) -> Result<RunOrder, OperatorError> {
        Ok(RunOrder {
            settings: Settings::from_json(&submission.settings)?,
            id: submission.id,
            plan: submission.plan,
            files: submission.files,
            env: submission.env,
            attended: submission.attended,
            trace_parent: submission.trace_parent,
        })
    }
}

impl From<RunUpdate> for Update {
    fn from(update: RunUpdate) -> Update {
        match update {
            RunUpdate::Status(run) => Update::Run(run),
            RunUpdate::Event(event) => {
                Update::Event(serde_json::to_vec(&event).unwrap_or_default().into())
            }
            RunUpdate::Commands(due) => Update::Errands(due),
        }
    }
}

/// Nothing, for an event that this version cannot show.
impl From<Update> for Option<RunUpdate> {
    fn from(update: Update) -> Option<RunUpdate> {
        match update {
            Update::Run(run) => Some(RunUpdate::Status(run)),
            Update::Event(json) => serde_json::from_slice(&json).ok().map(RunUpdate::Event),
            Update::Errands(due) => Some(RunUpdate::Commands(due)),
        }
    }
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
            state: RunState::named(&run.state)
                .ok_or_else(|| OperatorError::unreadable("a state"))?,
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
        wire::Submission {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            id: submission.id,
            plan: submission.plan.into(),
            settings: submission.settings.into(),
            files: submission.files.to_wire(),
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
        Ok(Submission {
            id: submission.id,
            plan: submission.plan.into(),
            settings: submission.settings.into(),
            files: field("files", submission.files).map_err(refused)?,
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
            match update
                .update
                .ok_or_else(|| OperatorError::unreadable("a message"))?
            {
                update::Update::Run(run) => Update::Run(Box::new(run.try_into()?)),
                update::Update::Event(event) => Update::Event(event),
                update::Update::Errands(json) => Update::Errands(
                    serde_json::from_slice(&json).map_err(OperatorError::unreadable)?,
                ),
            },
        )
    }
}
