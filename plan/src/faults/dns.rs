//! The `dns` fault.

use refute_history::named_enum;
use refute_history::units::Percent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::diagnostics::quoted;
use crate::shorthand::absent;
use crate::{Endpoint, NamePattern};

/// Makes the target's lookups of some names fail, hang, or give another address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Dns {
    /// The names, in which `*` stands for any text. Absent means all.
    #[serde(default, skip_serializing_if = "absent")]
    pub names: Vec<String>,
    /// One name, in place of `names`.
    #[serde(default, skip_serializing_if = "absent")]
    pub name: Option<String>,
    /// What becomes of a lookup. By default `fail`, or `address` if one is given.
    #[serde(rename = "do", default, skip_serializing_if = "absent")]
    pub action: Option<DnsAction>,
    /// What the names resolve to: an IP address, or the name of a node or a group.
    #[serde(default, skip_serializing_if = "absent")]
    pub address: Option<String>,
    /// The error with which a lookup fails. By default `servfail`.
    #[serde(default, skip_serializing_if = "absent")]
    pub error: Option<DnsError>,
    /// The share of matching queries that is hit. Absent means all.
    #[serde(default, skip_serializing_if = "absent")]
    pub percent: Option<Percent>,
}

named_enum! {
    DnsAction {
        Fail = "fail",
        Hang = "hang",
        Address = "address",
    }
}

named_enum! {
    DnsError {
        Servfail = "servfail",
        Nxdomain = "nxdomain",
        Refused = "refused",
    }
}

impl Dns {
    /// Never empty.
    #[doc(hidden)]
    pub fn patterns(&self) -> Vec<&str> {
        let written = self.names.iter().chain(&self.name).map(String::as_str);
        match Vec::from_iter(written) {
            none if none.is_empty() => vec!["*"],
            some => some,
        }
    }

    #[doc(hidden)]
    pub fn effective_action(&self) -> DnsAction {
        self.action.unwrap_or(match self.address {
            Some(_) => DnsAction::Address,
            None => DnsAction::Fail,
        })
    }

    /// The node or the group that `address` names, if it is no IP address.
    pub(crate) fn node(&self) -> Option<&str> {
        let is_name = |text: &&str| matches!(text.parse(), Ok(Endpoint::Name(_)));
        self.address.as_deref().filter(is_name)
    }
}

impl Kind for Dns {
    const ENTRY: FaultEntry = FaultEntry {
        name: "dns",
        does: "Makes lookups of some names fail, hang, or give another address",
        keys: &["names", "name", "do", "address", "error", "percent"],
        injector_evidence: "the system's queries were hit",
        victim_evidence: "a probe's lookup failed, hung or gave that address",
        sample_keys: "",
    };

    fn facts(&self) -> FaultFacts<'_> {
        FaultFacts {
            links: Links::None,
            programs: Programs::KeepRunning,
            process: None,
            signal: None,
            commands: Vec::new(),
            may_end_node: false,
            damages_files: false,
            excuse: Excuse::None,
            mounts_disk: false,
            strains: None,
            hits_all_by_default: false,
            is_rolling: false,
            may_be_instant: false,
            seed_picks_damage: false,
            calls: None,
            is_routine: false,
        }
    }

    fn describe(&self, nodes: &str) -> String {
        let share = self.percent.map(|share| format!("{share} of "));
        let names = self.patterns().join(", ");
        let lookups = format!("{}lookups of {names} on {nodes}", share.unwrap_or_default());
        match (self.effective_action(), &self.address) {
            (DnsAction::Address, Some(address)) => format!("answer {lookups} with {address}"),
            (action, _) => format!("{action} {lookups}"),
        }
    }

    fn lint(&self, lint: &mut KeyLint) {
        let at = lint.at;
        lint.not_zero("percent", self.percent == Some(Percent(0.0)));
        lint.few_enough("names", self.names.len());
        let one = self.name.as_deref().map(|name| (at.key("name"), name));
        for (at, name) in at.key("names").names(&self.names).chain(one) {
            if let Err(error) = name.parse::<NamePattern>() {
                lint.error(at, error.to_string(), error.hint());
            }
        }
        let action = self.effective_action();
        for (key, is_given, fitting) in [
            ("address", self.address.is_some(), DnsAction::Address),
            ("error", self.error.is_some(), DnsAction::Fail),
        ] {
            if is_given && action != fitting {
                let hint = format!("remove it, or write `do: {fitting}`");
                let message = format!("`do: {action}` has no `{key}`");
                lint.error(at.key(key).name(), message, hint);
            }
        }
        let is_one_host = |text: &str| text.parse::<std::net::IpAddr>().is_ok();
        let hint = "give `address` an IP address, or a node's name";
        match &self.address {
            None if action == DnsAction::Address => {
                lint.error(at.key("do"), "`do: address` needs an `address`", hint);
            }
            Some(text) if !is_one_host(text) && self.node().is_none() => {
                let message = format!("{} is neither an address nor a node", quoted(text));
                lint.error(at.key("address"), message, hint);
            }
            Some(_) | None => {}
        }
    }
}
