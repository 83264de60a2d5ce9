//! Which cluster IPs stand for a fault's peers.
//!
//! The machine rewrites a call to a Service outside the caller's network namespace. Inside it, the
//! answers come from the Service's address and port, whichever pod gave them.

use std::net::SocketAddr;

use super::effect::{Selection, joined, sorted_set};
use crate::Node;

/// Each takes a rule or two.
const MAX_CLUSTER_IPS: usize = 256;

/// One port of one address of a Kubernetes Service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterIp {
    /// The Service's namespace and name.
    pub service: String,
    pub address: SocketAddr,
    /// Every pod that may answer there, ready or not, with the port that it does so from.
    pub backends: Vec<SocketAddr>,
}

/// Adds to the selection those that lead only to what it selects already. Returns notes on the
/// cluster IPs that lead to any peer.
pub(super) fn select(node: &dyn Node, selection: &mut Selection) -> Vec<String> {
    let all = match node.cluster_ips() {
        Ok(all) => all,
        Err(cause) => return vec![format!("answers through cluster IPs are not hit: {cause}")],
    };
    let (mut hit, mut shared, mut surplus) = (Vec::new(), Vec::new(), Vec::new());
    for cluster_ip in &all {
        let is_selected = |end: &SocketAddr| {
            selection.has_source(end.ip())
                && selection.has_ports(Some((end.port(), end.port())))
                // A range may hold the node's own address.
                && !node.addresses().contains(&end.ip())
        };
        let list = match cluster_ip
            .backends
            .iter()
            .filter(|it| is_selected(it))
            .count()
        {
            0 => continue,
            count if count < cluster_ip.backends.len() => &mut shared,
            _ if selection.cluster_ips.len() >= MAX_CLUSTER_IPS => &mut surplus,
            _ => {
                selection.cluster_ips.push(cluster_ip.address);
                &mut hit
            }
        };
        list.push(format!(
            "{}:{}",
            cluster_ip.service,
            cluster_ip.address.port()
        ));
    }
    let too_many = format!("not hit, as a fault takes only {MAX_CLUSTER_IPS} cluster IPs");
    let outcomes = [
        (hit, "hit too"),
        (
            shared,
            "not hit, as pods that are not peers answer there too",
        ),
        (surplus, &too_many),
    ];
    let listed = outcomes.into_iter().filter(|(list, _)| !list.is_empty());
    let note = |(list, outcome)| {
        let services = joined(sorted_set(list), ", ");
        format!("answers through {services} are {outcome}")
    };
    listed.map(note).collect()
}
