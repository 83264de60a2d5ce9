//! Judges one trial: whether it is whole, what it violates, and what a pass would rest on.

mod audit;
mod behaviour;
mod checking;
mod exits;
mod facts;
mod host;
mod notes;
mod pass;
mod proofs;
mod schedule;
mod violation;

use std::borrow::Cow;

use refute_checker::Budget;
use refute_history::{Operation, Tally};
use refute_plan::{Cell, Plan, Scenario, Vars};

pub use behaviour::Behaviour;
pub(crate) use pass::Pass;
pub use proofs::reads_first;
pub(crate) use violation::{Origin, Violation};

use crate::{
    Blame, InconclusiveReason, ProblemKind, Program, Standing, TrialOutcome, TrialRecord,
    TrialResult, as_run,
};
use checking::Role;
use facts::Facts;
use proofs::Proofs;

/// The operations in the files that a [`TrialRecord`] names.
#[derive(Clone, Copy, Debug, Default)]
pub struct Histories<'a> {
    pub ops: &'a [Operation],
    pub reread: &'a [Operation],
}

/// Only [`judge_trial`] makes one, so a verdict cannot come from anything but records.
#[derive(Clone, Debug)]
pub struct JudgedTrial {
    pub(crate) scenario: String,
    pub(crate) cell: Cell,
    pub(crate) result: TrialResult,
    pub(crate) showing: TrialConclusion,
    /// The system was up and the trial got under way.
    pub(crate) ran: bool,
    pub(crate) all_landed: bool,
    pub(crate) schedule: schedule::ScheduleKey,
    /// Every checker decided the whole history, and those that found it valid caught a canary.
    pub(crate) decided: bool,
    /// None of the five proofs that the trial could have shown a bug is missing.
    pub(crate) could_have_failed: bool,
    /// How the system failed to come back after the last heal.
    pub(crate) not_recovered: Option<String>,
    /// From the last heal until the last node had settled.
    pub(crate) recovery_ms: Option<u64>,
    /// How a host was starved, by something other than a fault.
    pub(crate) starvation: Option<String>,
    /// What a starved host keeps from being a violation.
    pub(crate) excused: Option<String>,
    pub(crate) notes: Vec<notes::Note>,
    pub(crate) residue: Vec<String>,
    pub(crate) programs: Vec<Program>,
    pub(crate) behaviour: Option<Box<Behaviour>>,
}

#[derive(Clone, Debug)]
pub(crate) enum TrialConclusion {
    Held(Pass),
    /// Never empty, with one for each kind.
    Violated(Vec<Violation>),
    Short(InconclusiveReason),
}

impl JudgedTrial {
    pub fn scenario(&self) -> &str {
        &self.scenario
    }

    /// Whether it is a trial of this scenario, in this scenario's cell.
    #[doc(hidden)]
    pub fn is_of(&self, scenario: &Scenario) -> bool {
        scenario.is(&self.scenario, &self.cell)
    }

    pub fn result(&self) -> &TrialResult {
        &self.result
    }

    /// Present where a search or a shrinking chose the trial's scenario.
    #[doc(hidden)]
    pub fn behaviour(&self) -> Option<&Behaviour> {
        self.behaviour.as_deref()
    }

    #[doc(hidden)]
    pub fn is_violated(&self) -> bool {
        !self.violations().is_empty()
    }

    pub(crate) fn violations(&self) -> &[Violation] {
        match &self.showing {
            TrialConclusion::Violated(violations) => violations,
            _ => &[],
        }
    }

    pub(crate) fn shows(&self, like: &Violation) -> bool {
        self.violations().iter().any(|seen| seen.is_like(like))
    }

    #[doc(hidden)]
    pub fn has_problem(&self, kind: ProblemKind) -> bool {
        let mut problems = self.result.problems.iter();
        problems.any(|problem| problem.kind == kind)
    }

    /// Whether another seed would only meet the same unmet need or failed start.
    #[doc(hidden)]
    pub fn could_not_start(&self) -> bool {
        let never_connected = self.has_problem(ProblemKind::Client) && self.result.ops.ok == 0;
        self.has_problem(ProblemKind::UnmetNeed)
            || self.has_problem(ProblemKind::NeverReady)
            || never_connected
    }
}

