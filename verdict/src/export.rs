//! One trial as a plan of its own.

use refute_history::units::Period;
use refute_plan::{Plan, Seeds, Vars};

use crate::as_run::{in_millis, steps};
use crate::{TrialRecord, regression};

/// A plan whose one scenario repeats the trial. Gives nothing if `plan` lacks its scenario.
pub fn plan_of_trial(plan: &Plan, record: &TrialRecord) -> Option<Plan> {
    let planned = plan.scenarios.iter().find(|s| record.is_of(s))?;
    let written = record.variant.as_deref().unwrap_or(planned);
    let spec = plan.trial(written, record.seed, record.purpose, &Vars::new());
    let (mut scenario, observed) = (spec.scenario, &record.seen.observations);
    scenario.faults = steps(&scenario, record);
    // The load of a `command` lasts as long as the command does, whatever `duration` says.
    let load = observed.load.filter(|_| scenario.command.is_none());
    let ends = scenario.faults.iter();
    let ends = ends.filter_map(|step| Some(Period(step.at?.0 + step.length?.0)));
    let ends = ends.chain(load.map(|load| in_millis(load.to_ts)));
    scenario.duration = Some(ends.fold(record.duration, Period::max));
    let mut alone = regression::plan(plan, &scenario, &[]);
    alone.scenarios[0].seeds = Some(Seeds::List(vec![record.seed]));
    Some(alone)
}
