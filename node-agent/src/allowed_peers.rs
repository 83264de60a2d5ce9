//! The policy's `peers`: the hosts outside the system that a fault may name.

use refute_plan::{Endpoint, EndpointError, NamePattern, Subnet};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct AllowedPeers(Vec<Allowed>);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
enum Allowed {
    Addresses(Subnet),
    Names(NamePattern),
}

impl TryFrom<String> for Allowed {
    type Error = EndpointError;

    fn try_from(text: String) -> Result<Allowed, EndpointError> {
        match text.parse() {
            Ok(Endpoint::Addresses(range)) => Ok(Allowed::Addresses(range)),
            Ok(Endpoint::Name(_)) | Err(EndpointError::Name(_)) => text.parse().map(Allowed::Names),
            Err(error) => Err(error),
        }
    }
}

impl AllowedPeers {
    /// A name is allowed by name alone, since what it resolves to changes.
    pub fn allows(&self, asked: &Endpoint) -> bool {
        self.0.iter().any(|allowed| match (allowed, asked) {
            (Allowed::Addresses(range), Endpoint::Addresses(asked)) => range.contains(*asked),
            (Allowed::Names(pattern), Endpoint::Name(name)) => pattern.matches(name),
            _ => false,
        })
    }
}
