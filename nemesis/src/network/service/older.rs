//! Resets the connections that an attached node accepted before there was a proxy.

use std::io;

use nix::sys::socket::SockProtocol;

use crate::network::netlink::{self, ACK, DUMP, Netlink};
use crate::network::packet::{TCP, word};

// From `linux/sock_diag.h` and `linux/inet_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const SOCK_DESTROY: u16 = 21;
const SOCKET_ID_LENGTH: usize = 48;
const ESTABLISHED: u32 = 1 << 1;

/// Aborts those on these ports of this thread's network namespace, whoever made them.
pub(super) fn reset(ports: &[u16]) -> io::Result<()> {
    let socket = Netlink::open(SockProtocol::NetlinkSockDiag)?;
    for family in [libc::AF_INET, libc::AF_INET6] {
        let request = |kind, flags, id: &[u8]| {
            let body = [&[family as u8, TCP, 0, 0], &ESTABLISHED.to_ne_bytes(), id].concat();
            socket.request(&netlink::message(kind, flags, &body))
        };
        let found = request(SOCK_DIAG_BY_FAMILY, DUMP, &[0; SOCKET_ID_LENGTH])?;
        let ids = found
            .iter()
            .filter_map(|it| it.get(4..4 + SOCKET_ID_LENGTH));
        for id in ids.filter(|id| word(id, 0).is_some_and(|local| ports.contains(&local))) {
            match request(SOCK_DESTROY, ACK, id) {
                // It may have closed since it was listed.
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}
