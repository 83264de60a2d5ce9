//! Chains of the fault's own, switched on by a jump from `INPUT` or `OUTPUT`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::program::{self, Place, Waiting};
use super::{Action, Rules, Ruleset};
use crate::Result;
use crate::error::{Context, attempt_all};
use crate::network::dns::{DNS_PORT, FORGED_MARK, SPARED_MARK};
use crate::network::effect::{Filter, is_this_host, joined};
use crate::network::probe::{ECHO_CODE, PROBE_PORT};

/// The ends of the chains' names: peers, select, hit, count and output.
const CHAINS: [&str; 5] = ["", "_s", "_h", "_c", "_o"];
/// The most that one `multiport` match takes.
const PORTS_PER_RULE: usize = 15;
/// The legacy programs share one lock with every other user of the host's firewall.
const WAIT: &str = "--wait=10";
const RESTORE: [&str; 2] = ["--noflush", WAIT];
/// The agent and its watchdog may both be removing the chains.
const REMOVAL_ATTEMPTS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Table {
    ipv6: bool,
    /// Queueing ends a table's traversal, so it is done in `mangle`, where it skips no filter.
    mangle: bool,
    /// Lookups are taken in `raw`, before connection tracking and a container's NAT.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    raw: bool,
}

impl Table {
    fn name(self) -> &'static str {
        match self {
            Table { raw: true, .. } => "raw",
            Table { mangle: true, .. } => "mangle",
            Table { .. } => "filter",
        }
    }

    fn program(self) -> &'static str {
        if self.ipv6 { "ip6tables" } else { "iptables" }
    }

    fn restorer(self) -> String {
        format!("{}-restore", self.program())
    }

    fn holds(self, address: IpAddr) -> bool {
        address.is_ipv6() == self.ipv6
    }

    /// The protocol, and the start of a match on its type.
    fn icmp(self) -> (&'static str, &'static str) {
        match self.ipv6 {
            true => ("-p 58", "-p 58 -m icmp6 --icmpv6-type"),
            false => ("-p 1", "-p 1 -m icmp --icmp-type"),
        }
    }

    fn transaction(self, lines: &[String]) -> String {
        format!("*{}\n{}\nCOMMIT\n", self.name(), lines.join("\n"))
    }

    fn jumps(self, ruleset: &Ruleset) -> Vec<String> {
        let place = if self.mangle || self.raw { "-A" } else { "-I" };
        let is_used = [!self.raw, self.raw || ruleset.selection.outbound];
        let used = entries(ruleset.label)
            .into_iter()
            .zip(is_used)
            .filter(|it| it.1);
        used.map(|(jump, _)| format!("{place} {jump}")).collect()
    }

    fn list(self, more: &[&str]) -> Result<String> {
        let arguments = [&[WAIT, "-t", self.name(), "-S"], more].concat();
        program::run(self.program(), &arguments, "")
    }
}

fn entries(label: &str) -> [String; 2] {
    [format!("INPUT -j {label}"), format!("OUTPUT -j {label}_o")]
}

pub(super) fn tables(ruleset: &Ruleset) -> Vec<Table> {
    let mangle = matches!(ruleset.action, Action::Queue { .. });
    let raw = matches!(ruleset.action, Action::Lookups { .. });
    let both = [false, true].map(|ipv6| Table { ipv6, mangle, raw });
    let has_ipv6 = std::path::Path::new("/proc/self/net/if_inet6").exists();
    let is_used = |table: &Table| {
        let mut sources = ruleset.selection.subnets();
        (has_ipv6 || !table.ipv6) && (raw || sources.any(|source| table.holds(source.first())))
    };
    both.into_iter().filter(is_used).collect()
}

/// Those of [`CHAINS`] that the fault needs, each with its rules.
fn rules(table: Table, ruleset: &Ruleset) -> Vec<(&'static str, Vec<String>)> {
    let (label, selection) = (ruleset.label, ruleset.selection);
    if table.raw {
        return vec![("_o", hit(table, ruleset))];
    }
    let entry = |(end, port): (&str, &str), spared: Vec<String>| {
        let peers = selection.subnets().filter(|it| table.holds(it.first()));
        let spared = spared.into_iter().map(|it| format!("{it} -j RETURN"));
        let peers = peers.map(|peer| format!("{end} {peer} -g {label}_s"));
        let cluster_ips = selection.cluster_ips.iter();
        let cluster_ips = cluster_ips
            .filter(|at| table.holds(at.ip()))
            .flat_map(|at| {
                let (address, number) = (at.ip(), at.port());
                ["tcp", "udp"]
                    .map(|it| format!("{end} {address} -p {it} {port} {number} -g {label}_h"))
            });
        Vec::from_iter(spared.chain(peers).chain(cluster_ips))
    };
    let own = (!selection.ranges.is_empty()).then(|| "-i lo".to_owned());
    let tally = vec![
        format!("{} -j RETURN", table.icmp().0),
        "-p 2 -j RETURN".to_owned(),
        format!("-p 6 -m tcp --dport {PROBE_PORT} -j RETURN"),
        "-j RETURN".to_owned(),
    ];
    let (select, hit) = (select(table, ruleset), hit(table, ruleset));
    let mut chains = vec![
        entry(("-s", "--sport"), Vec::from_iter(own)),
        select,
        hit,
        tally,
    ];
    if selection.outbound {
        // The node's own traffic, all but TCP, and its answers to other nodes' probes.
        let spared = vec![
            "-o lo".to_owned(),
            "! -p 6".to_owned(),
            format!("-p 6 -m tcp --dport {PROBE_PORT}"),
        ];
        chains.push(entry(("-d", "--dport"), spared));
    }
    CHAINS.into_iter().zip(chains).collect()
}

