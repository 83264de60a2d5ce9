//! Anomalies in words, with the steps that the verifier needs to be pointed to.

use refute_history::Value;
use serde_json::json;

use super::cycles::Cycle;
use super::findings::Flaw;
use super::graph::{Kind, Link};
use super::level::Order;
use super::transactions::{StepId, Transactions};
use crate::wording::{times, value as show, value_showing};
use crate::{Anomaly, Edge};

/// A longer cycle is told in `cycle` alone, and a longer list of blocked transactions is cut.
const TRANSACTIONS_TOLD: usize = 12;

/// Such as `op 4 appended 2 to key "x"`. A long list is cut, but not where it has one of `focus`.
fn did(txns: &Transactions<'_>, id: StepId, focus: &[Value]) -> String {
    let step = txns.step(id);
    let (op, key) = (txns.op_of(id).op_id, show(txns.keys[step.key as usize]));
    let value = value_showing(step.value, focus);
    match (step.is_read, txns.holds_lists) {
        (true, true) if step.value.is_null() => format!("op {op} read [] from key {key}"),
        (true, _) => format!("op {op} read {value} from key {key}"),
        (false, true) => format!("op {op} appended {value} to key {key}"),
        (false, false) => format!("op {op} wrote {value} to key {key}"),
    }
}

pub fn ambiguity(txns: &Transactions<'_>, earlier: Option<StepId>, write: StepId) -> String {
    let clash = earlier.map_or_else(
        || "that is its initial value".to_owned(),
        |id| did(txns, id, &[]),
    );
    format!(
        "written values must be unique for each key, but {} and {clash}",
        did(txns, write, &[])
    )
}

/// The elements that a flaw turns on.
fn elements(txns: &Transactions<'_>, flaw: Flaw) -> Vec<Value> {
    let list = |id| txns.step(id).elements();
    match flaw {
        Flaw::Garbage(read, position) => Vec::from_iter(list(read).get(position).cloned()),
        Flaw::Duplicate(_, write)
        | Flaw::Aborted(_, write)
        | Flaw::Intermediate(_, write)
        | Flaw::OutOfTurn(_, write) => vec![txns.step(write).value.clone()],
        Flaw::Unrepeatable(read, other) | Flaw::Diverging(read, other) => {
            let differing = list(read).iter().zip(list(other)).find(|(a, b)| a != b);
            differing.map_or(Vec::new(), |(a, b)| vec![a.clone(), b.clone()])
        }
        Flaw::OwnWrites(_) | Flaw::LostUpdate(..) => Vec::new(),
    }
}

/// The values that the steps of a dependency wrote.
fn written(txns: &Transactions<'_>, link: &Link) -> Vec<Value> {
    if !matches!(link.kind, Kind::Ww | Kind::Wr | Kind::Rw) {
        return Vec::new();
    }
    let steps = [link.from_step, link.to_step].map(|id| txns.step(id));
    let writes = steps.iter().filter(|step| !step.is_read);
    writes.map(|step| step.value.clone()).collect()
}

pub fn flaw(txns: &Transactions<'_>, flaw: Flaw) -> Anomaly {
    let focus = elements(txns, flaw);
    let did = |id| did(txns, id, &focus);
    let value = |id| value_showing(txns.step(id).value, &focus);
    let (read, other, rest) = match flaw {
        Flaw::Garbage(read, position) => {
            let step = txns.step(read);
            let garbage = step.elements().get(position).filter(|_| txns.holds_lists);
            (
                read,
                None,
                format!(
                    "but no transaction wrote {} there",
                    show(garbage.unwrap_or(step.value))
                ),
            )
        }
        Flaw::Duplicate(read, write) => {
            let held = txns.step(read).elements().iter();
            let copies = times(held.filter(|item| *item == txns.step(write).value).count());
            let element = value(write);
            let rest = format!("in which {element} appears {copies}, though it was appended once");
            (read, Some(write), rest)
        }
        Flaw::Aborted(read, write) => (
            read,
            Some(write),
            format!("but {} and then failed", did(write)),
        ),
        Flaw::Intermediate(read, write) => (
            read,
            Some(write),
            format!(
                "but {} and wrote that key again before it committed",
                did(write)
            ),
        ),
        Flaw::OwnWrites(read) => (
            read,
            None,
            "which disagrees with what it had itself written by then".to_owned(),
        ),
        Flaw::Unrepeatable(read, earlier) => (
            read,
            Some(earlier),
            format!(
                "after it had read {}, and its own writes do not explain the change",
                value(earlier)
            ),
        ),
        Flaw::Diverging(read, other) => (
            read,
            Some(other),
            format!(
                "but {}, and neither list can have grown into the other",
                did(other)
            ),
        ),
        Flaw::OutOfTurn(read, write) => (
            read,
            Some(write),
            format!(
                "but {} only after another append, which is not before it in the list",
                did(write)
            ),
        ),
        Flaw::LostUpdate(read, other) => (
            read,
            Some(other),
            format!("{}, and both then wrote that key and committed", did(other)),
        ),
    };
    let steps = || std::iter::once(read).chain(other);
    let mut witness: Vec<u64> = steps().map(|id| txns.op_of(id).op_id).collect();
    witness.dedup();
    let mut anomaly = Anomaly::new(flaw.kind(), witness, format!("{}, {rest}.", did(read)));
    let places: Vec<_> = steps().map(|id| txns.step(id).place).collect();
    anomaly.detail = json!({"steps": places, "elements": focus});
    anomaly
}

