//! Plants errors until the model objects to one. A model that accepts everything objects to none.

use std::sync::OnceLock;

use refute_history::{Float, Model, Nanos, Operation, Outcome, Value};
use rustc_hash::FxHashMap;

use super::Sequential;
use super::model::Machine;
use crate::linearizability::decide::Finding;
use crate::linearizability::object;
use crate::{Budget, CanaryResult, Subject, wording};

/// How many operations of each name are tried, and how many in all.
const OPS_PER_NAME: usize = 8;
const MAX_OPS: usize = 48;

/// Further from any number than a count or a version is likely to get.
const FAR: i64 = 1_000_003;

struct Plant<'a> {
    /// The positions of the operations on its key.
    key: &'a [u32],
    position: u32,
    op: Operation,
}

pub fn search<M: Machine>(
    checker: &Sequential<M>,
    subject: Subject<'_>,
    after_ts: Nanos,
    budget: &Budget,
) -> CanaryResult {
    let (keys, failure) = (object::group(subject.ops), OnceLock::new());
    let mut open = plants(subject.ops, &keys, after_ts);
    let missed = |description: String| CanaryResult {
        caught: false,
        description,
    };
    let (planted, mut round) = (open.len(), 0);
    while !open.is_empty() {
        for plant in std::mem::take(&mut open) {
            let ops = plant.key.iter().map(|&at| match at == plant.position {
                true => plant.op.clone(),
                false => subject.ops[at as usize].clone(),
            });
            let changed = Subject {
                model: Model::Custom,
                ops: &Vec::from_iter(ops),
                ..subject
            };
            let positions = Vec::from_iter(0..plant.key.len() as u32);
            match checker.attempt(changed, &positions, round, budget, &failure) {
                Ok(Finding::Refuted(_)) => {
                    return CanaryResult {
                        caught: true,
                        description: plant.describe(subject),
                    };
                }
                Ok(Finding::Linearizable) => {}
                Ok(Finding::Open) => open.push(plant),
                Ok(Finding::Stopped(_)) | Err(_) => {
                    let limit = || "a limit was reached before a planted error was found".into();
                    return missed(failure.into_inner().unwrap_or_else(limit));
                }
            }
        }
        round += 1;
    }
    missed(match planted {
        0 => "no successful operation could carry a planted error".to_owned(),
        _ => format!("the model accepted each of {planted} planted errors"),
    })
}

impl Plant<'_> {
    fn describe(&self, subject: Subject<'_>) -> String {
        let original = wording::operation(subject, &subject.ops[self.position as usize]);
        match self.op.outcome {
            Outcome::Ok => {
                let output = wording::value(&self.op.output);
                format!("{original}, changed to return {output}")
            }
            _ => format!("{original}, changed to fail"),
        }
    }
}

/// The likeliest errors come first: another operation's output, then a new one, then a lost effect.
fn plants<'a>(ops: &[Operation], keys: &'a [Vec<u32>], after_ts: Nanos) -> Vec<Plant<'a>> {
    let op = |position: u32| &ops[position as usize];
    let all = keys
        .iter()
        .flat_map(|key| key.iter().map(move |&at| (key, at)));
    let all = all.filter(|&(_, at)| op(at).is_ok() && op(at).invoke_ts > after_ts);
    let mut chosen: Vec<_> = all.collect();
    chosen.sort_by_key(|&(_, at)| op(at).invoke_ts);
    // Of each name the 1st, 2nd, 4th and so on: early ones are cheap, and late ones differ.
    let mut counts = FxHashMap::<_, usize>::default();
    chosen.retain(|&(_, at)| {
        let count = counts.entry(op(at).op_type).or_default();
        *count += 1;
        count.is_power_of_two() && *count < 1 << OPS_PER_NAME
    });
    // Jepsen's writes return their input, which a model has no reason to look at.
    chosen.sort_by_key(|&(_, at)| op(at).output.is_null() || op(at).output == op(at).input);
    chosen.truncate(MAX_OPS);

    let mut plants = Vec::new();
    for (key, position) in chosen {
        let own = op(position);
        let answering = |output| Operation {
            output,
            ..own.clone()
        };
        let mut donors = key.iter().map(|&at| op(at));
        let donor =
            donors.find(|it| it.is_ok() && it.op_type == own.op_type && it.output != own.output);
        let failed = Operation {
            outcome: Outcome::Fail,
            ..own.clone()
        };
        // A model may well choke on a number where it has only ever seen null.
        let altered_rank = if own.output.is_null() { 3 } else { 1 };
        let changes = [
            donor.map(|donor| (0, answering(donor.output.clone()))),
            Some((altered_rank, answering(altered(&own.output)))),
            Some((2, failed)),
        ];
        let changes = changes.into_iter().flatten();
        plants.extend(changes.map(|(rank, op)| (rank, Plant { key, position, op })));
    }
    plants.sort_by_key(|(rank, _)| *rank);
    plants.into_iter().map(|(_, plant)| plant).collect()
}

/// Another value of the same shape.
fn altered(value: &Value) -> Value {
    match value {
        Value::Null => Value::Int(-FAR),
        Value::Bool(flag) => Value::Bool(!flag),
        Value::Int(number) => Value::Int(number.wrapping_add(FAR)),
        Value::Float(number) => Value::Float(Float(number.0 + FAR as f64)),
        Value::Text(text) => format!("{text}?").into(),
        Value::List(items) if items.is_empty() => Value::list([-FAR]),
        Value::List(items) => Value::list(items.iter().map(altered)),
        Value::Map(pairs) => Value::map(pairs.iter().map(|(key, it)| (key.clone(), altered(it)))),
    }
}
