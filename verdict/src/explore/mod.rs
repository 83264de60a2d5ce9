//! A search: what it remembers of its trials, how it groups what they show, and its verdict.

mod cause;
mod ledger;
mod summary;
mod verdict;

use refute_checker::{Entry, find};
use refute_history::Need;
use refute_plan::{CheckerUse, FaultKind, Plan, Scenario};

pub use self::cause::Cause;
pub use self::ledger::{ExplorationLedger, ScenarioLedger};
pub use self::verdict::judge_exploration;
use crate::Selection;
use crate::scenario::expects_failure;

/// The scenarios that a search takes on, as it runs them.
///
/// One that is expected to fail has nothing to find, unless it is named or there is no other.
pub fn explored_scenarios(plan: &Plan, selection: &Selection) -> Vec<Scenario> {
    let named = &selection.scenarios;
    let all_fail = plan.scenarios.iter().all(expects_failure);
    let taken = plan.scenarios.iter().filter(|it| match named.is_empty() {
        true => all_fail || !expects_failure(it),
        false => named.contains(&it.name),
    });
    let taken = taken.filter(|it| !needs_its_own_faults(plan, it));
    taken.cloned().map(for_any_schedule).collect()
}

fn is_bound_to_faults(entry: &Entry) -> bool {
    entry.is_threshold || entry.needs.contains(&Need::SignalWithGrace)
}

/// Whether only checkers that a search does not run could refute its claim.
fn needs_its_own_faults(plan: &Plan, scenario: &Scenario) -> bool {
    let claim = plan.claims.iter().find(|it| it.id == scenario.falsifies);
    let checkers = scenario.checker_options();
    let all = || checkers.iter().filter_map(|(name, _)| find(name));
    let tests_it = |it: &Entry| claim.is_some_and(|claim| it.categories.contains(&claim.category));
    all().any(is_bound_to_faults) && !all().any(|it| !is_bound_to_faults(it) && tests_it(it))
}

/// A threshold is set for the plan's own faults. Missing it under others says nothing.
fn for_any_schedule(mut scenario: Scenario) -> Scenario {
    let fits_any = |name: &String| !find(name).is_some_and(is_bound_to_faults);
    scenario.checkers.retain_mut(|used| match used {
        CheckerUse::Name(name) => fits_any(name),
        CheckerUse::WithOptions(named) => {
            named.retain(|name, _| fits_any(name));
            !named.is_empty()
        }
    });
    Scenario {
        expect: None,
        seeds: None,
        ..scenario
    }
}

/// A fault's type, with the two crash models told apart.
pub fn fault_label(kind: &FaultKind) -> &'static str {
    match kind {
        FaultKind::PowerLoss(keys) if keys.is_strict() => "power-loss (strict)",
        other => other.name(),
    }
}

/// The type of the faults that have this [`fault_label`].
fn type_of_label(label: &str) -> &str {
    label.split_once(' ').map_or(label, |(name, _)| name)
}
