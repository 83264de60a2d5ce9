//! The `reorder` fault.

use refute_history::units::{Percent, Period};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::shorthand::absent;

/// Lets some packets to the target be overtaken.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Reorder {
    /// The share of packets that is hit.
    #[serde(default, skip_serializing_if = "absent")]
    pub percent: Option<Percent>,
    /// How long the chosen packets are held back.
    #[serde(default, skip_serializing_if = "absent")]
    pub by: Option<Period>,
    /// Only traffic to or from these ports. Absent means all.
    #[serde(default, skip_serializing_if = "absent")]
    pub ports: Vec<u16>,
    /// Only traffic with these: addresses, ranges, host names, nodes or groups. Absent means the
    /// other nodes.
    #[serde(default, skip_serializing_if = "absent")]
    pub peers: Vec<String>,
}

impl Kind for Reorder {
    const ENTRY: FaultEntry = FaultEntry {
        name: "reorder",
        does: "Holds a share of the packets from peers back, so that later ones overtake them",
        keys: &["percent", "by", "ports", "peers"],
        injector_evidence: "the system's packets were overtaken",
        victim_evidence: "probes' answers came out of order",
        sample_keys: "",
    };

    fn facts(&self) -> FaultFacts<'_> {
        FaultFacts {
            links: Links::ToTargets,
            programs: Programs::KeepRunning,
            process: None,
            signal: None,
            commands: Vec::new(),
            may_end_node: false,
            damages_files: false,
            excuse: Excuse::None,
            mounts_disk: false,
            strains: None,
            hits_all_by_default: false,
            is_rolling: false,
            may_be_instant: false,
            seed_picks_damage: false,
            calls: None,
            is_routine: false,
        }
    }

    fn describe(&self, nodes: &str) -> String {
        format!("reorder packets to {nodes}")
    }

    fn peers(&self) -> &[String] {
        &self.peers
    }

    fn lint(&self, lint: &mut KeyLint) {
        lint.ports(&self.ports);
        lint.not_zero("percent", self.percent == Some(Percent(0.0)));
        lint.not_zero("by", self.by.is_some_and(|by| by.0.is_zero()));
    }
}
