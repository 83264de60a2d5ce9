//! `history.txt` and `jepsen.log`: events, one a line, among messages of any length.
//!
//! What a line means depends on those before it, so one thread reads them in order.

mod event;
mod gaps;
mod line;

use jiff::civil::DateTime;
use memchr::memmem;

use self::gaps::Gaps;
use self::line::{EVENT_LOGGERS, Header, Split, contains, first_word, integer, resembles_event};
use super::error::RecordError;
use super::event::{Event, Function, Phase};
use super::record::{Batch, Field};
use super::scan::{Scanner, excerpt};
use super::source::BYTE_ORDER_MARK;
use super::{ReadError, ReadOptions};
use crate::{OpType, Outcome, Value};

/// How much a build tool may print before the first message. Beyond it, the file is no log.
const MAX_PREAMBLE_LINES: u32 = 10_000;

/// What the line before was part of.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Context {
    #[default]
    Start,
    /// An event that is whole.
    Event,
    /// A message, an event's error or the nemesis's value, which this line may continue.
    Text,
}

#[derive(Default)]
pub struct Log {
    /// The number of the line being read.
    line: u32,
    context: Context,
    /// The first line, if it was neither an event nor a message. Only a message excuses it.
    preamble: Option<ReadError>,
    has_messages: bool,
    has_events: bool,
    has_bare_events: bool,
    /// Events come through Jepsen's own logger, so those in other messages are only quoted.
    has_logged_events: bool,
    is_maelstrom: bool,
    reads_are_final: bool,
    first_time: Option<DateTime>,
    gaps: Gaps,
}

impl Log {
    pub fn parse(
        &mut self,
        bytes: &[u8],
        is_last: bool,
        options: &ReadOptions,
    ) -> Result<Batch, ReadError> {
        self.has_logged_events = self.has_logged_events || holds_logged_event(bytes);
        let mut batch = Batch::default();
        let mut scanner = Scanner::new(&[], true);
        while batch.bytes < bytes.len() {
            let rest = &bytes[batch.bytes..];
            let line = match memchr::memchr(b'\n', rest) {
                Some(length) => &rest[..=length],
                None if is_last => rest,
                None => break,
            };
            self.line = self.line.saturating_add(1);
            let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
            if let Err(cause) = self.add(text, &mut scanner, &mut batch, options) {
                batch.error = Some((batch.lines, cause.to_string()));
                break;
            }
            batch.bytes += line.len();
            batch.lines += 1;
        }
        let has_begun = self.has_events || batch.error.is_some() || self.line > MAX_PREAMBLE_LINES;
        let unexcused = self.preamble.take_if(|_| has_begun || is_last);
        unexcused.map_or(Ok(batch), Err)
    }

    pub fn finish(self) -> Result<(), ReadError> {
        self.gaps.finish()
    }

