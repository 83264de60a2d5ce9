//! Each key's log, as its sends and polls describe it, and what is wrong with its contents.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound::Excluded;

use refute_history::{Operation, Outcome, Value};
use rustc_hash::FxHashMap;

use super::concerning;
use super::steps::{self, Action, Message};
use crate::oracle::{Coverage, Findings, named};
use crate::{Budget, Malformed, wording};

/// A message, with an operation that sent or polled it.
#[derive(Clone, Copy)]
pub(super) struct Occurrence<'a> {
    pub message: Message<'a>,
    pub op: &'a Operation,
}

#[derive(Default)]
struct MessageRecord<'a> {
    sends: Vec<Occurrence<'a>>,
    /// The poll that ended first.
    polled: Option<Occurrence<'a>>,
    /// The first that gave an offset.
    placed: Option<Occurrence<'a>>,
    is_duplicate: bool,
}

#[derive(Default)]
pub(super) struct Log<'a> {
    /// The first message seen at each offset, and whether another was.
    entries: BTreeMap<i64, (Occurrence<'a>, bool)>,
    /// In the order in which the history first names each message.
    records: Vec<MessageRecord<'a>>,
    places: FxHashMap<&'a Value, usize>,
    duplicates: Vec<[Occurrence<'a>; 2]>,
    highest_polled: Option<Occurrence<'a>>,
}

#[derive(Default)]
pub(super) struct Logs<'a> {
    pub by_key: BTreeMap<Cow<'a, str>, Log<'a>>,
    /// The successful poll that began last.
    last_poll: Option<&'a Operation>,
    /// The last to end of those whose answer the file lacks.
    pub last_unrecorded: Option<&'a Operation>,
}

impl<'a> Logs<'a> {
    /// None if the budget ran out.
    pub fn of(
        ops: &'a [Operation],
        budget: &Budget,
        findings: &mut Findings,
    ) -> Result<Option<Logs<'a>>, Malformed> {
        let mut logs = Logs::default();
        for op in ops {
            if budget.is_expired() {
                return Ok(None);
            }
            for step in steps::of(op)? {
                let log = logs.by_key.entry(step.key.clone()).or_default();
                for message in step.messages {
                    log.add(&step.key, step.action, Occurrence { message, op }, findings);
                }
            }
            let polls = || steps::poll_answers(op);
            if polls().next().is_some() {
                let candidates = logs.last_poll.into_iter().chain([op]);
                logs.last_poll = candidates.max_by_key(|poll| poll.earliest());
            }
            if polls().any(|answer| answer.is_none()) {
                let candidates = logs.last_unrecorded.into_iter().chain([op]);
                logs.last_unrecorded = candidates.max_by_key(|poll| poll.latest());
            }
        }
        Ok(Some(logs))
    }

    pub fn judge(&self, findings: &mut Findings) {
        for (key, log) in &self.by_key {
            let coverage = log.judge(key, self, findings);
            findings.cover(key.to_string(), coverage);
        }
    }
}

impl<'a> Log<'a> {
    fn add(&mut self, key: &str, action: Action, seen: Occurrence<'a>, findings: &mut Findings) {
        let Occurrence { message, op } = seen;
        let place = *self.places.entry(message.value).or_insert_with(|| {
            self.records.push(MessageRecord::default());
            self.records.len() - 1
        });
        let record = &mut self.records[place];
        match action {
            Action::Send => record.sends.push(seen),
            Action::Poll => {
                if (record.polled).is_none_or(|first| op.latest() < first.op.latest()) {
                    record.polled = Some(seen);
                }
                if message.offset > self.highest_polled.and_then(|it| it.message.offset) {
                    self.highest_polled = Some(seen);
                }
            }
        }
        let Some(offset) = message.offset else { return };
        let placed = *record.placed.get_or_insert(seen);
        if placed.message.offset != message.offset && !record.is_duplicate {
            record.is_duplicate = true;
            self.duplicates.push([placed, seen]);
        }
        let (first, is_contested) = self.entries.entry(offset).or_insert((seen, false));
        if first.message.value != message.value && !*is_contested {
            *is_contested = true;
            findings.report("inconsistent-offsets", |kind| {
                let [one, other] = [first.message.value, message.value].map(wording::value);
                let (one_op, other_op) = (named(first.op), named(op));
                let text = format!(
                    "offset {offset} of key {key} holds {one} in {one_op}, but {other} in {other_op}"
                );
                concerning(kind, key, &[first.message, message], &[first.op, op], text)
            });
        }
    }

    /// The message with its offset, which for a send that timed out only a poll can tell.
    pub fn placed(&self, message: Message<'a>) -> Option<(i64, Message<'a>)> {
        let record = || &self.records[self.places[message.value]];
        let elsewhere = || {
            Some(
                record()
                    .placed
                    .filter(|_| record().sends.len() == 1)?
                    .message,
            )
        };
        let message = message.offset.map(|_| message).or_else(elsewhere)?;
        Some((message.offset?, message))
    }

