//! The orders among transactions that do not come from their data: of processes, and of real time.

use refute_history::{NEVER, Operation, Outcome};
use rustc_hash::FxHashMap;

use super::level::Order;

/// The transactions of each process in order, cut after an unknown and where two overlap.
pub struct Sessions {
    pub all: Vec<Vec<u32>>,
    /// For each transaction, its session and its place in that.
    pub turns: Vec<(u32, u32)>,
}

impl Sessions {
    pub fn of(ops: &[Operation]) -> Sessions {
        let mut processes = FxHashMap::<u64, Vec<_>>::default();
        for (txn, op) in (0u32..).zip(ops) {
            let is_last = op.outcome == Outcome::Unknown;
            let turn = (op.invoke_ts, op.complete_ts, op.op_id, txn, is_last);
            processes.entry(op.process_id).or_default().push(turn);
        }
        let mut processes = Vec::from_iter(processes);
        processes.sort_unstable_by_key(|(process, _)| *process);
        let mut all: Vec<Vec<u32>> = Vec::new();
        for (_, mut turns) in processes {
            turns.sort_unstable();
            let sessions = turns.chunk_by(|a, b| a.1 <= b.0 && !a.4);
            all.extend(sessions.map(|session| session.iter().map(|turn| turn.3).collect()));
        }
        let mut turns = vec![(0, 0); ops.len()];
        for (number, session) in (0..).zip(&all) {
            for (place, txn) in (0..).zip(session) {
                turns[*txn as usize] = (number, place);
            }
        }
        Sessions { all, turns }
    }

    /// Whether the order puts the first transaction before the second.
    pub fn precedes(&self, ops: &[Operation], order: Order, first: u32, second: u32) -> bool {
        let [a, b] = [first, second].map(|txn| self.turns[txn as usize]);
        (order >= Order::Process && a.0 == b.0 && a.1 < b.1)
            || (order == Order::Realtime && ops[first as usize].precedes(&ops[second as usize]))
    }
}

/// Links transactions in real time through a chain of hubs, which a completion enters and an
/// invocation leaves. The hubs are numbered from `hub`, and the next free number is returned.
pub fn link_in_real_time<'a>(
    txns: impl Iterator<Item = (u32, &'a Operation)>,
    mut hub: u32,
    mut link: impl FnMut(u32, u32),
) -> u32 {
    let (mut begun, mut ended) = (Vec::new(), Vec::new());
    for (txn, op) in txns {
        begun.push((op.earliest(), txn));
        ended.extend((op.latest() != NEVER).then(|| (op.latest(), txn)));
    }
    // Both are nearly in order already, which the stable sort makes use of.
    begun.sort();
    ended.sort();
    let (mut ended, mut now) = (&ended[..], None);
    for (time, txn) in begun {
        // Equal times are concurrent.
        let past = ended.iter().take_while(|(end, _)| *end < time).count();
        if past > 0 {
            now.replace(hub).into_iter().for_each(|old| link(old, hub));
            ended[..past].iter().for_each(|(_, txn)| link(*txn, hub));
            (ended, hub) = (&ended[past..], hub + 1);
        }
        now.into_iter().for_each(|now| link(now, txn));
    }
    hub
}
