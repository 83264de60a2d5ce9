//! Which calls, lines and operations a trigger matches.

use std::net::{IpAddr, SocketAddr};
use std::path::{Component, Path};

use globset::{GlobBuilder, GlobSet};
use refute_history::{Call, CallSide, OpType, Operation, Outcome};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::OperationPattern;

/// The expression is tried on every line of a node's output, so it must stay small.
const MAX_REGEX_BYTES: usize = 1 << 20;

/// An event as it travels to the agent that watches for it.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum EventPattern {
    Call {
        pattern: CallPattern,
        /// The addresses of the pattern's `peer`.
        peers: Vec<IpAddr>,
    },
    Log {
        pattern: String,
        process: Option<String>,
    },
    Operation(OperationPattern),
    /// Matches nothing, and counts every call and line.
    Survey,
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallPattern {
    pub call: Call,
    pub path: Option<String>,
    pub peer: Option<String>,
    pub port: Option<u16>,
    pub side: CallSide,
    pub process: Option<String>,
}

#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("the path `{0}` leaves the node's folder")]
    LeavesFolder(String),
    #[error("`{pattern}` is not a pattern of paths: {cause}")]
    Path { pattern: String, cause: String },
    #[error("`{pattern}` is not a regular expression: {cause}")]
    Log { pattern: String, cause: String },
}

#[doc(hidden)]
pub fn log_matcher(pattern: &str) -> Result<Regex, PatternError> {
    let built = RegexBuilder::new(pattern)
        .size_limit(MAX_REGEX_BYTES)
        .build();
    built.map_err(|error| {
        // The lines before the last draw the expression, which the diagnostic shows by itself.
        let text = error.to_string();
        let cause = text.lines().last().unwrap_or_default();
        PatternError::Log {
            pattern: pattern.to_owned(),
            cause: cause.trim_start_matches("error: ").to_owned(),
        }
    })
}

/// A pattern fits at any depth unless it starts with `./`, and a folder covers what is in it.
pub(crate) fn path_matcher(pattern: &str) -> Result<GlobSet, PatternError> {
    let leaves = |part| matches!(part, Component::RootDir | Component::ParentDir);
    if Path::new(pattern).components().any(leaves) {
        return Err(PatternError::LeavesFolder(pattern.to_owned()));
    }
    let glob = match pattern.trim_end_matches('/') {
        "." => ".".to_owned(),
        whole => (whole.strip_prefix("./")).map_or_else(|| format!("**/{whole}"), str::to_owned),
    };
    let globs = [format!("{glob}/**"), glob];
    let globs = (globs.iter()).map(|glob| GlobBuilder::new(glob).literal_separator(true).build());
    let built = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    built.map_err(|error| PatternError::Path {
        pattern: pattern.to_owned(),
        cause: error.kind().to_string(),
    })
}

#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct CallMatcher {
    call: Call,
    path: Option<GlobSet>,
    peers: Option<Vec<IpAddr>>,
    /// Whether the node itself is among the peers, as it is for its own clients.
    takes_loopback: bool,
    port: Option<u16>,
    /// A node without a known folder has only absolute paths, and any of them may fit.
    has_folder: bool,
}

impl CallMatcher {
    pub fn new(
        pattern: &CallPattern,
        peers: Vec<IpAddr>,
        own_addresses: &[IpAddr],
        has_folder: bool,
    ) -> Result<CallMatcher, PatternError> {
        Ok(CallMatcher {
            call: pattern.call,
            path: pattern.path.as_deref().map(path_matcher).transpose()?,
            takes_loopback: own_addresses.iter().any(|own| peers.contains(own)),
            peers: pattern.peer.is_some().then_some(peers),
            port: pattern.port,
            has_folder,
        })
    }

