//! One attempt on one object, by the cheapest means that can settle it.

use refute_history::Model;

use super::object::{Action, Call, Object};
use super::problem::{Problem, Unsearchable};
use super::sweep::{self, Limits, Stop, Swept};
use super::zones::{self, Verdict};
use super::{holders, stale, unspelt, witness};
use crate::Budget;

/// Few states suffice to find an order in most histories, however concurrent they are.
pub const FIRST_ROUND: Limits = Limits {
    states: 16,
    variants: 1,
    work: u64::MAX,
    retries: 2,
};

/// The search near the place where a pass got stuck may cost what the pass did, or this much.
pub const LEAST_WORK_NEARBY: u64 = 100_000;

pub enum Finding<Proof = Counterexample> {
    Linearizable,
    Refuted(Proof),
    /// This round's limits were too tight.
    Open,
    Stopped(Stop),
}

/// Calls, by position in the history.
pub enum Counterexample {
    /// Witnesses that are as short as they should be.
    Short(Vec<Vec<u32>>),
    /// A witness that may well be longer than it need be.
    Long(Vec<u32>),
}

impl Counterexample {
    pub fn into_witnesses(self, object: &Object<'_>, budget: &Budget) -> Vec<Vec<u32>> {
        match self {
            Counterexample::Short(witnesses) => witnesses,
            Counterexample::Long(witness) => vec![witness::shrink(object, witness, budget)],
        }
    }
}

pub fn attempt(object: &Object<'_>, round: u32, budget: &Budget) -> Finding {
    let short = |witness| Finding::Refuted(Counterexample::Short(vec![witness]));
    let long = |witness| Finding::Refuted(Counterexample::Long(witness));
    let obvious = || {
        let witnesses = match object.subject.model {
            _ if round > 0 => Vec::new(),
            Model::Lock => {
                Vec::from_iter(holders::find(object).map(|excess| excess.acquires.into()))
            }
            _ if object.has_appends() => return unspelt::find(object, budget).map(long),
            _ => stale::find(object),
        };
        (!witnesses.is_empty()).then_some(Finding::Refuted(Counterexample::Short(witnesses)))
    };
    let problem = match Problem::new(object) {
        Ok(problem) => problem,
        Err(Unsearchable::Tokens(acquires)) => return short(acquires.into()),
        Err(Unsearchable::TooMuchText) => return Finding::Stopped(Stop::Text),
    };
    if let Some(values) = problem.unique_values.filter(|_| round == 0) {
        match zones::decide(&problem.calls, problem.starts[0], values) {
            Verdict::Ordered if !problem.has_mismatches => return Finding::Linearizable,
            // Where appends came before, a witness must also show what they cannot have left.
            Verdict::Conflict(calls) if object.has_appends() => {
                let at = calls
                    .iter()
                    .map(|&call| problem.calls[call as usize].begin)
                    .max();
                if let Some(witness) =
                    at.and_then(|at| witness::near(object, at, witness::SHRINKING, budget))
                {
                    return Finding::Refuted(Counterexample::Long(witness));
                }
            }
            Verdict::Conflict(calls) => {
                return obvious().unwrap_or_else(|| short(certain(object, &problem.calls, &calls)));
            }
            _ => {}
        }
    }
    let mut limits = FIRST_ROUND.wider(round);
    let (at, is_proof) = match sweep::run(&problem, &mut limits, budget) {
        Swept::Ordered => return Finding::Linearizable,
        Swept::Stopped(stop) => return obvious().unwrap_or(Finding::Stopped(stop)),
        Swept::Stuck { at, is_proof } => (at, is_proof),
    };
    if let Some(finding) = obvious() {
        return finding;
    }
    // A stretch starts from more states than the whole does, but is far shorter.
    let limits = Limits {
        work: (u64::MAX - limits.work).max(LEAST_WORK_NEARBY),
        retries: 0,
        ..limits.wider(2)
    };
    let near = |at| witness::near(object, at, limits, budget);
    if let Some(witness) = near(at).or_else(|| is_proof.then(|| witness::required(&object.calls))) {
        return long(witness);
    }
    match sweep::guided::run(&problem, round, budget) {
        Some(Swept::Ordered) => Finding::Linearizable,
        Some(Swept::Stuck { at, .. }) => {
            let witness = near(at).or_else(|| unspelt::rivals(object, at, round, budget));
            witness.map_or(Finding::Open, long)
        }
        _ => Finding::Open,
    }
}

/// Replaces each call whose outcome is unknown with the certain one that shows it took effect.
fn certain(object: &Object<'_>, calls: &[Call], positions: &[u32]) -> Vec<u32> {
    let is_certain = |call: &Call| object.op(call).is_ok();
    let mut finders: Vec<Option<&Call>> = vec![None; object.values.len()];
    for call in calls
        .iter()
        .filter(|call| !call.optional && call.needs_old())
    {
        let finder = &mut finders[call.old as usize];
        let rank = |call: &Call| (call.end, call.action == Action::Swap);
        *finder = finder
            .filter(|other| rank(other) <= rank(call))
            .or(Some(call));
    }
    let mut witness: Vec<u32> = positions
        .iter()
        .filter_map(|&position| {
            let first = &calls[position as usize];
            let chain = std::iter::successors(Some(first), |call| finders[call.new as usize]);
            chain
                .take(calls.len())
                .find(|call| is_certain(call))
                .map(|call| call.op)
        })
        .collect();
    witness.sort_unstable();
    witness.dedup();
    witness
}
