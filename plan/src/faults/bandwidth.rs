//! The `bandwidth` fault.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::Throughput;
use crate::shorthand::absent;

/// Limits the traffic that reaches the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Bandwidth {
    /// The most that gets through.
    pub limit: Throughput,
    /// Only traffic to or from these ports. Absent means all.
    #[serde(default, skip_serializing_if = "absent")]
    pub ports: Vec<u16>,
    /// Only traffic with these: addresses, ranges, host names, nodes or groups. Absent means the
    /// other nodes.
    #[serde(default, skip_serializing_if = "absent")]
    pub peers: Vec<String>,
}

impl Kind for Bandwidth {
    const ENTRY: FaultEntry = FaultEntry {
        name: "bandwidth",
        does: "Limits the rate at which packets from peers arrive",
        keys: &["limit", "ports", "peers"],
        injector_evidence: "the system's packets waited for the limit",
        victim_evidence: "probes' answers were slowed to the limit",
        sample_keys: r#""limit": "1Mbit/s""#,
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
        format!("limit traffic to {nodes} to {}", self.limit)
    }

    fn peers(&self) -> &[String] {
        &self.peers
    }

    fn lint(&self, lint: &mut KeyLint) {
        lint.ports(&self.ports);
    }
}
