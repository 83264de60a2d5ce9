//! A table of the fault's own, switched on by set elements that expire with the lease.
//!
//! `nft` compiles the rules beforehand. Switching them on, renewing, counting and removing are one
//! netlink request each, which takes microseconds.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use nix::sys::socket::SockProtocol;
use refute_plan::Subnet;

use super::program::{self, Place, Waiting};
use super::{Action, Rules, Ruleset};
use crate::error::Context;
use crate::network::effect::{Filter, is_this_host, joined};
use crate::network::netlink::{
    self, ACK, CREATE, DUMP, Netlink, attribute, nested, text_attribute,
};
use crate::network::probe::{ECHO_CODE, PROBE_PORT};
use crate::{Error, Result};

/// The set that holds both IP versions while the fault is in force, and is otherwise empty.
const GATE: &str = "live";
/// Loss is drawn in millionths.
const LOTS: f64 = 1e6;

// Attribute numbers of `linux/netfilter/nf_tables.h`.
const TABLE_NAME: u16 = 1;
const CHAIN_NAME: u16 = 3;
const ELEMENTS_SET: u16 = 2;
const ELEMENTS_LIST: u16 = 3;
const LIST_ITEM: u16 = 1;
const ELEMENT_KEY: u16 = 1;
const ELEMENT_TIMEOUT: u16 = 4;
const DATA_VALUE: u16 = 1;
const OBJECT_NAME: u16 = 2;
const OBJECT_TYPE: u16 = 3;
const OBJECT_DATA: u16 = 4;
const COUNTER: u32 = 1;
const COUNTER_PACKETS: u16 = 2;

fn script(ruleset: &Ruleset) -> Result<String> {
    let Action::Filter(filter) = ruleset.action else {
        return Err(Error::new("only the iptables back end queues packets"));
    };
    let peers = |name: &str, kind: &str, is_kind: fn(&&IpAddr) -> bool| {
        let addresses = joined(ruleset.selection.sources.iter().filter(is_kind), ", ");
        match addresses.is_empty() {
            true => format!("  set {name} {{ type {kind}; }}\n"),
            false => format!("  set {name} {{ type {kind}; elements = {{ {addresses} }}; }}\n"),
        }
    };
    let chain =
        |name: &str, rules: Vec<String>| format!("  chain {name} {{ {}; }}\n", rules.join("; "));
    let selection = ruleset.selection;
    let entry = |hook: &str, (end, port): (&str, &str), spared: Vec<String>| {
        let listed = [("ip", "@peers4".to_owned()), ("ip6", "@peers6".to_owned())];
        let family = |range: &Subnet| if range.first().is_ipv4() { "ip" } else { "ip6" };
        let ranges = selection
            .ranges
            .iter()
            .map(|it| (family(it), it.to_string()));
        let select = |(ip, peers)| format!("{ip} {end} {peers} meta nfproto @{GATE} goto select");
        let mut rules = vec![format!(
            "type filter hook {hook} priority -10; policy accept"
        )];
        rules.extend(spared.into_iter().map(|it| format!("{it} return")));
        rules.extend(listed.into_iter().chain(ranges).map(select));
        rules.extend(selection.cluster_ips.iter().map(|at| {
            let (ip, address, number) = (family(&at.ip().into()), at.ip(), at.port());
            let flow = format!("{ip} {end} {address} meta l4proto {{ 6, 17 }} th {port} {number}");
            format!("{flow} meta nfproto @{GATE} goto hit")
        }));
        chain(hook, rules)
    };
    let own = (!selection.ranges.is_empty()).then(|| "iif lo".to_owned());
    let mut entries = entry("input", ("saddr", "sport"), Vec::from_iter(own));
    if selection.outbound {
        // The node's own traffic, all but TCP, and its answers to other nodes' probes.
        let spared = vec![
            "oif lo".to_owned(),
            "meta l4proto != 6".to_owned(),
            format!("tcp dport {PROBE_PORT}"),
        ];
        entries += &entry("output", ("daddr", "dport"), spared);
    }
    let tally = vec![
        "meta l4proto { 1, 2, 58 } return".to_owned(),
        format!("tcp dport {PROBE_PORT} return"),
        "counter name hits".to_owned(),
    ];
    Ok([
        format!("table inet {} {{\n", ruleset.label),
        format!("  set {GATE} {{ type nf_proto; flags timeout; }}\n"),
        peers("peers4", "ipv4_addr", |address| address.is_ipv4()),
        peers("peers6", "ipv6_addr", |address| address.is_ipv6()),
        "  counter hits { }\n".to_owned(),
        chain("tally", tally),
        chain("hit", hit(filter)),
        chain("select", select(ruleset)),
        entries,
        "}\n".to_owned(),
    ]
    .concat())
}

