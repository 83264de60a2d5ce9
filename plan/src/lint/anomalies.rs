//! Whether the anomalies that a scenario expects or tolerates are ones that it can report.

use indexmap::IndexSet;
use refute_history::{CheckerName, Model};

use super::scenario::Scene;
use super::{CheckerFacts, Linter};
use crate::diagnostics::quoted;
use crate::{Expect, Expected, Scenario};

/// What the comparison of final reads reports, whichever checkers are named.
const OF_FINAL_READS: &[&str] = &["divergence", "lost"];

/// The anomalies that the scenario can report. `None` if one of its checkers may report any.
fn reportable(scenario: &Scenario, running: &[&CheckerFacts]) -> Option<IndexSet<String>> {
    let is_invariant = |checker: &CheckerFacts| checker.name == CheckerName::Invariant.name();
    if running
        .iter()
        .any(|it| it.anomalies.is_empty() && !is_invariant(it))
    {
        return None;
    }
    let of_final_reads = match scenario.model {
        None | Some(Model::Lock | Model::Lease | Model::Custom) => &[],
        Some(_) => OF_FINAL_READS,
    };
    let of_checkers = running.iter().flat_map(|checker| checker.anomalies);
    let built_in = of_checkers
        .chain(of_final_reads)
        .map(|name| name.to_string());
    Some(built_in.chain(scenario.invariant_names()).collect())
}

impl Linter<'_> {
    pub(super) fn expectation(&mut self, scene: &Scene, running: &[&CheckerFacts]) {
        let at = scene.at.key("expect");
        match (&scene.scenario.expect, reportable(scene.scenario, running)) {
            (None | Some(Expect::Outcome(Expected::Pass)), _) => {}
            (Some(_), _) if running.is_empty() => {
                self.warn(
                    at,
                    "only a checker's violation meets `expect: fail`, and there is no checker",
                    "add a `model` and a `workload`",
                );
            }
            (Some(Expect::Anomaly { fail }), Some(known)) => {
                self.known(
                    at.key("fail"),
                    "anomaly",
                    fail,
                    known.iter().map(String::as_str),
                );
            }
            (Some(_), _) => {}
        }
    }

    pub(super) fn tolerance(&mut self, scene: &Scene, running: &[&CheckerFacts]) {
        let (scenario, at) = (scene.scenario, scene.at.key("tolerates"));
        if scenario.tolerates.is_empty() {
            return;
        }
        if self.plan.version() < 2 {
            let message = "`tolerates` is not a key of version 1 of the plan format";
            return self.error(
                at.name(),
                message,
                "write `version: 2` at the top of the plan",
            );
        }
        if running.is_empty() {
            let message = "only a checker's anomaly can be tolerated, and there is no checker";
            let hint = "add a `model` and a `workload`, or remove `tolerates`";
            return self.error(at.name(), message, hint);
        }
        self.distinct("tolerated anomaly", at.names(&scenario.tolerates));
        let known = reportable(scenario, running);
        for (at, name) in at.each(&scenario.tolerates) {
            if let Some(known) = &known {
                self.known(at, "anomaly", name, known.iter().map(String::as_str));
            }
            if matches!(&scenario.expect, Some(Expect::Anomaly { fail }) if fail == name) {
                self.error(
                    at,
                    format!("{} is both expected and tolerated", quoted(name)),
                    "a tolerated anomaly fails nothing: remove it from `tolerates` or from `expect`",
                );
            }
        }
        self.refutable(scene, running);
    }

    /// A scenario that tolerates all that its claim forbids could not have failed.
    fn refutable(&mut self, scene: &Scene, running: &[&CheckerFacts]) {
        let Some(claim) = scene.claim else { return };
        let is_tolerated = |name: &&str| scene.scenario.is_tolerated(name);
        let is_silenced = |checker: &&CheckerFacts| {
            !checker.anomalies.is_empty() && checker.anomalies.iter().all(is_tolerated)
        };
        let mut testing = running.to_vec();
        testing.retain(|checker| checker.categories.contains(&claim.category));
        if !testing.is_empty() && testing.iter().all(is_silenced) {
            self.warn(
                scene.at.key("tolerates").name(),
                format!(
                    "every anomaly that could refute {} is tolerated",
                    quoted(&claim.id)
                ),
                "tolerate only what the claim allows",
            );
        }
    }
}
