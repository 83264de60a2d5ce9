//! A witness as a history of its own, made from the raw operations.
//!
//! A read counts only if no operation outside the witness can explain it. What the level forbids
//! here, it therefore forbids in the whole history.

use refute_history::{Operation, Outcome, Value};
use rustc_hash::FxHashMap;

use super::super::level::{Base, Level, Order};
use super::Verifier;
use super::excerpt::{Access, Key, steps};

/// A member of the witness, or the state before them all.
pub type Writer = Option<usize>;

pub struct Observation {
    pub key: usize,
    /// Any of these may have written the newest value that it returned.
    pub writers: Vec<Writer>,
    /// The writers of a list's other elements.
    pub also_saw: Vec<usize>,
}

#[derive(Default)]
pub struct Member {
    pub reads: Vec<Observation>,
    pub writes: Vec<usize>,
    /// Those that must have committed before it began.
    pub follows: Vec<usize>,
    /// Of those, the ones in its session.
    pub session: Vec<usize>,
}

impl<'a> Verifier<'a> {
    pub(super) fn closed(&self, witness: &[u64], level: Level) -> Vec<Member> {
        let named = witness
            .iter()
            .filter_map(|id| self.excerpt.witnesses.get(id).copied());
        let ops = Vec::from_iter(named.filter(|op| op.outcome != Outcome::Fail));
        let mut members = Vec::from_iter(ops.iter().map(|_| Member::default()));
        let mut keys = FxHashMap::<Key<'a>, usize>::default();
        for (own, op) in ops
            .iter()
            .enumerate()
            .take_while(|_| !self.budget.is_expired())
        {
            for (other, earlier) in ops.iter().enumerate() {
                let in_session = level.order >= Order::Process && self.in_session(earlier, op);
                members[own].session.extend(in_session.then_some(other));
                members[own]
                    .follows
                    .extend(self.ordered(level, earlier, op).then_some(other));
            }
            for step in steps(op).filter(|step| !step.reads || op.is_ok()) {
                let next = keys.len();
                let key = *keys.entry(step.key).or_insert(next);
                if !step.reads {
                    members[own].writes.push(key);
                } else if self.lists {
                    self.observe_list(step, key, own, &ops, &mut members);
                } else if !members[own].writes.contains(&key) {
                    let writers = self.possible_writers(step, level, &ops);
                    members[own]
                        .reads
                        .extend(writers.map(|writers| Observation {
                            key,
                            writers,
                            also_saw: Vec::new(),
                        }));
                }
            }
        }
        members
    }

    fn ordered(&self, level: Level, first: &Operation, second: &Operation) -> bool {
        (level.order >= Order::Process && self.in_session(first, second))
            || (level.order == Order::Realtime && first.precedes(second))
    }

    /// `None` if one of them is no member.
    fn possible_writers(
        &self,
        read: Access<'a>,
        level: Level,
        ops: &[&'a Operation],
    ) -> Option<Vec<Writer>> {
        // From read atomic up, a read sees what the level's order puts before it.
        let hides = |write: Access<'a>, op: &&Operation| {
            level.base >= Base::Atomic
                && wrote(op, read.key)
                && self.ordered(level, write.op, op)
                && self.ordered(level, op, read.op)
        };
        let mut writers = Vec::from_iter(read.value.is_null().then_some(None));
        for write in self.lasting_writes(read) {
            let is_too_late = self.ordered(level, read.op, write.op);
            match ops.iter().position(|op| op.op_id == write.op.op_id) {
                Some(member) => writers.push(Some(member)),
                None if is_too_late || ops.iter().any(|op| hides(write, op)) => {}
                None => return None,
            }
        }
        Some(writers)
    }

    /// The members' elements of a list are in the order of their commits, and the members that it
    /// lacks came after those.
    fn observe_list(
        &self,
        read: Access<'a>,
        key: usize,
        own: usize,
        ops: &[&'a Operation],
        members: &mut [Member],
    ) {
        let mut appenders = FxHashMap::<&Value, u64>::default();
        for write in self.on_key(read).filter(|step| !step.reads) {
            if appenders.insert(write.value, write.op.op_id).is_some() {
                return;
            }
        }
        let member = |element| {
            ops.iter()
                .position(|op| Some(&op.op_id) == appenders.get(element))
        };
        let mut held = Vec::from_iter(self.held(read).iter().filter_map(member));
        held.dedup();
        held.windows(2)
            .for_each(|pair| members[pair[1]].follows.push(pair[0]));
        for other in (0..ops.len()).filter(|it| wrote(ops[*it], read.key) && !held.contains(it)) {
            members[other].follows.extend(held.last());
        }
        held.pop_if(|last| *last == own);
        members[own].reads.push(Observation {
            key,
            writers: vec![held.pop()],
            also_saw: held,
        });
    }
}

fn wrote(op: &Operation, key: Key<'_>) -> bool {
    steps(op).any(|step| !step.reads && step.key == key)
}
