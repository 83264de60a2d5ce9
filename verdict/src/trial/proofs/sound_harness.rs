//! The harness was sound: no client program and no checker of the team's own crashed.

use refute_checker::ModelCheck;
use refute_history::{CommandCheck, CommandOutcome};

use super::Measured;
use crate::trial::facts::Facts;
use crate::words::count;
use crate::{Blame, InconclusiveReason, ProblemKind, StepRecord, TrialObservations, Verdict};

/// Python, Node.js, Java, Ruby and bash exit with 1 on an uncaught exception, as a checker does when it
/// rejects a history. The banner is all that tells the two apart.
const UNCAUGHT_EXCEPTION: [&str; 6] = [
    "Traceback (most recent call last):",
    "\nNode.js v",
    "Exception in thread \"",
    "in `<main>'",
    "in '<main>'",
    ": unbound variable",
];

pub(super) fn measure(facts: &Facts<'_>) -> Measured {
    let seen = &facts.record.seen;
    if facts.scenario.workload.is_none() {
        return Measured::not_needed("the scenario has no workload");
    }
    if let Some(problem) = facts
        .problems
        .iter()
        .find(|it| it.kind == ProblemKind::Client)
    {
        let reason = problem.message.clone();
        return Measured::Lacks(InconclusiveReason::new(
            Verdict::InconclusiveEnv,
            Blame::Harness,
            reason,
        ));
    }
    if let Some(crashed) = seen.client_crashes.first() {
        let (node, first) = (&crashed.node, &crashed.first);
        let crashes = count(
            seen.client_crashes.iter().map(|it| it.count).sum::<u64>(),
            "time",
        );
        let reason = format!(
            "a client crashed {crashes}, first on {node}: {first}; it must catch its errors, and \
             reply `unknown` or `fail`"
        );
        return Measured::Lacks(InconclusiveReason::new(
            Verdict::InconclusiveEnv,
            Blame::Harness,
            reason,
        ));
    }
    let checks = &seen.observations.command_checks;
    if let Some(crash) = checks.iter().find_map(|check| checker_crash(seen, check)) {
        let verdict = Verdict::InconclusiveOracleTooWeak;
        return Measured::Lacks(InconclusiveReason::new(verdict, Blame::Harness, crash));
    }
    match (facts.records_proofs(), checks.len()) {
        (false, _) => Measured::NotRecorded("whether a client crashed"),
        (true, 0) => Measured::Holds(format!(
            "no client crashed in {}",
            count(facts.ops.len(), "operation")
        )),
        (true, own) => Measured::Holds(format!(
            "no client crashed, and {} ran to the end",
            count(own, "own checker")
        )),
    }
}

/// How a team's own checker, or the program that plants its canary, crashed.
pub(in crate::trial) fn checker_crash(
    seen: &TrialObservations,
    check: &CommandCheck,
) -> Option<String> {
    if check.is_of_model() {
        let ran = &check.on_history;
        return (!ran.succeeded()).then(|| ModelCheck::failure(ran));
    }
    let step = |key: &'static str| {
        let mut steps = seen.steps.iter();
        let step = steps.find(|step| step.key == key && step.outcome.command == check.run);
        step.map(|step| &step.outcome)
    };
    let on_nothing = step(StepRecord::CHECKER_ON_NOTHING);
    let crashed = |outcome: &&CommandOutcome| match outcome.exit_code {
        Some(0 | 3) => false,
        Some(1) => {
            let said = outcome.output.trim();
            let has_banner = UNCAUGHT_EXCEPTION
                .iter()
                .any(|banner| said.contains(banner));
            has_banner || on_nothing.is_some_and(|on_nothing| fails_alike(on_nothing, said))
        }
        Some(_) | None => !outcome.timed_out,
    };
    let run = &check.run;
    let told = |on: &str, outcome: &CommandOutcome| {
        format!(
            "the checker `{run}` crashed on {on}: it {}; it must exit with 0 (valid), 1 (invalid) \
             or 3 (unknown), and raise no exception",
            outcome.summary()
        )
    };
    let on_history = Some(&check.on_history).filter(crashed);
    let on_canary = check.on_canary.as_ref().filter(crashed);
    (on_history.map(|outcome| told("the history", outcome)))
        .or_else(|| Some(told("its canary", on_canary?)))
        .or_else(|| {
            let planting = step(StepRecord::FAILED_CANARY)?.summary();
            Some(format!(
                "the `canary` of `{run}` printed no history: it {planting}"
            ))
        })
}

/// An error that a checker gives for an empty history too cannot be about the real one.
fn fails_alike(on_nothing: &CommandOutcome, said: &str) -> bool {
    let error = on_nothing.output.trim();
    let mut around_the_path = error.split(StepRecord::EMPTY_HISTORY);
    on_nothing.exit_code == Some(1)
        && !error.is_empty()
        && around_the_path.all(|part| said.contains(part))
}
