//! Runs that are on disk: judging one again, and joining shards. These functions block.

use std::path::{Path, PathBuf};

use refute_plan::Purpose;
use refute_search::{Exploration, Ledger};
use refute_verdict::{JudgedTrial, Merged, RunRecord, RunResult, Selection, Shard, judge_run};
use tokio_util::sync::CancellationToken;

use super::judging::Judge;
use super::{CampaignError, new_run_id};
use crate::run_directory::{RunDirectory, StoredRun};

/// Judges a run from its records, and changes nothing.
pub fn judge_again(dir: &Path) -> Result<RunResult, CampaignError> {
    let directory = RunDirectory::open(dir)?;
    judge(&directory, &directory.load()?)
}

/// Judges a run from its records, and writes its result and reports anew.
///
/// The second value says why they were not written: the run goes on, or its disk is read-only.
pub fn report(dir: &Path) -> Result<(RunResult, Option<CampaignError>), CampaignError> {
    let directory = RunDirectory::open(dir)?;
    let stored = directory.load()?;
    let result = judge(&directory, &stored)?;
    let ours = directory.require_ours();
    let unwritten = ours.and_then(|()| directory.publish(&result));
    Ok((result, unwritten.err()))
}

fn judge(directory: &RunDirectory, stored: &StoredRun) -> Result<RunResult, CampaignError> {
    let trials = judge_trials(directory, stored)?;
    if let Some(ledger) = &stored.ledger {
        return Ok(ledger.judge(&stored.plan, &stored.record, &trials));
    }
    Ok(judge_run(&stored.plan, &stored.record, &trials))
}

pub(super) fn judge_trials(
    directory: &RunDirectory,
    stored: &StoredRun,
) -> Result<Vec<JudgedTrial>, CampaignError> {
    let judge = Judge {
        directory,
        plan: &stored.plan,
        run: &stored.record,
        cancel: &CancellationToken::new(),
    };
    judge.judge_all(&stored.trials)
}

struct Part<'a> {
    path: &'a Path,
    directory: RunDirectory,
    stored: StoredRun,
}

/// Joins the shards of one run in a new run directory. Every input is checked before it is made.
pub fn merge(dirs: &[PathBuf], out: &Path) -> Result<RunResult, CampaignError> {
    merge_as(dirs, out, new_run_id(), out)
}

/// A search's replay commands name `read_at`, which is where its reader will have it.
pub(crate) fn merge_as(
    dirs: &[PathBuf],
    out: &Path,
    id: String,
    read_at: &Path,
) -> Result<RunResult, CampaignError> {
    let mut parts = Vec::new();
    for path in dirs {
        let directory = RunDirectory::open(path)?;
        let stored = directory.load()?;
        directory.verify(&stored.trials)?;
        parts.push(Part {
            path,
            directory,
            stored,
        });
    }
    let mut record = joined_record(&parts)?;
    record.id = id;
    (record.exploration.iter_mut()).for_each(|it| it.out = read_at.display().to_string());
    if record.exploration.is_some() {
        return merge_searches(&parts, record, out);
    }
    let StoredRun { source, plan, .. } = &parts[0].stored;
    let each = parts
        .iter()
        .flat_map(|part| part.stored.trials.iter().map(move |t| (part, t)));
    let mut trials: Vec<_> = each.collect();
    // In the order in which one run would have had them.
    trials.sort_by_cached_key(|(_, trial)| {
        let trial = &trial.record;
        let scenario = plan.scenarios.iter().position(|s| trial.is_of(s));
        let listed = scenario
            .filter(|_| trial.purpose == Purpose::Planned && record.selection.seed.is_none());
        let seeds = listed
            .map(|index| plan.scenarios[index].planned_seeds())
            .unwrap_or_default();
        let place = seeds.iter().position(|seed| *seed == trial.seed);
        (scenario, trial.purpose, place, trial.seed)
    });
    // Noted first, so that a merge that is cut short is seen to lack trials.
    record.trials = trials.len() as u64;
    let directory = RunDirectory::create(out, &record, source)?;
    let adopted = trials
        .iter()
        .zip(1..)
        .map(|((part, trial), number)| directory.adopt(&part.directory, trial, number));
    let joined = StoredRun {
        trials: adopted.collect::<Result<_, _>>()?,
        record,
        source: source.clone(),
        plan: plan.clone(),
        ledger: None,
    };
    let result = judge(&directory, &joined)?;
    directory.publish(&result)?;
    Ok(result)
}

