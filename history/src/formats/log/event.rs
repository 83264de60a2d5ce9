//! An event as Jepsen prints it: process, type, function, value and perhaps an error.

use super::line::{Split, first_word, has_type_between_tabs, integer};
use crate::formats::error::RecordError;
use crate::formats::event::{EventParts, Function, Phase};
use crate::formats::scan::{Scanner, Stop, excerpt};
use crate::{Outcome, Value};

pub struct Printed {
    pub parts: EventParts,
    pub error: Value,
    /// It ends in free text, which may go on over more lines.
    pub ends_in_text: bool,
}

pub fn parse<'a>(split: &Split<'a>, scanner: &mut Scanner<'a>) -> Result<Printed, RecordError> {
    let (function, rest) = first_word(split.rest);
    let mut printed = Printed {
        parts: EventParts {
            phase: Some(Ok(split.phase)),
            function: Function::named(function.strip_prefix(b":").unwrap_or(function)),
            process: integer(split.process).map_or_else(|| "nemesis".into(), Value::Int),
            ..EventParts::default()
        },
        error: Value::Null,
        ends_in_text: true,
    };
    if has_type_between_tabs(rest) && Split::of(rest).is_some_and(|it| it.rest.starts_with(b":")) {
        return Err(RecordError::SecondEvent);
    }
    if printed.parts.process.as_int().is_none() {
        return Ok(printed);
    }
    (scanner.bytes, scanner.at) = (rest, 0);
    printed.parts.value = value(scanner, split.phase)?;
    let extra = scanner.rest().trim_ascii();
    let expects_error = !matches!(split.phase, Phase::Invoke | Phase::Complete(Outcome::Ok));
    // Where tabs part the fields, this is no error but the rest of a damaged value.
    let is_tabbed = split.rest.get(function.len()) == Some(&b'\t');
    let value_end = rest[..scanner.at].trim_ascii_end().len();
    let mut gap = rest[value_end..]
        .iter()
        .take_while(|it| it.is_ascii_whitespace());
    let is_stuck_on = is_tabbed && !extra.is_empty() && !gap.any(|&byte| byte == b'\t');
    printed.ends_in_text = !extra.is_empty();
    printed.error = match extra {
        b"" if printed.parts.value.as_text() == Some("timed-out") => printed.parts.value.clone(),
        b"" => Value::Null,
        _ if !expects_error && Split::of(extra).is_some() => return Err(RecordError::SecondEvent),
        _ if !expects_error && is_stuck_on => return Err(RecordError::AfterValue(excerpt(extra))),
        _ => String::from_utf8_lossy(extra)
            .trim_start_matches(':')
            .into(),
    };
    Ok(printed)
}

fn value(scanner: &mut Scanner<'_>, phase: Phase) -> Result<Value, RecordError> {
    let written = scanner.rest();
    let starts_like_nil = matches!(first_word(written).0, b"n" | b"ni");
    // The outcome says all there is to know, and what follows may be any text.
    let may_be_text = match phase {
        Phase::Complete(Outcome::Unknown) => !written.is_empty() && !written.starts_with(b"["),
        Phase::Complete(Outcome::Fail) => written.starts_with(b"#error"),
        _ => false,
    };
    match scanner.edn_value(0) {
        Ok(_) if starts_like_nil => Err(RecordError::CutInNil),
        Ok(value) => Ok(value),
        Err(_) if may_be_text => {
            scanner.at = 0;
            scanner.items.clear();
            Ok(Value::Null)
        }
        Err(Stop::Incomplete) => Err(RecordError::CutInValue),
        Err(Stop::Broken) => Err(RecordError::Syntax(std::mem::take(&mut scanner.cause))),
    }
}
