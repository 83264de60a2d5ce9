//! A start that failed in one scenario, and that another would only wait out again.

use refute_plan::{FaultKind, Plan, Scenario};

use crate::{JudgedTrial, Phase, ProblemKind};

/// Why a scenario that has had no trial should get none, if an earlier one has shown that.
pub(crate) fn reason_to_skip(
    plan: &Plan,
    scenario: &Scenario,
    done: &[JudgedTrial],
) -> Option<String> {
    // A large matrix asks this of thousands of scenarios.
    done.iter().find(|trial| trial.could_not_start())?;
    let of = |trial: &JudgedTrial| plan.scenarios.iter().find(|it| trial.is_of(it));
    let alike = done.iter().filter_map(|trial| Some((trial, of(trial)?)));
    let alike: Vec<_> = alike
        .filter(|(_, other)| same_system(plan, scenario, other))
        .collect();
    // What has started once has not been shown to fail every time.
    let ever_served = |with_clients: bool| {
        let mut trials = alike
            .iter()
            .filter(|(_, it)| !with_clients || same_clients(scenario, it));
        trials.any(|(trial, _)| match with_clients {
            true => trial.result.ops.ok > 0,
            false => reached_clients(trial) || trial.ran,
        })
    };
    let (trial, other) = alike.iter().find(|(trial, other)| {
        // An unmet need is found at once, and may be one fault's.
        let failed = trial.could_not_start() && !trial.has_problem(ProblemKind::UnmetNeed);
        let at_clients = reached_clients(trial);
        failed && (!at_clients || same_clients(scenario, other)) && !ever_served(at_clients)
    })?;
    let what = if reached_clients(trial) {
        "clients"
    } else {
        "system"
    };
    let cause = trial.result.reason.as_deref().unwrap_or_default();
    Some(format!(
        "the same {what} did not start for {}: {cause}",
        other.label()
    ))
}

fn reached_clients(trial: &JudgedTrial) -> bool {
    trial
        .result
        .phases
        .iter()
        .any(|phase| phase.name == Phase::CONNECT)
}

/// Disk faults put the nodes' folders on other file systems, which a system may not start on.
fn same_system(plan: &Plan, one: &Scenario, other: &Scenario) -> bool {
    let on_disk = |scenario: &Scenario| {
        let kinds = scenario.faults.iter().map(|fault| &fault.kind);
        let covering = kinds.filter(|kind| kind.facts().mounts_disk);
        covering
            .map(FaultKind::name)
            .collect::<std::collections::BTreeSet<_>>()
    };
    one.vars == other.vars
        && plan.system_of(one) == plan.system_of(other)
        && on_disk(one) == on_disk(other)
}

fn same_clients(one: &Scenario, other: &Scenario) -> bool {
    let workloads = one.workload.as_ref().zip(other.workload.as_ref());
    one.model == other.model
        && workloads.is_some_and(|(a, b)| {
            (&a.driver, &a.options, &a.to, &a.generator)
                == (&b.driver, &b.options, &b.to, &b.generator)
        })
}
