//! Says what a user's model did not allow.

use refute_history::Operation;
use serde_json::json;

use super::model::Machine;
use super::register;
use super::search::{self, Proof};
use super::table::Table;
use crate::linearizability::decide::Counterexample;
use crate::linearizability::explain::{LISTED_OPS, NO_ORDER, place};
use crate::{Anomaly, Subject, wording};

const LISTED_STATES: usize = 3;
const STATE_CHARS: usize = 80;

pub fn anomalies<M: Machine>(table: &Table<'_, M>, proof: Proof) -> Vec<Anomaly> {
    let stuck = match proof {
        Proof::Stuck(stuck) => stuck,
        Proof::AsRegister(proof) => {
            let witnesses = match proof {
                Counterexample::Short(witnesses) => witnesses,
                Counterexample::Long(witness) => match register::learn(table) {
                    Some(object) => {
                        Counterexample::Long(witness).into_witnesses(&object, table.budget)
                    }
                    None => vec![witness],
                },
            };
            let each = witnesses.into_iter();
            return each.map(|calls| anomaly(table.subject, calls)).collect();
        }
    };
    let mut witness = search::witness(table, stuck);
    let mut anomaly = anomaly(table.subject, witness.calls);
    anomaly.detail = json!({"since": witness.since, "pooled": stuck.is_pooled});
    witness.states.sort_unstable();
    witness.states.dedup();
    let shown = witness.states.iter().take(LISTED_STATES).map(|&state| {
        let text = table.describe(state);
        match text.char_indices().nth(STATE_CHARS) {
            Some((cut, _)) => format!("{}…", &text[..cut]),
            None => text,
        }
    });
    let shown = shown.collect::<Vec<_>>().join(" or ");
    anomaly.explanation += &match witness.states.len() {
        0 => String::new(),
        1..=LISTED_STATES => format!("; the last fits no state that may come before it: {shown}"),
        count => format!("; the last fits none of {count} possible states, such as {shown}"),
    };
    vec![anomaly]
}

fn anomaly(subject: Subject<'_>, mut calls: Vec<u32>) -> Anomaly {
    calls.sort_unstable();
    calls.dedup();
    let ops = calls.iter().map(|&call| &subject.ops[call as usize]);
    let mut ops: Vec<&Operation> = ops.collect();
    ops.sort_by_key(|op| op.latest());
    let told = |op: &&Operation| {
        let result = match op.output.is_null() || op.output == op.input {
            true if !op.input.is_null() => "completed".to_owned(),
            _ => format!("returned {}", wording::value(&op.output)),
        };
        let at = wording::time(subject, op.complete_ts);
        format!("{} {result} at {at}", wording::request(op))
    };
    let left_out = ops.len().saturating_sub(LISTED_OPS);
    let earlier = (left_out > 0).then(|| format!("{left_out} earlier ones"));
    let list = Vec::from_iter(earlier.into_iter().chain(ops[left_out..].iter().map(told)));
    let sentence = match (ops.len(), list.join("; ")) {
        (1, list) => {
            format!("{list}, which the model allows after no order of the earlier operations")
        }
        (count, list) => format!("the model allows no order of these {count} operations: {list}"),
    };
    ops.sort_by_key(|op| (op.invoke_ts, op.op_id));
    let place = ops.first().map(|op| place(op)).unwrap_or_default();
    let ids = ops.iter().map(|op| op.op_id).collect();
    Anomaly::new(NO_ORDER, ids, place + &sentence)
}
