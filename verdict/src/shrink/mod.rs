//! The search for the smallest scenario that still shows a finding.

mod smaller;

use refute_plan::{Plan, Purpose, Scenario, TrialSpec, Vars};

pub use smaller::Size;

use crate::trial::Violation;
use crate::trials::Trials;
use crate::{JudgedTrial, regression};

/// One sighting may be luck, and a regression test that fails by luck is no test.
const SIGHTINGS_TO_ACCEPT: usize = 2;
/// The accepted risk of passing over a scenario that fails as often as the original.
const RISK_OF_A_MISS: f64 = 0.1;
/// Enough for a violation that comes one time in four. Rarer ones would use up any budget.
const MAX_MISSES: usize = 8;

/// Greedy: it takes the first smaller scenario that fails in the same way, and starts again.
#[derive(Clone, Debug)]
pub struct Shrinker {
    plan: Plan,
    original: Scenario,
    target: Violation,
    /// The smallest that failed, with the seeds under which it did. Absent until the original has.
    best: Option<Scenario>,
    seeds: Vec<u64>,
    /// How many trials may miss before a scenario is given up.
    max_misses: usize,
    given_up: Vec<Scenario>,
    trying: Option<Attempt>,
    /// It leaves the nodes and the clients as they are, and also tries milder faults.
    is_for_schedule: bool,
}

#[derive(Clone, Debug)]
struct Attempt {
    scenario: Scenario,
    failed_under: Vec<u64>,
    misses: usize,
}

impl Shrinker {
    /// Gives nothing if the scenario has no violation.
    pub fn new(plan: &Plan, scenario: &Scenario, done: &[JudgedTrial]) -> Option<Shrinker> {
        let trials = Trials::of(scenario, done);
        let target = trials
            .reproduced()
            .or(trials.kinds().first().map(|kind| kind.1))?;
        // What failed is one seed's draw, and a seed that drew other values says nothing about it.
        let mut seeds: Vec<u64> = trials.showing(target).map(|t| t.result.seed).collect();
        let sightings = seeds.len();
        let drawn = plan.drawn(scenario, *seeds.first()?);
        seeds.retain(|seed| plan.drawn(scenario, *seed) == drawn);
        let complete = trials.counting().filter(|trial| trial.result.whole).count();
        // Laplace's rule, so that three of three is likely rather than certain.
        let chance = (sightings + 1) as f64 / (complete + 2) as f64;
        let max_misses = (RISK_OF_A_MISS.ln() / (1.0 - chance).ln()).ceil() as usize;
        let nodes = trials.showing(target).next()?.result.nodes.len();
        Some(Shrinker {
            plan: plan.clone(),
            original: smaller::pinned(&drawn, nodes),
            target: target.clone(),
            best: None,
            seeds,
            max_misses: max_misses.clamp(SIGHTINGS_TO_ACCEPT, MAX_MISSES),
            given_up: Vec::new(),
            trying: None,
            is_for_schedule: false,
        })
    }

    /// For a scenario that a search has just seen to fail, and that it replays afterwards.
    pub(crate) fn of_schedule(
        plan: &Plan,
        scenario: &Scenario,
        target: Violation,
        seed: u64,
        nodes: usize,
    ) -> Shrinker {
        let original = smaller::pinned(scenario, nodes);
        Shrinker {
            plan: plan.clone(),
            best: Some(original.clone()),
            original,
            target,
            seeds: vec![seed],
            max_misses: 1,
            given_up: Vec::new(),
            trying: None,
            is_for_schedule: true,
        }
    }

    /// The next trial, unless nothing smaller is left. `is_valid` says whether a plan may be run.
    pub fn next(
        &mut self,
        overrides: &Vars,
        is_valid: &dyn Fn(&Plan) -> bool,
    ) -> Option<TrialSpec> {
        if self.trying.is_none() {
            let candidates = match &self.best {
                Some(best) if self.is_for_schedule => smaller::schedules(best),
                Some(best) => smaller::than(&self.plan, best, self.target.origin),
                None => vec![self.original.clone()],
            };
            let mut fresh = candidates
                .into_iter()
                .filter(|c| !self.given_up.contains(c));
            let scenario =
                fresh.find(|c| is_valid(&regression::plan(&self.plan, c, &self.seeds)))?;
            self.trying = Some(Attempt {
                scenario,
                failed_under: Vec::new(),
                misses: 0,
            });
        }
        let attempt = self.trying.as_ref()?;
        let turn = attempt.failed_under.len() + attempt.misses;
        let seed = self.seeds[turn % self.seeds.len()];
        Some(
            self.plan
                .trial(&attempt.scenario, seed, Purpose::Shrink, overrides),
        )
    }

    /// Takes in the trial that [`Shrinker::next`] asked for.
    pub fn add(&mut self, trial: &JudgedTrial) {
        let Some(mut attempt) = self.trying.take() else {
            return;
        };
        let is_original = self.best.is_none();
        // A fault that no longer lands would leave the fixed system inconclusive.
        match trial.shows(&self.target) && (trial.all_landed || is_original) {
            true => attempt.failed_under.push(trial.result.seed),
            false => attempt.misses += 1,
        }
        // The run has seen the original fail already.
        if attempt.failed_under.len() + usize::from(is_original) >= SIGHTINGS_TO_ACCEPT {
            if !is_original {
                self.seeds = attempt.failed_under;
            }
            self.best = Some(attempt.scenario);
        } else if attempt.misses >= self.max_misses + attempt.failed_under.len()
            || trial.could_not_start()
        {
            self.given_up.push(attempt.scenario);
        } else {
            self.trying = Some(attempt);
        }
    }

    /// The kind of violation that is being kept.
    pub fn kind(&self) -> &str {
        &self.target.kind
    }

    #[doc(hidden)]
    pub fn best(&self) -> Option<&Scenario> {
        self.best.as_ref()
    }

    pub fn size_before(&self) -> Size {
        Size::of(&self.plan, &self.original)
    }

    /// The smallest scenario that failed as a plan of its own, unless not even the original did.
    pub fn smallest(&self) -> Option<(Plan, Size)> {
        let best = self.best.as_ref()?;
        Some((
            regression::plan(&self.plan, best, &self.seeds),
            Size::of(&self.plan, best),
        ))
    }
}
