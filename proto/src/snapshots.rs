//! What an agent is asked to look at, and what it saw.

use refute_history::{SnapshotError, Table};
use refute_plan::Observer;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SnapshotSource {
    Observer(Box<Observer>),
    /// What the node's programs wrote through an Antithesis SDK, as JSON lines.
    Assertions,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Capture {
    Text(#[serde(with = "crate::base64_text")] Vec<u8>),
    Table(Table),
}

pub type Captured = Result<Capture, SnapshotError>;
