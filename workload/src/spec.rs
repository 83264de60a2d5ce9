//! The load that one node's clients are asked to make.

use std::time::Duration;

use refute_history::{Model, OpType, Options};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoadSpec {
    pub model: Model,
    pub driver: String,
    pub options: Options,
    /// The indices of this node's clients.
    pub clients: Vec<u32>,
    pub total_clients: u32,
    /// Operations a second, over all nodes. Absent means as fast as the replies come.
    pub rate: Option<f64>,
    pub timeout: Duration,
    pub duration: Duration,
    pub keys: Option<u32>,
    /// Unique to the trial or soak round: letters, digits and dashes.
    pub key_prefix: String,
    /// The weight of each kind of operation. Empty means the model's usual mix.
    pub ops: Vec<(OpType, f64)>,
    /// The share of writes, from 0 to 1, that is sent again.
    pub replay: Option<f64>,
    pub tenants: Vec<String>,
    pub seed: u64,
}

impl LoadSpec {
    /// Clients are dealt over nodes and over tenants. Were the two in step, a tenant would have one
    /// node, so the tenants move on by one each time that the pattern would repeat.
    pub(crate) fn tenant_of(&self, client: u32) -> Option<&str> {
        let (client, tenants) = (client as usize, self.tenants.len());
        let nodes = match self.clients[..] {
            [first, second, ..] => second.abs_diff(first).max(1) as usize,
            _ => 1,
        };
        let period = (1..=tenants)
            .map(|n| n * nodes)
            .find(|n| n % tenants == 0)?;
        let shift = if period < nodes * tenants {
            client / period
        } else {
            0
        };
        Some(&self.tenants[(client + shift) % tenants])
    }

    /// Every tenant, or a single `None` for a load without tenants.
    pub(crate) fn each_tenant(&self) -> Vec<Option<&str>> {
        if self.tenants.is_empty() {
            return vec![None];
        }
        self.tenants.iter().map(|name| Some(&**name)).collect()
    }
}

/// A key that the load touched, and that the final reads must visit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct UsedKey(pub String);

/// Numbers that no other client draws, on any node, without the nodes talking to each other.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stripe {
    next: u64,
    stride: u64,
}

impl Stripe {
    pub fn new(spec: &LoadSpec, client: u32) -> Stripe {
        Stripe {
            next: client.into(),
            stride: spec.total_clients.max(1).into(),
        }
    }

    /// Every number that it has drawn is below this.
    pub fn end(&self) -> u64 {
        self.next
    }

    pub fn draw(&mut self) -> u64 {
        self.next += self.stride;
        self.next - self.stride
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn with_enough_clients_every_tenant_meets_every_node() {
        for (nodes, tenants) in
            (1..=6).flat_map(|nodes| (1..=6).map(move |tenants| (nodes, tenants)))
        {
            for node in 0..nodes {
                let spec = LoadSpec {
                    model: Model::Set,
                    driver: String::new(),
                    options: Options::new(),
                    clients: (node..nodes * tenants).step_by(nodes as usize).collect(),
                    total_clients: nodes * tenants,
                    rate: None,
                    timeout: Duration::ZERO,
                    duration: Duration::ZERO,
                    keys: None,
                    key_prefix: String::new(),
                    ops: Vec::new(),
                    replay: None,
                    tenants: (0..tenants).map(|tenant| tenant.to_string()).collect(),
                    seed: 1,
                };
                let met =
                    BTreeSet::from_iter(spec.clients.iter().map(|client| spec.tenant_of(*client)));
                assert_eq!(met.len(), tenants as usize, "node {node} of {nodes}");
            }
        }
    }
}
