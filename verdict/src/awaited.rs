//! What a trial must observe for its checkers, and for how long.
//!
//! The trial asks while it runs. The checkers decide later, from the snapshots that it kept.

use refute_checker::{Budget, Invariant, Subject};
use refute_history::units::Period;
use refute_history::{CheckerName, Model, Observations, Operation};
use refute_plan::Scenario;

#[derive(Clone)]
pub struct Awaited {
    model: Model,
    invariants: Vec<Invariant>,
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
        }
    }

    pub fn has_invariants(&self) -> bool {
        !self.invariants.is_empty()
    }

    /// Counted from the first snapshot at the end.
    pub fn deadlines(&self) -> impl Iterator<Item = Period> {
        self.invariants.iter().filter_map(Invariant::within)
    }

    /// Whether some invariant does not hold yet, and has time left. Blocks.
    pub fn is_pending(
        &self,
        ops: &[Operation],
        observations: &Observations,
        budget: &Budget,
    ) -> bool {
        let model = self.model;
        let subject = Subject {
            model,
            ops,
            observations,
        };
        (self.invariants.iter()).any(|it| it.is_awaited(subject, budget))
    }
}
