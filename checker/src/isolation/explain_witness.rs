//! A witness that breaks a level by itself, in words.

use serde_json::json;

use super::explain::told;
use super::graph::{Kind, Link};
use super::level::{Base, Level, Order};
use super::sub_history::SubHistory;
use super::transactions::Step;
use super::weak::{self, FORCED};
use super::witness::Witness;
use crate::wording::value as show;
use crate::{Anomaly, Budget, Edge};

pub const NO_VALID_ORDER: &str = "no-valid-order";
pub const G_CURSOR: &str = "G-cursor";
pub const NON_MONOTONIC_READ: &str = "non-monotonic-read";
pub const FRACTURED_READ: &str = "fractured-read";
pub const CAUSALITY_VIOLATION: &str = "causality-violation";

/// The rest of a longer witness is only named.
const MEMBERS_TOLD: usize = 24;
const STEPS_TOLD: usize = 12;

pub fn anomaly(witness: &Witness<'_>, asked: Level, budget: &Budget) -> Anomaly {
    let Witness { level, history } = witness;
    let (kind, rule) = match level.base {
        Base::Uncommitted | Base::Committed => (NO_VALID_ORDER, "each read comes after its write"),
        Base::Cursor => (
            G_CURSOR,
            "no write of a key comes between another transaction's read of it and its own write",
        ),
        Base::Monotonic => (
            NON_MONOTONIC_READ,
            "a transaction that has seen one write of another sees all its writes from then on",
        ),
        Base::Atomic if level.order == Order::Any => (
            FRACTURED_READ,
            "a transaction sees all of another's writes or none",
        ),
        Base::Atomic => (
            FRACTURED_READ,
            "a transaction sees all of another's writes or none, and those of its own process",
        ),
        Base::Causal => (
            CAUSALITY_VIOLATION,
            "a transaction sees all that those it has seen had seen",
        ),
        Base::Snapshot => (
            NO_VALID_ORDER,
            "each reads from one snapshot, and no two writers of a key overlap",
        ),
        Base::Serial => (NO_VALID_ORDER, "each read returns the latest write"),
    };
    let told = (0..history.len()).take(MEMBERS_TOLD);
    let mut facts = Vec::from_iter(told.filter_map(|txn| deeds(history, txn)));
    match history.members.len().saturating_sub(MEMBERS_TOLD) {
        0 => facts.extend(orders(history, level.order)),
        untold => facts.push(format!("and {untold} more")),
    }
    let mut explanation = format!(
        "These {} transactions have no order in which {rule}: {}.",
        history.len(),
        facts.join("; ")
    );
    if !history.candidates.is_empty() {
        explanation += " No other write of those values can be the one that was read.";
    }
    let is_weak = matches!(level.base, Base::Monotonic | Base::Atomic | Base::Causal);
    let cycle = is_weak
        .then(|| weak::find_cycle(history, *level, budget))
        .flatten();
    let links = cycle.iter().flat_map(|cycle| &cycle.0);
    let kind = if asked.base >= Base::Snapshot {
        NO_VALID_ORDER
    } else {
        kind
    };
    let ids = (0..history.len()).map(|txn| history.op(txn).op_id);
    Anomaly {
        cycle: links.map(|link| edge(history, link)).collect(),
        detail: json!({"level": level.name()}),
        ..Anomaly::new(kind, ids.collect(), explanation)
    }
}

fn steps<'a>(history: &SubHistory<'a>, txn: u32) -> impl Iterator<Item = Step> + use<'a> {
    history.txns.steps_in(history.members[txn as usize])
}

/// The reads that are left in a transaction, and its writes that another one has a stake in.
fn deeds(history: &SubHistory<'_>, txn: u32) -> Option<String> {
    let is_kept = |txn: u32, step: &Step| {
        history
            .reads
            .of(txn)
            .iter()
            .any(|it| it.index == step.index)
    };
    let is_shared = |write: &Step| {
        let bears =
            |other, step: Step| step.key == write.key && (!step.is_read || is_kept(other, &step));
        let mut others = (0..history.len()).filter(|other| *other != txn);
        others.any(|other| steps(history, other).any(|step| bears(other, step)))
    };
    let matters = |step: &Step| {
        if step.is_read {
            is_kept(txn, step)
        } else {
            is_shared(step)
        }
    };
    let shown = steps(history, txn).filter(matters).take(STEPS_TOLD);
    let deeds = Vec::from_iter(shown.map(|step| told(history.txns, &step, &[])));
    (!deeds.is_empty()).then(|| format!("op {} {}", history.op(txn).op_id, deeds.join(", ")))
}

/// Which ran before which, where the level heeds that. What follows from the rest is left out.
fn orders(history: &SubHistory<'_>, order: Order) -> Vec<String> {
    let mut facts = Vec::new();
    let sessions = history.sessions.iter().filter(|_| order == Order::Process);
    for pair in sessions.flat_map(|session| session.windows(2)) {
        facts.push(in_session(history, pair[0], pair[1]));
    }
    let ops = Vec::from_iter((0..history.len()).map(|txn| history.op(txn)));
    for a in ops.iter().filter(|_| order == Order::Realtime) {
        let later = || ops.iter().filter(|b| a.precedes(b));
        for b in later().filter(|b| !later().any(|between| between.precedes(b))) {
            facts.push(format!(
                "op {} completed before op {} began",
                a.op_id, b.op_id
            ));
        }
    }
    facts
}

fn in_session(history: &SubHistory<'_>, first: u32, second: u32) -> String {
    let (first, second) = (history.op(first), history.op(second));
    format!(
        "process {} ran op {} before op {}",
        first.process_id, first.op_id, second.op_id
    )
}

fn edge(history: &SubHistory<'_>, link: &Link) -> Edge {
    let (from, to) = (history.op(link.from).op_id, history.op(link.to).op_id);
    let read = || {
        let reader = history.reads.group_at(link.from_step);
        let index = history.reads.items()[link.from_step as usize].index;
        let step = steps(history, reader)
            .find(|step| step.index == index)
            .unwrap_or_default();
        let sentence = format!(
            "op {} {}",
            history.op(reader).op_id,
            told(history.txns, &step, &[])
        );
        (sentence, show(&history.txns.packed.key(step.key)))
    };
    let (kind, explanation) = match (link.kind, link.to_step == FORCED) {
        (Kind::Wr, _) => ("wr", format!("{}, and so saw op {from}", read().0)),
        (Kind::Ww, false) => (
            "ww",
            format!("op {from} appended to a list before op {to} did"),
        ),
        (Kind::Ww, true) => {
            let (read, key) = read();
            (
                "ww",
                format!(
                    "{read}, which op {to} wrote last, though it had seen op {from}, which wrote key {key} too"
                ),
            )
        }
        (Kind::Rw, _) => {
            let (read, key) = read();
            (
                "rw",
                format!("{read}, though it had seen op {to}, which wrote key {key}"),
            )
        }
        _ => ("process", in_session(history, link.from, link.to)),
    };
    Edge {
        from,
        to,
        kind: kind.to_owned(),
        explanation,
    }
}
