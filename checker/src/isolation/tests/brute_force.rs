//! The checker against every possible execution of small histories.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::{Model, OpType, Operation, Outcome, Value};

use super::super::level::{Base, LevelName};
use super::executions::is_possible;
use super::simulator::{Engine, Simulation};
use super::{MODELS, as_if_long, examined};
use crate::Decision;

/// A small history from some engine, often with its times or one of its reads disturbed.
fn random_history(model: Model, rng: &mut ChaCha8Rng) -> Vec<Operation> {
    let engine = [
        Engine::Serial,
        Engine::Snapshot,
        Engine::ReadCommitted,
        Engine::ReadUncommitted,
    ][rng.random_range(0..4)];
    let (txns, clients, keys) = (
        rng.random_range(2..=6),
        rng.random_range(2..=4),
        rng.random_range(1..=3),
    );
    let mut ops = Simulation {
        model,
        engine,
        txns,
        clients,
        keys,
        timeouts: 0.15,
    }
    .run(rng.random());
    for _ in 0..rng.random_range(0..3) {
        let op = &mut ops[rng.random_range(0..txns)];
        if op.outcome == Outcome::Fail {
            (op.outcome, op.output) = (Outcome::Ok, op.input.clone());
        } else if let Value::List(steps) = &mut op.output
            && let Value::List(parts) = &mut steps[rng.random_range(0..steps.len())]
            && parts[0].as_text() == Some("r")
        {
            let mut values = parts[2].as_list().unwrap_or_default().to_vec();
            match rng.random_range(0..5) {
                0 => values.push(rng.random_range(1..5).into()),
                1 => values.shuffle(rng),
                _ => values.truncate(rng.random_range(0..=values.len())),
            }
            parts[2] = match model {
                Model::ListAppend => Value::list(values),
                _ => Some(rng.random_range(0..4))
                    .filter(|value| *value > 0)
                    .into(),
            };
        }
    }
    if rng.random_bool(0.3) {
        let mut turns: Vec<i64> = (0..txns as i64).collect();
        turns.shuffle(rng);
        for (op, turn) in ops.iter_mut().zip(turns) {
            (op.invoke_ts, op.complete_ts) = (turn * 10, turn * 10 + 5);
            op.process_id = if op.outcome == Outcome::Unknown {
                100 + op.op_id
            } else {
                op.op_id % 2
            };
        }
    }
    ops.shuffle(rng);
    ops
}

/// Transactions in a few sessions, which read any values that others wrote. Most are odd in ways
/// that no engine is, and many need the search. With `values`, only so many different ones are written.
fn arbitrary_history(model: Model, values: Option<i64>, rng: &mut ChaCha8Rng) -> Vec<Operation> {
    let (txns, keys) = (rng.random_range(3..=6), rng.random_range(1..=3));
    let mut plans: Vec<Vec<(bool, i64, Value)>> = Vec::new();
    let mut fresh = 0;
    for _ in 0..txns {
        let steps = (0..rng.random_range(1..=3)).map(|_| {
            fresh += 1;
            let value = values.map_or(fresh, |values| rng.random_range(0..=values));
            (
                rng.random(),
                rng.random_range(0..keys),
                Some(value).filter(|it| *it > 0).into(),
            )
        });
        plans.push(steps.collect());
    }
    let (sessions, spacing) = (
        rng.random_range(2..=txns),
        [0, 3, 10][rng.random_range(0..3)],
    );
    let mut ops = Vec::new();
    for (txn, plan) in plans.iter().enumerate() {
        let mut steps = Vec::new();
        for (place, (is_read, key, value)) in plan.iter().enumerate() {
            let written = |plan: &[(bool, i64, Value)]| {
                Vec::from_iter(
                    plan.iter()
                        .filter(|it| !it.0 && it.1 == *key)
                        .map(|it| it.2.clone()),
                )
            };
            let others = plans.iter().enumerate().filter(|(other, _)| *other != txn);
            let mut versions = Vec::from_iter(others.map(|(_, plan)| written(plan)));
            versions.truncate(rng.random_range(0..txns));
            let held = [versions.concat(), written(&plan[..place])].concat();
            let (function, value) = match (is_read, model) {
                (true, Model::ListAppend) => ("r", Value::list(held)),
                (true, _) => ("r", held.last().cloned().unwrap_or_default()),
                (false, Model::ListAppend) => ("append", value.clone()),
                (false, _) => ("w", value.clone()),
            };
            steps.push(Value::list([function.into(), Value::Int(*key), value]));
        }
        // The sessions' turns follow one another, whatever the spacing within a round.
        let (round, process) = (txn / sessions, txn % sessions);
        let begun = 100 * round as i64 + spacing * process as i64;
        ops.push(Operation {
            input: Value::list(steps.clone()),
            output: Value::list(steps),
            outcome: Outcome::Ok,
            complete_ts: begun + 5,
            ..Operation::invoked(txn as u64, process as u64, OpType::Txn, begun)
        });
    }
    let last = ops.last_mut().unwrap();
    last.outcome =
        [Outcome::Ok, Outcome::Ok, Outcome::Unknown, Outcome::Fail][rng.random_range(0..4)];
    ops.shuffle(rng);
    ops
}

#[test]
fn the_verdict_on_an_engine_s_history_is_that_of_trying_every_execution() {
    MODELS
        .into_iter()
        .for_each(|model| compare(model, random_history));
}

#[test]
fn the_verdict_on_arbitrary_reads_is_that_of_trying_every_execution() {
    MODELS
        .into_iter()
        .for_each(|model| compare(model, |model, rng| arbitrary_history(model, None, rng)));
}

#[test]
fn the_verdict_on_repeated_values_is_that_of_trying_every_execution() {
    compare(Model::RwRegister, |model, rng| {
        arbitrary_history(model, Some(2), rng)
    });
}

fn compare(model: Model, generate: fn(Model, &mut ChaCha8Rng) -> Vec<Operation>) {
    let rounds =
        std::env::var("REFUTE_ISOLATION_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let levels = LevelName::ALL
        .iter()
        .filter(|name| name.level().name() == Some(**name));
    let mut tally = BTreeMap::<_, u64>::new();
    for seed in 0..rounds {
        let ops = generate(model, &mut ChaCha8Rng::seed_from_u64(seed));
        let mut ruled_out = BTreeSet::new();
        let mut valid = BTreeSet::new();
        for name in levels.clone() {
            // At every level, this also has each witness verified.
            let check = examined(model, name.name(), &ops);
            let is_invalid = check.result == Decision::Invalid;
            assert_eq!(is_invalid, check.rules_out.contains(&name.to_string()));
            assert!(
                name.level().base == Base::Uncommitted
                    || is_invalid != is_possible(model, name.level(), &ops),
                "{model}, {name}, seed {seed}: {check:#?}"
            );
            assert!(check.reason.is_none_or(|reason| reason.starts_with("no ")));
            assert_eq!(
                as_if_long(model, name.level(), &ops),
                check.result,
                "{name}, seed {seed}"
            );
            ruled_out.extend(check.rules_out);
            valid.extend((!is_invalid).then(|| name.to_string()));
            *tally.entry((*name, check.result)).or_default() += 1;
        }
        assert!(ruled_out.is_disjoint(&valid), "{model}, seed {seed}");
    }
    for name in levels.filter(|name| name.level().base > Base::Uncommitted) {
        for result in [Decision::Valid, Decision::Invalid] {
            assert!(tally[&(*name, result)] > rounds / 50, "{tally:?}");
        }
    }
}
