//! Peers that are not nodes, from what the plan wrote to addresses that rules and probes can use.

use std::fs;
use std::net::IpAddr;

use refute_plan::{Endpoint, Injection, Peer, Subnet};

use super::connections;
use super::dns::Resolver;
use super::effect::{Selection, joined, sorted_set};
use super::namespace::Namespace;
use crate::error::Context;
use crate::family::FaultContext;
use crate::{Error, Result};

/// How many addresses of one range are probed.
const MAX_PROBED_IN_RANGE: usize = 8;
/// The flag of a neighbour that has answered, in `/proc/net/arp`.
const COMPLETE: &str = "0x2";

pub(super) struct Resolved {
    /// Each of its peers has the addresses to probe.
    pub injection: Injection,
    pub selection: Selection,
    /// The ports of external peers with which the node has connections.
    pub ports_in_use: Vec<u16>,
    /// What each name and range stood for.
    pub notes: Vec<String>,
}

fn endpoints(injection: &Injection) -> impl Iterator<Item = Endpoint> {
    let external = injection
        .peers
        .iter()
        .filter(|it| injection.is_external(it));
    external.filter_map(|peer| peer.name.parse().ok())
}

pub(super) fn names(injection: &Injection) -> impl Iterator<Item = String> {
    endpoints(injection).filter_map(|endpoint| match endpoint {
        Endpoint::Name(name) => Some(name),
        Endpoint::Addresses(_) => None,
    })
}

/// Adds what a fault's `peers` say without any lookup.
pub(super) fn written(injection: &Injection, mut selection: Selection) -> Selection {
    for endpoint in endpoints(injection) {
        if let Endpoint::Addresses(range) = endpoint {
            match range.single() {
                Some(address) => selection.sources.push(address),
                None => selection.ranges.push(range),
            }
        }
    }
    Selection {
        sources: sorted_set(selection.sources),
        outbound: injection.fault.acts_on_sent_packets(),
        ..selection
    }
}

pub(super) fn resolve(
    site: &FaultContext,
    namespace: &Namespace,
    given: &Injection,
    ports: &[u16],
) -> Result<Resolved> {
    let (node, mut injection, mut notes) = (site.node.as_ref(), given.clone(), Vec::new());
    let mut ranges = Vec::new();
    injection.peers.clear();
    for mut peer in given.peers.iter().cloned() {
        let name = &peer.name;
        match given.is_external(&peer).then(|| name.parse()) {
            None => {}
            Some(Err(error)) => return Err(Error::new(format!("{error}"))),
            Some(Ok(Endpoint::Name(name))) => {
                let resolver = Resolver::of(node)?;
                let found = namespace.visit(|| Ok(resolver.addresses_of(&name)))?;
                let asker = node.name();
                peer.addresses =
                    found.context(format_args!("{asker} cannot resolve the peer {name}"))?;
                notes.push(format!(
                    "{name} resolved to {}",
                    joined(&peer.addresses, ", ")
                ));
            }
            Some(Ok(Endpoint::Addresses(range))) => match range.single() {
                Some(address) => peer.addresses.push(address),
                None => {
                    ranges.push(range);
                    continue;
                }
            },
        }
        injection.peers.push(peer);
    }
    let selection = written(
        given,
        Selection::new(&injection.peers, ports, &site.protected),
    );
    let mut ports_in_use = Vec::new();
    if endpoints(given).next().is_some() {
        let look = || {
            Ok((
                connections::remote_ends(&selection).unwrap_or_default(),
                neighbours(),
            ))
        };
        let (ends, neighbours) = namespace.visit(look)?;
        ports_in_use = sorted_set(ends.iter().map(|end| end.port()).collect());
        let own = node.addresses();
        let known = [ends.iter().map(|end| end.ip()).collect(), neighbours];
        for range in ranges {
            let addresses = to_probe(range, &known, &own);
            if !addresses.is_empty() {
                notes.push(format!(
                    "probes of {range} went to {}",
                    joined(&addresses, ", ")
                ));
                let name = range.to_string();
                injection.peers.push(Peer { name, addresses });
            }
        }
    }
    if let Some(range) = selection
        .ranges
        .first()
        .filter(|_| injection.peers.is_empty())
    {
        return Err(Error::new(format!(
            "{} has talked to no address in {range} of late, so there is none to probe; add one of them to `peers`",
            node.name()
        )));
    }
    Ok(Resolved {
        injection,
        selection,
        ports_in_use,
        notes,
    })
}

/// A range is never scanned. Probes go to addresses in the first of the `known` lists that has any.
fn to_probe(range: Subnet, known: &[Vec<IpAddr>], own: &[IpAddr]) -> Vec<IpAddr> {
    let fits = |address: &IpAddr| range.contains(*address) && !own.contains(address);
    let within = |list: &Vec<IpAddr>| sorted_set(list.iter().copied().filter(fits).collect());
    let found = known.iter().map(within).find(|list| !list.is_empty());
    found
        .into_iter()
        .flatten()
        .take(MAX_PROBED_IN_RANGE)
        .collect()
}

/// The hosts on this thread's own links that it has exchanged IPv4 packets with.
fn neighbours() -> Vec<IpAddr> {
    let table = fs::read_to_string("/proc/thread-self/net/arp").unwrap_or_default();
    let address = |line: &str| match Vec::from_iter(line.split_whitespace())[..] {
        [address, _, COMPLETE, ..] => address.parse().ok(),
        _ => None,
    };
    table.lines().filter_map(address).collect()
}
