//! Replays, tenants, shutdowns and a team's own checker.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_checker::{Budget, try_canary};
use refute_history::Model::{Counter, Kv, Log, Queue, Register, RwRegister, Set};
use refute_history::OpType::{Add, Append, Drain, Enqueue, Get, Read, Txn, Write};
use refute_history::{
    CommandCheck, CommandOutcome, FaultRecord, NodeChange, NodeEvent, SentSignal,
};
use serde_json::{Value as Json, json};

use crate::harness::{Details, checker, fault, history, op};
use crate::simulation::{MS, Trial};

const NULL: Json = Json::Null;

#[test]
fn only_idempotency_judges_a_replay() {
    let attempt = |at| op(Enqueue, json!(7), NULL, at, at + 1).request("r1");
    let queue = |drained| {
        history(
            Queue,
            [
                attempt(0).timed_out(),
                attempt(2),
                op(Drain, NULL, drained, 9, 10),
            ],
        )
    };
    assert_eq!(queue(json!([7])).says("idempotency", NULL), "valid");
    assert_eq!(
        queue(json!([7, 7])).says("idempotency", NULL),
        "repeated-effect"
    );
    assert_eq!(queue(json!([7, 7])).says("exactly-once", NULL), "valid");
    assert_eq!(queue(json!([])).says("idempotency", NULL), "lost");
    let once = history(Queue, [attempt(0), op(Drain, NULL, json!([7]), 9, 10)]);
    once.is_unknown("idempotency", NULL, "replayed");
}

#[test]
fn idempotency_catches_a_repeated_effect_of_a_request_that_was_never_replayed() {
    let log = |values: &[i64]| json!(Vec::from_iter((0..).zip(values.iter().copied())));
    for (model, write, read, sound, repeated) in [
        (Set, Add, Read, json!([7, 8]), json!([7, 8, 8])),
        (Queue, Enqueue, Drain, json!([7, 8]), json!([7, 8, 8])),
        (Log, Append, Read, log(&[7, 8]), log(&[7, 8, 8])),
        (Counter, Add, Read, json!(15), json!(23)),
    ] {
        let replayed = |at| op(write, json!(7), NULL, at, at + 1).request("r1");
        let once = op(write, json!(8), NULL, 4, 5);
        let ending = |first: &[_], output: &Json| {
            let last = op(read, NULL, output.clone(), 9, 10).last();
            history(model, [first, &[last]].concat()).says("idempotency", NULL)
        };
        for sent_once in [
            once.clone(),
            once.clone().request("r2"),
            once.clone().timed_out(),
        ] {
            let writes = [replayed(0), replayed(2), sent_once];
            assert_eq!(ending(&writes, &sound), "valid", "{model}");
            assert_eq!(ending(&writes, &repeated), "repeated-effect", "{model}");
        }
        let without_keys = [op(write, json!(7), NULL, 0, 1), once];
        assert_eq!(
            ending(&without_keys, &repeated),
            "repeated-effect",
            "{model}"
        );
    }
}

#[test]
fn a_value_is_foreign_only_if_the_reader_cannot_have_written_it() {
    let write = |value: i64, tenant| op(Write, json!(value), NULL, 0, 1).of_tenant(tenant);
    let read = |value: i64| op(Read, NULL, json!(value), 5, 6).of_tenant("red");
    assert_eq!(
        history(Register, [write(1, "red"), write(2, "blue"), read(1)]).says("boundary", NULL),
        "valid"
    );
    assert_eq!(
        history(Register, [write(1, "red"), write(2, "blue"), read(2)]).says("boundary", NULL),
        "leak"
    );
    history(Register, [write(1, "red"), write(1, "blue"), read(1)])
        .is_unknown("boundary", NULL, "unique");
    history(Register, [write(1, "red"), read(1)]).is_unknown("boundary", NULL, "while another");
}

#[test]
fn a_text_that_merely_ends_like_another_tenants_is_no_leak() {
    let append = |text, tenant| op(Append, json!(text), NULL, 0, 1).of_tenant(tenant);
    let store = |text| {
        history(
            Kv,
            [
                append("12;", "red"),
                append("2;", "blue"),
                op(Get, NULL, json!(text), 5, 6).of_tenant("red"),
            ],
        )
    };
    assert_eq!(store("12;").says("boundary", NULL), "valid");
    assert_eq!(store("12;2;").says("boundary", NULL), "leak");
}

