//! All that bears on one finding, scenario or trial, in a size that can be read whole.
//!
//! An `inquiry` names the trial and its control. `log_lines` and `clients` pick from their records,
//! by the `values` that the finding is about. `timeline` and `doubts` tell the rest, from the result.

mod clients;
mod doubts;
mod inquiry;
mod log_lines;
mod text;
mod timeline;
mod values;

use std::path::Path;

use refute_history::Tally;
use refute_plan::{Cell, Purpose};
use refute_verdict::shell::{self, flag, quote};
use refute_verdict::{Blame, Finding, Severity, Standing, TrialOutcome, TrialResult, Verdict};
use serde::Serialize;

pub use clients::ClientActivity;
pub use inquiry::{Inquiry, UnknownSubject};
pub use log_lines::{Excerpt, Excerpts};
pub(crate) use text::{entry_lines, legend};
pub(crate) use timeline::around_finding;

use crate::sections::{Witness, findings_of};
use crate::words::{clipped, clipped_cell};
use clients::ClientError;
use timeline::Entry;

/// As JSON and as text, with the line break that ends it.
const MAX_BYTES: usize = 8_000;

/// A whole audit, and a few more.
const MAX_NOTES: usize = 22;

/// A suggestion with a longer path or name than this is left out, since it cannot be cut.
const MAX_COMMAND_CHARS: usize = 600;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    #[serde(skip_serializing_if = "Option::is_none")]
    finding: Option<FindingBrief>,
    scenario: ScenarioBrief,
    trial: Option<TrialBrief>,
    /// What kept the trial from proving more, and whatever else a reader should know.
    notes: Vec<String>,
    timeline: Vec<Entry>,
    /// The trial whose logs were compared with this one's.
    control: Option<log_lines::Comparison>,
    client_errors: Vec<ClientError>,
    omitted: timeline::Omitted,
    next: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct FindingBrief {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    severity: Severity,
    /// The plan's `expect` asked for it.
    expected: bool,
    checker: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<String>,
    symptom: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cycle: Vec<String>,
    /// The end of a program's output, where that is the evidence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    output: Vec<String>,
    refutation: String,
}

#[derive(Clone, Debug, Serialize)]
struct ScenarioBrief {
    name: String,
    #[serde(skip_serializing_if = "Cell::is_empty")]
    cell: Cell,
    claim: String,
    statement: String,
    verdict: Option<Verdict>,
    counts_as: Standing,
    blame: Option<Blame>,
    /// Absent where the finding says it.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    findings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
struct TrialBrief {
    number: u64,
    seed: u64,
    purpose: Purpose,
    outcome: TrialOutcome,
    ops: Tally,
}

/// How much of each list and each text is shown, in hundredths of the most.
#[derive(Clone, Copy)]
pub(crate) struct Room(usize);

impl Room {
    pub const WHOLE: Room = Room(100);

    fn items(self, most: usize) -> usize {
        (most * self.0).div_ceil(100)
    }

    /// Lists give way first: a few whole lines say more than many halves.
    fn text(self, text: &str, most_chars: usize) -> String {
        clipped(text, most_chars * (self.0 * 3).min(100) / 100 + 16)
    }

    fn cell(self, cell: &Cell) -> Cell {
        clipped_cell(cell, |text| self.text(text, 100))
    }

    fn texts(self, all: impl IntoIterator<Item = String>, most: usize) -> Vec<String> {
        let shown = all.into_iter().take(self.items(most));
        shown.map(|it| self.text(&it, 400)).collect()
    }
}

impl Inquiry<'_> {
    /// `dir` is the run directory, as the suggested commands should name it.
    pub fn explain(&self, dir: &Path, logs: &Excerpt, clients: &ClientActivity) -> Explanation {
        let within = |room| self.within(Room(room), dir, logs, clients);
        let fits = |it: &Explanation| {
            let json = serde_json::to_string(it).map_or(0, |json| json.len());
            json.max(it.to_string().len()) < MAX_BYTES
        };
        let mut smaller = (1..=Room::WHOLE.0).rev().map(within);
        smaller.find(fits).unwrap_or_else(|| within(0))
    }

