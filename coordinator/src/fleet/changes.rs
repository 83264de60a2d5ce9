//! When a scenario's verdict counts as changed, and which way.

use refute_proto::ChangeKind;
use refute_verdict::{Standing, Verdict};

/// A scenario's verdict, and how it counts given the plan's `expect`. The worse comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Judged {
    pub standing: Standing,
    pub verdict: Verdict,
}

impl Judged {
    pub fn is_violation(self) -> bool {
        self.verdict.standing() == Standing::Failure
    }

    /// Whether a violation shows again in a rerun is chance, and so is no change.
    pub fn differs_from(self, other: Judged) -> bool {
        let is_alike = self.verdict == other.verdict || self.is_violation() && other.is_violation();
        self.standing != other.standing || !is_alike
    }
}

/// `decisive` is how the scenario last passed or failed, so that an inconclusive run between two
/// failures makes the second no regression, and does not hide a fix.
pub fn change(before: Judged, decisive: Option<Standing>, after: Judged) -> ChangeKind {
    let had_failed = decisive == Some(Standing::Failure);
    match (before.standing, after.standing) {
        (Standing::Failure, Standing::Failure) => ChangeKind::Regressed,
        (_, Standing::Failure) if had_failed => ChangeKind::Strengthened,
        (_, Standing::Failure) => ChangeKind::Regressed,
        (_, Standing::Pass) if had_failed => ChangeKind::Fixed,
        (Standing::Failure, _) => ChangeKind::Weakened,
        _ if after < before => ChangeKind::Weakened,
        _ => ChangeKind::Strengthened,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ChangeKind::*;
    use Verdict::*;

    fn judged(verdict: Verdict) -> Judged {
        let standing = verdict.standing();
        Judged { standing, verdict }
    }

    #[test]
    fn an_inconclusive_run_neither_hides_a_fix_nor_makes_a_failure_new() {
        let (failed, passed) = (Some(Standing::Failure), Some(Standing::Pass));
        for (decisive, before, after, kind) in [
            (failed, FailReproducible, InconclusiveEnv, Weakened),
            (failed, InconclusiveEnv, FailReproducible, Strengthened),
            (failed, InconclusiveEnv, PassHardening, Fixed),
            (passed, PassHardening, InconclusiveEnv, Weakened),
            (passed, InconclusiveEnv, FailReproducible, Regressed),
            (passed, InconclusiveEnv, PassHardening, Strengthened),
            (None, InconclusiveEnv, FailNondeterministic, Regressed),
        ] {
            assert_eq!(
                change(judged(before), decisive, judged(after)),
                kind,
                "{before} {after}"
            );
        }
        assert!(!judged(FailReproducible).differs_from(judged(FailNondeterministic)));
    }
}
