//! Whole histories from simulated databases: correct ones pass, weaker ones and canaries do not.

use refute_history::{Model, Observations, Operation};

use super::super::level::{Base, LevelName};
use super::simulator::{Engine, Simulation};
use super::{MODELS, checker, examined, examined_within, kinds};
use crate::{Budget, Decision, Subject, try_canary};

fn history(model: Model, engine: Engine, txns: usize, seed: u64) -> Vec<Operation> {
    Simulation {
        model,
        engine,
        txns,
        clients: 5,
        keys: 4,
        timeouts: 0.05,
    }
    .run(seed)
}

#[test]
fn each_engine_passes_its_own_level_and_fails_the_next() {
    let engines = [
        (Engine::Serial, "strict-serializable", None),
        (
            Engine::Snapshot,
            "strong-snapshot-isolation",
            Some(("serializable", "G2-item")),
        ),
        (
            Engine::ReadCommitted,
            "strong-read-committed",
            Some(("snapshot-isolation", "G-single")),
        ),
        (
            Engine::ReadUncommitted,
            "strong-read-uncommitted",
            Some(("read-committed", "G1a")),
        ),
    ];
    for (seed, model) in (0..2).flat_map(|seed| MODELS.map(|model| (seed, model))) {
        for (engine, own, next) in engines {
            // Registers show less, so it takes more transactions to be sure of an anomaly.
            let txns = if model == Model::ListAppend {
                1_500
            } else {
                4_000
            };
            let ops = history(model, engine, txns, seed);
            let check = examined(model, own, &ops);
            assert_eq!(
                check.result,
                Decision::Valid,
                "{model} {engine:?} {seed}: {check:#?}"
            );
            let Some((next, kind)) = next else {
                assert_eq!(check.rules_out, [""; 0]);
                continue;
            };
            assert!(
                check.rules_out.contains(&next.to_owned()),
                "{model} {engine:?} {seed}"
            );
            let found = kinds(&examined(model, next, &ops));
            assert!(
                found.contains(&kind.to_owned()),
                "{model} {engine:?} {seed}: {found:?}"
            );
            assert!(engine != Engine::Snapshot || found == [kind], "{found:?}");
        }
    }
}

#[test]
fn the_answer_does_not_depend_on_the_number_of_threads() {
    for (model, engine) in MODELS
        .into_iter()
        .flat_map(|model| [Engine::Snapshot, Engine::ReadUncommitted].map(|engine| (model, engine)))
    {
        let ops = history(model, engine, 1_000, 7);
        for level in ["snapshot-isolation", "strict-serializable"] {
            let shared = examined_within(model, level, &ops, &Budget::new(1 << 30, 3));
            assert_eq!(shared, Ok(examined(model, level, &ops)));
        }
    }
}

#[test]
fn a_plausible_canary_is_caught_at_every_level() {
    let observations = Observations::default();
    for (seed, model) in (0..3).flat_map(|seed| MODELS.map(|model| (seed, model))) {
        for name in LevelName::ALL {
            let (engine, error) = match (name.level().base, model) {
                (Base::Serial, _) => (Engine::Serial, "must have seen"),
                (Base::Cursor, _) => (Engine::Snapshot, "loses another"),
                (Base::Monotonic | Base::Atomic | Base::Causal | Base::Snapshot, _) => {
                    (Engine::Snapshot, "must have seen")
                }
                (Base::Committed, _) => (Engine::ReadCommitted, "that saw it"),
                (Base::Uncommitted, Model::ListAppend) => (Engine::ReadUncommitted, "other order"),
                (Base::Uncommitted, _) => (Engine::ReadUncommitted, "own write"),
            };
            let ops = history(model, engine, 500, seed);
            let subject = Subject {
                model,
                ops: &ops,
                observations: &observations,
            };
            let (checker, after_ts) = (checker(name.name()), ops[100].invoke_ts);
            assert_eq!(examined(model, name.name(), &ops).result, Decision::Valid);
            let canary = try_canary(&*checker, subject, after_ts, &Budget::default());
            assert!(
                canary.caught && canary.description.contains(error),
                "{model} {name}: {canary:?}"
            );

            let [(position, planted)] = &checker.plant(subject, after_ts).unwrap().ops[..] else {
                panic!("a canary changes one operation");
            };
            assert!(planted.is_ok() && planted.invoke_ts > after_ts);
            assert_eq!(
                Operation {
                    output: ops[*position].output.clone(),
                    ..planted.clone()
                },
                ops[*position]
            );
            assert!(checker.plant(subject, ops[499].invoke_ts).is_none());
        }
    }
}

#[test]
fn whatever_canary_a_short_history_can_carry_is_caught() {
    let observations = Observations::default();
    for (seed, model) in (0..150).flat_map(|seed| MODELS.map(|model| (seed, model))) {
        let ops = history(model, Engine::Serial, 1 + seed as usize % 20, seed);
        let subject = Subject {
            model,
            ops: &ops,
            observations: &observations,
        };
        for name in LevelName::ALL {
            let checker = checker(name.name());
            let canary = try_canary(&*checker, subject, 0, &Budget::default());
            assert_eq!(
                canary.caught,
                checker.plant(subject, 0).is_some(),
                "{name} {seed}: {canary:?}"
            );
        }
    }
}
