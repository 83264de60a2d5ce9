//! The anomalies found so far: every level that they rule out, and a few examples of each.

use super::level::{Base, Level, Order};
use super::transactions::StepId;
use crate::Anomaly;

/// A second example shows that the first is no accident. More only cost time to verify.
const EXAMPLES_PER_KIND: usize = 2;

/// An anomaly that needs no cycle. Each names the steps that show it, a read first.
#[derive(Clone, Copy, Debug)]
pub enum Flaw {
    /// A read, and the position in it of a value that nobody wrote.
    Garbage(StepId, usize),
    /// A read, and the write that it holds twice.
    Duplicate(StepId, StepId),
    /// A read, and a write of a failed transaction.
    Aborted(StepId, StepId),
    /// A read, and a write that its transaction went on to replace.
    Intermediate(StepId, StepId),
    /// A read that disagrees with its own transaction's writes.
    OwnWrites(StepId),
    /// A read, and an earlier one of the same transaction.
    Unrepeatable(StepId, StepId),
    /// Two reads, neither a prefix of the other.
    Diverging(StepId, StepId),
    /// A read, and an append that it holds without the same transaction's previous one.
    OutOfTurn(StepId, StepId),
    /// Two reads of one version, by transactions that both went on to write the key.
    LostUpdate(StepId, StepId),
}

impl Flaw {
    pub fn kind(self) -> &'static str {
        match self {
            Flaw::Garbage(..) => "garbage-read",
            Flaw::Duplicate(..) => "duplicate-elements",
            Flaw::Aborted(..) => "G1a",
            Flaw::Intermediate(..) => "G1b",
            Flaw::OwnWrites(..) | Flaw::Unrepeatable(..) => "internal",
            Flaw::Diverging(..) | Flaw::OutOfTurn(..) => "incompatible-order",
            Flaw::LostUpdate(..) => "lost-update",
        }
    }

    /// The weakest level that forbids it.
    pub fn level(self) -> Level {
        let base = match self {
            Flaw::Aborted(..) | Flaw::Intermediate(..) => Base::Committed,
            Flaw::LostUpdate(..) => Base::Cursor,
            Flaw::Unrepeatable(..) => Base::Atomic,
            _ => Base::Uncommitted,
        };
        base.with(Order::Any)
    }
}

#[derive(Default)]
pub struct Findings {
    /// Each with the weakest level that forbids it.
    examples: Vec<(Level, Anomaly)>,
    /// Levels that are broken, though no example was worked out.
    levels: Vec<Level>,
}

impl Findings {
    pub fn add(&mut self, kind: &str, level: Level, describe: impl FnOnce() -> Anomaly) {
        let alike = |(other, anomaly): &&(Level, Anomaly)| *other == level && anomaly.kind == kind;
        if self.examples.iter().filter(alike).count() < EXAMPLES_PER_KIND {
            self.examples.push((level, describe()));
        }
    }

    pub fn add_level(&mut self, level: Level) {
        self.levels.push(level);
    }

    pub fn append(&mut self, other: Findings) {
        for (level, anomaly) in other.examples {
            self.add(&anomaly.kind.clone(), level, || anomaly);
        }
    }

    pub fn rule_out(&self, level: Level) -> bool {
        let mut broken = self
            .examples
            .iter()
            .map(|(level, _)| level)
            .chain(&self.levels);
        broken.any(|weakest| level.implies(*weakest))
    }

    /// What `level` forbids: the gravest first, and among those the shortest.
    pub fn forbidden_by(&self, level: Level) -> Vec<Anomaly> {
        let forbidden = self
            .examples
            .iter()
            .filter(|(weakest, _)| level.implies(*weakest));
        let mut forbidden: Vec<_> = forbidden.collect();
        forbidden.sort_by_key(|(weakest, anomaly)| {
            (
                weakest.order,
                weakest.base,
                anomaly.cycle.is_empty(),
                anomaly.witness.len(),
            )
        });
        forbidden
            .into_iter()
            .map(|(_, anomaly)| anomaly.clone())
            .collect()
    }
}
