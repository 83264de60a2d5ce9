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
