//! Sets a round's reads of an earlier round's keys after that round's own history.

use std::collections::HashSet;

use refute_history::{NEVER, Nanos, Operation, Value};

/// Between the earlier round's last operation and this round's load, whatever the real gap was.
const GAP_NS: Nanos = 1_000_000_000;

/// Takes the rereads out of `ops`, and gives them after all of `earlier`, or nothing if there are none.
pub fn split_reread(ops: &mut Vec<Operation>, earlier: &[Operation]) -> Option<Vec<Operation>> {
    let own: HashSet<Value> = ops
        .iter()
        .filter(|op| !op.is_final)
        .flat_map(keys)
        .cloned()
        .collect();
    let old: HashSet<&Value> = earlier
        .iter()
        .flat_map(keys)
        .filter(|k| !own.contains(k))
        .collect();
    let is_reread = |op: &mut Operation| op.is_final && keys(op).any(|key| old.contains(key));
    let rereads: Vec<Operation> = ops.extract_if(.., is_reread).collect();
    let first_op_id = rereads.iter().map(|op| op.op_id).max()? + 1;
    let first_process = rereads.iter().map(|op| op.process_id).max()? + 1;
    let times = earlier.iter().flat_map(|op| [op.invoke_ts, op.complete_ts]);
    let shift = times
        .filter(|ts| *ts != NEVER)
        .max()?
        .saturating_add(GAP_NS);
    let moved = earlier.iter().map(|op| Operation {
        op_id: op.op_id + first_op_id,
        process_id: op.process_id + first_process,
        invoke_ts: op.invoke_ts - shift,
        complete_ts: match op.complete_ts {
            NEVER => NEVER,
            ts => ts - shift,
        },
        // An unknown write may have taken effect since, so the two rounds' reads need not agree.
        is_final: false,
        ..op.clone()
    });
    Some(moved.chain(rereads).collect())
}

fn keys(op: &Operation) -> impl Iterator<Item = &Value> {
    op.accesses().map(|access| access.key)
}