fn select(ruleset: &Ruleset) -> Vec<String> {
    let mut rules = vec![
        format!("tcp sport {PROBE_PORT} return"),
        format!("icmp type echo-request icmp code {ECHO_CODE} return"),
        format!("icmpv6 type echo-request icmpv6 code {ECHO_CODE} return"),
        "icmpv6 type 133-137 return".to_owned(),
    ];
    for end in &ruleset.selection.protected {
        let (address, port) = (end.ip(), end.port());
        let ip = if address.is_ipv4() { "ip" } else { "ip6" };
        rules.push(format!("{ip} saddr {address} tcp sport {port} return"));
        rules.push(match is_this_host(address) {
            true => format!("tcp dport {port} return"),
            false => format!("{ip} daddr {address} tcp dport {port} return"),
        });
        if is_this_host(address) && ruleset.selection.outbound {
            rules.push(format!("tcp sport {port} return"));
        }
    }
    let ports = joined(&ruleset.selection.ports, ", ");
    let at = |end| format!("meta l4proto {{ 6, 17 }} th {end} {{ {ports} }} goto hit");
    match ports.is_empty() {
        true => rules.push("goto hit".to_owned()),
        false => rules.extend([at("sport"), at("dport")]),
    }
    rules
}

fn hit(filter: Filter) -> Vec<String> {
    // Where both ends reject, each must hear the other's refusal.
    let resets = format!("tcp flags & rst == rst tcp dport != {PROBE_PORT} return");
    let (resets, reset) = (resets.as_str(), "meta l4proto 6 reject with tcp reset");
    let draw;
    let rules: &[&str] = match filter {
        Filter::Lose(share) if share.fraction() < 1.0 => {
            let losing = (share.fraction() * LOTS).floor();
            draw = format!("numgen random mod {LOTS} >= {losing} return");
            &[&draw, "jump tally", "drop"]
        }
        Filter::Drop | Filter::Lose(_) => &["jump tally", "drop"],
        Filter::Reject => &[
            resets,
            "icmp type destination-unreachable return",
            "icmpv6 type destination-unreachable return",
            // The kernel rations refusals, and probes must not use them up.
            "meta l4proto { 1, 58 } drop",
            "jump tally",
            reset,
            "reject",
        ],
        Filter::Reset => &["meta l4proto != 6 return", resets, "jump tally", reset],
    };
    rules.iter().map(|&rule| rule.to_owned()).collect()
}

pub(super) fn check(ruleset: &Ruleset, place: Place) -> Result<()> {
    let script = script(ruleset)?;
    let nft = Waiting::start("nft", &["--check", "-f", "-"], place)?;
    nft.feed(&script).finish().map(drop)
}

pub(super) fn listing(ruleset: &Ruleset) -> Vec<String> {
    let script = script(ruleset).unwrap_or_else(|error| error.to_string());
    script.lines().map(str::to_owned).collect()
}

pub(super) struct Table {
    name: String,
    lease: Duration,
    socket: Netlink,
    renewed: Instant,
}

impl Table {
    pub fn install(ruleset: &Ruleset, lease: Duration) -> Result<Table> {
        program::run("nft", &["-f", "-"], &script(ruleset)?)?;
        Ok(Table {
            name: ruleset.label.to_owned(),
            lease,
            socket: Netlink::open(SockProtocol::NetlinkNetFilter)?,
            renewed: Instant::now(),
        })
    }

    fn on_gate(&self, kind: i32, flags: u16, elements: Option<Vec<u8>>) -> Vec<u8> {
        let mut attributes = vec![
            text_attribute(TABLE_NAME, &self.name),
            text_attribute(ELEMENTS_SET, GATE),
        ];
        attributes.extend(elements);
        request(kind, flags, libc::NFPROTO_INET, &attributes)
    }

