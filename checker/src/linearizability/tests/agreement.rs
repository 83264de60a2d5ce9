//! Every path agrees with brute force on small histories, and the whole with a peer on longer ones.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::formats::{ReadOptions, read};
use refute_history::{Model, Operation};

use super::registers::Registers;
use super::simulation::{self, Shape};
use super::{brute_force, check, peer, with_subject};
use crate::linearizability::object::Object;
use crate::linearizability::problem::Problem;
use crate::linearizability::sweep::{self, Limits, Swept};
use crate::linearizability::zones::{self, Verdict};
use crate::linearizability::{Linearizability, stale, verify};
use crate::{Budget, Decision, Subject, Verification, try_canary};

/// `REFUTE_PROPERTY_SCALE=100` tries a hundred times as many histories.
pub fn cases(usual: u64) -> std::ops::Range<u64> {
    let scale = std::env::var("REFUTE_PROPERTY_SCALE").map_or(1, |scale| scale.parse().unwrap());
    0..usual * scale
}

pub fn shown(ops: &[Operation]) -> String {
    let line = |op: &Operation| {
        let (id, span) = (op.op_id, (op.earliest(), op.latest()));
        format!(
            "{id}: {} {} {} {} {:?} {span:?}\n",
            op.op_type, op.input, op.output, op.outcome, op.error
        )
    };
    ops.iter().map(line).collect()
}

/// How often each shortcut gave an answer.
#[derive(Default)]
struct Reached {
    zones: u64,
    stale: u64,
    guided: u64,
}

fn each_path_agrees(
    subject: Subject<'_>,
    expected: bool,
    reached: &mut Reached,
) -> Result<(), &'static str> {
    let agree = |holds: bool, path| holds.then_some(()).ok_or(path);
    let initial = Linearizability::default().initial(subject.model);
    let positions: Vec<u32> = (0..subject.ops.len() as u32).collect();
    let object = Object::new(subject, &positions, &initial).unwrap();
    let all: Vec<u64> = subject.ops.iter().map(|op| op.op_id).collect();
    let verified = verify::verify(subject, &initial, &all, &Budget::default());
    agree(
        (verified == Verification::Verified) != expected,
        "the verifier",
    )?;
    let is_stale = !stale::find(&object).is_empty();
    reached.stale += u64::from(is_stale);
    agree(!(is_stale && expected), "the pass for stale values")?;
    let Ok(problem) = Problem::new(&object) else {
        return agree(!expected, "the order of tokens");
    };
    if let Some(values) = problem.unique_values {
        reached.zones += 1;
        let is_ordered = matches!(
            zones::decide(&problem.calls, problem.starts[0], values),
            Verdict::Ordered
        );
        agree(
            is_ordered == expected || (is_ordered && problem.has_mismatches),
            "zones",
        )?;
    }
    if let Some(swept) = sweep::guided::run(&problem, 0, &Budget::default()) {
        reached.guided += u64::from(swept == Swept::Ordered);
        agree(expected || swept != Swept::Ordered, "the guided search")?;
    }
    for states in [1, 2, usize::MAX] {
        let mut limits = Limits {
            states,
            variants: states,
            work: u64::MAX,
            retries: u32::from(states == 1),
        };
        match sweep::run(&problem, &mut limits, &Budget::default()) {
            Swept::Stuck {
                is_proof: false, ..
            } if states < usize::MAX => {}
            swept => agree((swept == Swept::Ordered) == expected, "the sweep")?,
        }
    }
    Ok(())
}

fn agrees_with_brute_force(model: Model, unique: bool) -> Reached {
    let (mut reached, mut invalid) = (Reached::default(), 0);
    for seed in cases(1500) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let detailed = rng.random();
        let shape = Shape {
            model,
            unique,
            detailed,
        };
        let most = if model == Model::Kv { 10 } else { 16 };
        let most = if seed % 16 == 0 {
            most * 3 / 2 - 3
        } else {
            most
        };
        let mut ops = simulation::correct(shape, rng.random_range(2..=most), &mut rng);
        for _ in 0..rng.random_range(0..4) {
            simulation::spoil(&mut ops, &mut rng);
        }
        for op in ops
            .iter_mut()
            .filter(|op| model == Model::Kv && op.output.is_null())
        {
            op.output = "".into();
        }
        let expected = brute_force::is_linearizable(model, &ops);
        invalid += u64::from(!expected);
        if let Err(path) = with_subject(model, &ops, |subject| {
            each_path_agrees(subject, expected, &mut reached)
        }) {
            panic!(
                "seed {seed}: {path} disagrees with {expected}\n{}",
                shown(&ops)
            );
        }
        let check = check(model, &ops);
        let is_right = match check.result {
            Decision::Unknown => !ops.iter().any(Operation::is_ok),
            result => (result == Decision::Valid) == expected,
        };
        let is_proven = check
            .anomalies
            .iter()
            .all(|anomaly| anomaly.verification == Verification::Verified);
        assert!(
            is_right && is_proven,
            "seed {seed}: {check:?}\n{}",
            shown(&ops)
        );
    }
    assert!(
        invalid > 150 && invalid < cases(1350).end,
        "{invalid} invalid"
    );
    reached
}

