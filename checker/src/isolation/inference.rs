//! What the reads prove about the transactions, for lists and registers alike.

use refute_history::Outcome;

use super::explain;
use super::findings::{Findings, Flaw};
use super::graph::{Kind, Link, Links};
use super::level::Order;
use super::origins::{Origins, Versions};
use super::sub_history::Traced;
use super::transactions::{StepId, Transactions};

/// A transaction's first read of a key that it had not written.
#[derive(Clone, Copy, Debug)]
pub struct Reader {
    /// Equal for readers of the same version, and zero for the initial one.
    pub version: u32,
    pub read: StepId,
    pub then_writes: bool,
}

pub struct Inference<'a> {
    pub txns: &'a Transactions<'a>,
    /// Whether being read shows that an unknown committed, as it does from read committed up.
    pub reads_prove_commits: bool,
    pub committed: Vec<bool>,
    pub origins: &'a Origins,
    pub versions: Versions,
    /// Whether the dependency graph is wanted.
    pub is_linking: bool,
    pub links: Links,
    pub findings: Findings,
    /// The transaction and the key of each append whose place no read has shown.
    pub unread_appends: Vec<(u32, u32)>,
    /// The registers to which null was written, or some value twice, in rising order.
    pub repeating_keys: Vec<u32>,
    /// Why some list could not be checked.
    pub ambiguity: Option<String>,
}

impl<'a> Inference<'a> {
    pub fn new(
        txns: &'a Transactions<'a>,
        origins: &'a Origins,
        reads_prove_commits: bool,
    ) -> Inference<'a> {
        Inference {
            txns,
            reads_prove_commits,
            committed: txns.outcomes.iter().map(|it| *it == Outcome::Ok).collect(),
            origins,
            versions: Versions::default(),
            is_linking: true,
            links: Links::new(txns.ops.len() as u32),
            findings: Findings::default(),
            unread_appends: Vec::new(),
            repeating_keys: Vec::new(),
            ambiguity: None,
        }
    }

    /// Adds what was inferred from other keys.
    pub fn joined(mut self, other: Inference<'a>) -> Inference<'a> {
        for (committed, elsewhere) in self.committed.iter_mut().zip(other.committed) {
            *committed |= elsewhere;
        }
        self.links.append(other.links);
        self.findings.append(other.findings);
        self.versions.append(other.versions);
        self.unread_appends.extend(other.unread_appends);
        self.repeating_keys.extend(other.repeating_keys);
        self.ambiguity = self.ambiguity.or(other.ambiguity);
        self
    }

    pub fn traced(&self) -> Traced<'_> {
        Traced {
            txns: self.txns,
            origins: self.origins,
            versions: &self.versions,
        }
    }

    pub fn report(&mut self, flaw: Flaw) {
        self.findings
            .add(flaw.kind(), flaw.level(), || explain::flaw(self.txns, flaw));
    }

    /// Whether a write is part of its key's history, should anyone see it.
    pub fn may_count(&self, write: StepId) -> bool {
        match self.txns.outcome_of(write) {
            Outcome::Ok => true,
            Outcome::Unknown => self.reads_prove_commits,
            Outcome::Fail => false,
        }
    }

    /// Notes that a read saw a write, and says whether the write counts.
    pub fn saw(&mut self, read: StepId, write: StepId) -> bool {
        let txn = self.txns.txn_of(write) as usize;
        if !self.committed[txn] && self.may_count(write) {
            self.committed[txn] = true;
        } else if !self.committed[txn] && self.reads_prove_commits {
            self.report(Flaw::Aborted(read, write));
        }
        self.committed[txn]
    }

    /// Whether the same transaction wrote the same key again.
    pub fn is_replaced(&self, write: StepId) -> bool {
        let step = self.txns.step(write);
        let later = (write + 1..self.txns.steps_of(step.key).end).map(|id| self.txns.step(id));
        later
            .take_while(|next| next.txn == step.txn)
            .any(|next| !next.is_read)
    }

    pub fn depend(&mut self, kind: Kind, order: Order, from_step: StepId, to_step: StepId) {
        let (from, to) = (self.txns.txn_of(from_step), self.txns.txn_of(to_step));
        if from != to && self.is_linking {
            self.links.push(Link {
                from_step,
                to_step,
                ..Link::new(kind, order, from, to)
            });
        }
    }

    /// Reports two readers of one version that both wrote over it.
    pub fn find_lost_update(&mut self, readers: &[Reader]) {
        let mut writers = readers.iter().filter(|reader| reader.then_writes);
        if let (Some(first), Some(second)) = (writers.next(), writers.next()) {
            self.report(Flaw::LostUpdate(first.read, second.read));
        }
    }

    /// Puts every reader of a version (in history order) before every later write, with a number
    /// of links that is the sum of the two and not their product.
    pub fn anti_depend(&mut self, order: Order, readers: &[Reader], writes: &[StepId]) {
        let txns = self.txns;
        let is_reader = |write: &StepId| {
            let found = readers.binary_search_by_key(&txns.txn_of(*write), |r| txns.txn_of(r.read));
            found.is_ok()
        };
        if readers.len() <= 2 || writes.len() <= 2 {
            return self.link_each(order, readers, writes);
        }
        // Through a hub, a writer that also read would depend on itself. Two such writers are a
        // lost update, which every level that heeds these links forbids, so a third adds nothing.
        let (also_read, blind): (Vec<_>, Vec<_>) = writes.iter().copied().partition(is_reader);
        self.link_each(order, readers, &also_read[..also_read.len().min(2)]);
        let hub = self.links.hub();
        for reader in readers {
            let link = Link::new(Kind::Rw, order, txns.txn_of(reader.read), hub);
            self.links.push(Link {
                from_step: reader.read,
                ..link
            });
        }
        for to_step in blind {
            let link = Link::new(Kind::Onward, order, hub, txns.txn_of(to_step));
            self.links.push(Link { to_step, ..link });
        }
    }

    fn link_each(&mut self, order: Order, readers: &[Reader], writes: &[StepId]) {
        for write in writes {
            for reader in readers {
                self.depend(Kind::Rw, order, reader.read, *write);
            }
        }
    }
}
