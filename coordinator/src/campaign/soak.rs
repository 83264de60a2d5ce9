//! Starts a soak: many rounds on one living system.

use refute_history::units::Period;
use refute_search::Soak;
use refute_verdict::{RunRecord, RunResult, soak_scenarios};
use tokio_util::sync::CancellationToken;

use super::trial_loop::{Refresh, run_trials};
use super::{CampaignError, RunRequest, create, selected};
use crate::{Event, Executor, Progress};

/// Injects a plan's faults again and again, for `length`. As with a run, an error means that
/// nothing was started.
pub async fn soak(
    request: RunRequest,
    length: Period,
    executor: &dyn Executor,
    progress: Progress,
    cancel: CancellationToken,
) -> Result<RunResult, CampaignError> {
    let request = request.in_one_cell("soak")?;
    selected(&request.plan, &request.selection)?;
    let scenarios = soak_scenarios(&request.plan, &request.selection, &request.overrides);
    if !scenarios
        .iter()
        .any(|(s, unfit)| unfit.is_none() && !s.faults.is_empty())
    {
        let cause = "no scenario of this soak has a fault to inject".to_owned();
        let hint = "give a scenario `faults`, or choose one that has some with --scenario";
        return Err(CampaignError::unfit("nothing-to-soak", cause, hint));
    }
    let kind = RunRecord {
        soak_for: Some(length),
        ..RunRecord::default()
    };
    let mut recorder = create(&request, kind, progress, cancel).await?;
    (recorder.progress)(Event::RunStarted {
        id: recorder.run.id.clone(),
        planned_trials: 0,
    });
    let mut soak = Soak::new(&request.plan, recorder.run.clone(), &request.overrides);
    let ended = run_trials(
        &mut recorder,
        &mut soak,
        executor,
        Refresh::Always,
        Vec::new(),
    )
    .await;
    Ok(recorder.finish(ended, soak).await)
}
