//! The steps around a checker that keep it honest: the verifier and the canary.

use refute_history::{Nanos, Operation};

use crate::{Budget, CanaryResult, Check, Checker, Decision, Malformed, Subject};

/// Checks a history, and has every witness verified.
pub fn examine(
    checker: &dyn Checker,
    subject: Subject<'_>,
    budget: &Budget,
) -> Result<Check, Malformed> {
    let mut check = checker.check(subject, budget)?;
    if check.result == Decision::Valid && !subject.ops.iter().any(Operation::is_ok) {
        return Ok(Check::unknown("no operation succeeded"));
    }
    checker.verify_all(subject, &mut check.anomalies, budget);
    Ok(check)
}

/// Shows whether the checker could have caught an error after `after_ts` in this very history.
pub fn try_canary(
    checker: &dyn Checker,
    subject: Subject<'_>,
    after_ts: Nanos,
    budget: &Budget,
) -> CanaryResult {
    if let Some(searched) = checker.search_canary(subject, budget) {
        return searched;
    }
    let Some(canary) = checker.plant(subject, after_ts) else {
        return CanaryResult {
            caught: false,
            description: "no successful operation could carry a planted error".to_owned(),
        };
    };
    let mut ops = subject.ops.to_vec();
    for (position, op) in canary.ops {
        ops[position] = op;
    }
    let planted = Subject {
        model: subject.model,
        ops: &ops,
        observations: canary.observations.as_ref().unwrap_or(subject.observations),
    };
    let check = checker.check(planted, budget);
    CanaryResult {
        caught: check.is_ok_and(|check| check.result == Decision::Invalid),
        description: canary.description,
    }
}
