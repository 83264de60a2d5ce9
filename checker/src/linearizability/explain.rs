//! Names a witness, and says in a sentence what is wrong with it.

use refute_history::{Model, OpType, Operation, Outcome, Value};

use super::holders;
use super::object::{Action, Call, Object};
use crate::{Anomaly, Subject, wording};

const STALE_READ: &str = "stale-read";
const LOST_UPDATE: &str = "lost-update";
const TWO_HOLDERS: &str = "two-holders";
const TOKEN_ORDER: &str = "token-order";
const ABORTED_READ: &str = "aborted-read";
const FUTURE_READ: &str = "future-read";
const UNWRITTEN_VALUE: &str = "unwritten-value";
const FALSE_MISMATCH: &str = "false-mismatch";
pub const NO_ORDER: &str = "non-linearizable";

/// The clearest first.
pub const KINDS: &[&str] = &[
    STALE_READ,
    LOST_UPDATE,
    TWO_HOLDERS,
    TOKEN_ORDER,
    ABORTED_READ,
    FUTURE_READ,
    UNWRITTEN_VALUE,
    FALSE_MISMATCH,
    NO_ORDER,
];

/// A sentence lists no more operations than this. The witness has them all.
pub const LISTED_OPS: usize = 6;

struct Explainer<'a> {
    object: &'a Object<'a>,
    subject: Subject<'a>,
    /// In the order in which they end.
    calls: Vec<Call>,
    /// An operation that is no part of the proof, but shows where a value came from.
    source: Option<&'a Operation>,
}