fn chains(table: Table, ruleset: &Ruleset) -> Vec<String> {
    let label = ruleset.label;
    let chains = rules(table, ruleset);
    let mut lines = Vec::from_iter(
        chains
            .iter()
            .map(|(end, _)| format!(":{label}{end} - [0:0]")),
    );
    for (end, rules) in chains {
        lines.extend(rules.iter().map(|rule| format!("-A {label}{end} {rule}")));
    }
    lines
}

fn select(table: Table, ruleset: &Ruleset) -> Vec<String> {
    let (label, icmp) = (ruleset.label, table.icmp().1);
    let (request, reply) = if table.ipv6 { (128, 129) } else { (8, 0) };
    let mut spared = vec![
        format!("-p 6 -m tcp --sport {PROBE_PORT}"),
        format!("{icmp} {request}/{ECHO_CODE}"),
    ];
    if table.ipv6 {
        spared.extend((133..=137).map(|discovery| format!("{icmp} {discovery}")));
    }
    if table.mangle {
        // The copies that the agent delivers have been through the queue already.
        spared.push("-i lo".to_owned());
    }
    for end in &ruleset.selection.protected {
        let (address, port) = (end.ip(), end.port());
        if is_this_host(address) {
            spared.push(format!("-p 6 -m tcp --dport {port}"));
            spared.extend(
                ruleset
                    .selection
                    .outbound
                    .then(|| format!("-p 6 -m tcp --sport {port}")),
            );
        } else if table.holds(address) {
            spared.push(format!("-s {address} -p 6 -m tcp --sport {port}"));
            spared.push(format!("-d {address} -p 6 -m tcp --dport {port}"));
        }
    }
    let mut rules: Vec<String> = spared.iter().map(|it| format!("{it} -j RETURN")).collect();
    if let Action::Queue { echoes: true, .. } = ruleset.action {
        rules.push(format!("{icmp} {reply}/{ECHO_CODE} -g {label}_h"));
    }
    for ports in ruleset.selection.ports.chunks(PORTS_PER_RULE) {
        let ports = joined(ports, ",");
        let of = |protocol| format!("-p {protocol} -m multiport --ports {ports} -g {label}_h");
        rules.extend([of(6), of(17)]);
    }
    if ruleset.selection.ports.is_empty() {
        rules.push(format!("-g {label}_h"));
    }
    rules
}

fn hit(table: Table, ruleset: &Ruleset) -> Vec<String> {
    let tally = format!("-j {}_c", ruleset.label);
    // Where both ends reject, each must hear the other's refusal.
    let resets = format!("-p 6 -m tcp --tcp-flags RST RST ! --dport {PROBE_PORT} -j RETURN");
    let unreachable = format!("{} destination-unreachable -j RETURN", table.icmp().1);
    let reset = "-p 6 -j REJECT --reject-with tcp-reset".to_owned();
    match ruleset.action {
        Action::Queue { number, .. } => {
            vec![format!("-j NFQUEUE --queue-num {number} --queue-bypass")]
        }
        Action::Lookups { number } => {
            let queue = |protocol| {
                format!(
                    "-p {protocol} --dport {DNS_PORT} -j NFQUEUE --queue-num {number} --queue-bypass"
                )
            };
            // Tracked, a forged answer would clash with its query's connection, and get another port.
            let untracked = format!("-m mark --mark {FORGED_MARK} -j CT --notrack");
            let spared = |mark| format!("-m mark --mark {mark} -j RETURN");
            vec![
                untracked,
                spared(FORGED_MARK),
                spared(SPARED_MARK),
                queue("udp"),
                queue("tcp"),
            ]
        }
        Action::Filter(Filter::Drop) => vec![tally, "-j DROP".into()],
        Action::Filter(Filter::Lose(share)) => {
            let kept = 1.0 - share.fraction();
            let draw = format!("-m statistic --mode random --probability {kept:.9} -j RETURN");
            vec![draw, tally, "-j DROP".into()]
        }
        Action::Filter(Filter::Reject) => {
            // The kernel rations refusals, and probes must not use them up.
            let icmp = format!("{} -j DROP", table.icmp().0);
            vec![resets, unreachable, icmp, tally, reset, "-j REJECT".into()]
        }
        Action::Filter(Filter::Reset) => vec!["! -p 6 -j RETURN".into(), resets, tally, reset],
    }
}

