//! Anomalies in words, with the steps that the verifier needs to be pointed to.

use refute_history::Value;
use rustc_hash::FxHashSet;
use serde_json::json;

use super::cycles::Cycle;
use super::findings::Flaw;
use super::graph::{Kind, Link};
use super::inference::Inference;
use super::level::Order;
use super::successions::grounds;
use super::transactions::{Step, StepId, Transactions};
use crate::wording::{times, value as show, value_showing};
use crate::{Anomaly, Edge};

/// A longer cycle is told in `cycle` alone.
const TRANSACTIONS_TOLD: usize = 12;

/// Such as `appended 2 to key "x"`. A long list is cut, but not where it has one of `focus`.
pub fn told(txns: &Transactions<'_>, step: &Step, focus: &[Value]) -> String {
    let key = show(&txns.packed.key(step.key));
    let value = value_showing(&txns.packed.value(**step), focus);
    match (step.is_read, txns.holds_lists) {
        (true, true) if step.value.is_null() => format!("read [] from key {key}"),
        (true, _) => format!("read {value} from key {key}"),
        (false, true) => format!("appended {value} to key {key}"),
        (false, false) => format!("wrote {value} to key {key}"),
    }
}

fn did(txns: &Transactions<'_>, id: StepId, focus: &[Value]) -> String {
    format!(
        "op {} {}",
        txns.op_of(id).op_id,
        told(txns, txns.step(id), focus)
    )
}

pub fn ambiguity(txns: &Transactions<'_>, earlier: StepId, append: StepId) -> String {
    let [append, earlier] = [append, earlier].map(|id| did(txns, id, &[]));
    format!("appended values must be unique for each key, but {append} and {earlier}")
}

/// The elements that a flaw turns on.
fn elements(txns: &Transactions<'_>, flaw: Flaw) -> Vec<Value> {
    let list = |id| txns.elements(id);
    let value = |element: &_| txns.packed.value_of(*element);
    match flaw {
        Flaw::Garbage(read, position) => Vec::from_iter(list(read).get(position).map(value)),
        Flaw::Duplicate(_, write)
        | Flaw::Aborted(_, write)
        | Flaw::Intermediate(_, write)
        | Flaw::OutOfTurn(_, write) => vec![txns.value(write)],
        Flaw::Unrepeatable(read, other) | Flaw::Diverging(read, other) => {
            let differing = list(read).iter().zip(list(other)).find(|(a, b)| a != b);
            differing.map_or(Vec::new(), |(a, b)| vec![value(a), value(b)])
        }
        Flaw::OwnWrites(_) | Flaw::LostUpdate(..) => Vec::new(),
    }
}

/// The values that the steps of a dependency wrote.
fn written(txns: &Transactions<'_>, link: &Link) -> Vec<Value> {
    if !matches!(link.kind, Kind::Ww | Kind::Wr | Kind::Rw) {
        return Vec::new();
    }
    let steps = [link.from_step, link.to_step].into_iter();
    let writes = steps.filter(|id| !txns.step(*id).is_read);
    writes.map(|id| txns.value(id)).collect()
}

pub fn flaw(txns: &Transactions<'_>, flaw: Flaw) -> Anomaly {
    let focus = elements(txns, flaw);
    let did = |id| did(txns, id, &focus);
    let value = |id| value_showing(&txns.value(id), &focus);
    let (read, other, rest) = match flaw {
        Flaw::Garbage(read, _) => {
            let garbage = focus.first().map_or_else(|| value(read), show);
            (
                read,
                None,
                format!("but no transaction wrote {garbage} there"),
            )
        }
        Flaw::Duplicate(read, write) => {
            let held = txns.elements(read).iter();
            let copies = times(held.filter(|item| **item == txns.step(write).value).count());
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
    let places: Vec<_> = steps().map(|id| txns.place(id)).collect();
    anomaly.detail = json!({"steps": places, "elements": focus});
    anomaly
}

pub fn cycle(inference: &Inference<'_>, kind: &str, cycle: &Cycle) -> Anomaly {
    let txns = inference.txns;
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
            [link.from_step, link.to_step].map(|id| Some(txns.place(id)))
        }
        _ => [None, None],
    });
    let links = cycle.0.iter().filter(|_| !txns.holds_lists);
    let grounds = links.flat_map(|link| grounds(inference, link));
    let mut witness = Vec::from_iter(edges.iter().map(|edge| edge.from));
    let mut is_named = FxHashSet::from_iter(witness.iter().copied());
    witness.extend(
        grounds
            .map(|txn| txns.ops[txn as usize].op_id)
            .filter(|id| is_named.insert(*id)),
    );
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
    let value = || value_showing(&txns.value(link.to_step), &focus);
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
