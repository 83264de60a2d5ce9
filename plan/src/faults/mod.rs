//! The kinds of fault. Each has one file, with its keys, facts, wording and lint.

mod action;
mod bandwidth;
mod bitflip;
mod clock;
mod command;
mod corrupt;
mod cpu;
mod delay;
mod disk_full;
mod disk_stall;
mod dns;
mod drain;
mod drop_reply;
mod duplicate;
mod facts;
mod hold;
mod http;
mod io_delay;
mod io_error;
mod key_lint;
mod kill;
mod kind;
mod loss;
mod membership;
mod memory;
mod partition;
mod pause;
mod pod_delete;
mod power_loss;
mod reorder;
mod reset;
mod restart;
mod truncate;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::clock::Strobe;
pub use self::dns::{DnsAction, DnsError};
#[doc(hidden)]
pub use self::facts::{
    EXCUSED_EXIT_WINDOW, Excuse, FaultCommand, FaultFacts, HostResource, Links, Programs,
    StopSignal,
};
pub use self::http::HttpAction;
pub use self::io_error::IoCall;
pub use self::key_lint::KeyError;
pub(crate) use self::key_lint::KeyLint;
#[doc(hidden)]
pub use self::kind::FaultEntry;
use self::kind::Kind;
pub use self::partition::{PartitionMode, Shape};
pub use self::power_loss::{CrashModel, LossSince};

/// Makes [`FaultKind`] from the list of kinds, and hands each question on to the kind's own file.
macro_rules! kinds {
    ($($file:ident::$kind:ident,)+) => {
        $(pub use self::$file::$kind;)+

        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
        pub enum FaultKind {
            $($kind($kind),)+
        }

        impl FaultKind {
            /// Every kind, in the order of `refute list faults`.
            #[doc(hidden)]
            pub const ENTRIES: &'static [FaultEntry] = &[$($kind::ENTRY,)+];

            /// Its `type` in a plan.
            pub fn name(&self) -> &'static str {
                match self {
                    $(FaultKind::$kind(_) => $kind::ENTRY.name,)+
                }
            }

            #[doc(hidden)]
            pub fn facts(&self) -> FaultFacts<'_> {
                match self {
                    $(FaultKind::$kind(keys) => keys.facts(),)+
                }
            }

            /// The `peers` of a network fault, as the plan writes them.
            #[doc(hidden)]
            pub fn named_peers(&self) -> &[String] {
                match self {
                    $(FaultKind::$kind(keys) => keys.peers(),)+
                }
            }

            /// What it does to `nodes`, as a command.
            pub(crate) fn describe(&self, nodes: &str) -> String {
                let action = match self {
                    $(FaultKind::$kind(keys) => keys.describe(nodes),)+
                };
                match self.named_peers() {
                    peers if peers.is_empty() || self.partition().is_some() => action,
                    peers => format!("{action} (peers: {})", peers.join(", ")),
                }
            }

            pub(crate) fn complete_from(&mut self, when: &mut crate::Trigger) {
                match self {
                    $(FaultKind::$kind(keys) => keys.complete_from(when),)+
                }
            }

            pub(crate) fn lint(&self, lint: &mut KeyLint) {
                lint.peers(self.named_peers());
                match self {
                    $(FaultKind::$kind(keys) => keys.lint(lint),)+
                }
            }
        }
    };
}

kinds! {
    partition::Partition,
    delay::Delay,
    loss::Loss,
    duplicate::Duplicate,
    reorder::Reorder,
    corrupt::Corrupt,
    bandwidth::Bandwidth,
    reset::Reset,
    http::Http,
    drop_reply::DropReply,
    dns::Dns,
    kill::Kill,
    pause::Pause,
    restart::Restart,
    clock::Clock,
    power_loss::PowerLoss,
    disk_full::DiskFull,
    disk_stall::DiskStall,
    io_error::IoError,
    io_delay::IoDelay,
    bitflip::Bitflip,
    truncate::Truncate,
    hold::Hold,
    cpu::Cpu,
    memory::Memory,
    pod_delete::PodDelete,
    drain::Drain,
    membership::Membership,
    command::Command,
    action::Action,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{FaultCommand, FaultKind};
    use crate::schema::{CANONICAL, forms};

    /// An agent's policy goes by that list, so a command that is left out of it would run unasked.
    #[test]
    fn every_key_that_holds_a_command_is_among_the_facts() {
        let kinds = CANONICAL["$defs"]["Fault"]["oneOf"].as_array().unwrap();
        let mut checked = 0;
        for (entry, kind) in FaultKind::ENTRIES.iter().zip(kinds) {
            for key in entry.keys {
                let mut forms = forms(&kind["properties"][key], "").into_iter();
                if !forms.any(|form| ["Step", "Start"].contains(&form.definition)) {
                    continue;
                }
                let mut written = json!(entry.sample());
                written[key] = "true".into();
                let fault: FaultKind = serde_json::from_value(written).unwrap();
                let is_listed = fault.facts().commands.iter().any(|command| {
                    use FaultCommand::*;
                    let (Run(own, _) | Undo(own, _) | Start(own, _)) = command;
                    own == key
                });
                assert!(is_listed, "`{key}` of `{}`", entry.name);
                checked += 1;
            }
        }
        assert!(checked >= 7, "{checked}");
    }

    #[test]
    fn every_entry_has_the_name_and_the_keys_that_plans_use() {
        let shared = schemars::schema_for!(crate::Fault).to_value();
        let is_own = |key: &&String| *key != "type" && shared["properties"].get(key).is_none();
        let kinds = CANONICAL["$defs"]["Fault"]["oneOf"].as_array().unwrap();
        assert_eq!(kinds.len(), FaultKind::ENTRIES.len());
        for (entry, kind) in FaultKind::ENTRIES.iter().zip(kinds) {
            let keys = kind["properties"].as_object().unwrap();
            assert_eq!(keys["type"]["const"], entry.name);
            assert_eq!(Vec::from_iter(keys.keys().filter(is_own)), entry.keys);
            assert_eq!(entry.sample().name(), entry.name);
        }
    }
}
