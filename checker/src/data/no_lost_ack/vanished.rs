//! Losses that the nodes' final reads do not show when they are taken together: an element that
//! only a read vouches for, and one that a single node lacks.

use refute_history::{Nanos, OpType, Operation};

use crate::Malformed;
use crate::oracle::{Findings, Object, Writes, about, acknowledged, anomaly, items, named};

pub(super) struct Elements<'a, 'b> {
    pub set: &'b Object<'a>,
    pub adds: &'b Writes<'a>,
    /// For each add, the first read to end that held its element.
    pub first_seen: Vec<Option<&'a Operation>>,
    /// For each add, whether its loss has been reported.
    pub lost: Vec<bool>,
    pub allow_dirty_reads: bool,
}

impl<'a> Elements<'a, '_> {
    /// What some read held, and every one of the `closing` reads lacks, whatever came of its add.
    pub fn judge_seen(
        &mut self,
        closing: &[&'a Operation],
        findings: &mut Findings,
    ) -> Result<(), Malformed> {
        let Some(first) = closing.iter().min_by_key(|read| read.earliest()) else {
            return Ok(());
        };
        let held = self.held_by(closing)?;
        for place in (0..held.len()).filter(|&place| !held[place]) {
            if let Some(seen) = self.first_seen[place].filter(|seen| seen.precedes(first)) {
                self.report(place, seen, first, findings);
            }
        }
        Ok(())
    }

    /// What one node lacks in the end. Only for a history that nobody watched: a run waits for a
    /// node that lags, and compares the nodes itself.
    pub fn judge_each_node(
        &mut self,
        allowance: Nanos,
        findings: &mut Findings,
    ) -> Result<(), Malformed> {
        let (set, finals) = (self.set, self.set.final_reads(OpType::Read));
        let binding = match set.marks_finals {
            true => Object::last_per_observer(finals),
            // Nothing says that the nodes had time to catch up, so only the very last read counts,
            // and the last of each node that has a name.
            false => {
                let last = set.ok(OpType::Read).last();
                if let Some(last) = last.filter(|_| finals.is_empty()) {
                    return self.judge_earlier_reads(last, allowance, findings);
                }
                let named = finals.into_iter().filter(|read| read.node_seen.is_some());
                Vec::from_iter(Object::closing(named.collect()).into_iter().chain(last))
            }
        };
        for read in binding {
            let held = self.held_by(&[read])?;
            for place in (0..held.len()).filter(|&place| !held[place]) {
                let add = Some(self.adds.all[place].op).filter(|add| add.is_ok());
                let mut proofs = add.into_iter().chain(self.first_seen[place]);
                if let Some(proof) = proofs.find(|proof| is_due(proof, allowance, read)) {
                    self.report(place, proof, read, findings);
                }
            }
        }
        Ok(())
    }

    /// Adds follow the last read, which may lag behind them, and behind other nodes if reads name theirs.
    fn judge_earlier_reads(
        &mut self,
        last: &'a Operation,
        allowance: Nanos,
        findings: &mut Findings,
    ) -> Result<(), Malformed> {
        let overlapping = self
            .set
            .ok(OpType::Read)
            .filter(|read| !read.precedes(last));
        let held = self.held_by(&Vec::from_iter(overlapping))?;
        let own = self.set.ok(OpType::Read);
        let own = own.filter(|read| read.node_seen == last.node_seen);
        for seen in own.filter(|read| is_due(read, allowance, last)) {
            let places = items(seen)?.iter().filter_map(|item| self.adds.place(item));
            for place in places.filter(|&place| !held[place]) {
                self.report(place, seen, last, findings);
            }
        }
        Ok(())
    }

    fn held_by(&self, reads: &[&Operation]) -> Result<Vec<bool>, Malformed> {
        let mut held = vec![false; self.adds.all.len()];
        for read in reads {
            for place in items(read)?.iter().filter_map(|item| self.adds.place(item)) {
                held[place] = true;
            }
        }
        Ok(held)
    }

    /// `proof` is the add that was acknowledged, or a read that held the element.
    fn report(
        &mut self,
        place: usize,
        proof: &Operation,
        read: &Operation,
        findings: &mut Findings,
    ) {
        let may_vanish = self.allow_dirty_reads && !self.adds.all[place].is_acknowledged();
        if may_vanish || std::mem::replace(&mut self.lost[place], true) {
            return;
        }
        findings.report("lost", |kind| {
            let (add, of_key) = (self.adds.all[place].op, self.set.of_key());
            let (element, lacking) = (&add.input, named(read));
            let (text, witness) = match proof.op_type {
                OpType::Add => {
                    let added = acknowledged(add, "adding");
                    let text = format!("{added}, but the final {lacking}{of_key} lacks it");
                    (text, vec![add, read])
                }
                _ => {
                    let held = format!("{} held the element {element}", named(proof));
                    let text = format!("{held}, but it is gone from the later {lacking}{of_key}");
                    (text, vec![proof, read, add])
                }
            };
            about(element, anomaly(kind, &witness, text))
        });
    }
}

fn is_due(proof: &Operation, allowance: Nanos, read: &Operation) -> bool {
    proof.latest().saturating_add(allowance) < read.earliest()
}
