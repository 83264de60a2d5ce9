//! One node's part of one fault, as it travels to that node's agent.

use std::net::IpAddr;

use refute_history::units::Period;
use serde::{Deserialize, Serialize};

use crate::FaultKind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Injection {
    pub fault: FaultKind,
    pub length: Period,
    /// For a network fault, the nodes whose packets to this node are hit. For one that acts on
    /// calls, those that its `peer` names, and for `dns` those of its `address`. An entry of a
    /// fault's `peers` that is no node has no addresses here, since the agent resolves it.
    pub peers: Vec<Peer>,
    pub seed: u64,
}

impl Injection {
    /// With this seed, a strict power loss loses all that it may.
    #[doc(hidden)]
    pub const HARSHEST_SEED: u64 = 1;

    /// Whether one of its `peers` is no node, and so has only the name that the plan wrote.
    #[doc(hidden)]
    pub fn is_external(&self, peer: &Peer) -> bool {
        peer.addresses.is_empty() && self.fault.named_peers().contains(&peer.name)
    }

    /// In a trial with the harshest seed, a strict power loss gets that in place of a derived one.
    #[doc(hidden)]
    pub fn in_trial(mut self, trial_seed: u64) -> Injection {
        let is_strict = matches!(&self.fault, FaultKind::PowerLoss(keys) if keys.is_strict());
        if is_strict && trial_seed == Injection::HARSHEST_SEED {
            self.seed = trial_seed;
        }
        self
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: String,
    pub addresses: Vec<IpAddr>,
}

/// A node of a running trial, as templates and targets see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub index: usize,
    pub group: Option<String>,
    /// Every address of the node. `node.ip` is the first, and `node.ip6` the first of IPv6.
    pub addresses: Vec<IpAddr>,
    pub dir: String,
}
