//! Each finding: its witness, what came of trying to refute it, and how to see it again.

use refute_verdict::{Finding, RunResult};

use super::Witness;
use crate::Excerpts;
use crate::document::{Block, Card, Fold, Line, Span, Tone, badge, output, paragraph, remark};
use crate::explanation::{around_finding, entry_lines, legend};

pub(super) fn section(result: &RunResult, draws: bool, excerpts: &Excerpts) -> Vec<Block> {
    let mut blocks = vec![Block::Section("Findings")];
    blocks.extend(result.findings.is_empty().then(|| remark("None.")));
    let each = result.findings.iter();
    blocks.extend(each.map(|finding| Block::Card(card(result, finding, draws, excerpts))));
    blocks
}

/// `blame: SUT, trigger: reboot, checker: no-lost-ack`.
pub(crate) fn classification(finding: &Finding) -> String {
    let mut text = format!("blame: {}, trigger: {}", finding.blame, finding.trigger);
    text.extend(
        finding
            .checker
            .iter()
            .map(|name| format!(", checker: {name}")),
    );
    text
}

/// `trial 2`, or in a soak `round 2`.
pub(crate) fn place(result: &RunResult, number: u64) -> String {
    let noun = if result.soak.is_some() {
        "round"
    } else {
        "trial"
    };
    format!("{noun} {number}")
}

fn card(result: &RunResult, finding: &Finding, draws: bool, excerpts: &Excerpts) -> Card {
    let trial = result.trials().find(|trial| trial.number == finding.trial);
    let faults = trial.map_or(&[][..], |trial| &trial.faults);
    let summary = finding.summary.iter().cloned();
    let mut body = Vec::from_iter(summary.map(|it| paragraph(Span::Strong(it))));
    body.extend(Witness::of(finding, faults).blocks(draws));
    body.extend(output(&finding.output));
    let logs = excerpts.get(&finding.id);
    if let Some((entries, control)) = logs.and_then(|it| around_finding(result, finding, it)) {
        body.push(paragraph(Span::Strong("Log lines around it".to_owned())));
        body.push(Block::Verbatim(entry_lines(&entries)));
        body.push(remark(legend(&entries, control).join(" ")));
    }
    let seen = Line::from(format!("{}, seed {},", finding.label(), finding.seed));
    let mut facts = vec![
        (
            "Seen in",
            seen.and([super::trials::link(result, finding.trial)]),
        ),
        ("Tried to refute it", finding.refutation.join(" ").into()),
    ];
    facts.extend(finding.replay.iter().map(|path| {
        let (text, path) = (path.clone(), path.clone());
        ("Replay", Span::File { text, path }.into())
    }));
    body.push(Block::Facts(facts));
    body.push(Block::Verbatim(vec![finding.reproduce.clone()]));
    let severity = match finding.expected {
        true => badge(Tone::Expected, format!("{}, expected", finding.severity)),
        false => badge(Tone::Bad, finding.severity),
    };
    let title = format!(
        "{}: {}, against {}",
        finding.id, finding.kind, finding.claim
    );
    Card {
        anchor: finding.id.clone(),
        title: Line::from(title).and([severity, Span::Aside(classification(finding))]),
        fold: Fold::Never,
        body,
    }
}
