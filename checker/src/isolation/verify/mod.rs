//! Confirms a witness from the definitions and the raw operations, with none of the inference.

mod closed;
mod excerpt;
mod orders;

use refute_history::{Model, Operation, Outcome, Value};
use rustc_hash::FxHashSet;

use super::level::{Base, Level, LevelName, Order};
use super::shares::in_shares;
use crate::oracle::{Checked, Rejection};
use crate::{Anomaly, Budget, Edge, Verification};
use excerpt::{Access, Excerpt, access, steps};

struct Verifier<'a> {
    excerpt: Excerpt<'a>,
    lists: bool,
    level: Level,
    budget: &'a Budget,
}

pub fn verify(
    model: Model,
    ops: &[Operation],
    level: Level,
    anomalies: &mut [Anomaly],
    budget: &Budget,
) {
    let excerpt = Excerpt::new(model, ops, anomalies, budget.threads);
    let verifier = Verifier {
        excerpt,
        lists: model == Model::ListAppend,
        level,
        budget,
    };
    let verified = in_shares(anomalies.len(), budget.threads, |share| {
        Vec::from_iter(
            anomalies[share]
                .iter()
                .map(|anomaly| verifier.judge(anomaly)),
        )
    });
    for (anomaly, verification) in anomalies.iter_mut().zip(verified.into_iter().flatten()) {
        anomaly.verification = verification;
    }
}

impl<'a> Verifier<'a> {
    fn judge(&self, anomaly: &Anomaly) -> Verification {
        let broken = anomaly.detail["level"].as_str().and_then(LevelName::named);
        let holds = match broken.map(LevelName::level) {
            Some(level) if !self.level.implies(level) => Ok(false),
            Some(_) if anomaly.witness.len() > orders::MAX_MEMBERS => {
                return Verification::Unverified;
            }
            Some(level) => {
                let closed = self.closed(&anomaly.witness, level);
                let is_possible = orders::is_possible(&closed, level.base, self.budget);
                let Some(is_possible) = is_possible else {
                    return Verification::Unverified;
                };
                Ok(!is_possible)
            }
            None if anomaly.cycle.is_empty() => Ok(self.flaw(anomaly) == Some(true)),
            None => self.cycle(anomaly),
        };
        match holds {
            Ok(true) => Verification::Verified,
            _ if self.budget.is_expired() => Verification::Unverified,
            Ok(false) => Verification::Rejected(format!(
                "the witness shows no {} that this level forbids",
                anomaly.kind
            )),
            Err(reason) => Verification::Rejected(reason.to_string()),
        }
    }