#[test]
fn registers_with_repeated_values_agree_with_brute_force() {
    assert!(agrees_with_brute_force(Model::Register, false).stale > 50);
}

#[test]
fn registers_with_unique_values_agree_with_brute_force() {
    assert!(agrees_with_brute_force(Model::Register, true).zones > 1000);
}

#[test]
fn stores_agree_with_brute_force() {
    assert!(agrees_with_brute_force(Model::Kv, false).guided > 200);
    assert!(agrees_with_brute_force(Model::Kv, true).zones > 1000);
}

#[test]
fn locks_agree_with_brute_force() {
    agrees_with_brute_force(Model::Lock, false);
}

#[test]
fn long_correct_histories_pass_and_their_canaries_are_caught() {
    for seed in cases(60) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let model = [Model::Register, Model::Kv, Model::Lock][seed as usize % 3];
        // Without tokens, one unknown release can excuse any single second holder.
        let detailed = model == Model::Lock || rng.random();
        let shape = Shape {
            model,
            unique: rng.random(),
            detailed,
        };
        let ops = simulation::correct(shape, 200, &mut rng);
        assert_eq!(check(model, &ops).result, Decision::Valid, "seed {seed}");
        let checker = Linearizability::default();
        let canary = with_subject(model, &ops, |subject| {
            try_canary(&checker, subject, 100, &Budget::default())
        });
        assert!(canary.caught, "seed {seed}: {canary:?}");
    }
}

#[test]
fn flipped_reads_get_the_verdict_of_porcupine() {
    let mut invalid = 0;
    for seed in cases(240) {
        let shape = Registers {
            ops: 120,
            clients: 2 + seed as usize % 4,
            keys: if seed % 7 == 0 { 3 } else { 1 },
            timeouts: seed as usize % 3,
            late: if seed % 5 == 0 { 20 } else { 0 },
            unique: seed % 11 < 4,
            stale: false,
            flip: true,
            seed,
        };
        let options = ReadOptions {
            independent: shape.keys > 1,
            ..ReadOptions::of(Model::Register)
        };
        let ops = read(shape.generate().as_bytes(), &options).unwrap().ops;
        let check = check(Model::Register, &ops);
        assert_eq!(
            check.result == Decision::Valid,
            peer::is_linearizable(&ops),
            "{shape:?}"
        );
        assert!(
            check
                .anomalies
                .iter()
                .all(|anomaly| anomaly.verification == Verification::Verified),
            "{shape:?}: {check:?}"
        );
        invalid += u64::from(check.result == Decision::Invalid);
    }
    assert!(
        invalid > 24 && invalid < cases(216).end,
        "{invalid} invalid"
    );
}

#[test]
fn going_back_with_wider_limits_never_changes_an_answer() {
    let mut rescued = 0;
    for seed in cases(24) {
        let shape = Registers {
            ops: 1200,
            clients: 4,
            keys: 1,
            timeouts: seed as usize % 3,
            flip: seed % 2 == 0,
            seed,
            ..Registers::default()
        };
        let ops = read(shape.generate().as_bytes(), &ReadOptions::default())
            .unwrap()
            .ops;
        let [narrow, retried, exact] = with_subject(Model::Register, &ops, |subject| {
            let positions: Vec<u32> = (0..ops.len() as u32).collect();
            let object = Object::new(subject, &positions, &refute_history::Value::Null).unwrap();
            let problem = Problem::new(&object).ok().unwrap();
            [(1, 0), (1, 3), (usize::MAX, 0)].map(|(states, retries)| {
                let mut limits = Limits {
                    states,
                    variants: states,
                    work: u64::MAX,
                    retries,
                };
                sweep::run(&problem, &mut limits, &Budget::default())
            })
        });
        assert!(
            retried == exact
                || matches!(
                    retried,
                    Swept::Stuck {
                        is_proof: false,
                        ..
                    }
                ),
            "{shape:?}"
        );
        rescued += u64::from(narrow != exact && retried == Swept::Ordered);
    }
    assert!(rescued >= 8, "{rescued}");
}
