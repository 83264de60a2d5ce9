//! The canary: one read, changed into the subtlest error that the level is sure to forbid.
//!
//! Each error is forbidden by construction. None is tried out on the checker, which would pass
//! over the very errors that a broken checker misses.

use refute_history::packed::Symbol;
use refute_history::{Nanos, Operation, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::Groups;
use super::level::{Base, Level, Order};
use super::transactions::{StepId, Transactions};
use crate::Canary;
use crate::wording::value as show;

/// How many reads are tried for each kind of error, which bounds the time on a huge history.
const READS_TRIED: usize = 2_000;

struct Planter<'a> {
    txns: &'a Transactions<'a>,
    level: Level,
    steps_by_txn: Groups<StepId>,
    /// The `ok` write of each key and value, and the reads whose newest value it is. A value that
    /// was written twice has none.
    writes: FxHashMap<(u32, Symbol), (StepId, Vec<StepId>)>,
    /// The registers that can hold null again.
    cleared: FxHashSet<u32>,
}

type Forgery<'a> = fn(&Planter<'a>, StepId) -> Option<Value>;

pub fn plant<'a>(
    txns: &'a Transactions<'a>,
    originals: &[Operation],
    level: Level,
    after_ts: Nanos,
) -> Option<Canary> {
    let planter = Planter::new(txns, level);
    let is_late_read = |id: &StepId| txns.step(*id).is_read && txns.op_of(*id).invoke_ts > after_ts;
    let mut reads: Vec<StepId> = planter
        .steps_by_txn
        .items()
        .iter()
        .copied()
        .filter(is_late_read)
        .collect();
    reads.sort_by_key(|read| txns.op_of(*read).invoke_ts);
    let forgeries: [(Base, &str, Forgery<'a>); 6] = [
        (
            Base::Monotonic,
            "misses a transaction that it must have seen",
            Planter::stale,
        ),
        (
            Base::Cursor,
            "loses another transaction's update",
            Planter::lost,
        ),
        (
            Base::Committed,
            "sees a transaction that saw it",
            Planter::circular,
        ),
        (
            Base::Uncommitted,
            "has two appends in the other order",
            Planter::swapped,
        ),
        (
            Base::Uncommitted,
            "misses the transaction's own write",
            Planter::forgetful,
        ),
        (
            Base::Uncommitted,
            "has a value that nobody wrote",
            Planter::garbage,
        ),
    ];
    let mut forbidden = forgeries
        .iter()
        .filter(|(base, ..)| level.implies(base.with(Order::Any)));
    let (read, error, value) = forbidden.find_map(|(_, error, forge)| {
        let mut tried = reads.iter().take(READS_TRIED);
        tried.find_map(|read| Some((*read, error, forge(&planter, *read)?)))
    })?;

    let (step, op_id) = (txns.step(read), txns.op_of(read).op_id);
    let description = format!(
        "op {op_id} reads {} from key {} instead of {}, and so {error}",
        show(&value),
        show(&txns.packed.key(step.key)),
        show(&txns.value(read))
    );
    let position = originals.iter().position(|op| op.op_id == op_id)?;
    let mut op = originals[position].clone();
    let Value::List(steps) = &mut op.output else {
        return None;
    };
    let Value::List(parts) = steps.get_mut(txns.place(read) as usize)? else {
        return None;
    };
    *parts.last_mut()? = value;
    Some(Canary {
        description,
        ops: vec![(position, op)],
        observations: None,
    })
}

impl<'a> Planter<'a> {
    fn new(txns: &'a Transactions<'a>, level: Level) -> Planter<'a> {
        let ids: Vec<StepId> = (0..txns.steps.items().len() as u32).collect();
        let steps_by_txn = Groups::new(txns.ops.len(), &ids, |id| txns.txn_of(*id));
        let mut planter = Planter {
            txns,
            level,
            steps_by_txn,
            writes: FxHashMap::default(),
            cleared: FxHashSet::default(),
        };
        let (reads, writes): (Vec<_>, Vec<_>) =
            ids.into_iter().partition(|id| txns.step(*id).is_read);
        let mut written = FxHashSet::default();
        for write in writes {
            let step = txns.step(write);
            if step.value.is_null() && !txns.holds_lists {
                planter.cleared.insert(step.key);
            } else if written.insert((step.key, step.value)) && txns.op_of(write).is_ok() {
                planter
                    .writes
                    .insert((step.key, step.value), (write, Vec::new()));
            } else {
                planter.writes.remove(&(step.key, step.value));
            }
        }
        for read in reads {
            let newest = planter.values(read).last();
            let newest = newest.map(|value| (txns.step(read).key, *value));
            if let Some((_, readers)) = newest.and_then(|newest| planter.writes.get_mut(&newest)) {
                readers.push(read);
            }
        }
        planter
    }

    /// What a read holds, oldest first.
    fn values(&self, read: StepId) -> &'a [Symbol] {
        let step = self.txns.step(read);
        match self.txns.holds_lists || step.value.is_null() {
            true => self.txns.elements(read),
            false => std::slice::from_ref(&step.value),
        }
    }

    fn list<'s>(&self, elements: impl IntoIterator<Item = &'s Symbol>) -> Vec<Value> {
        let value = |element: &Symbol| self.txns.packed.value_of(*element);
        elements.into_iter().map(value).collect()
    }

    fn writer(&self, read: StepId, value: &Symbol) -> Option<u32> {
        let (write, _) = self.writes.get(&(self.txns.step(read).key, *value))?;
        Some(self.txns.txn_of(*write))
    }

    fn newest_writer(&self, read: StepId) -> Option<u32> {
        self.writer(read, self.values(read).last()?)
    }

    /// The reads that a write is the newest value of.
    fn readers(&self, write: StepId) -> &[StepId] {
        let step = self.txns.step(write);
        self.writes
            .get(&(step.key, step.value))
            .map_or(&[], |(_, readers)| readers)
    }

    /// A transaction's reads, or its writes.
    fn steps(&self, txn: u32, is_read: bool) -> impl Iterator<Item = StepId> {
        let steps = self.steps_by_txn.of(txn).iter().copied();
        steps.filter(move |id| self.txns.step(*id).is_read == is_read)
    }

    fn follows_own_write(&self, read: StepId) -> bool {
        let step = self.txns.step(read);
        self.steps(step.txn, false)
            .any(|write| write < read && self.txns.step(write).key == step.key)
    }

    /// The read as it was before `writer`, which wrote its newest value.
    fn before(&self, read: StepId, writer: u32) -> Value {
        let older = self
            .values(read)
            .iter()
            .take_while(|value| self.writer(read, value) != Some(writer));
        match self.txns.holds_lists {
            true => Value::list(self.list(older)),
            false => Value::Null,
        }
    }

    /// G-single: an `rw` edge back to a writer that the reader follows on other grounds.
    fn stale(&self, read: StepId) -> Option<Value> {
        let (reader, writer) = (self.txns.txn_of(read), self.newest_writer(read)?);
        let (txns, step) = (self.txns, self.txns.step(read));
        let sees_ahead = self.level.base > Base::Monotonic;
        let saw_elsewhere = self.steps(reader, true).any(|other| {
            txns.step(other).key != step.key
                && self.newest_writer(other) == Some(writer)
                && (sees_ahead || txns.step(other).index < step.index)
        });
        let in_order = txns
            .sessions
            .precedes(txns.ops, self.level.order, writer, reader);
        let follows = saw_elsewhere || (sees_ahead && in_order);
        (follows && !self.follows_own_write(read) && !self.cleared.contains(&step.key))
            .then(|| self.before(read, writer))
    }

    /// A lost update: the read returns what the writer of its value had read before it wrote.
    fn lost(&self, read: StepId) -> Option<Value> {
        let (step, writer) = (self.txns.step(read), self.newest_writer(read)?);
        let on_key = |id: &StepId| self.txns.step(*id).key == step.key;
        let older = self.steps(writer, true).find(on_key)?;
        let updates = self.steps(step.txn, false).any(|write| on_key(&write));
        let is_unique = self.newest_writer(older).is_some()
            || (self.values(older).is_empty() && !self.cleared.contains(&step.key));
        let is_external = !self.follows_own_write(read) && !self.follows_own_write(older);
        (updates && is_unique && is_external).then(|| self.txns.value(older))
    }

    /// G1c: the read returns what a reader of its own transaction's writes went on to write.
    fn circular(&self, read: StepId) -> Option<Value> {
        let step = self.txns.step(read);
        let dependants = self
            .steps(step.txn, false)
            .flat_map(|write| self.readers(write));
        let dependants = dependants
            .map(|other| self.txns.txn_of(*other))
            .filter(|txn| *txn != step.txn);
        let writes = dependants.flat_map(|txn| self.steps(txn, false));
        let mut writes = writes.filter(|write| self.txns.step(*write).key == step.key);
        let model =
            writes.find_map(|write| self.readers(write).iter().find(|other| **other != read))?;
        (!self.follows_own_write(read)).then(|| self.txns.value(*model))
    }

    /// Incompatible order: another read has the same two appends as they were.
    fn swapped(&self, read: StepId) -> Option<Value> {
        let mut values = self.list(self.values(read));
        let [.., older, newest] = self.values(read) else {
            return None;
        };
        self.writer(read, older)?;
        let (write, _) = self.writes.get(&(self.txns.step(read).key, *newest))?;
        self.readers(*write).iter().find(|other| **other != read)?;
        let last = values.len() - 1;
        values.swap(last - 1, last);
        Some(Value::list(values))
    }

    fn forgetful(&self, read: StepId) -> Option<Value> {
        (self.follows_own_write(read) && !self.txns.step(read).value.is_null())
            .then(|| self.before(read, self.txns.txn_of(read)))
    }

    fn garbage(&self, read: StepId) -> Option<Value> {
        let on_key = self.txns.steps.of(self.txns.step(read).key);
        let written = on_key.iter().filter(|step| !step.is_read);
        let greatest = written
            .filter_map(|step| self.txns.packed.value_of(step.value).as_int())
            .max();
        let unwritten = Value::Int(greatest.unwrap_or(0).checked_add(1)?);
        Some(match self.txns.holds_lists {
            true => Value::list(self.list(self.values(read)).into_iter().chain([unwritten])),
            false => unwritten,
        })
    }
}
