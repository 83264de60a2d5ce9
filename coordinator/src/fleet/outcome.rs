//! What outlives a run's directory: its verdicts, how far it came, and what it left behind.

use std::path::Path;

use jiff::Timestamp;
use refute_plan::Vars;
use refute_proto::{RunKind, RunProgress, RunState, Series};
use refute_verdict::{RunResult, ScenarioResult, Standing};
use serde_json::{Value, json};

use super::changes::Judged;
use crate::run_directory::{RunDirectory, sha256};

/// These keep a list of a thousand runs within one message.
const MAX_LISTED_VARS: usize = 32;
const MAX_LISTED_RESIDUE: usize = 8;
const MAX_LISTED_CHARS: usize = 200;

/// What the retention limit may do with a run's directory.
#[derive(Clone, Copy, Default)]
pub enum Files {
    #[default]
    None,
    Prunable,
    Spared,
}

impl Files {
    pub fn name(self) -> &'static str {
        match self {
            Files::None => "none",
            Files::Prunable => "prunable",
            Files::Spared => "spared",
        }
    }
}

#[derive(Default)]
pub struct Outcome {
    pub files: Files,
    /// Its kind and its `--set`, if it has a result.
    pub asked: Option<(RunKind, Vars)>,
    pub progress: Option<RunProgress>,
    pub residue: Vec<String>,
    /// Those that the plan does not expect.
    pub findings: usize,
    pub verdicts: Vec<ScenarioVerdict>,
}

pub struct ScenarioVerdict {
    pub series: Series,
    /// The same for the verdicts that may be compared. It is stored, so how it is made is fixed.
    pub digest: String,
    pub judged: Judged,
}

impl Outcome {
    /// Blocks. The values of the `ignored` variables do not set a run's verdicts apart.
    pub fn read(dir: &Path, state: RunState, ignored: &[String]) -> Outcome {
        if !dir.exists() {
            return Outcome::default();
        }
        match RunDirectory::published(dir) {
            Ok(result) => Outcome::of(&result, state, ignored),
            Err(cause) => {
                tracing::warn!(%cause, "a run has no verdicts to keep, and will not be pruned");
                Outcome {
                    files: Files::Spared,
                    ..Outcome::default()
                }
            }
        }
    }

    pub fn of(result: &RunResult, state: RunState, ignored: &[String]) -> Outcome {
        let findings = result.findings.iter().filter(|it| !it.expected).count();
        let verdicts = (result.scenarios.iter()).filter_map(|it| verdict_of(result, it, ignored));
        // That a run was cut short says nothing of the system. A violation that it saw is real.
        let verdicts = verdicts.filter(|ScenarioVerdict { judged, .. }| {
            state == RunState::Finished
                || judged.is_violation() && judged.standing == Standing::Failure
        });
        let residue = result.residue.iter().take(MAX_LISTED_RESIDUE);
        Outcome {
            files: match findings > 0 || needs_a_look(result) {
                true => Files::Spared,
                false => Files::Prunable,
            },
            asked: Some((kind_of(result), abridged(&result.overrides))),
            progress: Some(progress_of(result)),
            residue: residue.map(|text| cut(text)).collect(),
            findings,
            verdicts: verdicts.collect(),
        }
    }
}

/// A result that is not final may lack the last trials' findings.
fn needs_a_look(result: &RunResult) -> bool {
    let mut incidents = result.soak.iter().flat_map(|soak| &soak.incidents);
    result.ended_at.is_none()
        || result.refute_failed()
        || result
            .scenarios
            .iter()
            .any(|it| it.counts_as == Standing::Failure)
        || incidents.any(|incident| incident.class.blocks_shipping())
}

pub fn kind_of(result: &RunResult) -> RunKind {
    match (&result.soak, &result.exploration) {
        (Some(_), _) => RunKind::Soak,
        (None, Some(_)) => RunKind::Explore,
        (None, None) => RunKind::Run,
    }
}

fn verdict_of(
    result: &RunResult,
    scenario: &ScenarioResult,
    ignored: &[String],
) -> Option<ScenarioVerdict> {
    let judged = Judged {
        verdict: scenario.verdict?,
        standing: scenario.counts_as,
    };
    let mut cell = Vars::from_iter(scenario.cell.clone());
    let mut overrides = result.overrides.clone();
    cell.retain(|name, _| !(ignored.contains(name) && overrides.contains_key(name)));
    // A cell is the same whether `--set` chose it or the whole matrix ran.
    overrides.retain(|name, _| !ignored.contains(name) && !cell.contains_key(name));
    let (kind, tier) = (kind_of(result), result.selection.tier);
    let shard = result.selection.shard.map(|shard| shard.to_string());
    // Two plans without names have nothing else to tell them apart.
    let text = (result.name.is_none()).then_some(&result.provenance.recorded.plan_sha256);
    let mut identity = json!([
        result.name,
        text,
        scenario.name,
        cell,
        overrides,
        kind,
        tier,
        shard
    ]);
    identity.sort_all_objects();
    Some(ScenarioVerdict {
        digest: sha256(identity.to_string().as_bytes()),
        series: Series {
            plan: result.name.clone(),
            scenario: scenario.name.clone(),
            cell: abridged(&cell),
            overrides: abridged(&overrides),
            kind,
            tier,
            shard,
        },
        judged,
    })
}

pub fn progress_of(result: &RunResult) -> RunProgress {
    let timed = |trials, elapsed_ms, planned_ms| RunProgress {
        trials,
        expected_trials: None,
        elapsed_ms,
        planned_ms: Some(planned_ms),
    };
    if let Some(soak) = &result.soak {
        return timed(soak.rounds, soak.elapsed_ms, soak.planned_ms);
    }
    if let Some(search) = &result.exploration {
        return timed(search.trials, search.elapsed_ms, search.planned_ms);
    }
    let trials = result.trials().count() as u64;
    let unrun = result.not_run.iter().filter(|it| !it.left_out);
    let millis = |time: &String| Some(time.parse::<Timestamp>().ok()?.as_millisecond());
    let times = result
        .ended_at
        .as_ref()
        .and_then(millis)
        .zip(millis(&result.started_at));
    RunProgress {
        trials,
        expected_trials: Some(trials + unrun.map(|it| it.seeds.len() as u64).sum::<u64>()),
        elapsed_ms: times.map_or(0, |(end, start)| (end - start).try_into().unwrap_or(0)),
        planned_ms: None,
    }
}

/// Cutting a text again changes nothing.
pub fn cut(text: &str) -> String {
    match text.char_indices().nth(MAX_LISTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// The first variables, each with a value that is short or has been cut.
pub fn abridged(vars: &Vars) -> Vars {
    let each = vars.iter().take(MAX_LISTED_VARS).map(|(name, value)| {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        let value = match cut(&text) {
            short if short == text => value.clone(),
            short => Value::String(short),
        };
        (name.clone(), value)
    });
    each.collect()
}
