//! A dry run in words: short, or with every seed, node and change.

use std::collections::HashSet;

use refute_plan::label;

use super::{Change, Injection, Trial};

/// A fault with `every` repeats itself, and the first few injections show how.
const MAX_INJECTIONS: usize = 6;
const MAX_NAMES: usize = 8;

const NOTHING_STARTED: &str = "This was a dry run: nothing was started or changed.";

pub fn in_full(trials: &[Trial]) -> String {
    let (mut lines, mut shown) = (Vec::new(), None);
    for trial in trials {
        let (scenario, seed) = (label(&trial.scenario, &trial.cell), trial.seed);
        lines.push(format!(
            "{scenario}, seed {seed}: {} of load",
            trial.duration
        ));
        lines.extend(setting(trial));
        lines.extend(judging(trial));
        if !trial.commands.is_empty() && shown == Some(&trial.commands) {
            lines.push("  (the same commands as above)".to_owned());
        } else {
            lines.extend(trial.commands.iter().map(command));
        }
        shown = Some(&trial.commands);
        lines.extend(trial.other_commands.iter().map(command));
        for fault in &trial.faults {
            lines.push(injection(fault));
            let changes = fault.changes.iter();
            lines.extend(changes.map(|it| format!("    {}: {}", it.place, it.change)));
        }
        lines.push(String::new());
    }
    lines.push(NOTHING_STARTED.to_owned());
    lines.join("\n")
}

/// Each scenario under its first seed. Every command of the plan shows, once.
pub fn in_short(trials: &[Trial]) -> String {
    let (mut lines, mut told) = (Vec::new(), HashSet::new());
    for same in
        trials.chunk_by(|one, other| one.scenario == other.scenario && one.cell == other.cell)
    {
        let first = &same[0];
        let seeds = match same {
            [only] => format!("seed {}", only.seed),
            _ => format!("seed {} and {} more", first.seed, same.len() - 1),
        };
        let (scenario, load) = (label(&first.scenario, &first.cell), first.duration);
        lines.push(format!("{scenario}, {seeds}: {load} of load"));
        lines.extend(setting(first).filter(|line| told.insert(line.clone())));
        lines.extend(judging(first));
        lines.extend(distinct_commands(first).filter(|line| told.insert(line.clone())));
        lines.extend(first.faults.iter().take(MAX_INJECTIONS).map(injection));
        if let Some(rest @ 1..) = first.faults.len().checked_sub(MAX_INJECTIONS) {
            lines.push(format!("  and {rest} more injections"));
        }
        lines.push(String::new());
    }
    lines.push(format!(
        "Each command is shown once. `--verbose` has every seed and node, and each fault's exact changes.\n{NOTHING_STARTED}"
    ));
    lines.join("\n")
}

fn distinct_commands(trial: &Trial) -> impl Iterator<Item = String> {
    let all = || trial.commands.iter().chain(&trial.other_commands);
    let mut origins = HashSet::new();
    let firsts = all().filter(move |it| origins.insert(&it.origin));
    firsts.map(
        move |first| match all().filter(|it| it.origin == first.origin).count() {
            1 => command(first),
            alike => format!(
                "  {} (and {} more): {}",
                first.place,
                alike - 1,
                first.change.trim_end()
            ),
        },
    )
}

/// What the preview assumes, and the nodes. Scenarios mostly share these lines.
fn setting(trial: &Trial) -> impl Iterator<Item = String> {
    let assumed = trial.assumptions.iter().map(|text| format!("  ({text})"));
    let groups = trial.groups.iter().map(|(names, user)| {
        let mut line = format!(
            "  nodes: {}",
            names[..names.len().min(MAX_NAMES)].join(", ")
        );
        if let Some(rest @ 1..) = names.len().checked_sub(MAX_NAMES) {
            line += &format!(" and {rest} more");
        }
        line.extend(user.iter().map(|user| format!(", as the user {user}")));
        line
    });
    assumed.chain(groups)
}

fn judging(trial: &Trial) -> impl Iterator<Item = String> {
    let unmet = trial.unmet_needs.iter();
    let lists = [
        ("checkers", &trial.checkers),
        ("tolerates", &trial.tolerates),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    (unmet.map(|need| format!("  cannot run: {need}")))
        .chain(lists.map(|(key, names)| format!("  {key}: {}", names.join(", "))))
}

fn command(Change { place, change, .. }: &Change) -> String {
    format!("  {place}: {}", change.trim_end())
}

fn injection(fault: &Injection) -> String {
    let (timing, fault_type) = (&fault.timing, fault.fault_type);
    format!("  {timing}, {fault_type}: {}", fault.description)
}