type Told = Option<(&'static str, String)>;

/// `positions` are all of the object's operations, and `witness` some of them.
pub fn anomaly(object: &Object<'_>, positions: &[u32], witness: &[u32]) -> Anomaly {
    let mut witness = witness.to_vec();
    witness.sort_unstable();
    let in_witness = |call: &Call| witness.binary_search(&call.op).is_ok();
    let mut teller = Explainer {
        object,
        subject: object.subject,
        calls: object.calls.iter().copied().filter(in_witness).collect(),
        source: None,
    };
    teller.calls.sort_by_key(|call| call.end);
    let told = match object.subject.model {
        Model::Lock => teller.lock(),
        _ => (teller.unwritten(positions).or_else(|| teller.stale())).or_else(|| teller.swaps()),
    };
    let (kind, sentence) = told.unwrap_or_else(|| (NO_ORDER, teller.no_order()));
    let mut ops: Vec<_> = teller
        .calls
        .iter()
        .map(|call| object.op(call))
        .chain(teller.source)
        .collect();
    ops.sort_by_key(|op| (op.invoke_ts, op.op_id));
    let place = ops.first().map(|op| place(op)).unwrap_or_default();
    Anomaly::new(
        kind,
        ops.iter().map(|op| op.op_id).collect(),
        place + &sentence,
    )
}

pub fn place(op: &Operation) -> String {
    let tenant = op
        .tenant()
        .map(|tenant| format!(" of tenant {}", wording::value(&tenant.into())));
    match (&op.key, tenant) {
        (Value::Null, None) => String::new(),
        (key, tenant) => format!(
            "on key {}{}, ",
            wording::value(key),
            tenant.unwrap_or_default()
        ),
    }
}

impl Explainer<'_> {
    /// `read returned 3 at 1.20 s`, `write 4 had completed at 0.95 s`.
    fn ended(&self, call: &Call, had: &str) -> String {
        let op = self.object.op(call);
        let node = op
            .node_seen
            .as_ref()
            .map(|node| format!(" on {node}"))
            .unwrap_or_default();
        let result = match (call.action, op.output.as_int()) {
            (Action::Read, _) => format!("returned {}", wording::value(&op.output)),
            (Action::Mismatch, _) => "found another value".to_owned(),
            (_, Some(token)) if op.op_type == OpType::Acquire => format!("got token {token}"),
            (Action::Swap, _) => "succeeded".to_owned(),
            _ => "completed".to_owned(),
        };
        let (request, at) = (
            wording::request(op),
            wording::time(self.subject, op.complete_ts),
        );
        format!("{request}{node} {had}{result} at {at}")
    }

    fn began(&self, call: &Call) -> String {
        wording::time(self.subject, self.object.op(call).invoke_ts)
    }

    fn unwritten(&mut self, positions: &[u32]) -> Told {
        let [call] = self.calls[..] else { return None };
        if !call.needs_old() {
            return None;
        }
        let (op, value) = (self.object.op(&call), self.object.values[call.old as usize]);
        let writes_it = |other: &&Operation| match (other.op_type, other.input.as_list()) {
            (OpType::Cas, Some([_, new])) => new == value,
            (OpType::Write | OpType::Put, _) => other.input == *value,
            _ => false,
        };
        let ops = positions
            .iter()
            .map(|&position| &self.subject.ops[position as usize]);
        let (later, earlier): (Vec<_>, Vec<_>) =
            ops.filter(writes_it).partition(|other| op.precedes(other));

        if self.object.has_appends() || earlier.iter().any(|other| other.outcome != Outcome::Fail) {
            return None;
        }
        let (found, value) = (self.ended(&call, ""), wording::value(value));
        let first_later = later
            .into_iter()
            .filter(|other| other.outcome != Outcome::Fail)
            .min_by_key(|other| other.invoke_ts);
        self.source = earlier.last().copied().or(first_later);
        let Some(source) = self.source else {
            return Some((
                UNWRITTEN_VALUE,
                format!("{found}, but nothing wrote {value}"),
            ));
        };
        let (request, at) = (wording::request(source), |ts| {
            wording::time(self.subject, ts)
        });
        Some(match source.outcome {
            Outcome::Fail => {
                let at = at(source.complete_ts);
                (
                    ABORTED_READ,
                    format!(
                        "{found}, but {request} failed at {at}, and nothing else had written {value}"
                    ),
                )
            }
            _ => {
                let at = at(source.invoke_ts);
                (
                    FUTURE_READ,
                    format!(
                        "{found}, but the first to write {value} was {request}, which began only at {at}"
                    ),
                )
            }
        })
    }

    /// A call found a value, after another had shown that the object had moved on from it.
    fn stale(&self) -> Told {
        let (last, others) = self
            .calls
            .split_last()
            .filter(|(last, _)| last.needs_old())?;
        let left = |call: &Call| if call.mutates() { call.new } else { call.old };
        let is_old = |call: &Call| call.action != Action::Append && left(call) == last.old;
        let (old, new): (Vec<&Call>, Vec<&Call>) = others.iter().partition(|call| is_old(call));
        if new.iter().any(|call| call.action == Action::Mismatch) || others.len() > 3 {
            return None;
        }
        let newer = new.iter().rfind(|call| call.end < last.begin)?;
        let value = wording::value(self.object.values[last.old as usize]);
        let since = match (&old[..], &new[..]) {
            ([], [_]) => String::new(),
            ([older], _) if new.iter().any(|call| older.end < call.begin) => match new[..] {
                [_] => format!("; {value} dates from earlier: {}", self.ended(older, "")),
                _ if new.iter().all(|call| left(call) == left(newer)) => {
                    let after = new.iter().find(|call| older.end < call.begin)?;
                    format!(
                        "; {value} dates from earlier: {}, and later {}",
                        self.ended(older, ""),
                        self.ended(after, "")
                    )
                }
                _ => return None,
            },
            _ => return None,
        };
        let name = self.object.op(last).op_type;
        let another = if newer.action == Action::Read && last.action == Action::Read {
            "another "
        } else {
            ""
        };
        let kind = if last.mutates() {
            LOST_UPDATE
        } else {
            STALE_READ
        };
        let (found, began, newer) = (
            self.ended(last, ""),
            self.began(last),
            self.ended(newer, "had "),
        );
        Some((
            kind,
            format!("{found}, but {another}{newer}, before this {name} began ({began}){since}"),
        ))
    }

    fn swaps(&self) -> Told {
        let value = |call: &Call| wording::value(self.object.values[call.old as usize]);
        match &self.calls[..] {
            [a, b] if (a.action, b.action, a.old) == (Action::Swap, Action::Swap, b.old) => {
                let (first, second, old) = (self.ended(a, ""), self.ended(b, ""), value(a));
                Some((
                    LOST_UPDATE,
                    format!("{first} and {second}, but only one of them can have found {old}"),
                ))
            }
            calls => {
                let mut mismatches = calls.iter().filter(|call| call.action == Action::Mismatch);
                let only = mismatches.next().filter(|_| mismatches.next().is_none())?;
                let others: Vec<_> = calls
                    .iter()
                    .filter(|call| call.op != only.op)
                    .copied()
                    .collect();
                let reason = match others[..] {
                    [] => "nothing had replaced it".to_owned(),
                    _ => format!("no other value fits with these: {}", self.list(&others)),
                };
                Some((
                    FALSE_MISMATCH,
                    format!(
                        "{}, but it must have been {}: {reason}",
                        self.ended(only, ""),
                        value(only)
                    ),
                ))
            }
        }
    }

    fn lock(&self) -> Told {
        let [a, b] = &self.calls[..] else { return None };
        let ops = [a, b].map(|call| self.object.op(call));
        if ops.iter().any(|op| op.op_type != OpType::Acquire) {
            return None;
        }
        let [first, second] = [a, b].map(|call| {
            format!(
                "process {}'s {}",
                self.object.op(call).process_id,
                self.ended(call, "")
            )
        });
        Some(match ops.map(|op| op.output.as_int()) {
            [Some(x), Some(y)] if x == y => (
                TOKEN_ORDER,
                format!("{first} and {second}, but tokens must differ"),
            ),
            [Some(x), Some(y)] if x > y && a.end < b.begin => (
                TOKEN_ORDER,
                format!("{first}, and later {second}, but tokens must rise"),
            ),
            _ => {
                let excess =
                    holders::find(self.object).filter(|excess| excess.acquires.contains(&b.op));
                let why = match excess.map(|excess| excess.releases) {
                    None | Some(0) => "no release can have come between them".to_owned(),
                    Some(releases) => format!(
                        "that makes {} acquires, and only {releases} of the releases had begun",
                        releases + 2
                    ),
                };
                (TWO_HOLDERS, format!("{first} and {second}, but {why}"))
            }
        })
    }

    fn no_order(&self) -> String {
        let list = self.list(&self.calls);
        match self.calls.len() {
            1 => format!("{list}, but no order of the operations before it allows that"),
            count => format!(
                "no order of these {count} operations explains them all, whichever others took effect: {list}"
            ),
        }
    }

    fn list(&self, calls: &[Call]) -> String {
        let left_out = calls.len().saturating_sub(LISTED_OPS);
        let told = calls[left_out..]
            .iter()
            .map(|call| format!("{} (begun at {})", self.ended(call, ""), self.began(call)));
        let earlier = (left_out > 0).then(|| format!("{left_out} earlier ones"));
        earlier
            .into_iter()
            .chain(told)
            .collect::<Vec<_>>()
            .join("; ")
    }
}
