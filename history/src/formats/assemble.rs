//! Builds a history from the batches of a file, in order.

use super::error::Limit;
use super::misnamed::MisnamedKeys;
use super::native::Written;
use super::packing::Packer;
use super::pairing::Pairing;
use super::record::Batch;
use super::{History, ReadError, ReadOptions};
use crate::{Outcome, Timeline};

const MIXED: &str = "the file mixes Jepsen's events with whole operations";

pub struct Assembly<'a> {
    options: &'a ReadOptions,
    history: History,
    pairing: Pairing,
    packer: Option<Packer>,
    misnamed: MisnamedKeys,
    /// The line on which the next batch begins.
    pub line: u32,
    open_bracket: Option<(u32, u8)>,
    /// Rising ids need no search for repeats.
    ids_rise: bool,
}

impl<'a> Assembly<'a> {
    pub fn new(options: &'a ReadOptions, packer: Option<Packer>) -> Assembly<'a> {
        Assembly {
            options,
            history: History::default(),
            pairing: Pairing::default(),
            packer,
            misnamed: MisnamedKeys::default(),
            line: 1,
            open_bracket: None,
            ids_rise: true,
        }
    }

    pub fn add(&mut self, batch: Batch) -> Result<(), ReadError> {
        let base = self.line;
        let last = batch.error.as_ref().map_or(batch.lines, |(line, _)| *line);
        self.line = base
            .checked_add(last)
            .ok_or_else(|| ReadError::at(base, Limit::Lines))?;
        self.history.set_aside += batch.other_lines;
        let mut brackets = batch.brackets.into_iter();
        let bracketed = brackets.try_for_each(|(line, bracket)| self.bracket(base + line, bracket));
        let first_event = batch.events.first().map(|event| event.line);
        let first_op = batch.ops.first().map(|written| written.line);
        if self.history.lines.is_empty()
            && first_event.is_some_and(|line| first_op.is_none_or(|op| line < op))
        {
            (self.history.has_events, self.history.timeline) = (true, Timeline::Lines);
        }
        let (stored, stray) = if self.history.has_events {
            self.history.ops.reserve(batch.events.len() / 2);
            let stored = batch.events.into_iter().try_for_each(|mut event| {
                event.line += base;
                let line = event.line;
                let added = self.pairing.add(event, &mut self.history, self.options);
                added.map_err(|cause| ReadError::at(line, cause))
            });
            (stored, first_op)
        } else {
            let mut ops = batch.ops.into_iter();
            (
                ops.try_for_each(|written| self.operation(base + written.line, written)),
                first_event,
            )
        };
        if let Some(packer) = &mut self.packer {
            packer.pack(&mut self.history.ops, false);
        }
        let errors = [
            bracketed.err(),
            stray.map(|line| ReadError::at(base + line, MIXED)),
            stored.err(),
            batch
                .error
                .map(|(line, cause)| ReadError::at(base + line, cause)),
        ];
        errors
            .into_iter()
            .flatten()
            .min_by_key(|error| error.line)
            .map_or(Ok(()), Err)
    }

    fn bracket(&mut self, line: u32, bracket: u8) -> Result<(), ReadError> {
        self.open_bracket = match (self.open_bracket, bracket) {
            (None, b'[' | b'(') => Some((line, bracket)),
            (Some((_, b'[')), b']') | (Some((_, b'(')), b')') => None,
            (_, b'[' | b'(') => {
                return Err(ReadError::at(
                    line,
                    "expected an operation in `{…}`, but found a nested list",
                ));
            }
            _ => {
                return Err(ReadError::at(
                    line,
                    format!("`{}` closes nothing", char::from(bracket)),
                ));
            }
        };
        Ok(())
    }

    fn operation(&mut self, line: u32, written: Written) -> Result<(), ReadError> {
        self.misnamed.add(line, &written);
        let (history, mut op) = (&mut self.history, written.op);
        let position = history.ops.len();
        let timeline = if written.has_times {
            Timeline::Nanos
        } else {
            Timeline::Events
        };
        if position > 0 && timeline != history.timeline {
            return Err(ReadError::at(
                line,
                "some operations have an `invoke_ts` and others have none",
            ));
        }
        history.timeline = timeline;
        if !written.has_times {
            op.invoke_ts = position as i64;
            if op.outcome != Outcome::Unknown {
                op.complete_ts = op.invoke_ts;
            }
        }
        if !written.has_id {
            op.op_id = position as u64;
        }
        if !written.has_process {
            op.process_id = op.op_id;
        }
        self.ids_rise &= history.ops.last().is_none_or(|last| last.op_id < op.op_id);
        history.ops.push(op);
        history.lines.push(line);
        Ok(())
    }

    pub fn finish(mut self) -> Result<History, ReadError> {
        if let Some((line, bracket)) = self.open_bracket {
            let bracket = char::from(bracket);
            let cause =
                format!("the `{bracket}` on line {line} is never closed: is the file cut short?");
            return Err(ReadError::at(
                self.history.lines.last().copied().unwrap_or(line),
                cause,
            ));
        }
        if let Some(line) = self.pairing.unsplit_tuples(self.options) {
            return Err(ReadError::at(
                line,
                "every value is a `[key value]` tuple: pass `--independent`",
            ));
        }
        if let Some((key, line)) = self.misnamed.first() {
            let cause = format!("no line has an `{key}`: is this operation's under another key?");
            return Err(ReadError::at(line, cause));
        }
        if !self.ids_rise {
            let ids = self.history.ops.iter().map(|op| op.op_id);
            let mut ids: Vec<_> = ids.zip(self.history.lines.iter().copied()).collect();
            ids.sort_unstable();
            let repeats = ids
                .array_windows()
                .filter(|[first, second]| first.0 == second.0);
            if let Some([(id, first), (_, line)]) = repeats.min_by_key(|[_, second]| second.1) {
                return Err(ReadError::at(
                    *line,
                    format!("`op_id` {id} was already used on line {first}"),
                ));
            }
        }
        self.history.doubtful_keys = self.pairing.completions.finish(&mut self.history.ops);
        if let Some(packer) = self.packer {
            packer.finish(&mut self.history);
        }
        Ok(self.history)
    }
}