    /// The step that the anomaly's detail names at `index`, in the given operation.
    fn named(&self, anomaly: &Anomaly, index: usize, op_id: u64) -> Option<Access<'a>> {
        let step = access(
            self.excerpt.witnesses.get(&op_id)?,
            anomaly.detail["steps"][index].as_u64()? as usize,
        )?;
        (!step.reads || step.op.is_ok()).then_some(step)
    }

    fn on_key(&self, step: Access<'a>) -> impl Iterator<Item = Access<'a>> {
        self.excerpt
            .accesses
            .get(&step.key)
            .into_iter()
            .flatten()
            .copied()
    }

    fn own_writes(&self, step: Access<'a>) -> impl Iterator<Item = Access<'a>> {
        steps(step.op).filter(move |other| !other.reads && other.key == step.key)
    }

    fn held(&self, read: Access<'a>) -> &'a [Value] {
        match read.value {
            Value::Null => &[],
            Value::List(elements) if self.lists => elements,
            value => std::slice::from_ref(value),
        }
    }

    fn writers(&self, step: Access<'a>, value: &Value) -> Vec<Access<'a>> {
        self.on_key(step)
            .filter(|other| !other.reads && other.value == value)
            .collect()
    }

    /// The writes of other transactions that may have left in a register what a read returned.
    fn lasting_writes(&self, read: Access<'a>) -> Vec<Access<'a>> {
        let mut writes = self.writers(read, read.value);
        writes.retain(|write| {
            write.op.op_id != read.op.op_id
                && write.op.outcome != Outcome::Fail
                && self.own_writes(*write).all(|own| own.place <= write.place)
        });
        writes
    }

    /// Whether the read holds the write's value, and no committed state can explain that.
    fn depends_on(&self, read: Access<'a>, write: Access<'a>) -> bool {
        match self.lists {
            true => self.saw(read, write),
            false => {
                !write.reads
                    && self.held(read).contains(write.value)
                    && self.lasting_writes(read).is_empty()
            }
        }
    }

    fn is_sole_write(&self, write: Access<'a>) -> bool {
        !write.reads && self.writers(write, write.value).len() == 1
    }

    fn saw(&self, read: Access<'a>, write: Access<'a>) -> bool {
        read.reads
            && read.key == write.key
            && self.held(read).contains(write.value)
            && self.is_sole_write(write)
    }

    fn committed(&self, op: &'a Operation) -> bool {
        let mut writes = steps(op);
        let was_seen = |write| self.on_key(write).any(|read| self.saw(read, write));
        op.is_ok()
            || (op.outcome == Outcome::Unknown
                && self.level.base > Base::Uncommitted
                && writes.any(was_seen))
    }

    /// A list without what may have been rolled back, repeated or never written.
    fn settled(&self, read: Access<'a>) -> Vec<&'a Value> {
        let is_settled = |write: &Access<'a>| {
            let was_seen =
                self.level.base > Base::Uncommitted && write.op.outcome == Outcome::Unknown;
            !write.reads && (write.op.is_ok() || was_seen)
        };
        let mut written: FxHashSet<_> = self
            .on_key(read)
            .filter(is_settled)
            .map(|write| write.value)
            .collect();
        self.held(read)
            .iter()
            .filter(|value| written.remove(value))
            .collect()
    }

    fn flaw(&self, anomaly: &Anomaly) -> Option<bool> {
        let read = self
            .named(anomaly, 0, *anomaly.witness.first()?)
            .filter(|step| step.reads)?;
        let other = self
            .named(anomaly, 1, *anomaly.witness.last()?)
            .filter(|other| other.key == read.key);
        let (held, base) = (self.held(read), self.level.base);
        let position = |value| held.iter().position(|element| element == value);
        let writes_later =
            |step: Access<'a>| self.own_writes(step).any(|write| write.place > step.place);
        let foreign = |read: Access<'a>| {
            if !self.lists {
                return vec![read.value];
            }
            let mut values = self.settled(read);
            values.retain(|value| self.own_writes(read).all(|write| write.value != *value));
            values
        };
        Some(match (anomaly.kind.as_str(), other) {
            ("garbage-read", None) => {
                let written: FxHashSet<_> = self
                    .on_key(read)
                    .filter(|step| !step.reads)
                    .map(|write| write.value)
                    .collect();
                held.iter().any(|value| !written.contains(value))
            }
            ("duplicate-elements", Some(write)) => {
                self.saw(read, write)
                    && held.iter().filter(|value| *value == write.value).count() > 1
            }
            ("G1a", Some(write)) => {
                base >= Base::Committed
                    && self.depends_on(read, write)
                    && write.op.outcome == Outcome::Fail
            }
            ("G1b", Some(write)) => {
                let is_newest = self.settled(read).last() == Some(&write.value);
                base >= Base::Committed
                    && write.op.op_id != read.op.op_id
                    && self.depends_on(read, write)
                    && is_newest
                    && writes_later(write)
            }
            ("internal", None) => {
                let (past, future): (Vec<_>, Vec<_>) = self
                    .own_writes(read)
                    .partition(|write| write.place < read.place);
                let due = if self.lists {
                    &past[..]
                } else {
                    &past[past.len().saturating_sub(1)..]
                };
                let is_missed =
                    |write: &Access<'a>| !held.contains(write.value) && write.value != read.value;
                let is_own = |write: &Access<'a>| write.op.op_id == read.op.op_id;
                let is_foreseen = |write: &Access<'a>| {
                    held.contains(write.value) && self.writers(read, write.value).iter().all(is_own)
                };
                due.iter().any(is_missed) || future.iter().any(is_foreseen)
            }
            ("internal", Some(earlier)) => {
                let is_after_own_write =
                    |step: Access<'a>| self.own_writes(step).any(|write| write.place < step.place);
                base >= Base::Atomic
                    && (self.lists || !(is_after_own_write(read) || is_after_own_write(earlier)))
                    && earlier.reads
                    && earlier.op.op_id == read.op.op_id
                    && foreign(earlier) != foreign(read)
            }
            ("incompatible-order", Some(other)) if other.reads => {
                self.lists
                    && self
                        .settled(read)
                        .iter()
                        .zip(self.settled(other))
                        .any(|(a, b)| *a != b)
            }
            ("incompatible-order", Some(write)) => {
                let mut earlier = self
                    .own_writes(write)
                    .filter(|earlier| earlier.place < write.place);
                let is_missing = |earlier: Access<'a>| {
                    position(earlier.value).is_none_or(|at| Some(at) > position(write.value))
                };
                self.lists
                    && self.saw(read, write)
                    && self.committed(write.op)
                    && earlier.any(is_missing)
            }
            ("lost-update", Some(other)) => {
                let updates = |step: Access<'a>| {
                    step.reads
                        && self
                            .own_writes(step)
                            .next()
                            .is_some_and(|first| first.place > step.place)
                };
                self.level.implies(Base::Cursor.with(Order::Any))
                    && other.op.op_id != read.op.op_id
                    && updates(read)
                    && updates(other)
                    && foreign(read) == foreign(other)
            }
            _ => false,
        })
    }

    fn cycle(&self, anomaly: &Anomaly) -> Checked<bool> {
        let edges = &anomaly.cycle;
        let (mut order, mut adjacent) = (Order::Any, false);
        for (index, edge) in edges.iter().enumerate() {
            let next = &edges[(index + 1) % edges.len()];
            let needs = self
                .edge(anomaly, index, edge)
                .filter(|_| edge.to == next.from && edge.to != edge.from);
            order = order.max(needs.ok_or_else(|| Rejection::NoEdge {
                kind: edge.kind.clone(),
                from: edge.from,
                to: edge.to,
            })?);
            adjacent |= edge.kind == "rw" && next.kind == "rw";
        }
        let count = |kind| edges.iter().filter(|edge| edge.kind == kind).count();
        let (name, base) = match (count("rw"), count("wr")) {
            (0, 0) => ("G0", Base::Uncommitted),
            (0, _) => ("G1c", Base::Committed),
            (1, _) => ("G-single", Base::Snapshot),
            _ if adjacent => ("G2-item", Base::Serial),
            _ => ("G-nonadjacent", Base::Snapshot),
        };
        let named_order = match anomaly.kind.strip_prefix(name) {
            Some("") => Order::Any,
            Some("-process") => Order::Process,
            Some("-realtime") => Order::Realtime,
            _ => return Ok(false),
        };
        Ok(order <= named_order && self.level.implies(base.with(named_order)))
    }

    /// The weakest order under which the edge holds, if there is one.
    fn edge(&self, anomaly: &Anomaly, index: usize, edge: &Edge) -> Option<Order> {
        let (source, target) = (
            *self.excerpt.witnesses.get(&edge.from)?,
            *self.excerpt.witnesses.get(&edge.to)?,
        );
        if self.budget.is_expired() || !self.committed(source) {
            return None;
        }
        match edge.kind.as_str() {
            "realtime" => return source.precedes(target).then_some(Order::Realtime),
            "process" => return self.in_session(source, target).then_some(Order::Process),
            _ => {}
        }
        let from = self.named(anomaly, 2 * index, edge.from)?;
        let to = self
            .named(anomaly, 2 * index + 1, edge.to)
            .filter(|to| to.key == from.key)?;
        let holds = match edge.kind.as_str() {
            "wr" => self.saw(to, from),
            "ww" if self.lists && self.is_sole_write(from) && self.is_sole_write(to) => {
                self.on_key(from).filter(|read| read.reads).any(|read| {
                    let first = self
                        .held(read)
                        .iter()
                        .find(|value| *value == from.value || *value == to.value);
                    first == Some(from.value)
                })
            }
            "rw" if from.reads && self.is_sole_write(to) && !self.held(from).contains(to.value) => {
                if !self.lists && !from.value.is_null() {
                    return self.replaced(from, to);
                }
                true
            }
            _ => false,
        };
        holds.then_some(Order::Any)
    }

    fn in_session(&self, earlier: &Operation, later: &Operation) -> bool {
        let turn = |op: &Operation| (op.invoke_ts, op.complete_ts, op.op_id);
        let interrupts = |op: &Operation| {
            op.process_id == later.process_id && (turn(earlier)..turn(later)).contains(&turn(op))
        };
        earlier.process_id == later.process_id
            && earlier.complete_ts <= later.invoke_ts
            && turn(earlier) < turn(later)
            && !self.excerpt.unknowns.iter().copied().any(interrupts)
    }

    /// Whether `reader` read a register's value that only `source` wrote.
    fn is_source(&self, source: &'a Operation, reader: &'a Operation) -> bool {
        let is_read = |write| steps(reader).any(|read| self.saw(read, write));
        source.op_id != reader.op_id && reader.is_ok() && steps(source).any(is_read)
    }

    /// The weakest order under which a register's `write` came after the value of `read`.
    fn replaced(&self, read: Access<'a>, write: Access<'a>) -> Option<Order> {
        if self.writers(read, read.value).len() != 1 {
            return None;
        }
        let touching = |value: &'a Value| self.on_key(read).filter(move |step| step.value == value);
        let is_read_first = |step: Access<'a>| {
            step.reads && step.op.op_id == write.op.op_id && step.place < write.place
        };
        let any_pair = |precedes: &dyn Fn(&Operation, &Operation) -> bool| {
            let newer: Vec<_> = touching(write.value).collect();
            touching(read.value).any(|old| newer.iter().any(|new| precedes(old.op, new.op)))
        };
        if touching(read.value).any(is_read_first) || any_pair(&|old, new| self.is_source(old, new))
        {
            Some(Order::Any)
        } else if any_pair(&|old, new| self.in_session(old, new)) {
            Some(Order::Process)
        } else {
            any_pair(&Operation::precedes).then_some(Order::Realtime)
        }
    }
}
