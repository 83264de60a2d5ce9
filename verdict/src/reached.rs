//! Which of the system's own assertions some trial has reached.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::words::count;
use crate::{Blame, InconclusiveReason, JudgedTrial, Verdict};

const MAX_ASSERTIONS: usize = 5000;
const NAMED: usize = 3;

/// By their messages. A `sometimes` is reached once it has held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reached(BTreeMap<String, bool>);

impl Reached {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, trial: &JudgedTrial) {
        (trial.result.checks.iter()).for_each(|it| self.add_all(&it.check.reached));
    }

    pub fn join(&mut self, other: &Reached) {
        self.add_all(&other.0);
    }

    fn add_all(&mut self, reached: &BTreeMap<String, bool>) {
        for (name, held) in reached {
            if self.0.len() < MAX_ASSERTIONS || self.0.contains_key(name) {
                *self.0.entry(name.clone()).or_default() |= held;
            }
        }
    }

    /// An assertion that no trial reached shows that a part of the system went untested.
    pub fn shortfall(&self) -> Option<InconclusiveReason> {
        let unreached = self.0.iter().filter(|(_, held)| !**held);
        let names = Vec::from_iter(unreached.map(|(name, _)| format!("`{name}`")));
        let reason = format!(
            "{} held in no trial: {}{}; add load or faults that reach each, or list it under \
             `not_reached`",
            count(names.len(), "assertion"),
            names[..names.len().min(NAMED)].join(", "),
            if names.len() > NAMED { ", …" } else { "" },
        );
        (!names.is_empty())
            .then(|| InconclusiveReason::new(Verdict::PartialModel, Blame::Harness, reason))
    }
}
