//! What one fault does to each packet in the queue. Nothing here touches the kernel.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::units::Percent;

use crate::network::effect::{Effect, Selection, Shape};
use crate::network::packet::{Headers, ICMP, ICMPV6, IGMP, TCP};
use crate::network::probe::{PROBE_PORT, is_echo_answer};

/// A limited link drops what would wait longer, as a router with a full buffer does.
pub(in crate::network) const LONGEST_BACKLOG: Duration = Duration::from_millis(250);
/// A limit that held no packet back for this long made no difference to the system.
const NOTICEABLE: Duration = Duration::from_millis(1);

/// A packet on its way through the stages.
pub(super) struct Passage {
    pub headers: Headers,
    pub bytes: Vec<u8>,
    pub length: usize,
    /// When it goes on to the node.
    pub due: Instant,
    pub dropped: bool,
    pub altered: bool,
    pub copies: u32,
}

impl Passage {
    fn is_echo_answer(&self) -> bool {
        let start = self.headers.transport.and_then(|at| self.bytes.get(at..));
        match (self.headers.protocol, start) {
            (protocol @ (ICMP | ICMPV6), Some([kind, code, ..])) => {
                is_echo_answer(protocol == ICMPV6, *kind, *code)
            }
            _ => false,
        }
    }

    fn is_the_systems(&self) -> bool {
        let ports = self.headers.ports(&self.bytes);
        let is_probe = matches!((self.headers.protocol, ports), (TCP, Some((_, PROBE_PORT))));
        !is_probe && !matches!(self.headers.protocol, ICMP | ICMPV6 | IGMP)
    }
}

pub(in crate::network) struct Stage {
    shape: Shape,
    selection: Selection,
    random: ChaCha8Rng,
    /// How many of the system's own packets felt it.
    pub(super) hits: u64,
    /// For a delay, when each source's last packet is due, so that jitter keeps their order.
    last_due: HashMap<IpAddr, Instant>,
    /// For reordering, when each source's held packets are due, until one overtakes them.
    held: HashMap<IpAddr, VecDeque<Instant>>,
    /// For a limit, when the link is free, and when it would be if there were no probes.
    free: Instant,
    free_without_probes: Instant,
}

impl Stage {
    pub fn new(shape: Shape, selection: Selection, seed: u64) -> Stage {
        Stage {
            shape,
            selection,
            random: ChaCha8Rng::seed_from_u64(seed),
            hits: 0,
            last_due: HashMap::new(),
            held: HashMap::new(),
            free: Instant::now(),
            free_without_probes: Instant::now(),
        }
    }

    /// The queue also holds what other faults' rules selected.
    fn selects(&self, packet: &Passage) -> bool {
        let (source, ports) = (packet.headers.source, packet.headers.ports(&packet.bytes));
        let is_own_echo = || Effect::Shape(self.shape).needs_echo() && packet.is_echo_answer();
        self.selection.has_flow(source, ports)
            || (self.selection.has_source(source) && is_own_echo())
    }

    fn draws(&mut self, share: Percent) -> bool {
        self.random.random::<f64>() < share.fraction()
    }

    pub(super) fn treat(&mut self, packet: &mut Passage) {
        if packet.dropped || !self.selects(packet) {
            return;
        }
        let counts = packet.is_the_systems();
        let felt = match self.shape {
            Shape::Delay { by, jitter } => self.delay(packet, by, jitter).into(),
            Shape::Duplicate(share) => {
                let chosen = self.draws(share);
                packet.copies += u32::from(chosen);
                chosen.into()
            }
            Shape::Reorder { share, by } => self.reorder(packet, share, by, counts),
            Shape::Corrupt(share) => self.corrupt(packet, share).is_some().into(),
            Shape::Throttle(limit) => self.throttle(packet, limit.0, counts).into(),
        };
        self.hits += if counts { felt } else { 0 };
    }

    fn delay(&mut self, packet: &mut Passage, by: Duration, jitter: Duration) -> bool {
        let arrived = packet.due;
        let drawn = (by + jitter.mul_f64(2.0 * self.random.random::<f64>())).saturating_sub(jitter);
        packet.due += drawn;
        if !jitter.is_zero() {
            let last = self.last_due.entry(packet.headers.source);
            let last = last.or_insert(packet.due);
            packet.due = packet.due.max(*last);
            *last = packet.due;
        }
        packet.due > arrived
    }

    /// Gives the number of the system's packets that this one overtakes.
    fn reorder(&mut self, packet: &mut Passage, share: Percent, by: Duration, counts: bool) -> u64 {
        let (arrived, chosen) = (packet.due, self.draws(share));
        if chosen {
            packet.due += by;
        }
        if !counts {
            return 0;
        }
        let held = self.held.entry(packet.headers.source).or_default();
        while held.front().is_some_and(|&due| due <= arrived) {
            held.pop_front();
        }
        if chosen {
            held.push_back(packet.due);
            return 0;
        }
        std::mem::take(held).len() as u64
    }

    fn corrupt(&mut self, packet: &mut Passage, share: Percent) -> Option<()> {
        // Other ICMP quotes the headers of packets, and no application reads that.
        let has_data = packet.is_the_systems() || packet.is_echo_answer();
        let payload = packet.headers.payload(&packet.bytes).filter(|_| has_data)?;
        self.draws(share).then_some(())?;
        let (byte, bit) = (
            self.random.random_range(payload),
            self.random.random_range(0..8),
        );
        packet.headers.flip(&mut packet.bytes, byte, bit)?;
        packet.altered = true;
        Some(())
    }

    fn throttle(&mut self, packet: &mut Passage, bytes_a_second: u64, counts: bool) -> bool {
        let arrived = packet.due;
        let crossing = Duration::from_secs_f64(packet.length as f64 / bytes_a_second.max(1) as f64);
        let waits_alone = self.free_without_probes.max(arrived) + crossing - arrived;
        packet.dropped = self.free > arrived + LONGEST_BACKLOG;
        if !packet.dropped {
            self.free = self.free.max(arrived) + crossing;
            packet.due = self.free;
            if counts {
                self.free_without_probes = arrived + waits_alone;
            }
        }
        waits_alone >= NOTICEABLE
    }
}
