//! The thread that sees each query that leaves a node, and passes, holds or answers it.
//!
//! A node has one, because a packet that leaves a queue skips the rules of other faults.

use std::collections::BTreeMap;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use nix::sys::socket::{SockProtocol, setsockopt, sockopt};

use super::forgery::{Forged, Request};
use super::message::{self, NO_ERROR, Query};
use super::rule::{Rule, Tally, Treatment};
use super::{FORGED_MARK, SPARED_MARK};
use crate::Result;
use crate::error::Context;
use crate::network::netlink::LARGEST_MESSAGE;
use crate::network::probe::raw_socket;
use crate::network::queue::{QueueSocket, Queued};
use crate::network::worker::{Shift, Worker};
use crate::waiting::lock;

/// Queries that hang beyond these are dropped, so that they never fill the kernel's queue.
const MAX_HELD: usize = 1024;

pub(super) struct Interceptor {
    shared: Arc<Shared>,
    _worker: Worker,
}

struct Shared {
    queue: QueueSocket,
    /// For IPv4 and IPv6.
    senders: [Option<UdpSocket>; 2],
    /// Each applied fault is known by the socket of its probes. It has a rule until it is lifted.
    faults: Mutex<BTreeMap<SocketAddr, Option<InForce>>>,
}

struct InForce {
    rule: Rule,
    held: Vec<u32>,
}

impl Interceptor {
    /// Binds a queue in this thread's network namespace. With no rule it passes everything.
    pub fn open() -> Result<Interceptor> {
        let shared = Arc::new(Shared {
            queue: QueueSocket::bind(true).context("cannot bind a packet queue")?,
            senders: [false, true].map(|ipv6| raw_socket(ipv6, SockProtocol::Raw).ok()),
            faults: Mutex::default(),
        });
        let theirs = shared.clone();
        let _worker = Worker::start("lookups", move |shift| theirs.serve(&shift))?;
        Ok(Interceptor { shared, _worker })
    }

    pub fn number(&self) -> u16 {
        self.shared.queue.number
    }

    pub fn add(&self, prober: SocketAddr, rule: Rule) {
        let held = Vec::new();
        lock(&self.shared.faults).insert(prober, Some(InForce { rule, held }));
    }

    pub fn tally(&self, prober: SocketAddr) -> Tally {
        let faults = lock(&self.shared.faults);
        let own = faults.get(&prober).and_then(Option::as_ref);
        own.map(|it| it.rule.tally.clone()).unwrap_or_default()
    }

    /// Takes a rule out, and lets the queries that it held go on.
    pub fn remove(&self, prober: SocketAddr) {
        let own = lock(&self.shared.faults)
            .get_mut(&prober)
            .and_then(Option::take);
        for id in own.into_iter().flat_map(|it| it.held) {
            let _ = self.shared.queue.decide(id, true);
        }
    }

    /// Once the socket is closed, its port may go to one of the node's programs.
    pub fn forget(&self, prober: SocketAddr) {
        self.remove(prober);
        lock(&self.shared.faults).remove(&prober);
    }
}

impl Shared {
    fn serve(&self, shift: &Shift) {
        /// A flood of queries must not keep the thread from seeing that it should end.
        const BATCH: usize = 1024;
        let (mut buffer, mut goes_on) = (vec![0; LARGEST_MESSAGE], true);
        // Closing the queue drops what is in it, so there is a last round.
        while goes_on {
            goes_on = shift.wait(&[self.queue.netlink.as_fd()], None);
            for _ in 0..BATCH {
                let Some(packets) = self.queue.receive(&mut buffer) else {
                    break;
                };
                for packet in packets {
                    if let Some(passes) = self.treat(&packet) {
                        let _ = self.queue.decide(packet.id, passes);
                    }
                }
            }
        }
    }

    /// Says whether the packet goes on, unless it is held.
    fn treat(&self, packet: &Queued) -> Option<bool> {
        let Some(request) = Request::read(packet.bytes) else {
            return Some(true);
        };
        let is_tcp = request.sequence.is_some();
        let queries = match is_tcp {
            true => message::queries_in_segment(request.payload),
            false => Vec::from_iter(Query::read(request.payload)),
        };
        let mut faults = lock(&self.faults);
        let is_probe = !is_tcp && faults.contains_key(&request.client);
        let mut answers = Vec::new();
        for query in &queries {
            let in_force = faults
                .iter_mut()
                .filter_map(|(prober, it)| Some((prober, it.as_mut()?)));
            // A probe is for its own fault alone, and is hit whatever its `percent`.
            let taker = in_force.into_iter().find_map(|(prober, fault)| {
                let takes = match is_probe {
                    true => *prober == request.client && fault.rule.matches(&query.name),
                    false => fault.rule.takes(query),
                };
                takes.then_some(fault)
            });
            let Some(InForce { rule, held }) = taker else {
                continue;
            };
            let answer = match &rule.treatment {
                Treatment::Fail(code) => query.answer(*code, &[]),
                Treatment::Answer(addresses) => query.answer(NO_ERROR, addresses),
                Treatment::Hang if is_probe || held.len() >= MAX_HELD => return Some(false),
                Treatment::Hang => {
                    held.push(packet.id);
                    return None;
                }
            };
            answers.extend(if is_tcp {
                message::framed(&answer)
            } else {
                answer
            });
        }
        if answers.is_empty() {
            // A probe that the end of its fault overtook need not trouble the name server.
            return Some(!is_probe);
        }
        self.send(request.reply(&answers), FORGED_MARK);
        // This one is tracked, so that NAT takes it where the connection went.
        (request.farewell().into_iter()).for_each(|reset| self.send(reset, SPARED_MARK));
        Some(false)
    }

    /// If this fails, the query has no answer, and so do the probes.
    fn send(&self, (packet, to): Forged, mark: u32) {
        if let Some(sender) = &self.senders[usize::from(to.is_ipv6())]
            && setsockopt(sender, sockopt::Mark, &mark).is_ok()
        {
            let _ = sender.send_to(&packet, (to, 0));
        }
    }
}