    fn within(
        &self,
        room: Room,
        dir: &Path,
        logs: &Excerpt,
        clients: &ClientActivity,
    ) -> Explanation {
        let (timeline, mut omitted) = timeline::of(self, room, logs, clients.related());
        let notes = doubts::notes(self);
        omitted.notes = notes.len().saturating_sub(room.items(MAX_NOTES));
        let scenario = self.scenario;
        let claim = self
            .result
            .claims
            .iter()
            .find(|it| it.id == scenario.falsifies);
        let reason = self.reason();
        let findings = findings_of(self.result, scenario).map(|it| it.id.clone());
        let is_short = |command: &String| {
            command.len() <= room.items(3 * MAX_COMMAND_CHARS).min(MAX_COMMAND_CHARS)
        };
        Explanation {
            finding: self.finding.map(|it| brief(it, room)),
            scenario: ScenarioBrief {
                name: room.text(&scenario.name, 100),
                cell: room.cell(&scenario.cell),
                claim: room.text(&scenario.falsifies, 60),
                statement: room.text(claim.map_or("", |it| &it.statement), 300),
                verdict: scenario.verdict,
                counts_as: scenario.counts_as,
                blame: scenario.blame,
                reason: reason.map(|it| room.text(it, 900)),
                findings: room.texts(findings, 12),
            },
            trial: self.trial.map(|it| TrialBrief {
                number: it.number,
                seed: it.seed,
                purpose: it.purpose,
                outcome: it.outcome,
                ops: it.ops,
            }),
            notes: room.texts(notes, MAX_NOTES),
            timeline,
            control: logs.comparison.clone(),
            client_errors: clients.errors(room),
            omitted,
            next: self.next(dir, logs).into_iter().filter(is_short).collect(),
        }
    }

    fn next(&self, dir: &Path, logs: &Excerpt) -> Vec<String> {
        let mut next = Vec::from_iter(doubts::advice(self).map(str::to_owned));
        let replay = self
            .finding
            .map(|it| &it.reproduce)
            .filter(|it| !it.is_empty());
        next.extend(replay.map(|command| format!("See it again: {command} --summary")));
        next.extend(self.trial.filter(|_| logs.total > 0).map(|trial| {
            let (dir, only) = (
                shell::path(&dir.to_string_lossy()),
                flag("trial", &trial.number.to_string()),
            );
            let sql = quote(&self.further_query(trial));
            format!("See more: refute query {dir}{only} {sql}")
        }));
        next
    }

    /// The log around the witness's last operation or the first fault, or else the log's end.
    fn further_query(&self, trial: &TrialResult) -> String {
        const AROUND_NANOS: i64 = 50_000_000;
        let last = self.witness().iter().rfind(|op| !op.is_final);
        let first_fault = trial.faults.iter().find_map(|it| it.record.applied);
        let moment = last
            .map(|op| op.invoke_ts)
            .or(first_fault.map(|it| it.from_ts));
        let rest = match moment.filter(|_| self.finding.is_some()) {
            Some(ts) => format!("WHERE ts > {} ORDER BY ts", ts.saturating_sub(AROUND_NANOS)),
            None => "ORDER BY ts DESC".to_owned(),
        };
        format!("SELECT ts, node, line FROM logs {rest} LIMIT 30")
    }
}

fn brief(finding: &Finding, room: Room) -> FindingBrief {
    let witness = Witness::of(finding, &[]);
    let lines = finding.output.iter().flat_map(|it| it.lines());
    let lines = Vec::from_iter(lines.map(str::to_owned));
    let last_lines = lines.len().saturating_sub(room.items(20));
    FindingBrief {
        id: room.text(&finding.id, 0),
        kind: room.text(&finding.kind, 100),
        severity: finding.severity,
        expected: finding.expected,
        checker: finding.checker.as_ref().map(|it| room.text(it, 40)),
        summary: finding.summary.as_ref().map(|it| room.text(it, 500)),
        symptom: room.text(&witness.lead(), 900),
        cycle: room.texts(witness.edges(), 16),
        output: room.texts(lines.into_iter().skip(last_lines), 20),
        refutation: room.text(&finding.refutation.join(" "), 500),
    }
}
