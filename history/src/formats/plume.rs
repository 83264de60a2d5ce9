//! The text formats of Plume, PolySI and AWDIT: one step of a transaction on registers a line.
//!
//! Plume's lines are `w(key,value,session,transaction)`. AWDIT's tests have `w key value`, with
//! `---` between transactions and `===` between sessions. Neither has times.

use std::io::Read;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::Cutter;
use super::error::Limit;
use super::scan::{excerpt, number};
use super::{History, ReadError, ReadOptions};
use crate::packed::{Packed, PackedStep, Symbol, TransactionError};
use crate::{Model, Nanos, OpType, Operation, Outcome, Timeline, Value};

/// Times are lines, which give the order within a session. With this clock error they give no other.
const ANY_LINE: Nanos = u32::MAX as Nanos;

/// The transaction that Plume gives to every step that was rolled back.
const ABORTED: i64 = -1;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Plume,
    Awdit,
}

#[derive(Debug, thiserror::Error)]
enum LineError {
    #[error("this is a history of `rw-register`, in the format of Plume or AWDIT")]
    OtherModel,
    #[error(
        "expected `r(key,value,session,transaction)` or `w(…)` with whole numbers, but found `{0}`"
    )]
    NotPlume(String),
    #[error("expected `r key value`, `w key value`, `---` or `===`, but found `{0}`")]
    NotAwdit(String),
    #[error("transaction {id} is in session {session}, but it began in session {first}")]
    TwoSessions { id: u64, session: u64, first: u64 },
    #[error(transparent)]
    Limit(#[from] Limit),
    #[error(transparent)]
    Transaction(#[from] TransactionError),
}

impl Dialect {
    pub fn of(start: &[u8]) -> Option<Dialect> {
        match start.trim_ascii_start() {
            [b'r' | b'w', b'(', ..] => Some(Dialect::Plume),
            [b'r' | b'w', b' ' | b'\t', digit, ..] if digit.is_ascii_digit() => {
                Some(Dialect::Awdit)
            }
            _ => None,
        }
    }
}

struct Reader {
    dialect: Dialect,
    history: History,
    packed: Packed,
    line: u32,
    /// The session and the transaction of the steps at hand, and their first and last lines.
    current: (i64, i64),
    lines: (u32, u32),
    steps: Vec<PackedStep>,
    /// The position of each transaction. It is filled only once their numbers have stopped rising.
    positions: FxHashMap<u64, usize>,
    greatest_id: Option<u64>,
    sessions: FxHashSet<i64>,
    /// By position, the steps that came after a line of another transaction.
    later_steps: FxHashMap<usize, Vec<PackedStep>>,
}

impl History {
    /// Whether it is from a format that orders only the transactions of each session.
    #[doc(hidden)]
    pub fn has_only_sessions(&self) -> bool {
        self.timeline == Timeline::Lines && !self.has_events
    }
}

/// The history is packed.
pub fn read(
    text: impl Read,
    dialect: Dialect,
    options: &ReadOptions,
) -> Result<History, ReadError> {
    if options
        .model
        .is_some_and(|model| model != Model::RwRegister)
    {
        return Err(ReadError::at(1, LineError::OtherModel));
    }
    let mut reader = Reader {
        dialect,
        history: History::default(),
        packed: Packed::new(Model::RwRegister),
        line: 0,
        current: (0, 0),
        lines: (0, 0),
        steps: Vec::new(),
        positions: FxHashMap::default(),
        greatest_id: None,
        sessions: FxHashSet::default(),
        later_steps: FxHashMap::default(),
    };
    let mut cutter = Cutter::new(text);
    loop {
        let block = cutter.next()?;
        let mut rest = &block.bytes[..];
        while !rest.is_empty() {
            let taken = reader.take_line(&mut rest);
            taken.map_err(|cause| ReadError::at(reader.line, cause))?;
        }
        if block.is_last {
            let line = reader.line;
            return reader.finish().map_err(|cause| ReadError::at(line, cause));
        }
    }
}

/// Takes the blanks, and then the byte if it comes next.
#[inline]
fn take(rest: &mut &[u8], byte: u8) -> Option<()> {
    if rest.first() != Some(&byte) {
        skip_blanks(rest);
    }
    *rest = rest.strip_prefix(&[byte])?;
    Some(())
}

#[inline]
fn skip_blanks(rest: &mut &[u8]) {
    while let [b' ' | b'\t' | b'\r', after @ ..] = rest {
        *rest = after;
    }
}

/// Takes a natural number of up to 18 digits, as nearly all are.
#[inline(always)]
fn take_short(rest: &mut &[u8]) -> Option<i64> {
    let (mut number, mut digits) = (0i64, 0);
    while let Some(digit @ b'0'..=b'9') = rest.get(digits) {
        number = number
            .wrapping_mul(10)
            .wrapping_add(i64::from(digit - b'0'));
        digits += 1;
    }
    (1..19).contains(&digits).then(|| {
        *rest = &rest[digits..];
        number
    })
}

#[cold]
fn take_any(rest: &mut &[u8]) -> Option<Value> {
    skip_blanks(rest);
    let digits = rest
        .iter()
        .take_while(|byte| byte.is_ascii_digit() || **byte == b'-');
    number(rest.split_off(..digits.count())?)
}

#[inline(always)]
fn take_integer(rest: &mut &[u8]) -> Option<i64> {
    take_short(rest).or_else(|| take_any(rest)?.as_int())
}

#[inline(always)]
fn take_symbol(rest: &mut &[u8], packed: &mut Packed) -> Option<Symbol> {
    match take_short(rest) {
        Some(number) => Symbol::small(number).or_else(|| Some(packed.intern(&number.into()))),
        None => Some(packed.intern(&take_any(rest)?)),
    }
}

#[inline]
fn take_function(rest: &mut &[u8]) -> Option<bool> {
    let function = rest
        .split_off_first()
        .filter(|it| matches!(it, b'r' | b'w'))?;
    Some(*function == b'r')
}

#[inline]
fn take_end(rest: &mut &[u8]) -> Option<()> {
    take(rest, b'\n').or(rest.is_empty().then_some(()))
}

/// The step, with its session and its transaction.
#[inline]
fn plume_line(rest: &mut &[u8], packed: &mut Packed) -> Option<(PackedStep, (i64, i64))> {
    let is_read = take_function(rest)?;
    let key = take(rest, b'(').and_then(|()| take_symbol(rest, packed))?;
    let value = take(rest, b',').and_then(|()| take_symbol(rest, packed))?;
    let session = take(rest, b',').and_then(|()| take_integer(rest))?;
    let txn = take(rest, b',').and_then(|()| take_integer(rest))?;
    take(rest, b')').and_then(|()| take_end(rest))?;
    // Every key begins as zero there, and as null here.
    let value = if Some(value) == Symbol::small(0) {
        Symbol::NULL
    } else {
        value
    };
    (txn >= ABORTED && session >= 0).then(|| (packed.step(is_read, key, value), (session, txn)))
}

fn awdit_line(rest: &mut &[u8], packed: &mut Packed) -> Option<PackedStep> {
    let (is_read, key) = (take_function(rest)?, take_symbol(rest, packed)?);
    let value = take_symbol(rest, packed)?;
    take_end(rest).map(|()| packed.step(is_read, key, value))
}

impl Reader {
    #[inline]
    fn take_line(&mut self, rest: &mut &[u8]) -> Result<(), LineError> {
        self.line = self.line.checked_add(1).ok_or(Limit::Lines)?;
        if !matches!(rest[0], b'r' | b'w') && take_end(rest).is_some() {
            return Ok(());
        }
        let line = *rest;
        let step = match (self.dialect, line[0]) {
            (Dialect::Plume, _) => {
                let (step, of) = plume_line(rest, &mut self.packed)
                    .ok_or_else(|| LineError::NotPlume(excerpt(line)))?;
                if of != self.current {
                    self.end_transaction()?;
                    self.current = of;
                }
                step
            }
            (Dialect::Awdit, rule @ (b'-' | b'=')) => {
                while take(rest, rule).is_some() {}
                take_end(rest).ok_or_else(|| LineError::NotAwdit(excerpt(line)))?;
                self.end_transaction()?;
                self.current = (self.current.0 + i64::from(rule == b'='), self.current.1 + 1);
                return Ok(());
            }
            (Dialect::Awdit, _) => awdit_line(rest, &mut self.packed)
                .ok_or_else(|| LineError::NotAwdit(excerpt(line)))?,
        };
        self.lines = (
            if self.steps.is_empty() {
                self.line
            } else {
                self.lines.0
            },
            self.line,
        );
        self.steps.push(step);
        Ok(())
    }

    fn position_of(&mut self, id: u64) -> Option<usize> {
        let ops = &self.history.ops;
        if self.positions.is_empty() {
            if self.greatest_id < Some(id) {
                return None;
            }
            let committed = ops.iter().enumerate().filter(|(_, op)| op.is_ok());
            self.positions = committed
                .map(|(position, op)| (op.op_id, position))
                .collect();
        }
        Some(*self.positions.entry(id).or_insert(ops.len())).filter(|it| *it < ops.len())
    }

    fn end_transaction(&mut self) -> Result<(), LineError> {
        if self.steps.is_empty() {
            return Ok(());
        }
        // Some tools write the initial state out, as a session that begins by setting keys to zero.
        let is_first = self.current.1 != ABORTED && self.sessions.insert(self.current.0);
        if is_first
            && self
                .steps
                .iter()
                .all(|step| !step.is_read && step.value.is_null())
        {
            self.history.set_aside += 1;
            self.steps.clear();
            return Ok(());
        }
        let (session, id) = (self.current.0 as u64, u64::try_from(self.current.1).ok());
        if let Some(position) = id.and_then(|id| self.position_of(id)) {
            let Operation {
                op_id: id,
                process_id: first,
                ..
            } = self.history.ops[position];
            if first != session {
                self.line = self.lines.0;
                return Err(LineError::TwoSessions { id, session, first });
            }
            self.later_steps
                .entry(position)
                .or_default()
                .append(&mut self.steps);
            return Ok(());
        }
        self.greatest_id = self.greatest_id.max(id);
        self.packed.add_steps(self.history.ops.len(), &self.steps)?;
        self.steps.clear();
        self.history.lines.push(self.lines.0);
        self.history.ops.push(Operation {
            outcome: id.map_or(Outcome::Fail, |_| Outcome::Ok),
            complete_ts: self.lines.1.into(),
            clock_error: ANY_LINE,
            ..Operation::invoked(
                id.unwrap_or_default(),
                session,
                OpType::Txn,
                self.lines.0.into(),
            )
        });
        Ok(())
    }

    fn finish(mut self) -> Result<History, LineError> {
        self.end_transaction()?;
        for (position, later) in self.later_steps {
            let steps = [self.packed.steps_of(position as u32), &later].concat();
            self.packed.add_steps(position, &steps)?;
        }
        let aborted = self.history.ops.iter_mut().filter(|op| !op.is_ok());
        let unused = self.greatest_id.map_or(0, |id| id + 1)..;
        aborted.zip(unused).for_each(|(op, id)| op.op_id = id);
        (self.history.timeline, self.history.packed) = (Timeline::Lines, Some(self.packed));
        Ok(self.history)
    }
}
