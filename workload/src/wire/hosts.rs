//! What the host names that servers announce stand for.

use std::net::IpAddr;

use super::Dialer;
use crate::Endpoint;

/// The nodes' names come first, since the agent's host does not resolve those of Compose or of pods.
pub struct Hosts {
    nodes: Vec<(String, IpAddr)>,
}

impl Hosts {
    pub fn of(endpoint: &Endpoint) -> Hosts {
        Hosts {
            nodes: endpoint.nodes.clone(),
        }
    }

    /// The address that `host` spells, or that of the node that it names, with or without a domain.
    fn known(&self, host: &str) -> Option<IpAddr> {
        let of_node = |name: &str| {
            let mut nodes = self.nodes.iter();
            let found = nodes.find(|(node, _)| node.eq_ignore_ascii_case(name));
            found.map(|(_, address)| *address)
        };
        let spelt = host.parse().ok();
        spelt.or_else(|| of_node(host).or_else(|| of_node(host.split_once('.')?.0)))
    }

    /// The way to an announced server, which is reached in the same way as `like`.
    pub fn dialer(&self, like: &Dialer, host: &str, port: u16) -> Dialer {
        match self.known(host) {
            Some(address) => like.at(host, port).via(address),
            None => like.at(host, port),
        }
    }

    /// Whether two names or addresses stand for one host.
    pub async fn are_same(&self, one: &str, other: &str) -> bool {
        let known = self.known(one);
        if one.eq_ignore_ascii_case(other) || (known.is_some() && known == self.known(other)) {
            return true;
        }
        let (ones, others) = tokio::join!(self.addresses(one), self.addresses(other));
        ones.iter().any(|address| others.contains(address))
    }

    async fn addresses(&self, host: &str) -> Vec<IpAddr> {
        let resolved = tokio::net::lookup_host((host, 0)).await;
        let resolved = resolved.into_iter().flatten().map(|found| found.ip());
        resolved.chain(self.known(host)).collect()
    }
}
