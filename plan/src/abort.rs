//! A probe that stops the whole run when something that matters is suffering.

use refute_history::units::Period;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shorthand::absent;
use crate::{Place, Step};

/// A command that exits 0 when the run must stop, or a probe with its own times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum AbortIf {
    Command(String),
    Probe(AbortProbe),
}

/// One of `run` and `unhealthy`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AbortProbe {
    /// A shell command that exits 0 when the run must stop.
    #[serde(default, skip_serializing_if = "absent")]
    pub run: Option<String>,
    /// Where that command runs. By default beside a node.
    #[serde(default, skip_serializing_if = "absent")]
    pub on: Option<Place>,
    /// A URL. The run must stop when no node gets a success from it.
    #[serde(default, skip_serializing_if = "absent")]
    pub unhealthy: Option<String>,
    /// The pause between two probes. By default 1s.
    #[serde(default, skip_serializing_if = "absent")]
    pub every: Option<Period>,
    /// For each probe. By default 5s.
    #[serde(default, skip_serializing_if = "absent")]
    pub timeout: Option<Period>,
    /// How many probes in a row must say so. By default 1.
    #[serde(default, skip_serializing_if = "absent")]
    pub times: Option<u32>,
}

impl AbortIf {
    /// Its long form.
    #[doc(hidden)]
    pub fn probe(&self) -> AbortProbe {
        match self {
            AbortIf::Probe(probe) => probe.clone(),
            AbortIf::Command(run) => AbortProbe {
                run: Some(run.clone()),
                ..AbortProbe::default()
            },
        }
    }
}

#[doc(hidden)]
impl AbortProbe {
    pub fn command(&self) -> Option<Step> {
        let (run, on) = (self.run.clone()?, self.on);
        Some(Step::Placed { run, on })
    }

    pub fn every(&self) -> Period {
        self.every.unwrap_or(Period::from_millis(1000))
    }

    pub fn timeout(&self) -> Period {
        self.timeout.unwrap_or(Period::from_millis(5000))
    }

    pub fn times(&self) -> u32 {
        self.times.unwrap_or(1)
    }
}
