//! Heals what agents that have ended left in their journals.

use std::fs;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use refute_lab::Lab;
use refute_nemesis::{Healed, heal_journal, journal_folder};

use crate::stages;

/// The argument with which the binary must call [`heal_and_print`].
pub const HEAL_COMMAND: &str = "__heal";

/// Heals a journal in the place that it was written for.
pub fn heal(state: &Path) -> Result<Vec<Healed>, String> {
    let resolved = state.canonicalize().unwrap_or_default();
    match resolved.parent().is_some_and(refute_lab::is_scratch) {
        true => heal_in_a_new_lab(&resolved),
        false => heal_here(state),
    }
}

fn heal_here(state: &Path) -> Result<Vec<Healed>, String> {
    heal_journal(state).map_err(|cause| cause.to_string())
}

/// A lab's undos name its own processes and networks, and a script among them may signal by name
/// or flush a firewall. New namespaces keep all of that off this machine, and need no root.
fn heal_in_a_new_lab(state: &Path) -> Result<Vec<Healed>, String> {
    let lab = Lab::start_empty()?;
    let enter = lab.enter();
    let healer = Command::new(&enter[0])
        .args(&enter[1..])
        .arg(stages::binary())
        .arg(HEAL_COMMAND)
        .arg(state)
        // Ctrl-C must not cut a heal short.
        .process_group(0)
        .output();
    let output = healer.map_err(|cause| format!("cannot start the heal: {cause}"))?;
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let status = output.status;
        Err(format!("the heal ended with {status} {}", complaint.trim()))
    })
}

/// The part of [`heal`] that runs inside the new lab.
pub fn heal_and_print(state: &Path) -> ExitCode {
    let report = serde_json::to_string(&heal_here(state)).unwrap_or_default();
    let _ = writeln!(std::io::stdout(), "{report}");
    ExitCode::SUCCESS
}

/// Heals whatever the journal still holds. Returns what is left even so, with what to do.
pub fn heal_leftovers(state: &Path) -> Vec<String> {
    if !fs::read_dir(journal_folder(state)).is_ok_and(|mut entries| entries.next().is_some()) {
        return Vec::new();
    }
    let left = match heal(state) {
        Ok(healed) => {
            let unhealed = healed.iter().filter(|entry| entry.error.is_some());
            unhealed.map(ToString::to_string).collect()
        }
        Err(cause) => vec![format!("NOT healed: the faults in a journal: {cause}")],
    };
    let with_remedy = |what| format!("{what}; try `refute heal --state {}`", state.display());
    left.into_iter().map(with_remedy).collect()
}