pub fn cycle(txns: &Transactions<'_>, kind: &str, cycle: &Cycle) -> Anomaly {
    let is_short = cycle.0.len() <= TRANSACTIONS_TOLD;
    let edges: Vec<Edge> = cycle.0.iter().map(|link| edge(txns, link)).collect();
    let mut explanation = format!(
        "Each of these {} transactions must come before the next, and the last before the first",
        edges.len()
    );
    for (index, edge) in edges.iter().enumerate().filter(|_| is_short) {
        explanation += if index == 0 { ": " } else { "; " };
        explanation += &edge.explanation;
    }
    let places = cycle.0.iter().flat_map(|link| match link.kind {
        Kind::Ww | Kind::Wr | Kind::Rw => {
            [link.from_step, link.to_step].map(|id| Some(txns.step(id).place))
        }
        _ => [None, None],
    });
    let witness = edges.iter().map(|edge| edge.from).collect();
    let told = cycle.0.iter().take(TRANSACTIONS_TOLD);
    let elements: Vec<Value> = told.flat_map(|link| written(txns, link)).collect();
    Anomaly {
        cycle: edges,
        detail: json!({"steps": places.collect::<Vec<_>>(), "elements": elements}),
        ..Anomaly::new(kind, witness, explanation + ".")
    }
}

fn edge(txns: &Transactions<'_>, link: &Link) -> Edge {
    let (source, target) = (&txns.ops[link.from as usize], &txns.ops[link.to as usize]);
    let (from, to) = (source.op_id, target.op_id);
    let focus = written(txns, link);
    let first = || did(txns, link.from_step, &focus);
    let value = || value_showing(txns.step(link.to_step).value, &focus);
    let (kind, explanation) = match link.kind {
        Kind::Ww => (
            "ww",
            format!("{} before op {to} appended {}", first(), value()),
        ),
        Kind::Wr => (
            "wr",
            format!("{}, and op {to} saw it when it read {}", first(), value()),
        ),
        Kind::Rw if txns.holds_lists => (
            "rw",
            format!("{}, without the {} that op {to} appended", first(), value()),
        ),
        Kind::Rw => {
            let ground = match link.order {
                Order::Any if txns.step(link.from_step).value.is_null() => "",
                Order::Any => {
                    " (the two were read or written in that order, by one transaction or by one and its reader)"
                }
                Order::Process => " (one process read or wrote the two in that order)",
                Order::Realtime => " (the two were read or written in that order in real time)",
            };
            (
                "rw",
                format!(
                    "{}, which is older than the {} that op {to} wrote{ground}",
                    first(),
                    value()
                ),
            )
        }
        Kind::Process => (
            "process",
            format!("process {} ran op {from} before op {to}", source.process_id),
        ),
        Kind::Realtime | Kind::Onward => (
            "realtime",
            format!("op {from} completed before op {to} began"),
        ),
    };
    Edge {
        from,
        to,
        kind: kind.to_owned(),
        explanation,
    }
}

pub const NO_VALID_ORDER: &str = "no-valid-order";

pub fn no_valid_order(txns: &Transactions<'_>, blocked: &[u32]) -> Anomaly {
    let blocked = blocked.iter().take(TRANSACTIONS_TOLD);
    let witness: Vec<u64> = blocked.map(|txn| txns.ops[*txn as usize].op_id).collect();
    let explanation = format!(
        "The reads leave the order of some writes open, and every order of them makes a forbidden \
         cycle. The longest schedule ends where none of the ops {witness:?} can go on."
    );
    Anomaly::new(NO_VALID_ORDER, witness, explanation)
}
