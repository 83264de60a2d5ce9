//! Each trial: its timeline, its injections and its audit.

use std::collections::BTreeMap;

use refute_history::Timeline;
use refute_verdict::{AuditItem, RunResult, ScenarioResult, TrialOutcome, TrialResult};

use super::{faults, place};
use crate::document::{
    Block, Card, Fold, Line, Span, Tone, badge, bullets, output, paragraph, remark, table,
};
use crate::figures::{self, Figure};
use crate::words::count;
use crate::{Digest, Digests};

/// With the text of some hundreds of trials, this keeps a page under 5 MB.
const TIMELINE_BYTES: usize = 3_000_000;
/// A browser lays out only the folds that are open.
const MAX_OPEN: usize = 8;

fn anchor(number: u64) -> String {
    format!("trial-{number}")
}

/// A soak or a search names trials that it has not kept.
pub(super) fn link(result: &RunResult, number: u64) -> Span {
    let (text, anchor) = (place(result, number), anchor(number));
    match result.trials().any(|trial| trial.number == number) {
        true => Span::Link { text, anchor },
        false => Span::Text(text),
    }
}

/// The trials, those that a reader most wants first: a finding's, then each scenario's worst.
fn by_interest(result: &RunResult) -> Vec<(u8, &TrialResult)> {
    let mut all = Vec::new();
    for scenario in &result.scenarios {
        let is_shown = |t: &TrialResult| result.findings.iter().any(|f| f.trial == t.number);
        let counting = scenario
            .trials
            .iter()
            .filter(|trial| trial.purpose.counts() || result.exploration.is_some());
        let worst = counting.min_by_key(|trial| (!is_shown(trial), trial.outcome));
        all.extend(scenario.trials.iter().map(|trial| {
            let is_worst = worst.is_some_and(|worst| worst.number == trial.number);
            let rank = match (is_worst, trial.outcome == TrialOutcome::Held) {
                (true, false) => 0,
                (true, true) => 1,
                (false, _) if is_shown(trial) => 2,
                (false, false) => 3,
                (false, true) => 4,
            };
            (rank, trial)
        }));
    }
    all.sort_by_key(|(rank, _)| *rank);
    all
}

pub(super) fn section(result: &RunResult, digests: Option<&Digests>) -> Vec<Block> {
    let ranked = by_interest(result);
    let open = ranked.iter().take(MAX_OPEN).filter(|(rank, _)| *rank <= 1);
    let open: Vec<u64> = open.map(|(_, trial)| trial.number).collect();
    let (mut timelines, undrawn) = digests.map_or_else(Default::default, |d| draw(&ranked, d));

    let mut blocks = vec![Block::Section("Audit")];
    blocks.extend(ranked.is_empty().then(|| remark("No trial has run.")));
    blocks.extend(super::narrow::in_full(result));
    if let Some(soak) = &result.soak {
        let (kept, rounds) = (ranked.len(), count(soak.rounds, "round"));
        blocks.push(remark(format!(
            "The soak audited {rounds}, and kept the files of these {kept}."
        )));
    }
    if let Some(search) = &result.exploration {
        let (kept, trials) = (
            ranked.len(),
            count(search.trials + search.triage_trials, "trial"),
        );
        blocks.push(remark(format!(
            "The search audited {trials}, and kept the files of these {kept}."
        )));
    }
    if undrawn > 0 {
        let trials = count(undrawn, "trial");
        blocks.push(remark(format!(
            "To keep this page small, the timelines of {trials} are left out."
        )));
    }
    for scenario in result.scenarios.iter().filter(|s| !s.trials.is_empty()) {
        blocks.push(Block::Heading(
            Line::from(scenario.label()).and([about(scenario)]),
        ));
        blocks.extend(bullets(&scenario.notes));
        blocks.extend(scenario.trials.iter().map(|trial| {
            let timeline = timelines.remove(&trial.number).map(Block::Figure);
            Block::Card(Card {
                anchor: anchor(trial.number),
                title: title(result, trial),
                fold: if open.contains(&trial.number) {
                    Fold::Open
                } else {
                    Fold::Closed
                },
                body: body(result, scenario, trial, timeline),
            })
        }));
    }
    blocks
}

