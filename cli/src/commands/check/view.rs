//! The result of a check, for a person at a terminal.

use std::path::Path;

use refute_checker::{Anomaly, Check, Subject, Verification, wording};
use refute_history::Timeline;
use refute_history::formats::History;
use refute_history::text::harmless;

use super::input;
use crate::output::counted;

/// Longer lists are cut here, and `--json` has them whole.
const LISTED: usize = 12;

pub fn text(path: &Path, history: &History, subject: Subject<'_>, check: &Check) -> String {
    let mut size = counted(history.ops.len() as u64, "operation");
    if history.set_aside > 0 {
        size += &format!(
            ", and {} from no client",
            counted(history.set_aside, "record")
        );
    }
    let mut lines = vec![format!("{}: {} ({size})", input::name(path), check.result)];
    lines.extend(check.reason.iter().map(|reason| format!("  {reason}")));
    for anomaly in &check.anomalies {
        lines.push(format!("  {}: {}", anomaly.kind, anomaly.explanation));
        lines.extend(
            witness(history, subject, anomaly)
                .into_iter()
                .map(|line| format!("    {line}")),
        );
    }
    let lists = [
        ("rules out", &check.rules_out),
        ("decided keys", &check.decided),
        ("undecided keys", &check.undecided),
    ];
    // A history with a single object has no keys to tell apart.
    let is_worth_listing = |names: &[String]| !names.is_empty() && names != ["null"];
    for (title, names) in lists
        .into_iter()
        .filter(|(_, names)| is_worth_listing(names))
    {
        let shown = names.iter().take(LISTED).cloned().chain(rest(names.len()));
        lines.push(format!(
            "  {title}: {}",
            shown.collect::<Vec<_>>().join(", ")
        ));
    }
    lines
        .iter()
        .map(|line| harmless(line))
        .collect::<Vec<_>>()
        .join("\n")
}

fn rest(count: usize) -> Option<String> {
    (count > LISTED).then(|| format!("and {} more", count - LISTED))
}

fn witness(history: &History, subject: Subject<'_>, anomaly: &Anomaly) -> Vec<String> {
    let listed = anomaly.witness.iter().take(LISTED).filter_map(|&id| {
        // Ids mostly rise, and a scan of a long history for each one would be felt.
        let sorted = history.ops.binary_search_by_key(&id, |op| op.op_id).ok();
        Some(&history.ops[sorted.or_else(|| history.ops.iter().position(|op| op.op_id == id))?])
    });
    let listed: Vec<_> = listed.collect();
    let in_question = wording::in_question(anomaly, &listed);
    let described = listed.iter().map(|op| {
        let id = op.op_id;
        let line = (history.timeline == Timeline::Nanos)
            .then(|| history.line_of(id))
            .flatten();
        let line = line
            .map(|line| format!(", line {line}"))
            .unwrap_or_default();
        let told = wording::operation_showing(subject, op, &in_question);
        format!("op {id}{line}, {told}")
    });
    let doubt = (anomaly.verification == Verification::Unverified)
        .then(|| "(the second check of this witness ran out of budget)".to_owned());
    described
        .chain(rest(anomaly.witness.len()))
        .chain(doubt)
        .collect()
}
