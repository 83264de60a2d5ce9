//! Clients that go on elsewhere, from what they knew when they stopped.

use refute_history::{Model, OpKind, OpType, Operation};
use refute_workload::{Clients, OwnLoad};
use serde_json::json;

use crate::exec::client;
use crate::harness::{Load, final_reads};

/// The operations of some first clients, and others that have taken their place.
async fn moved(load: &Load, own: &OwnLoad) -> (Vec<Operation>, Clients) {
    let connect = || Clients::connect_own(&load.spec, own, &load.endpoint);
    let mut first = connect().await.unwrap();
    let ops = load.run_on(&mut first).await.ops;
    let state = serde_json::to_string(&first.state()).unwrap();
    let mut second = connect().await.unwrap();
    second
        .resume(serde_json::from_str(&state).unwrap())
        .unwrap();
    (ops, second)
}

fn answering(model: Model, body: &str) -> Load {
    let mut load = Load::new("exec", model, json!({ "command": client(body) }));
    load.enough = 1;
    load
}

#[tokio::test]
async fn the_process_that_holds_a_lock_releases_it() {
    let mut load = answering(Model::Lock, "ok");
    // The next operation is not due until long after the load has been stopped.
    load.spec.rate = Some(0.01);
    let (before, mut clients) = moved(&load, &OwnLoad::default()).await;
    let after = load.run_on(&mut clients).await.ops;
    let done = |ops: &[Operation]| Vec::from_iter(ops.iter().map(|op| (op.process_id, op.op_type)));
    assert_eq!(done(&before), [(0, OpType::Acquire)]);
    assert_eq!(done(&after), [(0, OpType::Release)]);
}

#[tokio::test]
async fn no_value_key_or_retired_process_is_used_again() {
    let mut load = answering(Model::Set, r#"reply '"outcome":"unknown"'"#);
    (load.spec.ops, load.spec.replay) = (vec![(OpType::Add, 1.0)], Some(0.0));
    let (before, mut clients) = moved(&load, &OwnLoad::default()).await;
    let next = &load.run_on(&mut clients).await.ops[0];
    for op in &before {
        assert_ne!(op.input, next.input);
        assert_ne!(op.process_id, next.process_id);
        assert_ne!(op.idempotency_key(), next.idempotency_key());
    }
}

#[tokio::test]
async fn final_reads_still_cover_what_was_made_before() {
    let mut load = answering(Model::Custom, "ok");
    load.spec.ops = vec![(OpType::own("order", OpKind::Write).unwrap(), 1.0)];
    let status =
        json!({ "kind": "read", "final": true, "input": { "from": "order", "input": "" } });
    let operations = json!([["order", { "input": "unique" }], ["status", status]]);
    let own = OwnLoad {
        operations: serde_json::from_value(operations).unwrap(),
        ..OwnLoad::default()
    };
    let (orders, clients) = moved(&load, &own).await;
    let inputs = |ops: Vec<Operation>| Vec::from_iter(ops.into_iter().map(|op| op.input));
    assert_eq!(inputs(final_reads(clients, &[]).await), inputs(orders));
}
