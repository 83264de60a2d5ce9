//! The comparison of final reads, which a run applies beside a scenario's checkers.

use refute_checker::{Budget, Checker, FinalReads, Verification, examine};
use refute_history::Model::{self, *};
use refute_history::OpType::{Add, Append, Drain, Enqueue, Get, Join, Put, Read, Txn, View, Write};
use refute_history::{Operation, Value};
use serde_json::{Value as Json, json};

use crate::harness::{Details, history, op};
use crate::simulation::{Simulation, Trial};

const NULL: Json = Json::Null;

fn says(trial: &Trial) -> String {
    let check = examine(&FinalReads::default(), trial.subject(), &Budget::default()).unwrap();
    let kinds = check.anomalies.iter().map(|anomaly| {
        assert_eq!(anomaly.verification, Verification::Verified, "{anomaly:?}");
        anomaly.kind.as_str()
    });
    kinds.collect()
}

/// Two acknowledged writes, and then a final read on each of two nodes.
fn written(model: Model, answers: [&Json; 2]) -> Trial {
    let write = |n: i64| match model {
        Set | Counter => op(Add, json!(n), NULL, 2 * n, 2 * n + 1),
        Log => op(Append, json!(n), json!(n), 2 * n, 2 * n + 1),
        Membership => op(Join, json!(n), NULL, 2 * n, 2 * n + 1),
        Kv => op(Put, json!(format!("x{n}y")), NULL, 2 * n, 2 * n + 1),
        ListAppend => op(Txn, json!([["append", "k", n]]), NULL, 2 * n, 2 * n + 1),
        RwRegister => op(Txn, json!([["w", "k", n]]), NULL, 2 * n, 2 * n + 1),
        _ => op(Write, json!(n), NULL, 2 * n, 2 * n + 1),
    };
    let read = |(answer, node): (&Json, &str)| {
        let read = match model {
            ListAppend | RwRegister => op(
                Txn,
                json!([["r", "k", null]]),
                json!([["r", "k", answer]]),
                9,
                10,
            ),
            Kv => op(Get, NULL, answer.clone(), 9, 10),
            Membership => op(View, NULL, answer.clone(), 9, 10),
            _ => op(Read, NULL, answer.clone(), 9, 10),
        };
        read.on(node).last()
    };
    let reads = answers.into_iter().zip(["n1", "n2"]).map(read);
    history(model, [1, 2].map(write).into_iter().chain(reads))
}

#[test]
fn in_every_model_one_node_that_lacks_a_write_diverges_and_all_have_lost_it() {
    for (model, whole, short) in [
        (Set, json!([1, 2]), json!([2])),
        (Membership, json!([1, 2]), json!([1])),
        (Log, json!([[1, 1], [2, 2]]), json!([[1, 1]])),
        (ListAppend, json!([1, 2]), json!([2])),
        (Counter, json!(3), json!(2)),
        (Register, json!(2), NULL),
        (Session, json!(2), NULL),
        (RwRegister, json!(2), NULL),
        (Kv, json!("x2y"), json!("")),
    ] {
        let sound = written(model, [&whole, &whole]);
        assert_eq!(says(&sound), "", "{model}");
        for (answers, kind) in [([&whole, &short], "divergence"), ([&short, &short], "lost")] {
            let broken = written(model, answers);
            assert_eq!(says(&broken), kind, "{model}");
            let (reads, budget) = (FinalReads::default(), Budget::default());
            let found = reads.check(broken.subject(), &budget).unwrap().anomalies;
            let on_the_sound = reads.verify(sound.subject(), &found[0], &budget);
            assert!(matches!(on_the_sound, Verification::Rejected(_)), "{model}");
        }
    }
}

#[test]
fn the_order_of_a_set_and_the_winner_of_a_register_are_no_anomalies() {
    assert_eq!(says(&written(Set, [&json!([1, 2]), &json!([2, 1])])), "");
    assert_eq!(says(&written(Register, [&json!(1), &json!(1)])), "");
    assert_eq!(
        says(&written(ListAppend, [&json!([1, 2]), &json!([2, 1])])),
        "divergence"
    );
}

