use refute_history::{Operation, Outcome, Value};

use crate::oracle::{Checked, Rejection, Witness, require};

/// A message as the anomaly names it: its offset, and its JSON.
type Named = (Option<i64>, String);

/// One message of the key in question, as one operation sent or polled it.
struct Mention<'a> {
    op: &'a Operation,
    is_send: bool,
    /// The place of its send or poll in the operation.
    step: usize,
    offset: Option<i64>,
    json: String,
}

struct Claim<'a> {
    witness: Witness<'a>,
    key: String,
    messages: Vec<Named>,
    /// In the order of the history, and of each operation's steps.
    mentions: Vec<Mention<'a>>,
}

pub(super) fn verify(witness: Witness<'_>) -> Checked {
    let key: String = witness.detail("key")?;
    let offsets: Vec<Option<i64>> = witness.detail("offsets")?;
    let texts: Vec<String> = witness.detail("messages")?;
    let ops = witness.subject.ops.iter();
    let claim = Claim {
        witness,
        messages: offsets.into_iter().zip(texts).collect(),
        mentions: ops.flat_map(|op| mentions(op, &key)).collect(),
        key,
    };
    match witness.kind() {
        "inconsistent-offsets" | "duplicate" => claim.clash(),
        "G1a" | "never-written" | "precommitted-read" => claim.source(),
        "lost-write" | "unseen" => claim.absence(),
        "int-nonmonotonic-poll" | "nonmonotonic-poll" | "int-poll-skip" | "poll-skip" => {
            claim.movement(false)
        }
        "int-nonmonotonic-send" | "nonmonotonic-send" => claim.movement(true),
        _ => witness.foreign(),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_list().unwrap_or_default()
}

fn lacks_an_answer(op: &Operation) -> bool {
    op.is_ok() && list(&op.output).contains(&Value::list(["poll"]))
}

fn mentions<'a>(op: &'a Operation, key: &str) -> Vec<Mention<'a>> {
    let mut found = Vec::new();
    let steps = list(if op.is_ok() { &op.output } else { &op.input });
    for (step, parts) in steps.iter().map(list).enumerate() {
        let mut mention = |is_send, entry: &Value| {
            let (offset, value) = match list(entry) {
                [Value::Int(offset), value] if op.is_ok() => (Some(*offset), value),
                [Value::Null, value] if op.is_ok() => (None, value),
                _ => (None, entry),
            };
            let json = value.to_string();
            found.push(Mention {
                op,
                is_send,
                step,
                offset,
                json,
            });
        };
        match parts {
            [_, to, entry] if to.to_plain() == key => mention(true, entry),
            [_, Value::Map(polled)] if op.is_ok() => {
                let lists = polled.iter().filter(|(from, _)| from.to_plain() == key);
                let entries = lists.flat_map(|(_, entries)| list(entries));
                entries.for_each(|entry| mention(false, entry));
            }
            _ => {}
        }
    }
    found
}

impl<'a> Claim<'a> {
    /// The message at that place of the anomaly's, once some operation is seen to have had it so.
    fn message(&self, place: usize) -> Checked<&Named> {
        let named = (self.messages.get(place)).ok_or(Rejection::NoDetail("messages"))?;
        let mut mentions = self.mentions.iter();
        let is_there = mentions.any(|it| it.offset == named.0 && it.json == named.1);
        require(is_there, "no operation has that message at that offset")?;
        Ok(named)
    }

