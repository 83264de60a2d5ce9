//! Jepsen's log lines: whatever the logger put first, then process, type, function and value.

use super::ReadOptions;
use super::error::RecordError;
use super::event::{Event, EventParts, Function, Phase};
use super::record::{Batch, Field};
use super::scan::{Scanner, Stop, excerpt};
use super::source::BYTE_ORDER_MARK;
use crate::{Outcome, Value};

pub fn parse(bytes: &[u8], is_last: bool, options: &ReadOptions) -> Batch {
    let mut batch = Batch::default();
    let mut scanner = Scanner::new(&[], true);
    while batch.bytes < bytes.len() {
        let rest = &bytes[batch.bytes..];
        let line = match memchr::memchr(b'\n', rest) {
            Some(length) => &rest[..=length],
            None if is_last => rest,
            None => break,
        };
        let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        if let Err(cause) = parse_line(text.trim_ascii(), &mut scanner, &mut batch, options) {
            batch.error = Some((batch.lines, cause.to_string()));
            break;
        }
        batch.bytes += line.len();
        batch.lines += 1;
    }
    batch
}

fn parse_line<'a>(
    line: &'a [u8],
    scanner: &mut Scanner<'a>,
    batch: &mut Batch,
    options: &ReadOptions,
) -> Result<(), RecordError> {
    if line.is_empty() {
        return Ok(());
    }
    let Some((process, phase, rest)) = find_type(line) else {
        batch.other_lines += 1;
        return is_from_another_logger(line)
            .then_some(())
            .ok_or_else(|| RecordError::UnknownFormat(excerpt(line)));
    };
    let (function, rest) = first_word(rest);
    let mut parts = EventParts {
        phase: Some(Ok(phase)),
        function: Function::named(function.strip_prefix(b":").unwrap_or(function)),
        process: match process {
            b":nemesis" | b"nemesis" => "nemesis".into(),
            _ => integer(process)
                .map(Value::Int)
                .ok_or_else(|| RecordError::NoProcess(excerpt(process)))?,
        },
        value: Value::Null,
        time: None,
    };
    let mut error = Value::Null;
    if parts.process.as_int().is_some() {
        (scanner.bytes, scanner.at) = (rest, 0);
        parts.value = value(scanner, phase)?;
        error = match scanner.rest().trim_ascii() {
            b"" if parts.value.as_text() == Some("timed-out") => parts.value.clone(),
            b"" => Value::Null,
            extra
                if matches!(phase, Phase::Invoke | Phase::Complete(Outcome::Ok))
                    && find_type(extra).is_some() =>
            {
                return Err(RecordError::SecondEvent);
            }
            extra => String::from_utf8_lossy(extra)
                .trim_start_matches(':')
                .into(),
        };
    }
    let event = Event::new(batch.lines, parts, &mut [(Field::Error, error)], options)?;
    batch.events.push(event);
    Ok(())
}

fn value(scanner: &mut Scanner<'_>, phase: Phase) -> Result<Value, RecordError> {
    let written = scanner.rest();
    let starts_like_nil = matches!(first_word(written).0, b"n" | b"ni");
    match scanner.edn_value(0) {
        Ok(_) if starts_like_nil => Err(RecordError::CutInNil),
        Ok(value) => Ok(value),
        // The outcome says all there is to know, and what follows may be any text.
        Err(_)
            if matches!(phase, Phase::Complete(Outcome::Unknown))
                && !written.is_empty()
                && !written.starts_with(b"[") =>
        {
            scanner.at = 0;
            scanner.items.clear();
            Ok(Value::Null)
        }
        Err(Stop::Incomplete) => Err(RecordError::CutInValue),
        Err(Stop::Broken) => Err(RecordError::Syntax(std::mem::take(&mut scanner.cause))),
    }
}

/// Finds `:invoke` or the like, and returns the word before it and the text after it.
fn find_type(line: &[u8]) -> Option<(&[u8], Phase, &[u8])> {
    memchr::memchr_iter(b':', line).find_map(|colon| {
        let (before, after) = line.split_at(colon);
        before.last().filter(|byte| byte.is_ascii_whitespace())?;
        let (word, rest) = first_word(after);
        let phase = Phase::named(&word[1..]).ok()?;
        let mut words = before.trim_ascii_end().rsplit(u8::is_ascii_whitespace);
        Some((words.next()?, phase, rest))
    })
}

fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let length = text.iter().position(u8::is_ascii_whitespace);
    let (word, rest) = text.split_at(length.unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

fn integer(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Whether the line has a level and names a logger other than the two that print operations.
fn is_from_another_logger(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    let words = || line.split_ascii_whitespace();
    let has_level = words()
        .take(4)
        .any(|word| matches!(word, "DEBUG" | "INFO" | "WARN" | "ERROR"));
    let prints_operations = line.contains("jepsen.util") || line.contains("jepsen.print");
    let mut from_logger = words().skip_while(|word| {
        !(word.contains('.') && word.starts_with(|first: char| first.is_ascii_lowercase()))
    });
    has_level && !prints_operations && from_logger.nth(1).is_some()
}
