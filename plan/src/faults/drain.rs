//! The `drain` fault.

use refute_history::units::Period;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PodDelete;
use super::facts::FaultFacts;
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::shorthand::absent;

/// Cordons the target's machine and evicts the target's pod. It uncordons the machine afterwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Drain {
    /// How long the pod has to stop, rounded up to whole seconds. By default the pod's own period.
    #[serde(default, skip_serializing_if = "absent")]
    pub grace: Option<Period>,
}

impl Kind for Drain {
    const ENTRY: FaultEntry = FaultEntry {
        name: "drain",
        does: "Cordons a node's machine and evicts its pod, and uncordons when the fault ends",
        keys: &["grace"],
        injector_evidence: "the machine was cordoned, and the eviction was granted",
        victim_evidence: "the pod is gone, and its processes exited",
        sample_keys: "",
    };

    fn facts(&self) -> FaultFacts<'_> {
        FaultFacts {
            may_be_instant: false,
            ..PodDelete::FACTS
        }
    }

    fn describe(&self, nodes: &str) -> String {
        format!("drain {nodes} from its machine")
    }

    fn lint(&self, _: &mut KeyLint) {}
}
