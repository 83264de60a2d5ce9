//! The passes that rest on narrow faults.

use refute_verdict::{Narrowness, RunResult};

use crate::document::{Block, Line, Span, Tone, badge, table};
use crate::words::list;

fn name(kind: Narrowness) -> &'static str {
    match kind {
        Narrowness::OneFaultKind => "one kind of fault",
        Narrowness::OneFailover => "one failover",
        Narrowness::SymmetricPartitions => "symmetric partitions",
    }
}

/// A sentence for each set of claims that are narrow in the same ways.
pub(crate) fn in_brief(result: &RunResult) -> Vec<String> {
    let mut sets: Vec<(String, Vec<&str>)> = Vec::new();
    for claim in result.claims.iter().filter(|it| !it.rests_on.is_empty()) {
        let mut ways = list(claim.rests_on.iter().map(|it| name(it.kind)));
        if let Some((first, last)) = ways.rsplit_once(", ") {
            ways = format!("{first} and {last}");
        }
        match sets.iter_mut().find(|(known, _)| *known == ways) {
            Some((_, claims)) => claims.push(&claim.id),
            None => sets.push((ways, vec![&claim.id])),
        }
    }
    let each = sets.into_iter();
    (each.map(|(ways, claims)| format!("Passed with only {ways}: {}", list(claims)))).collect()
}

pub(super) fn in_full(result: &RunResult) -> Option<Block> {
    let rows = result.claims.iter().flat_map(|claim| {
        claim.rests_on.iter().map(|basis| {
            vec![
                Line::from(Span::Strong(claim.id.clone())),
                badge(Tone::Doubtful, name(basis.kind)).into(),
                (&basis.measured).into(),
            ]
        })
    });
    table(&["Claim", "Its pass rests only on", "Measured"], rows)
}
