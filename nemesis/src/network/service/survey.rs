//! Counts the calls that other nodes make to this one, from copies of their packets.
//!
//! It needs no proxy and no list of ports, and it cannot disturb a connection.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_history::{Interval, Nanos};
use refute_plan::{Member, ServiceCall, ServicePoint};
use socket2::{Domain, SockFilter, Socket, Type};

use super::turns::HTTP2_PREFACE;
use crate::error::Context;
use crate::network::connections::listening_ports;
use crate::network::namespace::Namespace;
use crate::network::packet::{Headers, TCP};
use crate::network::worker::Worker;
use crate::waiting::lock;
use crate::{Node, Result};

/// Room for the headers of a packet, and for a request's first line.
const CAPTURED_BYTES: usize = 640;
/// Packets are read in batches, so that a busy link does not wake the agent for each.
const BATCH_TIME: Duration = Duration::from_millis(5);

/// Paths that never repeat must not fill the memory.
const MAX_CALLS: usize = 500;
/// More paths than this that differ in only one segment are taken to have an id there.
const MAX_SIBLINGS: usize = 8;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

/// It counts until it is ended or dropped.
pub struct ServiceSurvey {
    counts: Arc<Mutex<Counts>>,
    worker: Worker,
}

impl ServiceSurvey {
    /// Looks only at what `callers` send. `redact` takes secrets out of a path.
    pub fn start(
        node: &dyn Node,
        callers: Vec<Member>,
        redact: impl Fn(&str) -> String + Send + 'static,
    ) -> Result<ServiceSurvey> {
        let (socket, ports) = Namespace::of(node)?.visit(|| {
            let socket = capture().context("cannot open a packet socket")?;
            Ok((socket, listening_ports()?))
        })?;
        let counts = Arc::new(Mutex::new(Counts {
            node: node.name().to_owned(),
            callers,
            ports,
            calls: BTreeMap::new(),
        }));
        let shared = counts.clone();
        let worker = Worker::start("survey", move |shift| {
            let mut packet = [0; CAPTURED_BYTES];
            while shift.wait(&[socket.as_fd()], None) && shift.wait(&[], Some(BATCH_TIME)) {
                let (now, mut counts) = (crate::lifecycle::now(), lock(&shared));
                // A flood must not keep the survey from ending.
                for _ in 0..10_000 {
                    let Ok(length) = (&socket).read(&mut packet) else {
                        break;
                    };
                    counts.add(&packet[..length], now, &redact);
                }
            }
        })?;
        Ok(ServiceSurvey { counts, worker })
    }

    /// The commonest first. Times are those of `CLOCK_MONOTONIC`.
    pub fn end(self) -> Vec<ServicePoint> {
        drop(self.worker);
        lock(&self.counts).points()
    }
}

/// Gets the start of each IP packet that arrives for this namespace from outside it.
fn capture() -> std::io::Result<Socket> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, SKF_AD_OFF};
    let step = |code: u32, yes, no, value: u32| SockFilter::new(code as u16, yes, no, value);
    let load = |field: i32| step(BPF_LD | BPF_ABS, 0, 0, (SKF_AD_OFF + field) as u32);
    let compare = |value: u32, yes, no| step(BPF_JMP | BPF_JEQ, yes, no, value);
    let every_protocol = i32::from((libc::ETH_P_ALL as u16).to_be());
    let socket = Socket::new(Domain::PACKET, Type::DGRAM, Some(every_protocol.into()))?;
    socket.attach_filter(&[
        load(libc::SKF_AD_PKTTYPE),
        compare(libc::PACKET_HOST.into(), 0, 3),
        load(libc::SKF_AD_HATYPE),
        compare(libc::ARPHRD_LOOPBACK.into(), 1, 0),
        step(BPF_RET, 0, 0, CAPTURED_BYTES as u32),
        step(BPF_RET, 0, 0, 0),
    ])?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

struct Counts {
    node: String,
    callers: Vec<Member>,
    /// Those on which the node serves.
    ports: BTreeSet<u16>,
    calls: BTreeMap<ServiceCall, (u64, Interval)>,
}

impl Counts {
    fn add(&mut self, packet: &[u8], now: Nanos, redact: &impl Fn(&str) -> String) -> Option<()> {
        let headers = Headers::read(packet).filter(|it| it.protocol == TCP)?;
        let (from, (_, port)) = (self.caller_at(headers.source)?, headers.ports(packet)?);
        if packet.get(headers.transport? + 13)? & (SYN | ACK) == SYN {
            self.ports.insert(port);
        }
        let payload = &packet[headers.payload(packet)?];
        // A short frame is padded with zeros, and a keep-alive may carry one.
        if !self.ports.contains(&port) || payload.iter().all(|byte| *byte == 0) {
            return None;
        }
        let (method, path) = match request_line(payload) {
            Some((method, path)) => (Some(method), Some(ServiceCall::folded(&redact(path)))),
            // gRPC always posts. Its path is compressed with all that the connection has carried.
            None => (begins_http2_request(payload).then_some("POST"), None),
        };
        let call = ServiceCall {
            from,
            port,
            method: method.map(str::to_owned),
            path,
        };
        let seen = Interval {
            from_ts: now,
            to_ts: now,
        };
        if self.calls.len() < MAX_CALLS || self.calls.contains_key(&call) {
            self.count(call, (1, seen));
        }
        Some(())
    }

