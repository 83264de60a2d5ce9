//! One key's operations, as calls on numbered values.

use refute_history::{Model, NEVER, Nanos, OpType, Operation, Outcome, Value};
use rustc_hash::FxHashMap;

use crate::{Malformed, Subject};

pub type ValueId = u32;

/// Stands for every value that no call looks for.
pub const UNSEEN: ValueId = 0;

pub static NO_VALUE: Value = Value::Null;
static NO_TEXT: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| "".into());
static FREE: Value = Value::Bool(false);
static HELD: Value = Value::Bool(true);

/// A lock is a register that is swapped between free and held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Found `old`.
    Read,
    /// Found something other than `old`.
    Mismatch,
    /// Left `new`.
    Write,
    /// Found `old` and left `new`.
    Swap,
    /// Added the text `new`.
    Append,
    /// Made the request `old` of a user's model.
    Step,
    /// The same, for a request that changes no state.
    Look,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub begin: Nanos,
    pub end: Nanos,
    pub old: ValueId,
    pub new: ValueId,
    /// Its position in the history.
    pub op: u32,
    pub action: Action,
    /// It may take effect between its times, or not at all.
    pub optional: bool,
}

impl Call {
    pub fn mutates(&self) -> bool {
        !matches!(self.action, Action::Read | Action::Mismatch | Action::Look)
    }

    pub fn needs_old(&self) -> bool {
        matches!(self.action, Action::Read | Action::Swap)
    }

    pub fn sets_new(&self) -> bool {
        matches!(self.action, Action::Write | Action::Swap)
    }

    /// Whether it may take effect at any later time, or never.
    pub fn lingers(&self) -> bool {
        self.optional && self.end == NEVER
    }
}

#[derive(Clone)]
pub struct Object<'a> {
    pub subject: Subject<'a>,
    /// In the order in which they begin.
    pub calls: Vec<Call>,
    pub values: Vec<&'a Value>,
    /// What it may hold before the first call.
    pub starts: Vec<ValueId>,
    /// Appends before the first call may have left any text.
    pub starts_anywhere: bool,
}

/// The positions of each object's operations, in the order of their first appearance.
pub fn group(ops: &[Operation]) -> Vec<Vec<u32>> {
    let mut numbers = FxHashMap::default();
    let mut groups: Vec<Vec<u32>> = Vec::new();
    let mut latest = None;
    for (position, op) in (0..).zip(ops) {
        let name = (op.tenant(), &op.key);
        let number = match latest {
            Some((same, number)) if same == name => number,
            _ => *numbers.entry(name).or_insert(groups.len()),
        };
        latest = Some((name, number));
        if number == groups.len() {
            groups.push(Vec::new());
        }
        groups[number].push(position);
    }
    groups
}

/// Gives equal values one number.
struct Numbering<'a> {
    values: Vec<&'a Value>,
    small: [ValueId; 32],
    others: FxHashMap<&'a Value, ValueId>,
}

impl<'a> Numbering<'a> {
    #[inline]
    fn number(&mut self, value: &'a Value) -> ValueId {
        let id = match *value {
            Value::Int(small @ 0..32) => &mut self.small[small as usize],
            _ => self.others.entry(value).or_insert(UNSEEN),
        };
        if *id == UNSEEN {
            *id = self.values.len() as ValueId;
            self.values.push(value);
        }
        *id
    }
}

impl<'a> Object<'a> {
    pub fn new(
        subject: Subject<'a>,
        positions: &[u32],
        initial: &'a Value,
    ) -> Result<Object<'a>, Malformed> {
        let mut numbering = Numbering {
            values: vec![&NO_VALUE],
            small: [UNSEEN; 32],
            others: FxHashMap::default(),
        };
        let start = numbering.number(if subject.model == Model::Lock {
            &FREE
        } else {
            initial
        });
        let calls = calls(subject.ops, positions, |op| {
            let mut number = |value: Option<_>| value.map_or(UNSEEN, |it| numbering.number(it));
            let meaning = meaning(subject.model, op)?;
            Ok(meaning.map(|(action, old, new)| (action, number(old), number(new))))
        })?;
        Ok(Object {
            subject,
            calls,
            values: numbering.values,
            starts: vec![start],
            starts_anywhere: false,
        })
    }

    pub fn op(&self, call: &Call) -> &'a Operation {
        &self.subject.ops[call.op as usize]
    }

    pub fn has_appends(&self) -> bool {
        self.calls.iter().any(|call| call.action == Action::Append)
    }

    pub fn text(&self, value: ValueId) -> &'a [u8] {
        self.values[value as usize]
            .as_text()
            .unwrap_or_default()
            .as_bytes()
    }
}

