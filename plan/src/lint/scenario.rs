//! Whether each scenario attacks what it says, and can be run.

use std::collections::HashSet;

use refute_history::Model;
use refute_history::units::Period;

use super::stage::Stage;
use super::{At, DriverFacts, Linter};
use crate::chance::DEFAULT_SEEDS;
use crate::diagnostics::quoted;
use crate::{Claim, LeaderOf, Scenario, Seeds, limits};

/// A scenario with what it refers to.
pub struct Scene<'a> {
    pub scenario: &'a Scenario,
    pub at: At<'a>,
    pub stage: &'a Stage,
    pub claim: Option<&'a Claim>,
    pub driver: Option<&'a DriverFacts>,
}

impl<'a> Linter<'a> {
    pub(super) fn scenarios(&mut self) {
        let plan = self.plan;
        let all = self.root.key("scenarios").each(&plan.scenarios);
        self.distinct(
            "scenario name",
            all.clone()
                .map(|(at, scenario)| (at.key("name"), scenario.name.as_str())),
        );
        self.system_keys(&plan.system, self.root.key("system"));
        // The plan's own system may be incomplete, if every scenario adds to it.
        let inherits = |scenario: &Scenario| scenario.system.is_none() && scenario.vars.is_empty();
        let vars = plan
            .vars
            .clone()
            .into_iter()
            .chain(self.overrides.clone())
            .collect();
        let shared = Stage::new(plan.system.clone(), vars);
        if plan.scenarios.is_empty() || plan.scenarios.iter().any(inherits) {
            self.stage(&shared, self.root.key("system"));
        }
        for (at, scenario) in all {
            if self.diagnostics.is_full() {
                return;
            }
            if inherits(scenario) {
                self.scenario(scenario, at, &shared);
                continue;
            }
            if let Some(system) = &scenario.system {
                self.system_keys(system, at.key("system"));
                self.hidden_overrides(&plan.system_of(scenario), at.key("system"));
            }
            let own = Stage::new(
                plan.system_of(scenario),
                plan.vars_of(scenario, self.overrides),
            );
            self.stage(&own, at.key("system"));
            self.scenario(scenario, at, &own);
        }
    }

    fn scenario(&mut self, scenario: &'a Scenario, at: At<'a>, stage: &Stage) {
        let claim = self.claim(at.key("falsifies"), &scenario.falsifies);
        let named = scenario
            .workload
            .as_ref()
            .map(|workload| workload.driver.as_str());
        let driver = self
            .catalogue
            .drivers()
            .iter()
            .find(|driver| Some(driver.name) == named);
        let scene = Scene {
            scenario,
            at,
            stage,
            claim,
            driver,
        };
        self.attack(&scene);
        self.seeds(&scene);
        self.not_zero(at.key("duration"), "duration", scenario.duration);
        if stage.templates.nodes.is_empty()
            && (scenario.workload.is_some() || !scenario.faults.is_empty())
        {
            let message = format!(
                "the scenario {} has no nodes to run on",
                quoted(&scenario.name)
            );
            self.error(
                at.key("name"),
                message,
                "give `system` its `nodes` and `start`, or `select`",
            );
        }
        if let Some(command) = &scenario.command {
            if scenario.workload.is_some() {
                self.error(
                    at.key("command").name(),
                    "`command` and `workload` exclude each other",
                    "make them two scenarios",
                );
            }
            let view = stage
                .views(|_| true)
                .into_iter()
                .next()
                .unwrap_or_else(|| stage.templates.clone());
            self.step(at.key("command"), command, &[view]);
        }
        self.workload(&scene);
        self.checkers(&scene);
        self.faults(&scene);
        self.abort_if(&scene);
        self.explore(&scene);
    }

