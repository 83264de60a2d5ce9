//! What an operator asks for: packed on the operator's machine, and checked on the coordinator's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use refute_history::units::Period;
use refute_plan::{Diagnostics, Place, Plan, Purpose, TrialSpec, Vars, limits};
use refute_proto::{Refusal, RunOrder, Settings, Submission};
use refute_verdict::{ExplorationSettings, Selection};

use super::{Lint, operator_commands};
use crate::campaign::{self, CampaignError, Remote, RunRequest, provenance};
use crate::trial::shipping;

/// What is to be done with a plan.
#[doc(hidden)]
#[derive(Clone)]
pub enum Work {
    Run { jobs: u32 },
    Soak(Period),
    Search(ExplorationSettings),
}

/// One trial of each selected scenario in each cell. What a trial needs does not depend on its seed.
fn sample_trials(
    plan: &Plan,
    selection: &Selection,
    overrides: &Vars,
) -> Result<Vec<TrialSpec>, CampaignError> {
    let scenarios = campaign::selected(plan, selection)?.into_iter();
    let trials = scenarios.map(|scenario| plan.trial(scenario, 1, Purpose::Planned, overrides));
    Ok(trials.collect())
}

fn check_attendance(trials: &[TrialSpec], attended: bool) -> Result<(), CampaignError> {
    let mut commands = trials.iter().flat_map(operator_commands);
    match commands.next().filter(|_| !attended) {
        None => Ok(()),
        Some(command) => Err(CampaignError::unfit(
            "needs-operator",
            format!(
                "the plan runs `{}` on the operator's machine, so it cannot be detached",
                command.lines().next().unwrap_or_default()
            ),
            "leave out --detach (in gRPC, set `attended`), or move the command to a node with `on: node`",
        )),
    }
}

/// Packs a run, or a soak of that length, with the files and the variables that its plan names.
pub async fn submission(
    request: &RunRequest,
    soak_for: Option<Period>,
    attended: bool,
) -> Result<Submission, CampaignError> {
    let work = soak_for.map_or(Work::Run { jobs: 1 }, Work::Soak);
    Ok(work.pack(request, attended).await?.into())
}

/// The operator runs only commands of its own plan, and renders them with its own variables.
fn check_searchable(trials: &[TrialSpec]) -> Result<(), CampaignError> {
    let needs_operator = trials.iter().any(|trial| {
        let explore = trial.scenario.explore.clone().unwrap_or_default();
        let mut places = explore.actions.iter().map(|it| it.place_or(Place::Node));
        places.any(|place| place == Place::Operator)
            || !explore.vars.is_empty() && !operator_commands(trial).is_empty()
    });
    match needs_operator {
        false => Ok(()),
        true => Err(CampaignError::unfit(
            "needs-operator",
            "on a fleet, commands on the operator's machine cannot follow `explore.actions` or `explore.vars`".to_owned(),
            "move the commands to a node with `on: node`, or remove those keys",
        )),
    }
}

impl Work {
    /// The most trials that the operator wants at once.
    pub fn jobs(&self) -> u32 {
        match self {
            Work::Run { jobs } => *jobs,
            Work::Soak(_) => 1,
            Work::Search(settings) => settings.jobs.unwrap_or(1),
        }
    }

    /// The request in its cells, if this work can cover them.
    fn fit(&self, request: RunRequest) -> Result<RunRequest, CampaignError> {
        match self {
            Work::Run { .. } => Ok(request.in_cells()),
            Work::Soak(_) => request.in_one_cell("soak"),
            Work::Search(_) => request.in_one_cell("explore"),
        }
    }

