//! Checks all the objects of a history, in parallel and in rounds of rising effort, so that one
//! hard key neither hides another's violation nor keeps the rest undecided.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use refute_history::Value;

use super::decide::{self, Counterexample, Finding};
use super::explain;
use super::object::{self, Object};
use super::sweep::{MAX_OPEN_CALLS, Stop};
use crate::{Anomaly, Budget, Check, Malformed, Subject};

/// More examples than this tell a reader nothing new.
const MAX_ANOMALIES: usize = 10;

/// A first round over fewer operations is over before a thread has started.
const OPS_WORTH_THREADS: usize = 4000;

/// Checks with a built-in model.
pub fn check(subject: Subject<'_>, initial: &Value, budget: &Budget) -> Result<Check, Malformed> {
    let object = |positions: &[u32]| Object::new(subject, positions, initial);
    check_each(
        subject,
        budget,
        |positions, round| {
            let object = object(positions)?;
            Ok(match budget.is_expired() {
                true => Finding::Stopped(Stop::Time),
                false => decide::attempt(&object, round, budget),
            })
        },
        |positions, proof| Ok(explained(&object(positions)?, positions, proof, budget)),
    )
}

/// Both functions are given the positions of one object's operations, and `attempt` a round.
pub fn check_each<Proof: Send>(
    subject: Subject<'_>,
    budget: &Budget,
    attempt: impl Fn(&[u32], u32) -> Result<Finding<Proof>, Malformed> + Sync,
    explain: impl Fn(&[u32], Proof) -> Result<Vec<Anomaly>, Malformed>,
) -> Result<Check, Malformed> {
    if u32::try_from(subject.ops.len()).is_err() {
        return Ok(Check::unknown(
            "the history has more than four billion operations",
        ));
    }
    let groups = object::group(subject.ops);
    let mut findings: Vec<_> = groups.iter().map(|_| Finding::Open).collect();
    for round in 0.. {
        let open: Vec<_> = (0..groups.len())
            .filter(|&group| matches!(findings[group], Finding::Open))
            .collect();
        if open.is_empty()
            || findings
                .iter()
                .any(|finding| matches!(finding, Finding::Refuted(_)))
        {
            break;
        }
        let is_small = round == 0 && subject.ops.len() < OPS_WORTH_THREADS;
        let attempts = in_parallel(&open, if is_small { 1 } else { budget.threads }, |group| {
            let finding = attempt(&groups[group], round)?;
            if matches!(finding, Finding::Linearizable | Finding::Refuted(_)) {
                budget.advance(groups[group].len() as u64);
            }
            Ok(finding)
        });
        for (group, finding) in attempts {
            findings[group] = finding?;
        }
    }

    let (mut anomalies, mut decided, mut undecided) = (Vec::new(), Vec::new(), Vec::new());
    let (mut stop, mut refuted) = (None, 0);
    for (group, finding) in findings.into_iter().enumerate() {
        match finding {
            Finding::Linearizable => decided.push(group),
            Finding::Refuted(proof) => {
                decided.push(group);
                refuted += 1;
                if refuted <= MAX_ANOMALIES {
                    anomalies.extend(explain(&groups[group], proof)?);
                }
            }
            Finding::Open => undecided.push(group),
            Finding::Stopped(reason) => {
                undecided.push(group);
                if matches!(reason, Stop::Memory) {
                    budget.mark_out_of_memory();
                }
                stop.get_or_insert(reason);
            }
        }
    }
    anomalies.sort_by_key(|anomaly| explain::KINDS.iter().position(|kind| *kind == anomaly.kind));
    anomalies.truncate(MAX_ANOMALIES);
    let mut check = match stop.filter(|_| anomalies.is_empty()) {
        Some(stop) => Check::unknown(reason(stop, undecided.len(), groups.len())),
        None => Check::of(anomalies),
    };
    if !undecided.is_empty() {
        let name = |group: usize| {
            let op = &subject.ops[groups[group][0] as usize];
            let tenant = op.tenant().map(|tenant| format!("{tenant}/"));
            tenant.unwrap_or_default() + &op.key.to_plain()
        };
        check.decided = decided.into_iter().map(name).collect();
        check.undecided = undecided.into_iter().map(name).collect();
    }
    check = check.measuring("keys", groups.len() as f64);
    Ok(match refuted {
        0 => check,
        _ => check.measuring("keys that are not linearizable", refuted as f64),
    })
}

fn explained(
    object: &Object<'_>,
    positions: &[u32],
    proof: Counterexample,
    budget: &Budget,
) -> Vec<Anomaly> {
    (proof.into_witnesses(object, budget))
        .iter()
        .map(|witness| explain::anomaly(object, positions, witness))
        .collect()
}

fn reason(stop: Stop, undecided: usize, keys: usize) -> String {
    let cause = match stop {
        Stop::Time | Stop::Work => "the time limit was reached".to_owned(),
        Stop::Memory => "the memory limit was reached".to_owned(),
        Stop::OpenCalls => {
            format!("more than {MAX_OPEN_CALLS} operations on one key were open at once")
        }
        Stop::Model => "the model failed".to_owned(),
        Stop::Text => "the answers to one key's `get`s exceed 4 GiB".to_owned(),
    };
    match keys {
        1 => cause,
        _ => format!("{cause}, with {undecided} of {keys} keys undecided"),
    }
}

/// Does the work for each item, and returns the results in the items' order.
fn in_parallel<T: Send>(
    items: &[usize],
    threads: usize,
    work: impl Fn(usize) -> T + Sync,
) -> Vec<(usize, T)> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let taken = std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
        taken.map(|&item| (item, work(item))).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let others: Vec<_> = (1..threads.min(items.len()))
            .map(|_| scope.spawn(worker))
            .collect();
        let mut results = worker();
        for other in others {
            results.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results.sort_unstable_by_key(|(item, _)| *item);
        results
    })
}
