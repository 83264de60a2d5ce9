mod agreement;
mod brute_force;
mod examples;
mod own_models;
#[path = "../../../benches/checking/peer.rs"]
mod peer;
#[path = "../../../benches/checking/registers.rs"]
mod registers;
mod repeats;
mod simulation;

use refute_history::{Model, Observations, Operation};

use super::Linearizability;
use crate::{Budget, Check, Subject, examine};

fn with_subject<T>(model: Model, ops: &[Operation], then: impl FnOnce(Subject<'_>) -> T) -> T {
    then(Subject {
        model,
        ops,
        observations: &Observations::default(),
    })
}

fn check(model: Model, ops: &[Operation]) -> Check {
    with_subject(model, ops, |subject| {
        examine(&Linearizability::default(), subject, &Budget::default()).unwrap()
    })
}
