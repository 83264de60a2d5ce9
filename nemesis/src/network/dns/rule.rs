//! What one `dns` fault does to each query, and what it has seen. Nothing here touches the kernel.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;

use refute_plan::faults::{Dns, DnsAction, DnsError};
use refute_plan::{Injection, NamePattern};

use super::message::{NO_SUCH_NAME, Query, REFUSED, SERVER_FAILURE};
use crate::Result;
use crate::error::Context;
use crate::network::effect::joined;

/// How many names a note lists.
const MAX_NAMES: usize = 12;
/// With the longest name, an answer with this many IPv6 addresses still fits 512 bytes.
const MAX_ADDRESSES: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Treatment {
    /// With this code.
    Fail(u8),
    Hang,
    Answer(Vec<IpAddr>),
}

impl Treatment {
    pub fn of(keys: &Dns, injection: &Injection) -> Result<Treatment> {
        Ok(match keys.effective_action() {
            DnsAction::Hang => Treatment::Hang,
            DnsAction::Fail => Treatment::Fail(match keys.error {
                Some(DnsError::Servfail) | None => SERVER_FAILURE,
                Some(DnsError::Nxdomain) => NO_SUCH_NAME,
                Some(DnsError::Refused) => REFUSED,
            }),
            DnsAction::Address => {
                let written = keys.address.as_deref().unwrap_or_default();
                let of_nodes = injection.peers.iter().flat_map(|it| &it.addresses).copied();
                let all = written.parse().ok().into_iter().chain(of_nodes);
                let all = Vec::from_iter(all.take(MAX_ADDRESSES));
                all.first()
                    .context(format_args!("`{written}` is neither an address nor a node"))?;
                Treatment::Answer(all)
            }
        })
    }
}

/// The first few of some names.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    some: BTreeSet<String>,
    has_more: bool,
}

impl Names {
    pub fn add(&mut self, name: &str) {
        match self.some.len() < MAX_NAMES {
            true => drop(self.some.insert(name.to_owned())),
            false => self.has_more |= !self.some.contains(name),
        }
    }

    pub fn listed(&self) -> Option<String> {
        let more = if self.has_more { " and others" } else { "" };
        (!self.some.is_empty()).then(|| joined(&self.some, ", ") + more)
    }
}

/// Of the system's own queries.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub hits: u64,
    /// Those that matched, but that `percent` let by.
    pub let_by: u64,
    pub hit_names: Names,
    pub other_names: Names,
}

#[derive(Clone)]
pub(super) struct Rule {
    pub patterns: Vec<NamePattern>,
    /// The node's search domains, which its resolver adds to the names that programs ask for.
    pub search: Vec<String>,
    pub protected_name: Option<String>,
    pub treatment: Treatment,
    pub share: f64,
    pub seed: u64,
    pub tally: Tally,
}

impl Rule {
    pub fn matches(&self, name: &str) -> bool {
        let shorter =
            (self.search.iter()).filter_map(|it| name.strip_suffix(it)?.strip_suffix('.'));
        let mut forms = shorter.chain([name]);
        let protected = self
            .protected_name
            .as_deref()
            .map(|it| it.trim_end_matches('.'));
        let is_protected = |form: &str| protected.is_some_and(|it| it.eq_ignore_ascii_case(form));
        !forms.clone().any(is_protected)
            && forms.any(|form| self.patterns.iter().any(|it| it.matches(form)))
    }

    /// Whether it hits a query of the system's, which it then notes.
    pub fn takes(&mut self, query: &Query) -> bool {
        if !self.matches(&query.name) {
            self.tally.other_names.add(&query.name);
            return false;
        }
        // A query that is sent again, or that a resolver in the node forwards, keeps its fate.
        let mut draw = DefaultHasher::new();
        (self.seed, query.id, &query.name, query.kind).hash(&mut draw);
        let is_hit = draw.finish() as f64 <= self.share * u64::MAX as f64;
        match is_hit {
            true => self.tally.hit_names.add(&query.name),
            false => self.tally.let_by += 1,
        }
        self.tally.hits += u64::from(is_hit);
        is_hit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_domains_neither_hide_a_name_nor_expose_the_coordinators() {
        let rule = Rule {
            patterns: ["pay", "*.internal"].map(|it| it.parse().unwrap()).into(),
            search: vec!["corp.internal".to_owned(), "local".to_owned()],
            protected_name: Some("CI.internal".to_owned()),
            treatment: Treatment::Hang,
            share: 1.0,
            seed: 0,
            tally: Tally::default(),
        };
        for name in ["pay", "pay.local", "db.internal.local"] {
            assert!(rule.matches(name), "{name}");
        }
        for name in [
            "paylocal",
            "pay.other",
            "ci.internal",
            "ci.internal.corp.internal",
        ] {
            assert!(!rule.matches(name), "{name}");
        }
    }
}
