//! Hosts that need not be nodes, as plans and policies name them.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use crate::diagnostics::quoted;

/// The limits of RFC 1035.
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// Why a text names no host.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error("{} is not a host name", quoted(.0))]
    Name(String),
    #[error("{} is not a pattern of host names", quoted(.0))]
    Pattern(String),
    #[error("{} is not an IP address", quoted(.0))]
    Address(String),
    #[error("{} is not a range of addresses", quoted(.0))]
    Range(String),
    #[error("{} has a port", quoted(.0))]
    Port(String),
    #[error("{} is not another host's address", quoted(.0))]
    NotRemote(String),
}

impl EndpointError {
    pub fn hint(&self) -> &'static str {
        match self {
            EndpointError::Name(_) => {
                "write a name such as `db.example.com`, without a scheme, a pattern or a template"
            }
            EndpointError::Pattern(_) => {
                "write a name such as `db.example.com`, in which `*` stands for any text"
            }
            EndpointError::Address(_) => "write it like `10.0.5.7` or `fd00::7`",
            EndpointError::Range(_) => "write it like `10.0.5.0/24` or `fd00::/64`",
            EndpointError::Port(_) => "write the host alone, and the port in the fault's `ports`",
            EndpointError::NotRemote(_) => "network faults leave traffic within a node alone",
        }
    }
}

/// The addresses that share a prefix. A single address is the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subnet {
    first: IpAddr,
    prefix: u32,
}

impl Subnet {
    fn new(address: IpAddr, prefix: u32) -> Option<Subnet> {
        let first = match address {
            IpAddr::V4(address) => {
                let mask = u32::MAX.checked_shl(32u32.checked_sub(prefix)?);
                Ipv4Addr::from_bits(address.to_bits() & mask.unwrap_or(0)).into()
            }
            IpAddr::V6(address) => {
                let mask = u128::MAX.checked_shl(128u32.checked_sub(prefix)?);
                Ipv6Addr::from_bits(address.to_bits() & mask.unwrap_or(0)).into()
            }
        };
        Some(Subnet { first, prefix })
    }

    pub fn first(self) -> IpAddr {
        self.first
    }

    /// Its address, if it has only one.
    pub fn single(self) -> Option<IpAddr> {
        (self == self.first.into()).then_some(self.first)
    }

    pub fn contains(self, other: impl Into<Subnet>) -> bool {
        let other = other.into();
        other.prefix >= self.prefix && Subnet::new(other.first, self.prefix) == Some(self)
    }
}

impl From<IpAddr> for Subnet {
    fn from(address: IpAddr) -> Subnet {
        let first = address.to_canonical();
        let prefix = if first.is_ipv4() { 32 } else { 128 };
        Subnet { first, prefix }
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.single() {
            Some(address) => address.fmt(f),
            None => write!(f, "{}/{}", self.first, self.prefix),
        }
    }
}

/// One entry of a fault's `peers`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Addresses(Subnet),
    /// In lower case. A final dot stays, since it keeps search domains away.
    Name(String),
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Endpoint, EndpointError> {
        let fail = |kind: fn(String) -> EndpointError| Err(kind(text.to_owned()));
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Endpoint::Addresses(address.into()));
        }
        if let Some((address, prefix)) = text.split_once('/').filter(|_| !text.contains("//")) {
            let parts = address.parse().ok().zip(prefix.parse().ok());
            return match parts.and_then(|(address, prefix)| Subnet::new(address, prefix)) {
                Some(range) => Ok(Endpoint::Addresses(range)),
                None => fail(EndpointError::Range),
            };
        }
        let has_port =
            |(host, port): (&str, &str)| is_name(host, "") && port.parse::<u16>().is_ok();
        if text.parse::<SocketAddr>().is_ok() || text.split_once(':').is_some_and(has_port) {
            return fail(EndpointError::Port);
        }
        if text.contains('.') && text.chars().all(|c| c.is_ascii_digit() || c == '.') {
            return fail(EndpointError::Address);
        }
        match is_name(text, "") {
            true => Ok(Endpoint::Name(text.to_ascii_lowercase())),
            false => fail(EndpointError::Name),
        }
    }
}

fn without_root(name: &str) -> &str {
    name.strip_suffix('.').unwrap_or(name)
}

/// Compose's names have underscores, so those pass too.
fn is_name(text: &str, wildcards: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c) || wildcards.contains(c);
    let is_label = |label: &str| (1..=MAX_LABEL).contains(&label.len()) && label.chars().all(fits);
    let name = without_root(text);
    name.len() <= MAX_NAME && name.split('.').all(is_label)
}

/// A host name in which `*` stands for any text, dots included, and `?` for one character.
#[derive(Clone, Debug)]
pub struct NamePattern(GlobMatcher);

impl NamePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(without_root(name))
    }

    /// A name that matches.
    pub fn example(&self) -> String {
        self.0.glob().glob().replace(['*', '?'], "x")
    }
}

impl FromStr for NamePattern {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<NamePattern, EndpointError> {
        let is_sound = is_name(text, "*?") && text.parse::<IpAddr>().is_err();
        let glob = GlobBuilder::new(without_root(text))
            .case_insensitive(true)
            .build();
        let glob = glob.ok().filter(|_| is_sound);
        let glob = glob.ok_or_else(|| EndpointError::Pattern(text.to_owned()))?;
        Ok(NamePattern(glob.compile_matcher()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(text: &str) -> Subnet {
        match text.parse() {
            Ok(Endpoint::Addresses(range)) => range,
            other => panic!("{text}: {other:?}"),
        }
    }

    #[test]
    fn a_range_contains_only_what_lies_wholly_within_it() {
        for (outer, inner, holds) in [
            ("10.0.5.9/24", "10.0.5.255", true),
            ("10.0.5.0/24", "10.0.6.0", false),
            ("10.0.5.0/24", "10.0.5.128/25", true),
            ("10.0.4.0/24", "10.0.4.0/23", false),
            ("10.0.5.0/24", "::ffff:10.0.5.1", true),
            ("0.0.0.0/0", "203.0.113.1", true),
            ("0.0.0.0/0", "fd00::1", false),
            ("::/0", "10.0.0.1", false),
            ("fd00::/64", "fd00::1", true),
        ] {
            assert_eq!(
                range(outer).contains(range(inner)),
                holds,
                "{outer} {inner}"
            );
        }
        assert_eq!(range("10.0.5.9/24").to_string(), "10.0.5.0/24");
        assert_eq!(range("10.0.5.9/32").to_string(), "10.0.5.9");
    }

    #[test]
    fn a_pattern_matches_whole_names_in_any_case() {
        let pattern: NamePattern = "*.Example.com.".parse().unwrap();
        assert!(pattern.matches("a.b.example.COM.") && pattern.matches(&pattern.example()));
        assert!(!pattern.matches("example.com") && !pattern.matches("a.example.com.org"));
    }
}
