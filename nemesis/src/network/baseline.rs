//! What probes showed before a fault, without which their fate during it would prove nothing.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use refute_plan::{Peer, Throughput};

use super::effect::{Effect, Filter};
use super::probe::{Path, Probe, Prober};

/// Where TCP probes go when the fault names no port: `discard`. An open or a closed one will do.
const ANY_PORT: u16 = 9;
/// More ports than this are rare, and a sample of them shows that the rule works.
const MAX_PROBED_PORTS: usize = 8;
/// How long a peer that has never answered may take. Arming a fault waits this long for a dead one.
const FIRST_CONTACT: Duration = Duration::from_secs(1);
/// The same for a peer that answered earlier, and that another fault may have cut off since.
const LATER_CONTACT: Duration = Duration::from_millis(100);
const RESEND: Duration = Duration::from_millis(50);
/// How long other paths may lag once every peer has answered on one.
const STRAGGLERS: Duration = Duration::from_millis(10);
pub(super) const SMALL_ECHO: usize = 16;

/// The best that a node's probes have done in this trial. Faults overlap and follow each other
/// closely, so the moment of arming is not always a healthy one.
#[derive(Debug, Default)]
pub(super) struct Memory {
    pub round_trips: HashMap<Path, Duration>,
    /// The fastest burst, in bytes a second.
    pub rate: f64,
}

/// The ports of the probes whose answers the fault would hit, with `None` for an echo. A peer's
/// firewall may pass only the ports that are `in_use`.
pub(super) fn ways(effect: Effect, ports: &[u16], in_use: &[u16]) -> Vec<Option<u16>> {
    let tcp = [&ANY_PORT].into_iter().chain(in_use).copied().map(Some);
    let tcp = tcp.take(MAX_PROBED_PORTS);
    match effect {
        _ if effect.needs_echo() => vec![None],
        _ if !ports.is_empty() => {
            (ports.iter().copied().map(Some).take(MAX_PROBED_PORTS)).collect()
        }
        Effect::Filter(Filter::Reset) => tcp.collect(),
        _ => tcp.chain([None]).collect(),
    }
}

pub(super) fn paths_to(peer: &Peer, ways: &[Option<u16>]) -> Vec<Path> {
    let addresses = peer.addresses.iter().map(|address| address.to_canonical());
    let paths = addresses.flat_map(|address| ways.iter().map(move |&port| Path { address, port }));
    paths.collect()
}

/// Probes every path of every peer, and gives the best round trip of each that answered.
pub(super) fn contact(
    prober: &Prober,
    peers: &[Vec<Path>],
    known: bool,
) -> HashMap<Path, Duration> {
    let start = prober.probes().len();
    let best = |probes: &[Probe]| {
        let mut best = HashMap::new();
        for probe in &probes[start..] {
            if let Some(time) = probe.round_trip {
                let least = best.entry(probe.path).or_insert(time);
                *least = time.min(*least);
            }
        }
        best
    };
    let every_peer = |probes: &[Probe]| {
        let best = best(probes);
        (peers.iter()).all(|paths| paths.iter().any(|path| best.contains_key(path)))
    };
    let send_all = || (peers.iter().flatten()).for_each(|&path| prober.send(path, SMALL_ECHO));
    let deadline = Instant::now() + if known { LATER_CONTACT } else { FIRST_CONTACT };
    send_all();
    while !prober.wait(RESEND, every_peer) && Instant::now() < deadline {
        send_all();
    }
    // The first round trip includes finding the neighbour, so the second is the one to compare with.
    let second = prober.probes().len();
    send_all();
    prober.wait(STRAGGLERS, |probes| all_answered(&probes[second..]));
    best(&prober.probes())
}

pub(super) fn all_answered(probes: &[Probe]) -> bool {
    probes.iter().all(|probe| probe.answers > 0)
}

/// Echoes sent all at once, enough to occupy a limited link for a time that can be measured.
#[derive(Clone, Copy, Debug)]
pub(super) struct Burst {
    path: Path,
    count: usize,
    size: usize,
}

impl Burst {
    const SECONDS: f64 = 0.04;
    const COUNTS: (f64, f64) = (2.0, 64.0);
    /// Fits any link that can carry IPv6.
    const UNFRAGMENTED: f64 = 1200.0;
    /// IPv4 joins fragments before the rules see them. IPv6 does not.
    const LARGEST_IPV4: f64 = 60_000.0;

    pub fn filling(limit: Throughput, path: Path) -> Burst {
        let bytes = limit.0 as f64 * Burst::SECONDS;
        let count = (bytes / Burst::UNFRAGMENTED).ceil();
        let count = count.clamp(Burst::COUNTS.0, Burst::COUNTS.1);
        let largest = match path.address.is_ipv4() {
            true => Burst::LARGEST_IPV4,
            false => Burst::UNFRAGMENTED,
        };
        Burst {
            path,
            count: count as usize,
            size: (bytes / count).clamp(SMALL_ECHO as f64, largest) as usize,
        }
    }

    /// Gives the place of its first probe.
    pub fn send(self, prober: &Prober) -> usize {
        let start = prober.probes().len();
        (0..self.count).for_each(|_| prober.send(self.path, self.size));
        start
    }

    /// The bytes a second at which the answers to these probes came, if any did.
    pub fn rate(self, probes: &[Probe]) -> Option<f64> {
        let probes = &probes[..self.count.min(probes.len())];
        let arrivals = (probes.iter()).filter_map(|probe| Some(probe.sent + probe.round_trip?));
        let time = arrivals.clone().max()? - probes.first()?.sent;
        let headers = if self.path.address.is_ipv4() { 28 } else { 48 };
        Some((arrivals.count() * (self.size + headers)) as f64 / time.as_secs_f64())
    }

    /// Sends it, and waits for the answers.
    pub fn measure(self, prober: &Prober) -> f64 {
        let start = self.send(prober);
        prober.wait(LATER_CONTACT, |probes| all_answered(&probes[start..]));
        self.rate(&prober.probes()[start..]).unwrap_or_default()
    }
}
