mod anomalies;
mod brute_force;
mod executions;
mod limits;
mod searched;
mod simulated;
mod simulator;

use refute_history::{Model, Observations, OpType, Operation, Outcome, Value};
use serde_json::json;

use super::level::Level;
use super::{ENTRY, Isolation};
use crate::{Budget, Check, Checker, Decision, Malformed, Subject, Verification, examine};

const MODELS: [Model; 2] = [Model::ListAppend, Model::RwRegister];

/// The first writer leads to the reader of the second's `x`, and the second to the reader of the
/// first's, each by a path too long for the rules of inference.
const CROSSED_READS: &str = "w x 1, w a 1; r a 1, w b 1; r b 1, r x 2; \
                             w x 2, w c 1; r c 1, w d 1; r d 1, r x 1";

fn checker(level: &str) -> Box<dyn Checker> {
    (ENTRY.build)(json!({"level": level}).as_object().unwrap()).unwrap()
}

fn examined_within(
    model: Model,
    level: &str,
    ops: &[Operation],
    budget: &Budget,
) -> Result<Check, Malformed> {
    let observations = &Observations::default();
    examine(
        &*checker(level),
        Subject {
            model,
            ops,
            observations,
        },
        budget,
    )
}

/// Checks a history, and insists that every witness is verified and has a listed name.
fn examined(model: Model, level: &str, ops: &[Operation]) -> Check {
    let check = examined_within(model, level, ops, &Budget::default()).unwrap();
    for anomaly in &check.anomalies {
        assert!(ENTRY.anomalies.contains(&anomaly.kind.as_str()) && !anomaly.witness.is_empty());
        assert_eq!(
            anomaly.verification,
            Verification::Verified,
            "{level}: {anomaly:#?}"
        );
    }
    check
}

/// The result by the shorter way that long histories take.
fn as_if_long(model: Model, level: Level, ops: &[Operation]) -> Decision {
    let subject = Subject {
        model,
        ops,
        observations: &Observations::default(),
    };
    let checker = Isolation {
        level,
        long_from: 0,
    };
    checker.check(subject, &Budget::default()).unwrap().result
}

fn kinds(check: &Check) -> Vec<String> {
    let mut kinds: Vec<_> = check
        .anomalies
        .iter()
        .map(|anomaly| anomaly.kind.clone())
        .collect();
    kinds.sort();
    kinds.dedup();
    kinds
}

/// Reads transactions such as `append x 1, r y [2]; fail: append y 2`, numbered from zero.
///
/// They are concurrent, except that one marked `later` begins after all before it have ended, and
/// one marked `next` does so in the process of the one before it.
fn history(text: &str) -> (Model, Vec<Operation>) {
    let mut ops: Vec<Operation> = Vec::new();
    let mut now = 0;
    for (id, txn) in (0..).zip(text.split(';')) {
        let (marks, steps) = txn.split_once(':').unwrap_or(("", txn));
        now += if marks.contains("later") || marks.contains("next") {
            10
        } else {
            0
        };
        let process = ops
            .last()
            .filter(|_| marks.contains("next"))
            .map_or(id, |op| op.process_id);
        let side = |is_output: bool| {
            Value::list(steps.split(", ").map(|step| {
                let parts: Vec<_> = step.split_whitespace().collect();
                let value = if is_output || parts[0] != "r" {
                    parts[2]
                } else {
                    "null"
                };
                Value::list([
                    parts[0].into(),
                    parts[1].into(),
                    serde_json::from_str::<Value>(value).unwrap(),
                ])
            }))
        };
        let outcome = Outcome::ALL
            .iter()
            .find(|outcome| marks.contains(outcome.name()));
        let outcome = *outcome.unwrap_or(&Outcome::Ok);
        ops.push(Operation {
            input: side(false),
            output: if outcome == Outcome::Ok {
                side(true)
            } else {
                Value::Null
            },
            outcome,
            complete_ts: now + 5,
            ..Operation::invoked(id, process, OpType::Txn, now)
        });
    }
    (
        if text.contains("w ") {
            Model::RwRegister
        } else {
            Model::ListAppend
        },
        ops,
    )
}

fn checked(level: &str, text: &str) -> Check {
    let (model, ops) = history(text);
    examined(model, level, &ops)
}
