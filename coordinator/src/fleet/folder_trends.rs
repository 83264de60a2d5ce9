//! The trends of runs that are in no index, by the rules of a coordinator's.

use std::collections::HashMap;

use refute_proto::{Trend, TrendList, TrendPoint, VerdictChange};
use refute_verdict::Standing;

use super::changes::{Judged, change};
use super::outcome::Outcome;

/// A run that has ended.
pub struct EndedRun<'a> {
    pub id: &'a str,
    pub short_id: &'a str,
    pub ended_at: &'a str,
    pub outcome: &'a Outcome,
}

/// The `limit` trends that ran last, each with its newest `points`.
pub fn trends_of(mut runs: Vec<EndedRun<'_>>, points: u32, limit: u32) -> TrendList {
    runs.sort_by_key(|run| run.ended_at);
    let mut by_digest = HashMap::new();
    for (run, new) in
        (runs.iter()).flat_map(|run| run.outcome.verdicts.iter().map(move |it| (run, it)))
    {
        let trend = by_digest.entry(&new.digest).or_insert_with(|| Trend {
            series: new.series.clone(),
            runs: 0,
            points: Vec::new(),
            last_change: None,
        });
        let point = TrendPoint {
            run_id: run.id.to_owned(),
            short_id: run.short_id.to_owned(),
            ended_at: run.ended_at.to_owned(),
            verdict: new.judged.verdict,
            counts_as: new.judged.standing,
            change: change_since(&trend.points, new.judged),
        };
        if point.change.is_some() {
            trend.last_change = Some(point.clone());
        }
        trend.runs += 1;
        trend.points.push(point);
    }
    let matching = by_digest.len() as u64;
    let mut trends = Vec::from_iter(by_digest);
    trends.sort_by_cached_key(|(digest, it)| {
        (it.points.last().map(|it| it.ended_at.clone()), *digest)
    });
    trends.drain(..trends.len().saturating_sub(limit as usize));
    // The same trends come in the same order, whichever ran last.
    trends.sort_by_cached_key(|(_, it)| serde_json::json!(it.series).to_string());
    let newest = trends.into_iter().map(|(_, mut trend)| {
        (trend.points).drain(..trend.points.len().saturating_sub(points as usize));
        trend
    });
    let trends = newest.collect();
    TrendList { trends, matching }
}

fn change_since(earlier: &[TrendPoint], new: Judged) -> Option<VerdictChange> {
    let last = earlier.last()?;
    let before = Judged {
        standing: last.counts_as,
        verdict: last.verdict,
    };
    let mut standings = earlier.iter().map(|point| point.counts_as);
    let decisive = standings.rfind(|it| matches!(it, Standing::Pass | Standing::Failure));
    new.differs_from(before).then(|| VerdictChange {
        kind: change(before, decisive, new),
        before: last.verdict,
        before_run_id: last.run_id.clone(),
    })
}
