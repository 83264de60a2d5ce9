//! Packets that answer a query in its name server's place.

use std::net::{IpAddr, SocketAddr};

use crate::network::packet::{Headers, TCP, UDP, checksum};

const FIN: u8 = 0x01;
const RST: u8 = 0x04;
const PSH: u8 = 0x08;
const ACK: u8 = 0x10;
const HOP_LIMIT: u8 = 64;

/// A packet on its way to a name server.
pub(super) struct Request<'a> {
    pub client: SocketAddr,
    server: SocketAddr,
    /// For TCP, its sequence number and the one that it acknowledges.
    pub sequence: Option<(u32, u32)>,
    pub payload: &'a [u8],
}

/// A whole IP packet, and where it goes.
pub(super) type Forged = (Vec<u8>, IpAddr);

impl Request<'_> {
    pub fn read(packet: &[u8]) -> Option<Request<'_>> {
        let headers = Headers::read(packet)?;
        let ((from, to), transport) = headers.ports(packet).zip(headers.transport)?;
        let number = |at| {
            Some(u32::from_be_bytes(
                *packet.get(transport + at..)?.first_chunk()?,
            ))
        };
        Some(Request {
            client: (headers.source, from).into(),
            server: (headers.destination, to).into(),
            sequence: number(4).zip(number(8)).filter(|_| headers.protocol == TCP),
            payload: packet.get(headers.payload(packet)?)?,
        })
    }

    pub fn reply(&self, payload: &[u8]) -> Forged {
        let Some((sent, received)) = self.sequence else {
            let length = (8 + payload.len() as u16).to_be_bytes();
            return packet(
                self.server,
                self.client,
                UDP,
                &[&length, &[0; 2], payload].concat(),
            );
        };
        // The real server knows nothing of these bytes, so the connection cannot go on.
        let sent = sent.wrapping_add(self.payload.len() as u32);
        packet(
            self.server,
            self.client,
            TCP,
            &segment(received, sent, FIN | PSH | ACK, payload),
        )
    }

    /// For TCP, what tells the server that the connection is over.
    pub fn farewell(&self) -> Option<Forged> {
        let (sent, received) = self.sequence?;
        Some(packet(
            self.client,
            self.server,
            TCP,
            &segment(sent, received, RST | ACK, &[]),
        ))
    }
}

/// A TCP segment from after its ports.
fn segment(sequence: u32, acknowledged: u32, flags: u8, payload: &[u8]) -> Vec<u8> {
    let numbers = [sequence.to_be_bytes(), acknowledged.to_be_bytes()].concat();
    [
        &numbers[..],
        &[5 << 4, flags, 0xff, 0xff, 0, 0, 0, 0],
        payload,
    ]
    .concat()
}

/// `rest` follows the ports, and has room for the checksum.
fn packet(from: SocketAddr, to: SocketAddr, protocol: u8, rest: &[u8]) -> Forged {
    let octets = |end: SocketAddr| match end.ip() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let addresses = [octets(from), octets(to)].concat();
    let mut body = [&from.port().to_be_bytes(), &to.port().to_be_bytes(), rest].concat();
    let [high, low] = (body.len() as u16).to_be_bytes();
    let sum = match checksum(&[&addresses[..], &[0, protocol, high, low], &body].concat()) {
        0 => 0xffff,
        sum => sum,
    };
    let field = if protocol == TCP { 16 } else { 6 };
    body[field..field + 2].copy_from_slice(&sum.to_be_bytes());
    // The kernel fills in IPv4's length, id and checksum.
    let start: &[u8] = match to.is_ipv4() {
        true => &[0x45, 0, 0, 0, 0, 0, 0, 0, HOP_LIMIT, protocol, 0, 0],
        false => &[0x60, 0, 0, 0, high, low, protocol, HOP_LIMIT],
    };
    ([start, &addresses, &body].concat(), to.ip())
}
