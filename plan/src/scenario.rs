//! One attempt to falsify one claim.

use indexmap::IndexMap;
use refute_history::own::OwnOperation;
use refute_history::units::{Percent, Period};
use refute_history::{CheckerName, Model, OpType, Options};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::shorthand::{Mix, Replay, Shorthand, Tenants, absent};
use crate::{AbortIf, Cell, Explore, Fault, Rate, Step, System, Vars};

/// One attempt to falsify one claim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Unique in the plan, and best named after the claim that it attacks.
    pub name: String,
    /// The id of the claim that it attacks.
    pub falsifies: String,
    /// The ids of the hypotheses that it tries.
    #[serde(default, skip_serializing_if = "absent")]
    pub hypotheses: Vec<String>,
    /// The arm of the claim that it attacks.
    #[serde(default, skip_serializing_if = "absent")]
    pub surface: Option<String>,
    /// The kind of object that the clients operate on.
    #[serde(default, skip_serializing_if = "absent")]
    pub model: Option<Model>,
    /// What judges the history. The model's default checker runs too, unless one of these checks data.
    #[serde(default, skip_serializing_if = "absent")]
    pub checkers: Vec<CheckerUse>,
    /// Anomalies that the system is allowed to show. It needs `version: 2`.
    #[serde(default, skip_serializing_if = "absent")]
    pub tolerates: Vec<String>,
    /// The clients, and what they ask for.
    #[serde(default, skip_serializing_if = "absent")]
    pub workload: Option<Workload>,
    /// Instead of a workload: an existing test, judged by its exit code.
    #[serde(default, skip_serializing_if = "absent")]
    pub command: Option<Step>,
    /// What is done to the system during the load.
    #[serde(default, skip_serializing_if = "absent")]
    pub faults: Vec<Fault>,
    /// A probe that heals everything and stops the run when something that matters is suffering.
    #[serde(default, skip_serializing_if = "absent")]
    pub abort_if: Option<AbortIf>,
    /// Why faults of several types belong in one scenario.
    #[serde(default, skip_serializing_if = "absent")]
    pub combination: Option<String>,
    /// How long the load lasts. By default 10s, or until 2s after the last fault ends.
    #[serde(default, skip_serializing_if = "absent")]
    pub duration: Option<Period>,
    /// How many trials to run, or the seed of each. By default 3.
    #[serde(default, skip_serializing_if = "absent")]
    pub seeds: Option<Seeds>,
    /// `pass` (the default), `fail`, or `{fail: ANOMALY}`.
    #[serde(default, skip_serializing_if = "absent")]
    pub expect: Option<Expect>,
    /// The cells of the `matrix` in which `expect` holds, each as the values that it must have.
    #[serde(default, skip_serializing_if = "absent")]
    pub expect_in: Vec<Vars>,
    /// Keys that replace those of the plan's `system`.
    #[serde(default, skip_serializing_if = "absent")]
    pub system: Option<System>,
    /// Values that replace those of the plan's `vars`.
    #[serde(default, skip_serializing_if = "absent")]
    pub vars: Vars,
    /// What `refute explore` may do. Other commands ignore it.
    #[serde(default, skip_serializing_if = "absent")]
    pub explore: Option<Explore>,
    /// The cell that it runs in. A plan's file cannot give one.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "absent")]
    #[schemars(skip)]
    pub cell: Cell,
}

impl Scenario {
    /// The checkers' names and options: those named, or else the model's default.
    pub fn checker_options(&self) -> Vec<(String, Options)> {
        if let (true, Some(model)) = (self.checkers.is_empty(), self.built_in_model()) {
            return vec![(model.default_checker().to_owned(), Options::new())];
        }
        let each = self.checkers.iter().cloned().flat_map(|used| match used {
            CheckerUse::Name(name) => IndexMap::from([(name, Options::new())]),
            CheckerUse::WithOptions(named) => named,
        });
        each.collect()
    }

    /// `custom` has no checker that could run without options.
    fn built_in_model(&self) -> Option<Model> {
        self.model.filter(|model| *model != Model::Custom)
    }

    #[doc(hidden)]
    pub fn abort_command(&self) -> Option<Step> {
        self.abort_if.as_ref()?.probe().command()
    }

    /// The options of each use of one checker.
    #[doc(hidden)]
    pub fn uses_of(&self, checker: CheckerName) -> impl Iterator<Item = Options> + use<> {
        let all = self.checker_options().into_iter();
        all.filter_map(move |(name, options)| (name == checker.name()).then_some(options))
    }

    #[doc(hidden)]
    pub fn uses(&self, checker: CheckerName) -> bool {
        self.uses_of(checker).next().is_some()
    }

    /// An `unreachable-sum` is a count that is too low or too high, with no way to tell which.
    #[doc(hidden)]
    pub fn is_tolerated(&self, anomaly: &str) -> bool {
        let lists = |kind: &str| self.tolerates.iter().any(|own| own == kind);
        lists(anomaly) || (anomaly == "unreachable-sum" && (lists("too-low") || lists("too-high")))
    }

