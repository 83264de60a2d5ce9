//! Sets, queues, logs, counters and ledgers, at the edges of what they allow.

use refute_checker::Budget;
use refute_history::Model::{self, Counter, Ledger, Log, Queue, Set};
use refute_history::OpType::{Add, Append, Dequeue, Drain, Enqueue, Read, Transfer};
use refute_history::{Operation, Timeline};
use serde_json::{Value as Json, json};

use crate::harness::{Details, checker, history, op};
use crate::simulation::MS;

const NULL: Json = Json::Null;

fn add(value: i64, at: i64) -> Operation {
    op(Add, json!(value), NULL, at, at + 1)
}

fn read(output: Json, at: i64) -> Operation {
    op(Read, NULL, output, at, at + 1)
}

fn enqueue(value: i64, at: i64) -> Operation {
    op(Enqueue, json!(value), NULL, at, at + 1)
}

fn drain(output: Json, at: i64) -> Operation {
    op(Drain, NULL, output, at, at + 1)
}

#[test]
fn an_element_that_one_node_lacks_is_lost_unless_a_run_was_waiting_for_it() {
    let finals = [
        read(json!([1]), 50).on("n1").last(),
        read(json!([]), 52).on("n2").last(),
    ];
    let mut set = history(Set, [add(1, 0)].into_iter().chain(finals));
    assert_eq!(set.says("no-lost-ack", NULL), "lost");
    set.observations.nodes = vec!["n1".into(), "n2".into()];
    assert_eq!(set.says("no-lost-ack", NULL), "valid");
    assert_eq!(
        set.says("no-lost-ack", json!({"max_staleness": "1s"})),
        "valid"
    );
    assert_eq!(
        set.says("no-lost-ack", json!({"max_staleness": "10ms"})),
        "stale"
    );
}

#[test]
fn halves_that_each_hold_a_part_are_no_pass() {
    let finals = [
        read(json!([1]), 9).on("n1").last(),
        read(json!([2]), 9).on("n2").last(),
    ];
    let mut set = history(Set, [add(1, 0), add(2, 2)].into_iter().chain(finals));
    assert_eq!(set.says("no-lost-ack", NULL), "lost");
    set.observations.nodes = vec!["n1".into(), "n2".into()];
    set.is_unknown("no-lost-ack", NULL, "had not converged");
}

#[test]
fn an_element_that_a_node_had_and_then_dropped_is_lost() {
    let set = history(Set, [add(1, 0), read(json!([1]), 5), read(json!([]), 9)]);
    let check = set.check("no-lost-ack", &NULL);
    assert_eq!(check.anomalies[0].kind, "lost");
    assert_eq!(check.anomalies[0].witness, [0, 2]);
}

#[test]
fn an_unknown_add_may_land_between_two_final_reads() {
    let ops = [
        add(1, 0),
        add(2, 2).timed_out(),
        read(json!([1]), 5),
        read(json!([1, 2]), 9),
    ];
    assert_eq!(
        history(Set, ops).says("no-lost-ack", json!({"max_staleness": "0s"})),
        "valid"
    );
}

#[test]
fn clock_error_can_put_an_add_after_the_final_read() {
    let blurred = add(2, 3).with(|op| op.clock_error = 2 * MS);
    let ops = [add(1, 0), blurred, read(json!([1]), 5).last()];
    assert_eq!(history(Set, ops).says("no-lost-ack", NULL), "valid");
}

#[test]
fn a_key_without_a_final_read_leaves_the_answer_partial() {
    let other = add(2, 0).with(|op| op.key = "b".into());
    let check = history(Set, [add(1, 0), other, read(json!([1]), 5)]).check("no-lost-ack", &NULL);
    assert!(check.reason.unwrap().contains("no final read of key b"));
    assert_eq!(
        (check.decided.len(), check.undecided),
        (1, vec!["b".to_owned()])
    );
}

#[test]
fn without_a_successful_final_read_nothing_is_valid() {
    let ops = [
        add(1, 0),
        read(json!([1]), 3),
        read(NULL, 9).last().timed_out(),
    ];
    history(Set, ops).is_unknown("no-lost-ack", NULL, "no final read");
    history(Queue, [enqueue(1, 0)]).is_unknown("exactly-once", NULL, "no final drain");
    let tail = op(Read, json!(1), json!([[1, 7]]), 5, 6);
    history(Log, [op(Append, json!(7), json!(1), 0, 1), tail]).is_unknown(
        "prefix",
        NULL,
        "no final read",
    );
    history(Counter, [read(json!(0), 0), add(1, 5)]).is_unknown("bounds", NULL, "no final read");
}

#[test]
fn staleness_cannot_be_timed_in_a_file_without_times() {
    let mut set = history(Set, [add(1, 0), read(json!([1]), 5)]);
    set.observations.timeline = Timeline::Lines;
    set.is_unknown(
        "no-lost-ack",
        json!({"max_staleness": "1s"}),
        "only the order",
    );
}

#[test]
fn each_unknown_dequeue_explains_one_missing_element() {
    let mut ops = vec![
        enqueue(1, 0),
        op(Dequeue, NULL, NULL, 4, 5).timed_out(),
        drain(json!([]), 9),
    ];
    assert_eq!(
        history(Queue, ops.clone()).says("exactly-once", NULL),
        "valid"
    );
    ops.push(enqueue(2, 2));
    assert_eq!(
        history(Queue, ops.clone()).says("at-least-once", NULL),
        "lost"
    );
    ops.push(drain(NULL, 7).timed_out());
    history(Queue, ops).is_unknown("at-least-once", NULL, "drain of unknown outcome");
}

