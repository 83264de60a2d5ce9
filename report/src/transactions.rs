//! A transaction's steps in words, which are easier to read than its JSON.

use std::collections::HashSet;

use refute_history::{OpType, Outcome, Value};
use refute_verdict::WitnessOperation;
use refute_verdict::wording::{abridged, copies};

use crate::words::clipped;

const MAX_STEPS: usize = 12;
const VALUE_CHARS: usize = 60;
/// A step must fit in its box with the elements in question.
const CHARS_AROUND_AN_ELEMENT: usize = 8;
/// Shorter beginnings of keys cost a reader nothing.
const LONG_PREFIX: usize = 12;

pub(crate) struct Step {
    /// As explanations name it: `key "x"`.
    pub key: String,
    pub text: String,
}

fn raw_steps(op: &WitnessOperation) -> &[Value] {
    let answer = op.output.as_list().filter(|_| op.outcome == Outcome::Ok);
    let all = answer.or(op.input.as_list());
    all.filter(|_| op.op_type == OpType::Txn)
        .unwrap_or_default()
}

/// What all the keys of a witness begin with, such as a trial's id, if that is long.
fn shared_prefix(witness: &[WitnessOperation]) -> Option<&str> {
    let steps = witness.iter().flat_map(raw_steps);
    let mut prefixes = steps.map(|step| {
        let key = step.as_list()?.get(1)?.as_text()?;
        Some(key.rsplit_once('-')?.0)
    });
    let first = prefixes.next()??;
    (first.len() >= LONG_PREFIX && prefixes.all(|other| other == Some(first))).then_some(first)
}

/// Empty for an operation that is no transaction.
pub(crate) fn steps(op: &WitnessOperation, witness: &[WitnessOperation]) -> Vec<Step> {
    let prefix = shared_prefix(witness);
    let brief = |value| brief(value, &op.in_question);
    let keyless = |text| Step {
        key: String::new(),
        text,
    };
    let step = |step| {
        let Some([action, key, value]) = Value::as_list(step) else {
            return keyless(brief(step));
        };
        let whole = key.to_plain();
        let rest = prefix.and_then(|prefix| whole.strip_prefix(prefix));
        let name = clipped(
            &rest.map_or_else(|| whole.clone(), |rest| format!("…{rest}")),
            VALUE_CHARS,
        );
        let text = match action.to_plain().as_str() {
            "r" | "read" if op.outcome != Outcome::Ok => format!("read key {name}"),
            "r" | "read" => format!("read key {name} → {}", brief(value)),
            "append" => format!("append {} to key {name}", brief(value)),
            _ => format!("write {} to key {name}", brief(value)),
        };
        let key = format!("key {key}");
        Step { key, text }
    };
    let all = raw_steps(op);
    let rest = (all.len() > MAX_STEPS).then(|| format!("and {} more", all.len() - MAX_STEPS));
    let mut places: Vec<usize> = (0..all.len()).collect();
    let keys = keys_in_question(witness);
    places.sort_by_key(|&place| !parts(&all[place]).is_some_and(|(key, _)| keys.contains(key)));
    places.truncate(MAX_STEPS);
    places.sort_unstable();
    let shown = places.into_iter().map(|place| step(&all[place]));
    shown.chain(rest.map(keyless)).collect()
}

/// A step's key and value.
fn parts(step: &Value) -> Option<(&Value, &Value)> {
    match step.as_list()? {
        [_, key, value] => Some((key, value)),
        _ => None,
    }
}

/// The keys on which the witness wrote or read an element in question. Their steps are kept first.
fn keys_in_question(witness: &[WitnessOperation]) -> HashSet<&Value> {
    let each = witness.iter().flat_map(|op| {
        let steps = raw_steps(op).iter().filter_map(parts);
        steps.filter(|(_, value)| has_any(value, &op.in_question))
    });
    each.map(|(key, _)| key).collect()
}

fn has_any(value: &Value, elements: &[Value]) -> bool {
    elements.iter().any(|element| copies(value, element) > 0)
}

/// It is the end of a list that tells which appends a read saw.
fn brief(value: &Value, in_question: &[Value]) -> String {
    let short = |value| abridged(value, in_question, VALUE_CHARS);
    match value.as_list() {
        Some([hidden @ .., before, last]) if hidden.len() > 1 => {
            match hidden.iter().any(|item| has_any(item, in_question)) {
                true => abridged(value, in_question, CHARS_AROUND_AN_ELEMENT),
                false => format!("[…,{},{}]", short(before), short(last)),
            }
        }
        _ => short(value),
    }
}
