//! Writes one stored trial as a plan of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use refute_plan::{Linted, Vars};
use refute_verdict::{TrialRecord, plan_of_trial};
use serde::Serialize;

use super::CampaignError;
use super::plan_file::PlanFile;
use crate::run_directory::{RunDirectory, StoredTrial};

/// How many trials an error's hint names.
const MAX_LISTED: usize = 12;

#[derive(Clone, Debug, Serialize)]
pub struct Exported {
    /// The name of the trial's folders.
    pub trial: String,
    pub plan: PathBuf,
    pub steps: usize,
    /// The planned injections that the trial never applied, and that the plan therefore lacks.
    pub not_applied: usize,
    /// The variables that were left out of the plan since they hold secrets.
    pub needs_set: Vec<String>,
}

/// `trial` is its number, its id or its folder's name. `out` must be new. This function blocks.
pub fn export(
    dir: &Path,
    trial: &str,
    out: Option<PathBuf>,
    lint: impl Fn(&[u8], &Vars) -> Linted,
) -> Result<Exported, CampaignError> {
    let directory = RunDirectory::open(dir)?;
    let run = directory.load()?;
    let stored = find(&run.trials, trial, dir)?;
    directory.verify(std::slice::from_ref(stored))?;
    let (name, record) = (&stored.name, &stored.record);
    let plan = plan_of_trial(&run.plan, record).ok_or_else(|| {
        let path = directory.record_path(name);
        CampaignError::damaged(&path, "the plan does not have its scenario")
    })?;
    let scenario = &plan.scenarios[0];
    let steps = scenario.faults.len();
    let file = PlanFile::choose(dir, &run, scenario, &format!("trial-{name}"), out)?;
    let text = file.text_of(plan);
    let linted = lint(text.as_bytes(), &file.overrides);
    if linted.plan.is_none() {
        let cause = format!("{name} makes no valid plan: {}", linted.diagnostics);
        let hint = "run its scenario again with --scenario and --seed; nothing was written";
        return Err(CampaignError::unfit("cannot-export", cause, hint));
    }
    file.write(&text)?;
    Ok(Exported {
        trial: name.clone(),
        plan: file.path,
        steps,
        not_applied: not_applied(record),
        needs_set: file.needs_set,
    })
}

pub(super) fn find<'a>(
    trials: &'a [StoredTrial],
    wanted: &str,
    dir: &Path,
) -> Result<&'a StoredTrial, CampaignError> {
    let found = trials.iter().find(|StoredTrial { name, record }| {
        wanted.parse() == Ok(record.number) || wanted == name || wanted == record.id
    });
    found.ok_or_else(|| {
        let names = Vec::from_iter(trials.iter().take(MAX_LISTED).map(|it| it.name.as_str()));
        let hint = match trials.len() {
            0 => "it has recorded no trial".to_owned(),
            1..=MAX_LISTED => format!("its trials are: {}", names.join(", ")),
            count => format!("its `artifacts` folder has the names of all {count} trials"),
        };
        let cause = format!("{} has no trial `{wanted}`", dir.display());
        CampaignError::unfit("unknown-trial", cause, &hint)
    })
}

/// Counted for each fault by itself, since a rolling one makes several injections of one.
fn not_applied(record: &TrialRecord) -> usize {
    let mut due: HashMap<usize, usize> = HashMap::new();
    for scheduled in &record.schedule {
        *due.entry(scheduled.fault).or_default() += 1;
    }
    let injections = record.seen.observations.faults.iter();
    for applied in injections.filter(|injection| injection.applied.is_some()) {
        let left = due.entry(applied.index).or_default();
        *left = left.saturating_sub(1);
    }
    due.values().sum()
}
