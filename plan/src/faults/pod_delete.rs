//! The `pod-delete` fault.

use refute_history::units::Period;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::shorthand::absent;

/// Deletes the target's pod. Its controller makes another, on any machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct PodDelete {
    /// How long the pod has to stop, rounded up to whole seconds. By default the pod's own period.
    #[serde(default, skip_serializing_if = "absent")]
    pub grace: Option<Period>,
}

impl PodDelete {
    pub(super) const FACTS: FaultFacts<'static> = FaultFacts {
        links: Links::None,
        programs: Programs::Ended,
        process: None,
        // The kubelet sends it, at a moment that Refute does not learn.
        signal: None,
        commands: Vec::new(),
        may_end_node: true,
        damages_files: false,
        excuse: Excuse::None,
        mounts_disk: false,
        strains: None,
        hits_all_by_default: false,
        is_rolling: false,
        may_be_instant: true,
        seed_picks_damage: false,
        calls: None,
        is_routine: false,
    };
}

impl Kind for PodDelete {
    const ENTRY: FaultEntry = FaultEntry {
        name: "pod-delete",
        does: "Deletes a node's pod, and follows the one that replaces it",
        keys: &["grace"],
        injector_evidence: "the API server granted the deletion",
        victim_evidence: "the pod is gone, and its processes exited",
        sample_keys: "",
    };

    fn facts(&self) -> FaultFacts<'_> {
        PodDelete::FACTS
    }

    fn describe(&self, nodes: &str) -> String {
        format!("delete the pod of {nodes}")
    }

    fn lint(&self, _: &mut KeyLint) {}
}