/// The timelines by trial, and how many there was no room for.
fn draw(ranked: &[(u8, &TrialResult)], digests: &Digests) -> (BTreeMap<u64, Figure>, u64) {
    let (mut drawn, mut bytes, empty) = (BTreeMap::new(), 0, Digest::default());
    for (done, (_, trial)) in ranked.iter().enumerate() {
        if bytes > TIMELINE_BYTES {
            return (drawn, (ranked.len() - done) as u64);
        }
        let digest = digests.get(&trial.id).unwrap_or(&empty);
        if let Some(figure) = figures::timeline(digest, Some(trial), Timeline::Nanos) {
            bytes += figure.svg().len();
            drawn.insert(trial.number, figure);
        }
    }
    (drawn, 0)
}

fn about(scenario: &ScenarioResult) -> Span {
    let mut parts = vec![format!("against {}", scenario.falsifies)];
    parts.extend(
        scenario
            .hypotheses
            .iter()
            .map(|id| format!("hypothesis {id}")),
    );
    parts.extend(scenario.model.map(|model| format!("model {model}")));
    Span::Aside(parts.join(", "))
}

fn title(result: &RunResult, trial: &TrialResult) -> Line {
    let tone = match trial.outcome {
        TrialOutcome::Held => Tone::Good,
        TrialOutcome::Violated => Tone::Bad,
        TrialOutcome::Inconclusive | TrialOutcome::Partial => Tone::Doubtful,
    };
    let name = format!(
        "{}, seed {}, {}",
        place(result, trial.number),
        trial.seed,
        trial.purpose
    );
    let failed = trial.audit.iter().filter(|item| item.holds == Some(false));
    let failed = Some(failed.count()).filter(|failed| *failed > 0);
    let failed = failed.map(|failed| badge(Tone::Doubtful, format!("audit: {failed} not met")));
    let ops = Span::Quiet(format!("({})", count(trial.ops.total(), "operation")));
    Line::from(badge(tone, trial.outcome))
        .and([Span::Text(name), ops])
        .and(failed)
}

fn body(
    result: &RunResult,
    scenario: &ScenarioResult,
    trial: &TrialResult,
    timeline: Option<Block>,
) -> Vec<Block> {
    let findings = super::findings_of(result, scenario).filter(|f| f.trial == trial.number);
    let findings: Vec<_> = findings.collect();
    let reason = trial.reason.as_ref();
    let mut blocks = Vec::new();
    blocks.extend(reason.map(|reason| {
        match findings.iter().find(|finding| finding.symptom == *reason) {
            Some(finding) => paragraph(Line::from("The witness of").and([
                Span::Link {
                    text: finding.id.clone(),
                    anchor: finding.id.clone(),
                },
                Span::Text("is from here.".to_owned()),
            ])),
            None => paragraph(reason),
        }
    }));
    let problems = trial.problems.iter().map(|problem| &problem.message);
    blocks.extend(bullets(
        problems.filter(|p| reason.is_none_or(|r| !r.contains(*p))),
    ));
    blocks.extend(timeline);
    blocks.extend(faults::injections(&trial.faults));
    blocks.extend(table(
        &["Audit", "Measured"],
        trial.audit.iter().map(answer),
    ));
    let is_new = |note: &&String| !scenario.notes.iter().any(|told| told.contains(*note));
    blocks.extend(bullets(trial.notes.iter().filter(is_new)));
    for log in &trial.logs {
        let is_suspect = trial
            .problems
            .iter()
            .any(|p| p.node.as_ref() == Some(&log.node));
        let (what, lines) = match log.alarming_lines.is_empty() {
            false => ("Alarming lines", &log.alarming_lines),
            true if is_suspect => ("The last lines", &log.last_lines),
            true => continue,
        };
        if let Some(lines) = output(lines) {
            blocks.extend([remark(format!("{what} of the log of {}:", log.node)), lines]);
        }
    }
    let history = trial
        .history
        .iter()
        .map(|path| ("history".to_owned(), path));
    let logs = trial
        .logs
        .iter()
        .map(|log| (format!("{}.log", log.node), &log.path));
    let files = history.chain(logs).map(|(text, path)| Span::File {
        text,
        path: path.clone(),
    });
    let files = Line::from(Span::Quiet("Files:".to_owned())).and(files);
    blocks.extend((files.0.len() > 1).then(|| paragraph(files)));
    blocks
}

fn answer(item: &AuditItem) -> Vec<Line> {
    let answer = match item.holds {
        Some(true) => badge(Tone::Good, "yes"),
        Some(false) => badge(Tone::Bad, "no"),
        None => badge(Tone::Neutral, "n/a"),
    };
    let question = Span::Text(item.question.to_string());
    vec![Line::from(answer).and([question]), (&item.measured).into()]
}
