//! The steps of transactions in a few flat arrays.
//!
//! As [`Value`]s they take six times the memory, and are scattered over the heap.

mod steps;
mod symbols;

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::{Model, Operation, Value};
pub use steps::TransactionError;
use steps::{both_sides, parse_step};
pub use symbols::Symbol;
use symbols::Symbols;

/// Keeps every position and symbol well within 31 bits.
const MAX_ITEMS: usize = 2_000_000_000;

/// Keys that are integers below this are numbered without hashing, by a table of at most 16 MB.
const SMALL_KEYS: u32 = 1 << 22;

#[derive(Clone, Copy, Debug, Default)]
pub struct PackedStep {
    /// Keys are numbered as they first appear.
    pub key: u32,
    pub is_read: bool,
    /// For a list that was read, it only tells [`Packed::elements`] where to look.
    pub value: Symbol,
}

/// A tenant, an independent object, and a key in that.
type FullKey = (Symbol, Symbol, Symbol);

#[derive(Clone, Debug)]
pub struct Packed {
    holds_lists: bool,
    /// By the operation's position in the history.
    spans: Vec<Range<u32>>,
    steps: Vec<PackedStep>,
    /// Each list that was read, after its length. The first stands for null.
    lists: Vec<Symbol>,
    symbols: Symbols,
    keys: Vec<Symbol>,
    numbers: FxHashMap<FullKey, u32>,
    /// By symbol, a key's number plus one.
    small_numbers: Vec<u32>,
}

impl Packed {
    pub fn new(model: Model) -> Packed {
        Packed {
            holds_lists: model == Model::ListAppend,
            spans: Vec::new(),
            steps: Vec::new(),
            lists: vec![Symbol(0)],
            symbols: Symbols::default(),
            keys: Vec::new(),
            numbers: FxHashMap::default(),
            small_numbers: Vec::new(),
        }
    }

    /// Adds the steps of the operation at a position. Positions may come in any order.
    pub fn add(&mut self, position: usize, op: &Operation) -> Result<(), TransactionError> {
        let (asked, answered) = both_sides(op)?;
        let tenant = self.symbols.intern(&op.tenant().into());
        let object = self.symbols.intern(&op.key);
        let first = self.steps.len();
        for (place, (asked, answered)) in (1..).zip(asked.iter().zip(answered)) {
            let (is_read, key, value) = parse_step(self.holds_lists, asked, answered)
                .map_err(|cause| TransactionError::Step(place, cause))?;
            let key = (tenant, object, self.symbols.intern(key));
            self.push(key, is_read, value)?;
        }
        self.close(position, first);
        Ok(())
    }

    pub(crate) fn intern(&mut self, value: &Value) -> Symbol {
        self.symbols.intern(value)
    }

    /// A step of a history that has no tenants and one object.
    #[inline]
    pub(crate) fn step(&mut self, is_read: bool, key: Symbol, value: Symbol) -> PackedStep {
        PackedStep {
            key: self.number((Symbol::NULL, Symbol::NULL, key)),
            is_read,
            value,
        }
    }

    pub(crate) fn add_steps(
        &mut self,
        position: usize,
        steps: &[PackedStep],
    ) -> Result<(), TransactionError> {
        self.make_room(2 * steps.len())?;
        self.steps.extend_from_slice(steps);
        self.close(position, self.steps.len() - steps.len());
        Ok(())
    }

    /// A step may bring two new symbols, and an element one.
    fn make_room(&self, symbols: usize) -> Result<(), TransactionError> {
        let needed = 2 * (self.steps.len() + self.spans.len()) + self.lists.len() + symbols;
        (needed < MAX_ITEMS)
            .then_some(())
            .ok_or(TransactionError::TooLong)
    }

    #[inline]
    fn push(&mut self, key: FullKey, is_read: bool, value: &Value) -> Result<(), TransactionError> {
        let list = value.as_list().filter(|_| is_read && self.holds_lists);
        self.make_room(list.map_or(0, <[_]>::len))?;
        let value = match list {
            Some(elements) => {
                let start = Symbol(self.lists.len() as u32);
                self.lists.push(Symbol(elements.len() as u32));
                let symbols = elements.iter().map(|element| self.symbols.intern(element));
                self.lists.extend(symbols);
                start
            }
            None => self.symbols.intern(value),
        };
        let key = self.number(key);
        self.steps.push(PackedStep {
            key,
            is_read,
            value,
        });
        Ok(())
    }

    fn close(&mut self, position: usize, first: usize) {
        if self.spans.len() <= position {
            self.spans.resize(position + 1, 0..0);
        }
        self.spans[position] = first as u32..self.steps.len() as u32;
    }

    #[inline]
    fn number(&mut self, key: FullKey) -> u32 {
        let known = match key {
            (Symbol::NULL, Symbol::NULL, Symbol(small @ ..SMALL_KEYS)) => {
                if self.small_numbers.len() <= small as usize {
                    self.small_numbers.resize(small as usize + 1, 0);
                }
                &mut self.small_numbers[small as usize]
            }
            _ => self.numbers.entry(key).or_default(),
        };
        if *known == 0 {
            self.keys.push(key.2);
            *known = self.keys.len() as u32;
        }
        *known - 1
    }

    pub fn holds_lists(&self) -> bool {
        self.holds_lists
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    pub fn key(&self, key: u32) -> Value {
        self.symbols.value(self.keys[key as usize])
    }

    /// Every step, with those of one transaction together and in order.
    pub fn steps(&self) -> &[PackedStep] {
        &self.steps
    }

    /// Where in [`Packed::steps`] those of the operation at a position are.
    pub fn span(&self, position: u32) -> Range<u32> {
        self.spans[position as usize].clone()
    }

    pub fn steps_of(&self, position: u32) -> &[PackedStep] {
        let span = self.span(position);
        &self.steps[span.start as usize..span.end as usize]
    }

    /// What a read of a list returned. For any other step it is empty.
    #[inline]
    pub fn elements(&self, step: PackedStep) -> &[Symbol] {
        if !(step.is_read && self.holds_lists) {
            return &[];
        }
        let start = step.value.0 as usize;
        &self.lists[start + 1..][..self.lists[start].0 as usize]
    }

    pub fn value_of(&self, symbol: Symbol) -> Value {
        self.symbols.value(symbol)
    }

    /// What a step read or wrote.
    pub fn value(&self, step: PackedStep) -> Value {
        match step.is_read && self.holds_lists && !step.value.is_null() {
            true => Value::list(self.elements(step).iter().map(|it| self.value_of(*it))),
            false => self.value_of(step.value),
        }
    }

    /// Gives an operation its steps again: as its output if it is `ok`, and else as its input.
    pub fn unpack(&self, position: u32, op: &mut Operation) {
        let steps = Value::list(self.steps_of(position).iter().map(|step| {
            let function = match (step.is_read, self.holds_lists) {
                (true, _) => "r",
                (false, true) => "append",
                (false, false) => "w",
            };
            Value::list([function.into(), self.key(step.key), self.value(*step)])
        }));
        match op.is_ok() {
            true => op.output = steps,
            false => op.input = steps,
        }
    }
}
