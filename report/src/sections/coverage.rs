//! What the run achieved against what was planned.

use refute_verdict::{ClaimResult, CoverageCell, RunResult, Share, Standing, Verdict};

use super::scenario_tone;
use crate::document::{Block, Line, Span, Tone, badge, bullets, table, verdict_badge};
use crate::words::{grouped, list};

fn share(share: Share) -> String {
    format!("{} of {}", grouped(share.achieved), grouped(share.planned))
}

pub(super) fn section(result: &RunResult) -> Vec<Block> {
    let coverage = &result.coverage;
    let whole = if result.soak.is_some() {
        "Rounds whole"
    } else if result.exploration.is_some() {
        "Trials decided"
    } else {
        "Trials whole"
    };
    let (head, shares): (Vec<_>, Vec<_>) = [
        ("Claims decided", coverage.claims),
        ("Hypotheses tested", coverage.hypotheses),
        ("Scenarios decided", coverage.scenarios),
        (whole, coverage.trials),
        ("Injections landed", coverage.injections),
    ]
    .into_iter()
    .unzip();
    let cells = shares
        .into_iter()
        .map(|part| match part.achieved < part.planned {
            true => badge(Tone::Doubtful, share(part)).into(),
            false => share(part).into(),
        });
    let mut blocks = vec![Block::Section("Coverage")];
    blocks.extend(table(&head, [cells.collect()]));
    blocks.extend(matrix(result));
    blocks.extend(bullets(result.not_run.iter().map(|skipped| {
        let seeds = match skipped.seeds.as_slice() {
            [] => String::new(),
            [seed] => format!(", seed {seed}"),
            seeds => format!(", seeds {}", list(seeds)),
        };
        let state = if skipped.left_out {
            "Left out"
        } else {
            "Not run"
        };
        format!("{state}: {}{seeds}: {}", skipped.label(), skipped.reason)
    })));
    blocks
}

/// Claims against faults.
fn matrix(result: &RunResult) -> Option<Block> {
    let cells = &result.coverage.matrix;
    let mut faults: Vec<&str> = Vec::new();
    for cell in cells {
        if !faults.contains(&cell.fault.as_str()) {
            faults.push(&cell.fault);
        }
    }
    let rows = result.claims.iter().map(|claim| {
        let against = faults.iter().map(|fault| {
            let cell = cells
                .iter()
                .find(|c| c.claim == claim.id && c.fault == *fault);
            cell.map_or(Span::Quiet("–".to_owned()).into(), |cell| {
                attack(result, cell)
            })
        });
        [name(claim), outcome(result, claim)]
            .into_iter()
            .chain(against)
            .collect()
    });
    let named = faults
        .iter()
        .map(|&fault| if fault == "none" { "no fault" } else { fault });
    let head: Vec<&str> = ["Claim", "Its verdict"].into_iter().chain(named).collect();
    table(&head, rows)
}

fn name(claim: &ClaimResult) -> Line {
    let source = match (&claim.source, claim.missing) {
        (_, true) => Some("no document promises it".to_owned()),
        (source, false) => source.clone(),
    };
    let category = Span::Text(claim.category.to_string());
    Line::from(Span::Strong(claim.id.clone()))
        .and([category])
        .and(source.map(Span::Aside))
}

/// A failure is muted where the plan expects it of every scenario that failed.
fn judged(result: &RunResult, verdict: Option<Verdict>, scenarios: &[String]) -> Span {
    let own = result
        .scenarios
        .iter()
        .filter(|s| scenarios.contains(&s.name));
    let mut failed = own.filter(|s| s.verdict.is_some_and(|v| v.standing() == Standing::Failure));
    match verdict_badge(verdict) {
        Span::Badge(Tone::Bad, text) if failed.all(|s| scenario_tone(s) == Tone::Expected) => {
            Span::Badge(Tone::Expected, text)
        }
        other => other,
    }
}

fn outcome(result: &RunResult, claim: &ClaimResult) -> Line {
    let arms = claim.arms.iter().map(|arm| {
        let verdict = arm.verdict.map_or("not run", Verdict::name);
        Span::Aside(format!("{}: {verdict}", arm.surface))
    });
    Line::from(judged(result, claim.verdict, &claim.scenarios)).and(arms)
}

fn attack(result: &RunResult, cell: &CoverageCell) -> Line {
    let landed =
        (cell.injections.planned > 0).then(|| format!("{} landed", share(cell.injections)));
    let verdict = match judged(result, cell.verdict, &cell.scenarios) {
        // The claim's own column has the whole name.
        Span::Badge(tone, name) => badge(tone, name.split('-').next().unwrap_or_default()),
        other => other,
    };
    Line::from(verdict).and(landed.map(Span::Aside))
}
