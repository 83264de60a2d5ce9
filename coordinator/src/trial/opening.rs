//! What a node's agent is told of a trial before it takes the node on.

use std::collections::BTreeMap;

use refute_history::units::Period;
use refute_plan::{FaultKind, Place, Step, TrialSpec};
use refute_proto::{Opening, PlanDir};
use refute_verdict::Awaited;

use super::placement::Placement;
use crate::TrialPlace;

/// `all` are the trial, and then one for each other scenario that will share its system.
pub(super) fn opening(
    index: usize,
    placement: &Placement<'_>,
    all: &[&TrialSpec],
    place: &TrialPlace,
    plan_dir: PlanDir,
    env: BTreeMap<String, String>,
) -> Opening {
    let (node, group) = (placement.node.as_str(), placement.group.name.as_deref());
    let mut faults: Vec<(FaultKind, Period)> = Vec::new();
    let mut longest_hold = None;
    let steps = all.iter().flat_map(|spec| {
        (spec.schedule.iter()).map(|step| (&spec.scenario.faults[step.fault], step.length))
    });
    for (fault, length) in steps {
        let triggers = fault.triggers().map(|(_, trigger)| trigger);
        let here = triggers.filter(|trigger| fault.may_watch(trigger, node, group));
        longest_hold = longest_hold.max(here.filter_map(|trigger| trigger.hold).max());
        match faults.iter_mut().find(|(kind, _)| *kind == fault.kind) {
            // A node that a fault cannot hit need not be prepared for it, nor allow it.
            _ if !fault.may_hit(node, group) => {}
            Some((_, longest)) => *longest = length.max(*longest),
            None => faults.push((fault.kind.clone(), length)),
        }
    }
    let mut calls = Vec::from_iter(all.iter().flat_map(|spec| spec.watched_calls(node, group)));
    calls.sort();
    calls.dedup();
    let on_node = |step: &Option<Step>, usual| {
        step.as_ref()
            .is_some_and(|step| step.place_or(usual) == Place::Node)
    };
    let runs_commands = |spec: &&TrialSpec| {
        on_node(&spec.scenario.command, Place::Node) || on_node(&spec.system.init, Place::Operator)
    };
    let probes = |spec: &&TrialSpec| on_node(&spec.scenario.abort_command(), Place::Node);
    let spec = all[0];
    Opening {
        node: node.to_owned(),
        group: placement.group.clone(),
        faults,
        calls,
        longest_hold,
        workload: spec.scenario.workload.clone(),
        runs_commands: index == 0 && all.iter().any(runs_commands) || all.iter().any(probes),
        collects_assertions: (all.iter()).any(|spec| Awaited::of(&spec.scenario).needs_assertions),
        plan_dir,
        trial_id: place.id.clone(),
        seed: spec.seed,
        vars: spec.vars.clone(),
        env,
        replacement: None,
    }
}
