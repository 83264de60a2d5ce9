//! The steps around a checker that keep it honest: the verifier and the canary.

use refute_history::{Nanos, Operation};

use crate::{
    Anomaly, Budget, CanaryResult, Check, Checker, Decision, Malformed, Subject, Verification,
};

/// Checks a history, and has every witness verified. [`Check::drop_rejected`] acts on the outcome.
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

impl Anomaly {
    /// Why its verifier rejected the witness, if it did. That is Refute's mistake, and no finding.
    pub fn rejection(&self) -> Option<&str> {
        match &self.verification {
            Verification::Rejected(why) => Some(why),
            Verification::Verified | Verification::Unverified => None,
        }
    }
}

impl Check {
    /// The anomalies that count against the system.
    pub fn findings(&self) -> impl Iterator<Item = &Anomaly> {
        let is_invalid = self.result == Decision::Invalid;
        (self.anomalies.iter()).filter(move |anomaly| is_invalid && anomaly.rejection().is_none())
    }

    /// Why the verifier refused the complaint, if it refused all of it.
    pub fn rejection(&self) -> Option<&str> {
        let is_baseless = self.result == Decision::Invalid && self.findings().next().is_none();
        let first = self.anomalies.first().and_then(Anomaly::rejection);
        is_baseless.then(|| first.unwrap_or("it came with no witness"))
    }

    /// Removes the rejected anomalies and returns them. If none is left, the result is unknown.
    pub fn drop_rejected(&mut self) -> Vec<Anomaly> {
        let is_baseless = self.rejection().is_some();
        let rejected = (self.anomalies).extract_if(.., |anomaly| anomaly.rejection().is_some());
        let rejected = rejected.collect();
        if is_baseless {
            *self = Check::unknown(
                "the checker found an anomaly, but its verifier rejected the witness",
            );
        }
        rejected
    }
}

/// Shows whether the checker could have caught an error after `after_ts` in this very history.
pub fn try_canary(
    checker: &dyn Checker,
    subject: Subject<'_>,
    after_ts: Nanos,
    budget: &Budget,
) -> CanaryResult {
    if let Some(searched) = checker.search_canary_after(subject, after_ts, budget) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejected_witness_is_never_reported_as_invalid() {
        let rejected = Anomaly {
            verification: Verification::Rejected("it has an order".to_owned()),
            ..Anomaly::new("stale-read", vec![1], String::new())
        };
        let unverified = Anomaly::new("stale-read", vec![2], String::new());
        let mut both = Check::of(vec![rejected.clone(), unverified.clone()]);
        assert_eq!(both.drop_rejected(), std::slice::from_ref(&rejected));
        assert_eq!(both, Check::of(vec![unverified]));
        let mut alone = Check::of(vec![rejected]);
        assert_eq!(alone.rejection(), Some("it has an order"));
        alone.drop_rejected();
        assert_eq!(
            (alone.result, alone.anomalies.len()),
            (Decision::Unknown, 0)
        );
    }
}
