//! Reads the steps of one transaction, and says what is wrong with their shape.

use crate::{OpType, Operation, Outcome, Value};

#[derive(Debug, thiserror::Error)]
pub enum TransactionError {
    #[error("expected a `txn`, found `{0}`")]
    OtherOperation(OpType),
    #[error("it completes before it is invoked")]
    CompletesFirst,
    #[error("the output must be the input's {0} steps, with the reads filled in")]
    OutputDiffers(usize),
    #[error("the input must be a list of steps, each [f, key, value]")]
    NoSteps,
    #[error("the history is too long: it has over two billion steps or values")]
    TooLong,
    /// Steps count from one.
    #[error("step {0} {1}")]
    Step(u32, StepError),
}

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    #[error("is not [f, key, value]")]
    NoTriple,
    #[error("is {0:?}, and list-append has only `r` and `append`")]
    ForeignToLists(String),
    #[error("is {0:?}, and rw-register has only `r` and `w`")]
    ForeignToRegisters(String),
    #[error("of the output is not that of the input")]
    OutputDiffers,
    #[error("read something that is neither a list nor null")]
    NoList,
}

/// The steps as they were asked and as they were answered, equal in number.
pub fn both_sides(op: &Operation) -> Result<(&[Value], &[Value]), TransactionError> {
    if op.op_type != OpType::Txn {
        return Err(TransactionError::OtherOperation(op.op_type));
    }
    if op.outcome != Outcome::Unknown && op.complete_ts < op.invoke_ts {
        return Err(TransactionError::CompletesFirst);
    }
    let is_read = |step: &Value| matches!(parts(step), Some(("r" | "read", ..)));
    match (op.input.as_list(), op.output.as_list()) {
        (Some(asked), _) if !op.is_ok() => Ok((asked, asked)),
        (Some(asked), Some(answered)) if asked.len() == answered.len() => Ok((asked, answered)),
        (Some(asked), None) if op.output.is_null() && !asked.iter().any(is_read) => {
            Ok((asked, asked))
        }
        (Some(asked), _) => Err(TransactionError::OutputDiffers(asked.len())),
        (None, Some(answered)) if op.input.is_null() => Ok((answered, answered)),
        (None, _) => Err(TransactionError::NoSteps),
    }
}

fn parts(step: &Value) -> Option<(&str, &Value, &Value)> {
    match step.as_list()? {
        [f, key, value] => Some((f.as_text()?, key, value)),
        _ => None,
    }
}

pub fn parse_step<'a>(
    holds_lists: bool,
    asked: &'a Value,
    answered: &'a Value,
) -> Result<(bool, &'a Value, &'a Value), StepError> {
    let one_side = |step| {
        let (f, key, value) = parts(step).ok_or(StepError::NoTriple)?;
        match (f, holds_lists) {
            ("r" | "read", _) => Ok((true, key, value)),
            ("append", true) | ("w" | "write", false) => Ok((false, key, value)),
            (_, true) => Err(StepError::ForeignToLists(f.to_owned())),
            (_, false) => Err(StepError::ForeignToRegisters(f.to_owned())),
        }
    };
    let (is_read, key, mut value) = one_side(asked)?;
    if !std::ptr::eq(asked, answered) {
        let answer = one_side(answered)?;
        if (answer.0, answer.1) != (is_read, key) || (!is_read && answer.2 != value) {
            return Err(StepError::OutputDiffers);
        }
        value = answer.2;
    }
    if is_read && holds_lists && !matches!(value, Value::Null | Value::List(_)) {
        return Err(StepError::NoList);
    }
    Ok((is_read, key, value))
}
