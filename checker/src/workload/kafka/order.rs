//! Follows each client through the logs: its polls must not skip or go back, nor its sends go back.

use std::borrow::Cow;

use refute_history::{Operation, Outcome};
use rustc_hash::{FxHashMap, FxHashSet};

use super::concerning;
use super::logs::{Log, Logs, Occurrence};
use super::steps::{self, Action, Step, key_name};
use crate::oracle::{Findings, named};
use crate::{Budget, Malformed};

/// The last message that a client sent to a key, or polled from it.
#[derive(Clone, Copy)]
struct Position<'a> {
    last: Occurrence<'a>,
    offset: i64,
    /// An `assign` has come since, which may have sought the beginning.
    is_reassigned: bool,
}

#[derive(Default)]
struct Client<'a> {
    positions: FxHashMap<(Action, Cow<'a, str>), Position<'a>>,
}

/// None if the budget ran out.
pub(super) fn judge<'a>(
    ops: &'a [Operation],
    logs: &Logs<'a>,
    budget: &Budget,
    findings: &mut Findings,
) -> Result<Option<()>, Malformed> {
    // A group may be rebalanced between any two polls, and its members then move.
    let may_rebalance = ops.iter().any(|op| op.op_type.name() == "subscribe");
    let matters = |op: &&Operation| op.outcome != Outcome::Fail || steps::is_polling_txn(op);
    let mut ops = Vec::from_iter(ops.iter().filter(matters));
    ops.sort_by_key(|op| (op.process_id, op.invoke_ts, op.op_id));
    for ops in ops.chunk_by(|one, other| one.process_id == other.process_id) {
        let mut client = Client::default();
        for &op in ops {
            if budget.is_expired() {
                return Ok(None);
            }
            // An abort need not take the consumer back to where it was.
            if op.outcome == Outcome::Fail {
                client.forget_polls();
                continue;
            }
            if matches!(op.op_type.name(), "assign" | "subscribe") {
                client.assign(op);
            }
            let is_unrecorded = steps::poll_answers(op).any(|answer| answer.is_none());
            if is_unrecorded {
                client.forget_polls();
            }
            let steps = steps::of(op)?;
            for step in &steps {
                client.follow(op, step, &logs.by_key[&step.key], findings);
                if (may_rebalance || is_unrecorded) && step.action == Action::Poll {
                    client.positions.remove(&(step.action, step.key.clone()));
                }
            }
            report_own_reads(op, &steps, findings);
            // Whatever follows a crash or a timeout is a new client's.
            if op.outcome == Outcome::Unknown || op.op_type.name() == "crash" {
                client = Client::default();
            }
        }
        budget.advance(ops.len() as u64);
    }
    Ok(Some(()))
}

impl<'a> Client<'a> {
    fn forget_polls(&mut self) {
        self.positions
            .retain(|(action, _), _| *action == Action::Send);
    }

    /// A consumer keeps its place in the keys that it keeps.
    fn assign(&mut self, op: &Operation) {
        let keys = op.input.as_list().unwrap_or_default().iter();
        let keys: FxHashSet<_> = keys.map(key_name).collect();
        self.positions.retain(|(_, key), position| {
            position.is_reassigned = true;
            keys.contains(key)
        });
    }

    fn follow(
        &mut self,
        op: &'a Operation,
        step: &Step<'a>,
        log: &Log<'a>,
        findings: &mut Findings,
    ) {
        let place = (step.action, step.key.clone());
        let mut position = self.positions.remove(&place);
        for &message in &step.messages {
            let next = log.placed(message).map(|(offset, message)| Position {
                last: Occurrence { message, op },
                offset,
                is_reassigned: false,
            });
            if let Some((from, to)) = position.zip(next) {
                judge_move(step, log, from, to, findings);
            }
            position = next;
        }
        self.positions.extend(position.map(|last| (place, last)));
    }
}

fn judge_move(
    step: &Step<'_>,
    log: &Log<'_>,
    from: Position<'_>,
    to: Position<'_>,
    findings: &mut Findings,
) {
    let (earlier, later, key) = (from.last, to.last, &*step.key);
    let skipped = log.first_between(from.offset, to.offset);
    let (kinds, verb, skipped) = match step.action {
        Action::Poll if from.is_reassigned && log.begins_at(to.offset) => return,
        Action::Poll if skipped.is_some() => (["poll-skip", "int-poll-skip"], "polled", skipped),
        _ if from.offset < to.offset => return,
        Action::Poll => (
            ["nonmonotonic-poll", "int-nonmonotonic-poll"],
            "polled",
            None,
        ),
        Action::Send => (["nonmonotonic-send", "int-nonmonotonic-send"], "sent", None),
    };
    let is_internal = earlier.op.op_id == later.op.op_id;
    findings.report(kinds[usize::from(is_internal)], |kind| {
        let (process, first, second) = (later.op.process_id, earlier.message, later.message);
        let mut text = match is_internal {
            true => format!(
                "{} {verb} {first} of key {key}, and next {second}",
                named(later.op)
            ),
            false => format!(
                "process {process} {verb} {first} of key {key} in {}, and next {second} in {}",
                named(earlier.op),
                named(later.op)
            ),
        };
        text.extend(skipped.map(|it| format!(", but {} has {}", named(it.op), it.message)));
        let all = || [earlier, later].into_iter().chain(skipped);
        let messages = Vec::from_iter(all().map(|it| it.message));
        let witness = Vec::from_iter(all().map(|it| it.op));
        concerning(kind, key, &messages, &witness, text)
    });
}

/// Kafka hides a transaction's messages until it commits, even from the transaction itself.
fn report_own_reads(op: &Operation, steps: &[Step<'_>], findings: &mut Findings) {
    let of = |action| {
        let steps = steps.iter().filter(move |step| step.action == action);
        steps.flat_map(|step| step.messages.iter().map(|message| (&*step.key, message)))
    };
    let sent: FxHashSet<_> = of(Action::Send).map(|(key, it)| (key, it.value)).collect();
    let own = of(Action::Poll).find(|(key, message)| sent.contains(&(*key, message.value)));
    if let Some((key, message)) = own {
        findings.report("precommitted-read", |kind| {
            let name = named(op);
            let text = format!("{name} polled {message} of key {key}, which it sent itself");
            concerning(kind, key, &[*message], &[op], text)
        });
    }
}
