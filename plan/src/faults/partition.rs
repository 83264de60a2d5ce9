//! The `partition` fault.

use indexmap::IndexMap;
use refute_history::named_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::shorthand::absent;

/// Cuts links between nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Partition {
    /// Which links. Absent means those between the target and the rest.
    #[serde(default, skip_serializing_if = "absent")]
    pub shape: Option<Shape>,
    /// For each node, the nodes that it cannot hear.
    #[serde(default, skip_serializing_if = "absent")]
    pub cut: Option<IndexMap<String, Vec<String>>>,
    /// Whether packets vanish (`drop`, the default) or are refused.
    #[serde(default, skip_serializing_if = "absent")]
    pub mode: Option<PartitionMode>,
    /// Only traffic to or from these ports. Absent means all.
    #[serde(default, skip_serializing_if = "absent")]
    pub ports: Vec<u16>,
    /// Only traffic with these: addresses, ranges, host names, nodes or groups. Absent means the
    /// other nodes.
    #[serde(default, skip_serializing_if = "absent")]
    pub peers: Vec<String>,
}

named_enum! {
    Shape {
        Isolate = "isolate",
        Halves = "halves",
        Ring = "ring",
        Bridge = "bridge",
        OneWay = "one-way",
    }
}

named_enum! {
    PartitionMode {
        Drop = "drop",
        Reject = "reject",
    }
}

impl Kind for Partition {
    const ENTRY: FaultEntry = FaultEntry {
        name: "partition",
        does: "Cuts nodes off from each other",
        keys: &["shape", "cut", "mode", "ports", "peers"],
        injector_evidence: "the system's packets were dropped or rejected",
        victim_evidence: "no peer that answered a probe before still does",
        sample_keys: "",
    };

    fn facts(&self) -> FaultFacts<'_> {
        FaultFacts {
            links: Links::Cut(self),
            programs: Programs::KeepRunning,
            process: None,
            signal: None,
            commands: Vec::new(),
            may_end_node: false,
            damages_files: false,
            excuse: Excuse::None,
            mounts_disk: false,
            strains: None,
            hits_all_by_default: self.shape == Some(Shape::Ring),
            is_rolling: false,
            may_be_instant: false,
            seed_picks_damage: false,
            calls: None,
            is_routine: false,
        }
    }

    fn describe(&self, nodes: &str) -> String {
        let peers = self.peers.join(", ");
        match (&self.cut, self.shape) {
            (None, Some(Shape::OneWay)) if !peers.is_empty() => {
                format!("stop {nodes} from hearing {peers}")
            }
            (None, _) if !peers.is_empty() => format!("partition {nodes} from {peers}"),
            (Some(_), _) => "cut the listed links".to_owned(),
            (None, Some(shape)) => format!("partition {nodes} ({shape})"),
            (None, None) => format!("partition {nodes} from the rest"),
        }
    }

    fn peers(&self) -> &[String] {
        &self.peers
    }

    fn lint(&self, lint: &mut KeyLint) {
        lint.ports(&self.ports);
        let takes_peers = matches!(self.shape, None | Some(Shape::Isolate | Shape::OneWay));
        if let Some(shape) = self
            .shape
            .filter(|_| !takes_peers && !self.peers.is_empty())
        {
            let message = format!("`shape: {shape}` and `peers` exclude each other");
            let hint = "remove `shape`, or write `one-way`";
            lint.error(lint.at.key("shape"), message, hint);
        }
        for key in ["shape", "target", "peers"] {
            let at = lint.at.key(key);
            if self.cut.is_some() && at.is_written {
                lint.error(
                    at.name(),
                    format!("`cut` and `{key}` exclude each other"),
                    "`cut` names every link itself",
                );
            }
        }
    }
}
