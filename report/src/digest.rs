//! What the figures need of a history, in a size that does not depend on its length.

use std::collections::{BTreeMap, HashMap};

use refute_history::{Interval, NEVER, Nanos, Operation, Outcome, Tally};
use refute_verdict::{Anomaly, TrialResult};

/// About two pixels each.
pub(crate) const COLUMNS: usize = 420;
/// Nodes past these share a lane: a taller figure would not fit on a screen.
pub(crate) const MAX_LANES: usize = 16;
/// A plot has fewer steps where they would hold too few operations to mean anything.
const MAX_STEPS: usize = 140;
const OPERATIONS_PER_STEP: usize = 20;
const MAX_MARKS: usize = 8;

/// By the `id` of each trial.
pub type Digests = HashMap<String, Digest>;

/// A history, binned by time.
#[derive(Clone, Debug, Default)]
pub struct Digest {
    pub(crate) span: Interval,
    pub(crate) lanes: Vec<Lane>,
    pub(crate) steps: Vec<Step>,
    pub(crate) marks: Vec<Mark>,
}

#[derive(Clone, Debug)]
pub(crate) struct Lane {
    /// Absent for the operations that name no node, and those of nodes past the last lane.
    pub node: Option<String>,
    /// In the order of `Outcome::ALL`.
    pub rows: [Row; 3],
}

#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// How many operations ended in each column.
    pub ended: Vec<u32>,
    /// For each column, the furthest column that an operation which began there reached.
    pub reach: Vec<u16>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    /// Those that ended in it.
    pub ops: Tally,
    /// The median and the 99th percentile of those that began in it and succeeded.
    pub latency: Option<(Nanos, Nanos)>,
}

/// Where a witness ends.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    pub kind: String,
    pub node: Option<String>,
    pub ts: Nanos,
}

impl Digest {
    pub fn of_trial(trial: &TrialResult, ops: &[Operation]) -> Digest {
        let own = trial.checks.iter().filter(|c| c.reread_of.is_none());
        Digest::new(ops, own.flat_map(|checked| &checked.check.anomalies))
    }

    pub(crate) fn new<'a>(
        ops: &[Operation],
        anomalies: impl Iterator<Item = &'a Anomaly>,
    ) -> Digest {
        let Some(from_ts) = ops.iter().map(|op| op.invoke_ts).min() else {
            return Digest::default();
        };
        let to_ts = ops.iter().map(end).max().unwrap_or(from_ts);
        let span = Interval { from_ts, to_ts };
        let standing = anomalies.filter(|anomaly| anomaly.rejection().is_none());
        Digest {
            span,
            lanes: lanes(ops, span),
            steps: steps(ops, span),
            marks: marks(ops, standing.take(MAX_MARKS).collect()),
        }
    }
}

/// When the client had its answer or gave up, or else when it asked.
fn end(op: &Operation) -> Nanos {
    match op.complete_ts {
        NEVER => op.invoke_ts,
        ts => ts.max(op.invoke_ts),
    }
}

fn bin(span: Interval, bins: usize, ts: Nanos) -> usize {
    let share = ts.abs_diff(span.from_ts) as f64 / span.to_ts.abs_diff(span.from_ts).max(1) as f64;
    ((share * bins as f64) as usize).min(bins - 1)
}

fn lanes(ops: &[Operation], span: Interval) -> Vec<Lane> {
    let empty = || Row {
        ended: vec![0; COLUMNS],
        reach: vec![0; COLUMNS],
    };
    let mut lanes: BTreeMap<Option<&str>, [Row; 3]> = BTreeMap::new();
    for op in ops {
        let node = op.node_seen.as_deref();
        let node = node.filter(|_| lanes.len() < MAX_LANES || lanes.contains_key(&node));
        let rows = lanes.entry(node);
        let row = &mut rows.or_insert_with(|| [empty(), empty(), empty()])[op.outcome as usize];
        let [first, last] = [op.invoke_ts, end(op)].map(|ts| bin(span, COLUMNS, ts));
        row.ended[last] = row.ended[last].saturating_add(1);
        row.reach[first] = row.reach[first].max(last as u16);
    }
    let each = lanes.into_iter().map(|(node, rows)| Lane {
        node: node.map(str::to_owned),
        rows,
    });
    each.collect()
}

fn steps(ops: &[Operation], span: Interval) -> Vec<Step> {
    let count = (ops.len() / OPERATIONS_PER_STEP).clamp(1, MAX_STEPS);
    let mut steps = vec![Step::default(); count];
    let mut latencies: Vec<Vec<Nanos>> = vec![Vec::new(); count];
    for op in ops {
        steps[bin(span, count, end(op))].ops.count(op.outcome);
        if op.outcome == Outcome::Ok {
            let waited = end(op).saturating_sub(op.invoke_ts);
            latencies[bin(span, count, op.invoke_ts)].push(waited.saturating_add(op.send_lag));
        }
    }
    for (step, mut waits) in steps.iter_mut().zip(latencies) {
        let mut percentile = |percent: usize| {
            let rank = (waits.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(*waits.select_nth_unstable(rank).1)
        };
        step.latency = percentile(50).zip(percentile(99));
    }
    steps
}

fn marks(ops: &[Operation], anomalies: Vec<&Anomaly>) -> Vec<Mark> {
    let mut wanted: BTreeMap<u64, Option<&Operation>> = BTreeMap::new();
    wanted.extend(
        anomalies
            .iter()
            .flat_map(|a| &a.witness)
            .map(|id| (*id, None)),
    );
    for op in ops {
        if let Some(found) = wanted.get_mut(&op.op_id) {
            *found = Some(op);
        }
    }
    let each = anomalies.iter().filter_map(|anomaly| {
        let witness = anomaly.witness.iter().filter_map(|id| wanted[id]);
        let last = witness.max_by_key(|op| op.invoke_ts)?;
        Some(Mark {
            kind: anomaly.kind.clone(),
            node: last.node_seen.as_deref().map(str::to_owned),
            ts: end(last),
        })
    });
    let mut marks: Vec<Mark> = each.collect();
    marks.sort_by_key(|mark| mark.ts);
    marks
}

#[cfg(test)]
mod tests {
    use refute_history::OpType;

    use super::*;

    #[test]
    fn every_operation_is_counted_once_however_many_nodes_there_are() {
        let ops = (0..14_000).map(|id: i64| Operation {
            outcome: Outcome::ALL[(id % 7).min(2) as usize],
            complete_ts: if id % 7 == 6 { NEVER } else { id * 1000 + 40 },
            send_lag: 2,
            node_seen: Some(format!("n{}", id % 100).into()),
            ..Operation::invoked(id as u64, 0, OpType::Read, id * 1000)
        });
        let digest = Digest::new(&ops.collect::<Vec<_>>(), [].iter());
        assert_eq!(digest.lanes.len(), MAX_LANES + 1);
        let in_row = |row: usize| -> u32 {
            let lanes = digest.lanes.iter();
            lanes.flat_map(|lane| &lane.rows[row].ended).sum()
        };
        assert_eq!([0, 1, 2].map(in_row), [2000, 2000, 10_000]);
        let in_steps = digest.steps.iter().map(|step| step.ops.total());
        assert_eq!(in_steps.sum::<u64>(), 14_000);
        assert!(digest.steps.iter().all(|s| s.latency == Some((42, 42))));
    }
}
