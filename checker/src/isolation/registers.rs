//! Traces each read of a register to its writer, or to several if they all wrote its value.

use refute_history::Outcome;
use refute_history::packed::Symbol;

use super::findings::Flaw;
use super::inference::Inference;
use super::origins::{INITIAL, REPEATED};
use super::transactions::StepId;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Write {
    value: Symbol,
    /// It failed, or its transaction replaced it.
    is_passing: bool,
    txn: u32,
    id: StepId,
}

pub fn trace(inference: &mut Inference<'_>, key: u32) {
    let txns = inference.txns;
    let ids = txns.steps_of(key).filter(|id| !txns.step(*id).is_read);
    let mut writes = Vec::from_iter(ids.map(|id| Write {
        value: txns.step(id).value,
        is_passing: txns.outcome_of(id) == Outcome::Fail || inference.is_replaced(id),
        txn: txns.txn_of(id),
        id,
    }));
    writes.sort_unstable();
    let values = Vec::from_iter(writes.iter().map(|write| write.value));
    if values.first() == Some(&Symbol::NULL) || values.windows(2).any(|pair| pair[0] == pair[1]) {
        inference.repeating_keys.push(key);
    }
    for visit in txns.visits(key) {
        let (mut own_value, mut first_read) = (None, None);
        for id in visit {
            let step = txns.step(id);
            match own_value {
                _ if !step.is_read => own_value = Some(step.value),
                Some(own) if own == step.value => {}
                Some(_) => inference.report(Flaw::OwnWrites(id)),
                None => {
                    let first = values.partition_point(|value| *value < step.value);
                    if resolve(inference, id, &writes[first..]) {
                        let first = *first_read.get_or_insert(id);
                        if txns.step(first).value != step.value {
                            inference.report(Flaw::Unrepeatable(id, first));
                        }
                    }
                }
            }
        }
    }
}

/// Whether the read has a writer. `writes` begins with those of its value, if there are any.
fn resolve(inference: &mut Inference<'_>, read: StepId, writes: &[Write]) -> bool {
    let (txns, step) = (inference.txns, inference.txns.step(read));
    let alike = || writes.iter().take_while(|write| write.value == step.value);
    let lasting = || {
        let lasting = alike().take_while(|write| !write.is_passing);
        let initial = step.value.is_null().then_some(INITIAL);
        lasting.map(|write| write.txn).chain(initial)
    };
    let mut others = lasting().filter(|txn| *txn != step.txn);
    match (others.next(), others.next()) {
        (Some(INITIAL), None) => inference.origins.set(step, INITIAL),
        (Some(writer), None) => {
            inference.committed[writer as usize] |= inference.reads_prove_commits;
            inference.origins.set(step, writer);
        }
        (Some(_), Some(_)) => {
            inference.origins.set(step, REPEATED);
            let writers = inference.versions.writers.entry((step.key, step.value));
            writers.or_insert_with(|| lasting().collect());
        }
        (None, _) => {
            inference.report(match alike().find(|write| write.txn != step.txn) {
                None if alike().next().is_none() => Flaw::Garbage(read, 0),
                None => Flaw::OwnWrites(read),
                Some(write) if txns.outcome_of(write.id) == Outcome::Fail => {
                    Flaw::Aborted(read, write.id)
                }
                Some(write) => Flaw::Intermediate(read, write.id),
            });
            return false;
        }
    }
    true
}
