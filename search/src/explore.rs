//! The strategy of `refute explore`: many trials side by side, and triage of what they show.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_plan::{Plan, Vars};
use refute_verdict::{
    ExplorationSettings, Gap, JudgedTrial, RunRecord, RunResult, explored_scenarios,
};

use crate::exploration::{Attempt, Bounds, Exploration, Jobs, Subject, Triage};
use crate::{Choice, Ledger, Observation, Strategy};

/// Short enough to type. Seed 1 has a meaning of its own to a strict power loss.
const SEEDS: std::ops::Range<u64> = 2..1_000_000_000;

/// With `--stop-at-first`, how long the search goes on for a better schedule than a flaky one.
const SHARPENING_MS: u64 = 45_000;

pub struct Explore<'a> {
    plan: &'a Plan,
    overrides: &'a Vars,
    is_valid: &'a (dyn Fn(&Plan) -> bool + Sync),
    settings: ExplorationSettings,
    seed: u64,
    state: Exploration,
    /// One for each of the state's frontiers.
    subjects: Vec<Subject<'a>>,
    /// How long earlier processes had searched.
    earlier_ms: u64,
    last_number: u64,
    /// By their numbers. A trial of the triage has no attempt.
    running: BTreeMap<u64, Option<(usize, Attempt)>>,
    jobs: Jobs,
    triage: Option<Triage>,
    kept: Vec<JudgedTrial>,
}

impl<'a> Explore<'a> {
    /// `state` and `kept` are those of a search that is resumed. No trial runs a plan that
    /// `is_valid` refuses.
    pub fn new(
        plan: &'a Plan,
        overrides: &'a Vars,
        is_valid: &'a (dyn Fn(&Plan) -> bool + Sync),
        (run, settings): (&RunRecord, ExplorationSettings),
        mut state: Exploration,
        kept: Vec<JudgedTrial>,
    ) -> Explore<'a> {
        let (selection, scenarios) = (&run.selection, explored_scenarios(plan, &run.selection));
        let subject = |scenario| Subject::new(plan, scenario, is_valid, &settings, selection.shard);
        let subjects = Vec::from_iter(scenarios.into_iter().map(subject));
        state.take_on(&subjects);
        let shard = selection.shard.map_or(0, |shard| u64::from(shard.index()));
        let is_isolated = subjects.iter().all(Subject::is_isolated);
        Explore {
            plan,
            overrides,
            is_valid,
            seed: selection.seed.unwrap_or(1) ^ (shard << 40),
            earlier_ms: state.ledger.elapsed_ms,
            last_number: run.trials,
            running: BTreeMap::new(),
            jobs: Jobs::new(settings.jobs, is_isolated, run.provenance.host.cores),
            triage: None,
            settings,
            state,
            subjects,
            kept,
        }
    }

    fn time_left_ms(&self) -> u64 {
        (self.settings.planned_ms()).saturating_sub(self.state.ledger.elapsed_ms)
    }

    fn has_found_enough(&self) -> bool {
        let ledger = &self.state.ledger;
        ledger.causes.iter().any(|cause| {
            let since_ms = cause
                .triaged_ms
                .map(|ms| ledger.elapsed_ms.saturating_sub(ms));
            cause.is_triaged() && (!cause.is_flaky() || since_ms > Some(SHARPENING_MS))
        })
    }

    /// Nothing runs beside it, so that a replay is measured as its reader will run it.
    fn next_of_triage(&mut self) -> Option<Choice> {
        let bounds = Bounds {
            plan: self.plan,
            overrides: self.overrides,
            is_valid: self.is_valid,
            may_shrink: self.time_left_ms() > 0,
        };
        let ledger = &mut self.state.ledger;
        loop {
            if self.triage.is_none() {
                self.triage = Triage::of_first_waiting(self.plan, ledger, &self.kept);
            }
            match self.triage.as_mut()?.next(ledger, &bounds) {
                Some(spec) => return Some(Choice::on_its_own_system(spec)),
                None => ledger.close(self.triage.take()?.cause),
            }
        }
    }

    fn next_of_search(&mut self) -> Option<(usize, Attempt, Choice)> {
        let (ledger, left_ms) = (&self.state.ledger, self.time_left_ms());
        let is_done = left_ms == 0 || self.settings.stop_at_first && self.has_found_enough();
        let frontiers = &mut self.state.frontiers;
        let is_open = |place: &usize| {
            let own = ledger.scenarios.get(&self.subjects[*place].scenario.name);
            own.is_some_and(|own| own.gave_up.is_none())
        };
        let mut open = Vec::from_iter((0..frontiers.len()).filter(is_open));
        // The first trial shows whether the system starts, and whether two of it may run at once.
        let is_alone = |place: &usize| {
            !frontiers[*place].may_run_beside(&self.subjects[*place], self.jobs.is_given())
        };
        let limit = match open.iter().any(is_alone) {
            true => 1,
            false => self.jobs.limit(),
        };
        if is_done || self.running.len() >= limit {
            return None;
        }
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        rng.set_stream(self.last_number);
        open.sort_by_key(|place| frontiers[*place].spent_ms());
        open.into_iter().find_map(|place| {
            let subject = &self.subjects[place];
            let attempt = frontiers[place].next(subject, left_ms, &mut rng)?;
            let (scenario, seed) = (subject.with(&attempt.recipe), rng.random_range(SEEDS));
            let spec = self
                .plan
                .trial(&scenario, seed, attempt.purpose, self.overrides);
            Some((place, attempt, Choice::on_its_own_system(spec)))
        })
    }
}

