//! The shell commands that Refute suggests, such as the one that runs a trial again.

use refute_plan::Vars;
use serde_json::Value;

use crate::RunRecord;

pub(crate) fn reproduce(run: &RunRecord, scenario: &str, seed: u64) -> String {
    let flags = format!("{} --seed {seed} --tier smoke", flag("scenario", scenario));
    run_command(run, &run.provenance.plan_path, &flags, &run.overrides)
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
        let mut setting = quote(&match value {
            Value::String(text) => format!("{name}={text}"),
            other => format!("{name}={other}"),
        });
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