    fn count(&mut self, call: ServiceCall, (count, seen): (u64, Interval)) {
        let known = self.calls.entry(call).or_insert((0, seen));
        known.0 += count;
        known.1.from_ts = known.1.from_ts.min(seen.from_ts);
        known.1.to_ts = known.1.to_ts.max(seen.to_ts);
    }

    fn caller_at(&self, address: IpAddr) -> Option<String> {
        let mut callers = self.callers.iter();
        let caller = callers.find(|caller| caller.addresses.contains(&address))?;
        Some(caller.name.clone())
    }

    /// Gives one pattern to many paths that differ in one segment, as those with a user's name do.
    fn fold_siblings(&mut self) {
        let mut families: BTreeMap<ServiceCall, Vec<ServiceCall>> = BTreeMap::new();
        for call in self.calls.keys() {
            let segments = Vec::from_iter(call.path.iter().flat_map(|path| path.split('/')));
            for place in 2..segments.len() {
                let mut pattern = segments.clone();
                pattern[place] = "*";
                let family = ServiceCall {
                    path: Some(pattern.join("/")),
                    ..call.clone()
                };
                families.entry(family).or_default().push(call.clone());
            }
        }
        families.retain(|_, members| members.len() > MAX_SIBLINGS);
        for (family, members) in families {
            let counted = Vec::from_iter(members.iter().filter_map(|it| self.calls.remove(it)));
            (counted.into_iter()).for_each(|it| self.count(family.clone(), it));
        }
    }

    fn points(&mut self) -> Vec<ServicePoint> {
        self.fold_siblings();
        // On a port that speaks HTTP, the other packets are the rest of its requests.
        let detail = |call: &ServiceCall| (call.path.is_some(), call.method.is_some());
        let is_rest = |call: &ServiceCall| {
            let mut others = self.calls.keys();
            others.any(|it| {
                (&it.from, it.port) == (&call.from, call.port) && detail(it) > detail(call)
            })
        };
        let calls = self.calls.iter().filter(|(call, _)| !is_rest(call));
        let mut points = Vec::from_iter(calls.map(|(call, &(count, seen))| ServicePoint {
            node: self.node.clone(),
            call: call.clone(),
            count,
            seen,
        }));
        points.sort_by_key(|point| u64::MAX - point.count);
        points
    }
}

/// The method and the path, if the bytes begin as an HTTP/1 request does.
fn request_line(bytes: &[u8]) -> Option<(&str, &str)> {
    let line = str::from_utf8(bytes.split(|byte| *byte == b'\r').next()?).ok()?;
    let mut words = line.split(' ');
    let (method, target) = (words.next()?, words.next()?);
    let is_cut_short = line.len() == bytes.len() && line.len() > CAPTURED_BYTES / 2;
    let is_http = (words.next()).map_or(is_cut_short, |version| version.starts_with("HTTP/1."));
    let is_method =
        (3..20).contains(&method.len()) && method.bytes().all(|c| c.is_ascii_uppercase());
    let path = ServiceCall::path_of(target);
    (is_http && is_method && path.starts_with('/')).then_some((method, path))
}

/// Whether the bytes are HTTP/2's preface, or whole frames up to one that opens a stream.
fn begins_http2_request(mut bytes: &[u8]) -> bool {
    const HEADERS: u8 = 1;
    const END_HEADERS: u8 = 0x04;
    if bytes.starts_with(HTTP2_PREFACE) {
        return true;
    }
    while let [0, high, low, kind @ ..=9, flags, 0, _, _, stream, rest @ ..] = bytes {
        if *kind == HEADERS {
            return flags & !0x21 == END_HEADERS && stream % 2 == 1;
        }
        let length = usize::from(u16::from_be_bytes([*high, *low]));
        bytes = rest.get(length..).unwrap_or_default();
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_an_http_request_is_one() {
        let long = format!("GET /a?{}", "x".repeat(500));
        for (bytes, line) in [
            ("POST /a/7?b HTTP/1.1\r\nHost", Some(("POST", "/a/7"))),
            (&long, Some(("GET", "/a"))),
            ("GET /key\r\n", None),
            ("PUB /subject 5\r\n", None),
            ("PRI * HTTP/2.0\r\n", None),
        ] {
            assert_eq!(request_line(bytes.as_bytes()), line, "{bytes}");
        }
        let (update, headers) = (
            [0, 0, 4, 8, 0, 0, 0, 0, 0, 0, 0, 1, 0],
            [0, 0, 9, 1, 4, 0, 0, 0, 3],
        );
        assert!(begins_http2_request(&[&update[..], &headers].concat()));
        assert!(!begins_http2_request(&update));
        assert!(!begins_http2_request(b"\0\0\0\x11\0\x03\0\0user\0me\0\0"));
    }
}
