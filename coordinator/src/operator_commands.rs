//! Which of a plan's commands run on the operator's machine.

use refute_history::CheckerName;
use refute_plan::{Place, TrialSpec};

use crate::trial::moved_commands;

/// Every command of a trial that runs on the operator's machine, as the plan has it.
pub fn operator_commands(spec: &TrialSpec) -> Vec<String> {
    let system = &spec.system;
    let has_no_nodes = system
        .groups
        .iter()
        .all(|g| g.nodes.is_empty() && g.select.is_none());
    let abort_if = spec.scenario.abort_command();
    let movable = [
        (&abort_if, Place::Node),
        (&system.init, Place::Operator),
        (&spec.scenario.command, Place::Node),
    ];
    let moved = movable.into_iter().filter_map(|(step, usual)| {
        let is_here = |step: &&refute_plan::Step| step.place_or(usual) == Place::Operator;
        step.as_ref().filter(|step| has_no_nodes || is_here(step))
    });
    let steps = system.up.iter().chain(&system.down).chain(moved);
    let mut commands: Vec<String> = steps.map(|step| step.command().to_owned()).collect();
    commands.extend(moved_commands(spec));
    for options in spec.scenario.uses_of(CheckerName::Command) {
        let own = ["run", "canary"].map(|key| options.get(key)?.as_str());
        commands.extend(own.into_iter().flatten().map(str::to_owned));
    }
    commands.extend(spec.scenario.model_programs());
    commands
}
