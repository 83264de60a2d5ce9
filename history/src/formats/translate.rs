//! Turns the operations of a workload of Maelstrom's or Jepsen's into those of its model.

use rustc_hash::FxHashMap;

use super::{History, ReadError, ReadOptions};
use crate::{Model, Nanos, OpType, Operation, Outcome, Timeline, Value, Workload};

/// Half of the time that Maelstrom gives the nodes to recover before its final reads.
const MIN_PAUSE: Nanos = 5_000_000_000;

const KAFKA_OPERATIONS: &[&str] = &[
    "send",
    "poll",
    "txn",
    "assign",
    "subscribe",
    "crash",
    "debug-topic-partitions",
];

impl Workload {
    /// How to read its files. Give what is read to [`Workload::translate`].
    pub fn read_options(self, options: ReadOptions) -> ReadOptions {
        ReadOptions {
            // The model `custom` takes any name, so the readers need not know the workloads'.
            model: Some(
                self.own_operations()
                    .map_or(self.model(), |_| Model::Custom),
            ),
            independent: options.independent || self == Workload::LinKv,
            ..options
        }
    }

    /// Renames operations, reshapes their values, and marks the reads that it takes for final.
    pub fn translate(self, history: &mut History) -> Result<(), ReadError> {
        self.refuse_foreign_operations(history)?;
        match self {
            Workload::Broadcast => {
                history.ops.iter_mut().for_each(as_set_operation);
                mark_last_reads(&mut history.ops);
            }
            Workload::GSet => {
                // Without times, a read that lags would too often be taken for a final one.
                if history
                    .ops
                    .first()
                    .is_some_and(|op| began_at(history, op).is_some())
                {
                    mark_final_phase(history);
                }
                mark_last_reads(&mut history.ops);
            }
            Workload::SetFull => mark_last_reads(&mut history.ops),
            Workload::GCounter | Workload::PnCounter => mark_final_phase(history),
            Workload::Bank => history.ops.iter_mut().for_each(number_accounts),
            Workload::UniqueIds
            | Workload::LinKv
            | Workload::Kafka
            | Workload::TxnListAppend
            | Workload::TxnRwRegister => {}
        }
        Ok(())
    }

    /// The names of its operations, where they are not those of a built-in model.
    fn own_operations(self) -> Option<&'static [&'static str]> {
        match self {
            // `add` is what `refute convert` makes of a broadcast.
            Workload::Broadcast => Some(&["broadcast", "add", "read"]),
            Workload::UniqueIds => Some(&["generate"]),
            Workload::Kafka => Some(KAFKA_OPERATIONS),
            _ => None,
        }
    }

    fn refuse_foreign_operations(self, history: &History) -> Result<(), ReadError> {
        let Some(names) = self.own_operations() else {
            return Ok(());
        };
        let mut ops = history.ops.iter();
        let foreign = ops.find(|op| !names.contains(&op.op_type.name()));
        foreign.map_or(Ok(()), |op| {
            let (name, names) = (op.op_type, names.join(", "));
            Err(ReadError {
                line: history.line_of(op.op_id).unwrap_or_default(),
                cause: format!(
                    "`{name}` is not an operation of the {self} workload, which has {names}"
                ),
            })
        })
    }
}

fn as_set_operation(op: &mut Operation) {
    match op.op_type.name() {
        "read" => (op.op_type, op.input) = (OpType::Read, Value::Null),
        _ => {
            let answer = std::mem::take(&mut op.output);
            op.op_type = OpType::Add;
            if op.input.is_null() {
                op.input = answer;
            }
        }
    }
}

/// Older bank tests read a vector of balances, in the order of the accounts.
fn number_accounts(op: &mut Operation) {
    if let Some(balances) = op.output.as_list() {
        op.output = Value::map((0_i64..).zip(balances.iter().cloned()));
    }
}

/// Jepsen's `set-full` judges each element by the read that began last, even if adds follow it.
fn mark_last_reads(ops: &mut [Operation]) {
    let mut last = FxHashMap::default();
    for (position, op) in ops.iter().enumerate() {
        if op.op_type == OpType::Read && op.is_ok() {
            let latest = last.entry((op.tenant(), &op.key)).or_insert(position);
            if op.invoke_ts >= ops[*latest].invoke_ts {
                *latest = position;
            }
        }
    }
    for position in Vec::from_iter(last.into_values()) {
        ops[position].is_final = true;
    }
}

fn began_at(history: &History, op: &Operation) -> Option<Nanos> {
    let is_timed = history.timeline == Timeline::Nanos;
    (history.clock.time(op.op_id)).or(is_timed.then_some(op.invoke_ts))
}

/// Maelstrom ends a test with a pause, and one read from every client, which not every file marks.
/// An earlier read may lag, so nothing is marked unless the history ends in just that way.
fn mark_final_phase(history: &mut History) {
    let ops = &history.ops;
    if ops.iter().any(|op| op.is_final) {
        return;
    }
    let adds = ops.iter().filter(|op| op.op_type == OpType::Add);
    let last_add_at = adds.clone().filter_map(|add| began_at(history, add)).max();
    let quiet_from = adds.map(|add| match add.outcome {
        Outcome::Unknown => add.invoke_ts,
        Outcome::Ok | Outcome::Fail => add.complete_ts,
    });
    let quiet_from = quiet_from.max().unwrap_or(Nanos::MAX);
    let mut last = FxHashMap::default();
    for (position, op) in ops.iter().enumerate() {
        let latest = last.entry(op.process_id).or_insert(position);
        if op.invoke_ts >= ops[*latest].invoke_ts {
            *latest = position;
        }
    }
    // A process ends with an unknown outcome, and another takes its place.
    last.retain(|_, position| ops[*position].outcome != Outcome::Unknown);
    let is_final = |op: &Operation| {
        let pause = began_at(history, op).zip(last_add_at);
        let has_paused = pause.is_none_or(|(to, from)| to.saturating_sub(from) >= MIN_PAUSE);
        op.op_type == OpType::Read && op.invoke_ts > quiet_from && has_paused
    };
    if last.values().all(|&position| is_final(&ops[position])) {
        for position in last.into_values() {
            history.ops[position].is_final = true;
        }
    }
}
