//! Times, values and operations in words, so that every checker's explanations read alike.

mod abridge;
mod focus;

use refute_history::{NEVER, Nanos, OpType, Operation, Outcome, Timeline, Value};

use crate::Subject;
#[doc(hidden)]
pub use abridge::{abridged, copies, outside_number};
#[doc(hidden)]
pub use focus::in_question;

/// A longer value is cut: a sentence must stay readable, and the witness has the rest.
const VALUE_CHARS: usize = 80;

/// A moment, to follow "at": `1.204 s`, or `line 12` or `event 12` where a file gives only order.
pub fn time(subject: Subject<'_>, ts: Nanos) -> String {
    match subject.observations.timeline {
        _ if ts == NEVER => "no known time".to_owned(),
        Timeline::Lines => format!("line {ts}"),
        Timeline::Events => format!("event {ts}"),
        Timeline::Nanos if ts.unsigned_abs() < 1_000_000 => format!("{ts} ns"),
        // Operations are often well under a millisecond apart.
        Timeline::Nanos => {
            let (sign, micros) = (if ts < 0 { "-" } else { "" }, ts.unsigned_abs() / 1000);
            let fraction = format!("{:06}", micros % 1_000_000);
            let fraction = fraction.trim_end_matches('0');
            format!("{sign}{}.{fraction:0<2} s", micros / 1_000_000)
        }
    }
}

/// A value as JSON, with its middle left out if it is long.
pub fn value(value: &Value) -> String {
    value_showing(value, &[])
}

/// Like [`value`], but the elements of `focus` are never left out.
pub(crate) fn value_showing(value: &Value, focus: &[Value]) -> String {
    abridged(value, focus, VALUE_CHARS)
}

/// `once`, `twice`, `3 times`.
#[doc(hidden)]
pub fn times(count: usize) -> String {
    match count {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{count} times"),
    }
}

/// What was asked for: `read`, `write 4`, `cas 1 → 2`.
pub fn request(op: &Operation) -> String {
    request_showing(op, &[])
}

fn request_showing(op: &Operation, focus: &[Value]) -> String {
    let value = |value| value_showing(value, focus);
    match (op.op_type, &op.input, op.input.as_list()) {
        (OpType::Cas, _, Some([old, new])) => format!("cas {} → {}", value(old), value(new)),
        (op_type, Value::Null, _) => op_type.to_string(),
        (op_type, input, _) => format!("{op_type} {}", value(input)),
    }
}

/// A request and what came of it: `read on key "k" returned 4`. It shows all of `focus` that it has.
#[doc(hidden)]
pub fn exchange(op: &Operation, focus: &[Value]) -> String {
    use OpType::{Dequeue, Get, Read};
    let key = match &op.key {
        Value::Null => String::new(),
        key => format!(" on key {}", value(key)),
    };
    let answers = !op.output.is_null() || matches!(op.op_type, Read | Get | Dequeue);
    let result = match op.outcome {
        Outcome::Ok if answers => format!("returned {}", value_showing(&op.output, focus)),
        Outcome::Ok => "succeeded".to_owned(),
        Outcome::Fail if op.is_mismatch() => "found another value".to_owned(),
        Outcome::Fail => "failed".to_owned(),
        Outcome::Unknown => "has an unknown outcome".to_owned(),
    };
    format!("{}{key} {result}", request_showing(op, focus))
}

/// A whole operation: `process 3: read on key "k" returned 4 (1.20 s to 1.25 s, on n2)`.
pub fn operation(subject: Subject<'_>, op: &Operation) -> String {
    operation_showing(subject, op, &[])
}

/// Like [`operation`], but the elements of `focus` are never left out.
#[doc(hidden)]
pub fn operation_showing(subject: Subject<'_>, op: &Operation, focus: &[Value]) -> String {
    let began = time(subject, op.invoke_ts);
    let span = match op.latest() {
        NEVER => format!("from {began}"),
        _ => format!("{began} to {}", time(subject, op.complete_ts)),
    };
    let node = op.node_seen.as_ref().map(|node| format!(", on {node}"));
    let (process, node) = (op.process_id, node.unwrap_or_default());
    format!("process {process}: {} ({span}{node})", exchange(op, focus))
}
