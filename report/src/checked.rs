//! The page of `refute check --html`: histories from files, drawn as a run's trials are.

use refute_history::{Operation, Timeline};
use refute_verdict::{Anomaly, Check, Decision, Verification, WitnessOperation};

use crate::document::{Block, Card, Document, Fold, Line, Span, Tone, badge, remark, table};
use crate::sections::Witness;
use crate::words::{count, decimal, grouped, list};
use crate::{Digest, figures, html};

/// With the text of some hundreds of files, this keeps the page under 5 MB.
const FIGURE_BYTES: usize = 3_000_000;
const MAX_OPEN: usize = 4;
const KEYS_LISTED: usize = 20;

/// A history and what a checker made of it.
pub struct CheckedFile<'a> {
    pub name: &'a str,
    pub ops: &'a [Operation],
    pub timeline: Timeline,
    pub check: &'a Check,
    /// Puts an operation in the checker's words.
    pub describe: &'a dyn Fn(&Operation) -> WitnessOperation,
}

/// It takes files one by one, and keeps none of their operations.
#[derive(Default)]
pub struct CheckPage {
    files: Vec<Entry>,
    figure_bytes: usize,
}

struct Entry {
    name: String,
    /// Absent if the file could not be checked.
    result: Option<Decision>,
    ops: Option<usize>,
    why: String,
    body: Vec<Block>,
}

fn standing(result: Option<Decision>) -> (Tone, &'static str) {
    match result {
        Some(Decision::Valid) => (Tone::Good, "valid"),
        Some(Decision::Invalid) => (Tone::Bad, "invalid"),
        Some(Decision::Unknown) => (Tone::Doubtful, "unknown"),
        None => (Tone::Doubtful, "not checked"),
    }
}

impl CheckPage {
    pub fn add(&mut self, file: &CheckedFile<'_>) {
        let (check, draws) = (file.check, self.figure_bytes < FIGURE_BYTES);
        let mut body = Vec::new();
        body.extend((!draws).then(|| remark("To keep this page small, this file is not drawn.")));
        for anomaly in &check.anomalies {
            body.extend(witness(file, anomaly, draws));
        }
        let digest = draws.then(|| Digest::new(file.ops, check.anomalies.iter()));
        if let Some(figure) = digest.and_then(|d| figures::timeline(&d, None, file.timeline)) {
            body.extend([
                Block::Heading("The whole history".into()),
                Block::Figure(figure),
            ]);
        }
        body.push(facts(check));
        for block in &body {
            if let Block::Figure(figure) = block {
                self.figure_bytes += figure.svg().len();
            }
        }
        let mut kinds: Vec<&String> = check.anomalies.iter().map(|a| &a.kind).collect();
        kinds.sort();
        kinds.dedup();
        self.files.push(Entry {
            name: file.name.to_owned(),
            result: Some(check.result),
            ops: Some(file.ops.len()),
            why: list(check.reason.iter().chain(kinds)),
            body,
        });
    }

    /// So that the page cannot say `valid` of files among which one was refused.
    pub fn add_refused(&mut self, name: &str, cause: &str) {
        self.files.push(Entry {
            name: name.to_owned(),
            result: None,
            ops: None,
            why: cause.to_owned(),
            body: Vec::new(),
        });
    }

    /// `method` says what the files were checked with.
    pub fn html(self, method: &str) -> String {
        let worst_first = [
            Some(Decision::Invalid),
            None,
            Some(Decision::Unknown),
            Some(Decision::Valid),
        ];
        let mut results = worst_first.into_iter();
        let worst = results.find(|result| self.files.iter().any(|file| file.result == *result));
        let (tone, verdict) = standing(worst.flatten());
        let mut document = Document {
            facts: Vec::new(),
            subject: count(self.files.len() as u64, "file"),
            tone,
            verdict: verdict.to_owned(),
            reason: method.to_owned(),
            warnings: Vec::new(),
            blocks: Vec::new(),
        };
        match <[Entry; 1]>::try_from(self.files) {
            Err(files) => document.blocks = many(files),
            Ok([file]) => {
                let size = file.ops.map(|ops| count(ops as u64, "operation"));
                let parts = [Some(file.why), size, Some(document.reason)]
                    .into_iter()
                    .flatten();
                let parts: Vec<String> = parts.filter(|part| !part.is_empty()).collect();
                (document.subject, document.reason) = (file.name, parts.join(" · "));
                document.blocks = file.body;
            }
        }
        html::write(&document)
    }
}

fn many(files: Vec<Entry>) -> Vec<Block> {
    let (mut rows, mut cards, mut open) = (Vec::new(), Vec::new(), 0);
    for (file, number) in files.into_iter().zip(1..) {
        let (tone, verdict) = standing(file.result);
        let (text, anchor) = (file.name.clone(), format!("file-{number}"));
        let name = match file.result {
            Some(_) => Span::Link {
                text,
                anchor: anchor.clone(),
            },
            None => Span::Text(text),
        };
        let ops = file.ops.map(|ops| grouped(ops as u64)).unwrap_or_default();
        rows.push(vec![
            badge(tone, verdict).into(),
            name.into(),
            ops.into(),
            file.why.into(),
        ]);
        let opens = tone == Tone::Bad && open < MAX_OPEN;
        open += usize::from(opens);
        cards.extend(file.result.map(|_| {
            Block::Card(Card {
                anchor,
                title: Line::from(badge(tone, verdict)).and([Span::Text(file.name)]),
                fold: if opens { Fold::Open } else { Fold::Closed },
                body: file.body,
            })
        }));
    }
    let mut blocks = vec![Block::Section("Verdicts")];
    blocks.extend(table(&["Result", "File", "Operations", "Why"], rows));
    blocks.push(Block::Section("Histories"));
    blocks.extend(cards);
    blocks
}

fn witness(file: &CheckedFile<'_>, anomaly: &Anomaly, draws: bool) -> Vec<Block> {
    let (ops, omitted) = WitnessOperation::shown(anomaly, file.ops, file.describe);
    let witness = Witness {
        kind: &anomaly.kind,
        symptom: &anomaly.explanation,
        ops: &ops,
        omitted,
        cycle: &anomaly.cycle,
        faults: &[],
        timeline: file.timeline,
    };
    let verification = match anomaly.verification {
        Verification::Verified => "confirmed by a separate verifier",
        _ => "neither confirmed nor rejected by the verifier",
    };
    let title = Line::from(&anomaly.kind).and([Span::Aside(verification.to_owned())]);
    std::iter::once(Block::Heading(title))
        .chain(witness.blocks(draws))
        .collect()
}

fn facts(check: &Check) -> Block {
    let measures = check.measures.iter();
    let measures = measures.map(|m| format!("{}: {}", m.what, decimal(m.value, 3)));
    let mut undecided = list(check.undecided.iter().take(KEYS_LISTED));
    if let Some(rest @ 1..) = check.undecided.len().checked_sub(KEYS_LISTED) {
        undecided += &format!(", and {rest} more");
    }
    let facts = [
        ("Rules out", list(&check.rules_out)),
        ("Undecided keys", undecided),
        ("Measured", list(measures)),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    Block::Facts(known.map(|(name, value)| (name, value.into())).collect())
}
