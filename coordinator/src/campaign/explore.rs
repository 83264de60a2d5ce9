//! Starts a search, or goes on with one.

use std::sync::Arc;

use refute_history::units::Period;
use refute_plan::{Plan, Purpose};
use refute_search::{Exploration, Explore, Ledger};
use refute_verdict::{ExplorationSettings, RunRecord, RunResult, explored_scenarios};
use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use super::trial_loop::{Refresh, run_trials};
use super::{CampaignError, RunRequest, create, secrets, selected};
use crate::run_directory::{RunDirectory, StoredTrial, sha256};
use crate::{Event, Executor, Progress};

/// Searches for bugs. With `resume` it goes on with the search that `out` holds, if there is one.
/// `is_valid` keeps plans that lint would refuse from running.
///
/// As with a run, an error means that nothing was started.
pub async fn explore(
    request: RunRequest,
    (settings, resume): (ExplorationSettings, bool),
    is_valid: &(dyn Fn(&Plan) -> bool + Sync),
    executor: &dyn Executor,
    progress: Progress,
    cancel: CancellationToken,
) -> Result<RunResult, CampaignError> {
    let request = request.in_one_cell("explore")?;
    selected(&request.plan, &request.selection)?;
    if explored_scenarios(&request.plan, &request.selection).is_empty() {
        let cause = match request.plan.scenarios.is_empty() {
            true => "the plan has no scenario",
            false => {
                "the claims rest on thresholds or on a graceful stop, and those hold only under the plan's own faults"
            }
        };
        let hint = "add a scenario with a `model` and a `workload`, for a claim such as safety or durability";
        return Err(CampaignError::unfit("no-scenario", cause.to_owned(), hint));
    }
    let (mut recorder, state, stored) = match resume && RunDirectory::holds_a_run(&request.out) {
        true => reopen(&request, settings.clone(), progress, cancel)?,
        false => {
            let kind = RunRecord {
                exploration: Some(settings.clone()),
                ..RunRecord::default()
            };
            let recorder = create(&request, kind, progress, cancel).await?;
            (recorder, Exploration::default(), Vec::new())
        }
    };
    let kept = recorder.judge_all(stored.clone()).await?;
    (recorder.progress)(Event::RunStarted {
        id: recorder.run.id.clone(),
        planned_trials: 0,
    });
    let mut settings = recorder.run.exploration.clone().unwrap_or(settings);
    for scenario in explored_scenarios(&request.plan, &request.selection) {
        let spec = (request.plan).trial(&scenario, 1, Purpose::Explore, &request.overrides);
        let capacity = u32::try_from(executor.capacity(&spec).max(1)).unwrap_or(u32::MAX);
        settings.jobs = settings.jobs.map(|jobs| jobs.min(capacity));
    }
    let run = (&recorder.run, settings);
    let mut search = Explore::new(
        &request.plan,
        &request.overrides,
        is_valid,
        run,
        state,
        kept,
    );
    let ended = run_trials(
        &mut recorder,
        &mut search,
        executor,
        Refresh::WhenCheap,
        stored,
    )
    .await;
    Ok(recorder.finish(ended, search).await)
}

fn reopen(
    request: &RunRequest,
    mut settings: ExplorationSettings,
    progress: Progress,
    cancel: CancellationToken,
) -> Result<(Recorder, Exploration, Vec<StoredTrial>), CampaignError> {
    let directory = RunDirectory::open(&request.out)?;
    directory.require_ours()?;
    let stored = directory.load()?;
    let mut run = stored.record;
    let refusal = |what: &str| {
        let cause = format!("{} holds {what}", request.out.display());
        let hint =
            "--resume takes the plan and the flags that began the search; nothing was changed";
        CampaignError::unfit("cannot-resume", cause, hint)
    };
    let (Some(Ledger::Exploration(state)), Some(earlier)) = (stored.ledger, &run.exploration)
    else {
        return Err(refusal("a run that is no search"));
    };
    let mut asked = RunRecord {
        overrides: request.overrides.clone(),
        ..RunRecord::default()
    };
    secrets::conceal_for(request, &mut asked);
    let differences = [
        ("a merge of shards", run.merged.is_some()),
        (
            "the search of another plan",
            run.provenance.plan_sha256 != sha256(&request.source),
        ),
        (
            "a search with another --scenario, --seed or --shard",
            run.selection != request.selection,
        ),
        (
            "a search with another --set",
            run.overrides != asked.overrides,
        ),
        (
            "a search with another --strategy",
            earlier.strategy != settings.strategy,
        ),
    ];
    if let Some((what, _)) = differences.iter().find(|(_, differs)| *differs) {
        return Err(refusal(what));
    }
    // The same command again finishes what it began. Any other gives the search that much more time.
    let was_cut_short = run.ended_at.is_none() || run.interrupted || run.failure.is_some();
    settings.resumed_at = match was_cut_short && earlier.length == settings.length {
        true => earlier.resumed_at,
        false => Period::from_millis(state.ledger.elapsed_ms),
    };
    (run.ended_at, run.interrupted, run.failure) = (None, false, None);
    (run.exploration, run.trials) = (Some(settings), run.trials.max(state.last_number));
    directory.write_record(&run)?;
    directory.remove_all_but(&stored.trials)?;
    let recorder = Recorder {
        directory: Arc::new(directory),
        plan: Arc::new(request.plan.clone()),
        run,
        progress,
        cancel,
    };
    Ok((recorder, *state, stored.trials))
}
