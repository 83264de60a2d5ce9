//! Times invariants over a history of orders and a snapshot of their charges, and prints a table.
//!
//! `cargo bench -p refute-checker --bench invariants -- [OPS]`

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use refute_checker::{Budget, Decision, Subject, examine, find, try_canary};
use refute_history::{
    Interval, Model, Observations, OpType, Operation, Outcome, Snapshot, SnapshotTime, Table, Value,
};
use serde_json::json;

const QUERIES: [(&str, &str); 3] = [
    (
        "Charged twice",
        "SELECT value FROM charges GROUP BY value HAVING count(*) > 1",
    ),
    (
        "Never charged",
        "SELECT op_id FROM ops WHERE outcome = 'ok' AND input ->> 'ref' NOT IN (SELECT value FROM charges)",
    ),
    (
        "Negative stock",
        "SELECT op_id FROM ops WHERE output ->> 'left' < 0",
    ),
];

/// Each order has its own, in no order that would help an index.
fn reference(order: u64) -> i64 {
    (order * 2_654_435_761 % (1 << 32)) as i64
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1).filter(|it| it != "--bench");
    let count: u64 = arguments.next().map_or(Ok(1_000_000), |it| it.parse())?;
    let order = |id: u64| Operation {
        input: Value::map([("ref", Value::Int(reference(id))), ("sku", "tea".into())]),
        output: Value::map([("left", (count - id) as i64)]),
        outcome: Outcome::Ok,
        ..Operation::invoked(id, id % 8, OpType::Add, id as i64)
    };
    let mut ops = Vec::from_iter((0..count).map(order));
    let mut charges = Vec::from_iter((0..count).map(reference));
    println!("| Invariant | System | Check (s) | Canary (s) |\n| --- | --- | --- | --- |");
    for (system, expected) in [
        ("correct", Decision::Valid),
        ("with a bug", Decision::Invalid),
    ] {
        let table = Table::read(json!(charges).to_string().as_bytes(), None, None)?;
        let snapshot = Snapshot {
            name: "charges".to_owned(),
            node: "pay".to_owned(),
            time: SnapshotTime::AtEnd(0),
            taken: Interval::default(),
            table: Ok(Arc::new(table)),
        };
        let observations = Observations {
            snapshots: vec![snapshot],
            ..Observations::default()
        };
        let subject = Subject {
            model: Model::Custom,
            ops: &ops,
            observations: &observations,
        };
        for (name, never) in QUERIES {
            let options = serde_json::from_value(json!({"name": name, "never": never}))?;
            let checker = (find("invariant").ok_or("no such checker")?.build)(&options)?;
            let began = Instant::now();
            let check = examine(&*checker, subject, &Budget::default()).map_err(|it| it.cause)?;
            let (checked, is_valid) = (began.elapsed(), expected == Decision::Valid);
            let canary = is_valid.then(|| try_canary(&*checker, subject, 0, &Budget::default()));
            if check.result != expected || canary.is_some_and(|it| !it.caught) {
                return Err(format!("{name} is wrong on the {system} system").into());
            }
            let (checked, tried) = (
                checked.as_secs_f64(),
                (began.elapsed() - checked).as_secs_f64(),
            );
            println!("| {name} | {system} | {checked:.2} | {tried:.2} |");
        }
        let last = charges.len() - 1;
        charges[last] = charges[0];
        ops[last].output = Value::map([("left", -1_i64)]);
    }
    Ok(())
}
