//! What one line of a log looks like, whatever surrounds it.

use jiff::civil::DateTime;
use memchr::memmem;

use crate::formats::event::Phase;

/// The loggers through which Jepsen prints events.
pub const EVENT_LOGGERS: [&[u8]; 2] = [b"jepsen.util", b"jepsen.print"];

/// A date, a time, a zone and a container's name may come before the level.
const WORDS_BEFORE_LEVEL: usize = 5;

/// The first line of a logger's message.
pub struct Header<'a> {
    pub logger: &'a [u8],
    pub message: &'a [u8],
}

impl<'a> Header<'a> {
    /// The usual layouts all have a level, then perhaps a time and a thread, then the logger.
    pub fn of(line: &'a [u8]) -> Option<Header<'a>> {
        let mut words = Words(line);
        words.by_ref().take(WORDS_BEFORE_LEVEL + 1).find(is_level)?;
        let (after_level, mut is_bracketed) = (words.0, false);
        while let Some(word) = words.next() {
            is_bracketed |= word.starts_with(b"[");
            let is_dotted = word.contains(&b'.') && word[0].is_ascii_lowercase();
            let logger = word.strip_suffix(b":");
            if !is_bracketed && (logger.is_some() || is_dotted) {
                let logger = logger.unwrap_or(word);
                let message = words.0.strip_prefix(b"- ").unwrap_or(words.0);
                let is_whole = logger.len() < word.len() || !words.0.is_empty();
                return is_whole.then_some(Header { logger, message });
            }
            is_bracketed &= !word.ends_with(b"]");
        }
        let dash = memmem::find(after_level, b" - ")?;
        Some(Header {
            logger: b"",
            message: &after_level[dash + 3..],
        })
    }
}

fn is_level(word: &&[u8]) -> bool {
    let bare = word.strip_prefix(b"[").and_then(|it| it.strip_suffix(b"]"));
    matches!(
        bare.unwrap_or(word),
        b"TRACE" | b"DEBUG" | b"INFO" | b"WARN" | b"WARNING" | b"ERROR" | b"FATAL"
    )
}

/// A line cut at its first `:invoke`, `:ok`, `:fail` or `:info`.
pub struct Split<'a> {
    pub prefix: &'a [u8],
    pub process: &'a [u8],
    pub phase: Phase,
    pub rest: &'a [u8],
}

impl<'a> Split<'a> {
    pub fn of(line: &'a [u8]) -> Option<Split<'a>> {
        memchr::memchr_iter(b':', line).find_map(|colon| {
            let (before, after) = line.split_at(colon);
            before.last().filter(|byte| byte.is_ascii_whitespace())?;
            let (word, rest) = first_word(after);
            let phase = Phase::named(&word[1..]).ok()?;
            let before = before.trim_ascii_end();
            let space = before.iter().rposition(u8::is_ascii_whitespace);
            let (prefix, process) = before.split_at(space.map_or(0, |space| space + 1));
            Some(Split {
                prefix,
                process,
                phase,
                rest,
            })
        })
    }

    pub fn is_event(&self) -> bool {
        matches!(self.process, b":nemesis" | b"nemesis") || integer(self.process).is_some()
    }

    pub fn is_from_event_logger(&self) -> bool {
        EVENT_LOGGERS.iter().any(|name| contains(self.prefix, name))
    }

    /// The time in the prefix, if it has a date and fractions of a second.
    pub fn time(&self) -> Option<DateTime> {
        const SECONDS_END: usize = "2000-01-01 00:00:00".len();
        let text = &self.prefix[self.prefix.iter().position(u8::is_ascii_digit)?..];
        let fraction = text.get(SECONDS_END + 1..)?.iter();
        let digits = fraction.take_while(|byte| byte.is_ascii_digit()).count();
        let time = str::from_utf8(&text[..SECONDS_END + 1 + digits]).ok()?;
        time.parse().ok().filter(|_| digits >= 3)
    }
}

/// Whether the line has a type between tabs, which no prose or printed map has.
pub fn has_type_between_tabs(line: &[u8]) -> bool {
    let mut fields = line.split(|&byte| byte == b'\t');
    line.contains(&b'\t') && fields.any(is_type)
}

fn is_type(word: &[u8]) -> bool {
    word.starts_with(b":") && Phase::named(word).is_ok()
}

/// Whether enough of `0 :ok :read 3` is left for the line to be a damaged event.
pub fn resembles_event(line: &[u8]) -> bool {
    let mut words = Words(line.trim_ascii());
    let [first, second, third] = [(); 3].map(|()| words.next().unwrap_or_default());
    let is_keyword = |word: &[u8]| word.starts_with(b":");
    let digits = first.iter().take_while(|it| it.is_ascii_digit()).count();
    let has_process = digits > 0 && digits == first.len();
    let has_tab_next = line.get(digits) == Some(&b'\t');
    // A printed map indents its later lines, and they may well read `1 :ok`.
    let begins_alike = !line.starts_with(b" ")
        && (has_process && (is_keyword(second) || is_keyword(third) || has_tab_next)
            || is_type(&first[digits..]) && is_keyword(second)
            || is_type(second) && is_keyword(third) && first[0].is_ascii_alphanumeric());
    begins_alike || has_type_between_tabs(line)
}

/// Whether it is a line of a Java stack trace.
pub fn is_stack_trace(line: &[u8]) -> bool {
    let first = first_word(line).0;
    matches!(first, b"at" | b"Caused" | b"...")
        || contains(first, b"Exception")
        || contains(first, b"Error")
}

pub fn contains(text: &[u8], part: &[u8]) -> bool {
    memmem::find(text, part).is_some()
}

/// Holds the text that is left.
struct Words<'a>(&'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let (word, rest) = first_word(self.0);
        self.0 = rest;
        (!word.is_empty()).then_some(word)
    }
}

pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let length = text.iter().position(u8::is_ascii_whitespace);
    let (word, rest) = text.split_at(length.unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

pub fn integer(word: &[u8]) -> Option<i64> {
    str::from_utf8(word).ok()?.parse().ok()
}
