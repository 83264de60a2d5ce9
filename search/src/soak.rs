//! The strategy of `refute soak`: round after round on one system, for as long as it can go on.

use refute_plan::{Plan, Purpose, Vars};
use refute_verdict::{
    Gap, JudgedTrial, RunRecord, RunResult, SoakLedger, judge_soak, soak_scenarios,
};

use crate::{Choice, Ledger, Observation, SharedSystem, Strategy};

pub struct Soak<'a> {
    plan: &'a Plan,
    /// As the soak began, for its selection and its length.
    run: RunRecord,
    overrides: &'a Vars,
    ledger: SoakLedger,
    /// The rounds that the ledger keeps, the last round last.
    kept: Vec<JudgedTrial>,
    /// How long earlier processes had soaked.
    earlier_ms: u64,
    /// A system takes one round at a time.
    waiting: bool,
}

impl<'a> Soak<'a> {
    pub fn new(plan: &'a Plan, run: RunRecord, overrides: &'a Vars) -> Soak<'a> {
        Soak::resumed(plan, run, overrides, SoakLedger::new(), Vec::new())
    }

    /// `ledger` and `kept` are what an earlier process stored.
    #[doc(hidden)]
    pub fn resumed(
        plan: &'a Plan,
        run: RunRecord,
        overrides: &'a Vars,
        ledger: SoakLedger,
        kept: Vec<JudgedTrial>,
    ) -> Soak<'a> {
        Soak {
            plan,
            run,
            overrides,
            earlier_ms: ledger.elapsed_ms(),
            ledger,
            kept,
            waiting: false,
        }
    }
}

impl Strategy for Soak<'_> {
    fn next(&mut self) -> Option<Choice> {
        if self.waiting {
            return None;
        }
        let round = self.ledger.next(self.plan, &self.run, self.overrides)?;
        self.waiting = true;
        let scenarios = soak_scenarios(self.plan, &self.run.selection, self.overrides);
        let later = scenarios.into_iter().filter(|(_, unfit)| unfit.is_none());
        let seed = round.spec.seed;
        let later =
            later.map(|(it, _)| self.plan.trial(it, seed, Purpose::Planned, self.overrides));
        Some(Choice {
            spec: round.spec,
            shared: Some(SharedSystem {
                first_round: self.ledger.first_round_of_system(),
                reread: round.reread,
                later: later.collect(),
            }),
        })
    }

    fn observe(&mut self, observation: Observation) {
        let (trial, mut usage) = (observation.trial, observation.usage);
        self.waiting = false;
        usage.elapsed_ms += self.earlier_ms;
        match observation.interrupted && !trial.is_violated() {
            true => self.ledger.set_aside(&trial),
            false => self.ledger.add(&trial, usage),
        }
        self.kept.push(trial);
        let numbers = self.ledger.kept();
        self.kept
            .retain(|round| numbers.contains(&round.result().number));
    }

    fn observe_stop(&mut self, last: JudgedTrial) {
        self.ledger.add_stop(&last);
        self.kept.pop();
        self.kept.push(last);
    }

    fn observe_gap(&mut self, gap: &Gap) {
        self.ledger.resume(gap);
    }

    fn result(&self, run: &RunRecord) -> RunResult {
        judge_soak(self.plan, run, &self.ledger, &self.kept)
    }

    fn ledger(&self) -> Option<Ledger> {
        Some(Ledger::Soak(Box::new(self.ledger.clone())))
    }
}
