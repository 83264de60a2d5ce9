//! Which keys are live, as all the clients of one node see it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use refute_history::Model;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::LoadSpec;

/// Every client keeps a little state for each key, and every node reads each in the end.
pub(super) const MAX_KEYS: u32 = 100_000;

/// Few keys, because bugs show where operations meet.
pub(super) fn key_count(spec: &LoadSpec) -> usize {
    let usual = match spec.model {
        Model::Register | Model::Session | Model::Kv => 3,
        Model::ListAppend | Model::RwRegister => 4,
        _ => 1,
    };
    spec.keys.unwrap_or(usual) as usize
}

pub(super) fn key_name(prefix: &str, number: usize) -> String {
    format!("{prefix}-k{number}")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum KeyDistribution {
    #[default]
    Uniform,
    Exponential,
}

/// One slot for each live key. A key that has grown long gives its slot to a fresh one.
///
/// All clients move to the fresh key at once, and so race to create it. Other nodes move through
/// the same names.
#[derive(Clone)]
pub(crate) struct KeyPool(Arc<[Slot]>);

#[derive(Default)]
struct Slot {
    generation: AtomicUsize,
    writes: AtomicUsize,
}

impl KeyPool {
    pub fn new(spec: &LoadSpec) -> KeyPool {
        let slots = 0..key_count(spec).min(MAX_KEYS as usize);
        KeyPool(slots.map(|_| Slot::default()).collect())
    }

    pub fn generations(&self) -> Vec<usize> {
        (0..self.0.len()).map(|it| self.generation(it)).collect()
    }

    pub fn resume(&self, generations: &[usize]) {
        for (slot, generation) in self.0.iter().zip(generations) {
            slot.generation.store(*generation, Relaxed);
        }
    }

    pub(super) fn generation(&self, slot: usize) -> usize {
        self.0[slot].generation.load(Relaxed)
    }

    /// Gives how many writes the key has had, or nothing if it has been retired.
    pub(super) fn count_write(&self, slot: usize, generation: usize) -> Option<usize> {
        let is_live = self.generation(slot) == generation;
        is_live.then(|| self.0[slot].writes.fetch_add(1, Relaxed) + 1)
    }

    /// Does nothing if another client has retired that key already.
    pub(super) fn retire(&self, slot: usize, generation: usize) {
        let Slot {
            generation: live,
            writes,
        } = &self.0[slot];
        let retired = live.compare_exchange(generation, generation + 1, Relaxed, Relaxed);
        if retired.is_ok() {
            writes.store(0, Relaxed);
        }
    }
}