    /// The commands of its sequential models.
    #[doc(hidden)]
    pub fn model_programs(&self) -> impl Iterator<Item = String> + use<> {
        let each = self.uses_of(CheckerName::Linearizability);
        each.filter_map(|options| Some(options.get("model")?.as_str()?.to_owned()))
    }

    /// Each is also the name of the anomaly that the invariant reports.
    #[doc(hidden)]
    pub fn invariant_names(&self) -> impl Iterator<Item = String> + use<> {
        let each = self.uses_of(CheckerName::Invariant);
        each.filter_map(|options| Some(options.get("name")?.as_str()?.to_owned()))
    }

    /// The model's default checker, if no checker of [`Scenario::checker_options`] checks data.
    ///
    /// It runs with no options. What it finds counts in version 2, and is a note in version 1.
    #[doc(hidden)]
    pub fn missing_data_checker(&self, checks_data: impl Fn(&str) -> bool) -> Option<&'static str> {
        let model = self.built_in_model().filter(|_| self.workload.is_some())?;
        let named = self.checker_options();
        let has_one = named.iter().any(|(name, _)| checks_data(name));
        (!has_one).then(|| model.default_checker())
    }
}

/// A checker's name, or a map of its name to its options.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CheckerUse {
    Name(String),
    WithOptions(IndexMap<String, Options>),
}

/// The clients, and what they ask for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// What speaks to the system. `refute list drivers` shows them all.
    pub driver: String,
    /// The driver's own options.
    #[serde(default, skip_serializing_if = "absent")]
    pub options: Options,
    /// How many clients there are. By default two for each node, and at least four.
    #[serde(default, skip_serializing_if = "absent")]
    pub clients: Option<u32>,
    /// How long a client waits for a reply. By default 1s.
    #[serde(default, skip_serializing_if = "absent")]
    pub timeout: Option<Period>,
    /// How many keys are in use at a time.
    #[serde(default, skip_serializing_if = "absent")]
    pub keys: Option<u32>,
    /// In total. Absent means as fast as the replies come.
    #[serde(default, skip_serializing_if = "absent")]
    pub rate: Option<Rate>,
    /// A group, a node, `leader` or a URL.
    #[serde(default, skip_serializing_if = "absent")]
    pub to: Option<String>,
    /// For the model `custom`: the operations, each under a name of your choice.
    #[serde(default, skip_serializing_if = "absent")]
    pub operations: IndexMap<String, OwnOperation>,
    /// For the model `custom`: a command that chooses each client's operations and their inputs.
    #[serde(default, skip_serializing_if = "absent")]
    pub generator: Option<String>,
    /// The weight of each kind of operation.
    #[serde(default, skip_serializing_if = "absent")]
    #[serde(deserialize_with = "Mix::read")]
    #[schemars(with = "Mix")]
    pub ops: IndexMap<OpType, f64>,
    /// The share of writes that is sent again under the same idempotency key.
    #[serde(default, skip_serializing_if = "absent")]
    #[serde(deserialize_with = "Replay::read")]
    #[schemars(with = "Replay")]
    pub replay: Option<Percent>,
    /// The tenants that share the clients: their names, or a count for t1, t2 and so on.
    #[serde(default, skip_serializing_if = "absent")]
    #[serde(deserialize_with = "Tenants::read")]
    #[schemars(with = "Tenants")]
    pub tenants: Vec<String>,
}

impl Workload {
    /// The weights: those of `ops`, or else those of `operations`. Every own operation is listed.
    #[doc(hidden)]
    pub fn mix(&self) -> Vec<(OpType, f64)> {
        if self.operations.is_empty() {
            return self.ops.clone().into_iter().collect();
        }
        let weighted = self.operations.iter().filter_map(|(name, operation)| {
            let given = self.ops.iter().find(|(op_type, _)| op_type.name() == name);
            let weight = match self.ops.is_empty() {
                true => operation.weight(),
                false => given.map_or(0.0, |(_, weight)| *weight),
            };
            Some((
                OpType::own(name, operation.kind.unwrap_or_default()).ok()?,
                weight,
            ))
        });
        weighted.collect()
    }

    pub fn timeout(&self) -> Period {
        self.timeout.unwrap_or(Period::from_millis(1000))
    }

    /// Two clients for each node by default, so that every node sees concurrency.
    pub fn clients(&self, nodes: usize) -> u32 {
        self.clients.unwrap_or((2 * nodes as u32).max(4))
    }
}

/// A count, which stands for the seeds 1, 2 and so on, or a list of seeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Seeds {
    Count(u32),
    List(Vec<u64>),
}

/// The outcome that counts as a pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Expect {
    Outcome(Expected),
    Anomaly {
        /// The anomaly that a checker must report.
        fail: String,
    },
}

refute_history::named_enum! {
    Expected {
        Pass = "pass",
        Fail = "fail",
    }
}
