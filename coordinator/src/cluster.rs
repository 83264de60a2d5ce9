//! Where trials get their agents: a lab, this machine or a fleet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use refute_history::{CommandOutcome, Options};
use refute_plan::{TemplateError, Templates, TrialSpec};
use refute_proto::CheckStep;
use refute_verdict::StepRecord;
use tokio_util::sync::CancellationToken;

use crate::{AgentLink, FaultTracker};

/// For a check and its canary together, each of which a built-in checker gets half of.
const MODEL_TIMEOUT: &str = "4m";

#[async_trait]
pub trait Cluster: Send + Sync {
    /// Agents for one trial, or the need that is unmet.
    async fn provide(&self, spec: &TrialSpec) -> Result<Arc<dyn Site>, String>;

    /// The same for a trial whose system `later` ones will share.
    #[doc(hidden)]
    async fn provide_shared(
        &self,
        spec: &TrialSpec,
        _later: &[TrialSpec],
    ) -> Result<Arc<dyn Site>, String> {
        self.provide(spec).await
    }

    /// For how many trials it has agents at once, while this one is among them.
    #[doc(hidden)]
    fn capacity(&self, _spec: &TrialSpec) -> usize {
        1
    }

    /// Where its trials say which faults are in force.
    #[doc(hidden)]
    fn fault_tracker(&self) -> FaultTracker {
        FaultTracker::default()
    }
}

#[async_trait]
pub trait Site: Send + Sync {
    fn agents(&self) -> Vec<Arc<AgentLink>>;

    /// The agents that `select` asks, which may be more than the trial holds.
    #[doc(hidden)]
    fn agents_to_ask(&self) -> Vec<Arc<AgentLink>> {
        self.agents()
    }

    /// Makes sure that no other run has the agents on which the trial's nodes turned out to be.
    #[doc(hidden)]
    async fn reserve(&self, _agents: &[Arc<AgentLink>]) -> Result<(), String> {
        Ok(())
    }

    /// The agent of the machine that a node's pod has moved to, for the rest of the trial, or why
    /// it cannot be had.
    #[doc(hidden)]
    async fn take_agent(&self, name: &str) -> Result<Arc<AgentLink>, String> {
        let found = self.agents().into_iter().find(|agent| agent.name == name);
        found.ok_or_else(|| format!("the run has no agent named `{name}`"))
    }

    /// The trial's `abort_if` is stopping the run, which a restart must then not take up again.
    #[doc(hidden)]
    fn note_abort(&self, _cause: &str) {}

    /// Whether the agents see the operator's files, so that none has to be shipped.
    fn shares_files(&self) -> bool;

    /// Runs a command in the plan's directory, on the operator's machine.
    async fn run(&self, command: OperatorCommand) -> CommandOutcome;

    /// Gives the agents back, and returns what is left that should not be.
    async fn release(&self) -> Vec<String>;
}

pub struct OperatorCommand {
    pub script: String,
    /// What the script was made from, for an operator on another machine to make its own.
    pub recipe: Recipe,
    pub env: BTreeMap<String, String>,
    pub timeout: Duration,
    /// It must be able to reach the nodes, which in a lab means running beside the bridge.
    pub reaches_nodes: bool,
    pub stop: CancellationToken,
}

/// One of the plan's commands, and the values that go into it.
pub struct Recipe {
    pub template: String,
    pub templates: Templates,
    /// For a `command` checker or a model, with the history's file.
    pub check: Option<(CheckStep, PathBuf)>,
}

impl Recipe {
    /// The variable in which the operator names its own binary, for the check with a model.
    #[doc(hidden)]
    pub const REFUTE: &str = "REFUTE_OPERATOR";

    /// Where the history with a planted error lies.
    pub fn canary_of(history: &Path) -> PathBuf {
        history.with_extension("canary.jsonl")
    }

    /// A checker gets its history as the last argument, and in `REFUTE_HISTORY` too.
    pub fn script(&self) -> Result<String, TemplateError> {
        let command = self.templates.command(&self.template, &Options::new())?;
        let Some((step, history)) = &self.check else {
            return Ok(command);
        };
        let word = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
        let quote = |path: &Path| word(&path.to_string_lossy());
        let (history, canary) = (quote(history), quote(&Recipe::canary_of(history)));
        let names_it = command.contains("REFUTE_HISTORY") || command.contains("$1");
        let (command, argument) = (command.trim_end(), if names_it { "" } else { r#" "$1""# });
        let on =
            |file| format!(r#"set -- {file}; export REFUTE_HISTORY="$1"; {command}{argument}"#);
        Ok(match step {
            CheckStep::OnHistory => on(&history),
            // A checker that rejects an empty file has caught nothing.
            CheckStep::PlantCanary => format!("({}\n) >{canary} && test -s {canary}", on(&history)),
            CheckStep::OnCanary => on(&canary),
            CheckStep::WithModel { after_ts } => format!(
                r#"exec "${}" check {history} --json --model=custom --option={} --timeout={MODEL_TIMEOUT} --canary-after={after_ts}"#,
                Recipe::REFUTE,
                word(&format!("model={}", serde_json::Value::from(command))),
            ),
            CheckStep::OnNothing => format!(
                "({}\n) 2>&1 >/dev/null",
                on(&StepRecord::EMPTY_HISTORY.to_owned())
            ),
        })
    }
}
