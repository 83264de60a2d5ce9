//! Named snapshots of the living system, for invariants to query.

use refute_history::units::Period;
use refute_history::{Options, TableFormat};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Member;
use crate::shorthand::absent;

/// How to take one snapshot: by one of `http`, `sql` and `command`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Observer {
    /// A node, a group for each of its nodes, or `each`. By default the first node.
    #[serde(default, skip_serializing_if = "absent")]
    pub node: Option<String>,
    /// A URL that answers a GET with JSON or CSV.
    #[serde(default, skip_serializing_if = "absent")]
    pub http: Option<String>,
    /// A query for the node's PostgreSQL.
    #[serde(default, skip_serializing_if = "absent")]
    pub sql: Option<String>,
    /// A shell command that prints JSON or CSV.
    #[serde(default, skip_serializing_if = "absent")]
    pub command: Option<String>,
    /// How to reach the server and log in, as for the driver `http` or `postgres`.
    #[serde(default, skip_serializing_if = "absent")]
    pub options: Options,
    /// By default JSON, JSON lines or CSV, whichever it is.
    #[serde(default, skip_serializing_if = "absent")]
    pub format: Option<TableFormat>,
    /// A JSON pointer to the rows, such as `/data`.
    #[serde(default, skip_serializing_if = "absent")]
    pub select: Option<String>,
    /// Columns that the table has even if no row mentions them.
    #[serde(default, skip_serializing_if = "absent")]
    pub columns: Vec<String>,
    /// Takes it during the load too, this often.
    #[serde(default, skip_serializing_if = "absent")]
    pub every: Option<Period>,
    /// For each answer. By default 5s.
    #[serde(default, skip_serializing_if = "absent")]
    pub timeout: Option<Period>,
}

#[doc(hidden)]
impl Observer {
    /// The words for `node` that mean every node.
    pub const EACH: [&'static str; 2] = ["each", "all"];

    pub fn timeout(&self) -> Period {
        self.timeout.unwrap_or(Period::from_millis(5000))
    }

    pub fn is_taken_on(&self, node: &Member) -> bool {
        match self.node.as_deref() {
            None => node.index == 0,
            Some(name) => {
                Observer::EACH.contains(&name)
                    || node.name == name
                    || node.group.as_deref() == Some(name)
            }
        }
    }
}
