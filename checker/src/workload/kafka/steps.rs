//! The sends and polls within one operation.

use std::borrow::Cow;
use std::fmt;

use refute_history::{Operation, Value};

use crate::oracle::malformed;
use crate::{Malformed, wording};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Action {
    Send,
    Poll,
}

/// A send, or what one poll returned for one key.
pub(super) struct Step<'a> {
    pub action: Action,
    pub key: Cow<'a, str>,
    /// At least one.
    pub messages: Vec<Message<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Message<'a> {
    /// A send learns it only from its acknowledgement.
    pub offset: Option<i64>,
    pub value: &'a Value,
}

impl fmt::Display for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&wording::value(self.value))?;
        self.offset
            .map_or(Ok(()), |offset| write!(f, " at offset {offset}"))
    }
}

/// JSON makes text of a map's keys, so the key `1` of a send is the key `"1"` of a poll.
pub(super) fn key_name(key: &Value) -> Cow<'_, str> {
    key.as_text()
        .map_or_else(|| key.to_string().into(), Cow::from)
}

pub(super) fn of(op: &Operation) -> Result<Vec<Step<'_>>, Malformed> {
    if !matches!(op.op_type.name(), "send" | "poll" | "txn") {
        return Ok(Vec::new());
    }
    let wrong = |shape: &str, found: &Value| {
        let (name, found) = (op.op_type, wording::value(found));
        malformed(op, format!("in `{name}`, expected {shape}, not {found}"))
    };
    let written = if op.is_ok() { &op.output } else { &op.input };
    let written = (written.as_list()).ok_or_else(|| wrong("a list of sends and polls", written))?;
    let mut steps = Vec::new();
    for step in written {
        let parts = step.as_list().and_then(<[_]>::split_first);
        match parts.map(|(name, rest)| (name.as_text(), rest)) {
            Some((Some("send"), [key, value])) => {
                let unplaced = Message {
                    offset: None,
                    value,
                };
                let placed = entry(value).filter(|_| op.is_ok());
                steps.push(Step {
                    action: Action::Send,
                    key: key_name(key),
                    messages: vec![placed.unwrap_or(unplaced)],
                });
            }
            Some((Some("poll"), [] | [Value::Null])) => {}
            Some((Some("poll"), [Value::Map(_)])) if !op.is_ok() => {}
            Some((Some("poll"), [Value::Map(keys)])) => {
                for (key, entries) in keys.iter().filter(|(_, entries)| !entries.is_null()) {
                    let listed = entries.as_list().map(|all| all.iter().map(entry).collect());
                    let messages: Vec<_> = (listed.flatten())
                        .ok_or_else(|| wrong("a list of `[offset message]`", entries))?;
                    steps.extend((!messages.is_empty()).then(|| Step {
                        action: Action::Poll,
                        key: key_name(key),
                        messages,
                    }));
                }
            }
            _ => return Err(wrong("`[:send key message]` or `[:poll {…}]`", step)),
        }
    }
    Ok(steps)
}

/// What each poll of a successful operation returned, even if that is nothing. Maelstrom leaves the
/// answers of its final polls out of `history.edn`, and those are `None`.
pub(super) fn poll_answers(op: &Operation) -> impl Iterator<Item = Option<&Value>> {
    let steps = op.output.as_list().filter(|_| op.is_ok());
    steps.unwrap_or_default().iter().filter_map(|step| {
        let (name, rest) = step.as_list()?.split_first()?;
        (name.as_text() == Some("poll")).then(|| rest.first())
    })
}

pub(super) fn is_polling_txn(op: &Operation) -> bool {
    let steps = op.input.as_list().unwrap_or_default().iter();
    let mut names = steps.filter_map(|step| step.as_list()?.first()?.as_text());
    op.op_type.name() == "txn" && names.any(|name| name == "poll")
}

fn entry(entry: &Value) -> Option<Message<'_>> {
    match entry.as_list()? {
        [offset @ (Value::Int(_) | Value::Null), value] => Some(Message {
            offset: offset.as_int(),
            value,
        }),
        _ => None,
    }
}
