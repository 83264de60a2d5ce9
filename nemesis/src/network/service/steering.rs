//! The nftables table that sends a node's incoming connections to the proxy.
//!
//! TPROXY hands over a connection's first packet and changes nothing in it, so other faults still
//! see its ports. It does so only while the server listens, so a dead server still refuses.
//!
//! The server must see its real caller's address. So the proxy dials *the caller's* address from
//! the server's, and NAT swaps the two.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::Obstacle;
use crate::network::effect::joined;
use crate::network::firewall::{Place, run_nft};
use crate::network::namespace::Namespace;
use crate::{Node, Result, UnmetNeed};

/// Marks the proxy's own connections to the server, and the agent's probes and snapshots.
pub(super) const OWN: u32 = refute_history::FaultType::EXEMPT_MARK;
/// Marks those whose two addresses are to be swapped.
pub(super) const SWAPPED: u32 = OWN + 1;

/// The ports of the proxy's listeners on the loopback addresses.
#[derive(Clone, Copy)]
pub(super) struct ListenerPorts {
    pub ipv4: u16,
    pub ipv6: Option<u16>,
}

const EXAMPLE: ListenerPorts = ListenerPorts {
    ipv4: 1,
    ipv6: Some(1),
};

fn script(label: &str, ports: &[u16], listeners: ListenerPorts) -> String {
    let (ports, ipv4) = (joined(ports, ", "), listeners.ipv4);
    // `socket` matches only if there is one, which for a first packet is the server's listener.
    let steer = format!(
        "type filter hook prerouting priority 0; tcp dport {{ {ports} }} \
         tcp flags & (syn | ack) == syn meta mark != {{ {OWN:#x}, {SWAPPED:#x} }} \
         fib daddr type local socket transparent <= 1 goto divert"
    );
    let mut divert = format!("meta l4proto 6 tproxy ip to 127.0.0.1:{ipv4} accept");
    let mut to_server = "type nat hook output priority -110".to_owned();
    let mut from_caller = "type nat hook postrouting priority 90".to_owned();
    let mut swap = |version: &str, ip: &str| {
        let own = format!("; meta mark {SWAPPED:#x} meta nfproto {version}");
        to_server += &format!("{own} dnat {ip} to {ip} saddr");
        from_caller += &format!("{own} snat {ip} to ct original {ip} daddr");
    };
    swap("ipv4", "ip");
    if let Some(port) = listeners.ipv6 {
        divert += &format!("; meta l4proto 6 tproxy ip6 to [::1]:{port} accept");
        swap("ipv6", "ip6");
    }
    let chains = [
        ("divert", divert),
        ("steer", steer),
        ("to_server", to_server),
        ("from_caller", from_caller),
    ];
    let chains = chains.map(|(name, rules)| format!("  chain {name} {{ {rules}; }}\n"));
    format!("table inet {label} {{\n{}}}\n", chains.concat())
}

/// Installs it in this thread's network namespace.
pub(super) fn install(label: &str, ports: &[u16], listeners: ListenerPorts) -> Result<()> {
    run_nft(&["-f", "-"], &script(label, ports, listeners), Place::Here)
}

pub(super) fn listing(ports: &[u16]) -> Vec<String> {
    let script = script("refute_ID", ports, EXAMPLE).replace(":1 ", ":PORT ");
    script.lines().map(str::to_owned).collect()
}

/// A kernel that took the rules once takes them again, and asking costs a program's start.
static IS_KNOWN_GOOD: AtomicBool = AtomicBool::new(false);

fn check(place: Place) -> Result<()> {
    if !IS_KNOWN_GOOD.load(Relaxed) {
        let only_ipv4 = ListenerPorts {
            ipv6: None,
            ..EXAMPLE
        };
        let script = script("refute_check", &[1], only_ipv4);
        run_nft(&["--check", "-f", "-"], &script, place)?;
        IS_KNOWN_GOOD.store(true, Relaxed);
    }
    Ok(())
}

pub(super) fn unmet_need(attached: bool, node: Option<&dyn Node>) -> Option<UnmetNeed> {
    let as_root = "run the agent as root, with CAP_SYS_ADMIN and CAP_NET_ADMIN";
    let checked = match node {
        None if attached && !nix::unistd::geteuid().is_root() => {
            let what = "root, to enter the network of a node that Refute did not start";
            return Some(UnmetNeed::new(what, "run it with sudo"));
        }
        None => check(Place::Scratch),
        Some(node) => {
            match Namespace::of(node).and_then(|it| it.visit(|| Ok(check(Place::Here)))) {
                Ok(checked) => checked,
                Err(cause) => {
                    let what = format!("control of the network of {} ({cause})", node.name());
                    return Some(UnmetNeed::new(what, as_root));
                }
            }
        }
    };
    let cause = checked.err()?;
    let remedy = match cause.obstacle() {
        Some(Obstacle::NotInstalled) => "install the package nftables",
        Some(Obstacle::NoNamespace) => {
            "allow user namespaces (`refute doctor` says how), or run as root"
        }
        Some(Obstacle::PermissionDenied) => as_root,
        None => {
            "load the kernel's modules with \
             `sudo modprobe -a nft_tproxy nft_socket nft_fib_inet nft_ct nft_nat nft_chain_nat`"
        }
    };
    let what = format!("nftables with TPROXY and NAT ({cause})");
    Some(UnmetNeed::new(what, remedy))
}
