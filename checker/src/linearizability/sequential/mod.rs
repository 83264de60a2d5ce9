//! Linearizability with a user's own model.
//!
//! A [`model`] in Rust and a [`program`] are both a [`Machine`], whose answers for one key are kept
//! in a [`table`]. A key on which it acts as a [`register`] gets all the built-in checker's fast
//! paths, and any other gets the [`search`] that asks the model for each step.

mod canary;
mod dive;
mod explain;
mod model;
mod program;
mod recorded;
mod register;
mod search;
mod table;
mod verify;

use std::sync::OnceLock;

use refute_history::{Model, Nanos};

use super::decide::Finding;
use super::rounds;
use crate::{
    Anomaly, Budget, Canary, CanaryResult, Check, Checker, Malformed, Subject, Verification,
};
use model::Machine;
pub use model::{Request, SequentialModel};
pub use program::{Dialogue, Program};
pub use recorded::{ModelCheck, Recorded};
use search::Proof;
use table::Table;

/// The checker of linearizability with a model of one's own, for [`examine`](crate::examine) and
/// [`try_canary`](crate::try_canary). [`History::check_model`](crate::History::check_model) is the
/// short way to use it.
pub fn linearizable_as(model: &impl SequentialModel) -> impl Checker {
    Sequential(model::InRust(model))
}

struct Sequential<M>(M);

impl<M: Machine> Sequential<M> {
    fn attempt(
        &self,
        subject: Subject<'_>,
        positions: &[u32],
        round: u32,
        budget: &Budget,
        failure: &OnceLock<String>,
    ) -> Result<Finding<Proof>, Malformed> {
        let table = Table::new(&self.0, subject, positions, budget, failure)?;
        Ok(search::attempt(&table, round))
    }
}

impl<M: Machine> Checker for Sequential<M> {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        let failure = OnceLock::new();
        let subject = Subject {
            model: Model::Custom,
            ..subject
        };
        let check = rounds::check_each(
            subject,
            budget,
            |positions, round| self.attempt(subject, positions, round, budget, &failure),
            |positions, proof| {
                let table = Table::new(&self.0, subject, positions, budget, &failure)?;
                Ok(explain::anomalies(&table, proof))
            },
        )?;
        // What a broken model said of other keys is worth nothing either.
        Ok(failure.into_inner().map_or(check, Check::unknown))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, budget: &Budget) -> Verification {
        verify::verify(&self.0, subject, anomaly, budget)
    }

    /// No one change is sure to be wrong under a model that is not known.
    fn plant(&self, _: Subject<'_>, _: Nanos) -> Option<Canary> {
        None
    }

    fn search_canary_after(
        &self,
        subject: Subject<'_>,
        after_ts: Nanos,
        budget: &Budget,
    ) -> Option<CanaryResult> {
        Some(canary::search(self, subject, after_ts, budget))
    }
}

/// What the pass through time says of one key, when no faster way comes before it.
#[cfg(test)]
pub fn is_ordered_by_sweep(model: &impl SequentialModel, subject: Subject<'_>) -> bool {
    let (machine, budget, failure) = (model::InRust(model), Budget::default(), OnceLock::new());
    let positions = Vec::from_iter(0..subject.ops.len() as u32);
    let table = Table::new(&machine, subject, &positions, &budget, &failure).unwrap();
    let mut rounds = (0..).map(|round| search::step_by_step(&table, round));
    let finding = rounds.find(|finding| !matches!(finding, Finding::Open));
    matches!(finding, Some(Finding::Linearizable))
}
