//! The trials of one scenario, and the questions that both `next` and the verdict put to them.

use refute_plan::{Plan, Purpose, Scenario};

use crate::failed_start::reason_to_skip;
use crate::trial::Violation;
use crate::{JudgedTrial, ProblemKind};

pub(crate) struct Trials<'a> {
    pub all: Vec<&'a JudgedTrial>,
    /// Why the scenario gets no trial, after what another scenario has shown.
    skipped: Option<String>,
}

impl<'a> Trials<'a> {
    pub fn of(scenario: &Scenario, done: &'a [JudgedTrial]) -> Trials<'a> {
        Trials {
            all: done.iter().filter(|t| t.is_of(scenario)).collect(),
            skipped: None,
        }
    }

    /// The same, for a run in which the scenario's trials follow those of others.
    pub fn planned(plan: &Plan, scenario: &Scenario, done: &'a [JudgedTrial]) -> Trials<'a> {
        let mut trials = Trials::of(scenario, done);
        if trials.all.is_empty() {
            trials.skipped = reason_to_skip(plan, scenario, done);
        }
        trials
    }

    pub fn with(&self, purpose: Purpose) -> impl Iterator<Item = &'a JudgedTrial> + Clone {
        let all = self.all.iter().copied();
        all.filter(move |trial| trial.result.purpose == purpose)
    }

    /// Those that count towards a verdict.
    pub fn counting(&self) -> impl Iterator<Item = &'a JudgedTrial> + Clone {
        let all = self.all.iter().copied();
        all.filter(|trial| trial.result.purpose.counts())
    }

    pub fn showing(&self, like: &Violation) -> impl Iterator<Item = &'a JudgedTrial> {
        self.counting().filter(move |trial| trial.shows(like))
    }

    /// Each kind of violation, with the first trial that shows it.
    pub fn kinds(&self) -> Vec<(&'a JudgedTrial, &'a Violation)> {
        let mut kinds: Vec<(&JudgedTrial, &Violation)> = Vec::new();
        for trial in self.counting() {
            for violation in trial.violations() {
                if !kinds.iter().any(|(_, known)| known.is_like(violation)) {
                    kinds.push((trial, violation));
                }
            }
        }
        kinds
    }

    /// The first kind of violation that two trials show.
    pub fn reproduced(&self) -> Option<&'a Violation> {
        let mut kinds = self.kinds().into_iter().map(|(_, violation)| violation);
        kinds.find(|violation| self.showing(violation).count() >= 2)
    }

    /// Those of `seeds` that no planned trial has had.
    pub fn untried(&self, seeds: &[u64]) -> Vec<u64> {
        let tried = self.with(Purpose::Planned).map(|trial| trial.result.seed);
        let tried: std::collections::HashSet<u64> = tried.collect();
        seeds
            .iter()
            .copied()
            .filter(|s| !tried.contains(s))
            .collect()
    }

    /// Why another seed would only wait for the same failed start, if it would.
    pub fn hopeless(&self) -> Option<String> {
        let never_started = self.all.iter().all(|trial| trial.could_not_start());
        let first = self.all.first().filter(|_| never_started);
        let own = first.map(|first| match first.has_problem(ProblemKind::Client) {
            true => "the clients did not work under the first seed".to_owned(),
            false => "the system did not start under the first seed".to_owned(),
        });
        own.or_else(|| self.skipped.clone())
    }
}