/// n1 gets TERM at 1 s with a second's grace. Its requests take 100 to 300 ms.
fn shutdown(
    seed: u64,
    finishes: bool,
    exit_ms: i64,
    code: Option<i32>,
    signal: Option<i32>,
) -> Trial {
    let (mut rng, mut ops) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
    for at in (0..2000).step_by(10) {
        let request = op(Read, NULL, NULL, at, at + rng.random_range(100..300));
        ops.push(request.clone().on("n2").timed_out());
        ops.push(
            match at {
                1000.. => request.failed(),
                // Still in the socket's buffer.
                990.. => request.timed_out(),
                _ if !finishes && request.complete_ts > 1000 * MS => request.timed_out(),
                _ => request,
            }
            .on("n1"),
        );
    }
    let mut trial = history(Register, ops);
    let signal_sent = SentSignal {
        name: "TERM".to_owned(),
        grace_ns: Some(1000 * MS),
        process: None,
    };
    trial.observations.faults.push(FaultRecord {
        signal: Some(signal_sent),
        ..fault(1000, 3000)
    });
    let exited = |code, signal| NodeChange::Exited {
        code,
        signal,
        asked: true,
    };
    let changes = [
        (exit_ms, exited(code, signal)),
        (3000, NodeChange::Started),
        (4000, exited(None, Some(9))),
    ];
    trial
        .observations
        .node_events
        .extend(changes.map(|(ms, change)| NodeEvent {
            ts: ms * MS,
            node: "n1".to_owned(),
            process: "main".to_owned(),
            change,
        }));
    trial
}

#[test]
fn a_shutdown_must_finish_its_requests_and_exit_well_in_time() {
    for seed in 0..20 {
        let says = |finishes, exit_ms, code, signal| {
            shutdown(seed, finishes, exit_ms, code, signal).says("graceful", NULL)
        };
        assert_eq!(says(true, 1300, Some(0), None), "valid");
        assert_eq!(says(false, 1001, Some(0), None), "dropped-request");
        assert_eq!(says(true, 2000, None, Some(9)), "slow-exit");
        assert_eq!(says(true, 1300, Some(1), None), "wrong-exit");
        assert_eq!(
            says(false, 1001, None, Some(15)),
            "dropped-request wrong-exit"
        );
        shutdown(seed, true, 1300, Some(0), None).catches_its_canary("graceful", &NULL, 1000 * MS);
    }
    let by_signal = shutdown(0, true, 1300, None, Some(15));
    assert_eq!(
        by_signal.says("graceful", json!({"exit_code": 143})),
        "valid"
    );
}

#[test]
fn a_shutdown_with_nothing_in_flight_shows_nothing() {
    let mut trial = shutdown(0, true, 1300, Some(0), None);
    trial.ops.retain(|op| op.complete_ts < 1000 * MS);
    trial.is_unknown("graceful", NULL, "no request was in flight");
    trial.observations.node_events.clear();
    trial.is_unknown("graceful", NULL, "no exit status");
    trial.observations.faults.clear();
    trial.is_unknown("graceful", NULL, "no node was sent a signal");
}

#[test]
fn a_teams_program_is_read_by_its_exit_code() {
    let options = || json!({"run": "./check", "canary": "./plant"});
    let outcome = |exit_code| CommandOutcome {
        exit_code,
        output: "its words\n".to_owned(),
        ..CommandOutcome::default()
    };
    let ran = |code, on_canary: Option<i32>| {
        let mut trial = history(Register, [op(Read, NULL, NULL, 0, 1)]);
        trial.observations.command_checks = [("./other", Some(1)), ("./check", code)]
            .map(|(run, code)| CommandCheck {
                run: run.to_owned(),
                on_history: outcome(code),
                on_canary: on_canary.map(Some).map(outcome),
            })
            .into();
        trial
    };
    assert_eq!(ran(Some(0), None).says("command", options()), "valid");
    assert_eq!(ran(Some(1), None).says("command", options()), "rejected");
    ran(Some(3), None).is_unknown("command", options(), "could not decide: its words");
    ran(Some(127), None).is_unknown("command", options(), "exited with 127");
    ran(None, None).is_unknown("command", options(), "was killed");
    history(Register, []).is_unknown("command", options(), "was not run");
    ran(Some(0), Some(1)).catches_its_canary("command", &options(), 0);
    for on_canary in [Some(0), Some(2), None] {
        let trial = ran(Some(0), on_canary);
        assert!(
            !try_canary(
                &*checker("command", &options()),
                trial.subject(),
                0,
                &Budget::default()
            )
            .caught
        );
    }
}

#[test]
fn a_leak_shows_in_transactions_that_have_only_their_output() {
    let txn = |step: Json, tenant| op(Txn, NULL, json!([step]), 0, 1).of_tenant(tenant);
    let ops = [
        txn(json!(["w", "k", 1]), "blue"),
        txn(json!(["r", "k", 1]), "red"),
    ];
    assert_eq!(history(RwRegister, ops).says("boundary", NULL), "leak");
}
