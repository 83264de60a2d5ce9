//! Writes whose value the system completes, such as `[nil 3]` that is acknowledged as `[7 3]`.

use std::collections::VecDeque;
use std::mem::discriminant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::versions;
use crate::{Nanos, OpType, Operation, Outcome, Value};

/// Each way of leaving parts out costs a pass over the values. Real histories have one or two.
const MAX_SHAPES: usize = 8;

#[derive(Default)]
pub struct Completions {
    /// The positions of writes that were invoked with a part left out.
    partial: Vec<usize>,
    /// Whether an acknowledgement has filled in a part, and whether one has left it `nil`.
    are_filled: bool,
    are_kept: bool,
    /// Whether an acknowledgement has added a version, and whether one has given another value.
    are_versioned: bool,
    are_replaced: bool,
    /// Maps that acknowledged a write, by `op_id`. Each is its value or only the server's reply.
    replies: FxHashMap<u64, Value>,
}

impl Completions {
    #[inline]
    pub fn invoke(&mut self, op: &Operation, position: usize) {
        if op.input.as_int().is_none() && written(op).is_some_and(has_hole) {
            self.partial.push(position);
        }
    }

    /// Takes the value of an acknowledgement that differs from its invocation's, as Knossos does.
    #[cold]
    pub fn complete(&mut self, op: &mut Operation, answer: Value) {
        let fills = masked(&answer, &op.input) == op.input;
        // Some clients answer with `true`, "OK" or the server's whole reply.
        let is_receipt = discriminant(&answer) != discriminant(&op.input)
            || (answer.as_text()).is_some_and(|text| text.eq_ignore_ascii_case("ok"));
        let wraps = (answer.as_list()).is_some_and(|items| items.contains(&op.input));
        let replaces = match op.op_type {
            OpType::Write => !is_receipt || wraps,
            OpType::Cas => answer.as_list().is_some_and(|pair| pair.len() == 2),
            _ => false,
        };
        self.are_versioned |= fills && versions::is_added(&op.input, &answer);
        if fills || replaces {
            self.are_filled |= fills;
            self.are_replaced |= !fills;
            op.input = answer;
        } else if op.op_type == OpType::Write && answer.as_map().is_some() {
            self.replies.insert(op.op_id, answer);
        }
    }

    /// Gives each partial write of unknown outcome a value that was seen and that nothing else wrote.
    /// Returns the keys on which another choice might have explained more.
    pub fn finish(mut self, ops: &mut [Operation]) -> Vec<Value> {
        self.take_replies_that_were_read(ops);
        let swaps = match self.are_versioned {
            true => versions::spell_out_swaps(ops),
            false => Vec::new(),
        };
        versions::fill_in_found(ops, &swaps);
        let mut partial = std::mem::take(&mut self.partial);
        let unknown = |position: &usize| ops[*position].outcome == Outcome::Unknown;
        let unknown_swaps = Vec::from_iter(swaps.into_iter().filter(unknown));
        partial.extend(&unknown_swaps);
        partial.sort_unstable();
        partial.dedup();
        let has_kept = |op: &Operation| op.is_ok() && written(op).is_some_and(has_hole);
        self.are_kept = partial.iter().any(|&position| has_kept(&ops[position]));
        if self.are_filled && !self.are_kept {
            // A client that reads a missing key in parts gets `[nil nil]`.
            let reads = ops.iter_mut().filter(|op| op.op_type == OpType::Read);
            (reads.filter(|op| is_blank(&op.output))).for_each(|op| op.output = Value::Null);
        }
        let mut waiting: FxHashMap<(Value, Value), VecDeque<usize>> = FxHashMap::default();
        let mut shapes: Vec<Value> = Vec::new();
        let mut doubtful = FxHashSet::default();
        for position in partial {
            let op = &ops[position];
            let Some(pattern) = written(op).filter(|it| self.is_pattern(op, it)) else {
                continue;
            };
            let is_alike =
                |it: &Value| masked(pattern, it) == *pattern && masked(it, pattern) == *it;
            if !shapes.iter().any(is_alike) {
                if shapes.len() == MAX_SHAPES {
                    doubtful.insert(op.key.clone());
                    continue;
                }
                shapes.push(pattern.clone());
            }
            let queue = waiting.entry((op.key.clone(), pattern.clone()));
            queue.or_default().push_back(position);
        }
        if !waiting.is_empty() {
            doubtful.extend(assign(ops, &shapes, waiting));
        }
        versions::fill_in_found(ops, &unknown_swaps);
        // Nothing says what a reshaped write that timed out wrote, or what such a swap found.
        let unexplained =
            (self.are_replaced || !unknown_swaps.is_empty()).then(|| unexplained(ops));
        doubtful.extend(unexplained.into_iter().flatten());
        doubtful.into_iter().collect()
    }

    fn take_replies_that_were_read(&mut self, ops: &mut [Operation]) {
        if self.replies.is_empty() {
            return;
        }
        let sightings = ops.iter().filter_map(seen);
        let read = FxHashSet::from_iter(sightings.filter(|it| it.as_map().is_some()));
        if !self.replies.values().any(|reply| read.contains(reply)) {
            return;
        }
        self.are_replaced = true;
        for op in ops {
            if let Some(reply) = self.replies.remove(&op.op_id) {
                op.input = reply;
            }
        }
    }

