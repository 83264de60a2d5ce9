//! What a summary keeps of `refute diff`.

use std::collections::BTreeMap;

use refute_report::summary::{Trimmer, explain_command};
use refute_verdict::{Change, Comparison, Finding, RunResult, RunVerdict, Verdict};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Brief, tally, tally_in_words};

#[derive(Serialize, JsonSchema)]
pub struct DiffBrief {
    before: RunVerdict,
    after: RunVerdict,
    /// What a reader must know before trusting the later run.
    warnings: Vec<String>,
    /// All the scenarios, by their change.
    counts: BTreeMap<&'static str, u64>,
    /// The worst change first.
    scenarios: Vec<ScenarioChange>,
    new_findings: Vec<ChangedFinding>,
    gone_findings: Vec<ChangedFinding>,
    /// How what was tested differs.
    differences: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct ScenarioChange {
    /// In a matrix, with its cell.
    name: String,
    before: Option<Verdict>,
    after: Option<Verdict>,
    change: Change,
}

#[derive(Serialize, JsonSchema)]
struct ChangedFinding {
    /// Within its own run.
    id: String,
    #[serde(rename = "type")]
    kind: String,
    scenario: String,
    symptom: String,
}

impl DiffBrief {
    pub fn of(
        comparison: &Comparison,
        (after, after_dir): (&RunResult, &str),
        trimmer: &mut Trimmer,
    ) -> Brief {
        let mut scenarios = Vec::from_iter(&comparison.scenarios);
        scenarios.sort_by_key(|it| it.change);
        if let Some(Finding { id, .. }) = after.findings.iter().find(|it| !it.expected) {
            let mut new = comparison.new_findings.iter();
            let (id, why) = match new.find(|it| !it.expected) {
                Some(new) => (&new.id, "See the new finding"),
                None => (id, "See the finding that is still there"),
            };
            trimmer.suggest(why, explain_command(after_dir, id));
        }
        if let Some(it) = scenarios.iter().find(|it| it.change == Change::Weakened) {
            let why = "See why this scenario proves less than it did";
            trimmer.suggest(why, explain_command(after_dir, &it.label()));
        }
        let finding = |trimmer: &mut Trimmer, it: &Finding| ChangedFinding {
            id: it.id.clone(),
            kind: trimmer.text(&it.kind),
            scenario: it.label(),
            symptom: trimmer.text(&it.symptom),
        };
        let doubts = comparison.doubts.iter();
        let doubts = doubts.map(|it| format!("A fix may be luck: {it}."));
        Brief::Diff(DiffBrief {
            before: comparison.before.verdict,
            after: comparison.after.verdict,
            warnings: trimmer.texts("warnings", doubts.chain(refute_report::warnings(after))),
            counts: tally(scenarios.iter().map(|it| it.change.name())),
            scenarios: trimmer.list("scenarios", scenarios, |_, it| ScenarioChange {
                name: it.label(),
                before: it.before,
                after: it.after,
                change: it.change,
            }),
            new_findings: trimmer.list("new_findings", &comparison.new_findings, finding),
            gone_findings: trimmer.list("gone_findings", &comparison.gone_findings, finding),
            differences: trimmer.texts(
                "differences",
                comparison.differences.iter().map(ToString::to_string),
            ),
        })
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let (before, after, counts) = (self.before, self.after, tally_in_words(&self.counts));
        let mut lines = vec![format!("{before} → {after}: {counts}")];
        lines.extend(
            self.warnings
                .iter()
                .map(|it| format!("In the later run: {it}")),
        );
        lines.extend(self.scenarios.iter().map(|it| {
            let [before, after] =
                [it.before, it.after].map(|it| it.map_or("not run", Verdict::name));
            format!("  {} {}: {before} → {after}", it.change, it.name)
        }));
        for (what, findings) in [("new", &self.new_findings), ("gone", &self.gone_findings)] {
            lines.extend(findings.iter().map(|it| {
                let (id, kind, scenario) = (&it.id, &it.kind, &it.scenario);
                format!("  {what}: {id}, {kind} in {scenario}: {}", it.symptom)
            }));
        }
        lines.extend(
            self.differences
                .iter()
                .map(|it| format!("  differs in {it}")),
        );
        lines
    }
}
