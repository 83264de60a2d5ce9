//! Histories too long for brute force, whose times say nothing, so that they need the search.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::{Model, Observations, Operation, Value};
use serde_json::json;

use super::simulator::{Engine, Simulation};
use super::{checker, examined};
use crate::{Anomaly, Budget, Decision, Subject, Verification};

const MODEL: Model = Model::RwRegister;

/// All at one time and in no order, so only the ids keep the sessions. With `values`, so many
/// different ones stand for all that were written.
fn untimed(
    engine: Engine,
    txns: usize,
    values: Option<i64>,
    rng: &mut ChaCha8Rng,
) -> Vec<Operation> {
    let simulation = Simulation {
        model: MODEL,
        engine,
        txns,
        clients: 6,
        keys: 4,
        timeouts: 0.0,
    };
    let mut ops = simulation.run(rng.random());
    for op in &mut ops {
        (op.invoke_ts, op.complete_ts) = (0, 0);
        for value in values_of(&mut op.input).chain(values_of(&mut op.output)) {
            if let (Value::Int(number), Some(values)) = (value, values) {
                *number %= values;
            }
        }
    }
    ops.shuffle(rng);
    ops
}

fn values_of(steps: &mut Value) -> impl Iterator<Item = &mut Value> {
    let steps: &mut [Value] = if let Value::List(steps) = steps {
        steps
    } else {
        &mut []
    };
    steps.iter_mut().map(|step| match step {
        Value::List(parts) => &mut parts[2],
        _ => panic!("a step is a list"),
    })
}

#[test]
fn a_correct_engine_passes_without_times() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (txns, values) in [(600, None), (300, Some(12)), (40, Some(3))] {
        for (engine, levels) in [
            (
                Engine::Serial,
                &[
                    "serializable",
                    "strong-session-serializable",
                    "cursor-stability",
                ],
            ),
            (
                Engine::Snapshot,
                &["snapshot-isolation", "causal", "read-atomic"],
            ),
        ] {
            let ops = untimed(engine, txns, values, &mut rng);
            for level in levels {
                assert_eq!(
                    examined(MODEL, level, &ops).result,
                    Decision::Valid,
                    "{level}"
                );
            }
        }
    }
}

/// The verifier decides by another method, so with the whole history as the witness it is an oracle.
#[test]
fn the_verdict_is_that_of_the_verifier_on_the_whole_history() {
    let rounds =
        std::env::var("REFUTE_ISOLATION_ROUNDS").map_or(300, |it| it.parse().unwrap()) / 10;
    let mut invalid = 0;
    for seed in 0..rounds {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let engine = [Engine::Snapshot, Engine::ReadCommitted][rng.random_range(0..2)];
        let ops = untimed(engine, 20, rng.random_bool(0.5).then_some(4), &mut rng);
        let subject = Subject {
            model: MODEL,
            ops: &ops,
            observations: &Observations::default(),
        };
        for level in [
            "strong-session-serializable",
            "snapshot-isolation",
            "causal",
        ] {
            let whole = Anomaly {
                detail: json!({ "level": level }),
                ..Anomaly::new("no-valid-order", (0..20).collect(), String::new())
            };
            let expected = match checker(level).verify(subject, &whole, &Budget::default()) {
                Verification::Verified => Decision::Invalid,
                Verification::Rejected(_) => Decision::Valid,
                Verification::Unverified => continue,
            };
            assert_eq!(
                examined(MODEL, level, &ops).result,
                expected,
                "{level}, seed {seed}"
            );
            invalid += u64::from(expected == Decision::Invalid);
        }
    }
    assert!((rounds / 4..rounds * 5 / 2).contains(&invalid), "{invalid}");
}
