//! Tells late from lost: how long final reads are repeated, and what their last answers then mean.
//!
//! A trial asks while it runs, and its judge asks again of the stored history.

use refute_checker::{Entry, FinalReads, Progress, Subject, find};
use refute_history::units::Period;
use refute_history::{Model, Nanos, Observations, Operation, Value};
use refute_plan::TrialSpec;

/// A node whose answers have not changed for this long has stopped, unless it was slower before.
const MIN_QUIET: Nanos = 3_000_000_000;

/// A system that shows its newest write is not simply behind, and gets this part of the deadline.
const HOLE_SHARE_OF_DEADLINE: Nanos = 6;

#[derive(Clone)]
pub struct CatchUp {
    model: Model,
    pub(crate) reads: FinalReads,
    /// From the first final read.
    pub(crate) deadline: Period,
    /// The deadline is a checker's `max_staleness`, rather than `settle.timeout`.
    pub(crate) is_staleness: bool,
    /// The plan holds what [`FinalReads`] finds against the system, unless it tolerates that.
    pub counts: bool,
    tolerated: Vec<String>,
    /// After a heal, clients must read a key before they overwrite it.
    pub reads_first: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replicas {
    /// They agree, and lack nothing.
    CaughtUp,
    /// They are behind in a way that the plan does not hold against them, so nothing waits.
    Accepted,
    /// They are behind, and it is too soon to say why.
    Undecided,
    /// Data was still arriving when the deadline had passed.
    Late,
    /// They are behind, and have not changed for this long.
    Stopped(Nanos),
}

impl CatchUp {
    pub fn of(spec: &TrialSpec) -> CatchUp {
        let (scenario, checkers) = (&spec.scenario, spec.scenario.checker_options());
        let option = |name| {
            checkers
                .iter()
                .filter_map(move |(_, options)| options.get(name))
        };
        let staleness =
            option("max_staleness").filter_map(|given| serde::Deserialize::deserialize(given).ok());
        let staleness: Option<Period> = staleness.max();
        let settling = spec
            .system
            .groups
            .iter()
            .map(|group| group.settle_timeout());
        let looks_for_loss = |entry: &Entry| {
            let kinds = [FinalReads::LOST, FinalReads::DIVERGENCE];
            entry.checks_data || kinds.iter().any(|kind| entry.anomalies.contains(kind))
        };
        let mut entries = checkers.iter().filter_map(|(name, _)| find(name));
        let model = scenario.model.unwrap_or(Model::Register);
        let is_threshold = |(name, _): &(String, _)| find(name).is_some_and(|it| it.is_threshold);
        let only_measures = spec.plan_version < 2 && checkers.iter().all(is_threshold);
        CatchUp {
            model,
            reads_first: model.overwrites() && !only_measures,
            reads: FinalReads {
                initial: option("initial")
                    .find_map(|given| given.as_i64())
                    .unwrap_or(0),
            },
            deadline: staleness.or(settling.max()).unwrap_or_default(),
            is_staleness: staleness.is_some(),
            counts: spec.plan_version >= 2 || entries.any(looks_for_loss),
            tolerated: scenario.tolerates.clone(),
        }
    }

    /// The keys to read once more, and how far the reads so far have watched them. None if no
    /// further read could change the verdict.
    pub fn keys_to_reread(&self, ops: &[Operation]) -> Option<(Vec<Value>, Nanos)> {
        let (replicas, progress) = self.judge(ops);
        (replicas == Replicas::Undecided).then_some((progress.behind, progress.watched_ts))
    }

    /// A garbled history is the checkers' to report.
    pub(crate) fn judge(&self, ops: &[Operation]) -> (Replicas, Progress) {
        let subject = Subject {
            model: self.model,
            ops,
            observations: &Observations::default(),
        };
        let progress = self.reads.progress(subject).unwrap_or_default();
        (self.weigh(&progress), progress)
    }

    fn weigh(&self, progress: &Progress) -> Replicas {
        let deadline_ts = progress.first_ts.saturating_add(self.deadline.nanos());
        let changes = &progress.changes;
        if progress.behind.is_empty() {
            return match changes.iter().any(|change| change.from_ts > deadline_ts) {
                true => Replicas::Late,
                false => Replicas::CaughtUp,
            };
        }
        let matters = |kind| self.counts && !self.tolerated.iter().any(|own| own == kind);
        let differ = progress.nodes_differ && matters(FinalReads::DIVERGENCE);
        if !(differ || progress.all_lack && matters(FinalReads::LOST)) {
            return Replicas::Accepted;
        }
        let (mut changed_ts, mut quiet) = (progress.first_ts, MIN_QUIET);
        for change in changes {
            // Data that comes in batches is given twice its longest pause.
            quiet = quiet.max((change.to_ts - changed_ts).saturating_mul(2));
            changed_ts = change.to_ts;
        }
        if changed_ts > deadline_ts {
            return Replicas::Late;
        }
        let has_only_holes = !progress.nodes_differ && !progress.lacks_newest && !self.is_staleness;
        let due_ts = match has_only_holes {
            true => changed_ts.saturating_add(self.deadline.nanos() / HOLE_SHARE_OF_DEADLINE),
            false => deadline_ts,
        };
        match progress.watched_ts >= due_ts.max(changed_ts.saturating_add(quiet)) {
            true => Replicas::Stopped(progress.watched_ts - changed_ts),
            false => Replicas::Undecided,
        }
    }
}
