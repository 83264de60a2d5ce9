//! The type of a fault, as records name it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A fault's `type`, as plans write it.
// It is no enum, because a later release may record a type that this one lacks.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(inline)]
pub struct FaultType(String);

impl FaultType {
    /// The name of the fault that falsifies a node's time.
    #[doc(hidden)]
    pub const CLOCK: &'static str = "clock";

    /// The packet mark of Refute's own connections, which no fault on calls hits. It has none of
    /// the bits that kube-proxy uses.
    #[doc(hidden)]
    pub const EXEMPT_MARK: u32 = 0x20a4;

    /// Its `type` in a plan.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it can keep its targets from other nodes. A false clock cannot. A type that this
    /// release does not know may, since doubt favours the system.
    pub fn may_separate_nodes(&self) -> bool {
        self.0 != FaultType::CLOCK
    }
}

impl<T: Into<String>> From<T> for FaultType {
    fn from(name: T) -> FaultType {
        FaultType(name.into())
    }
}

impl std::ops::Deref for FaultType {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl PartialEq<&str> for FaultType {
    fn eq(&self, name: &&str) -> bool {
        self.0 == *name
    }
}

impl fmt::Display for FaultType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use crate::FaultRecord;

    #[test]
    fn a_record_with_a_type_from_a_later_release_opens_and_keeps_it() {
        let record: FaultRecord = serde_json::from_str(r#"{"type": "meteor"}"#).unwrap();
        assert!(record.fault_type.may_separate_nodes());
        assert_eq!(serde_json::json!(record)["type"], "meteor");
    }
}
