//! Splits a history into its objects, and finds each one's final reads.

use std::hash::Hash;

use refute_history::{Nanos, OpType, Operation, Outcome, Value};
use rustc_hash::FxHashMap;

use super::{Coverage, Findings, malformed};
use crate::{Budget, Malformed, Subject};

/// The operations on one key of one tenant, in order of invocation.
pub(crate) struct Object<'a> {
    pub tenant: Option<&'a str>,
    pub key: &'a Value,
    pub ops: Vec<&'a Operation>,
    /// The history says which reads are final, rather than leaving it to be inferred.
    pub marks_finals: bool,
}

pub(crate) fn objects<'a>(ops: &'a [Operation]) -> Vec<Object<'a>> {
    let marks_finals = ops.iter().any(|op| op.is_final);
    let mut places = FxHashMap::default();
    let mut objects = Vec::new();
    for op in ops {
        let (tenant, key) = (op.tenant(), &op.key);
        let place = *places.entry((tenant, key)).or_insert_with(|| {
            objects.push(Object {
                tenant,
                key,
                ops: Vec::new(),
                marks_finals,
            });
            objects.len() - 1
        });
        objects[place].ops.push(op);
    }
    for object in &mut objects {
        object.ops.sort_by_key(|op| (op.invoke_ts, op.op_id));
    }
    objects
}

/// Runs `judge` on each object, within the budget.
pub(crate) fn check_objects<'a>(
    subject: Subject<'a>,
    budget: &Budget,
    kinds: &'static [&'static str],
    mut judge: impl FnMut(&Object<'a>, &mut Findings) -> Result<Coverage, Malformed>,
) -> Result<Findings, Malformed> {
    let (model, known) = (subject.model, subject.model.op_types());
    if let Some(op) = subject.ops.iter().find(|op| !known.contains(&op.op_type)) {
        let cause = format!("the {model} model has no `{}`", op.op_type);
        return Err(malformed(op, cause));
    }
    let mut findings = Findings::new(kinds);
    for object in objects(subject.ops) {
        let coverage = match budget.is_expired() {
            true => Coverage::Undecided("the time limit was reached".to_owned()),
            false => judge(&object, &mut findings)?,
        };
        findings.cover(object.name(), coverage);
        budget.advance(object.ops.len() as u64);
    }
    Ok(findings)
}

impl<'a> Object<'a> {
    pub(crate) fn name(&self) -> String {
        match self.tenant {
            Some(tenant) => format!("{tenant}/{}", self.key.to_plain()),
            None => self.key.to_plain(),
        }
    }

    /// ` of key k`, or nothing where the history has a single object.
    pub(crate) fn of_key(&self) -> String {
        match self.key.is_null() && self.tenant.is_none() {
            true => String::new(),
            false => format!(" of key {}", self.name()),
        }
    }

    pub(crate) fn all(&self, op_type: OpType) -> impl Iterator<Item = &'a Operation> {
        let ops = self.ops.iter().copied();
        ops.filter(move |op| op.op_type == op_type)
    }

    pub(crate) fn ok(&self, op_type: OpType) -> impl Iterator<Item = &'a Operation> {
        self.all(op_type).filter(|op| op.is_ok())
    }

    /// The successful reads that are marked final or, in a history that marks none, that began
    /// after every acknowledged write had ended, and every unknown one had begun.
    pub(crate) fn final_reads(&self, read: OpType) -> Vec<&'a Operation> {
        if self.marks_finals {
            return self.ok(read).filter(|op| op.is_final).collect();
        }
        let writes = self.ops.iter();
        let writes = writes.filter(|op| op.op_type != read && op.op_type != OpType::Dequeue);
        let quiet_from = writes.filter_map(|op| match op.outcome {
            Outcome::Ok => Some(op.complete_ts),
            Outcome::Unknown => Some(op.invoke_ts),
            Outcome::Fail => None,
        });
        let quiet_from = quiet_from.max().unwrap_or(Nanos::MIN);
        let reads = self.ok(read);
        reads.filter(|op| op.invoke_ts > quiet_from).collect()
    }

    /// Each node's last word: those of `reads` after which no other began on the same node.
    pub(crate) fn closing(reads: Vec<&'a Operation>) -> Vec<&'a Operation> {
        Object::last_of_each(reads, |read| read.node_seen.as_deref())
    }

    /// Like [`Object::closing`], but where reads name no node, their processes stand in.
    pub(crate) fn last_per_observer(reads: Vec<&'a Operation>) -> Vec<&'a Operation> {
        Object::last_of_each(reads, Object::observer)
    }

    /// The node that answered or, failing that, the process that asked.
    pub(crate) fn observer(op: &'a Operation) -> Result<&'a str, u64> {
        op.node_seen.as_deref().ok_or(op.process_id)
    }

    fn last_of_each<T: Eq + Hash>(
        reads: Vec<&'a Operation>,
        group: impl Fn(&'a Operation) -> T,
    ) -> Vec<&'a Operation> {
        let mut last_began: FxHashMap<T, Nanos> = FxHashMap::default();
        for read in &reads {
            let began = last_began.entry(group(read));
            let began = began.or_insert(Nanos::MIN);
            *began = read.earliest().max(*began);
        }
        let reads = reads.into_iter();
        reads
            .filter(|read| read.latest() >= last_began[&group(read)])
            .collect()
    }

    pub(crate) fn lacks_final(&self, read: OpType) -> Coverage {
        let of_key = self.of_key();
        Coverage::Undecided(match self.marks_finals {
            true => format!("no final {read}{of_key} succeeded"),
            false => {
                format!("there is no final {read}{of_key}: none succeeded after the last write")
            }
        })
    }
}