    fn add<'a>(
        &mut self,
        raw: &'a [u8],
        scanner: &mut Scanner<'a>,
        batch: &mut Batch,
        options: &ReadOptions,
    ) -> Result<(), RecordError> {
        let line = raw.trim_ascii();
        if line.is_empty() {
            return Ok(());
        }
        if let Some(split) = Split::of(line).filter(Split::is_event) {
            if !self.is_quoted(&split, line) {
                let event = self.event(&split, raw, scanner, batch.lines, options)?;
                batch.events.push(event);
                return Ok(());
            }
            if let Some(process) = integer(split.process).filter(|_| split.phase != Phase::Invoke) {
                self.gaps.lookalike(process, self.line);
            }
        } else if contains(line, b"\t:") {
            // Little but an event has a keyword after a tab.
            self.gaps.stray(self.line);
        }
        match Header::of(line).filter(|_| !starts_with_process(raw)) {
            Some(header) => {
                batch.other_lines += 1;
                self.message(&header, line)
            }
            None => self.text(raw),
        }
    }

    /// Whether a line that reads as an event is part of some other text.
    fn is_quoted(&self, split: &Split<'_>, line: &[u8]) -> bool {
        let is_in_text = self.context == Context::Text;
        match self.has_logged_events {
            true if split.is_from_event_logger() => false,
            true => is_in_text || !split.prefix.is_empty() && Header::of(line).is_some(),
            false => is_in_text && self.has_bare_events && !split.prefix.is_empty(),
        }
    }

    fn event<'a>(
        &mut self,
        split: &Split<'a>,
        raw: &[u8],
        scanner: &mut Scanner<'a>,
        line: u32,
        options: &ReadOptions,
    ) -> Result<Event, RecordError> {
        let mut printed = event::parse(split, scanner)?;
        let is_bare = split.prefix.is_empty();
        if !is_bare && !self.has_events && Header::of(raw.trim_ascii()).is_some() {
            (self.has_messages, self.preamble) = (true, None);
        }
        (self.has_events, self.has_bare_events) = (true, is_bare);
        // An error may begin with a line break, and a logger trims the tab before it.
        let may_have_error = matches!(
            split.phase,
            Phase::Complete(Outcome::Fail | Outcome::Unknown)
        ) && (!is_bare || raw[raw.trim_ascii_end().len()..].contains(&b'\t'));
        self.context = match printed.ends_in_text || may_have_error {
            true => Context::Text,
            false => Context::Event,
        };
        match (printed.parts.process.as_int(), split.phase) {
            (Some(process), Phase::Invoke) => self.gaps.invoke(process, self.line),
            (Some(process), _) => self.gaps.close(process),
            (None, _) => {}
        }
        printed.parts.time = split.time().and_then(|time| {
            let first = *self.first_time.get_or_insert(time);
            time.duration_since(first).as_nanos().try_into().ok()
        });
        let is_final = self.reads_are_final
            && split.phase == Phase::Invoke
            && matches!(printed.parts.function, Function::Known(OpType::Read));
        let is_final = if is_final {
            Value::Bool(true)
        } else {
            Value::Null
        };
        let mut fields = [(Field::Error, printed.error), (Field::Final, is_final)];
        Event::new(line, printed.parts, &mut fields, options)
    }

    fn message(&mut self, header: &Header<'_>, line: &[u8]) -> Result<(), RecordError> {
        let message = header.message;
        (self.context, self.has_messages) = (Context::Text, true);
        self.preamble.take_if(|_| !self.has_events);
        self.is_maelstrom |= header.logger.starts_with(b"maelstrom.");
        let begins = |start: &str| message.starts_with(start.as_bytes());
        if EVENT_LOGGERS.contains(&header.logger) {
            // Old versions print `nil nil` for a client that returned nothing, and then report a crash.
            let is_damaged = message.is_empty()
                || message == b"-"
                || integer(message).is_some()
                || message.contains(&b'\t') && message != b"nil\tnil"
                || resembles_event(message);
            if is_damaged {
                return Err(damaged(message, line));
            } else if let Some(process) = integer(first_word(message).0) {
                self.gaps.lookalike(process, self.line);
            } else if contains(line, b"worker") && !contains(line, b"nemesis") {
                self.gaps.stray(self.line);
            }
        } else if let Some(rest) = message.strip_prefix(b"Process ") {
            // A crash takes the place of the completion.
            if let (process, b"crashed" | b"indeterminate") = first_word(rest)
                && let Some(process) = integer(process)
            {
                self.gaps.close(process);
            }
        } else if header.logger == b"jepsen.core" && begins("Running test") && self.has_events {
            return Err(RecordError::SecondRun);
        } else if header.logger == b"jepsen.core" && (begins("Run complete") || begins("Analyz")) {
            self.gaps.end_run();
        } else if begins("Waiting for recovery") {
            // The lines have no `:final?`, which Maelstrom puts on every read from here on.
            self.reads_are_final = self.is_maelstrom;
        }
        Ok(())
    }

    fn text(&mut self, raw: &[u8]) -> Result<(), RecordError> {
        let line = raw.trim_ascii();
        if resembles_event(raw) && !(self.has_logged_events && self.context == Context::Text) {
            return Err(damaged(line, line));
        }
        let is_cut_short = !raw.ends_with(b"\n");
        match self.context {
            Context::Start => {
                let error = || ReadError::at(self.line, damaged(line, line));
                self.preamble.get_or_insert_with(error);
            }
            Context::Text => {
                self.gaps.text(self.line);
                let has_type = Phase::named(first_word(first_word(line).1).0).is_ok();
                let is_alike = resembles_event(raw) || has_type || is_cut_short;
                if let Some(process) = integer(first_word(line).0).filter(|_| is_alike) {
                    self.gaps.lookalike(process, self.line);
                }
            }
            Context::Event if !self.has_messages => return Err(damaged(line, line)),
            // The log ends before this line says what it is.
            Context::Event if is_cut_short => {}
            Context::Event if line::is_stack_trace(line) => self.context = Context::Text,
            // A terminal also shows what the test printed by itself.
            Context::Event if line[0].is_ascii_alphabetic() || line[0] == b'{' => {
                self.gaps.stray(self.line);
            }
            Context::Event => return Err(damaged(line, line)),
        }
        Ok(())
    }
}

/// Such a line may have a level among its words, but only in its error.
fn starts_with_process(line: &[u8]) -> bool {
    integer(first_word(line).0).is_some() && resembles_event(line)
}

fn damaged(event: &[u8], line: &[u8]) -> RecordError {
    match Split::of(event) {
        Some(split) if split.is_event() => RecordError::SecondEvent,
        Some(split) => RecordError::NoProcess(excerpt(split.process)),
        None if event.is_empty() => RecordError::UnknownFormat(excerpt(line)),
        None => RecordError::UnknownFormat(excerpt(event)),
    }
}

/// Looks ahead, since the test's options are printed before its first event.
fn holds_logged_event(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    memmem::find(bytes, b"jepsen.").is_some()
        && lines.any(|line| {
            Split::of(line).is_some_and(|it| it.is_event() && it.is_from_event_logger())
        })
}
