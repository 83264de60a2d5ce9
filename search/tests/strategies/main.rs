//! Each strategy, against made-up systems and the real checkers.

// The made-up trials are those of the tests of the verdicts, which use more of them.
#[allow(dead_code)]
#[path = "../../../verdict/tests/judging/bench.rs"]
mod bench;
mod explore;
mod run;
mod services;
mod shrink;
mod soak;

use bench::Trial;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_plan::Plan;
use refute_search::{Choice, Observation, Strategy};
use refute_verdict::{JudgedTrial, ProblemKind, Usage};

/// Far more than any of these searches needs.
const MAX_TRIALS: usize = 500;

/// Each trial takes a second.
fn observation(trial: JudgedTrial, seconds: usize) -> Observation {
    Observation {
        trial,
        usage: Usage {
            elapsed_ms: seconds as u64 * 1000,
            ..Usage::default()
        },
        interrupted: false,
    }
}

/// Runs a search to its end, with `alter` as what the system does in each trial.
fn search(
    strategy: &mut impl Strategy,
    plan: &Plan,
    earlier_trials: usize,
    mut alter: impl FnMut(&mut Trial),
) -> Vec<(Choice, JudgedTrial)> {
    let mut ran = Vec::new();
    while let Some(choice) = strategy.next() {
        assert!(ran.len() < MAX_TRIALS, "the search does not end");
        assert_eq!(strategy.next(), None, "it did not wait for its trial");
        let mut trial = Trial::of(&choice.spec, (earlier_trials + ran.len() + 1) as u64);
        alter(&mut trial);
        let judged = trial.judge(plan);
        ran.push((choice, judged.clone()));
        strategy.observe(observation(judged, ran.len()));
    }
    assert_eq!(strategy.next(), None, "it went on after its end");
    ran
}

/// Each trial's purpose and seed, as in `p1 r1`.
fn purposes(ran: &[(Choice, JudgedTrial)]) -> String {
    let specs = ran.iter().map(|(choice, _)| &choice.spec);
    let each = specs.map(|spec| format!("{}{}", &spec.purpose.name()[..1], spec.seed));
    each.collect::<Vec<_>>().join(" ")
}

/// A system in which anything may go wrong. A trial's fate depends on the seed and its number alone.
fn erratic(seed: u64) -> impl FnMut(&mut Trial) {
    move |trial| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed << 32 | trial.record.number);
        match rng.random_range(0..10) {
            0 | 1 => trial.read_stale(),
            2 => trial.wedge(),
            3 => trial.meet(ProblemKind::AgentLost),
            _ => {}
        }
    }
}
