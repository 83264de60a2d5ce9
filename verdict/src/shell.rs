//! The shell commands that Refute suggests, such as the one that runs a trial again.

use refute_plan::{Cell, Scenario, Vars, value_text};

use crate::RunRecord;

pub(crate) fn reproduce(run: &RunRecord, scenario: &Scenario, seed: u64) -> String {
    let flags = format!(
        "{} --seed {seed} --tier smoke",
        flag("scenario", &scenario.name)
    );
    let overrides = in_cell(&run.overrides, &scenario.cell);
    run_command(run, &run.provenance.plan_path, &flags, &overrides)
}

/// The variables that narrow a run with `overrides` to one cell.
pub fn in_cell(overrides: &Vars, cell: &Cell) -> Vars {
    overrides.clone().into_iter().chain(cell.clone()).collect()
}

pub(crate) fn run_command(run: &RunRecord, plan: &str, flags: &str, overrides: &Vars) -> String {
    let sets = sets(overrides, &run.redacted);
    format!("refute run {}{flags}{sets}", path(plan))
}

/// A path as one word, which is not taken for a flag.
pub fn path(path: &str) -> String {
    match path.starts_with('-') {
        true => quote(&format!("./{path}")),
        false => quote(path),
    }
}

/// ` --NAME VALUE`. Joined by `=`, a value that starts with a dash is not taken for a flag.
pub fn flag(name: &str, value: &str) -> String {
    let joint = if value.starts_with('-') { '=' } else { ' ' };
    format!(" --{name}{joint}{}", quote(value))
}

/// A ` --set` for each variable. The shell puts the `redacted` secrets back in.
pub fn sets(overrides: &Vars, redacted: &[String]) -> String {
    let each = overrides.iter().map(|(name, value)| {
        let mut setting = quote(&format!("{name}={}", value_text(value)));
        for variable in redacted {
            setting = setting.replace(&format!("${{{variable}}}"), &format!("'\"${variable}\"'"));
        }
        format!(" --set {setting}")
    });
    each.collect()
}

pub fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./=:,+@%".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
