//! What was tested, with what, and where.

use refute_verdict::{Checkout, RunResult};

use crate::document::{Block, Line, Span, Tone, badge};
use crate::words::{clipped, count, list, millis};

/// The section on provenance has the whole of a longer value.
const HEAD_VALUE_CHARS: usize = 120;

/// What a reviewer must see before any verdict.
pub(super) fn head(result: &RunResult) -> Vec<(&'static str, Line)> {
    // RFC 3339, to the minute.
    let date = match result.started_at.get(..16) {
        Some(minute) => format!("{} UTC", minute.replace('T', " ")),
        None => result.started_at.clone(),
    };
    let (label, kind) = match (&result.soak, &result.exploration) {
        (Some(soak), _) => ("Soak", millis(soak.planned_ms)),
        (_, Some(search)) => ("Search", millis(search.planned_ms)),
        _ => ("Tier", result.selection.tier.to_string()),
    };
    let sets = result.overrides.iter();
    let sets = sets.map(|(name, value)| clipped(&format!("{name}={value}"), HEAD_VALUE_CHARS));
    let sets = match result.overrides.is_empty() {
        true => "nothing".into(),
        false => Line::default().and(sets.map(Span::Code)),
    };
    vec![
        (
            "Commit",
            checkout(result.provenance.recorded.checkout.as_ref()),
        ),
        ("Date", date.into()),
        (label, format!("{kind}, {}", scope(result)).into()),
        ("--set", sets),
    ]
}

pub(crate) fn facts(result: &RunResult) -> Block {
    let recorded = &result.provenance.recorded;
    let hashed = |path: &String, sha256| {
        Line::from(Span::Code(path.clone())).and([Span::Aside(format!("SHA-256 {sha256}"))])
    };
    let time = match &result.ended_at {
        Some(ended) => format!("{} to {ended}", result.started_at),
        None => format!("from {}, with no end on record", result.started_at),
    };
    let mut facts = vec![
        ("Run", Span::Code(result.run_id.clone()).into()),
        ("Time", time.into()),
        ("Plan", hashed(&recorded.plan_path, &recorded.plan_sha256)),
        (
            "Selection",
            format!("the {} tier, {}", result.selection.tier, scope(result)).into(),
        ),
        ("Checkout", checkout(recorded.checkout.as_ref())),
    ];
    let overrides = result.overrides.iter();
    facts.extend(
        overrides.map(|(name, value)| ("Set", Span::Code(format!("{name}={value}")).into())),
    );
    let programs = result.provenance.programs.iter();
    facts.extend(programs.map(|program| ("Program", hashed(&program.path, &program.sha256))));
    facts.extend(
        result
            .merged
            .iter()
            .map(|merged| ("Merged from", list(&merged.runs).into())),
    );
    let host = &recorded.host;
    let (version, cores) = (&recorded.refute_version, count(host.cores as u64, "core"));
    let refute = format!(
        "{version}, on {}, {}, {cores}",
        host.kernel, host.architecture
    );
    facts.push(("Refute", refute.into()));
    Block::Facts(facts)
}

fn scope(result: &RunResult) -> String {
    let selection = &result.selection;
    let mut parts = Vec::from_iter(selection.seed.map(|seed| format!("from seed {seed}")));
    parts.extend(selection.shard.map(|shard| format!("shard {shard}")));
    parts.push(match selection.scenarios.as_slice() {
        [] => "every scenario".to_owned(),
        names => format!("only {}", list(names)),
    });
    list(parts)
}

fn checkout(checkout: Option<&Checkout>) -> Line {
    let Some(checkout) = checkout else {
        return "the plan is in no Git checkout".into();
    };
    let commit = checkout
        .commit
        .clone()
        .map_or("no commit yet".into(), |id| Line::from(Span::Code(id)));
    let behind = checkout.behind.filter(|commits| *commits > 0);
    let doubts = [
        checkout.dirty.then(|| "uncommitted changes".to_owned()),
        checkout.in_conflict.then(|| "in conflict".to_owned()),
        behind.map(|commits| format!("{} behind its upstream", count(commits, "commit"))),
    ];
    commit
        .and(
            checkout
                .branch
                .iter()
                .map(|branch| Span::Text(format!("on {branch}"))),
        )
        .and(
            doubts
                .into_iter()
                .flatten()
                .map(|doubt| badge(Tone::Doubtful, doubt)),
        )
}
