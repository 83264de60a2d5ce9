//! Runs a team's own checkers and models, and keeps what they said as observations.

use refute_history::{CheckerName, CommandCheck, CommandOutcome, Nanos};
use refute_plan::TrialSpec;
use refute_proto::CheckStep;
use refute_verdict::StepRecord;

use super::System;
use super::operator::COMMAND_TIMEOUT;
use crate::{Recipe, TrialPlace};

impl System {
    pub(super) async fn run_command_checks(&self, spec: &TrialSpec, place: &TrialPlace) {
        for options in spec.scenario.uses_of(CheckerName::Command) {
            let option = |key| options.get(key).and_then(|value| value.as_str());
            let (Some(run), Some(operator)) = (option("run"), &self.operator) else {
                continue;
            };
            self.notes.enter("command checker");
            let history = place.run_dir.join(&place.history);
            let history = std::path::absolute(&history).unwrap_or(history);
            let step = |template, step| {
                let recipe = Recipe {
                    check: Some((step, history.clone())),
                    ..operator.render(template, None)
                };
                operator.run(recipe, COMMAND_TIMEOUT, false, &self.notes.broken)
            };
            let keep = |key: &str, outcome| {
                let command = run.to_owned();
                let record = StepRecord {
                    key: key.to_owned(),
                    node: None,
                    outcome: CommandOutcome { command, ..outcome },
                };
                self.notes.edit(|seen| seen.steps.push(record));
            };
            let on_history = step(run, CheckStep::OnHistory).await;
            // Many programs exit with 1 when they crash, and do so whatever they are given.
            if on_history.exit_code == Some(1) {
                let on_nothing = step(run, CheckStep::OnNothing).await;
                keep(StepRecord::CHECKER_ON_NOTHING, on_nothing);
            }
            let mut on_canary = None;
            if let Some(canary) = option("canary").filter(|_| on_history.succeeded()) {
                match step(canary, CheckStep::PlantCanary).await {
                    planted if planted.succeeded() => {
                        on_canary = Some(step(run, CheckStep::OnCanary).await);
                    }
                    failed => keep(StepRecord::FAILED_CANARY, failed),
                }
                let _ = std::fs::remove_file(Recipe::canary_of(&history));
            }
            let check = CommandCheck {
                run: run.to_owned(),
                on_history,
                on_canary,
            };
            self.notes
                .edit(|seen| seen.observations.command_checks.push(check));
        }
    }

    /// A model starts from its first state, and so cannot judge a later round on one system.
    pub(super) async fn run_model_checks(&self, spec: &TrialSpec, place: &TrialPlace) {
        let Some(operator) = self.operator.as_ref().filter(|_| self.rounds == 0) else {
            return;
        };
        for command in spec.scenario.model_programs() {
            self.notes.enter("model");
            let mut after_ts = None;
            (self.notes).edit(|seen| after_ts = seen.observations.first_fault_ts());
            let history = place.run_dir.join(&place.history);
            let history = std::path::absolute(&history).unwrap_or(history);
            let after_ts = after_ts.unwrap_or(Nanos::MIN);
            let recipe = Recipe {
                check: Some((CheckStep::WithModel { after_ts }, history)),
                ..operator.render(&command, None)
            };
            let ran = operator.run(recipe, COMMAND_TIMEOUT, false, &self.notes.broken);
            let check = CommandCheck {
                run: CommandCheck::of_model(&command),
                on_history: ran.await,
                on_canary: None,
            };
            self.notes
                .edit(|seen| seen.observations.command_checks.push(check));
        }
    }
}
