//! Cuts text into blocks and parses them, on several threads if there are many.
//!
//! Each block is parsed on the guess that it begins between two records. Blocks end at a line
//! break, so the guess is right for a record a line; where it is wrong, the block is parsed again
//! behind the record that reaches into it.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::mpsc;

use super::assemble::Assembly;
use super::error::Limit;
use super::log::Log;
use super::packing::Packer;
use super::record::{self, Batch};
use super::{History, ReadError, ReadOptions};

/// Small enough for a block and its records to stay in the processor's cache.
const BLOCK_BYTES: usize = 128 << 10;

/// Holds a read of five million elements, and bounds the cost of a bracket that never closes.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// Beyond this, the one thread that joins the records cannot keep up.
const MAX_THREADS: usize = 4;

/// Enough waiting blocks that no thread runs dry.
const BLOCKS_PER_THREAD: usize = 4;

type Parser = fn(&[u8], bool, &ReadOptions) -> Batch;

pub struct Block {
    pub bytes: Vec<u8>,
    pub is_last: bool,
}

pub struct Cutter<R> {
    text: R,
    next_start: Vec<u8>,
    lines: u64,
}

impl<R: Read> Cutter<R> {
    pub fn new(text: R) -> Cutter<R> {
        Cutter {
            text,
            next_start: Vec::new(),
            lines: 0,
        }
    }

    pub fn next(&mut self) -> Result<Block, ReadError> {
        let mut bytes = Vec::with_capacity(self.next_start.len() + BLOCK_BYTES);
        bytes.append(&mut self.next_start);
        let read = self
            .text
            .by_ref()
            .take(BLOCK_BYTES as u64)
            .read_to_end(&mut bytes);
        self.lines += memchr::memchr_iter(b'\n', &bytes).count() as u64;
        let length = read.map_err(|error| ReadError {
            line: self.lines + 1,
            cause: error.to_string(),
        })?;
        let is_last = length < BLOCK_BYTES;
        // A file on one line is most likely cut between records after a closing brace.
        let cut = memchr::memrchr(b'\n', &bytes).or_else(|| memchr::memrchr(b'}', &bytes));
        if let Some(cut) = cut.filter(|_| !is_last) {
            self.next_start.extend(bytes.drain(cut + 1..));
        }
        Ok(Block { bytes, is_last })
    }
}

struct Joiner<'a> {
    assembly: Assembly<'a>,
    options: &'a ReadOptions,
    parser: Option<Parser>,
    /// In place of a parser, for a file of log lines.
    log: Option<Log>,
    /// The start of a record that the blocks so far do not hold whole.
    unfinished: Vec<u8>,
    /// Waiting until it has doubled keeps a long record from being parsed again and again.
    retry_at: usize,
}

impl Joiner<'_> {
    fn add(&mut self, block: Block, guess: Option<Batch>) -> Result<(), ReadError> {
        let guess = guess.filter(|_| self.unfinished.is_empty());
        match self.unfinished.is_empty() {
            true => self.unfinished = block.bytes,
            false => self.unfinished.extend(block.bytes),
        }
        if self.unfinished.len() < self.retry_at && !block.is_last {
            return Ok(());
        }
        if self.parser.is_none() && self.log.is_none() && !self.unfinished.trim_ascii().is_empty() {
            self.parser = choose_parser(&self.unfinished);
            self.log = self.parser.is_none().then(Log::default);
        }
        let parse = self.parser.unwrap_or(record::parse);
        let batch = match &mut self.log {
            Some(log) => log.parse(&self.unfinished, block.is_last, self.options)?,
            None => guess.unwrap_or_else(|| parse(&self.unfinished, block.is_last, self.options)),
        };
        self.unfinished.drain(..batch.bytes);
        self.retry_at = (2 * self.unfinished.len()).min(MAX_RECORD_BYTES);
        self.assembly.add(batch)?;
        if self.unfinished.len() >= MAX_RECORD_BYTES {
            return Err(ReadError::at(self.assembly.line, Limit::Record));
        }
        Ok(())
    }
}

/// None is chosen for log lines.
fn choose_parser(start: &[u8]) -> Option<Parser> {
    Some(match start.trim_ascii_start() {
        // Some loggers begin a line with the time or the level in brackets.
        [b'[', second, ..] if second.is_ascii_alphanumeric() => return None,
        [b'{' | b'[' | b'(' | b';' | b'#', ..] => record::parse,
        _ => return None,
    })
}

pub fn read(
    text: impl Read,
    options: &ReadOptions,
    packer: Option<Packer>,
) -> Result<History, ReadError> {
    let mut cutter = Cutter::new(text);
    let mut joiner = Joiner {
        assembly: Assembly::new(options, packer),
        options,
        parser: None,
        log: None,
        unfinished: Vec::new(),
        retry_at: 0,
    };
    loop {
        let block = cutter.next()?;
        let is_last = block.is_last;
        joiner.add(block, None)?;
        if is_last {
            break;
        }
        if let Some(parse) = joiner.parser.filter(|_| options.threads > 1) {
            read_in_parallel(&mut cutter, &mut joiner, parse)?;
            break;
        }
    }
    joiner.log.map_or(Ok(()), Log::finish)?;
    joiner.assembly.finish()
}

/// glibc grows a thread's heap a page at a time, with a system call for each. Asking for much at
/// once and giving it back grows the heap in one step, and touches no memory.
fn make_room() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(
        16 * BLOCK_BYTES,
    )));
}

fn read_in_parallel(
    cutter: &mut Cutter<impl Read>,
    joiner: &mut Joiner<'_>,
    parse: Parser,
) -> Result<(), ReadError> {
    let options = joiner.options;
    std::thread::scope(|scope| {
        let spawn = |_| {
            let (blocks, inbox) = mpsc::channel::<Block>();
            let (outbox, batches) = mpsc::channel();
            scope.spawn(move || {
                inbox.into_iter().try_for_each(|block| {
                    make_room();
                    let batch = parse(&block.bytes, block.is_last, options);
                    outbox.send((block, batch)).ok()
                })
            });
            (blocks, batches)
        };
        let workers: Vec<_> = (0..options.threads.min(MAX_THREADS)).map(spawn).collect();
        let mut waiting = VecDeque::new();
        let mut ended = None;
        for (blocks, batches) in workers.iter().cycle() {
            if ended.is_none() {
                match cutter.next() {
                    Ok(block) => {
                        ended = block.is_last.then_some(Ok(()));
                        // A worker is gone only after a panic, which the scope passes on.
                        let _ = blocks.send(block);
                        waiting.push_back(batches);
                    }
                    Err(error) => ended = Some(Err(error)),
                }
            }
            if ended.is_some() || waiting.len() >= workers.len() * BLOCKS_PER_THREAD {
                let Some(Ok((block, batch))) = waiting.pop_front().map(mpsc::Receiver::recv) else {
                    break;
                };
                joiner.add(block, Some(batch))?;
            }
        }
        ended.unwrap_or(Ok(()))
    })
}
