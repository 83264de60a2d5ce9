//! Finds servers beside a node that are none of its processes, and that a signal therefore misses.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;
use std::{fs, io};

use procfs_core::net::{TcpNetEntries, TcpNetEntry, TcpState};
use procfs_core::{ExplicitSystemInfo, FromReadSI};
use refute_nemesis::Node;

use crate::inside::within;

/// A table of sockets needs only the byte order.
const THIS_MACHINE: ExplicitSystemInfo = ExplicitSystemInfo {
    boot_time_secs: 0,
    ticks_per_second: 0,
    page_size: 0,
    is_little_endian: cfg!(target_endian = "little"),
};

/// The TCP ports on which such a server has had connections from any of `members`. Blocks.
///
/// Beside a node that listens itself, only one on `ready_port` is more than a sidecar.
pub fn foreign_ports(
    node: &dyn Node,
    members: &[IpAddr],
    ready_port: Option<u16>,
) -> io::Result<Vec<u16>> {
    // The table comes first, so that a socket which the node opens meanwhile is not in it.
    let sockets = within(node.net_namespace()?, tcp_sockets)?;
    let mut own = HashSet::new();
    for process in node.processes(None)? {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", process.pid()))?;
        own.extend(descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()));
    }
    let is_own = |socket: &TcpNetEntry| {
        own.contains(std::path::Path::new(&format!("socket:[{}]", socket.inode)))
    };
    let (listening, connections): (Vec<_>, Vec<_>) =
        (sockets.iter()).partition(|socket| socket.state == TcpState::Listen);
    let mut used = HashSet::new();
    for connection in connections {
        let (here, there) = (connection.local_address, connection.remote_address);
        let peer = there.ip().to_canonical();
        if peer.is_loopback() || members.contains(&peer) {
            used.insert(here.port());
        }
        // Of a closed connection, only the end that closed first remains.
        if peer.is_loopback() || here.ip() == there.ip() {
            used.insert(there.port());
        }
    }
    let (own, foreign): (Vec<_>, Vec<_>) = listening.into_iter().partition(|it| is_own(it));
    let ports = foreign.iter().map(|socket| socket.local_address.port());
    let stands_in = |port: &u16| own.is_empty() || ready_port == Some(*port);
    let ports = ports.filter(|port| used.contains(port)).filter(stands_in);
    Ok(BTreeSet::from_iter(ports).into_iter().collect())
}

/// Those of this thread's network namespace. A kernel without IPv6 lacks the second table.
fn tcp_sockets() -> Vec<TcpNetEntry> {
    let tables = ["/proc/thread-self/net/tcp", "/proc/thread-self/net/tcp6"];
    let read = |path| TcpNetEntries::from_file(path, &THIS_MACHINE).ok();
    let tables = tables.into_iter().filter_map(read);
    tables.flat_map(|table| table.0).collect()
}
