//! Users' models agree with brute force, whether or not they act as a register.

use std::collections::HashSet;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::formats::{ReadOptions, read};
use refute_history::{Model, OpKind, OpType, Operation, Outcome, Value};

use super::agreement::{cases, shown};
use super::registers::Registers;
use super::with_subject;
use crate::linearizability::sequential::is_ordered_by_sweep;
use crate::{
    Anomaly, Budget, Check, Checker, Decision, Request, SequentialModel, Verification, examine,
    linearizable_as, try_canary,
};

type State = Vec<i64>;

/// Each output that an operation may give, with the state that it then leaves.
type Outcomes = fn(&State, &str, i64) -> Vec<(Value, State)>;

struct Toy {
    names: &'static [&'static str],
    outcomes: Outcomes,
}

impl SequentialModel for Toy {
    type State = State;

    fn init(&self) -> State {
        Vec::new()
    }

    fn step(&self, state: &State, op: Request<'_>) -> impl IntoIterator<Item = State> {
        let mut all = (self.outcomes)(state, op.name, op.input.as_int().unwrap_or(0));
        all.retain(|(output, _)| op.may_return(output));
        all.into_iter().map(|(_, state)| state)
    }

    fn is_read_only(&self, op: Request<'_>) -> bool {
        op.name == "peek"
    }
}

const STACK: Toy = Toy {
    names: &["push", "pop", "peek"],
    outcomes: |stack, name, input| {
        let top = stack.last().copied().into();
        vec![match name {
            "push" => (Value::Null, [&stack[..], &[input]].concat()),
            "pop" => (top, stack[..stack.len().saturating_sub(1)].to_vec()),
            _ => (top, stack.clone()),
        }]
    },
};

/// A `put` may be dropped, and `take` removes any element.
const LOSSY_BAG: Toy = Toy {
    names: &["put", "take", "size"],
    outcomes: |bag, name, input| match name {
        "put" => {
            let mut more = [&bag[..], &[input]].concat();
            more.sort_unstable();
            vec![(Value::Null, more), (Value::Null, bag.clone())]
        }
        "take" if !bag.is_empty() => (0..bag.len())
            .map(|at| (bag[at].into(), [&bag[..at], &bag[at + 1..]].concat()))
            .collect(),
        _ => vec![(Value::list([bag.len() as i64]), bag.clone())],
    },
};

const REGISTER: Toy = Toy {
    names: &["set", "set", "get", "is", "next", "clear"],
    outcomes: |held, name, input| {
        vec![match name {
            "set" => (Value::Null, vec![input]),
            "clear" => (Value::Null, Vec::new()),
            "next" if *held == [input] => (Value::Bool(true), vec![input + 1]),
            "next" | "is" => (Value::Bool(*held == [input]), held.clone()),
            _ => (held.first().copied().into(), held.clone()),
        }]
    },
};

/// Its state is a version and a value.
const VERSIONED: Toy = Toy {
    names: &["put", "get"],
    outcomes: |state, name, input| {
        let version = state.first().map_or(1, |version| version + 1);
        vec![match name {
            "put" => (version.into(), vec![version, input]),
            _ => (Value::list(state.iter().copied()), state.clone()),
        }]
    },
};

fn simulate(toy: &Toy, ops: i64, values: i64, doubt: f64, rng: &mut ChaCha8Rng) -> Vec<Operation> {
    let (mut state, reach) = (toy.init(), *[1, 3, 6].choose(rng).unwrap());
    let operation = |number: i64| {
        let (name, input) = (toy.names.choose(rng).unwrap(), rng.random_range(0..values));
        let op_type = OpType::own(name, OpKind::Write).unwrap();
        let outcomes = (toy.outcomes)(&state, name, input);
        let (output, next) = outcomes.choose(rng).unwrap().clone();
        let mut op = Operation::invoked(number as u64, number as u64, op_type, 0);
        op.input = input.into();
        op.invoke_ts = 2 * number - rng.random_range(0..=reach);
        if !rng.random_bool(doubt) {
            op.complete_ts = 2 * number + rng.random_range(0..=reach);
            (op.outcome, op.output) = (Outcome::Ok, output);
        }
        if op.is_ok() || rng.random() {
            state = next;
        }
        op
    };
    (1..=ops).map(operation).collect()
}

