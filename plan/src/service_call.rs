//! A kind of call that one node makes to another.

use refute_history::Interval;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Longer segments are tokens or hashes, even if they happen to have no digit.
const MAX_SEGMENT_LENGTH: usize = 64;
const MAX_SEGMENTS: usize = 12;

/// Calls from one node to one port of another, with the keys of a fault that would match them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct ServiceCall {
    /// The node that calls.
    pub from: String,
    pub port: u16,
    /// Absent unless the protocol is HTTP.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// A pattern, with ids folded away. Absent unless the protocol is HTTP/1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// One kind of call that a node served, and how often it came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServicePoint {
    pub node: String,
    #[serde(flatten)]
    pub call: ServiceCall,
    /// Requests under HTTP, and otherwise packets with data.
    pub count: u64,
    /// From its first occurrence to its last.
    pub seen: Interval,
}

#[doc(hidden)]
impl ServiceCall {
    /// Whether two nodes' names differ only in numbers, as `n1` and `n2` do.
    pub fn are_replicas(one: &str, other: &str) -> bool {
        let stem = |name: &str| name.replace(|letter: char| letter.is_ascii_digit(), "");
        stem(one) == stem(other)
    }

    /// A request's target without its scheme, its host and its query.
    pub fn path_of(target: &str) -> &str {
        let target = target.split(['?', '#']).next().unwrap_or_default();
        match target
            .split_once("://")
            .filter(|_| !target.starts_with('/'))
        {
            Some((_, rest)) => rest.find('/').map_or("/", |start| &rest[start..]),
            None => target,
        }
    }

    /// A pattern for the path, with `*` for each segment that looks like an id.
    pub fn folded(path: &str) -> String {
        let fold = |segment: &str| {
            let version = segment.strip_prefix('v').filter(|it| it.len() <= 2);
            let is_version = version.is_some_and(|it| it.bytes().all(|c| c.is_ascii_digit()));
            let is_plain = |c: u8| c.is_ascii_alphabetic() || b"-_.~:".contains(&c);
            let is_word = segment.len() <= MAX_SEGMENT_LENGTH && segment.bytes().all(is_plain);
            if is_version || is_word { segment } else { "*" }.to_owned()
        };
        let mut segments = Vec::from_iter(path.split('/').take(MAX_SEGMENTS + 1).map(fold));
        if let Some(last) = segments.get_mut(MAX_SEGMENTS) {
            *last = "**".to_owned();
        }
        segments.join("/")
    }

    /// The keys of a fault on these calls to `target`, as YAML.
    pub fn clause(&self, target: &str) -> String {
        let kind = self.method.as_ref().map_or("drop-reply", |_| "http");
        let (port, from) = (self.port, &self.from);
        let method = self.method.iter().map(|it| format!(", method: {it}"));
        let path = self.path.iter().map(|it| format!(", path: '{it}'"));
        let action = self.method.iter().map(|_| ", do: drop-reply".to_owned());
        let rest = String::from_iter(method.chain(path).chain(action));
        format!("{{ type: {kind}, target: {target}, ports: [{port}], from: {from}{rest} }}")
    }
}

#[cfg(test)]
mod tests {
    use super::ServiceCall;

    #[test]
    fn ids_hosts_and_queries_are_folded_away() {
        for (target, folded) in [
            ("/charges?ref=7", "/charges"),
            ("/v1/orders/17/items", "/v1/orders/*/items"),
            ("http://pay:9000/c/6f1e-aa", "/c/*"),
            ("http://pay", "/"),
            ("/to/http://a/b", "/to/http://a/b"),
            ("/a'b/[c]/%20/é", "/*/*/*/*"),
            (&"/a".repeat(30), &("/a".repeat(11) + "/**")),
        ] {
            assert_eq!(ServiceCall::folded(ServiceCall::path_of(target)), folded);
        }
    }
}
