//! What writes of unknown outcome, and nodes that disagree, mean for a set or a counter.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_checker::{Anomaly, Budget, Verification};
use refute_history::Model::{Counter, Set};
use refute_history::OpType::{Add, Read};
use refute_history::{Operation, Value};
use serde_json::{Value as Json, json};

use crate::harness::{Details, checker, history, op};

const NULL: Json = Json::Null;

fn add(value: i64, at: i64) -> Operation {
    op(Add, json!(value), NULL, at, at + 1)
}

fn read(output: Json, at: i64) -> Operation {
    op(Read, NULL, output, at, at + 1)
}

/// After an acknowledged 1, and a 2 of unknown outcome.
fn set(later: impl IntoIterator<Item = Operation>) -> String {
    let ops = [add(1, 0), add(2, 2).timed_out()].into_iter().chain(later);
    history(Set, ops).says("no-lost-ack", NULL)
}

#[test]
fn an_element_that_was_seen_must_stay() {
    let (both, one) = (|at| read(json!([1, 2]), at), |at| read(json!([1]), at));
    assert_eq!(set([both(5), one(9)]), "lost");
    assert_eq!(set([both(5).on("n1"), one(9).on("n2").last()]), "lost");
    assert_eq!(set([both(5), one(9), both(12)]), "valid");
    assert_eq!(set([both(5).by(1), one(5).by(2)]), "valid");
    assert_eq!(set([one(5), one(9)]), "valid");
}

#[test]
fn a_last_read_that_adds_follow_may_lag_only_behind_another_node() {
    let ending = |seen: Operation, gone: Operation| set([seen, gone.by(1), add(3, 20)]);
    let (seen, gone) = (|| read(json!([1, 2]), 5), || read(json!([1]), 9));
    assert_eq!(ending(seen(), gone()), "lost");
    assert_eq!(ending(seen().on("n1"), gone().on("n1")), "lost");
    assert!(ending(seen().on("n1"), gone().on("n2")).contains("no final read"));
}

#[test]
fn each_processs_last_final_read_counts_if_it_is_marked() {
    let (none, one) = (|at| read(json!([]), at), |at| read(json!([1]), at));
    assert_eq!(set([none(5).by(1).last(), one(9).by(2).last()]), "lost");
    assert_eq!(set([none(5).by(1).last(), one(9).by(1).last()]), "valid");
    assert_eq!(set([none(5).by(1), one(9).by(2)]), "valid");
    assert_eq!(set([one(5).on("n1"), none(9).on("n2")]), "lost");
    assert_eq!(set([none(5).on("n1"), one(9).on("n2")]), "lost");
    assert_eq!(set([none(5).on("n1"), one(9).on("n1")]), "valid");
    let count = |value: i64, at| read(json!(value), at).last();
    let counter = |process| {
        let ops = [add(1, 0), count(0, 5).by(1), count(1, 9).by(process)];
        history(Counter, ops).says("bounds", NULL)
    };
    assert_eq!([counter(1), counter(2)], ["valid", "too-low"]);
}

#[test]
fn a_marked_set_is_lost_exactly_if_a_last_final_read_lacks_what_was_known() {
    let mut lost = 0;
    for seed in 0..3000 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut below = |limit: i64| rng.random_range(0..limit);
        let mut ops = Vec::from_iter((0..3).map(|element| match below(2) {
            0 => add(element, below(4)),
            _ => add(element, 0).timed_out(),
        }));
        for _ in 0..=below(4) {
            let held = json!(Vec::from_iter((0..3).filter(|_| below(6) > 0)));
            let read = read(held, 3 + below(9)).by(below(2) as u64);
            ops.push(read.with(|op| op.is_final = below(3) > 0));
        }
        let holds = |op: &Operation, element: &Value| {
            op.output.as_list().is_some_and(|all| all.contains(element))
        };
        let finals = || ops.iter().filter(|op| op.is_final);
        let is_lost = finals().any(|last| {
            let is_superseded =
                finals().any(|it| it.process_id == last.process_id && last.precedes(it));
            let mut lacking = ops[..3].iter().filter(|add| !holds(last, &add.input));
            let was_seen = |element| ops.iter().any(|op| op.precedes(last) && holds(op, element));
            !is_superseded && lacking.any(|add| add.precedes(last) || was_seen(&add.input))
        });
        // This also has the witnesses of unmarked histories verified.
        let answer = history(Set, ops.clone()).says("no-lost-ack", NULL);
        assert!(
            finals().count() == 0 || (answer == "lost") == is_lost,
            "seed {seed}: {answer}"
        );
        lost += usize::from(is_lost);
    }
    assert!(lost > 300, "{lost}");
}

