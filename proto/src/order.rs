//! What an operator asks a coordinator to do.

use std::collections::BTreeMap;

use refute_history::units::Period;
use refute_plan::Vars;
use refute_verdict::{Checkout, ExplorationSettings, Selection};
use serde::{Deserialize, Serialize};

use crate::{OperatorError, ShippedFile};

/// It holds secrets, and so cannot be printed.
#[derive(Clone, Default)]
pub struct RunOrder {
    pub id: String,
    pub plan: Vec<u8>,
    pub settings: Settings,
    pub files: Vec<ShippedFile>,
    pub env: BTreeMap<String, String>,
    pub attended: bool,
    pub trace_parent: String,
}

/// It is kept in the index, so a new key must have a default, and be left out where it has that.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// These two are the operator's. They are written down, and never opened.
    pub plan_path: String,
    pub plan_dir: String,
    pub checkout: Option<Checkout>,
    pub overrides: Vars,
    pub selection: Selection,
    pub check_timeout: Option<Period>,
    pub soak_for: Option<Period>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exploration: Option<ExplorationSettings>,
    /// The most trials at once, of a run or a search. Absent for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub jobs: Option<u32>,
}

impl Settings {
    /// As the coordinator's index keeps them, and as the first release sends them.
    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    pub fn from_json(json: &[u8]) -> Result<Settings, OperatorError> {
        serde_json::from_slice(json).map_err(|cause| {
            OperatorError::Refused(format!("the run's settings are unreadable: {cause}"))
        })
    }
}
