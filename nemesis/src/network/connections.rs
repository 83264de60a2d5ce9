//! The TCP connections that a node already has: whom they lead to, and aborting them.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, SocketAddr};

use nix::sys::socket::SockProtocol;

use super::effect::Selection;
use super::netlink::{self, ACK, DUMP, Netlink};
use super::packet::{TCP, word};

// From `linux/sock_diag.h` and `linux/inet_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCK_DESTROY: u16 = 21;
const SOCKET_ID_LENGTH: usize = 48;
const ESTABLISHED: u32 = 1 << 1;
const LISTENING: u32 = 1 << 10;
/// FIN-WAIT-1, FIN-WAIT-2, TIME-WAIT and CLOSE-WAIT.
const CLOSING: u32 = 1 << 4 | 1 << 5 | 1 << 6 | 1 << 8;

/// A TCP socket.
struct Connection {
    family: i32,
    id: Vec<u8>,
    local: SocketAddr,
    remote: SocketAddr,
}

fn request(family: i32, kind: u16, flags: u16, states: u32, id: &[u8]) -> Vec<u8> {
    let body = [&[family as u8, TCP, 0, 0], &states.to_ne_bytes(), id].concat();
    netlink::message(kind, flags, &body)
}

fn in_states(socket: &Netlink, states: u32) -> io::Result<Vec<Connection>> {
    let mut all = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        let list = request(
            family,
            SOCK_DIAG_BY_FAMILY,
            DUMP,
            states,
            &[0; SOCKET_ID_LENGTH],
        );
        all.extend(socket.request(&list)?.iter().filter_map(|found| {
            let id = found.get(4..4 + SOCKET_ID_LENGTH)?.to_vec();
            let (local, remote) = ends(family, &id)?;
            Some(Connection {
                family,
                id,
                local,
                remote,
            })
        }));
    }
    Ok(all)
}

fn selected(socket: &Netlink, selection: &Selection, states: u32) -> io::Result<Vec<Connection>> {
    let mut all = in_states(socket, states)?;
    all.retain(|&Connection { local, remote, .. }| {
        let is_within_node = remote.ip() == local.ip() || remote.ip().is_loopback();
        !is_within_node
            && selection.has_flow(remote.ip(), Some((remote.port(), local.port())))
            && !selection.spares(remote, local)
    });
    Ok(all)
}

/// The far ends of the selected connections in this thread's network namespace, recent ones too.
pub(super) fn remote_ends(selection: &Selection) -> io::Result<Vec<SocketAddr>> {
    let socket = Netlink::open(SockProtocol::NetlinkSockDiag)?;
    let found = selected(&socket, selection, ESTABLISHED | CLOSING)?;
    Ok(found.iter().map(|it| it.remote).collect())
}

/// Aborts the selected connections in this thread's network namespace, so that idle ones are reset
/// too, and counts them.
pub(super) fn abort(selection: &Selection) -> io::Result<u64> {
    let socket = Netlink::open(SockProtocol::NetlinkSockDiag)?;
    destroy(&socket, selected(&socket, selection, ESTABLISHED)?)
}

/// Aborts those that were accepted on these ports, whoever made them.
pub(super) fn abort_accepted(ports: &[u16]) -> io::Result<u64> {
    let socket = Netlink::open(SockProtocol::NetlinkSockDiag)?;
    let mut accepted = in_states(&socket, ESTABLISHED)?;
    accepted.retain(|it| ports.contains(&it.local.port()));
    destroy(&socket, accepted)
}

pub(super) fn listening_ports() -> io::Result<BTreeSet<u16>> {
    let found = in_states(&Netlink::open(SockProtocol::NetlinkSockDiag)?, LISTENING)?;
    Ok(found.iter().map(|it| it.local.port()).collect())
}

fn destroy(socket: &Netlink, connections: Vec<Connection>) -> io::Result<u64> {
    let mut aborted = 0;
    for Connection { family, id, .. } in connections {
        match socket.request(&request(family, SOCK_DESTROY, ACK, ESTABLISHED, &id)) {
            Ok(_) => aborted += 1,
            // It may have closed since it was listed.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(aborted)
}

/// The local end and the remote one.
fn ends(family: i32, id: &[u8]) -> Option<(SocketAddr, SocketAddr)> {
    let end = |port_at: usize, address_at: usize| {
        let address = match family {
            libc::AF_INET => IpAddr::from(*id[address_at..].first_chunk::<4>()?),
            _ => IpAddr::from(*id[address_at..].first_chunk::<16>()?),
        };
        Some(SocketAddr::new(address.to_canonical(), word(id, port_at)?))
    };
    end(0, 4).zip(end(2, 20))
}