    /// `paths` are relative to the node's folder, and absolute outside it.
    pub fn matches(
        &self,
        call: Call,
        paths: &[String],
        peer: Option<SocketAddr>,
        local_port: Option<u16>,
    ) -> bool {
        let fits_path = |globs: &GlobSet| {
            let mut paths = paths.iter();
            paths.any(|path| !(self.has_folder && path.starts_with('/')) && globs.is_match(path))
        };
        let fits_peer = |peers: &Vec<IpAddr>| {
            let address = peer.map(|peer| peer.ip());
            address.is_some_and(|ip| peers.contains(&ip) || self.takes_loopback && ip.is_loopback())
        };
        let ports = [peer.map(|peer| peer.port()), local_port];
        call == self.call
            && self.path.as_ref().is_none_or(fits_path)
            && self.peers.as_ref().is_none_or(fits_peer)
            && (self.port.is_none() || ports.contains(&self.port))
    }
}

impl OperationPattern {
    pub(crate) fn parts(self) -> (Option<OpType>, Outcome) {
        match self {
            OperationPattern::Acknowledged(op_type) => (Some(op_type), Outcome::Ok),
            OperationPattern::Ended { op_type, outcome } => {
                (op_type, outcome.unwrap_or(Outcome::Ok))
            }
        }
    }

    #[doc(hidden)]
    pub fn matches(self, op: &Operation) -> bool {
        let (op_type, outcome) = self.parts();
        op.outcome == outcome
            && match op_type {
                None => true,
                Some(wanted) if wanted.name() == op.op_type.name() => true,
                Some(OpType::Write) => op.is_write(),
                Some(OpType::Read) => !op.is_write(),
                Some(_) => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Trigger;

    fn matcher(trigger: Trigger, peers: &[&str]) -> CallMatcher {
        let peers = peers.iter().map(|peer| peer.parse().unwrap()).collect();
        let own = ["10.0.0.1".parse().unwrap()];
        CallMatcher::new(&trigger.call_pattern().unwrap(), peers, &own, true).unwrap()
    }

    fn fits(pattern: &str, paths: &[&str]) -> bool {
        let trigger = Trigger {
            call: Some(Call::Rename),
            path: Some(pattern.to_owned()),
            ..Trigger::default()
        };
        let paths: Vec<String> = paths.iter().map(|path| path.to_string()).collect();
        matcher(trigger, &[]).matches(Call::Rename, &paths, None, None)
    }

    #[test]
    fn a_path_fits_at_any_depth_unless_it_is_anchored() {
        assert!(fits("wal/*.wal", &["data/member/wal/0.wal"]));
        assert!(fits("member/wal/", &["member/wal/0.wal"]));
        assert!(fits("./db", &["db"]));
        assert!(fits(".", &["."]));
        assert!(fits("snapshot", &["snapshot.tmp", "snapshot"]));
        assert!(!fits("./db", &["snap/db"]));
        assert!(!fits("wal/*.wal", &["wal/old/0.wal"]));
        assert!(!fits("wal", &["wal.tmp"]));
        assert!(!fits("db", &["/etc/db"]));
    }

    #[test]
    fn a_socket_is_narrowed_by_its_peer_and_by_the_port_at_either_end() {
        let to = |peer: &str| {
            let trigger = Trigger {
                call: Some(Call::Send),
                peer: Some("someone".to_owned()),
                port: Some(2380),
                ..Trigger::default()
            };
            let matcher = matcher(trigger, &[peer]);
            move |peer: &str, port| matcher.matches(Call::Send, &[], peer.parse().ok(), Some(port))
        };
        assert!(to("10.0.0.2")("10.0.0.2:2380", 40000));
        assert!(to("10.0.0.2")("10.0.0.2:40000", 2380));
        assert!(to("10.0.0.1")("127.0.0.1:40000", 2380));
        assert!(!to("10.0.0.2")("127.0.0.1:40000", 2380));
        assert!(!to("10.0.0.2")("10.0.0.3:2380", 40000));
        assert!(!to("10.0.0.2")("10.0.0.2:2379", 40000));
    }
}
