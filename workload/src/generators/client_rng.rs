//! One client's source of chance, of keys and of unique values.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::{Model, OpType, Value};

use super::key_pool::{KeyDistribution, KeyPool, MAX_KEYS, key_count, key_name};
use crate::spec::Stripe;
use crate::{ClientError, LoadSpec, UsedKey};

pub(crate) fn usual_mix(model: Model) -> &'static [(OpType, f64)] {
    use OpType::*;
    match model {
        Model::Register => &[(Read, 2.0), (Write, 1.0), (Cas, 1.0)],
        Model::Session => &[(Read, 2.0), (Write, 1.0)],
        Model::Kv => &[(Get, 4.0), (Put, 1.0), (Append, 3.0)],
        Model::Lock => &[(Acquire, 1.0), (Release, 1.0)],
        Model::Lease => &[(Acquire, 1.0), (Use, 6.0), (Renew, 1.0), (Release, 1.0)],
        Model::Set => &[(Add, 9.0), (Read, 1.0)],
        Model::Counter => &[(Add, 2.0), (Read, 1.0)],
        Model::Ledger => &[(Transfer, 1.0), (Read, 1.0)],
        // More goes in than comes out, so that a fault always finds something to lose.
        Model::Queue => &[(Enqueue, 3.0), (Dequeue, 2.0)],
        Model::Log => &[(Append, 4.0), (Read, 1.0)],
        Model::Membership => &[(Join, 1.0), (Leave, 1.0), (View, 2.0)],
        Model::ListAppend | Model::RwRegister => &[(Txn, 1.0)],
        // Rare compactions leave watchers a past to resume from.
        Model::Watch => &[(Put, 6.0), (Delete, 3.0), (Watch, 4.0), (Compact, 0.25)],
        Model::Custom => &[],
    }
}

/// The key that this client last took from one slot of the pool.
struct Slot {
    key: Value,
    generation: usize,
    used: bool,
}

pub(super) struct ClientRng {
    rng: ChaCha8Rng,
    pub values: Stripe,
    unique_above: u64,
    mix: Vec<(OpType, f64)>,
    prefix: String,
    slots: Vec<Slot>,
    pool: KeyPool,
    distribution: KeyDistribution,
}

impl ClientRng {
    pub fn new(
        spec: &LoadSpec,
        client: u32,
        pool: KeyPool,
        distribution: KeyDistribution,
        unique_above: u64,
    ) -> Result<ClientRng, ClientError> {
        let mut mix = spec.ops.clone();
        let belongs = |op: &OpType| match spec.model {
            Model::Custom => op.own_kind().is_some(),
            model => model.op_types().contains(op),
        };
        mix.retain(|(op, weight)| *weight > 0.0 && belongs(op));
        if mix.is_empty() {
            let message = format!("`ops` gives no operation of `{}` a weight", spec.model);
            return Err(ClientError::new(message));
        }
        if !(1..=MAX_KEYS).contains(&spec.keys.unwrap_or(1)) {
            let message = format!("`keys` must be from 1 to {MAX_KEYS}");
            return Err(ClientError::new(message));
        }
        let mut rng = ChaCha8Rng::seed_from_u64(spec.seed);
        rng.set_stream(client.into());
        let slots = (0..key_count(spec)).map(|number| Slot {
            key: key_name(&spec.key_prefix, number).into(),
            generation: 0,
            used: false,
        });
        Ok(ClientRng {
            rng,
            values: Stripe::new(spec, client),
            unique_above,
            mix,
            prefix: spec.key_prefix.clone(),
            slots: slots.collect(),
            pool,
            distribution,
        })
    }

    pub fn below(&mut self, bound: u64) -> u64 {
        self.rng.random_range(0..bound)
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.rng.random::<f64>() < share
    }

    /// A positive number that nobody else writes.
    pub fn unique(&mut self) -> i64 {
        (self.unique_above + self.values.draw()) as i64 + 1
    }

    pub fn highest_unique(&self) -> u64 {
        self.unique_above + self.values.end()
    }

    pub fn between(&mut self, low: i64, high: i64) -> i64 {
        self.rng.random_range(low..=high)
    }

    pub fn allows(&self, op_type: OpType) -> bool {
        self.mix.iter().any(|(op, _)| *op == op_type)
    }

    pub fn op_type(&mut self) -> OpType {
        self.op_type_among(|_| true).unwrap_or(self.mix[0].0)
    }

    pub fn op_type_among(&mut self, fits: impl Fn(OpType) -> bool) -> Option<OpType> {
        let fitting = || self.mix.iter().filter(|(op, _)| fits(*op));
        let total: f64 = fitting().map(|(_, weight)| weight).sum();
        let mut point = self.rng.random::<f64>() * total;
        let hit = fitting().find(|(_, weight)| {
            point -= weight;
            point < 0.0
        });
        hit.map(|(op, _)| *op)
    }

    pub fn slot(&mut self) -> usize {
        let count = self.slots.len();
        match self.distribution {
            KeyDistribution::Uniform => self.below(count as u64) as usize,
            // The last is the busiest, since a fault spares the first.
            KeyDistribution::Exponential => {
                count - 1 - self.rng.random::<u64>().trailing_zeros() as usize % count
            }
        }
    }

    pub fn key(&mut self, slot: usize) -> Value {
        let generation = self.pool.generation(slot);
        if generation > self.slots[slot].generation {
            let number = generation * self.slots.len() + slot;
            self.slots[slot].key = key_name(&self.prefix, number).into();
            self.slots[slot].generation = generation;
        }
        self.slots[slot].used = true;
        self.slots[slot].key.clone()
    }

    pub fn any_key(&mut self) -> Value {
        let slot = self.slot();
        self.key(slot)
    }

    /// The slot of a key that is still live.
    pub fn slot_of(&self, key: &str) -> Option<usize> {
        let number: usize = key.rsplit_once("-k")?.1.parse().ok()?;
        let slot = number % self.slots.len();
        (self.slots[slot].key.as_text() == Some(key)).then_some(slot)
    }

    /// Whether it is one of the first `count` keys, and the load has another.
    pub fn is_spare(&self, key: &str, count: usize) -> bool {
        self.slot_of(key)
            .is_some_and(|slot| slot < count.min(self.slots.len() - 1))
    }

    /// How many writes the slot's key has had from this node's clients, with this one.
    pub fn count_write(&self, slot: usize) -> usize {
        let generation = self.slots[slot].generation;
        self.pool.count_write(slot, generation).unwrap_or(0)
    }

    pub fn retire(&self, slot: usize) {
        self.pool.retire(slot, self.slots[slot].generation);
    }

    pub fn used_keys(&self) -> impl Iterator<Item = UsedKey> {
        self.slots.iter().enumerate().flat_map(move |(at, slot)| {
            let generations = 0..slot.generation + usize::from(slot.used);
            generations.map(move |n| UsedKey(key_name(&self.prefix, n * self.slots.len() + at)))
        })
    }
}