/// The calls, in the order in which they begin. `meaning` gives each its action, `old` and `new`.
#[inline]
pub fn calls<'a>(
    ops: &'a [Operation],
    positions: &[u32],
    mut meaning: impl FnMut(&'a Operation) -> Result<Option<(Action, ValueId, ValueId)>, Malformed>,
) -> Result<Vec<Call>, Malformed> {
    let mut calls: Vec<Call> = Vec::with_capacity(positions.len());
    let mut requests = FxHashMap::default();
    for &position in positions {
        let op = &ops[position as usize];
        let Some((action, old, new)) = meaning(op)? else {
            continue;
        };
        let call = Call {
            begin: op.earliest(),
            end: op.latest().max(op.earliest()),
            old,
            new,
            op: position,
            action,
            optional: op.outcome == Outcome::Unknown,
        };
        let request = op.idempotency_key();
        let request = request.filter(|_| !matches!(action, Action::Read | Action::Look));
        let request = request.map(|key| (key, op.op_type, &op.input));
        match request.map(|request| *requests.entry(request).or_insert(calls.len())) {
            Some(first) if first < calls.len() => calls[first] = as_one(calls[first], call),
            _ => calls.push(call),
        }
    }
    if !calls.is_sorted_by_key(|call| call.begin) {
        calls.sort_by_key(|call| call.begin);
    }
    Ok(calls)
}

/// Repeats of a request take effect once, between the first attempt and the first success.
fn as_one(first: Call, second: Call) -> Call {
    let rank = |call: &Call| (!call.mutates(), call.optional, call.end, call.op);
    Call {
        begin: first.begin.min(second.begin),
        ..std::cmp::min_by_key(first, second, rank)
    }
}

type Meaning<'a> = (Action, Option<&'a Value>, Option<&'a Value>);

/// What the operation did or found, unless it says nothing about the object.
#[inline]
fn meaning(model: Model, op: &Operation) -> Result<Option<Meaning<'_>>, Malformed> {
    let malformed = |cause: String| Malformed {
        op_id: op.op_id,
        cause,
    };
    let text = |value: &'_ Value| match value {
        Value::Text(_) => Ok(()),
        _ => Err(malformed(format!(
            "the value of `{}` must be a string, not {}",
            op.op_type,
            crate::wording::value(value)
        ))),
    };
    if op.outcome == Outcome::Fail && !op.is_mismatch() {
        return Ok(None);
    }
    Ok(Some(match (model, op.op_type) {
        // Taken for a success, a refusal would be reported as the system's violation.
        (_, OpType::Cas | OpType::Acquire | OpType::Release)
            if op.is_ok() && matches!(op.output, Value::Bool(false)) =>
        {
            return Err(malformed(format!(
                "this `{}` is `ok`, but returned false; a refused one has the outcome `fail`",
                op.op_type
            )));
        }
        (Model::Register, OpType::Read) | (Model::Kv, OpType::Get) if !op.is_ok() => {
            return Ok(None);
        }
        (Model::Register, OpType::Read) => (Action::Read, Some(&op.output), None),
        (Model::Register, OpType::Write) => (Action::Write, None, Some(&op.input)),
        (Model::Register, OpType::Cas) => match op.input.as_list() {
            Some([old, _]) if op.is_mismatch() => (Action::Mismatch, Some(old), None),
            Some([old, new]) => (Action::Swap, Some(old), Some(new)),
            _ => {
                let found = crate::wording::value(&op.input);
                return Err(malformed(format!("`cas` takes [old, new], not {found}")));
            }
        },
        (Model::Kv, OpType::Get) if op.output.is_null() => (Action::Read, Some(&*NO_TEXT), None),
        (Model::Kv, OpType::Get) => {
            text(&op.output).map(|()| (Action::Read, Some(&op.output), None))?
        }
        (Model::Kv, OpType::Put) => {
            text(&op.input).map(|()| (Action::Write, None, Some(&op.input)))?
        }
        (Model::Kv, OpType::Append) => {
            text(&op.input).map(|()| (Action::Append, None, Some(&op.input)))?
        }
        // It would pass for no token, and its order would go unchecked.
        (Model::Lock, OpType::Acquire)
            if op.is_ok()
                && op
                    .output
                    .as_text()
                    .is_some_and(|token| token.parse::<i128>().is_ok()) =>
        {
            let found = crate::wording::value(&op.output);
            return Err(malformed(format!(
                "a token must be an integer, not the string {found}"
            )));
        }
        (Model::Lock, OpType::Acquire) => (Action::Swap, Some(&FREE), Some(&HELD)),
        (Model::Lock, OpType::Release) => (Action::Swap, Some(&HELD), Some(&FREE)),
        (_, foreign) => {
            return Err(malformed(format!(
                "`{foreign}` is not an operation of the {model} model"
            )));
        }
    }))
}
