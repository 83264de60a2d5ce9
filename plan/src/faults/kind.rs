//! What the file of each kind of fault must say.

use serde::Serialize;

use super::facts::FaultFacts;
use super::key_lint::KeyLint;
use crate::{FaultKind, Trigger};

/// The keys of one kind of fault. No fact has a default, so a kind cannot leave one out.
pub(super) trait Kind {
    const ENTRY: FaultEntry;

    fn facts(&self) -> FaultFacts<'_>;

    /// What it does to `nodes`, as a command: `kill n2`.
    fn describe(&self, nodes: &str) -> String;

    /// Checks its own keys. The process and the commands that its facts name are checked for it.
    fn lint(&self, lint: &mut KeyLint);

    /// Its `peers`, which only network faults have. They are checked for it.
    fn peers(&self) -> &[String] {
        &[]
    }

    /// Takes keys that the plan left out from the fault's `when`. Most kinds share none with it.
    fn complete_from(&mut self, _when: &mut Trigger) {}
}

/// A kind of fault, as `refute list faults` and `refute doctor` show it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FaultEntry {
    /// Its `type` in a plan.
    pub name: &'static str,
    pub does: &'static str,
    /// Its own keys, beyond those that every fault has.
    pub keys: &'static [&'static str],
    pub injector_evidence: &'static str,
    pub victim_evidence: &'static str,
    /// The keys that it cannot do without, as the inside of a JSON object.
    #[serde(skip)]
    pub(super) sample_keys: &'static str,
}

impl FaultEntry {
    /// A typical fault of this type.
    pub fn sample(&self) -> FaultKind {
        let (name, keys) = (self.name, self.sample_keys);
        let comma = if keys.is_empty() { "" } else { "," };
        serde_json::from_str(&format!(r#"{{"type": "{name}"{comma}{keys}}}"#))
            .expect("a test reads every sample")
    }
}

/// `redis on n2`, or just the nodes for a fault that names no process.
pub(super) fn process_on(process: Option<&str>, nodes: &str) -> String {
    match process {
        Some(process) => format!("{process} on {nodes}"),
        None => nodes.to_owned(),
    }
}
