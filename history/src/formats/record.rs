//! Reads a block of maps, each in JSON or EDN, each an event of Jepsen's or a whole operation.

use super::ReadOptions;
use super::event::{Event, EventParts, Function, Phase};
use super::misnamed;
use super::native::{self, Written};
use super::scan::{Scanned, Scanner, Stop, excerpt};
use super::source::BYTE_ORDER_MARK;
use super::usual;
use crate::Value;

/// What one block holds. Its lines count from zero.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Event>,
    pub ops: Vec<Written>,
    /// The brackets around the records, with their lines.
    pub brackets: Vec<(u32, u8)>,
    pub other_lines: u64,
    /// The bytes and line breaks before the first record that the block does not hold whole.
    pub bytes: usize,
    pub lines: u32,
    pub error: Option<(u32, String)>,
}

/// Most events are longer than this, so room for a block's is seldom made twice.
const SHORT_EVENT_BYTES: usize = 40;

/// What is reserved stays small even for a block that one long record has swollen.
const MAX_EVENTS_RESERVED: usize = 4096;

/// After so many records in a row that the fast path did not take, it is tried no more in the block.
const MAX_UNUSUAL: u32 = 16;

impl Batch {
    #[inline]
    pub fn add(&mut self, event: Event, block_bytes: usize) {
        if self.events.is_empty() {
            self.events
                .reserve(MAX_EVENTS_RESERVED.min(block_bytes / SHORT_EVENT_BYTES));
        }
        self.events.push(event);
    }
}

/// The keys that mean something. All others are read and ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Type,
    F,
    Process,
    Value,
    Time,
    Key,
    Error,
    Node,
    Final,
    Sent,
    OpId,
    ProcessId,
    OpType,
    OpKind,
    Input,
    Output,
    Outcome,
    InvokeTs,
    CompleteTs,
    ClockError,
    SendLag,
    NodeSeen,
    FaultEpoch,
    TimeoutMarker,
    IdempotencyKey,
    Tenant,
    /// What Jepsen's events have no key for, in EDN that Refute wrote.
    Refute,
    /// What other tools call an input or an output. It is not read.
    Lookalike,
}

impl Field {
    #[inline]
    fn named(name: &[u8]) -> Option<Field> {
        Some(match name {
            b"type" => Field::Type,
            b"f" => Field::F,
            b"process" => Field::Process,
            b"value" => Field::Value,
            b"time" => Field::Time,
            b"key" => Field::Key,
            b"error" => Field::Error,
            b"node" => Field::Node,
            b"final" | b"final?" => Field::Final,
            b"sent" => Field::Sent,
            b"op_id" => Field::OpId,
            b"process_id" => Field::ProcessId,
            b"op_type" => Field::OpType,
            b"op_kind" => Field::OpKind,
            b"input" => Field::Input,
            b"output" => Field::Output,
            b"outcome" => Field::Outcome,
            b"invoke_ts" => Field::InvokeTs,
            b"complete_ts" => Field::CompleteTs,
            b"clock_error" => Field::ClockError,
            b"send_lag" => Field::SendLag,
            b"node_seen" => Field::NodeSeen,
            b"fault_epoch" => Field::FaultEpoch,
            b"timeout_marker" => Field::TimeoutMarker,
            b"idempotency_key" => Field::IdempotencyKey,
            b"tenant" => Field::Tenant,
            b"refute" => Field::Refute,
            b"arg" | b"args" | b"val" | b"result" | b"return" | b"response" => Field::Lookalike,
            _ => return None,
        })
    }

    fn bit(self) -> u32 {
        // Several keys share that field, so it may repeat.
        u32::from(self != Field::Lookalike) << self as u32
    }
}

pub fn parse(bytes: &[u8], is_last: bool, options: &ReadOptions) -> Batch {
    let mut reader = Records {
        scanner: Scanner::new(bytes, is_last),
        options,
        batch: Batch::default(),
        fields: Vec::new(),
        names: native::Names::default(),
        unusual: 0,
    };
    let stop = loop {
        let next = reader.scanner.edn_next();
        (reader.batch.bytes, reader.batch.lines) = (reader.scanner.at, reader.scanner.line);
        if let Err(stop) = next.and_then(|byte| reader.form(byte)) {
            break stop;
        }
    };
    let (mut batch, scanner) = (reader.batch, reader.scanner);
    let cause = match stop {
        Stop::Incomplete if !is_last || batch.bytes == bytes.len() => return batch,
        Stop::Incomplete => "the record that begins here is never closed".to_owned(),
        Stop::Broken => match scanner.line - batch.lines {
            0 => scanner.cause,
            1 => format!("{} on the next line", scanner.cause),
            later => format!("{}, {later} lines further on", scanner.cause),
        },
    };
    batch.error = Some((batch.lines, cause));
    batch
}

struct Records<'a> {
    scanner: Scanner<'a>,
    options: &'a ReadOptions,
    batch: Batch,
    /// The current record's fields, other than those that every event has.
    fields: Vec<(Field, Value)>,
    names: native::Names,
    /// How many records in a row the fast path has not taken.
    unusual: u32,
}

