//! Whether the checkers can test the claim, and will have anything to look at.

use refute_history::{Category, CheckerName, Model, Need, Options};

use super::scenario::Scene;
use super::{At, CheckerFacts, Extra, Linter};
use crate::diagnostics::{either, quoted};
use crate::{CheckerUse, Claim, FaultKind};

impl Linter<'_> {
    pub(super) fn checkers(&mut self, scene: &Scene) {
        let (scenario, catalogue) = (scene.scenario, self.catalogue);
        let listed = scene.at.key("checkers").each(&scenario.checkers);
        for (at, used) in listed.clone() {
            if matches!(used, CheckerUse::WithOptions(named) if named.is_empty()) {
                let hint = "name one, or remove `checkers` for the model's default";
                self.error(at, "this map names no checker", hint);
            }
        }
        let mut places = listed.flat_map(|(at, used)| match used {
            CheckerUse::Name(_) => vec![at],
            CheckerUse::WithOptions(named) => named.keys().map(|name| at.key(name)).collect(),
        });
        let wanted = scenario.checker_options();
        if wanted.is_empty() && scenario.model == Some(Model::Custom) {
            let message =
                "the model `custom` has no default checker, so nothing would test the claim";
            let hint = "add `checkers`, such as `invariant: {name: …, never: SELECT …}`";
            self.error(scene.at.key("model"), message, hint);
        }
        let (mut used, mut invariants) = (Vec::new(), Vec::new());
        for (name, options) in &wanted {
            let at = places.next().unwrap_or(scene.at.key("model"));
            self.known(
                at.name(),
                "checker",
                name,
                catalogue.checkers().iter().map(|checker| checker.name),
            );
            let Some(checker) = catalogue
                .checkers()
                .iter()
                .find(|checker| checker.name == name)
            else {
                continue;
            };
            if let Err(error) = catalogue.validate_checker(name, options) {
                self.option_error(
                    at,
                    error,
                    "`refute list checkers` shows each checker's options",
                );
            } else {
                self.tables(scene, name, options, at);
            }
            let invariant = options.get("name").and_then(|name| name.as_str());
            invariants.extend(invariant.map(|name| (at.key("name"), name)));
            if let Some(command) = options.get("run").and_then(|run| run.as_str()) {
                let canary = options.get("canary").and_then(|canary| canary.as_str());
                for (key, command) in [("run", command), ("canary", canary.unwrap_or_default())] {
                    self.rendered(
                        at.key(key),
                        scene.stage.templates.command(command, &Extra::new()),
                    );
                }
            }
            if name == CheckerName::Linearizability.name() {
                self.own_model(scene, options, at);
            }
            self.material(scene, checker, at);
            used.push((at, checker));
        }
        self.distinct("invariant name", invariants);
        if used.len() < wanted.len() {
            return;
        }
        let implied = self
            .plan
            .implied_checker(scenario, |name| catalogue.checks_data(name));
        let implied = catalogue
            .checkers()
            .iter()
            .find(|checker| Some(checker.name) == implied);
        let running: Vec<_> = used
            .iter()
            .map(|(_, checker)| *checker)
            .chain(implied)
            .collect();
        if let Some(claim) = scene.claim {
            self.category(scene, claim, &used, &running);
            self.excused_replays(scene, claim, &running);
        }
        self.expectation(scene, &running);
        self.tolerance(scene, &running);
    }

    /// The option `model` and the model `custom` need each other.
    fn own_model(&mut self, scene: &Scene, options: &Options, at: At) {
        let command = options.get("model").and_then(|command| command.as_str());
        match (command, scene.scenario.model == Some(Model::Custom)) {
            (Some(command), true) => {
                let rendered = scene.stage.templates.command(command, &Extra::new());
                self.rendered(at.key("model"), rendered);
            }
            (Some(_), false) => self.error(
                at.key("model"),
                "a model of your own goes only with `model: custom`",
                "remove this option, or name your operations in `workload.operations`",
            ),
            (None, true) => self.error(
                at.name(),
                "`linearizability` does not know what the operations of the model `custom` do",
                "give it a program that does: `linearizability: {model: COMMAND}`",
            ),
            (None, false) => {}
        }
    }

    /// What the checker will look at.
    fn material(&mut self, scene: &Scene, checker: &CheckerFacts, at: At) {
        let (scenario, name) = (scene.scenario, checker.name);
        let workload = scenario.workload.as_ref();
        if let Some(model) = scenario
            .model
            .filter(|model| !checker.models.contains(model))
        {
            let message = format!("the checker `{name}` does not fit the model `{model}`");
            let fitting = self
                .catalogue
                .checkers()
                .iter()
                .filter(|other| other.models.contains(&model));
            self.error(
                at.name(),
                message,
                format!(
                    "for that model, use {}",
                    either(fitting.map(|other| other.name))
                ),
            );
        }
        if workload.is_none() {
            let hint = "add a `workload`, or remove `model` and `checkers`";
            return self.error(
                at.name(),
                format!("the checker `{name}` has no history to look at"),
                hint,
            );
        }
        let known = CheckerName::named(name);
        if matches!(scenario.model, Some(Model::Lock | Model::Lease))
            && matches!(
                known,
                Some(CheckerName::Recovery | CheckerName::Availability)
            )
        {
            self.warn(
                at.name(),
                format!("`{name}` counts a refused `acquire` against the system, even of a lock that is held"),
                "measure it in a scenario with another model, such as `register`",
            );
        }
        let redelivers = workload.is_some_and(|workload| workload.driver == "nats");
        if known == Some(CheckerName::Fifo) && redelivers && !scenario.faults.is_empty() {
            self.warn(
                at.name(),
                "a message whose acknowledgement a fault lost comes again later, which `fifo` reports",
                "test the order of a stream with the model `log`",
            );
        }
        let graceful = |kind: &FaultKind| {
            let signal = kind.facts().signal.filter(|_| kind.ends_servers());
            signal.is_some_and(|signal| signal.grace.is_some())
        };
        for need in checker.needs {
            let (lacking, hint) = match need {
                Need::Replay if workload.is_none_or(|workload| workload.replay.is_none()) => (
                    "repeated requests",
                    "add `replay: 20%` to the workload; without replays, the model's default \
                         checker finds the repeats that the system makes itself",
                ),
                Need::Tenants if workload.is_none_or(|workload| workload.tenants.len() < 2) => {
                    ("two tenants or more", "add `tenants: 2` to the workload")
                }
                Need::Fault if scenario.faults.is_empty() => ("a fault", "add one to `faults`"),
                Need::SignalWithGrace
                    if !scenario.faults.iter().any(|fault| graceful(&fault.kind)) =>
                {
                    (
                        "a signal with a grace period",
                        "add a fault such as `{type: kill, signal: TERM, grace: 2s}`",
                    )
                }
                Need::LeaderSamples => {
                    self.needs_leader(scene, at, &format!("the checker `{name}`"));
                    continue;
                }
                _ => continue,
            };
            self.error(
                at.name(),
                format!("the checker `{name}` needs {lacking}"),
                hint,
            );
        }
    }

    /// Beside a checker that tests the claim, others may watch for what else goes wrong.
    fn category(
        &mut self,
        scene: &Scene,
        claim: &Claim,
        named: &[(At, &CheckerFacts)],
        running: &[&CheckerFacts],
    ) {
        let fits = |checker: &CheckerFacts| checker.categories.contains(&claim.category);
        let is_tested = running.iter().any(|checker| fits(checker));
        for (at, checker) in named.iter().filter(|(_, checker)| !fits(checker)) {
            let message = format!(
                "the checker `{}` cannot test {}, a claim of {}",
                checker.name,
                quoted(&claim.id),
                claim.category
            );
            if !is_tested {
                let tests = either(checker.categories.iter().map(|category| category.name()));
                let remedy = self.able_checkers(claim.category, scene.scenario.model);
                self.error(at.name(), message, format!("it tests {tests}; {remedy}"));
            } else if !checker.is_threshold {
                self.warn(
                    at.name(),
                    message,
                    "what it finds will still count against that claim",
                );
            }
        }
    }

    /// Suggests the checkers that can refute such a claim, with another model if this one has none.
    fn able_checkers(&self, category: Category, model: Option<Model>) -> String {
        let all = self.catalogue.checkers().iter();
        let (fitting, others): (Vec<_>, Vec<_>) = all
            .filter(|checker| checker.categories.contains(&category))
            .partition(|checker| model.is_none_or(|model| checker.models.contains(&model)));
        let names =
            |checkers: &[&CheckerFacts]| either(checkers.iter().map(|checker| checker.name));
        let advice = format!(
            "for this claim and model, `checkers` may name {}",
            names(&fitting)
        );
        // A team's own program, query or assertion fits everything, but has yet to be written.
        let has_built_in = fitting
            .iter()
            .any(|checker| checker.categories != Category::ALL);
        match has_built_in || others.is_empty() {
            true => advice,
            false => format!("{advice}, and with another model {}", names(&others)),
        }
    }

    /// Other checkers allow one effect for each attempt, so a store that ignores keys would pass.
    fn excused_replays(&mut self, scene: &Scene, claim: &Claim, running: &[&CheckerFacts]) {
        let workload = scene.scenario.workload.as_ref();
        let replays = workload.is_some_and(|workload| workload.replay.is_some());
        let may_object = |checker: &&CheckerFacts| {
            checker.needs.contains(&Need::Replay) || checker.anomalies.is_empty()
        };
        if claim.category == Category::Idempotency && replays && !running.iter().any(may_object) {
            self.warn(
                scene.at.key("workload").key("replay").name(),
                "no checker here objects when a replayed request takes effect twice",
                "add the checker `idempotency`, with the model `set`, `counter`, `queue` or `log`",
            );
        }
    }
}
