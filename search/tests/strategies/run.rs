use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_plan::{Plan, Purpose, Vars};
use refute_search::{Run, Strategy};
use refute_verdict::{RunResult, RunVerdict, Selection};

use crate::bench::{Trial, ended_run, in_trial, plan};
use crate::{erratic, observation, purposes, search};

#[test]
fn the_planned_seeds_come_first_and_only_a_violation_gets_reruns_and_a_control() {
    let (plan, selection, overrides) = (plan(&[]), Selection::default(), Vars::new());
    let run = |alter: &mut dyn FnMut(&mut Trial)| {
        let mut run = Run::new(&plan, &selection, &overrides, Vec::new());
        let ran = search(&mut run, &plan, 0, alter);
        assert!(ran.iter().all(|(choice, _)| choice.shared.is_none()));
        (purposes(&ran), run.result(&ended_run()).verdict)
    };
    assert_eq!(run(&mut |_| {}), ("p1 p2 p3".into(), RunVerdict::Done));
    assert_eq!(
        run(&mut in_trial(2, Trial::read_stale)),
        ("p1 p2 p3 r2 r2 r2 c2".into(), RunVerdict::Fail)
    );
}

#[test]
fn whatever_the_system_does_each_seed_runs_once_and_a_resumed_run_goes_the_same_way() {
    let (plan, selection, overrides) = (plan(&[]), Selection::default(), Vars::new());
    for seed in 0..20 {
        let mut whole = Run::new(&plan, &selection, &overrides, Vec::new());
        let ran = search(&mut whole, &plan, 0, erratic(seed));
        let specs = ran.iter().map(|(choice, _)| &choice.spec);
        let planned = specs.filter(|spec| spec.purpose == Purpose::Planned);
        assert_eq!(Vec::from_iter(planned.map(|spec| spec.seed)), [1, 2, 3]);

        let (before, after) = ran.split_at(seed as usize % ran.len());
        let done = before.iter().map(|(_, trial)| trial.clone()).collect();
        let mut resumed = Run::new(&plan, &selection, &overrides, done);
        let rest = search(&mut resumed, &plan, before.len(), erratic(seed));
        assert_eq!(purposes(&rest), purposes(after), "seed {seed}");
        assert_eq!(resumed.result(&ended_run()), whole.result(&ended_run()));
    }
}

/// Runs with three jobs, of which `seed` picks the one that ends next. Gives the most at once too.
fn side_by_side(plan: &Plan, seed: u64, fate: impl Fn(&mut Trial)) -> (RunResult, usize) {
    let (selection, overrides) = (Selection::default(), Vars::new());
    let mut run = Run::new(plan, &selection, &overrides, Vec::new()).side_by_side(&|_| 3);
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (mut running, mut number, mut most) = (Vec::new(), 0, 0);
    loop {
        while let Some(choice) = run.next() {
            number += 1;
            running.push(Trial::of(&choice.spec, number));
        }
        most = most.max(running.len());
        if running.is_empty() {
            return (run.result(&ended_run()), most);
        }
        let mut trial = running.swap_remove(rng.random_range(0..running.len()));
        fate(&mut trial);
        run.observe(observation(trial.judge(plan), 0));
    }
}

#[test]
fn in_whatever_order_jobs_end_each_scenario_has_the_trials_and_the_verdict_of_one_job() {
    let mut plan = plan(&["seeds: 4"]);
    let mut other = plan.scenarios[0].clone();
    other.name = "other".into();
    plan.scenarios.push(other);
    let told = |result: &RunResult| {
        Vec::from_iter(result.scenarios.iter().map(|scenario| {
            let trials = scenario.trials.iter().map(|it| (it.purpose, it.seed));
            (scenario.verdict, Vec::from_iter(trials))
        }))
    };
    let (selection, overrides) = (Selection::default(), Vars::new());
    for failing in 0..32 {
        let fate = |trial: &mut Trial| {
            let record = &trial.record;
            let bit = if record.purpose == Purpose::Rerun {
                0
            } else {
                record.seed
            };
            if failing >> bit & 1 == 1 {
                trial.read_stale();
            }
        };
        let mut alone = Run::new(&plan, &selection, &overrides, Vec::new());
        search(&mut alone, &plan, 0, fate);
        let (result, most) = side_by_side(&plan, failing, fate);
        assert_eq!(
            (told(&result), most),
            (told(&alone.result(&ended_run())), 3)
        );
    }
}

#[test]
fn nothing_runs_beside_a_trial_that_uses_the_host() {
    let plan = plan(&["system: {up: prepare}"]);
    assert_eq!(side_by_side(&plan, 1, |_| {}).1, 1);
}
