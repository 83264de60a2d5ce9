//! What the checkers that need no search have in common.

mod findings;
mod objects;
mod places;
mod requests;
mod shapes;
mod witness;

use refute_history::{Nanos, Operation, OptionError, Options, Timeline, Value, parse_options};
use serde::de::DeserializeOwned;

pub(crate) use findings::{Coverage, Findings};
pub(crate) use objects::{Object, check_objects, objects};
pub(crate) use requests::{Request, Writes, requests};
pub(crate) use shapes::{integer, items, log_entry, malformed, pairs, text};
pub(crate) use witness::{Checked, Rejection, Witness, require};

use crate::{Anomaly, Canary, Check, Checker, Subject};

/// Builds a checker that is nothing but its options.
pub(crate) fn build<T>(options: &Options) -> Result<Box<dyn Checker>, OptionError>
where
    T: Checker + DeserializeOwned + 'static,
{
    Ok(Box::new(parse_options::<T>(options)?))
}

/// The answer of a checker that measures time, for a file that gives only the order of events.
pub(crate) fn lacks_clock(subject: Subject<'_>) -> Option<Check> {
    let reason = "this check measures time, and the file gives only the order of events: \
        each client's event needs a `:time`, in nanoseconds of one clock";
    (subject.observations.timeline != Timeline::Nanos).then(|| Check::unknown(reason))
}

/// Names an operation in an explanation: `read #17 on n2`.
pub(crate) fn named(op: &Operation) -> String {
    match &op.node_seen {
        Some(node) => format!("{} #{} on {node}", op.op_type, op.op_id),
        None => format!("{} #{}", op.op_type, op.op_id),
    }
}

/// `n1 acknowledged adding the element 1 (operation 0)`.
pub(crate) fn acknowledged(write: &Operation, doing: &str) -> String {
    let node = write.node_seen.as_deref().unwrap_or("the system");
    let (element, id) = (&write.input, write.op_id);
    format!("{node} acknowledged {doing} the element {element} (operation {id})")
}

/// A length of time, rounded for a sentence.
pub(crate) fn lasting(nanos: Nanos) -> String {
    match nanos.unsigned_abs() {
        0..1_000_000 => format!("{:.1} µs", nanos as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", nanos as f64 / 1e6),
        _ => format!("{:.2} s", nanos as f64 / 1e9),
    }
}

pub(crate) fn anomaly(kind: &str, witness: &[&Operation], explanation: String) -> Anomaly {
    let ids = witness.iter().map(|op| op.op_id);
    Anomaly::new(kind, ids.collect(), explanation)
}

/// An anomaly about one element, which the verifier finds with [`Witness::element`].
pub(crate) fn about(element: &Value, anomaly: Anomaly) -> Anomaly {
    Anomaly {
        detail: serde_json::json!({ "element": element }),
        ..anomaly
    }
}

/// An anomaly whose witness must be shown with these elements. The verifier does not need them.
pub(crate) fn showing(elements: &[Value], anomaly: Anomaly) -> Anomaly {
    Anomaly {
        detail: serde_json::json!({ "elements": elements }),
        ..anomaly
    }
}

/// A canary that replaces the operations with the same `op_id`s as these.
pub(crate) fn replacing(
    subject: Subject<'_>,
    description: String,
    changed: impl IntoIterator<Item = Operation>,
) -> Option<Canary> {
    let changed = changed.into_iter().map(|op| (op.op_id, op));
    let mut changed: rustc_hash::FxHashMap<_, _> = changed.collect();
    let positions = subject.ops.iter().enumerate();
    let ops: Vec<_> = positions
        .filter_map(|(position, op)| Some((position, changed.remove(&op.op_id)?)))
        .collect();
    (!ops.is_empty()).then_some(Canary {
        description,
        ops,
        observations: None,
    })
}

pub(crate) fn answering(op: &Operation, output: Value) -> Operation {
    Operation {
        output,
        ..op.clone()
    }
}

/// A copy of a read that lacks the items which `dropped` picks.
pub(crate) fn without(read: &Operation, dropped: impl Fn(&Value) -> bool) -> Operation {
    let items = read.output.as_list().unwrap_or_default().iter();
    answering(
        read,
        Value::list(items.filter(|item| !dropped(item)).cloned()),
    )
}
