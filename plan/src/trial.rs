//! One trial, with every default and override settled.

use indexmap::IndexMap;
use refute_history::Category;
use refute_history::units::Period;
use serde::{Deserialize, Serialize};

use crate::chance::{DEFAULT_SEEDS, Draws};
use crate::{
    Nodes, Observer, Plan, Ready, RunsOn, Scenario, Seeds, Selector, Settle, Start, Step, System,
    Vars, limits,
};

refute_history::named_enum! {
    /// Why a trial ran.
    Purpose {
        Planned = "planned",
        Rerun = "rerun",
        Control = "control",
        Shrink = "shrink",
        /// It lists every call and line of the nodes.
        Points = "points",
        /// A guided search chose it. It lists the nodes' lines, and their calls on files.
        Explore = "explore",
        /// A search chose it, and watches nothing.
        Blind = "blind",
        /// It measures how often a finding's plan fails.
        Replay = "replay",
    }
}

impl Purpose {
    /// Whether such a trial counts towards its scenario's verdict.
    pub fn counts(self) -> bool {
        matches!(self, Purpose::Planned | Purpose::Rerun)
    }

    /// Whether such a trial is one guess among many. It ends once the system has recovered from
    /// its last fault, and does without a step whose event never comes.
    #[doc(hidden)]
    pub fn is_guess(self) -> bool {
        matches!(self, Purpose::Explore | Purpose::Blind)
    }