    /// Adding an element again does not renew it on most kernels, so this replaces them.
    fn fill_gate(&mut self) -> Result<()> {
        let timeout = (self.lease.as_millis() as u64).max(1).to_be_bytes();
        let element = |family: i32| {
            let key = nested(ELEMENT_KEY, &[attribute(DATA_VALUE, &[family as u8])]);
            nested(LIST_ITEM, &[key, attribute(ELEMENT_TIMEOUT, &timeout)])
        };
        let both = [libc::NFPROTO_IPV4, libc::NFPROTO_IPV6].map(element);
        let both = Some(nested(ELEMENTS_LIST, &both));
        let empty = self.on_gate(libc::NFT_MSG_DELSETELEM, 0, None);
        let fill = self.on_gate(libc::NFT_MSG_NEWSETELEM, CREATE | ACK, both);
        self.renewed = Instant::now();
        transact(&self.socket, &[empty, fill])
            .context(format_args!("cannot switch on the table {}", self.name))
    }

    fn still_in_force(&self) -> Result<()> {
        match self.renewed.elapsed() < self.lease {
            true => Ok(()),
            false => Err(Error::new("the kernel's timeout ended the fault early")),
        }
    }
}

impl Rules for Table {
    fn engage(&mut self) -> Result<()> {
        self.fill_gate()
    }

    fn renew(&mut self) -> Result<()> {
        self.still_in_force()?;
        self.fill_gate()
    }

    fn count(&mut self) -> Result<u64> {
        self.renew()?;
        let names = [
            text_attribute(TABLE_NAME, &self.name),
            text_attribute(OBJECT_NAME, "hits"),
            attribute(OBJECT_TYPE, &COUNTER.to_be_bytes()),
        ];
        let get = request(libc::NFT_MSG_GETOBJ, ACK, libc::NFPROTO_INET, &names);
        let answers = self
            .socket
            .request(&get)
            .context("cannot read the counter")?;
        let count = answers.first().and_then(|body| {
            let counter = netlink::netfilter_attribute(body, OBJECT_DATA)?;
            netlink::find_attribute(counter, COUNTER_PACKETS)?.first_chunk()
        });
        Ok(u64::from_be_bytes(
            *count.context("the kernel showed no counter")?,
        ))
    }

    fn disengage(&mut self) {
        // If this fails, removing the table ends the fault a moment later.
        let empty = self.on_gate(libc::NFT_MSG_DELSETELEM, ACK, None);
        let _ = transact(&self.socket, &[empty]);
    }
}

fn request(kind: i32, flags: u16, family: i32, attributes: &[Vec<u8>]) -> Vec<u8> {
    let kind = (libc::NFNL_SUBSYS_NFTABLES << 8 | kind) as u16;
    netlink::message(kind, flags, &netlink::netfilter_body(family, 0, attributes))
}

fn transact(socket: &Netlink, requests: &[Vec<u8>]) -> io::Result<()> {
    let body = netlink::netfilter_body(0, libc::NFNL_SUBSYS_NFTABLES as u16, &[]);
    let edge = |kind: i32| netlink::message(kind as u16, 0, &body);
    let (begin, end) = (libc::NFNL_MSG_BATCH_BEGIN, libc::NFNL_MSG_BATCH_END);
    let batch = [edge(begin), requests.concat(), edge(end)].concat();
    socket.request(&batch).map(drop)
}

pub(super) fn remove(name: &str) -> Result<()> {
    let socket = Netlink::open(SockProtocol::NetlinkNetFilter)?;
    let name = [text_attribute(TABLE_NAME, name)];
    let delete = request(libc::NFT_MSG_DELTABLE, ACK, libc::NFPROTO_INET, &name);
    match transact(&socket, &[delete]) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => Ok(removed?),
    }
}

/// Tables, and chains of any table, so also those of an iptables that runs on nftables.
pub(super) fn names(prefix: &str) -> Vec<String> {
    let Ok(socket) = Netlink::open(SockProtocol::NetlinkNetFilter) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for (kind, name, what) in [
        (libc::NFT_MSG_GETTABLE, TABLE_NAME, "nftables table"),
        (libc::NFT_MSG_GETCHAIN, CHAIN_NAME, "iptables chain"),
    ] {
        let bodies = socket.request(&request(kind, DUMP, libc::NFPROTO_UNSPEC, &[]));
        for body in bodies.unwrap_or_default() {
            let name = netlink::netfilter_attribute(&body, name).unwrap_or_default();
            let name = String::from_utf8_lossy(name);
            if name.starts_with(prefix) {
                found.push(format!("the {what} {}", name.trim_end_matches('\0')));
            }
        }
    }
    found
}
