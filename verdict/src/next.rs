//! The choice of the next trial: planned seeds, then reruns, then controls, scenario by scenario.

use refute_plan::{Plan, Purpose, TrialSpec, Vars};

use crate::assignment::{Assignment, assign};
use crate::trials::Trials;
use crate::{JudgedTrial, Selection};

/// A violation that comes half of the time is seen again in seven runs of eight.
const MAX_RERUNS: usize = 3;

/// The trial to run after those given, if there is one.
pub fn next(
    plan: &Plan,
    selection: &Selection,
    overrides: &Vars,
    done: &[JudgedTrial],
) -> Option<TrialSpec> {
    assign(plan, selection, &[]).iter().find_map(|assignment| {
        let scenario = assignment.scenario;
        let (seed, purpose) = next_of(assignment, &Trials::planned(plan, scenario, done))?;
        Some(plan.trial(scenario, seed, purpose, overrides))
    })
}

fn next_of(assignment: &Assignment<'_>, trials: &Trials<'_>) -> Option<(u64, Purpose)> {
    if trials.hopeless().is_some() {
        return None;
    }
    if let Some(&seed) = trials.untried(&assignment.own).first() {
        return Some((seed, Purpose::Planned));
    }
    let kinds = trials.kinds();
    let mut failing_seeds = kinds.iter().map(|(trial, _)| trial.result.seed);
    let reruns = trials.with(Purpose::Rerun).count();
    if trials.reproduced().is_none() && reruns < MAX_RERUNS {
        return Some((failing_seeds.next()?, Purpose::Rerun));
    }
    // Findings that first showed under one seed share its control.
    let controlled = |seed: &u64| {
        trials
            .with(Purpose::Control)
            .any(|c| c.result.seed == *seed)
    };
    let seed = failing_seeds.find(|seed| !controlled(seed))?;
    (!assignment.scenario.faults.is_empty()).then_some((seed, Purpose::Control))
}
