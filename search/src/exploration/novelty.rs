//! Which trials showed something new, so that their schedules are worth changing.

use std::collections::BTreeSet;

use rand::seq::IndexedRandom;
use refute_plan::Point;
use refute_verdict::Behaviour;
use serde::{Deserialize, Serialize};

use super::Rng;
use super::recipe::Recipe;

const MAX_BEHAVIOURS: usize = 10_000;
const MAX_SCHEDULES: usize = 100;

/// A point says more than an error, and an error more than an order, which is often chance.
const POINT_WORTH: f64 = 4.0;
const ERROR_WORTH: f64 = 2.0;
/// The team itself has said that this state matters.
const ASSERTION_WORTH: f64 = 10.0;
const MAX_WORTH: f64 = 20.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Novelty {
    /// The hash of each kind of error, and of each pair of points that came one after the other.
    seen: BTreeSet<u32>,
    corpus: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Entry {
    recipe: Recipe,
    /// How much it showed for its time. It falls each time that the schedule is chosen.
    weight: f64,
}

/// FNV-1a. The hashes are stored, so no upgrade may change them.
fn hash(texts: &[&str]) -> u32 {
    let bytes = texts.iter().flat_map(|text| text.bytes().chain([0]));
    bytes.fold(0x811c_9dc5, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    })
}

impl Novelty {
    pub fn count(&self) -> u64 {
        self.seen.len() as u64
    }

    pub fn learn(&mut self, recipe: &Recipe, behaviour: &Behaviour, new_points: u64) {
        let errors = self.add(behaviour.errors.iter().map(|error| hash(&[error])));
        let mut points: Vec<&Point> = behaviour.points.iter().collect();
        points.sort_by_key(|point| (&point.node, point.seen.from_ts));
        let pairs = points
            .windows(2)
            .filter(|pair| pair[0].node == pair[1].node);
        let orders =
            self.add(pairs.map(|pair| hash(&[&pair[0].when.clause(), &pair[1].when.clause()])));
        let reached = self.add(
            behaviour
                .reached
                .iter()
                .map(|name| hash(&["reached", name])),
        );
        let worth = new_points as f64 * POINT_WORTH
            + reached * ASSERTION_WORTH
            + errors * ERROR_WORTH
            + orders.sqrt();
        if worth > 0.0 {
            self.corpus.push(Entry {
                recipe: recipe.clone(),
                weight: worth.min(MAX_WORTH) / (recipe.cost_ms() + 1000) as f64,
            });
            self.corpus.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            self.corpus.truncate(MAX_SCHEDULES);
        }
    }

    /// Gives how many were new.
    fn add(&mut self, hashes: impl Iterator<Item = u32>) -> f64 {
        let is_new = |hash: &u32| self.seen.len() < MAX_BEHAVIOURS && self.seen.insert(*hash);
        hashes.filter(is_new).count() as f64
    }

    pub fn choose(&mut self, rng: &mut Rng) -> Option<Recipe> {
        let places = Vec::from_iter(0..self.corpus.len());
        let place = places
            .choose_weighted(rng, |it| self.corpus[*it].weight)
            .ok()?;
        let entry = &mut self.corpus[*place];
        entry.weight = (entry.weight * 0.9).max(f64::MIN_POSITIVE);
        Some(entry.recipe.clone())
    }
}