    /// Whether such a trial runs some other scenario than the plan's.
    #[doc(hidden)]
    pub fn varies_scenario(self) -> bool {
        !self.counts() && self != Purpose::Control
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialSpec {
    /// With a plain value drawn for each range.
    pub scenario: Scenario,
    pub seed: u64,
    pub purpose: Purpose,
    pub system: SystemSpec,
    /// The plan's, then the scenario's, then those of `--set`.
    pub vars: Vars,
    /// Of the load.
    pub duration: Period,
    /// In order of `at`. Empty for a control.
    pub schedule: Vec<Scheduled>,
    /// Of the plan's format.
    #[serde(default)]
    pub plan_version: u32,
    /// Of the claim that the scenario attacks.
    #[serde(default)]
    pub category: Option<Category>,
}

impl TrialSpec {
    /// What the names of the clients' keys begin with, if that comes from the seed.
    ///
    /// A system that may hold an earlier trial's data needs names that no trial has had, so only
    /// nodes that the lab starts in empty folders get these.
    #[doc(hidden)]
    pub fn seeded_key_prefix(&self) -> Option<String> {
        let tag = Draws::new(self.seed)
            .of(&self.scenario.name)
            .of_block()
            .next()
            >> 16;
        (self.plan_version >= 2 && self.starts_empty())
            .then(|| format!("s{}-{tag:012x}", self.seed))
    }

    /// Whether the system is certain to hold nothing of an earlier trial's.
    #[doc(hidden)]
    pub fn starts_empty(&self) -> bool {
        let system = &self.system;
        system.runs_on == RunsOn::Lab
            && system.up.is_none()
            && system.groups.iter().all(|group| group.select.is_none())
    }
}

/// One injection of one of the scenario's faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheduled {
    /// Its place in the scenario's `faults`.
    pub fault: usize,
    pub at: Period,
    pub length: Period,
    /// Decides whatever its target leaves to chance.
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SystemSpec {
    pub runs_on: RunsOn,
    /// A system without `groups` has one, with no name.
    pub groups: Vec<GroupSpec>,
    pub up: Option<Step>,
    pub init: Option<Step>,
    pub down: Option<Step>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub observe: IndexMap<String, Observer>,
    pub files: Vec<String>,
    pub env: Vec<String>,
}

impl SystemSpec {
    /// Why another trial could meet this system, so that nothing may run beside it.
    #[doc(hidden)]
    pub fn reason_to_run_alone(&self) -> Option<&'static str> {
        let groups = || self.groups.iter();
        let reasons = [
            (self.runs_on == RunsOn::Docker, "runs on Docker"),
            (self.runs_on == RunsOn::Kubernetes, "runs on Kubernetes"),
            (groups().any(|it| it.select.is_some()), "has `select`"),
            (self.up.is_some(), "has `up`"),
            (self.down.is_some(), "has `down`"),
            (groups().all(|it| it.nodes.is_empty()), "has no nodes"),
        ];
        let (_, reason) = reasons.into_iter().find(|(holds, _)| *holds)?;
        Some(reason)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupSpec {
    pub name: Option<String>,
    /// Empty where `select` finds however many there are.
    pub nodes: Vec<String>,
    /// The plan gave a count, so any agents will do.
    pub counted: bool,
    pub setup: Option<Step>,
    pub start: Option<Start>,
    pub select: Option<Selector>,
    pub ready: Option<Ready>,
    pub settle: Option<Settle>,
    pub leader: Option<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Step>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

/// How long a node may take to become ready or to settle, unless the plan says.
const DEFAULT_READY_TIMEOUT: Period = Period::from_millis(30_000);

impl GroupSpec {
    /// The variables that `owner` has, beside those of any command.
    #[doc(hidden)]
    pub fn about_key(key: &str) -> refute_history::Options {
        [("key".to_owned(), key.into())].into_iter().collect()
    }

    #[doc(hidden)]
    pub fn ready_timeout(&self) -> Period {
        let given = self.ready.as_ref().and_then(|ready| ready.timeout);
        given.unwrap_or(DEFAULT_READY_TIMEOUT)
    }

    /// How long a node may take to settle after the last heal.
    #[doc(hidden)]
    pub fn settle_timeout(&self) -> Period {
        let given = self.settle.as_ref().and_then(|settle| settle.timeout);
        given.unwrap_or_else(|| self.ready_timeout())
    }
}

impl Scenario {
    pub fn planned_seeds(&self) -> Vec<u64> {
        match &self.seeds {
            None => (1..=DEFAULT_SEEDS).collect(),
            Some(Seeds::Count(count)) => (1..=u64::from(*count)).take(limits::SEEDS).collect(),
            Some(Seeds::List(seeds)) => seeds.clone(),
        }
    }
}

impl Plan {
    pub fn trial(
        &self,
        scenario: &Scenario,
        seed: u64,
        purpose: Purpose,
        overrides: &Vars,
    ) -> TrialSpec {
        let scenario = &self.drawn(scenario, seed);
        TrialSpec {
            scenario: scenario.clone(),
            seed,
            purpose,
            system: self.system_of(scenario).settled(),
            vars: self.vars_of(scenario, overrides),
            duration: scenario.load_duration(),
            schedule: match purpose {
                Purpose::Control => Vec::new(),
                _ => scenario.schedule(seed),
            },
            plan_version: self.version(),
            category: (self
                .claims
                .iter()
                .find(|claim| claim.id == scenario.falsifies))
            .map(|claim| claim.category),
        }
    }

    /// The plan's `system`, with the scenario's keys laid over it.
    pub fn system_of(&self, scenario: &Scenario) -> System {
        scenario
            .system
            .clone()
            .unwrap_or_default()
            .over(&self.system)
    }

    pub(crate) fn vars_of(&self, scenario: &Scenario, overrides: &Vars) -> Vars {
        let layers = self.vars.iter().chain(&scenario.vars).chain(overrides);
        layers
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }
}

impl System {
    /// These keys, and `base`'s where they are not set. Groups and snapshots go by their names.
    fn over(self, base: &System) -> System {
        let base = base.clone();
        let (nodes, groups) = match (self.nodes, self.groups) {
            (None, None) => (base.nodes, base.groups),
            (None, Some(own)) => {
                let mut groups = base.groups.unwrap_or_default();
                for (name, group) in own {
                    let merged = groups.entry(name).or_default();
                    *merged = group.over(merged);
                }
                (None, Some(groups))
            }
            own => own,
        };
        System {
            nodes,
            groups,
            runs_on: self.runs_on.or(base.runs_on),
            setup: self.setup.or(base.setup),
            start: self.start.or(base.start),
            select: self.select.or(base.select),
            up: self.up.or(base.up),
            init: self.init.or(base.init),
            down: self.down.or(base.down),
            ready: self.ready.or(base.ready),
            settle: self.settle.or(base.settle),
            leader: self.leader.or(base.leader),
            owner: self.owner.or(base.owner),
            user: self.user.or(base.user),
            observe: ([base.observe, self.observe].into_iter().flatten())
                .reduce(|base, own| base.into_iter().chain(own).collect()),
            files: self.files.or(base.files),
            env: self.env.or(base.env),
        }
    }

    pub(crate) fn settled(mut self) -> SystemSpec {
        let mut files = self.files.take().unwrap_or_default();
        let mut env = self.env.take().unwrap_or_default();
        let mut groups = Vec::new();
        for (name, mut group) in self.groups.take().unwrap_or_default() {
            add_new(&mut files, group.files.take());
            add_new(&mut env, group.env.take());
            if group.nodes != Some(Nodes::Count(0)) {
                groups.push(group.over(&self).into_group(Some(name)));
            }
        }
        if groups.is_empty() {
            groups.push(self.clone().into_group(None));
        }
        // Labels alone would otherwise read as those of Docker's containers.
        if self.runs_on == Some(RunsOn::Kubernetes) {
            for selector in groups.iter_mut().filter_map(|group| group.select.as_mut()) {
                selector.namespace.get_or_insert_with(|| "default".into());
            }
        }
        SystemSpec {
            runs_on: self.runs_on.unwrap_or(RunsOn::Lab),
            groups,
            up: self.up,
            init: self.init,
            down: self.down,
            observe: self.observe.unwrap_or_default(),
            files,
            env,
        }
    }

    fn into_group(self, name: Option<String>) -> GroupSpec {
        let prefix = name.as_deref().unwrap_or("n");
        GroupSpec {
            counted: matches!(self.nodes, Some(Nodes::Count(_))),
            nodes: match self.nodes {
                // One past the limit is enough for lint to refuse.
                Some(Nodes::Count(count)) => (1..=count.min(limits::NODES + 1))
                    .map(|n| format!("{prefix}{n}"))
                    .collect(),
                Some(Nodes::Names(names)) => names,
                None => Vec::new(),
            },
            name,
            setup: self.setup,
            start: self.start,
            select: self.select,
            ready: self.ready,
            settle: self.settle,
            leader: self.leader,
            owner: self.owner,
            user: self.user,
        }
    }
}

fn add_new(all: &mut Vec<String>, more: Option<Vec<String>>) {
    for name in more.into_iter().flatten() {
        if !all.contains(&name) {
            all.push(name);
        }
    }
}
