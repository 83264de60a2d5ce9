//! The agent's own traffic shaper, which needs no netem and no root.
//!
//! A node has one queue, because a packet that leaves a queue skips the rules of other faults.
//! Each fault in force is a stage, and each packet passes through all of them.

mod socket;
mod stage;

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::sys::socket::SockProtocol;

pub(super) use self::socket::{QueueSocket, Queued};
use self::stage::Passage;
pub(super) use self::stage::{LONGEST_BACKLOG, Stage};
use super::netlink::LARGEST_MESSAGE;
use super::packet::Headers;
use super::probe::raw_socket;
use super::worker::{Shift, Worker};
use crate::Result;
use crate::error::Context;
use crate::waiting::lock;

/// How many packets are read before those that are due get their turn.
const BATCH: usize = 64;

pub(super) struct Queue {
    pub number: u16,
    pub whole_packets: bool,
    pipeline: Arc<Mutex<Pipeline>>,
    worker: Worker,
}

/// Names a stage that is in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StageId(u64);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub hits: u64,
    /// Packets that went on untouched, because the agent could not keep up.
    pub missed: u64,
}

impl Queue {
    /// Binds a queue in this thread's network namespace. With no stage it passes everything.
    pub fn open(whole_packets: bool) -> Result<Queue> {
        let socket = QueueSocket::bind(whole_packets).context("cannot bind a packet queue")?;
        let number = socket.number;
        let pipeline = Arc::new(Mutex::new(Pipeline::default()));
        let outlet = Outlet {
            socket,
            senders: [false, true].map(|ipv6| raw_socket(ipv6, SockProtocol::Raw).ok()),
        };
        let theirs = pipeline.clone();
        Ok(Queue {
            number,
            whole_packets,
            pipeline,
            worker: Worker::start("packets", move |shift| serve(&outlet, &theirs, &shift))?,
        })
    }

    pub fn add(&self, stage: Stage) -> StageId {
        let mut pipeline = lock(&self.pipeline);
        pipeline.stages_added += 1;
        let (id, missed_before) = (StageId(pipeline.stages_added), pipeline.missed);
        pipeline.stages.insert(id, (stage, missed_before));
        id
    }

    pub fn tally(&self, id: StageId) -> Tally {
        let pipeline = lock(&self.pipeline);
        let tally = |(stage, missed_before): &(Stage, u64)| Tally {
            hits: stage.hits,
            missed: pipeline.missed - missed_before,
        };
        pipeline.stages.get(&id).map(tally).unwrap_or_default()
    }

    /// Takes a stage out, and with it whatever wait it had put on packets that are still held.
    pub fn remove(&self, id: StageId) {
        let mut pipeline = lock(&self.pipeline);
        pipeline.stages.remove(&id);
        for ((due, order), held) in std::mem::take(&mut pipeline.held) {
            let own = held.waits.iter().filter(|(stage, _)| *stage == id);
            let own: Duration = own.map(|(_, wait)| *wait).sum();
            pipeline.held.insert((due - own, order), held);
        }
        self.worker.wake();
    }
}

#[derive(Default)]
struct Pipeline {
    stages: BTreeMap<StageId, (Stage, u64)>,
    stages_added: u64,
    /// By the time at which they are due, and then by their order of arrival.
    held: BTreeMap<(Instant, u64), Held>,
    arrivals: u64,
    last_id: u32,
    missed: u64,
}

struct Held {
    id: u32,
    /// Absent if its headers could not be read.
    passage: Option<Passage>,
    waits: Vec<(StageId, Duration)>,
}

impl Pipeline {
    fn admit(&mut self, packet: &Queued) {
        let now = Instant::now();
        self.missed += u64::from(packet.id.wrapping_sub(self.last_id).saturating_sub(1));
        self.last_id = packet.id;
        let mut waits = Vec::new();
        let passage = Headers::read(packet.bytes).map(|headers| {
            let mut passage = Passage {
                headers,
                bytes: packet.bytes.to_vec(),
                length: packet.length,
                due: now,
                dropped: false,
                altered: false,
                copies: 0,
            };
            for (&id, (stage, _)) in &mut self.stages {
                let before = passage.due;
                stage.treat(&mut passage);
                waits.push((id, passage.due - before));
            }
            passage
        });
        self.arrivals += 1;
        let due = passage.as_ref().map_or(now, |passage| passage.due);
        let id = packet.id;
        (self.held).insert((due, self.arrivals), Held { id, passage, waits });
    }

    fn take_due(&mut self) -> BTreeMap<(Instant, u64), Held> {
        let later = self.held.split_off(&(Instant::now(), u64::MAX));
        std::mem::replace(&mut self.held, later)
    }
}

struct Outlet {
    socket: QueueSocket,
    /// For IPv4 and IPv6. Without root the kernel takes no altered packet back from a queue, so
    /// altered packets and copies reach the node through its loopback device.
    senders: [Option<UdpSocket>; 2],
}

impl Outlet {
    fn release(&self, held: Held) {
        let Some(packet) = held.passage else {
            let _ = self.socket.decide(held.id, true);
            return;
        };
        let _ = (self.socket).decide(held.id, !packet.dropped && !packet.altered);
        let to = packet.headers.destination;
        // A copy for a group would go out on the network, to nodes that the fault must not touch.
        let sender = self.senders[usize::from(to.is_ipv6())].as_ref();
        let sender = sender.filter(|_| !packet.dropped && !to.is_multicast());
        for _ in 0..packet.copies + u32::from(packet.altered) {
            let _ = sender.map(|sender| sender.send_to(&packet.bytes, (to, 0)));
        }
    }
}

fn serve(outlet: &Outlet, pipeline: &Mutex<Pipeline>, shift: &Shift) {
    let mut buffer = vec![0; LARGEST_MESSAGE];
    let mut next_due: Option<Instant> = None;
    loop {
        let timeout = next_due.map(|due| due.saturating_duration_since(Instant::now()));
        let goes_on = shift.wait(&[outlet.socket.netlink.as_fd()], timeout);
        // Closing the queue drops what is in it, so the last round takes everything.
        for _ in 0..if goes_on {
            BATCH
        } else {
            socket::MAX_HELD as usize
        } {
            let Some(packets) = outlet.socket.receive(&mut buffer) else {
                break;
            };
            packets.for_each(|packet| lock(pipeline).admit(&packet));
        }
        let mut pipeline = lock(pipeline);
        let due = match goes_on {
            true => pipeline.take_due(),
            false => std::mem::take(&mut pipeline.held),
        };
        next_due = pipeline.held.first_key_value().map(|((due, _), _)| *due);
        drop(pipeline);
        due.into_values().for_each(|held| outlet.release(held));
        if !goes_on {
            return;
        }
    }
}