/// Each shard's trials are numbered on from those of the shard before it.
fn merge_searches(
    parts: &[Part<'_>],
    mut record: RunRecord,
    out: &Path,
) -> Result<RunResult, CampaignError> {
    let (mut joined, mut offsets) = (Exploration::default(), Vec::new());
    for part in parts {
        let offset = joined.last_number;
        offsets.push(offset);
        if let Some(Ledger::Exploration(own)) = &part.stored.ledger {
            joined.join((**own).clone(), |number| number + offset);
            joined.last_number += own.last_number;
        }
    }
    record.trials = joined.last_number;
    let (ledger, first) = (Ledger::Exploration(Box::new(joined)), &parts[0].stored);
    let (directory, kept) = (
        RunDirectory::create(out, &record, &first.source)?,
        ledger.kept(),
    );
    for (part, offset) in parts.iter().zip(offsets) {
        for trial in &part.stored.trials {
            let number = trial.record.number + offset;
            if kept.contains(&number) {
                directory.adopt(&part.directory, trial, number)?;
            }
        }
    }
    directory.write_ledger(&ledger, &first.plan, &record)?;
    let result = judge(&directory, &directory.load()?)?;
    directory.publish(&result)?;
    Ok(result)
}

fn joined_record(parts: &[Part<'_>]) -> Result<RunRecord, CampaignError> {
    const HINT: &str = "merge joins runs of one plan that differ only in the I of --shard I/N";
    let unfit = |cause: String| CampaignError::unfit("not-shards-of-one-run", cause, HINT);
    let first = parts
        .first()
        .ok_or_else(|| unfit("there is no run to merge".into()))?;
    let mut held: Vec<(Shard, &Path)> = Vec::new();
    for part in parts {
        let (path, record) = (part.path.display(), &part.stored.record);
        let shard = record.selection.shard;
        let shard = shard.ok_or_else(|| unfit(format!("{path} was not run with --shard")))?;
        if let Some(what) = difference(&first.stored, &part.stored) {
            return Err(unfit(format!(
                "{} and {path} differ in {what}",
                first.path.display()
            )));
        }
        if let Some((_, other)) = held.iter().find(|(known, _)| *known == shard) {
            return Err(unfit(format!(
                "{} and {path} are both shard {shard}",
                other.display()
            )));
        }
        held.push((shard, part.path));
    }
    let records = || parts.iter().map(|part| &part.stored.record);
    let all = held[0].0.siblings();
    let ends: Option<Vec<_>> = records().map(|record| record.ended_at.clone()).collect();
    let mut joined = first.stored.record.clone();
    joined.started_at = records()
        .map(|r| r.started_at.clone())
        .min()
        .unwrap_or_default();
    joined.ended_at = ends.and_then(|ends| ends.into_iter().max());
    joined.interrupted = records().any(|record| record.interrupted);
    joined.aborted = records().find_map(|record| record.aborted.clone());
    joined.failure = records().find_map(|record| record.failure.clone());
    joined.selection.shard = None;
    joined.unrecorded.clear();
    joined.merged = Some(Merged {
        runs: records().map(|record| record.id.clone()).collect(),
        missing_shards: all
            .filter(|shard| held.iter().all(|(h, _)| h != shard))
            .collect(),
    });
    Ok(joined)
}

fn difference(a: &StoredRun, b: &StoredRun) -> Option<&'static str> {
    let (a, b) = (&a.record, &b.record);
    let unsharded = |record: &RunRecord| {
        let mut selection = Selection {
            shard: None,
            ..record.selection.clone()
        };
        selection.scenarios.sort();
        selection
    };
    let count = |record: &RunRecord| record.selection.shard.map(Shard::count);
    let commit = |record: &RunRecord| record.provenance.checkout.as_ref()?.commit.clone();
    let strategy = |record: &RunRecord| record.exploration.as_ref().map(|it| it.strategy);
    let differences = [
        (
            "their plans",
            a.provenance.plan_sha256 != b.provenance.plan_sha256,
        ),
        ("the number of shards", count(a) != count(b)),
        ("--scenario, --tier or --seed", unsharded(a) != unsharded(b)),
        ("--set", a.overrides != b.overrides),
        (
            "their command or its --strategy",
            strategy(a) != strategy(b),
        ),
        (
            "the commit under test",
            commit(a).zip(commit(b)).is_some_and(|(a, b)| a != b),
        ),
    ];
    differences
        .iter()
        .find(|(_, differs)| *differs)
        .map(|(what, _)| *what)
}
