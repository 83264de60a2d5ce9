//! What a trial must observe for its checkers, and for how long.
//!
//! The trial asks while it runs. The checkers decide later, from the snapshots that it kept.

use refute_checker::{Budget, Checker, Invariant, Subject};
use refute_history::units::Period;
use refute_history::{CheckerName, Model, Observations, Operation};
use refute_plan::Scenario;

#[derive(Clone)]
pub struct Awaited {
    model: Model,
    invariants: Vec<Invariant>,
    tolerated: Vec<String>,
    pub needs_logs: bool,
    /// Nodes must be told where their SDK is to write its assertions.
    pub needs_assertions: bool,
}

impl Awaited {
    pub fn of(scenario: &Scenario) -> Awaited {
        let invariants = scenario.uses_of(CheckerName::Invariant);
        let invariants = Vec::from_iter(invariants.filter_map(|it| Invariant::of(&it).ok()));
        Awaited {
            model: scenario.model.unwrap_or(Model::Register),
            needs_logs: scenario.uses(CheckerName::LogLines)
                || invariants.iter().any(Invariant::may_read_logs),
            needs_assertions: (scenario.uses_of(CheckerName::Antithesis))
                .any(|it| !it.contains_key("from")),
            invariants,
            tolerated: scenario.tolerates.clone(),
        }
    }

    pub fn has_invariants(&self) -> bool {
        !self.invariants.is_empty()
    }

    /// Counted from the first snapshot at the end.
    pub fn deadlines(&self) -> impl Iterator<Item = Period> {
        self.invariants.iter().filter_map(Invariant::within)
    }

    /// How long after the last heal the system may still break an invariant that must always hold.
    /// The plan says by its `within` how late the system's work may come.
    pub fn watch_time(&self) -> Option<Period> {
        let has_lasting = self.invariants.iter().any(|it| it.within().is_none());
        self.deadlines().max().filter(|_| has_lasting)
    }

    /// Whether some invariant does not hold yet, and has time left. Blocks.
    pub fn is_pending(&self, ops: &[Operation], seen: &Observations, budget: &Budget) -> bool {
        (self.invariants.iter()).any(|it| it.is_awaited(self.subject(ops, seen), budget))
    }

    /// Whether no further look could save the trial. Blocks.
    pub fn is_lost(&self, ops: &[Operation], seen: &Observations, budget: &Budget) -> bool {
        let mut checks = self
            .invariants
            .iter()
            .flat_map(|it| it.check(self.subject(ops, seen), budget));
        checks.any(|check| {
            check
                .anomalies
                .iter()
                .any(|it| !self.tolerated.contains(&it.kind))
        })
    }

    fn subject<'a>(&self, ops: &'a [Operation], observations: &'a Observations) -> Subject<'a> {
        let model = self.model;
        Subject {
            model,
            ops,
            observations,
        }
    }
}