fn extends(
    toy: &Toy,
    ops: &[Operation],
    at: (u32, State),
    seen: &mut HashSet<(u32, State)>,
) -> bool {
    let (taken, state) = at.clone();
    let left = || {
        (0..)
            .zip(ops)
            .filter(|(bit, op)| taken >> bit & 1 == 0 && op.outcome != Outcome::Fail)
    };
    let mut first = left().filter(|(_, op)| !left().any(|(_, other)| other.precedes(op)));
    left().all(|(_, op)| !op.is_ok())
        || (seen.insert(at)
            && first.any(|(bit, op)| {
                let all = (toy.outcomes)(&state, op.op_type.name(), op.input.as_int().unwrap());
                all.into_iter().any(|(output, next)| {
                    (!op.is_ok() || output == op.output)
                        && extends(toy, ops, (taken | 1 << bit, next), seen)
                })
            }))
}

fn check(model: &impl SequentialModel, ops: &[Operation]) -> Check {
    with_subject(Model::Custom, ops, |subject| {
        examine(&linearizable_as(model), subject, &Budget::default()).unwrap()
    })
}

fn is_proven(check: &Check) -> bool {
    let mut anomalies = check.anomalies.iter();
    anomalies.all(|it| it.verification == Verification::Verified && it.witness.len() <= 12)
}

/// Gives how many histories were refuted as a register's.
fn agrees_with_brute_force(toy: &Toy) -> u64 {
    let (mut invalid, mut as_register) = (0, 0);
    for seed in cases(800) {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let doubt = *[0.0, 0.15, 0.4].choose(rng).unwrap();
        let mut ops = simulate(toy, rng.random_range(2..=15), 3, doubt, rng);
        for _ in 0..rng.random_range(0..5) {
            let (donor, at) = (
                ops.choose(rng).unwrap().clone(),
                rng.random_range(0..ops.len()),
            );
            match rng.random_range(0..3) {
                0 => ops[at].outcome = Outcome::Fail,
                _ if donor.op_type == ops[at].op_type => ops[at].output = donor.output,
                _ => ops[at].input = donor.input,
            }
        }
        let expected = extends(toy, &ops, (0, toy.init()), &mut HashSet::new());
        let check = check(toy, &ops);
        let is_right = match check.result {
            Decision::Unknown => !ops.iter().any(Operation::is_ok),
            result => (result == Decision::Valid) == expected,
        };
        assert!(
            is_right && is_proven(&check),
            "seed {seed}: {check:?}\n{}",
            shown(&ops)
        );
        let swept = with_subject(Model::Custom, &ops, |it| is_ordered_by_sweep(toy, it));
        assert_eq!(swept, expected, "seed {seed}\n{}", shown(&ops));
        invalid += u64::from(!expected);
        as_register += u64::from(check.anomalies.iter().any(|it| it.detail.is_null()));

        // The verifier alone judges a whole history, and confirms no part of a correct one.
        let mut all = Anomaly::new("", ops.iter().map(|op| op.op_id).collect(), String::new());
        all.detail = serde_json::json!({"since": 0});
        let mut part = all.clone();
        part.witness.drain(..ops.len() / 2);
        part.detail = serde_json::json!({"since": rng.random_range(0..12), "pooled": true});
        let [all, part] = [all, part].map(|anomaly| {
            with_subject(Model::Custom, &ops, |subject| {
                linearizable_as(toy).verify(subject, &anomaly, &Budget::default())
            })
        });
        // Many unknown pushes can use up its budget.
        let is_sound = match expected {
            true => all != Verification::Verified && part != Verification::Verified,
            false => !matches!(all, Verification::Rejected(_)),
        };
        assert!(is_sound, "seed {seed}: {all:?}, {part:?}");
    }
    assert!(
        invalid > 60 && invalid < cases(700).end,
        "{invalid} invalid"
    );
    as_register
}

#[test]
fn a_stack_agrees_with_brute_force() {
    agrees_with_brute_force(&STACK);
}

#[test]
fn a_nondeterministic_bag_agrees_with_brute_force() {
    agrees_with_brute_force(&LOSSY_BAG);
}

#[test]
fn a_store_with_versions_agrees_with_brute_force() {
    agrees_with_brute_force(&VERSIONED);
}

#[test]
fn a_register_agrees_with_brute_force_and_is_recognised() {
    assert!(agrees_with_brute_force(&REGISTER) > 60);
}

/// With `counts_writes`, its state also has a bit that nothing can see, and so it is no register.
struct Register {
    counts_writes: bool,
}

impl SequentialModel for Register {
    type State = (Value, bool);

    fn init(&self) -> Self::State {
        (Value::Null, false)
    }

