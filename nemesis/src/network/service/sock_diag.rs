//! The TCP sockets of this thread's network namespace, by their own ports.

use std::collections::BTreeSet;
use std::io;

use nix::sys::socket::SockProtocol;

use crate::network::netlink::{self, ACK, DUMP, Netlink};
use crate::network::packet::{TCP, word};

// From `linux/sock_diag.h` and `linux/inet_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCK_DESTROY: u16 = 21;
const SOCKET_ID_LENGTH: usize = 48;
const ESTABLISHED: u32 = 1 << 1;
const LISTENING: u32 = 1 << 10;

fn request(kind: u16, flags: u16, family: i32, states: u32, id: &[u8]) -> Vec<u8> {
    let body = [&[family as u8, TCP, 0, 0], &states.to_ne_bytes(), id].concat();
    netlink::message(kind, flags, &body)
}

/// The port, the family and the id of each socket in these states.
fn list(socket: &Netlink, states: u32) -> io::Result<Vec<(u16, i32, Vec<u8>)>> {
    let (mut all, any) = (Vec::new(), [0; SOCKET_ID_LENGTH]);
    for family in [libc::AF_INET, libc::AF_INET6] {
        let found = socket.request(&request(SOCK_DIAG_BY_FAMILY, DUMP, family, states, &any))?;
        let ids = found
            .iter()
            .filter_map(|it| it.get(4..4 + SOCKET_ID_LENGTH));
        all.extend(ids.filter_map(|id| Some((word(id, 0)?, family, id.to_vec()))));
    }
    Ok(all)
}

pub(super) fn listening_ports() -> io::Result<BTreeSet<u16>> {
    let found = list(&Netlink::open(SockProtocol::NetlinkSockDiag)?, LISTENING)?;
    Ok(found.into_iter().map(|(port, ..)| port).collect())
}

/// Resets the connections that were accepted on these ports, whoever made them.
pub(super) fn reset_accepted(ports: &[u16]) -> io::Result<()> {
    let socket = Netlink::open(SockProtocol::NetlinkSockDiag)?;
    let found = list(&socket, ESTABLISHED)?.into_iter();
    for (_, family, id) in found.filter(|(port, ..)| ports.contains(port)) {
        match socket.request(&request(SOCK_DESTROY, ACK, family, ESTABLISHED, &id)) {
            // It may have closed since it was listed.
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(())
}
