//! Keyed logs with producers and consumers, by the rules of Jepsen's `jepsen.tests.kafka`.
//!
//! `steps` reads the sends and polls, `logs` rebuilds each key's log from them and judges what it
//! holds, and `order` follows each client through those logs.

mod logs;
mod order;
mod steps;
mod verify;

use refute_history::{Category, Model, Nanos, Operation, Value};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::logs::Logs;
use self::steps::{Action, Message};
use crate::oracle::{Findings, Witness, anomaly, answering, build, named, replacing};
use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub(super) const ENTRY: Entry = Entry {
    name: "kafka",
    models: &[Model::Custom],
    categories: &[Category::Durability, Category::Ordering, Category::Safety],
    catches: "messages that are lost, repeated, invented or at two offsets, and clients that \
              skip messages or go back",
    blind_spots: "committed offsets, and cycles among transactions",
    anomalies: &[
        "inconsistent-offsets",
        "duplicate",
        "G1a",
        "never-written",
        "precommitted-read",
        "lost-write",
        "unseen",
        "int-nonmonotonic-poll",
        "int-poll-skip",
        "nonmonotonic-poll",
        "poll-skip",
        "int-nonmonotonic-send",
        "nonmonotonic-send",
    ],
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(Kafka),
    build: build::<Kafka>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Kafka {}

impl Checker for Kafka {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        let mut findings = Findings::new(ENTRY.anomalies);
        let Some(logs) = Logs::of(subject.ops, budget, &mut findings)? else {
            return Ok(Check::unknown("the time limit was reached"));
        };
        logs.judge(&mut findings);
        if order::judge(subject.ops, &logs, budget, &mut findings)?.is_none() {
            findings.cover_nothing("the time limit was reached");
        }
        Ok(findings.finish(match logs.last_unrecorded {
            Some(_) => "the file lacks the answers of the polls that matter: check `history.txt`",
            None => "no poll returned an acknowledged message",
        }))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, verify::verify)
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        let ops = subject.ops.iter().rev();
        let mut ops = ops.filter(|op| op.is_ok() && op.invoke_ts > after_ts);
        ops.find_map(|op| {
            let mut steps = steps::of(op).ok()?.into_iter();
            let step = steps.find(|step| step.action == Action::Poll)?;
            let Message { offset, .. } = step.messages[0];
            let entry = Value::list([offset.into(), Value::from("planted")]);
            let polled = Value::map([(&*step.key, Value::list([entry]))]);
            let output = Value::list([Value::list(["poll".into(), polled])]);
            let description = format!("made {} return a message that nobody sent", named(op));
            replacing(subject, description, [answering(op, output)])
        })
    }
}

/// An anomaly about these messages of one key, which the verifier is told in this order.
fn concerning(
    kind: &str,
    key: &str,
    messages: &[Message<'_>],
    witness: &[&Operation],
    explanation: String,
) -> Anomaly {
    let mut witness = witness.to_vec();
    witness.dedup_by_key(|op| op.op_id);
    let offsets = Vec::from_iter(messages.iter().map(|message| message.offset));
    // Views look for a message among the entries of a long poll by its `[offset, message]`.
    let entry = |it: &Message<'_>| Value::list([it.offset.into(), it.value.clone()]);
    let entries = Vec::from_iter(messages.iter().map(entry));
    let elements = [entries, vec![key.into()]].concat();
    let values = Vec::from_iter(messages.iter().map(|message| message.value.to_string()));
    Anomaly {
        detail: json!({ "key": key, "offsets": offsets, "messages": values, "elements": elements }),
        ..anomaly(kind, &witness, explanation)
    }
}
