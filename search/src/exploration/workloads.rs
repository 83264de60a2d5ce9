//! Other loads than the scenario's own: more or fewer clients and keys, another mix, another rate.

use rand::RngExt;
use rand::seq::IndexedRandom;
use refute_history::Model;
use refute_plan::{Rate, Workload};

use super::system::System;
use super::{Rng, Subject};

/// Each holds a connection, and servers limit those.
const MAX_CLIENTS: u32 = 48;

/// Each part changes half of the time.
pub fn varied(subject: &Subject<'_>, system: &System, rng: &mut Rng) -> Option<Workload> {
    let mut load = subject.scenario.workload.clone()?;
    if rng.random_bool(0.5) {
        let own = load.clients(system.nodes.len());
        let scaled = (own * [1, 4].choose(rng)? / 2).min(MAX_CLIENTS.max(own));
        load.clients = Some(scaled.max(own.min(2)));
    }
    // A system that was given one key may have no others: its requests need not even name it.
    if system.has_several_keys && rng.random_bool(0.5) {
        let most = load.keys.unwrap_or(u32::MAX);
        load.keys = Some(most.min(*[2, 3, 6, 12].choose(rng)?));
    }
    if let Some(Rate(rate)) = load.rate.as_mut().filter(|_| rng.random_bool(0.5)) {
        *rate *= [0.75, 2.0, 4.0].choose(rng)?;
    }
    let is_custom = subject.scenario.model == Some(Model::Custom);
    // The plan's author chose these weights, so they are only scaled. A generator has none.
    if load.ops.is_empty() && load.generator.is_none() {
        for operation in load.operations.values_mut() {
            if rng.random_bool(1.0 / 3.0) {
                operation.weight = Some(operation.weight() * 2.0);
            }
        }
    }
    if !is_custom && load.ops.is_empty() && system.op_types.len() > 1 && rng.random_bool(0.5) {
        // Writes keep the lead, since a fault must find something to lose.
        let weight = |op_type: refute_history::OpType| if op_type.is_write() { 3.0 } else { 1.0 };
        load.ops = system
            .op_types
            .iter()
            .map(|it| (*it, weight(*it)))
            .collect();
    }
    for weight in load.ops.values_mut() {
        *weight *= [1.0, 1.0, 2.0].choose(rng)?;
    }
    if matches!(
        subject.scenario.model,
        Some(Model::ListAppend | Model::RwRegister)
    ) {
        for (option, values) in [
            ("transaction_length", [3, 4, 6]),
            ("writes_per_key", [2, 4, 12]),
        ] {
            if !load.options.contains_key(option) && rng.random_bool(0.7) {
                load.options
                    .insert(option.to_owned(), (*values.choose(rng)?).into());
            }
        }
    }
    Some(load)
}
