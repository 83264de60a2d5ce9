//! What is to be explained: a trial, perhaps a finding of it, and the trial to compare it with.

use std::fmt;

use refute_history::nearest;
use refute_history::text::harmless;
use refute_plan::Purpose;
use refute_verdict::{
    Finding, RunResult, ScenarioResult, Standing, TrialOutcome, TrialResult, WitnessOperation,
};

use crate::sections::findings_of;
use crate::words::{clipped, list};

const MAX_NAMES_IN_HINT: usize = 12;
const NAME_CHARS: usize = 80;

#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub(super) result: &'a RunResult,
    pub(super) scenario: &'a ScenarioResult,
    pub(super) finding: Option<&'a Finding>,
    /// Absent if the scenario did not run.
    pub(super) trial: Option<&'a TrialResult>,
    /// It was asked for by its number, so the scenario's reason may be another trial's.
    is_of_trial: bool,
}

/// Shown, it says what the run lacks: `no finding F9`.
#[derive(Debug)]
pub struct UnknownSubject {
    lacks: String,
    pub hint: String,
}

impl fmt::Display for UnknownSubject {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str(&self.lacks)
    }
}

impl<'a> Inquiry<'a> {
    /// `what` is a finding's id, a scenario's name or a trial's number. By default it is the worst.
    pub fn named(result: &'a RunResult, what: Option<&str>) -> Result<Self, UnknownSubject> {
        let found = match what {
            Some(what) => Inquiry::find(result, what),
            None => Inquiry::worst(result),
        };
        found.ok_or_else(|| unknown(result, what))
    }

    fn find(result: &'a RunResult, what: &str) -> Option<Self> {
        let finding = |is_it: &dyn Fn(&Finding) -> bool| {
            Inquiry::of_finding(result, result.findings.iter().find(|it| is_it(it))?)
        };
        // A name without its cell stands for the worst cell.
        let scenario = || {
            let named = result
                .scenarios
                .iter()
                .filter(|it| it.name == what || it.label() == what);
            named.min_by_key(|it| (it.counts_as == Standing::LeftOut, it.counts_as, it.verdict))
        };
        finding(&|it| it.id == what)
            .or_else(|| Some(Inquiry::of_scenario(result, scenario()?)))
            .or_else(|| finding(&|it| it.id.eq_ignore_ascii_case(what)))
            .or_else(|| Inquiry::of_trial(result, what.parse().ok()?))
    }

    fn worst(result: &'a RunResult) -> Option<Self> {
        if let Some(finding) = result.findings.iter().find(|it| !it.expected) {
            return Inquiry::of_finding(result, finding);
        }
        let order = |it: &&ScenarioResult| (it.counts_as == Standing::LeftOut, it.counts_as);
        let scenario = result.scenarios.iter().min_by_key(order)?;
        Some(Inquiry::of_scenario(result, scenario))
    }

    pub fn of_finding(result: &'a RunResult, finding: &'a Finding) -> Option<Self> {
        let scenario = result.scenarios.iter().find(|it| finding.is_of(it))?;
        Some(Inquiry {
            result,
            scenario,
            finding: Some(finding),
            trial: scenario.trials.iter().find(|it| it.number == finding.trial),
            is_of_trial: false,
        })
    }

    fn of_scenario(result: &'a RunResult, scenario: &'a ScenarioResult) -> Self {
        let first = findings_of(result, scenario).next();
        if let Some(inquiry) = first.and_then(|it| Inquiry::of_finding(result, it)) {
            return inquiry;
        }
        // The trial that gave the scenario its reason, or else the worst that counts.
        let gave_reason = |trial: &TrialResult| {
            let both = scenario.reason.as_ref().zip(trial.reason.as_ref());
            both.is_some_and(|(whole, part)| whole.contains(part))
        };
        let is_aside = |it: &TrialResult| matches!(it.purpose, Purpose::Control | Purpose::Shrink);
        let order = |it: &&TrialResult| (is_aside(it), !gave_reason(it), it.outcome);
        Inquiry {
            result,
            scenario,
            finding: None,
            trial: scenario.trials.iter().min_by_key(order),
            is_of_trial: false,
        }
    }

    fn of_trial(result: &'a RunResult, number: u64) -> Option<Self> {
        result.scenarios.iter().find_map(|scenario| {
            Some(Inquiry {
                result,
                scenario,
                finding: result.findings.iter().find(|it| it.trial == number),
                trial: Some(scenario.trials.iter().find(|it| it.number == number)?),
                is_of_trial: true,
            })
        })
    }

    pub fn trial(&self) -> Option<&'a TrialResult> {
        self.trial
    }

    /// Equal for two inquiries that choose the same log lines.
    pub fn identity(&self) -> String {
        let id = |trial: Option<&'a TrialResult>| trial.map(|it| &it.id);
        let finding = self.finding.map(|it| (&it.checker, &it.kind));
        format!("{:?}", (id(self.trial), id(self.control()), finding))
    }

    pub(super) fn witness(&self) -> &'a [WitnessOperation] {
        self.finding.map_or(&[], |it| &it.witness)
    }

    pub(super) fn reason(&self) -> Option<&'a str> {
        let reason = match self.trial.filter(|_| self.is_of_trial) {
            Some(trial) => &trial.reason,
            None => &self.scenario.reason,
        };
        // A finding says it, unless the plan expected something of the scenario.
        (reason.as_deref()).filter(|_| self.finding.is_none() || self.scenario.expects_failure)
    }

    /// Its control. Failing that, a trial that held, best one without a fault.
    pub(super) fn control(&self) -> Option<&'a TrialResult> {
        let own = self.trial.filter(|it| it.outcome != TrialOutcome::Held)?;
        let serves = |it: &&TrialResult| {
            let is_control = it.purpose == Purpose::Control && it.outcome != TrialOutcome::Violated;
            it.id != own.id && it.whole && (is_control || it.outcome == TrialOutcome::Held)
        };
        let order = |it: &&TrialResult| {
            (
                it.purpose != Purpose::Control,
                !it.faults.is_empty(),
                it.seed != own.seed,
            )
        };
        self.scenario.trials.iter().filter(serves).min_by_key(order)
    }
}

fn unknown(result: &RunResult, what: Option<&str>) -> UnknownSubject {
    let shown = |name: &str| harmless(&clipped(name, NAME_CHARS));
    let some = |names: Vec<&str>| {
        let more = (names.len() > MAX_NAMES_IN_HINT).then(|| "…".to_owned());
        list(
            names
                .into_iter()
                .take(MAX_NAMES_IN_HINT)
                .map(shown)
                .chain(more),
        )
    };
    let ids = Vec::from_iter(result.findings.iter().map(|it| it.id.as_str()));
    let mut names = Vec::from_iter(result.scenarios.iter().map(|it| it.name.as_str()));
    names.dedup();
    let hint = match what.and_then(|what| nearest(what, names.clone())) {
        Some(name) if name.len() > 3 => format!("did you mean `{}`?", shown(name)),
        _ if ids.is_empty() => format!("it has no finding, and its scenarios are: {}", some(names)),
        _ => format!(
            "its findings are: {}; its scenarios are: {}",
            some(ids),
            some(names)
        ),
    };
    let named = what.map(|what| format!(" `{}`", shown(what)));
    let lacks = format!("no finding, scenario or trial{}", named.unwrap_or_default());
    UnknownSubject { lacks, hint }
}
