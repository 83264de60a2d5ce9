//! Many clients that append a few texts again and again.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::{Model, OpType, Operation, Outcome};

use super::agreement::cases;
use super::{check, with_subject};
use crate::linearizability::object::Object;
use crate::linearizability::problem::Problem;
use crate::linearizability::sweep::{self, Limits, Swept};
use crate::{Budget, Decision, Verification};

/// Each operation takes effect at a time of its own, and about `clients` are open at once.
fn busy(ops: i64, clients: i64, doubt: f64, rng: &mut ChaCha8Rng) -> Vec<Operation> {
    let mut text = String::new();
    let operation = |number: i64| {
        let word = format!("<{}>", rng.random_range(0..5));
        let op_type = match rng.random_range(0..10) {
            0 => OpType::Put,
            1..5 => OpType::Append,
            _ => OpType::Get,
        };
        let mut op = Operation::invoked(number as u64, number as u64, op_type, 0);
        op.invoke_ts = number - rng.random_range(0..clients);
        if !rng.random_bool(doubt) {
            (op.outcome, op.complete_ts) = (Outcome::Ok, number + rng.random_range(0..clients));
        }
        match op_type {
            OpType::Get => op.output = text.as_str().into(),
            _ if !op.is_ok() && rng.random() => op.input = word.into(),
            OpType::Put => (op.input, text) = (word.as_str().into(), word),
            _ => (op.input, text) = (word.as_str().into(), text.clone() + &word),
        }
        op
    };
    (0..ops).map(operation).collect()
}

/// Adds operations that follow all others, and one another.
fn ending_with(mut ops: Vec<Operation>, tail: &[(OpType, &str)]) -> Vec<Operation> {
    for (number, &(op_type, text)) in (10_000..).zip(tail) {
        let mut op = Operation::invoked(number, number, op_type, 2 * number as i64);
        (op.outcome, op.complete_ts) = (Outcome::Ok, op.invoke_ts + 1);
        match op_type {
            OpType::Get => op.output = text.into(),
            _ => op.input = text.into(),
        }
        ops.push(op);
    }
    ops
}

#[track_caller]
fn assert_blames(ops: &[Operation], op_id: u64) {
    let check = check(Model::Kv, ops);
    let anomaly = &check.anomalies[0];
    let is_small = anomaly.witness.len() <= 4 && anomaly.witness.contains(&op_id);
    assert!(
        is_small && anomaly.verification == Verification::Verified,
        "{check:?}"
    );
}

#[test]
fn dozens_of_clients_are_put_in_order() {
    for seed in cases(3) {
        let (clients, doubt) = [(60, 0.0), (40, 0.03), (25, 0.0)][seed as usize % 3];
        let ops = busy(300, clients, doubt, &mut ChaCha8Rng::seed_from_u64(seed));
        assert_eq!(check(Model::Kv, &ops).result, Decision::Valid, "{seed}");
    }
}

#[test]
fn a_stale_read_at_the_end_is_found_without_ordering_the_rest() {
    use OpType::{Append, Get, Put};
    let ops = busy(1000, 60, 0.0, &mut ChaCha8Rng::seed_from_u64(1));
    let tails: [&[_]; 4] = [
        &[(Put, "<1>"), (Put, "<2>"), (Get, "<1>")],
        &[(Put, "<1>"), (Append, "<2>"), (Get, "<1>")],
        &[
            (Put, "<1>"),
            (Append, "<2>"),
            (Append, "<2>"),
            (Get, "<1><2>"),
        ],
        &[(Get, "")],
    ];
    for tail in tails {
        assert_blames(&ending_with(ops.clone(), tail), 9_999 + tail.len() as u64);
    }
}

#[test]
fn an_answer_that_the_calls_around_it_cannot_spell_is_found_anywhere() {
    let ops = busy(1000, 60, 0.005, &mut ChaCha8Rng::seed_from_u64(2));
    let long = "<0><1><2><3><4>".repeat(3) + "<9>";
    for (from, answer) in [
        (700, &*long),
        (5, "<1><9>"),
        (400, ""),
        (600, "<9><1>"),
        (800, "<0><1><"),
    ] {
        let mut ops = ops.clone();
        let mut later = ops[from..].iter_mut();
        let get = later
            .find(|op| op.is_ok() && op.op_type == OpType::Get)
            .unwrap();
        get.output = answer.into();
        let id = get.op_id;
        assert_blames(&ops, id);
    }
}

#[test]
fn the_guided_search_agrees_with_the_exact_one() {
    let (mut valid, mut found) = (0, 0);
    for seed in cases(150) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut ops = busy(30, rng.random_range(2..8), 0.05, rng);
        for _ in 0..seed % 3 {
            let (op, shift) = (&mut ops[rng.random_range(0..30)], rng.random_range(-6..6));
            op.invoke_ts += shift;
            op.complete_ts = op.complete_ts.saturating_add(shift);
        }
        with_subject(Model::Kv, &ops, |subject| {
            let (initial, budget) = ("".into(), Budget::default());
            let object = Object::new(subject, &Vec::from_iter(0..30), &initial).unwrap();
            let problem = Problem::new(&object).ok().unwrap();
            let Some(guided) = sweep::guided::run(&problem, 0, &budget) else {
                return;
            };
            let mut limits = Limits {
                states: usize::MAX,
                variants: usize::MAX,
                work: u64::MAX,
                retries: 0,
            };
            let is_valid = sweep::run(&problem, &mut limits, &budget) == Swept::Ordered;
            assert!(is_valid || guided != Swept::Ordered, "seed {seed}");
            valid += u64::from(is_valid);
            found += u64::from(guided == Swept::Ordered);
        });
    }
    assert!(
        valid < cases(140).end && found * 100 >= valid * 98,
        "{found} of {valid}"
    );
}