    fn all(&self, is_send: bool, json: &str) -> impl Iterator<Item = &Mention<'a>> {
        let mentions = self.mentions.iter();
        mentions.filter(move |it| it.is_send == is_send && it.json == json)
    }

    fn possible_sends(&self, json: &str) -> impl Iterator<Item = &'a Operation> {
        let sends = self.all(true, json).map(|it| it.op);
        sends.filter(|op| op.outcome != Outcome::Fail)
    }

    fn clash(&self) -> Checked {
        let ((one_at, one), (other_at, other)) = (self.message(0)?, self.message(1)?);
        require(one_at.and(*other_at).is_some(), "an offset is not known")?;
        match self.witness.kind() {
            "duplicate" => {
                require(self.possible_sends(one).count() < 2, "it was sent twice")?;
                require(one == other && one_at != other_at, "it has one offset")
            }
            _ => require(one != other && one_at == other_at, "they share no offset"),
        }
    }

    fn source(&self) -> Checked {
        let (poll, (_, json)) = (self.witness.op(0)?, self.message(0)?);
        let in_poll = |is_send| self.all(is_send, json).any(|it| it.op.op_id == poll.op_id);
        require(in_poll(false), "the poll did not return the message")?;
        let mut sends = self.possible_sends(json);
        match self.witness.kind() {
            "precommitted-read" => require(in_poll(true), "it did not send the message"),
            "G1a" => {
                require(self.all(true, json).next().is_some(), "nobody sent it")?;
                require(sends.next().is_none(), "a send of it may have succeeded")
            }
            _ => require(
                sends.all(|send| poll.precedes(send)),
                "a send of it may have come first",
            ),
        }
    }

    fn absence(&self) -> Checked {
        let (send, (offset, json)) = (self.witness.op(0)?, self.message(0)?);
        let mut sends = self.all(true, json);
        let sent = sends.any(|it| it.op.op_id == send.op_id && it.offset == *offset);
        require(sent && send.is_ok(), "the send was not acknowledged")?;
        require(self.all(false, json).next().is_none(), "a poll returned it")?;
        let mut unrecorded = self
            .witness
            .subject
            .ops
            .iter()
            .filter(|op| lacks_an_answer(op));
        require(
            unrecorded.all(|poll| poll.precedes(send)),
            "a poll's answer is not recorded",
        )?;
        if self.witness.kind() == "unseen" {
            let poll = self.witness.op(1)?;
            let mut names = list(&poll.output).iter().filter_map(|it| list(it).first());
            let polls = poll.is_ok() && names.any(|name| name.as_text() == Some("poll"));
            return require(polls && send.precedes(poll), "no poll came after the send");
        }
        let mut polled = self.mentions.iter().filter(|it| !it.is_send);
        let is_passed = offset.is_some() && polled.any(|it| it.offset > *offset);
        require(is_passed, "no poll returned a later offset")
    }

    /// The first two messages follow each other at one client, which nothing allowed to move.
    fn movement(&self, is_send: bool) -> Checked {
        let (kind, earlier) = (self.witness.kind(), self.witness.op(0)?);
        let later = self.witness.op(usize::from(!kind.starts_with("int-")))?;
        let (from, to) = (self.message(0)?, self.message(1)?);
        require(from.0.and(to.0).is_some(), "an offset is not known")?;
        let is_own =
            |op: &Operation| op.process_id == earlier.process_id && op.outcome != Outcome::Fail;
        let own = self.mentions.iter();
        let mut own = Vec::from_iter(own.filter(|it| it.is_send == is_send && is_own(it.op)));
        own.sort_by_key(|it| (it.op.invoke_ts, it.op.op_id));
        let is = |it: &Mention<'_>, op: &Operation, (offset, json): &Named| {
            let is_there = it.offset == *offset || it.offset.is_none();
            it.op.op_id == op.op_id && it.json == *json && is_there
        };
        let ops = || self.witness.subject.ops.iter();
        let may_move = !is_send && ops().any(|op| op.op_type.name() == "subscribe");
        let follow = own.array_windows().any(|[one, next]| {
            let is_one_batch = one.op.op_id == next.op.op_id && one.step == next.step;
            is(one, earlier, from) && is(next, later, to) && (is_one_batch || !may_move)
        });
        require(follow, "the client may have moved between the messages")?;
        let turn = |op: &Operation| (op.invoke_ts, op.op_id);
        let is_between = |op: &Operation| turn(earlier) < turn(op) && turn(op) < turn(later);
        for op in ops().filter(|op| is_own(op) && is_between(op)) {
            require(
                op.is_ok() && op.op_type.name() != "crash",
                "the client crashed",
            )?;
            require(
                is_send || !lacks_an_answer(op),
                "a poll's answer is not recorded",
            )?;
            if matches!(op.op_type.name(), "assign" | "subscribe") {
                let mut keys = list(&op.input).iter();
                require(
                    keys.any(|key| key.to_plain() == self.key),
                    "it gave the key up",
                )?;
                let lowest = self.mentions.iter().filter_map(|it| it.offset).min();
                require(
                    is_send || to.0 != lowest,
                    "it may have sought the beginning",
                )?;
            }
        }
        if kind.ends_with("skip") {
            let skipped = self.message(2)?;
            return require(from.0 < skipped.0 && skipped.0 < to.0, "it skipped nothing");
        }
        require(to.0 <= from.0, "the offsets rise")
    }
}