    pub fn first_between(&self, low: i64, high: i64) -> Option<Occurrence<'a>> {
        let between = (low < high).then(|| self.entries.range((Excluded(low), Excluded(high))));
        between?.next().map(|(_, (first, _))| *first)
    }

    pub fn begins_at(&self, offset: i64) -> bool {
        self.entries.keys().next() == Some(&offset)
    }

    fn judge(&self, key: &str, logs: &Logs<'_>, findings: &mut Findings) -> Coverage {
        let (mut undecided, mut is_exercised) = (None, false);
        for record in &self.records {
            let acknowledged = record.sends.iter().find(|send| send.op.is_ok());
            findings.count("acknowledged sends", acknowledged.iter().len());
            if let Some(polled) = record.polled {
                is_exercised |= acknowledged.is_some();
                record.judge_source(key, polled, findings);
            } else if let Some(&send) = acknowledged {
                undecided = self.judge_absence(key, send, logs, findings).or(undecided);
            }
            if record.possible_sends().count() > 1 {
                undecided = Some(format!(
                    "the message {} was sent to key {key} twice, and this checker needs unique ones",
                    wording::value(record.sends[0].message.value)
                ));
            }
        }
        for [one, other] in &self.duplicates {
            let record = &self.records[self.places[one.message.value]];
            if record.possible_sends().count() <= 1 {
                findings.report("duplicate", |kind| {
                    let (first, second) = (one.message, other.message);
                    let (one_op, other_op) = (named(one.op), named(other.op));
                    let text =
                        format!("key {key} has {first} in {one_op}, and {second} in {other_op}");
                    concerning(kind, key, &[first, second], &[one.op, other.op], text)
                });
            }
        }
        undecided.map_or(Coverage::decided_if(is_exercised), Coverage::Undecided)
    }

    /// Reports an acknowledged message that no poll returned, or says why that decides nothing.
    fn judge_absence(
        &self,
        key: &str,
        Occurrence { message, op }: Occurrence<'a>,
        logs: &Logs<'_>,
        findings: &mut Findings,
    ) -> Option<String> {
        let sent = || {
            format!(
                "{} put {message} on key {key}, and no poll returned it",
                named(op)
            )
        };
        let is_beyond =
            |it: &Occurrence<'_>| message.offset.is_some() && it.message.offset > message.offset;
        let unrecorded = logs.last_unrecorded.filter(|poll| !poll.precedes(op));
        let later_poll = logs.last_poll.filter(|poll| op.precedes(poll));
        match (
            self.highest_polled.filter(is_beyond),
            unrecorded,
            later_poll,
        ) {
            (Some(_), Some(poll), _) => {
                return Some(format!(
                    "{}, unless {} did, whose answer the file lacks: check `history.txt`",
                    sent(),
                    named(poll)
                ));
            }
            // Polls may lag for any time, so the end of a log is no reason for doubt.
            (None, Some(_), _) => findings.count("sends left to polls without an answer", 1),
            (Some(beyond), None, _) => findings.report("lost-write", |kind| {
                let (poll, later) = (named(beyond.op), beyond.message);
                let text = format!("{}, although {poll} returned {later}", sent());
                concerning(kind, key, &[message, later], &[op, beyond.op], text)
            }),
            (None, None, Some(poll)) => findings.report("unseen", |kind| {
                let text = format!("{}, not even the last, {}", sent(), named(poll));
                concerning(kind, key, &[message], &[op, poll], text)
            }),
            (None, None, None) => return Some(format!("{}, but none began after it", sent())),
        }
        None
    }
}

impl<'a> MessageRecord<'a> {
    fn possible_sends(&self) -> impl Iterator<Item = &Occurrence<'a>> {
        let sends = self.sends.iter();
        sends.filter(|send| send.op.outcome != Outcome::Fail)
    }

    fn judge_source(&self, key: &str, polled: Occurrence<'a>, findings: &mut Findings) {
        let Occurrence { message, op: poll } = polled;
        if self.possible_sends().any(|send| !poll.precedes(send.op)) {
            return;
        }
        let send = self.possible_sends().chain(&self.sends).next();
        let send = send.map(|send| send.op);
        let (kind, why) = match send {
            None => ("never-written", ", which nobody sent".to_owned()),
            Some(send) if send.outcome == Outcome::Fail => {
                ("G1a", format!(", although {} had failed", named(send)))
            }
            Some(send) => ("never-written", format!(" before {} began", named(send))),
        };
        findings.report(kind, |kind| {
            let text = format!("{} returned {message} of key {key}{why}", named(poll));
            let witness = Vec::from_iter([poll].into_iter().chain(send));
            concerning(kind, key, &[message], &witness, text)
        });
    }
}
