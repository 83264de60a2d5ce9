//! Histories that cannot be judged, and shapes that would trap a careless search.

use refute_history::{Model, Value};
use serde_json::json;

use super::super::ENTRY;
use super::simulator::{Engine, Simulation};
use super::{checked, examined, examined_within, history, kinds};
use crate::{Budget, Decision};

#[test]
fn a_history_that_cannot_support_the_check_is_unknown() {
    for (text, reason) in [
        (
            "fail: append x 1; unknown: append x 2",
            "no transaction committed",
        ),
        ("append x 1; fail: r x []", "read anything"),
        ("fail: append x 1; r x []", "wrote anything"),
        ("append x 1; append x 1; r x [1]", "must be unique"),
    ] {
        let check = checked("serializable", text);
        assert_eq!(check.result, Decision::Unknown, "{text}");
        assert!(check.reason.unwrap().contains(reason), "{text}");
    }
    let elsewhere = checked("serializable", "append x 1; append x 1; r y [7]");
    assert_eq!(kinds(&elsewhere), ["garbage-read"]);
}

#[test]
fn a_malformed_transaction_is_named_with_the_cause() {
    for (output, cause) in [
        (json!(null), "the input's 2 steps"),
        (json!([["append", "x", 1]]), "the input's 2 steps"),
        (
            json!([["append", "x", 2], ["r", "x", [1]]]),
            "step 1 of the output",
        ),
        (
            json!([["append", "x", 1], ["r", "y", [1]]]),
            "step 2 of the output",
        ),
        (
            json!([["append", "x", 1], ["r", "x", 1]]),
            "neither a list nor null",
        ),
        (
            json!([["append", "x", 1], ["r", "x"]]),
            "step 2 is not [f, key, value]",
        ),
        (
            json!([["w", "x", 1], ["r", "x", [1]]]),
            "only `r` and `append`",
        ),
    ] {
        let (model, mut ops) = history("r x []; append x 1, r x [1]");
        ops[1].output = serde_json::from_value::<Value>(output).unwrap();
        let malformed =
            examined_within(model, "serializable", &ops, &Budget::default()).unwrap_err();
        assert!(
            malformed.op_id == 1 && malformed.cause.contains(cause),
            "{malformed:?}"
        );
    }
}

#[test]
fn the_level_is_strict_unless_given_and_a_misspelt_one_gets_a_hint() {
    let (model, ops) = history("append x 1; later: r x []");
    let subject = crate::Subject {
        model,
        ops: &ops,
        observations: &Default::default(),
    };
    let by_default = (ENTRY.build)(&Default::default())
        .unwrap()
        .check(subject, &Budget::default());
    assert_eq!(by_default.unwrap().result, Decision::Invalid);
    let error = (ENTRY.build)(json!({"level": "READ COMMITTED"}).as_object().unwrap())
        .err()
        .unwrap();
    assert_eq!(error.hint.unwrap(), "did you mean `read-committed`?");
}

#[test]
fn running_out_of_time_or_memory_is_unknown() {
    let (model, ops) = history("append x 1; r x [1]");
    let expired = Budget::default();
    expired.expire();
    for (budget, reason) in [
        (expired, "time limit"),
        (Budget::new(100, 1), "memory limit"),
    ] {
        let check = examined_within(model, "serializable", &ops, &budget).unwrap();
        assert!(check.result == Decision::Unknown && check.reason.unwrap().contains(reason));
        assert!(budget.is_exhausted());
    }
    let ample = Budget::default();
    examined_within(model, "serializable", &ops, &ample).unwrap();
    assert!(!ample.is_exhausted());
}

#[test]
fn a_search_that_runs_out_of_memory_is_unknown() {
    let (model, ops) = history("w x 1; w x 1; later: w x 2; later: r x 1");
    let only_the_graph = Budget::new(8 * super::super::BYTES_PER_ITEM, 1);
    let check = examined_within(model, "strict-serializable", &ops, &only_the_graph).unwrap();
    assert!(check.result == Decision::Unknown && check.reason.unwrap().contains("memory limit"));
}

#[test]
fn one_ring_through_every_transaction_is_found_whole() {
    const LENGTH: usize = 20_000;
    let txn = |n| format!("r k{n} [], append k{} 1", (n + 1) % LENGTH);
    let text = (0..LENGTH).map(txn).collect::<Vec<_>>().join(";");
    assert_eq!(checked("snapshot-isolation", &text).result, Decision::Valid);
    let check = checked("serializable", &text);
    assert_eq!(
        (check.anomalies.len(), check.anomalies[0].cycle.len()),
        (1, LENGTH)
    );
}

#[test]
fn one_very_stale_read_makes_a_huge_component_but_a_short_witness() {
    let (model, engine) = (Model::ListAppend, Engine::Serial);
    let mut ops = Simulation {
        model,
        engine,
        txns: 10_000,
        clients: 5,
        keys: 4,
        timeouts: 0.0,
    }
    .run(1);
    let mut stale = history("r x []").1.remove(0);
    stale.input = serde_json::from_value(json!([["r", 0, null]])).unwrap();
    stale.output = stale.input.clone();
    (
        stale.op_id,
        stale.process_id,
        stale.invoke_ts,
        stale.complete_ts,
    ) = (10_000, 99, 1 << 40, 1 << 41);
    ops.push(stale);
    let check = examined(model, "strict-serializable", &ops);
    assert_eq!(
        (&*check.anomalies[0].kind, check.anomalies[0].witness.len()),
        ("G-single-realtime", 2)
    );
    assert_eq!(
        examined(model, "strong-session-serializable", &ops).result,
        Decision::Valid
    );
}
