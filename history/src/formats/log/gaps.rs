//! Notices a completion that was damaged so badly that it passed for other text.
//!
//! A lost invocation needs no such care: its completion is an error.

use rustc_hash::FxHashMap;

use crate::formats::ReadError;

#[derive(Default)]
pub struct Gaps {
    open: FxHashMap<i64, Open>,
    /// The latest line that was neither an event nor the start of a message.
    last_text: u32,
    /// The latest line that was skipped, though it continued nothing or had part of an event.
    last_stray: u32,
    first: Option<ReadError>,
}

struct Open {
    invoked: u32,
    /// A line that was set aside, though it looked like this operation's completion.
    lookalike: Option<u32>,
}

impl Gaps {
    /// Jepsen's processes never invoke while they have an operation open.
    pub fn invoke(&mut self, process: i64, line: u32) {
        let open = Open {
            invoked: line,
            lookalike: None,
        };
        if let Some(earlier) = self.open.insert(process, open) {
            self.suspect(process, &earlier, self.last_text);
        }
    }

    pub fn close(&mut self, process: i64) {
        self.open.remove(&process);
    }

    pub fn text(&mut self, line: u32) {
        self.last_text = line;
    }

    pub fn stray(&mut self, line: u32) {
        (self.last_text, self.last_stray) = (line, line);
    }

    pub fn lookalike(&mut self, process: i64, line: u32) {
        if let Some(open) = self.open.get_mut(&process) {
            open.lookalike.get_or_insert(line);
        }
    }

    /// No more completions will come.
    pub fn end_run(&mut self) {
        for (process, open) in std::mem::take(&mut self.open) {
            self.suspect(process, &open, self.last_stray);
        }
    }

    pub fn finish(mut self) -> Result<(), ReadError> {
        self.end_run();
        self.first.map_or(Ok(()), Err)
    }

    fn suspect(&mut self, process: i64, open: &Open, text: u32) {
        let (line, invoked) = (open.lookalike.unwrap_or(text), open.invoked);
        let is_first = |first: &ReadError| u64::from(line) < first.line;
        if line > invoked && self.first.as_ref().is_none_or(is_first) {
            let cause = format!(
                "process {process} never completes what it invoked on line {invoked}: \
                 is this its completion, damaged?"
            );
            self.first = Some(ReadError::at(line, cause));
        }
    }
}