    fn attack(
        &mut self,
        Scene {
            scenario,
            at,
            claim,
            ..
        }: &Scene,
    ) {
        let hypotheses = &self.plan.hypotheses;
        for (at, id) in at.key("hypotheses").names(&scenario.hypotheses) {
            self.known(
                at,
                "hypothesis",
                id,
                hypotheses.iter().map(|hypothesis| hypothesis.id.as_str()),
            );
            let about = hypotheses
                .iter()
                .find(|hypothesis| hypothesis.id == id)
                .map(|hypothesis| &hypothesis.claim);
            if let Some(other) =
                about.filter(|about| claim.is_some_and(|claim| claim.id != **about))
            {
                let message = format!(
                    "the hypothesis {} is about {}, not {}",
                    quoted(id),
                    quoted(other),
                    quoted(&scenario.falsifies)
                );
                self.warn(
                    at,
                    message,
                    "a scenario's verdict counts only for the claim that it falsifies",
                );
            }
        }
        let Some(claim) = claim else { return };
        match &scenario.surface {
            Some(surface) => self.surface(at.key("surface"), claim, surface),
            None if !claim.surfaces.is_empty() => {
                let message = format!("this scenario counts for no arm of {}", quoted(&claim.id));
                self.warn(
                    at.key("falsifies"),
                    message,
                    "add `surface`, with one of the claim's `surfaces`",
                );
            }
            None => {}
        }
        if claim.category.needs_history() && scenario.workload.is_none() {
            let message = format!(
                "without a history, a claim of {} gets `PARTIAL-surface` at best",
                claim.category
            );
            self.warn(
                at.key("name"),
                message,
                "give the scenario a `model` and a `workload`",
            );
        }
    }

    fn seeds(&mut self, Scene { scenario, at, .. }: &Scene) {
        let at = at.key("seeds");
        let count = match &scenario.seeds {
            None => return,
            Some(Seeds::Count(count)) => *count as usize,
            Some(Seeds::List(seeds)) => {
                let mut seen = HashSet::new();
                if let Some((at, seed)) = at.each(seeds).find(|(_, seed)| !seen.insert(**seed)) {
                    self.error(at, format!("the seed {seed} is listed twice"), "remove one");
                }
                seeds.len()
            }
        };
        self.within(at, "`seeds`", count, limits::SEEDS);
        if (1..DEFAULT_SEEDS as usize).contains(&count) {
            let hint = format!("use {DEFAULT_SEEDS} or more, or run with `--tier smoke`");
            self.warn(
                at,
                "with so few seeds the hardening tier gives `PARTIAL-model` at best",
                hint,
            );
        }
    }

    pub(super) fn not_zero(&mut self, at: At, key: &str, time: Option<Period>) {
        if time.is_some_and(|time| time.0.is_zero()) {
            self.error(
                at,
                format!("`{key}` cannot be zero"),
                "write a longer time, such as `1s`",
            );
        }
    }

    /// Complains unless the driver or a command can tell which node leads.
    pub(super) fn needs_leader(&mut self, scene: &Scene, at: At, what: &str) {
        self.needs_leader_of(LeaderOf::System, scene, at, what);
    }

    pub(super) fn needs_leader_of(&mut self, of: LeaderOf, scene: &Scene, at: At, what: &str) {
        let has_keys =
            scene.scenario.workload.is_some() && scene.scenario.model != Some(Model::Custom);
        if of == LeaderOf::Key && !has_keys {
            let hint = "only the workload of a built-in model has keys; aim at `any-leader`";
            return self.error(at, format!("{what} needs the owner of a key"), hint);
        }
        let by_command = scene.stage.system.groups.iter().any(|group| {
            (of != LeaderOf::Key && group.leader.is_some())
                || (of != LeaderOf::AnyShard && has_keys && group.owner.is_some())
        });
        // An unknown driver has its own error.
        let by_driver = scene
            .driver
            .map_or(scene.scenario.workload.is_some(), |driver| {
                driver.finds_leader
            });
        if !by_command && !by_driver {
            let (whom, hint) = match of {
                LeaderOf::Key => (
                    "the owner of a key",
                    "add `system.owner`, a command that exits 0 on the node that owns `{{ key }}`",
                ),
                LeaderOf::System | LeaderOf::AnyShard => (
                    "the leader",
                    "add `system.leader`, a command that exits 0 on the leader",
                ),
            };
            let message =
                format!("{what} needs {whom}, and nothing here can tell which node that is");
            self.error(at, message, hint);
        }
    }
}
