//! Counts what each key has done within a fixed window of time.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock;

/// Beyond this many, the key with the oldest window is forgotten.
const MAX_KEYS: usize = 10_000;

pub struct RateLimit<K> {
    max: u32,
    window: Duration,
    /// When each key's window began, and its count since.
    counts: Mutex<HashMap<K, (Instant, u32)>>,
}

impl<K: Clone + Eq + Hash> RateLimit<K> {
    pub fn new(max: u32, window: Duration) -> RateLimit<K> {
        RateLimit {
            max,
            window,
            counts: Mutex::default(),
        }
    }

    pub fn is_reached(&self, key: &K) -> bool {
        let counted = lock(&self.counts).get(key).copied();
        counted.is_some_and(|(since, count)| since.elapsed() < self.window && count >= self.max)
    }

    /// Counts one more, and says whether that is within the limit.
    pub fn count(&self, key: K) -> bool {
        let mut counts = lock(&self.counts);
        counts.retain(|_, (since, _)| since.elapsed() < self.window);
        if counts.len() >= MAX_KEYS && !counts.contains_key(&key) {
            let oldest = counts.iter().min_by_key(|(_, (since, _))| *since);
            if let Some(oldest) = oldest.map(|(key, _)| key.clone()) {
                counts.remove(&oldest);
            }
        }
        let (_, count) = counts.entry(key).or_insert((Instant::now(), 0));
        *count = count.saturating_add(1);
        *count <= self.max
    }
}
