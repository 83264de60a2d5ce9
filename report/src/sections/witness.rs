//! A violation in words and as a figure, whether it comes from a run or from a file.

use refute_history::{Outcome, Timeline};
use refute_verdict::{Edge, FaultResult, Finding, WitnessOperation};

use crate::document::{Block, Line, bullets, paragraph, remark};
use crate::words::{count, moment};
use crate::{figures, transactions};

/// A cycle can have as many edges as the history has transactions.
const MAX_EDGES: usize = 50;

pub(crate) struct Witness<'a> {
    pub kind: &'a str,
    pub symptom: &'a str,
    /// In the order in which they began.
    pub ops: &'a [WitnessOperation],
    pub omitted: usize,
    pub cycle: &'a [Edge],
    pub faults: &'a [FaultResult],
    pub timeline: Timeline,
}

impl<'a> Witness<'a> {
    pub fn of(finding: &'a Finding, faults: &'a [FaultResult]) -> Witness<'a> {
        Witness {
            kind: &finding.kind,
            symptom: &finding.symptom,
            ops: &finding.witness,
            omitted: finding.witness_omitted,
            cycle: &finding.cycle,
            faults,
            timeline: Timeline::Nanos,
        }
    }

    /// The symptom, without the edges of a cycle, which are told one by one.
    pub fn lead(&self) -> String {
        let first = self.cycle.first();
        let lead = first.and_then(|edge| self.symptom.split_once(edge.explanation.as_str()));
        lead.map_or(self.symptom, |(lead, _)| lead.trim_end())
            .to_owned()
    }

    pub fn edges(&self) -> impl Iterator<Item = String> {
        let told = self.cycle.iter().take(MAX_EDGES);
        let rest = self.cycle.len().saturating_sub(MAX_EDGES) as u64;
        let rest = (rest > 0).then(|| format!("and {}", count(rest, "more edge")));
        told.map(|edge| format!("{} ({})", edge.explanation, edge.kind))
            .chain(rest)
    }

    /// Each with its id, by which symptoms and the history name it.
    pub fn operations(&self) -> impl Iterator<Item = String> {
        self.ops.iter().map(|op| {
            let steps = transactions::steps(op, self.ops);
            if steps.is_empty() {
                return format!("op {}, {}", op.op_id, op.text);
            }
            let steps: Vec<String> = steps.into_iter().map(|step| step.text).collect();
            let mut when = format!("from {}", moment(self.timeline, op.invoke_ts));
            when.extend(
                op.complete_ts
                    .map(|ts| format!(" to {}", moment(self.timeline, ts))),
            );
            when.extend(op.node_seen.iter().map(|node| format!(", on {node}")));
            when.extend((op.outcome != Outcome::Ok).then(|| format!(", outcome {}", op.outcome)));
            let (id, process) = (op.op_id, op.process_id);
            format!("op {id}, process {process}: {} ({when})", steps.join("; "))
        })
    }

    pub fn omission(&self) -> Option<String> {
        (self.omitted > 0).then(|| format!("and {}", count(self.omitted as u64, "more operation")))
    }

    pub fn blocks(&self, draws: bool) -> Vec<Block> {
        let mut blocks = vec![paragraph(self.lead())];
        let boxes = draws.then(|| figures::cycle(self)).flatten();
        // Boxes say all that there is to say of transactions, unless their times matter.
        let is_timed = self.cycle.iter().any(|edge| edge.kind == "realtime");
        let lists_operations = boxes.is_none() || is_timed;
        let figure = boxes.or_else(|| draws.then(|| figures::intervals(self)).flatten());
        blocks.extend(figure.map(Block::Figure));
        // The reader that forces an edge may be no part of the ring, and then has no box.
        let is_in_ring = |id| self.cycle.is_empty() || self.cycle.iter().any(|it| it.from == id);
        let operations = (self.ops.iter().zip(self.operations()))
            .filter(|(op, _)| lists_operations || !is_in_ring(op.op_id))
            .map(|(_, text)| text);
        if !self.cycle.is_empty() {
            blocks.push(Block::Numbered(self.edges().map(Line::from).collect()));
            blocks.extend(bullets(operations));
        } else if lists_operations && !self.ops.is_empty() {
            blocks.push(Block::Numbered(operations.map(Line::from).collect()));
        }
        blocks.extend(self.omission().map(remark));
        blocks
    }
}
