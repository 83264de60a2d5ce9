//! The `corrupt` fault.

use refute_history::units::Percent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::shorthand::absent;

/// Damages some packets that reach the target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Corrupt {
    /// The share of packets that is hit.
    pub percent: Percent,
    /// Only traffic to or from these ports. Absent means all.
    #[serde(default, skip_serializing_if = "absent")]
    pub ports: Vec<u16>,
    /// Only traffic with these: addresses, ranges, host names, nodes or groups. Absent means the
    /// other nodes.
    #[serde(default, skip_serializing_if = "absent")]
    pub peers: Vec<String>,
}

impl Kind for Corrupt {
    const ENTRY: FaultEntry = FaultEntry {
        name: "corrupt",
        does: "Flips one bit in a share of the packets from peers",
        keys: &["percent", "ports", "peers"],
        injector_evidence: "the system's packets were altered",
        victim_evidence: "probes' answers came altered",
        sample_keys: r#""percent": 10"#,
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
        format!("corrupt {} of packets to {nodes}", self.percent)
    }

    fn peers(&self) -> &[String] {
        &self.peers
    }

    fn lint(&self, lint: &mut KeyLint) {
        lint.ports(&self.ports);
        lint.not_zero("percent", self.percent.0 == 0.0);
    }
}
