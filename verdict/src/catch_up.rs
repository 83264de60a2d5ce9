//! Tells late from lost: how long final reads are repeated, and what their last answers then mean.
//!
//! A trial asks while it runs, and its judge asks again of the stored history.

use refute_checker::{Entry, FinalReads, Progress, Subject, find};
use refute_history::units::Period;
use refute_history::{Category, Model, Nanos, Observations, Operation, Value};
use refute_plan::TrialSpec;

/// A node whose answers have not changed for this long has stopped, unless it was slower before.
const MIN_QUIET: Nanos = 3_000_000_000;

/// Nodes that have caught up must stay so for a few more reads, in case one was lucky.
const CONFIRMATION_TIME: Nanos = 100_000_000;

/// Nodes that agree and do not change have nobody to catch up with, and get less than a long
/// deadline: this time, or that part of it.
const MIN_STANDSTILL: Nanos = 10_000_000_000;
const STANDSTILL_SHARE: Nanos = 3;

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
        CatchUp {
            model: scenario.model.unwrap_or(Model::Register),
            reads: FinalReads {
                initial: option("initial")
                    .find_map(|given| given.as_i64())
                    .unwrap_or(0),
                keeps_latest: spec.category == Some(Category::Durability),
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
        (replicas == Replicas::Undecided).then_some((progress.keys, progress.watched.to_ts))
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
        if !progress.is_behind() {
            return confirm(progress, deadline_ts);
        }
        let matters = |kind| self.counts && !self.tolerated.iter().any(|own| own == kind);
        let differ = progress.nodes_differ && matters(FinalReads::DIVERGENCE);
        if !(differ || progress.all_lack && matters(FinalReads::LOST)) {
            return Replicas::Accepted;
        }
        let (mut changed_ts, mut quiet) = (progress.watched.from_ts, MIN_QUIET);
        for change in &progress.changes {
            if change.to_ts > deadline_ts {
                return Replicas::Late;
            }
            // Data that comes in batches is given twice its longest pause.
            quiet = quiet.max((change.to_ts - changed_ts).saturating_mul(2));
            changed_ts = changed_ts.max(change.to_ts);
        }
        let standstill = match progress.nodes_differ || self.is_staleness {
            true => Nanos::MAX,
            false => MIN_STANDSTILL.max(self.deadline.nanos() / STANDSTILL_SHARE),
        };
        let due_ts = deadline_ts.min(changed_ts.saturating_add(standstill));
        match progress.watched.to_ts >= due_ts.max(changed_ts.saturating_add(quiet)) {
            true => Replicas::Stopped(progress.watched.to_ts - changed_ts),
            false => Replicas::Undecided,
        }
    }
}

/// For nodes whose last answers agree and lack nothing.
fn confirm(progress: &Progress, deadline_ts: Nanos) -> Replicas {
    let Some(last) = progress.changes.last() else {
        return Replicas::CaughtUp;
    };
    let is_late = progress.changes.iter().any(|it| it.from_ts > deadline_ts);
    if is_late || progress.relapse_ts > Some(deadline_ts) {
        return Replicas::Late;
    }
    let after_relapse = progress.relapse_ts.map(|ts| ts + MIN_QUIET);
    match Some(progress.watched.to_ts) >= after_relapse.max(Some(last.to_ts + CONFIRMATION_TIME)) {
        true => Replicas::CaughtUp,
        false => Replicas::Undecided,
    }
}
