//! Operations of one's own, as a plan describes them. Lint and the clients both read this.

mod input;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::input::{Earlier, Input, InputError, Part};
use crate::OpKind;

/// One operation of the model `custom`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OwnOperation {
    /// How often it is chosen, relative to the others. By default 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// `read` if it changes nothing. By default `write`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<OpKind>,
    /// A value, or a map or list of them: `unique`, `{one_of: [a, b]}`, `{range: [1, 5]}`,
    /// `{from: NAME, output: /id}`, `{from: NAME, input: /ref}` or a constant.
    #[serde(default, skip_serializing_if = "serde_json::Value::is_null")]
    pub input: serde_json::Value,
    /// Whether this read is also sent after the last heal.
    #[serde(rename = "final", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_final: bool,
}

impl OwnOperation {
    pub fn weight(&self) -> f64 {
        self.weight.unwrap_or(1.0)
    }
}