    /// Whether the `nil`s in what an operation writes are parts left out, and not the value itself.
    fn is_pattern(&self, op: &Operation, value: &Value) -> bool {
        op.outcome == Outcome::Unknown && (self.are_filled || !self.are_kept && !value.is_null())
    }
}

/// The earliest write gets the value that was seen first. That is the best choice where each
/// value is written once, as it is where the missing part is a version.
fn assign(
    ops: &mut [Operation],
    shapes: &[Value],
    mut waiting: FxHashMap<(Value, Value), VecDeque<usize>>,
) -> Vec<Value> {
    let mut writes: FxHashMap<(&Value, &Value), u32> = FxHashMap::default();
    let mut sightings: Vec<(Nanos, &Value, &Value)> = Vec::new();
    for op in ops.iter().filter(|op| op.outcome != Outcome::Fail) {
        if let Some(value) = written(op).filter(|value| !has_hole(value)) {
            *writes.entry((&op.key, value)).or_default() += 1;
        }
        sightings.extend(seen(op).map(|value| (op.latest(), &op.key, value)));
    }
    sightings.sort_by_key(|(time, ..)| *time);
    let repeats = writes.iter().filter(|(_, count)| **count > 1);
    let repeating: FxHashSet<&Value> = repeats.map(|((key, _), _)| *key).collect();
    let (mut chosen, mut matched) = (Vec::new(), FxHashSet::default());
    for (time, key, value) in sightings {
        for shape in shapes {
            let pattern = (key.clone(), masked(value, shape));
            let Some(queue) = waiting.get_mut(&pattern) else {
                continue;
            };
            let is_in_time = |position: &mut usize| ops[*position].invoke_ts <= time;
            if !writes.contains_key(&(key, value))
                && let Some(position) = queue.pop_front_if(is_in_time)
            {
                writes.insert((key, value), 1);
                chosen.push((position, value.clone()));
            }
            matched.insert(pattern);
        }
    }
    // Where values repeat, a write that is left over may have written any of them again.
    let left_over = waiting.iter().filter(|(pattern @ (key, value), queue)| {
        !queue.is_empty()
            && matched.contains(pattern)
            && (value.is_null() || repeating.contains(key))
    });
    let mut doubtful: Vec<_> = left_over.map(|((key, _), _)| key.clone()).collect();
    for (position, value) in chosen {
        let op = &mut ops[position];
        match (op.op_type, &mut op.input) {
            (OpType::Cas, Value::List(pair)) => {
                doubtful.extend(has_hole(&pair[0]).then(|| op.key.clone()));
                pair[1] = value;
            }
            (_, input) => *input = value,
        }
    }
    doubtful
}

/// The keys that have both a write of unknown outcome and a value that nothing is known to have written.
fn unexplained(ops: &[Operation]) -> Vec<Value> {
    let possible = || ops.iter().filter(|op| op.outcome != Outcome::Fail);
    let writes = || possible().filter_map(|op| Some((op, written(op)?)));
    let values = FxHashSet::from_iter(writes().map(|(op, value)| (&op.key, value)));
    let unknown = writes().filter(|(op, _)| !op.is_ok());
    let keys = FxHashSet::from_iter(unknown.map(|(op, _)| &op.key));
    let sightings = possible().filter_map(|op| Some((&op.key, seen(op)?)));
    let unwritten = sightings.filter(|it| keys.contains(it.0) && !values.contains(it));
    unwritten.map(|(key, _)| key.clone()).collect()
}

fn written(op: &Operation) -> Option<&Value> {
    match (op.op_type, op.input.as_list()) {
        (OpType::Write, _) => Some(&op.input),
        (OpType::Cas, Some([_, new])) => Some(new),
        _ => None,
    }
}

fn seen(op: &Operation) -> Option<&Value> {
    let value = match (op.op_type, op.input.as_list()) {
        (OpType::Read, _) => &op.output,
        (OpType::Cas, Some([old, _])) => old,
        _ => return None,
    };
    (!has_hole(value)).then_some(value)
}

fn has_hole(value: &Value) -> bool {
    match value {
        Value::List(items) => items.iter().any(has_hole),
        Value::Map(pairs) => pairs.iter().any(|(_, item)| has_hole(item)),
        other => other.is_null(),
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::List(items) => !items.is_empty() && items.iter().all(Value::is_null),
        Value::Map(pairs) => !pairs.is_empty() && pairs.iter().all(|(_, item)| item.is_null()),
        _ => false,
    }
}

/// The value, with `nil` wherever the pattern has one.
fn masked(value: &Value, pattern: &Value) -> Value {
    match (value, pattern) {
        (_, Value::Null) => Value::Null,
        (Value::List(items), Value::List(holes)) if items.len() == holes.len() => {
            Value::list(items.iter().zip(holes).map(|(it, hole)| masked(it, hole)))
        }
        (Value::Map(pairs), Value::Map(holes)) if pairs.len() == holes.len() => {
            let both = pairs.iter().zip(holes);
            Value::map(both.map(|((key, it), (_, hole))| (key.clone(), masked(it, hole))))
        }
        _ => value.clone(),
    }
}