#[test]
fn the_three_promises_of_a_queue_differ() {
    let queue = |drained| history(Queue, [enqueue(1, 0), enqueue(2, 2), drain(drained, 9)]);
    let answers = |drained: Json| {
        ["at-least-once", "exactly-once", "fifo"]
            .map(|name| queue(drained.clone()).says(name, NULL))
    };
    assert_eq!(answers(json!([1, 2])), ["valid", "valid", "valid"]);
    assert_eq!(answers(json!([2, 1])), ["valid", "valid", "reordered"]);
    assert_eq!(
        answers(json!([1, 2, 1])),
        ["valid", "duplicate", "duplicate"]
    );
}

#[test]
fn a_value_written_twice_cannot_be_traced() {
    let queue = history(
        Queue,
        [enqueue(1, 0), enqueue(1, 2), drain(json!([1, 1]), 9)],
    );
    queue.is_unknown("exactly-once", NULL, "written twice");
    let appends =
        [1, 2].map(|offset| op(Append, json!(7), json!(offset), 2 * offset, 2 * offset + 1));
    let log = history(
        Log,
        appends
            .into_iter()
            .chain([read(json!([[1, 7], [2, 7]]), 9)]),
    );
    log.is_unknown("prefix", NULL, "written twice");
}

#[test]
fn a_log_that_reuses_a_lost_offset_reports_the_loss_first() {
    let appends =
        [(7, 0), (8, 2)].map(|(value, at)| op(Append, json!(value), json!(1), at, at + 1));
    let log = history(Log, appends.into_iter().chain([read(json!([[1, 8]]), 9)]));
    assert_eq!(log.says("prefix", NULL), "lost conflict");
}

#[test]
fn a_counter_may_or_may_not_show_adds_in_doubt() {
    let counter = |value: i64| {
        history(
            Counter,
            [
                add(5, 0),
                add(2, 2).timed_out(),
                add(-1, 4).timed_out(),
                add(9, 6).failed(),
                read(json!(value), 9),
            ],
        )
    };
    let answers = [3, 4, 7, 8].map(|value| counter(value).says("bounds", NULL));
    assert_eq!(answers, ["too-low", "valid", "valid", "too-high"]);
    assert_eq!(counter(17).says("bounds", json!({"initial": 10})), "valid");
}

#[test]
fn a_ledger_takes_its_total_from_the_options_or_the_first_read() {
    let transfer = op(
        Transfer,
        json!({"from": "a", "to": "b", "amount": 6}),
        NULL,
        2,
        3,
    );
    let ledger = history(
        Ledger,
        [
            read(json!({"a": 5, "b": 0}), 0),
            transfer.clone(),
            read(json!({"a": -1, "b": 6}), 5),
        ],
    );
    assert_eq!(ledger.says("conservation", NULL), "negative-balance");
    assert_eq!(
        ledger.says("conservation", json!({"negative_balances": true})),
        "valid"
    );
    assert_eq!(
        ledger.says(
            "conservation",
            json!({"negative_balances": true, "total": 6})
        ),
        "wrong-total"
    );
    let lone = history(Ledger, [transfer, read(json!({"a": 5}), 5)]);
    lone.is_unknown("conservation", NULL, "give `total`");
    let idle = history(Ledger, [read(json!({"a": 5}), 0), read(json!({"a": 5}), 2)]);
    idle.is_unknown("conservation", NULL, "no transfer succeeded");
    let blank = history(Ledger, [read(json!({"a": null}), 0)]);
    assert_eq!(blank.says("conservation", NULL), "missing-balance");
}

#[test]
fn a_wrong_shape_is_malformed_and_names_its_operation() {
    let cases: [(&str, Model, Operation, &str); 6] = [
        (
            "no-lost-ack",
            Set,
            read(json!(3), 0),
            "must be a list, not 3",
        ),
        (
            "no-lost-ack",
            Set,
            enqueue(1, 0),
            "the set model has no `enqueue`",
        ),
        ("bounds", Counter, read(json!("3"), 0), "must be an integer"),
        ("conservation", Ledger, read(json!([1]), 0), "must be a map"),
        (
            "prefix",
            Log,
            read(json!([7]), 0),
            "must be [offset, value]",
        ),
        ("fifo", Queue, drain(json!("all"), 0), "must be a list"),
    ];
    for (name, model, wrong, cause) in cases {
        let trial = history(model, [wrong]);
        let malformed = checker(name, &NULL)
            .check(trial.subject(), &Budget::default())
            .unwrap_err();
        assert!(
            malformed.op_id == 0 && malformed.cause.contains(cause),
            "{malformed:?}"
        );
    }
}

#[test]
fn elements_may_be_texts_or_numbers_far_apart() {
    for [one, other] in [
        [json!("a"), json!(1)],
        [json!(i64::MIN), json!(i64::MAX)],
        [json!(1), json!(3)],
    ] {
        let set = |held: Json| {
            let adds = [&one, &other].map(|value| op(Add, value.clone(), NULL, 0, 1));
            history(Set, adds.into_iter().chain([read(held, 5)])).says("no-lost-ack", NULL)
        };
        assert_eq!(set(json!([other, one])), "valid");
        assert_eq!(set(json!([one, 2])), "lost never-written");
    }
}

#[test]
fn a_ledger_whose_reads_show_no_account_proves_nothing() {
    let transfer = op(
        Transfer,
        json!({"from": 1, "to": 2, "amount": 1}),
        NULL,
        0,
        1,
    );
    history(Ledger, [transfer, read(json!({}), 2), read(NULL, 4)]).is_unknown(
        "conservation",
        NULL,
        "shows an account",
    );
}
