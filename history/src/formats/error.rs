//! What can be wrong with one record of a history.

use super::blocks::MAX_RECORD_BYTES;
use crate::{Model, NameError, Nanos, OpType};

/// What stops the reading of a file in which nothing is known to be wrong.
#[derive(Debug, thiserror::Error)]
pub enum Limit {
    #[error("the record that begins here is not closed within {} MiB", MAX_RECORD_BYTES >> 20)]
    Record,
    #[error("the file has too many lines")]
    Lines,
}

/// Text from the file is always an excerpt, which is short and safe to show.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("the record has neither a `type` nor an `op_type`")]
    NoType,
    #[error("`{0}` is not invoke, ok, fail or info")]
    UnknownType(Box<str>),
    #[error("`{0}` is not an operation of any built-in model; for your own, pass `--model custom`")]
    UnknownOperation(Box<str>),
    #[error("`{0}` is not an operation of the {1} model, which has {names}", names = operations(*.1))]
    ForeignOperation(Box<str>, Model),
    #[error(transparent)]
    Name(#[from] NameError),
    #[error("the invocation has no `f`")]
    NoFunction,
    #[error("this `{0}` has no `value`: is it under another key?")]
    NoValue(OpType),
    #[error("with `--independent` a value is a `[key value]` tuple, but this one is `{0}`")]
    NoTuple(String),
    #[error("`{key}` is {found}, not {wanted}")]
    WrongValue {
        key: &'static str,
        found: String,
        wanted: &'static str,
    },
    #[error("the operation has no `invoke_ts`")]
    NoInvokeTime,
    #[error("`complete_ts` {completed} is before `invoke_ts` {invoked}")]
    CompletesFirst { invoked: Nanos, completed: Nanos },
    #[error("`clock_error` is negative")]
    NegativeClockError,
    #[error("process {0} completes an operation that it never invoked")]
    NeverInvoked(u64),
    #[error("process {process} invoked `{invoked}`, but completes `{completed}`")]
    CompletesOtherOperation {
        process: u64,
        invoked: OpType,
        completed: OpType,
    },
    #[error("process {process} invoked on key {invoked}, but completes on {completed}")]
    CompletesOtherKey {
        process: u64,
        invoked: String,
        completed: String,
    },
    #[error("expected JSON, EDN or a log line like `0 :ok :read 3`, but found `{0}`")]
    UnknownFormat(String),
    #[error("expected a process number, but found `{0}`")]
    NoProcess(String),
    #[error("the line holds a second event")]
    SecondEvent,
    #[error("a second test begins here: check the log of each run by itself")]
    SecondRun,
    #[error("the line ends within `nil`")]
    CutInNil,
    #[error("the line ends before its value does")]
    CutInValue,
    #[error("the value is followed by `{0}`, with no tab before it")]
    AfterValue(String),
    /// What the scanner found wrong with a value.
    #[error("{0}")]
    Syntax(String),
}

impl RecordError {
    pub fn foreign(name: &str, model: Option<Model>) -> RecordError {
        match model {
            Some(model) => RecordError::ForeignOperation(name.into(), model),
            None => RecordError::UnknownOperation(name.into()),
        }
    }
}

fn operations(model: Model) -> String {
    let names: Vec<_> = model.op_types().iter().map(|known| known.name()).collect();
    names.join(", ")
}
