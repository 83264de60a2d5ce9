//! The rules that select a fault's packets, in either of two back ends.
//!
//! Both build the same three steps. Packets from a peer are *selected*, unless they are that
//! peer's probes, neighbour discovery or a control connection. Those that are *hit* are *counted*
//! if they are the system's own, and then the system's packets and the answers to our probes meet
//! one and the same verdict.

mod iptables;
mod nftables;
mod program;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::program::Place;
use super::effect::{Filter, Selection};
use super::namespace::{Namespace, NamespaceId};
use crate::{Node, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Backend {
    Nftables,
    Iptables,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Filter(Filter),
    /// Hands packets to the agent. The answers to echo probes go too if `echoes` is set.
    Queue {
        number: u16,
        echoes: bool,
    },
    /// Hands the agent what the node sends to any name server, whatever the selection.
    Lookups {
        number: u16,
    },
}

pub(super) struct Ruleset<'a> {
    pub label: &'a str,
    pub selection: &'a Selection,
    pub action: Action,
}

/// Rules that are in the kernel, but that no packet reaches yet.
pub(super) trait Rules {
    fn engage(&mut self) -> Result<()>;

    fn renew(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many of the system's own packets were hit.
    fn count(&mut self) -> Result<u64>;

    /// Ends the effect sooner than the undo could, where there is a way.
    fn disengage(&mut self) {}
}

impl Backend {
    /// Installs the rules in this thread's network namespace.
    pub fn install(self, ruleset: &Ruleset, lease: Duration) -> Result<Box<dyn Rules>> {
        Ok(match self {
            Backend::Nftables => Box::new(nftables::Table::install(ruleset, lease)?),
            Backend::Iptables => Box::new(iptables::Chains::install(ruleset)?),
        })
    }

    /// Asks the kernel whether it would take the rules, and changes nothing.
    pub fn check(self, ruleset: &Ruleset, place: Place) -> Result<()> {
        match self {
            Backend::Nftables => nftables::check(ruleset, place),
            Backend::Iptables => iptables::check(ruleset, place),
        }
    }

    /// The rules in their own program's words, one chain a line.
    pub fn listing(self, ruleset: &Ruleset) -> Vec<String> {
        match self {
            Backend::Nftables => nftables::listing(ruleset),
            Backend::Iptables => iptables::listing(ruleset),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Backend::Nftables => "nftables",
            Backend::Iptables => "iptables",
        })
    }
}

/// Removes one fault's own table or chains, and never anything else.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RemoveRules {
    namespace: NamespaceId,
    backend: Backend,
    label: String,
    /// Where the chains are, for iptables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tables: Vec<iptables::Table>,
}

impl RemoveRules {
    pub(super) fn new(namespace: NamespaceId, backend: Backend, ruleset: &Ruleset) -> RemoveRules {
        RemoveRules {
            namespace,
            backend,
            label: ruleset.label.to_owned(),
            tables: match backend {
                Backend::Nftables => Vec::new(),
                Backend::Iptables => iptables::tables(ruleset),
            },
        }
    }

    /// For an nftables table that is no [`Ruleset`].
    pub(super) fn of_table(namespace: NamespaceId, label: &str) -> RemoveRules {
        RemoveRules {
            namespace,
            backend: Backend::Nftables,
            label: label.to_owned(),
            tables: Vec::new(),
        }
    }

    pub fn run(&self) -> Result<()> {
        let label = &self.label;
        let is_plain = label
            .bytes()
            .all(|c| c.is_ascii_alphanumeric() || c == b'_');
        if !(label.starts_with("refute_") && is_plain) {
            return Err(crate::Error::new("that name is not one of Refute's"));
        }
        let Some(namespace) = Namespace::find(self.namespace) else {
            return Ok(());
        };
        namespace.visit(|| match self.backend {
            Backend::Nftables => nftables::remove(label),
            Backend::Iptables => iptables::remove(label, &self.tables),
        })
    }
}

impl fmt::Display for RemoveRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.backend {
            Backend::Nftables => write!(f, "remove the nftables table {}", self.label),
            Backend::Iptables => write!(f, "remove the iptables chains {}", self.label),
        }
    }
}

pub(super) fn run_nft(arguments: &[&str], script: &str, place: Place) -> Result<()> {
    let nft = program::Waiting::start("nft", arguments, place)?;
    nft.feed(script).finish().map(drop)
}

/// The tables and chains in a node's namespace whose names begin with `prefix`.
pub(crate) fn rules_in_place(node: &dyn Node, prefix: &str) -> Vec<String> {
    let look = || {
        let (mut found, legacy) = (nftables::names(prefix), iptables::legacy_names(prefix));
        found.extend(legacy);
        Ok(found)
    };
    // No rule can be left in a namespace that has gone, or that the agent could never enter.
    let found = Namespace::of(node).and_then(|namespace| namespace.visit(look));
    found.unwrap_or_default()
}