impl Strategy for Explore<'_> {
    fn next(&mut self) -> Option<Choice> {
        let is_waiting = self.state.ledger.causes.iter().any(|it| !it.is_triaged());
        if is_waiting && !self.running.is_empty() {
            return None;
        }
        let (attempt, choice) = match self.next_of_triage() {
            Some(choice) => (None, choice),
            None => {
                let (place, attempt, choice) = self.next_of_search()?;
                (Some((place, attempt)), choice)
            }
        };
        self.last_number += 1;
        self.running.insert(self.last_number, attempt);
        Some(choice)
    }

    fn observe(&mut self, observation: Observation) {
        let (trial, state) = (observation.trial, &mut self.state);
        state.ledger.elapsed_ms = self.earlier_ms + observation.usage.elapsed_ms;
        state.ledger.keep_failure(&trial);
        match self.running.remove(&trial.result().number) {
            // An interrupted trial says nothing, unless it had already shown a violation.
            _ if observation.interrupted && !trial.is_violated() => {
                // Its check may have been cut short, so a resumed search judges it again.
                (self.running).extend(
                    trial
                        .result()
                        .whole
                        .then_some((trial.result().number, None)),
                );
            }
            Some(Some((place, attempt))) => {
                self.jobs.observe(trial.result());
                let subject = &self.subjects[place];
                state.frontiers[place].observe(subject, attempt, &trial, &mut state.ledger);
            }
            Some(None) | None => {
                state.ledger.add(&trial);
                (self.triage.iter_mut()).for_each(|it| it.observe(&trial, &mut state.ledger));
            }
        }
        state.mark();
        self.kept.push(trial);
        let numbers = state.ledger.kept();
        self.kept.retain(|it| numbers.contains(&it.result().number));
        self.kept.sort_by_key(|it| it.result().number);
    }

    fn observe_gap(&mut self, gap: &Gap) {
        self.state.ledger.note_gap(gap);
    }

    fn result(&self, run: &RunRecord) -> RunResult {
        self.state.judge(self.plan, run, &self.kept)
    }

    fn ledger(&self) -> Option<Ledger> {
        let mut state = Box::new(self.state.clone());
        (state.last_number, state.running) =
            (self.last_number, self.running.keys().copied().collect());
        Some(Ledger::Exploration(state))
    }
}