#[test]
fn the_verifier_takes_no_lag_for_a_loss() {
    let reads = [read(json!([]), 5).by(1), read(json!([1]), 9).by(2)];
    let set = history(Set, [add(1, 0)].into_iter().chain(reads));
    let claim = Anomaly {
        detail: json!({"element": 1}),
        ..Anomaly::new("lost", vec![0, 1], String::new())
    };
    let verified = checker("no-lost-ack", &NULL).verify(set.subject(), &claim, &Budget::default());
    assert!(matches!(verified, Verification::Rejected(_)));
}

#[test]
fn each_attempt_at_a_request_may_count() {
    let counter = |count: i64| {
        let attempts = [add(10, 0).timed_out(), add(10, 2), add(10, 4)];
        let ops = attempts.map(|add| add.request("a")).into_iter();
        history(Counter, ops.chain([read(json!(count), 9)])).says("bounds", NULL)
    };
    let answers = [
        "too-low",
        "valid",
        "unreachable-sum",
        "valid",
        "valid",
        "too-high",
    ];
    assert_eq!([0, 10, 15, 20, 30, 40].map(counter), answers);
}

#[test]
fn a_final_count_is_valid_exactly_if_some_subset_makes_it() {
    let mut rng = ChaCha8Rng::seed_from_u64(17);
    let mut below = |limit: i64| rng.random_range(0..limit);
    let mut unreachable = 0;
    for _ in 0..2000 {
        let (scale, spread) = (1 + below(3), 1 + below(30));
        let amounts = (0..below(9)).map(|_| scale * (below(2 * spread) - spread));
        let amounts = Vec::from_iter(amounts);
        let sum_of = |subset: usize| -> i64 {
            let chosen = amounts
                .iter()
                .enumerate()
                .filter(|(at, _)| subset >> at & 1 == 1);
            7 + chosen.map(|(_, amount)| amount).sum::<i64>()
        };
        let count = sum_of(below(256) as usize) + below(3) - 1;
        let adds = amounts.iter().map(|&amount| add(amount, 2).timed_out());
        let ops = adds.chain([add(7, 0), read(json!(count), 9).last()]);
        let answer = history(Counter, ops).says("bounds", NULL);
        let is_a_sum = (0..1 << amounts.len()).any(|subset| sum_of(subset) == count);
        assert_eq!(answer == "valid", is_a_sum, "{amounts:?} {count} {answer}");
        unreachable += usize::from(answer == "unreachable-sum");
    }
    assert!(unreachable > 200, "{unreachable}");
}

#[test]
fn many_small_adds_are_decided_and_many_unrelated_ones_are_unknown() {
    let counter = |amounts: Vec<i64>, count: i64| {
        let adds = amounts.into_iter().map(|amount| add(amount, 2).timed_out());
        history(Counter, adds.chain([add(0, 0), read(json!(count), 9)])).says("bounds", NULL)
    };
    let even = || Vec::from_iter((0..20_000).map(|n| 2 * (n % 9 - 3)));
    assert_eq!(counter(even(), 10_002), "valid");
    assert_eq!(counter(even(), 10_001), "unreachable-sum");
    let large = Vec::from_iter((1..=60_i64).map(|n| (n.pow(10) * 7) % 999_999_999_999_989));
    let half = large.iter().sum::<i64>() / 2;
    let answer = counter(large, half);
    assert!(answer.contains("too many sums"), "{answer}");
}

#[test]
fn an_eventual_counter_may_lag_until_its_final_reads() {
    let counter = |last: Operation| {
        let ops = [add(3, 0), read(json!(0), 5), last];
        history(Counter, ops).says("bounds", json!({"eventual": true}))
    };
    assert_eq!(counter(read(json!(3), 9).last()), "valid");
    assert_eq!(counter(read(json!(0), 9).last()), "too-low");
    assert_eq!(counter(read(json!(3), 9)), "valid");
    assert_eq!(counter(read(json!(4), 9)), "too-high");
    assert!(counter(read(json!(0), 9)).contains("may only lag"));
}