    fn step(&self, state: &Self::State, op: Request<'_>) -> impl IntoIterator<Item = Self::State> {
        match (op.name, op.input.as_list()) {
            ("read", _) => op.may_return(&state.0).then(|| state.clone()),
            ("cas", Some([old, new])) => (*old == state.0).then(|| (new.clone(), state.1)),
            _ => Some((op.input.clone(), state.1 != self.counts_writes)),
        }
    }
}

#[test]
fn long_histories_get_the_verdict_of_the_built_in_register() {
    let mut invalid = 0;
    for seed in cases(60) {
        let shape = Registers {
            ops: 300,
            clients: 2 + seed as usize % 5,
            keys: 1,
            timeouts: seed as usize % 7,
            unique: seed % 11 < 4,
            flip: true,
            seed,
            ..Registers::default()
        };
        let options = ReadOptions::of(Model::Register);
        let ops = read(shape.generate().as_bytes(), &options).unwrap().ops;
        let expected = super::check(Model::Register, &ops).result;
        for counts_writes in [false, true] {
            let check = check(&Register { counts_writes }, &ops);
            assert!(
                check.result == expected && is_proven(&check),
                "{shape:?}: {check:?}"
            );
        }
        invalid += u64::from(expected == Decision::Invalid);
    }
    assert!(invalid > 5, "{invalid} invalid");
}

#[test]
fn a_stale_version_is_proven_after_many_timeouts() {
    let mut ops = simulate(&VERSIONED, 70, 1000, 0.4, &mut ChaCha8Rng::seed_from_u64(1));
    assert_eq!(check(&VERSIONED, &ops).result, Decision::Valid);
    let mut gets = ops
        .iter_mut()
        .filter(|op| op.is_ok() && op.op_type.name() == "get");
    let (early, late) = (gets.nth(5).unwrap(), gets.last().unwrap());
    late.output = early.output.clone();
    let (stale, check) = (late.op_id, check(&VERSIONED, &ops));
    assert!(
        is_proven(&check) && check.anomalies[0].witness.contains(&stale),
        "{check:?}"
    );
}

#[test]
fn a_stack_whose_pushes_have_millions_of_orders_is_put_in_one() {
    let history = crate::History::new();
    for pair in 0..24 {
        let pushes = [0, 1].map(|process| history.invoke(process, "push", 2 * pair + process));
        pushes.into_iter().for_each(|push| history.ok(push, ()));
    }
    for value in (0..48).rev() {
        // The top pairs took effect in the other order.
        history.ok(history.invoke(0, "pop", ()), value ^ u64::from(value >= 40));
    }
    let history = history.with_budget(Budget::new(8 << 20, 1));
    assert!(history.check_model(&STACK).unwrap().is_valid());
}

#[test]
fn only_a_model_that_can_object_catches_its_canary() {
    struct Anything;
    impl SequentialModel for Anything {
        type State = ();

        fn init(&self) {}

        fn step(&self, (): &(), _: Request<'_>) -> impl IntoIterator<Item = ()> {
            Some(())
        }
    }
    for (seed, toy) in (0..).zip([STACK, LOSSY_BAG, REGISTER, VERSIONED]) {
        let ops = simulate(&toy, 40, 3, 0.05, &mut ChaCha8Rng::seed_from_u64(seed));
        let canary = |checker: &dyn Checker, after_ts| {
            with_subject(Model::Custom, &ops, |subject| {
                try_canary(checker, subject, after_ts, &Budget::default()).caught
            })
        };
        assert!(canary(&linearizable_as(&toy), 30), "{seed}");
        assert!(!canary(&linearizable_as(&toy), 1000), "{seed}");
        assert!(!canary(&linearizable_as(&Anything), 30), "{seed}");
    }
}

#[test]
fn a_model_that_mistakes_a_missing_output_for_a_wrong_one_finds_nothing() {
    struct Careless;
    impl SequentialModel for Careless {
        type State = i64;

        fn init(&self) -> i64 {
            0
        }

        fn step(&self, count: &i64, op: Request<'_>) -> impl IntoIterator<Item = i64> {
            (op.output == Some(&Value::Int(count + 1))).then_some(count + 1)
        }
    }
    let history = crate::History::new();
    history.ok(history.invoke(0, "increment", ()), 1);
    history.invoke(0, "increment", ());
    history.ok(history.invoke(1, "increment", ()), 3);
    let report = history.check_model(&Careless).unwrap();
    assert!(
        report.reason().unwrap().contains("without an output"),
        "{report}"
    );
}
