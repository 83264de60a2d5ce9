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
pub(super) struct Sighting<'a> {
    pub message: Message<'a>,
    pub op: &'a Operation,
}

#[derive(Default)]
struct Fate<'a> {
    sends: Vec<Sighting<'a>>,
    /// The poll that ended first.
    polled: Option<Sighting<'a>>,
    /// The first that gave an offset.
    placed: Option<Sighting<'a>>,
    is_duplicate: bool,
}

#[derive(Default)]
pub(super) struct Log<'a> {
    /// The first message seen at each offset, and whether another was.
    entries: BTreeMap<i64, (Sighting<'a>, bool)>,
    /// In the order in which the history first names each message.
    fates: Vec<Fate<'a>>,
    places: FxHashMap<&'a Value, usize>,
    duplicates: Vec<[Sighting<'a>; 2]>,
    highest_polled: Option<Sighting<'a>>,
}

#[derive(Default)]
pub(super) struct Logs<'a> {
    pub by_key: BTreeMap<Cow<'a, str>, Log<'a>>,
    /// The successful poll that began last.
    last_poll: Option<&'a Operation>,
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
                    log.add(&step.key, step.action, Sighting { message, op }, findings);
                }
            }
            if polls(op) && (logs.last_poll).is_none_or(|last| last.earliest() < op.earliest()) {
                logs.last_poll = Some(op);
            }
        }
        Ok(Some(logs))
    }

    pub fn judge(&self, findings: &mut Findings) {
        for (key, log) in &self.by_key {
            let coverage = log.judge(key, self.last_poll, findings);
            findings.cover(key.to_string(), coverage);
        }
    }
}

/// A poll that returned nothing has no steps, and counts too.
fn polls(op: &Operation) -> bool {
    let is_poll = |step: &Value| step.as_list().and_then(<[_]>::first) == Some(&"poll".into());
    op.is_ok() && op.output.as_list().unwrap_or_default().iter().any(is_poll)
}

impl<'a> Log<'a> {
    fn add(&mut self, key: &str, action: Action, seen: Sighting<'a>, findings: &mut Findings) {
        let Sighting { message, op } = seen;
        let place = *self.places.entry(message.value).or_insert_with(|| {
            self.fates.push(Fate::default());
            self.fates.len() - 1
        });
        let fate = &mut self.fates[place];
        match action {
            Action::Send => fate.sends.push(seen),
            Action::Poll => {
                if (fate.polled).is_none_or(|first| op.latest() < first.op.latest()) {
                    fate.polled = Some(seen);
                }
                if message.offset > self.highest_polled.and_then(|it| it.message.offset) {
                    self.highest_polled = Some(seen);
                }
            }
        }
        let Some(offset) = message.offset else { return };
        let placed = *fate.placed.get_or_insert(seen);
        if placed.message.offset != message.offset && !fate.is_duplicate {
            fate.is_duplicate = true;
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
        let fate = || &self.fates[self.places[message.value]];
        let elsewhere = || Some(fate().placed.filter(|_| fate().sends.len() == 1)?.message);
        let message = message.offset.map(|_| message).or_else(elsewhere)?;
        Some((message.offset?, message))
    }

    pub fn first_between(&self, low: i64, high: i64) -> Option<Sighting<'a>> {
        let between = (low < high).then(|| self.entries.range((Excluded(low), Excluded(high))));
        between?.next().map(|(_, (first, _))| *first)
    }

    pub fn begins_at(&self, offset: i64) -> bool {
        self.entries.keys().next() == Some(&offset)
    }

    fn judge(&self, key: &str, last_poll: Option<&Operation>, findings: &mut Findings) -> Coverage {
        let mut coverage = Coverage::Idle;
        for fate in &self.fates {
            let acknowledged = fate.sends.iter().find(|send| send.op.is_ok());
            match (fate.polled, acknowledged) {
                (Some(polled), _) => fate.judge_source(key, polled, findings),
                (None, Some(send)) if !self.is_missed(key, *send, last_poll, findings) => {
                    coverage = Coverage::Undecided(format!(
                        "no poll began after {} to key {key}, so it may be lost",
                        named(send.op)
                    ));
                }
                (None, _) => {}
            }
            if fate.possible_sends().count() > 1 {
                coverage = Coverage::Undecided(format!(
                    "the message {} was sent to key {key} twice, and this checker needs unique ones",
                    wording::value(fate.sends[0].message.value)
                ));
            } else if acknowledged.is_some() && matches!(coverage, Coverage::Idle) {
                coverage = Coverage::Decided;
            }
            findings.count("acknowledged sends", acknowledged.iter().len());
        }
        for [one, other] in &self.duplicates {
            let fate = &self.fates[self.places[one.message.value]];
            if fate.possible_sends().count() <= 1 {
                findings.report("duplicate", |kind| {
                    let (first, second) = (one.message, other.message);
                    let (one_op, other_op) = (named(one.op), named(other.op));
                    let text =
                        format!("key {key} has {first} in {one_op}, and {second} in {other_op}");
                    concerning(kind, key, &[first, second], &[one.op, other.op], text)
                });
            }
        }
        coverage
    }

    /// Reports an acknowledged message that no poll returned, if some poll could have.
    fn is_missed(
        &self,
        key: &str,
        Sighting { message, op }: Sighting<'a>,
        last_poll: Option<&Operation>,
        findings: &mut Findings,
    ) -> bool {
        let sent = || {
            format!(
                "{} put {message} on key {key}, and no poll returned it",
                named(op)
            )
        };
        let is_beyond =
            |it: &Sighting<'_>| message.offset.is_some() && it.message.offset > message.offset;
        if let Some(beyond) = self.highest_polled.filter(is_beyond) {
            findings.report("lost-write", |kind| {
                let (poll, later) = (named(beyond.op), beyond.message);
                let text = format!("{}, although {poll} returned {later}", sent());
                concerning(kind, key, &[message, later], &[op, beyond.op], text)
            });
        } else if let Some(poll) = last_poll.filter(|poll| op.precedes(poll)) {
            findings.report("unseen", |kind| {
                let text = format!("{}, up to the last, {}", sent(), named(poll));
                concerning(kind, key, &[message], &[op, poll], text)
            });
        } else {
            return false;
        }
        true
    }
}

impl<'a> Fate<'a> {
    fn possible_sends(&self) -> impl Iterator<Item = &Sighting<'a>> {
        let sends = self.sends.iter();
        sends.filter(|send| send.op.outcome != Outcome::Fail)
    }

    fn judge_source(&self, key: &str, polled: Sighting<'a>, findings: &mut Findings) {
        let Sighting { message, op: poll } = polled;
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