/// Lets the programs of both IP versions work at once.
fn finish_all(fed: impl Iterator<Item = Result<Waiting>>) -> Result<()> {
    let running: Vec<Result<Waiting>> = fed.collect();
    attempt_all(running.into_iter().map(|it| it?.finish().map(drop)))
}

pub(super) fn check(ruleset: &Ruleset, place: Place) -> Result<()> {
    finish_all(tables(ruleset).into_iter().map(|table| {
        let restorer = Waiting::start(&table.restorer(), &["--test", "--noflush", WAIT], place)?;
        Ok(restorer.feed(&table.transaction(&chains(table, ruleset))))
    }))
}

pub(super) fn listing(ruleset: &Ruleset) -> Vec<String> {
    let mut lines = Vec::new();
    for table in tables(ruleset) {
        let (program, name, label) = (table.program(), table.name(), ruleset.label);
        let jumps = table.jumps(ruleset).into_iter();
        lines.extend(jumps.map(|jump| format!("{program} -t {name} {jump}")));
        for (end, rules) in rules(table, ruleset) {
            lines.push(format!("  chain {label}{end}: {}", rules.join("; ")));
        }
    }
    lines
}

pub(super) struct Chains {
    label: String,
    tables: Vec<Table>,
    /// Started beforehand, since starting takes most of their time. Each has its input beside it.
    switches: Vec<(Waiting, String)>,
}

impl Chains {
    pub fn install(ruleset: &Ruleset) -> Result<Chains> {
        let tables = tables(ruleset);
        let start = |table: &Table| Waiting::start(&table.restorer(), &RESTORE, Place::Here);
        let switch = |table: &Table| Ok((start(table)?, table.transaction(&table.jumps(ruleset))));
        let switches = tables.iter().map(switch).collect::<Result<_>>()?;
        let rules = |table: Table| table.transaction(&chains(table, ruleset));
        finish_all((tables.iter()).map(|table| Ok(start(table)?.feed(&rules(*table)))))?;
        Ok(Chains {
            label: ruleset.label.to_owned(),
            tables,
            switches,
        })
    }
}

impl Rules for Chains {
    fn engage(&mut self) -> Result<()> {
        let switches = self.switches.drain(..);
        finish_all(switches.map(|(switch, jumps)| Ok(switch.feed(&jumps))))
    }

    fn count(&mut self) -> Result<u64> {
        let of = |table: &Table| {
            let listing = table.list(&[&format!("{}_c", self.label), "-v"])?;
            let mut words = listing.lines().last().unwrap_or_default().split(' ');
            let count = words.find(|&word| word == "-c").and(words.next());
            let count = count.and_then(|count| count.parse::<u64>().ok());
            count.context("`iptables` did not show the counter")
        };
        self.tables.iter().map(of).sum()
    }
}

pub(super) fn remove(label: &str, tables: &[Table]) -> Result<()> {
    let persist = |table: Table| {
        let mut attempts = (0..REMOVAL_ATTEMPTS).map(|_| remove_from(table, label));
        let first = attempts.next().unwrap_or(Ok(()));
        first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
    };
    attempt_all(tables.iter().copied().map(persist))
}

fn remove_from(table: Table, label: &str) -> Result<()> {
    let listing = table.list(&[])?;
    let rules = listing.lines().filter_map(|line| line.strip_prefix("-A "));
    let jumps = rules.filter(|rule| entries(label).iter().any(|entry| entry == rule));
    let mut lines: Vec<String> = jumps.map(|jump| format!("-D {jump}")).collect();
    let mut own = Vec::from(CHAINS.map(|end| format!("{label}{end}")));
    own.retain(|chain| (listing.lines()).any(|line| line.strip_prefix("-N ") == Some(chain)));
    for step in ["-F", "-X"] {
        lines.extend(own.iter().map(|chain| format!("{step} {chain}")));
    }
    if !lines.is_empty() {
        program::run(&table.restorer(), &RESTORE, &table.transaction(&lines))?;
    }
    Ok(())
}

/// Chains in the kernel's old tables, which netlink does not show.
pub(super) fn legacy_names(prefix: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (ipv6, file) in [(false, "ip_tables_names"), (true, "ip6_tables_names")] {
        let in_use = std::fs::read_to_string(format!("/proc/thread-self/net/{file}"));
        let in_use = in_use.unwrap_or_default();
        let kinds = [(false, false), (true, false), (false, true)];
        for table in kinds.map(|(mangle, raw)| Table { ipv6, mangle, raw }) {
            if in_use.lines().any(|name| name == table.name()) {
                let listing = table.list(&[]).unwrap_or_default();
                let chains = listing.lines().filter_map(|line| line.strip_prefix("-N "));
                let ours = chains.filter(|chain| chain.starts_with(prefix));
                found.extend(ours.map(|chain| format!("the iptables chain {chain}")));
            }
        }
    }
    found
}
