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
    let plan = &plan.in_cells(overrides);
    assign(plan, selection, &[]).iter().find_map(|assignment| {
        let scenario = assignment.scenario;
        let (seed, purpose) = next_of(assignment, &Trials::planned(plan, scenario, done), &[])?;
        Some(plan.trial(scenario, seed, purpose, overrides))
    })
}

/// The trial to start while those of `running` go on. `done` is in the order in which they began.
///
/// Each scenario gets the trials that [`next`] would give it. All planned trials come first, since
/// reruns and controls wait for each other, and so fill the jobs best when many scenarios have them.
pub fn next_beside(
    plan: &Plan,
    selection: &Selection,
    overrides: &Vars,
    done: &[JudgedTrial],
    running: &[TrialSpec],
) -> Option<TrialSpec> {
    let (plan, mut follow_up) = (&plan.in_cells(overrides), None);
    for assignment in assign(plan, selection, &[]) {
        let scenario = assignment.scenario;
        let own = running
            .iter()
            .filter(|it| it.scenario.is(&scenario.name, &scenario.cell));
        let seeds = Vec::from_iter(own.map(|it| it.seed));
        match next_of(&assignment, &Trials::planned(plan, scenario, done), &seeds) {
            Some((seed, Purpose::Planned)) => {
                return Some(plan.trial(scenario, seed, Purpose::Planned, overrides));
            }
            other => follow_up = follow_up.or(other.map(|it| (scenario, it))),
        }
    }
    follow_up.map(|(scenario, (seed, purpose))| plan.trial(scenario, seed, purpose, overrides))
}

/// `running` has the seeds of the scenario's trials that are under way.
fn next_of(
    assignment: &Assignment<'_>,
    trials: &Trials<'_>,
    running: &[u64],
) -> Option<(u64, Purpose)> {
    if trials.hopeless().is_some() {
        return None;
    }
    let untried = trials.untried(&assignment.own);
    if let Some(&seed) = untried.iter().find(|seed| !running.contains(seed)) {
        return Some((seed, Purpose::Planned));
    }
    // What follows depends on all that the scenario has shown.
    if !running.is_empty() {
        return None;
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
