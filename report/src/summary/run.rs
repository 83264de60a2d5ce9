//! What a summary keeps of a run, a soak or a search.

use std::collections::BTreeMap;

use refute_plan::{Cell, label};
use refute_verdict::{
    Blame, Class, Classes, Control, ExplorationResult, Finding, PointCounts, RunResult, RunVerdict,
    ScenarioResult, Severity, SoakResult, SoakVerdict, Standing, Tier, Verdict,
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Origin, Trimmer, next};
use crate::sections;
use crate::words::{count, list};

/// Notes, caveats and limits change no verdict, so they leave the room to what does.
const MAX_REMARKS: usize = 3;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RunBrief {
    /// A soak has a verdict of its own, in `soak`.
    verdict: RunVerdict,
    reason: String,
    run_id: String,
    /// The run directory. Null for a run that is still only on its coordinator.
    dir: Option<String>,
    tier: Tier,
    interrupted: bool,
    /// How Refute itself failed. This and `residue` outrank every verdict.
    failures: Vec<String>,
    /// What Refute left behind on the hosts.
    residue: Vec<String>,
    /// What else a reader must know before trusting the verdict. None is ever left out.
    warnings: Vec<String>,
    /// All of the plan's scenarios, by how they count.
    counts: BTreeMap<&'static str, u64>,
    /// With a matrix, its verdicts as lines of text in columns, under a line of headings.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    grid: Vec<String>,
    /// The worst first, without those of `left_out`.
    scenarios: Vec<ScenarioBrief>,
    /// The scenarios that the run was not asked to try.
    left_out: Vec<String>,
    /// The claims and arms that no scenario attacks.
    untested: Vec<String>,
    /// The claims whose passes rest on one kind of fault, one failover or symmetric partitions.
    narrow_passes: Vec<String>,
    /// The most severe first.
    findings: Vec<FindingBrief>,
    #[serde(skip_serializing_if = "Option::is_none")]
    soak: Option<SoakBrief>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exploration: Option<ExplorationBrief>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct ScenarioBrief {
    name: String,
    /// Its values of the plan's `matrix`. Absent without a matrix.
    #[serde(default, skip_serializing_if = "Cell::is_empty")]
    cell: Cell,
    falsifies: String,
    /// Null if it was not attempted.
    verdict: Option<Verdict>,
    counts_as: Standing,
    #[serde(skip_serializing_if = "Option::is_none")]
    blame: Option<Blame>,
    reason: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct FindingBrief {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    severity: Severity,
    scenario: String,
    /// Its values of the plan's `matrix`. Absent without a matrix.
    #[serde(default, skip_serializing_if = "Cell::is_empty")]
    cell: Cell,
    claim: String,
    /// The plan's `expect` asked for it.
    expected: bool,
    symptom: String,
    control: Control,
    /// In a search, what was done and what came of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    /// In a search, the share of its replays that showed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_rate: Option<f64>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct SoakBrief {
    verdict: SoakVerdict,
    rounds: u64,
    injections: u64,
    landed: u64,
    planned_ms: u64,
    elapsed_ms: u64,
    classes: Classes,
    caveats: Vec<String>,
    #[serde(skip)]
    in_words: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
struct ExplorationBrief {
    trials: u64,
    decided: u64,
    points: PointCounts,
    elapsed_ms: u64,
    /// What the search could not do, and why.
    limits: Vec<String>,
    #[serde(skip)]
    in_words: String,
}

impl RunBrief {
    pub fn of(result: &RunResult, origin: &Origin, trimmer: &mut Trimmer) -> RunBrief {
        next::suggest(result, origin, trimmer);
        let mut counts = BTreeMap::new();
        for scenario in &result.scenarios {
            *counts.entry(scenario.counts_as.name()).or_default() += 1;
        }
        let (left_out, mut taken_on): (Vec<_>, Vec<_>) =
            (result.scenarios.iter()).partition(|it| it.counts_as == Standing::LeftOut);
        taken_on.sort_by_cached_key(|it| {
            let has_surprises = sections::surprises(result, it).is_some();
            (it.counts_as, !has_surprises, it.notes.is_empty())
        });
        let untested = sections::unattacked(result)
            .map(|(claim, _, state, reason)| format!("{} is {state}: {reason}", claim.id));
        RunBrief {
            verdict: result.verdict,
            reason: trimmer.text(&sections::heading(result).reason),
            run_id: trimmer.text(&result.run_id),
            dir: origin.dir.clone(),
            tier: result.selection.tier,
            interrupted: result.interrupted,
            failures: trimmer.texts("failures", &result.failures),
            residue: trimmer.texts("residue", &result.residue),
            warnings: warnings(result, trimmer),
            counts,
            grid: trimmer.texts("grid", sections::plain_grid(result)),
            scenarios: trimmer.list("scenarios", taken_on, |trimmer, it| {
                ScenarioBrief::of(result, it, trimmer)
            }),
            left_out: trimmer.texts("left_out", left_out.iter().map(|it| it.label())),
            untested: trimmer.at_most(MAX_REMARKS, "untested", untested, |to, it| to.text(&it)),
            narrow_passes: trimmer.texts("narrow_passes", sections::narrow_passes(result)),
            findings: trimmer.list("findings", &result.findings, FindingBrief::of),
            soak: result.soak.as_ref().map(|it| SoakBrief::of(it, trimmer)),
            exploration: (result.exploration.as_ref()).map(|it| ExplorationBrief::of(it, trimmer)),
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let verdict = (self.soak.as_ref()).map_or(self.verdict.name(), |it| it.verdict.name());
        let mut lines = vec![format!("{verdict}: {}", self.reason)];
        lines.extend(sections::own_trouble(&self.failures, &self.residue));
        lines.extend(self.warnings.iter().cloned());
        lines.extend(self.soak.iter().flat_map(SoakBrief::lines));
        if let Some(search) = &self.exploration {
            lines.push(search.in_words.clone());
            lines.extend(search.limits.iter().map(|it| format!("  limit: {it}")));
        }
        lines.extend((!self.grid.is_empty()).then(String::new));
        lines.extend(self.grid.iter().cloned());
        let counts = Standing::ALL.iter().filter_map(|standing| {
            Some(format!("{standing} {}", self.counts.get(standing.name())?))
        });
        let tier = if self.tier == Tier::Smoke {
            ", at the smoke tier"
        } else {
            ""
        };
        lines.extend([String::new(), format!("Scenarios{tier}: {}", list(counts))]);
        lines.extend(self.scenarios.iter().flat_map(ScenarioBrief::lines));
        lines.extend(
            (!self.left_out.is_empty()).then(|| format!("  left out: {}", list(&self.left_out))),
        );
        lines.extend(self.untested.iter().map(|it| format!("  {it}")));
        lines.extend(self.narrow_passes.iter().cloned());
        if !self.findings.is_empty() {
            lines.extend([String::new(), "Findings:".to_owned()]);
            lines.extend(self.findings.iter().flat_map(FindingBrief::lines));
        }
        let dir = self.dir.iter();
        lines.extend(dir.flat_map(|dir| [String::new(), format!("The reports are in {dir}")]));
        lines
    }
}

fn warnings(result: &RunResult, trimmer: &Trimmer) -> Vec<String> {
    let mut all = sections::caveats(result);
    let surprises = result.scenarios.iter();
    let surprises = surprises.filter(|it| sections::surprises(result, it).is_some());
    if let number @ 1.. = surprises.count() as u64 {
        let scenarios = count(number, "scenario");
        all.push(format!(
            "Unexpected findings: {scenarios} failed as expected, but showed more than that."
        ));
    }
    // Only a list of missing shards can be long.
    let shown = all.iter().map(|warning| match warning.len() {
        ..200 => warning.clone(),
        _ => trimmer.text(warning),
    });
    shown.collect()
}

impl ScenarioBrief {
    fn of(result: &RunResult, scenario: &ScenarioResult, trimmer: &mut Trimmer) -> ScenarioBrief {
        let reason = sections::outcome_in_words(result, scenario);
        ScenarioBrief {
            name: scenario.name.clone(),
            cell: trimmer.cell(&scenario.cell),
            falsifies: trimmer.text(&scenario.falsifies),
            verdict: scenario.verdict,
            counts_as: scenario.counts_as,
            blame: scenario.blame,
            reason: trimmer.text(&reason.unwrap_or_else(|| sections::held_in(result, scenario))),
            notes: trimmer.at_most(MAX_REMARKS, "notes", &scenario.notes, |to, it| to.text(it)),
        }
    }

    fn lines(&self) -> Vec<String> {
        let verdict = self.verdict.map_or("not run", Verdict::name);
        let (claim, name, reason) = (&self.falsifies, label(&self.name, &self.cell), &self.reason);
        let mut line = format!("  {verdict}  {claim}  {name}: {reason}");
        line.extend(self.blame.map(|blame| format!(" (blame: {blame})")));
        let notes = self.notes.iter().map(|note| format!("    note: {note}"));
        [line].into_iter().chain(notes).collect()
    }
}

impl FindingBrief {
    fn of(trimmer: &mut Trimmer, finding: &Finding) -> FindingBrief {
        FindingBrief {
            id: finding.id.clone(),
            kind: trimmer.text(&finding.kind),
            severity: finding.severity,
            scenario: finding.scenario.clone(),
            cell: trimmer.cell(&finding.cell),
            claim: trimmer.text(&finding.claim),
            expected: finding.expected,
            symptom: trimmer.text(&finding.symptom),
            control: finding.control,
            summary: finding.summary.as_ref().map(|it| trimmer.text(it)),
            replay_rate: finding.replay_rate,
        }
    }

    fn lines(&self) -> Vec<String> {
        let expected = if self.expected { "expected, " } else { "" };
        let mut title = format!(
            "  {} {}: {}, against {}, in {} ({expected}control: {}",
            self.id,
            self.severity,
            self.kind,
            self.claim,
            label(&self.scenario, &self.cell),
            self.control
        );
        title.extend(
            (self.replay_rate).map(|it| format!(", in {:.0}% of a few replays", it * 100.0)),
        );
        let told = self.summary.iter().chain([&self.symptom]);
        let told = told.map(|text| format!("    {text}"));
        [title + ")"].into_iter().chain(told).collect()
    }
}

impl SoakBrief {
    fn of(soak: &SoakResult, trimmer: &mut Trimmer) -> SoakBrief {
        SoakBrief {
            verdict: soak.verdict,
            rounds: soak.rounds,
            injections: soak.injections,
            landed: soak.landed,
            planned_ms: soak.planned_ms,
            elapsed_ms: soak.elapsed_ms,
            classes: soak.classes,
            caveats: trimmer.at_most(MAX_REMARKS, "caveats", &soak.caveats, |to, it| {
                to.text(&it.text)
            }),
            in_words: sections::soak_summary(soak),
        }
    }

    fn lines(&self) -> Vec<String> {
        let classes = Class::ALL.iter().map(|&it| (it, self.classes.of(it)));
        let incidents = classes.filter(|(_, number)| *number > 0);
        let incidents =
            incidents.map(|(it, n)| format!("  {}", count(n, &format!("{it} incident"))));
        let caveats = self.caveats.iter().map(|it| format!("  caveat: {it}"));
        let lines = [self.in_words.clone()].into_iter();
        lines.chain(incidents).chain(caveats).collect()
    }
}

impl ExplorationBrief {
    fn of(search: &ExplorationResult, trimmer: &mut Trimmer) -> ExplorationBrief {
        ExplorationBrief {
            trials: search.trials,
            decided: search.decided,
            points: search.points,
            elapsed_ms: search.elapsed_ms,
            limits: trimmer.at_most(MAX_REMARKS, "limits", &search.limits, |to, it| to.text(it)),
            in_words: sections::search_summary(search),
        }
    }
}
