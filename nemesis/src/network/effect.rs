//! A network fault as data: which packets it selects, and what it does to them.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use refute_history::units::{Percent, Period};
use refute_plan::{FaultKind, PartitionMode, Peer, Subnet, Throughput, faults};

use crate::dispatch::Mechanism;

const DEFAULT_REORDER_SHARE: Percent = Percent(25.0);
/// Long enough for a later packet of a busy link to overtake, and short of any usual timeout.
const DEFAULT_REORDER_HOLD: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub(crate) enum NetworkFault<'a> {
    Partition(&'a faults::Partition),
    Delay(&'a faults::Delay),
    Loss(&'a faults::Loss),
    Duplicate(&'a faults::Duplicate),
    Reorder(&'a faults::Reorder),
    Corrupt(&'a faults::Corrupt),
    Bandwidth(&'a faults::Bandwidth),
    Reset(&'a faults::Reset),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    /// Done by firewall rules alone.
    Filter(Filter),
    /// Done by the agent, to which the rules hand the packets.
    Shape(Shape),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Filter {
    Drop,
    Reject,
    Reset,
    Lose(Percent),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Delay { by: Duration, jitter: Duration },
    Duplicate(Percent),
    Reorder { share: Percent, by: Duration },
    Corrupt(Percent),
    Throttle(Throughput),
}

impl Effect {
    /// The effect and the ports of a network fault.
    pub fn of(fault: &FaultKind) -> Option<(Effect, &[u16])> {
        use {Effect::Filter as F, Effect::Shape as S};
        let Mechanism::Network(fault) = Mechanism::of(fault) else {
            return None;
        };
        Some(match fault {
            NetworkFault::Partition(keys) => match keys.mode {
                Some(PartitionMode::Reject) => (F(Filter::Reject), &keys.ports),
                Some(PartitionMode::Drop) | None => (F(Filter::Drop), &keys.ports),
            },
            NetworkFault::Reset(keys) => (F(Filter::Reset), &keys.ports),
            NetworkFault::Loss(keys) => (F(Filter::Lose(keys.percent)), &keys.ports),
            NetworkFault::Delay(keys) => {
                let (by, jitter) = (keys.by.0, keys.jitter.unwrap_or_default().0);
                (S(Shape::Delay { by, jitter }), &keys.ports)
            }
            NetworkFault::Duplicate(keys) => (S(Shape::Duplicate(keys.percent)), &keys.ports),
            NetworkFault::Reorder(keys) => {
                let share = keys.percent.unwrap_or(DEFAULT_REORDER_SHARE);
                let by = keys.by.map_or(DEFAULT_REORDER_HOLD, |by| by.0);
                (S(Shape::Reorder { share, by }), &keys.ports)
            }
            NetworkFault::Corrupt(keys) => (S(Shape::Corrupt(keys.percent)), &keys.ports),
            NetworkFault::Bandwidth(keys) => (S(Shape::Throttle(keys.limit)), &keys.ports),
        })
    }

    /// Whether only a probe whose answer has a payload can show it. That is an ICMP echo, which
    /// has no port, so the rules let its answers in by name.
    pub fn needs_echo(self) -> bool {
        matches!(self, Effect::Shape(Shape::Corrupt(_) | Shape::Throttle(_)))
    }

    /// The share of the selected packets that it touches.
    pub fn share(self) -> f64 {
        match self {
            Effect::Filter(Filter::Lose(share))
            | Effect::Shape(Shape::Duplicate(share) | Shape::Corrupt(share))
            | Effect::Shape(Shape::Reorder { share, .. }) => share.fraction(),
            _ => 1.0,
        }
    }

    /// What the injector counts. Only the system's own packets are ever counted.
    pub fn counted(self) -> &'static str {
        match self {
            Effect::Filter(Filter::Drop | Filter::Lose(_)) => "packets dropped",
            Effect::Filter(Filter::Reject) => "packets rejected",
            Effect::Filter(Filter::Reset) => "resets sent",
            Effect::Shape(Shape::Delay { .. }) => "packets delayed",
            Effect::Shape(Shape::Duplicate(_)) => "packets duplicated",
            Effect::Shape(Shape::Reorder { .. }) => "packets overtaken",
            Effect::Shape(Shape::Corrupt(_)) => "packets corrupted",
            Effect::Shape(Shape::Throttle(_)) => "packets held back by the limit",
        }
    }
}

/// A verb that takes "packets" as its object.
impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Effect::Filter(Filter::Drop) => write!(f, "drop all"),
            Effect::Filter(Filter::Reject) => write!(f, "reject all"),
            Effect::Filter(Filter::Reset) => write!(f, "reset the connections of all TCP"),
            Effect::Filter(Filter::Lose(share)) => write!(f, "drop {share} of"),
            Effect::Shape(Shape::Delay { by, jitter }) if jitter.is_zero() => {
                write!(f, "hold for {} all", Period(by))
            }
            Effect::Shape(Shape::Delay { by, jitter }) => {
                write!(f, "hold for {} ± {} all", Period(by), Period(jitter))
            }
            Effect::Shape(Shape::Duplicate(share)) => write!(f, "duplicate {share} of"),
            Effect::Shape(Shape::Reorder { share, by }) => {
                write!(f, "hold for {} {share} of", Period(by))
            }
            Effect::Shape(Shape::Corrupt(share)) => write!(f, "flip one bit in {share} of"),
            Effect::Shape(Shape::Throttle(limit)) => write!(f, "limit to {limit} all"),
        }
    }
}

/// The packets that a fault hits.
#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    /// Sorted, without repeats.
    pub sources: Vec<IpAddr>,
    /// Further sources. A range may hold the node's own address, but its own traffic is spared.
    pub ranges: Vec<Subnet>,
    /// Ends of TCP and UDP flows that stand for selected ports of the sources.
    pub cluster_ips: Vec<SocketAddr>,
    /// TCP that the node sends to the sources is hit too. A datagram that is dropped on its way out
    /// fails its sender's call with EPERM, as no real network would, so those always leave.
    pub outbound: bool,
    /// TCP and UDP ports, at either end. None means every packet.
    pub ports: Vec<u16>,
    /// TCP endpoints whose connections are spared.
    pub protected: Vec<SocketAddr>,
}

impl Selection {
    pub fn new(peers: &[Peer], ports: &[u16], protected: &[SocketAddr]) -> Selection {
        let addresses = peers.iter().flat_map(|peer| &peer.addresses);
        let plain = |end: &SocketAddr| SocketAddr::new(end.ip().to_canonical(), end.port());
        Selection {
            sources: sorted_set(addresses.map(IpAddr::to_canonical).collect()),
            ports: sorted_set(ports.to_vec()),
            protected: protected.iter().map(plain).collect(),
            ..Selection::default()
        }
    }

    /// The sources and the ranges together.
    pub fn subnets(&self) -> impl Iterator<Item = Subnet> {
        let sources = self.sources.iter().copied().map(Subnet::from);
        sources.chain(self.ranges.iter().copied())
    }

    pub fn has_source(&self, address: IpAddr) -> bool {
        self.sources.binary_search(&address).is_ok()
            || self.ranges.iter().any(|range| range.contains(address))
    }

    pub fn has_ports(&self, ends: Option<(u16, u16)>) -> bool {
        let listed = |port| self.ports.binary_search(&port).is_ok();
        self.ports.is_empty() || ends.is_some_and(|(from, to)| listed(from) || listed(to))
    }

    /// Whether it selects what comes from this address, between these ports.
    pub fn has_flow(&self, source: IpAddr, ends: Option<(u16, u16)>) -> bool {
        let is_cluster_ip = |(from, _)| self.cluster_ips.contains(&SocketAddr::new(source, from));
        (self.has_source(source) && self.has_ports(ends)) || ends.is_some_and(is_cluster_ip)
    }

    /// Whether a TCP connection is a control connection, of this agent or of a peer's.
    pub fn spares(&self, remote: SocketAddr, local: SocketAddr) -> bool {
        self.protected.iter().any(|&end| {
            let is_here = end.ip() == local.ip() || is_this_host(end.ip());
            end == remote || (is_here && end.port() == local.port())
        })
    }
}

/// A coordinator that this agent knows by such an address has another for its peers' agents.
pub(super) fn is_this_host(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

pub(super) fn sorted_set<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

pub(super) fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}
