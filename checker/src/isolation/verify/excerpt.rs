//! The part of a history that bears on some witnesses, as the verifier reads it.

use refute_history::{Model, Operation, Outcome, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::shares::in_shares;
use super::super::transactions::in_cached_batches;
use crate::Anomaly;

pub type Key<'a> = (&'a Value, Option<&'a str>, &'a Value);

/// One step of one operation.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub op: &'a Operation,
    pub place: usize,
    pub key: Key<'a>,
    pub reads: bool,
    pub value: &'a Value,
}

pub fn access(op: &Operation, place: usize) -> Option<Access<'_>> {
    let answer = op
        .output
        .as_list()
        .filter(|_| op.is_ok() || op.input.is_null());
    let [f, key, value] = answer.or(op.input.as_list())?.get(place)?.as_list()? else {
        return None;
    };
    let reads = matches!(f.as_text()?, "r" | "read");
    Some(Access {
        op,
        place,
        key: (key, op.tenant(), &op.key),
        reads,
        value,
    })
}

pub fn steps(op: &Operation) -> impl Iterator<Item = Access<'_>> {
    (0..).map_while(move |place| access(op, place))
}

pub struct Excerpt<'a> {
    pub witnesses: FxHashMap<u64, &'a Operation>,
    pub unknowns: Vec<&'a Operation>,
    /// Every write and every `ok` read in the history, of the keys that the witnesses touch.
    pub accesses: FxHashMap<Key<'a>, Vec<Access<'a>>>,
}

impl<'a> Excerpt<'a> {
    pub fn new(
        model: Model,
        ops: &'a [Operation],
        anomalies: &[Anomaly],
        threads: usize,
    ) -> Excerpt<'a> {
        let ids: FxHashSet<&u64> = anomalies
            .iter()
            .flat_map(|anomaly| &anomaly.witness)
            .collect();
        let named = ops.iter().filter(|op| ids.contains(&op.op_id));
        let witnesses: FxHashMap<_, _> = named.map(|op| (op.op_id, op)).collect();
        let mut accesses = on_keys_of(witnesses.values().copied(), ops, threads);
        // The order of two register values may rest on what their readers read elsewhere.
        if model == Model::RwRegister {
            accesses = on_keys_of(
                accesses.values().flatten().map(|step| step.op),
                ops,
                threads,
            );
        }
        let unknowns = ops
            .iter()
            .filter(|op| op.outcome == Outcome::Unknown)
            .collect();
        Excerpt {
            witnesses,
            unknowns,
            accesses,
        }
    }
}

fn on_keys_of<'a>(
    some: impl Iterator<Item = &'a Operation>,
    all: &'a [Operation],
    threads: usize,
) -> FxHashMap<Key<'a>, Vec<Access<'a>>> {
    let mut places = FxHashMap::default();
    for step in some.flat_map(steps) {
        let next = places.len();
        places.entry(step.key).or_insert(next);
    }
    let mut shares = in_shares(all.len(), threads, |share| {
        let mut by_key = vec![Vec::new(); places.len()];
        let steps = in_cached_batches(&all[share]).flat_map(steps);
        for step in steps.filter(|step| !step.reads || step.op.is_ok()) {
            if let Some(place) = places.get(&step.key) {
                by_key[*place].push(step);
            }
        }
        by_key
    });
    let joined = places.into_iter().map(|(key, place)| {
        let parts = shares
            .iter_mut()
            .map(|by_key| std::mem::take(&mut by_key[place]));
        let whole = parts.reduce(|mut whole, part| {
            whole.extend(part);
            whole
        });
        (key, whole.unwrap_or_default())
    });
    joined.collect()
}