#[test]
fn only_a_nodes_last_read_counts_and_only_a_new_answer_is_progress() {
    let then = |answers: &[Json]| {
        let mut trial = written(Set, [&json!([1, 2]), &json!([])]);
        trial
            .ops
            .extend(answers.iter().zip(1..).map(|(answer, turn)| {
                let read = op(Read, NULL, answer.clone(), 20 * turn, 20 * turn + 1);
                read.on("n2").last().with(|op| op.op_id = 10 + turn as u64)
            }));
        let progress = FinalReads::default().progress(trial.subject()).unwrap();
        (says(&trial), progress.changes.len())
    };
    assert_eq!(then(&[json!([1]), json!([1, 2])]), (String::new(), 2));
    assert_eq!(
        then(&[json!([1]), json!([]), json!([1])]),
        ("divergence".into(), 1)
    );
}

#[test]
fn a_queue_is_behind_until_its_drains_together_have_everything() {
    let behind = |drains: &[Json]| {
        let enqueues = [1, 2].map(|n| op(Enqueue, json!(n), NULL, 0, 1));
        let drain =
            |(taken, at): (&Json, i64)| op(Drain, NULL, taken.clone(), 9 * at, 9 * at + 1).last();
        let queue = history(
            Queue,
            enqueues
                .into_iter()
                .chain(drains.iter().zip(1..).map(drain)),
        );
        FinalReads::default()
            .progress(queue.subject())
            .unwrap()
            .is_behind()
    };
    assert!(behind(&[json!([1]), json!([])]));
    assert!(!behind(&[json!([1]), json!([]), json!([2])]));
}

#[test]
fn a_correct_system_is_never_behind_and_an_emptied_node_always_is() {
    for model in [
        Register, Kv, Set, Counter, Ledger, Log, Session, Membership, ListAppend,
    ] {
        for seed in 0..8 {
            let simulation = Simulation {
                timeouts: 0.0,
                replay: seed % 2 == 1,
                tenants: seed % 4 == 3,
                ..Simulation::of(model, seed)
            };
            let mut trial = simulation.run();
            assert_eq!(says(&trial), "", "{simulation:?}");
            let is_emptied =
                |op: &&mut Operation| op.is_final && op.node_seen.as_deref() == Some("n3");
            for read in trial.ops.iter_mut().filter(is_emptied) {
                read.output = Value::Null;
            }
            assert!(says(&trial).contains("divergence"), "{simulation:?}");
        }
    }
}

#[test]
fn a_counter_may_lag_in_any_final_read_but_a_nodes_last() {
    for options in [json!({"max_staleness": "1s"}), NULL] {
        let mut counter = written(Counter, [&json!(3), &json!(1)]);
        assert_eq!(counter.says("bounds", options.clone()), "too-low");
        let caught_up = op(Read, NULL, json!(3), 20, 21).on("n2").last();
        counter.ops.push(caught_up.with(|op| op.op_id = 9));
        assert_eq!(counter.says("bounds", options), "valid");
    }
}

#[test]
fn a_register_that_must_keep_its_latest_write_may_not_roll_back() {
    let reads = FinalReads {
        keeps_latest: true,
        ..FinalReads::default()
    };
    for model in [Register, Session, RwRegister] {
        let found = |trial: &Trial| {
            examine(&reads, trial.subject(), &Budget::default())
                .unwrap()
                .anomalies
        };
        assert!(found(&written(model, [&json!(2), &json!(2)])).is_empty());
        let mut rolled_back = written(model, [&json!(1), &json!(1)]);
        let lost = &found(&rolled_back)[0];
        assert_eq!(
            (&*lost.kind, &lost.verification),
            ("lost", &Verification::Verified)
        );
        // A write that timed out may take effect after any other.
        rolled_back.ops[0] = rolled_back.ops[0].clone().timed_out();
        assert!(found(&rolled_back).is_empty());
    }
}
