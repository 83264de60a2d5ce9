//! The `drop-reply` fault, and what `http` shares with it.

use refute_history::units::Percent;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Excuse, FaultFacts, Links, Programs};
use super::key_lint::KeyLint;
use super::kind::{FaultEntry, Kind};
use crate::FaultKind;
use crate::shorthand::absent;

/// Lets a request of any TCP protocol reach the target, and resets its connection before the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct DropReply {
    /// The ports on which the target serves.
    pub ports: Vec<u16>,
    /// The node or the group that calls. Absent means anyone, the target's own clients included.
    #[serde(default, skip_serializing_if = "absent")]
    pub from: Option<String>,
    /// The share of answers that is lost. By default all.
    #[serde(default, skip_serializing_if = "absent")]
    pub percent: Option<Percent>,
    /// The one answer that is lost, counted from 1.
    #[serde(default, skip_serializing_if = "absent")]
    pub nth: Option<u32>,
}

impl Kind for DropReply {
    const ENTRY: FaultEntry = FaultEntry {
        name: "drop-reply",
        does: "Lets a TCP request arrive, and resets its connection before the answer",
        keys: &["ports", "from", "percent", "nth"],
        injector_evidence: "requests were hit",
        victim_evidence: "the kernel shows an answer from the server, and a reset to the caller",
        sample_keys: r#""ports": [80]"#,
    };

    fn facts(&self) -> FaultFacts<'_> {
        facts_of_a_proxy()
    }

    fn describe(&self, nodes: &str) -> String {
        let share = share_in_words(self.percent, self.nth, "request");
        let from = self.from.as_ref().map(|from| format!(" from {from}"));
        let ports = Vec::from_iter(self.ports.iter().map(u16::to_string)).join(" or ");
        let from = from.unwrap_or_default();
        format!("drop the reply to {share}{from} to port {ports} of {nodes}")
    }

    fn lint(&self, lint: &mut KeyLint) {
        lint_selection(lint, &self.ports, self.percent, self.nth);
    }
}

impl FaultKind {
    /// The ports whose connections must pass through the agent. Most kinds have none.
    #[doc(hidden)]
    pub fn proxied_ports(&self) -> &[u16] {
        self.proxied().map_or(&[], |(ports, _)| ports)
    }

    /// The node or the group to whose calls it is narrowed.
    #[doc(hidden)]
    pub fn caller(&self) -> Option<&str> {
        self.proxied()?.1.as_deref()
    }

    fn proxied(&self) -> Option<(&[u16], &Option<String>)> {
        if let FaultKind::Http(keys) = self {
            return Some((&keys.ports, &keys.from));
        }
        let FaultKind::DropReply(keys) = self else {
            return None;
        };
        Some((&keys.ports, &keys.from))
    }
}

pub(super) fn facts_of_a_proxy() -> FaultFacts<'static> {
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

/// `20% of the POST requests`, `the 3rd POST request` or `each POST request`.
pub(super) fn share_in_words(percent: Option<Percent>, nth: Option<u32>, request: &str) -> String {
    let ending = |nth: u32| match (nth % 100, nth % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    match (percent, nth) {
        (_, Some(nth)) => format!("the {nth}{} {request}", ending(nth)),
        (Some(percent), None) => format!("{percent} of the {request}s"),
        (None, None) => format!("each {request}"),
    }
}

pub(super) fn lint_selection(
    lint: &mut KeyLint,
    ports: &[u16],
    percent: Option<Percent>,
    nth: Option<u32>,
) {
    lint.ports(ports);
    if ports.is_empty() {
        let hint = "list those on which the target serves, as in `ports: [8080]`";
        lint.error(lint.at.key("ports"), "this fault names no port", hint);
    }
    lint.not_zero("percent", percent == Some(Percent(0.0)));
    if nth == Some(0) {
        let message = "requests are counted from 1";
        lint.error(lint.at.key("nth"), message, "write `nth: 1` for the first");
    }
    if percent.is_some() && nth.is_some() {
        let message = "this fault has both `percent` and `nth`";
        lint.error(lint.at.key("nth").name(), message, "keep one of them");
    }
}
