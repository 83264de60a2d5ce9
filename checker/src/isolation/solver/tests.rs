//! The search against every order of a few nodes.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::dag::Dag;
use super::sat::{Answer, Literal, Sat, Theory};
use crate::Budget;

/// Of each clause's pairs of nodes, one must be in that order.
struct Clauses(Vec<Vec<(u32, u32)>>);

impl Clauses {
    fn broken(&self, is_before: impl Fn(u32, u32) -> bool) -> Option<&[(u32, u32)]> {
        let mut clauses = self.0.iter().map(Vec::as_slice);
        clauses.find(|pairs| !pairs.iter().any(|(a, b)| is_before(*a, *b)))
    }

    /// Nodes that have no place yet may still come in any order, after the others.
    fn have_order(&self, places: &mut [Option<usize>], next: usize) -> bool {
        let place = |node: u32| places[node as usize].unwrap_or(next);
        self.broken(|a, b| place(a) <= place(b)).is_none()
            && (next == places.len()
                || (0..places.len()).any(|node| {
                    let mut places = places.to_vec();
                    places[node].replace(next).is_none() && self.have_order(&mut places, next + 1)
                }))
    }
}

impl Theory for Clauses {
    fn broken_clause(&mut self, sat: &mut Sat) -> Option<Vec<Literal>> {
        let pairs = self.broken(|a, b| sat.dag.is_before(a, b))?;
        Some(pairs.iter().map(|(a, b)| sat.before(*a, *b)).collect())
    }
}

#[test]
fn an_order_is_found_exactly_if_there_is_one() {
    const NODES: u32 = 7;
    let (mut satisfied, mut conflicts) = (0, 0);
    for seed in 0..200 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut pair = || {
            let first = rng.random_range(0..NODES);
            (first, (first + rng.random_range(1..NODES)) % NODES)
        };
        let mut clause = || {
            let mut pairs = vec![pair(), pair(), pair()];
            pairs.sort_unstable();
            pairs.dedup();
            pairs
        };
        let mut clauses = Clauses((0..55).map(|_| clause()).collect());
        let mut sat = Sat::new(Dag::new(&Vec::from_iter(0..NODES), &[]));
        let answer = sat.solve(&mut clauses, u64::MAX, &Budget::default());
        let expected = match clauses.have_order(&mut [None; NODES as usize], 0) {
            true => Answer::Satisfied,
            false => Answer::Unsatisfiable,
        };
        assert_eq!(answer, expected, "seed {seed}");
        satisfied += u32::from(answer == Answer::Satisfied);
        conflicts += sat.conflicts;
    }
    assert!(
        (20..180).contains(&satisfied) && conflicts > 1_000,
        "{satisfied}, {conflicts}"
    );
}
