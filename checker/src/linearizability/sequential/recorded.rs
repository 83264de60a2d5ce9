//! A plan's model. Its program runs on the operator's machine when the trial ends, and this reads
//! what came of that, so that a coordinator runs no plan's code and a stored run needs no program.

use refute_history::{CommandCheck, CommandOutcome, Nanos};
use serde::{Deserialize, Serialize};

use crate::{
    Anomaly, Budget, Canary, CanaryResult, Check, Checker, Malformed, Subject, Verification,
};

/// What checking one history with a program gave.
#[derive(Serialize, Deserialize)]
pub struct ModelCheck {
    pub check: Check,
    /// Tried only if there was no anomaly.
    pub canary: Option<CanaryResult>,
}

impl ModelCheck {
    /// Why the operator's `refute check --json` gave none.
    pub fn failure(ran: &CommandOutcome) -> String {
        let lines = ran
            .output
            .lines()
            .map(serde_json::from_str::<serde_json::Value>);
        let message = |line: serde_json::Value| Some(line["error"]["message"].as_str()?.to_owned());
        (lines.flatten().find_map(message))
            .unwrap_or_else(|| format!("the check with the plan's model {}", ran.summary()))
    }
}

pub struct Recorded {
    pub command: String,
}

impl Recorded {
    fn read(&self, subject: Subject<'_>) -> Result<ModelCheck, String> {
        let (command, name) = (&self.command, CommandCheck::of_model(&self.command));
        let mut records = subject.observations.command_checks.iter();
        let Some(outcome) = records.find(|it| it.run == name).map(|it| &it.on_history) else {
            return Err(format!(
                "the model `{command}` was not run on this history; only a trial that starts its \
                 system does that, and so only the first round of a soak"
            ));
        };
        let line = outcome
            .output
            .lines()
            .last()
            .filter(|_| outcome.succeeded());
        line.and_then(|line| serde_json::from_str(line).ok())
            .ok_or_else(|| ModelCheck::failure(outcome))
    }
}

impl Checker for Recorded {
    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        Ok(self
            .read(subject)
            .map_or_else(Check::unknown, |it| it.check))
    }

    /// The verifier ran beside the program.
    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        let mut stored = (self.read(subject).into_iter()).flat_map(|it| it.check.anomalies);
        match stored.find(|it| it.witness == anomaly.witness) {
            Some(stored) => stored.verification,
            None => Verification::Rejected("the model was not asked about it".to_owned()),
        }
    }

    /// It only says whether there was an operation to plant an error in.
    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        let mut ops = subject.ops.iter();
        ops.any(|op| op.is_ok() && op.invoke_ts > after_ts)
            .then(Canary::default)
    }

    fn search_canary(&self, subject: Subject<'_>, _: &Budget) -> Option<CanaryResult> {
        let stored = self.read(subject).ok().and_then(|it| it.canary);
        Some(stored.unwrap_or(CanaryResult {
            caught: false,
            description: "no error was planted for the model".to_owned(),
        }))
    }
}