impl<'a> Records<'a> {
    fn form(&mut self, first: u8) -> Scanned<()> {
        let scanner = &mut self.scanner;
        match first {
            b'{' => {
                scanner.at += 1;
                return match scanner.edn_next()? {
                    b'"' => self.record::<true>(),
                    _ => self.record::<false>(),
                };
            }
            b'[' | b']' | b'(' | b')' => {
                self.batch.brackets.push((scanner.line, first));
                scanner.at += 1;
            }
            b'#' if scanner.rest().starts_with(b"#_") => scanner.edn_discard(0)?,
            b'#' => {
                scanner.token()?;
                if !matches!(scanner.edn_next()?, b'{' | b'[' | b'(') {
                    return scanner.expected("a record after the tag");
                }
            }
            // Files joined with `cat` have one at each seam.
            _ if scanner.rest().starts_with(BYTE_ORDER_MARK) => scanner.at += BYTE_ORDER_MARK.len(),
            _ if BYTE_ORDER_MARK.starts_with(scanner.rest()) => return Err(Stop::Incomplete),
            _ => return scanner.expected("an operation in `{…}`"),
        }
        Ok(())
    }

    fn record<const JSON: bool>(&mut self) -> Scanned<()> {
        if self.unusual < MAX_UNUSUAL {
            let scanner = &mut self.scanner;
            let start = (scanner.at, scanner.line, scanner.items.len());
            if let Some(event) = usual::event::<JSON>(scanner, self.batch.lines, self.options) {
                self.unusual = 0;
                self.batch.add(event, scanner.bytes.len());
                return Ok(());
            }
            (scanner.at, scanner.line, self.unusual) = (start.0, start.1, self.unusual + 1);
            scanner.items.truncate(start.2);
        }
        self.any_record::<JSON>()
    }

    fn any_record<const JSON: bool>(&mut self) -> Scanned<()> {
        let mut parts = EventParts::default();
        let (mut seen, mut has_lookalike) = (0, false);
        self.fields.clear();
        while JSON || self.scanner.edn_next_form(0)? != b'}' {
            let key_at = self.scanner.at;
            let field = self.name::<JSON, _>(true, Field::named)?;
            if JSON {
                self.scanner.json_colon()?;
            }
            let bit = field.map_or(0, Field::bit);
            if seen & bit != 0 {
                let repeated = excerpt(&self.scanner.bytes[key_at..self.scanner.at]);
                let repeated = repeated.trim_matches([':', '"', ' ']);
                return self
                    .scanner
                    .broken(format!("the key `{repeated}` is repeated"));
            }
            seen |= bit;
            has_lookalike |= matches!(field, Some(Field::Value | Field::Lookalike));
            match field {
                Some(Field::Type) => parts.phase = Some(self.name::<JSON, _>(false, Phase::named)?),
                Some(Field::F) => parts.function = self.name::<JSON, _>(false, Function::named)?,
                Some(Field::Process) => parts.process = self.value::<JSON>()?,
                Some(Field::Value) => parts.value = self.value::<JSON>()?,
                Some(Field::Time) => parts.time = self.value::<JSON>()?.as_int(),
                Some(field) => {
                    let value = self.value::<JSON>()?;
                    self.fields.push((field, value));
                }
                None => drop(self.value::<JSON>()?),
            }
            if JSON && !self.scanner.json_continues(b'}')? {
                break;
            }
        }
        self.scanner.at += usize::from(!JSON);
        let (line, options) = (self.batch.lines, self.options);
        let stored = match seen & Field::OpType.bit() {
            0 => Event::new(line, parts, &mut self.fields, options)
                .and_then(|event| misnamed::require_value(event, seen & Field::Value.bit() != 0))
                .map(|event| self.batch.add(event, self.scanner.bytes.len())),
            _ => native::operation(
                line,
                &mut self.fields,
                has_lookalike,
                parts.phase.and_then(Result::ok),
                &mut self.names,
                options,
            )
            .map(|written| self.batch.ops.push(written)),
        };
        stored.or_else(|cause| {
            self.scanner.line = line;
            self.scanner.broken(cause.to_string())
        })
    }

    #[inline]
    fn value<const JSON: bool>(&mut self) -> Scanned<Value> {
        match JSON {
            true => self.scanner.json_value(0),
            false => self.scanner.edn_value(0),
        }
    }

    /// Looks a string or keyword up without copying it.
    #[inline]
    fn name<const JSON: bool, T>(&mut self, is_key: bool, find: fn(&[u8]) -> T) -> Scanned<T> {
        let first = match JSON {
            true => self.scanner.json_next()?,
            false => self.scanner.edn_next()?,
        };
        if !JSON && first == b':' {
            return Ok(find(&self.scanner.token()?[1..]));
        }
        if let Some(name) = self.scanner.plain_string() {
            return Ok(find(name));
        }
        if is_key && first != b'"' {
            let key = if JSON {
                "a key in quotes"
            } else {
                "a keyword or `}`"
            };
            return self.scanner.expected(key);
        }
        Ok(find(self.value::<JSON>()?.to_plain().as_bytes()))
    }
}
