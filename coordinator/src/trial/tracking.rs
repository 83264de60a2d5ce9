//! Tells the run's tracker which faults are armed, and how each agent's part was lifted.

use refute_history::FaultRecord;
use refute_proto::{Lifted, Refusal};

use super::round::RunningRound;
use super::waves::Part;
use crate::fault_tracker::{ArmedFault, TrackedFault, Unhealed};

impl RunningRound<'_> {
    pub(super) fn track(&self, record: &FaultRecord, parts: &[Part]) -> TrackedFault {
        self.system.faults.track(ArmedFault {
            description: self.redacted(record.description.clone()),
            trial: self.place.number().unwrap_or_default(),
            scenario: self.spec.scenario.label(),
            since: None,
            agents: Vec::from_iter(parts.iter().map(|part| part.session.agent.name.clone())),
        })
    }

    /// Nothing, if the agent's answer shows that its part is healed or was never applied.
    pub(super) fn unhealed(&self, answer: Result<Option<&Lifted>, &Refusal>) -> Option<Unhealed> {
        let error = match answer {
            Ok(lifted) => lifted.filter(|it| !it.healed)?.error.clone(),
            Err(Refusal::Lost(_)) => return Some(Unhealed::Unconfirmed),
            Err(refusal) => Some(refusal.to_string()),
        };
        Some(Unhealed::Failed {
            trial: self.place.number().unwrap_or_default(),
            error: self.redacted(error.unwrap_or_default()),
        })
    }

    fn redacted(&self, mut text: String) -> String {
        self.system.secrets.redact(&mut text);
        text
    }
}