/// Checks a trial's history and judges it. Each check and each canary asks `budget` for its own.
///
/// Gives nothing if the record is of a scenario that the plan does not have.
pub fn judge_trial(
    plan: &Plan,
    record: &TrialRecord,
    histories: Histories<'_>,
    budget: &dyn Fn() -> Budget,
) -> Option<JudgedTrial> {
    let plan = plan.in_cells(&record.cell);
    let planned = plan.scenarios.iter().find(|s| record.is_of(s))?;
    let scenario = record.variant.as_deref().unwrap_or(planned);
    let claim = plan.claims.iter().find(|c| c.id == scenario.falsifies)?;
    let spec = plan.trial(scenario, record.seed, record.purpose, &Vars::new());
    let (mut record, mut left_out) = (Cow::Borrowed(record), Vec::new());
    if record.purpose.is_guess() {
        left_out = behaviour::drop_unmatched(record.to_mut());
    }
    let mut facts = Facts::gather(&spec, claim.category, &record, histories);
    let checked = checking::check_all(&facts, budget);
    facts.checks = checked.checks;
    facts.problems.extend(checked.problems);
    let mut judged = conclude(facts);
    judged.result.notes.extend(left_out);
    Some(judged)
}

fn conclude(facts: Facts<'_>) -> JudgedTrial {
    let (record, seen) = (facts.record, &facts.record.seen);
    let complete = pass::Complete::of(&facts);
    let (is_complete, proofs) = (complete.is_ok(), Proofs::of(&facts));
    let mut excused = None;
    let showing = match complete {
        Err(shortfall) => TrialConclusion::Short(shortfall),
        Ok(complete) => {
            let found = violation::find(&facts);
            excused = found.excused.as_ref().map(|excuse| excuse.reason.clone());
            match (found.violations, found.excused) {
                (violations, _) if !violations.is_empty() => TrialConclusion::Violated(violations),
                (_, Some(shortfall)) => TrialConclusion::Short(shortfall),
                _ => Pass::gather(complete, &facts, &proofs)
                    .map_or_else(TrialConclusion::Short, TrialConclusion::Held),
            }
        }
    };
    let (outcome, blame, reason) = match &showing {
        TrialConclusion::Held(_) => (TrialOutcome::Held, None, None),
        TrialConclusion::Violated(violations) => {
            let symptom = violations.first().map(|first| first.symptom.clone());
            (TrialOutcome::Violated, Some(Blame::Sut), symptom)
        }
        TrialConclusion::Short(short) => {
            let outcome = match short.verdict.standing() {
                Standing::Partial => TrialOutcome::Partial,
                _ => TrialOutcome::Inconclusive,
            };
            (outcome, Some(short.blame), Some(short.reason.clone()))
        }
    };
    let (ran, audit, notes) = (
        facts.ran(),
        audit::audit(&facts, &proofs),
        notes::of(&facts),
    );
    let asked_for = facts.checks.iter().filter(|it| it.role != Role::Advisory);
    let checks = asked_for.map(|checked| checked.result.clone()).collect();
    JudgedTrial {
        scenario: record.scenario.clone(),
        cell: record.cell.clone(),
        showing,
        ran,
        all_landed: pass::Landed::of(&facts).is_ok(),
        schedule: schedule::ScheduleKey::of(&facts),
        decided: pass::Decided::of(&facts).is_ok(),
        could_have_failed: proofs.all().iter().all(|proof| proof.require().is_ok()),
        not_recovered: proofs::not_recovered(&facts),
        recovery_ms: facts.recovery_ms(),
        starvation: host::starvation(&facts),
        excused,
        residue: seen.residue.clone(),
        programs: seen.programs.clone(),
        behaviour: (record.variant.is_some()).then(|| Box::new(Behaviour::of(&facts))),
        result: TrialResult {
            number: record.number,
            id: record.id.clone(),
            seed: record.seed,
            purpose: record.purpose,
            started_at: record.started_at.clone(),
            outcome,
            blame,
            reason,
            whole: is_complete,
            history: record.history.as_ref().map(|file| file.path.clone()),
            ops: Tally::of(facts.ops),
            checks,
            faults: facts.faults,
            schedule: as_run::steps(facts.scenario, record),
            audit,
            notes: notes.iter().map(|note| note.text.clone()).collect(),
            problems: facts.problems,
            nodes: seen.observations.nodes.clone(),
            load: seen.observations.load,
            phases: seen.phases.clone(),
            node_events: seen.observations.node_events.clone(),
            recoveries: seen.recoveries.clone(),
            command: seen.command.clone(),
            steps: seen.steps.clone(),
            logs: seen.logs.clone(),
            hosts: seen.hosts.clone(),
        },
        notes,
    }
}
