//! A name server beside the bridge. It knows what the hosts file would, and forwards nothing.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::layout::BridgePort;
use crate::{Layout, addresses};

// The numbers of RFC 1035.
const PORT: u16 = 53;
const HEADER: usize = 12;
const A: u16 = 1;
const PTR: u16 = 12;
const NO_SUCH_NAME: u8 = 3;

/// Each TCP connection has a thread, and an idle one is closed after this.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 256;

/// Each name's one record: its type and its data.
struct Zone(HashMap<String, (u16, Vec<u8>)>);

/// Serves until this process ends. This thread must be in the hub's namespace.
pub fn start(layout: &Layout) -> io::Result<()> {
    let place = (BridgePort::HUB.addresses()[0], PORT);
    let (socket, listener) = (UdpSocket::bind(place)?, TcpListener::bind(place)?);
    let (for_udp, zone) = (Zone::of(layout), Arc::new(Zone::of(layout)));
    thread::Builder::new().spawn(move || {
        let mut buffer = [0; 4096];
        loop {
            if let Ok((length, asker)) = socket.recv_from(&mut buffer)
                && let Some(answer) = for_udp.answer(&buffer[..length])
            {
                let _ = socket.send_to(&answer, asker);
            }
        }
    })?;
    thread::Builder::new().spawn(move || {
        let has_room = |_: &TcpStream| Arc::strong_count(&zone) <= MAX_CONNECTIONS;
        for stream in listener.incoming().flatten().filter(has_room) {
            let zone = zone.clone();
            let _ = thread::Builder::new().spawn(move || zone.converse(stream));
        }
    })?;
    Ok(())
}

impl Zone {
    fn of(layout: &Layout) -> Zone {
        let mut records = HashMap::new();
        for (index, node) in layout.nodes.iter().enumerate() {
            let IpAddr::V4(address) = addresses(index)[0] else {
                continue;
            };
            let [a, b, c, d] = address.octets();
            records.insert(node.name.to_ascii_lowercase(), (A, vec![a, b, c, d]));
            let labels = node.name.split('.').chain([""]);
            let name = labels.flat_map(|it| [&[it.len() as u8], it.as_bytes()].concat());
            let reverse = format!("{d}.{c}.{b}.{a}.in-addr.arpa");
            records.insert(reverse, (PTR, name.collect()));
        }
        Zone(records)
    }

    fn converse(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_read_timeout(Some(IDLE_TIMEOUT))?;
        stream.set_write_timeout(Some(IDLE_TIMEOUT))?;
        stream.set_nodelay(true)?;
        loop {
            let mut length = [0; 2];
            stream.read_exact(&mut length)?;
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            stream.read_exact(&mut query)?;
            let answer = self.answer(&query).ok_or(io::ErrorKind::InvalidData)?;
            stream.write_all(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat())?;
        }
    }

    fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let (mut labels, mut at) = (Vec::new(), HEADER);
        while let length @ 1.. = usize::from(*query.get(at)?) {
            labels.push(String::from_utf8_lossy(query.get(at + 1..at + 1 + length)?));
            at += 1 + length;
        }
        let (question, is_query) = (query.get(HEADER..at + 5)?, query[2] & 0x80 == 0);
        let asked = u16::from_be_bytes([query[at + 1], query[at + 2]]);
        let known = self.0.get(&labels.join(".").to_ascii_lowercase());
        let record = known.filter(|(kind, _)| *kind == asked);
        // An answer with authority, from a server that offers recursion.
        let flags = [
            0x84 | query[2] & 1,
            0x80 | known.map_or(NO_SUCH_NAME, |_| 0),
        ];
        let counts = [0, 1, 0, record.is_some().into(), 0, 0, 0, 0];
        let mut answer = [&query[..2], &flags, &counts, question].concat();
        if let Some((kind, data)) = record {
            // The question's name and class, with no time to live, so that nothing caches it.
            let fields = [0xc00c, *kind, 1, 0, 0, data.len() as u16];
            answer.extend(fields.into_iter().flat_map(u16::to_be_bytes));
            answer.extend(data);
        }
        is_query.then_some(answer)
    }
}
