//! Measured values that show whether a fault landed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

crate::named_enum! {
    /// Who can tell that the fault was there.
    Side {
        Injector = "injector",
        Victim = "victim",
    }
}

/// What a measured value must be to count as proof.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
    /// The values of this name, summed over all of the fault's nodes, must reach it.
    SumAtLeast(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub side: Side,
    pub what: String,
    #[serde(serialize_with = "integer_if_possible")]
    pub value: f64,
    /// Where it was measured. Absent when it is about the whole system.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Present on the one value that decides this side on this node. Others only inform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs: Option<Bound>,
}

impl Evidence {
    /// The name of the value that says how long an action's command ran.
    #[doc(hidden)]
    pub const COMMAND_TIME: &'static str = "milliseconds that the command ran";

    /// The names of the values that count what a fault on calls, or on lookups, has hit.
    #[doc(hidden)]
    pub const REQUESTS_HIT: &'static str = "requests hit";
    #[doc(hidden)]
    pub const QUERIES_HIT: &'static str = "queries hit";

    pub fn new(side: Side, what: impl Into<String>, value: f64) -> Evidence {
        Evidence {
            side,
            what: what.into(),
            value,
            node: None,
            needs: None,
        }
    }

    #[must_use]
    pub fn needing(self, bound: Bound) -> Evidence {
        Evidence {
            needs: Some(bound),
            ..self
        }
    }

    /// Whether it meets its bound, given all the evidence of the same fault.
    pub fn holds(&self, all: &[Evidence]) -> bool {
        match self.needs {
            None => true,
            Some(Bound::AtLeast(bound)) => self.value >= bound,
            Some(Bound::AtMost(bound)) => self.value <= bound,
            Some(Bound::SumAtLeast(bound)) => {
                let alike = all.iter().filter(|other| other.what == self.what);
                alike.map(|other| other.value).sum::<f64>() >= bound
            }
        }
    }
}

fn integer_if_possible<S: Serializer>(value: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    let integer = *value as i64;
    if integer as f64 == *value || !value.is_finite() {
        serializer.serialize_i64(integer)
    } else {
        serializer.serialize_f64(*value)
    }
}