    pub async fn pack(
        self,
        request: &RunRequest,
        attended: bool,
    ) -> Result<RunOrder, CampaignError> {
        let request = &self.fit(request.clone())?;
        let trials = sample_trials(&request.plan, &request.selection, &request.overrides)?;
        let jobs = Some(self.jobs()).filter(|jobs| *jobs > 1);
        let (soak_for, exploration) = match self {
            Work::Run { .. } => (None, None),
            Work::Soak(length) => (Some(length), None),
            Work::Search(settings) => {
                check_searchable(&trials)?;
                (None, Some(settings))
            }
        };
        check_attendance(&trials, attended)?;
        let systems = || trials.iter().map(|trial| &trial.system);
        let files: BTreeSet<String> = systems().flat_map(|system| system.files.clone()).collect();
        let files = shipping::pack(&request.plan_dir, &Vec::from_iter(files));
        let hint = "`system.files` names files and folders beside the plan";
        let files =
            files.map_err(|cause| CampaignError::unfit("cannot-ship", cause.to_string(), hint))?;
        // One that is not set is a need that is unmet, as in the lab.
        let env = campaign::values_of_env(&request.plan);
        let settings = Settings {
            plan_path: request.plan_path.display().to_string(),
            plan_dir: request.plan_dir.display().to_string(),
            checkout: provenance::checkout_of(&request.plan_dir).await,
            overrides: request.overrides.clone(),
            selection: request.selection.clone(),
            check_timeout: request.check_timeout,
            soak_for,
            exploration,
            jobs,
        };
        Ok(RunOrder {
            id: request.run_id.clone().unwrap_or_else(campaign::new_run_id),
            plan: request.source.clone(),
            settings,
            files,
            env,
            attended,
            trace_parent: refute_proto::trace::parent(),
        })
    }
}

/// Why the coordinator does not accept a submission.
#[derive(Debug, thiserror::Error)]
pub(super) enum OrderError {
    #[error("the coordinator rejects the plan at {}", each_error(.0))]
    Plan(Diagnostics),
    #[error("{0}; {hint}", hint = .0.hint())]
    Unfit(#[from] CampaignError),
    #[error(transparent)]
    Files(#[from] Refusal),
}

/// gRPC sends a status in a header, which clients keep to a few kilobytes.
fn each_error(diagnostics: &Diagnostics) -> String {
    const MAX_LISTED: usize = 3;
    let errors = diagnostics.errors().take(MAX_LISTED);
    let each = errors.map(|it| format!("line {}: {} ({})", it.line, it.message, it.hint));
    each.collect::<Vec<_>>().join("; ")
}

/// A submission that the coordinator has accepted.
pub(super) struct Order {
    pub request: RunRequest,
    pub work: Work,
    pub env: BTreeMap<String, String>,
    pub trials: Vec<TrialSpec>,
    pub trace_parent: String,
}

impl Order {
    /// Takes nothing on the operator's word but the description of its checkout. Blocks.
    pub fn check(submission: &RunOrder, lint: Lint, out: PathBuf) -> Result<Order, OrderError> {
        let settings = submission.settings.clone();
        let linted = lint(&submission.plan, &settings.overrides);
        let plan = linted.plan.ok_or(OrderError::Plan(linted.diagnostics))?;
        let jobs = settings.jobs.unwrap_or(1).clamp(1, limits::JOBS);
        let work = match (settings.exploration, settings.soak_for) {
            (Some(search), _) => Work::Search(ExplorationSettings {
                jobs: Some(jobs),
                ..search
            }),
            (None, length) => length.map_or(Work::Run { jobs }, Work::Soak),
        };
        let request = work.fit(RunRequest {
            plan_path: settings.plan_path.into(),
            plan_dir: settings.plan_dir.into(),
            source: submission.plan.clone(),
            plan,
            overrides: settings.overrides,
            selection: settings.selection,
            out,
            run_id: Some(submission.id.clone()),
            check_timeout: settings.check_timeout,
            remote: Some(Remote {
                checkout: settings.checkout,
                env: submission.env.clone(),
            }),
        })?;
        let trials = sample_trials(&request.plan, &request.selection, &request.overrides)?;
        if matches!(work, Work::Search(_)) {
            check_searchable(&trials)?;
        }
        check_attendance(&trials, submission.attended)?;
        Ok(Order {
            request,
            work,
            env: submission.env.clone(),
            trials,
            trace_parent: submission.trace_parent.clone(),
        })
    }

    /// What of it a restart loses. Such an order is not stored at all, since its paths and its
    /// `--set` may hold the same secrets.
    pub fn needs_of_operator(&self) -> Option<&'static str> {
        let mut commands = self.trials.iter().flat_map(operator_commands);
        if !self.env.is_empty() {
            Some("the values of `system.env`, which are never stored")
        } else {
            commands
                .next()
                .map(|_| "the operator, who runs commands of the plan's")
        }
    }
}
