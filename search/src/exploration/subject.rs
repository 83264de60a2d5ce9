//! A scenario that is being explored, and what the plan allows for it.

use refute_history::units::Period;
use refute_plan::faults::{CrashModel, LossSince, PowerLoss};
use refute_plan::{Explore, Fault, FaultKind, Plan, Purpose, Scenario, SystemSpec, Vars, faults};
use refute_verdict::{ExplorationSettings, SearchStrategy, Shard};

use super::recipe::{Recipe, millis, step};

/// What any correct system must survive.
const DEFAULT_FAULTS: [&str; 7] = [
    "kill",
    "power-loss",
    "partition",
    "pause",
    "delay",
    "reset",
    "hold",
];

/// These too, but only where a call between services gives them their aim.
const AIMED_FAULTS: [&str; 3] = ["http", "drop-reply", "dns"];

/// Room for the last fault's recovery to begin within `max_duration`.
const MIN_RECOVERY_MS: u64 = 400;

pub struct Subject<'a> {
    pub plan: &'a Plan,
    pub scenario: Scenario,
    pub explore: Explore,
    pub system: SystemSpec,
    /// Every kind of fault that the plan allows, and each action.
    pub kinds: Vec<FaultKind>,
    pub strategy: SearchStrategy,
    pub shard: Option<Shard>,
    is_valid: &'a (dyn Fn(&Plan) -> bool + Sync),
}

impl<'a> Subject<'a> {
    pub fn new(
        plan: &'a Plan,
        mut scenario: Scenario,
        is_valid: &'a (dyn Fn(&Plan) -> bool + Sync),
        settings: &ExplorationSettings,
        shard: Option<Shard>,
    ) -> Subject<'a> {
        let explore = scenario.explore.take().unwrap_or_default();
        Subject {
            plan,
            system: plan
                .trial(&scenario, 1, Purpose::Explore, &Vars::new())
                .system,
            kinds: kinds(&plan.drawn(&scenario, 1), &explore),
            scenario,
            explore,
            strategy: settings.strategy,
            shard,
            is_valid,
        }
    }

    /// Whether each trial has a system of its own, which another cannot meet.
    pub fn is_isolated(&self) -> bool {
        self.system.reason_to_run_alone().is_none()
    }

    pub fn is_attached(&self) -> bool {
        self.system.groups.iter().any(|it| it.select.is_some())
    }

    pub fn max_ms(&self) -> u64 {
        millis(Some(self.explore.max_duration()))
    }

    /// The scenario's own load, within `max_duration`.
    pub fn load_ms(&self) -> u64 {
        millis(Some(self.scenario.load_duration())).min(self.max_ms())
    }

    /// The shortest outage that a request is sure to meet.
    pub fn outage_ms(&self) -> u64 {
        let rate = self.scenario.workload.as_ref().and_then(|it| it.rate);
        rate.map_or(0, |rate| (6000.0 / rate.0) as u64)
            .clamp(100, 3000)
    }

    pub fn with(&self, recipe: &Recipe) -> Scenario {
        let mut scenario = self.scenario.clone();
        scenario.faults = recipe.faults.clone();
        scenario.workload = recipe.workload.clone().or(scenario.workload);
        scenario.vars.extend(recipe.vars.clone());
        scenario.duration = Some(Period::from_millis(recipe.load_ms().min(self.max_ms())));
        scenario.combination = Some("`refute explore` combined them.".to_owned());
        scenario
    }

    /// Whether it fits in `max_duration`, and lint has no objection.
    pub fn allows(&self, recipe: &Recipe) -> bool {
        let plan = || Plan {
            scenarios: vec![self.with(recipe)],
            ..self.plan.clone()
        };
        let repeats = recipe.faults.iter().any(|fault| fault.every.is_some());
        let has_room = recipe.cost_ms() + MIN_RECOVERY_MS <= self.max_ms();
        (has_room || repeats || recipe.faults.is_empty()) && (self.is_valid)(&plan())
    }

    pub fn has_kinds_of(&self, recipe: &Recipe) -> bool {
        recipe.faults.iter().all(|it| self.uses(it.kind.name()))
    }

    /// Whether the plan allows faults of this type.
    pub fn uses(&self, name: &str) -> bool {
        self.kinds.iter().any(|it| it.name() == name) || self.aimed_kind(name).is_some()
    }

    /// A typical fault of a type that is used only on calls between services, if the plan allows it.
    pub fn aimed_kind(&self, name: &str) -> Option<FaultKind> {
        let listed = self.explore.faults.as_ref();
        let is_allowed = listed.is_none_or(|names| names.iter().any(|it| it == name));
        let entry = FaultKind::ENTRIES.iter().find(|entry| entry.name == name)?;
        (is_allowed && AIMED_FAULTS.contains(&name)).then(|| entry.sample())
    }

    /// A fault of the scenario's that names ports has no use on other nodes than its own.
    pub fn restore_targets(&self, recipe: &mut Recipe) {
        let drawn = self.plan.drawn(&self.scenario, 1);
        let on_ports = |fault: &&Fault| !fault.kind.proxied_ports().is_empty();
        for own in drawn.faults.iter().filter(on_ports) {
            let same = recipe.faults.iter_mut().filter(|it| it.kind == own.kind);
            same.for_each(|fault| fault.target.clone_from(&own.target));
        }
    }

    pub fn finds_leader(&self) -> bool {
        let pause = FaultKind::Pause(faults::Pause { process: None });
        self.allows(&Recipe::of(step(pause, "leader", 100)))
    }
}

/// A scenario's own fault stands for its type, since it has the keys that suit the system.
fn kinds(scenario: &Scenario, explore: &Explore) -> Vec<FaultKind> {
    let own = || scenario.faults.iter().map(|fault| &fault.kind);
    let names = match &explore.faults {
        Some(names) => Vec::from_iter(names.iter().map(String::as_str)),
        None => DEFAULT_FAULTS
            .into_iter()
            .chain(own().map(FaultKind::name))
            .collect(),
    };
    let mut kinds = Vec::new();
    for entry in FaultKind::ENTRIES
        .iter()
        .filter(|it| names.contains(&it.name))
    {
        let written = Vec::from_iter(own().filter(|it| it.name() == entry.name).cloned());
        match entry.sample() {
            FaultKind::PowerLoss(_) => {
                kinds.extend([Some(CrashModel::Strict), None].map(power_loss))
            }
            // Its ports are made up.
            sample if !sample.proxied_ports().is_empty() => {}
            sample if written.is_empty() || DEFAULT_FAULTS.contains(&entry.name) => {
                kinds.push(sample)
            }
            _ => {}
        }
        for kind in written {
            kinds.extend((!kinds.contains(&kind)).then_some(kind));
        }
    }
    let actions = explore.actions.iter().cloned();
    kinds.extend(actions.map(|run| FaultKind::Action(faults::Action { run })));
    kinds
}

/// A first start stands for one of long ago. Many servers never sync the folder that they make then.
fn power_loss(crash_model: Option<CrashModel>) -> FaultKind {
    FaultKind::PowerLoss(PowerLoss {
        path: None,
        crash_model,
        since: Some(LossSince::Load),
    })
}
