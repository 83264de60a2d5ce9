//! The elements that an anomaly is about, which every view of its witness must show.

use refute_history::{OpType, Operation, Value};
use rustc_hash::FxHashSet;
use serde::Deserialize;

use crate::Anomaly;

/// Enough for every edge of a cycle that is drawn.
const MAX_ELEMENTS: usize = 16;

/// What checkers put in [`Anomaly::detail`] to say what an anomaly is about.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    element: Option<Value>,
    elements: Vec<Value>,
    /// Of a log's entry.
    offset: Option<i64>,
}

/// Those that the anomaly names. Failing that, what its witness wrote, and where its reads differ.
pub fn in_question(anomaly: &Anomaly, witness: &[&Operation]) -> Vec<Value> {
    let named = Named::deserialize(&anomaly.detail).unwrap_or_default();
    let mut elements = Vec::from_iter(named.element.into_iter().chain(named.elements));
    let lists = witness.iter().filter(|op| op.op_type != OpType::Txn);
    let lists: Vec<&[Value]> = lists.filter_map(|op| op.output.as_list()).collect();
    if let Some(offset) = named.offset.map(Value::Int) {
        let is_there = |entry: &&Value| entry.as_list().and_then(<[_]>::first) == Some(&offset);
        let entries = lists.iter().filter_map(|log| log.iter().find(is_there));
        elements.extend(entries.cloned());
    }
    if elements.is_empty() {
        if let [one, other, ..] = lists[..] {
            elements.extend(
                first_lacking(one, other)
                    .chain(first_lacking(other, one))
                    .cloned(),
            );
        }
        let writes = witness.iter().filter(|op| writes_an_element(op.op_type));
        elements.extend(writes.map(|op| op.input.clone()));
    }
    elements.dedup();
    elements.truncate(MAX_ELEMENTS);
    elements
}

/// A value that replaces another is no element of a later read, and may be of any length.
fn writes_an_element(op_type: OpType) -> bool {
    use OpType::{Add, Append, Enqueue, Join, Leave};
    matches!(op_type, Add | Append | Enqueue | Join | Leave)
}

fn first_lacking<'a>(from: &'a [Value], other: &[Value]) -> std::option::IntoIter<&'a Value> {
    let other: FxHashSet<&Value> = other.iter().collect();
    from.iter().find(|item| !other.contains(item)).into_iter()
}
