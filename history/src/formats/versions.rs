//! Registers that hold `[version value]`, as in Jepsen's test of etcd.
//!
//! A `cas` there is `[version [old new]]`. It names the version that it made, not the one it found.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::{OpType, Operation, Outcome, Value};

/// Whether the acknowledgement put a version before the value.
pub fn is_added(asked: &Value, answer: &Value) -> bool {
    matches!(
        (asked.as_list(), answer.as_list()),
        (Some([Value::Null, _]), Some([Value::Int(_), _]))
    )
}

/// Rewrites each such `cas` as `[[nil old] [version new]]`, and returns their positions.
pub fn spell_out_swaps(ops: &mut [Operation]) -> Vec<usize> {
    let mut positions = Vec::new();
    for (position, op) in ops.iter_mut().enumerate() {
        if op.op_type == OpType::Cas
            && let Some([version, swap]) = op.input.as_list()
            && let Some([old, new]) = swap.as_list()
            // `[nil [nil 3]]` and `[nil [1 3]]` may also be a swap that creates the key.
            && (version.as_int().is_some() || version.is_null() && !op.is_ok() && !old.is_null())
        {
            op.input = Value::list([pair(Value::Null, old), pair(version.clone(), new)]);
            positions.push(position);
        }
    }
    positions
}

/// Versions rise, so a swap found the greatest one below its own. If that one has another value,
/// a write of unknown outcome must have come between.
pub fn fill_in_found(ops: &mut [Operation], swaps: &[usize]) {
    if swaps.is_empty() {
        return;
    }
    let mut known: FxHashMap<Value, BTreeMap<i64, Value>> = FxHashMap::default();
    for op in ops.iter().filter(|op| op.outcome != Outcome::Fail) {
        let held = match (op.op_type, op.input.as_list()) {
            (OpType::Cas, Some([_, new])) => new,
            (OpType::Read, _) => &op.output,
            _ => &op.input,
        };
        if let Some([Value::Int(version), value]) = held.as_list() {
            let versions = known.entry(op.key.clone()).or_default();
            versions.insert(*version, value.clone());
        }
    }
    for &position in swaps {
        let op = &mut ops[position];
        if let Value::List(swap) = &mut op.input
            && let (Some([_, old]), Some([Value::Int(made), _])) =
                (swap[0].as_list(), swap[1].as_list())
        {
            let before = known
                .get(&op.key)
                .and_then(|it| it.range(..made).next_back());
            swap[0] = match before {
                Some((version, value)) if value == old => pair(Value::Int(*version), old),
                None if old.is_null() => Value::Null,
                _ => pair(Value::Int(made.saturating_sub(1)), old),
            };
        }
    }
}

fn pair(version: Value, value: &Value) -> Value {
    Value::list([version, value.clone()])
}
