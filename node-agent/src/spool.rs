//! A bounded queue on disk, of the entries that the coordinator has not yet acknowledged.
//!
//! It is a ring in a file without a name. An agent that dies has lost its trials anyway, so
//! nothing needs to outlive it.
//!
//! The agent's runtime keeps the leases, so it never touches the file, and never waits for a lock
//! that is held while the file is touched.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use refute_history::Logs;
use refute_proto::{Content, MAX_MESSAGE_BYTES, Recorded, clock};
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use crate::lock;
use crate::watches::Watches;

/// Room that operations and logs leave, so that the exit of a process can always be recorded.
const RESERVE_BYTES: u64 = 256 << 10;

/// Leaves room for the envelope within one message.
const MAX_ENTRY_BYTES: u64 = MAX_MESSAGE_BYTES as u64 - 1024;

pub struct Spool {
    file: File,
    bulk_bytes: u64,
    ring: Mutex<Ring>,
    /// Held for the whole of a write, which `ring` is not.
    writing: Mutex<()>,
    changed: Notify,
}

#[derive(Default)]
struct Ring {
    /// How many entries were acknowledged.
    forgotten: u64,
    /// Each entry's start, in bytes written since the ring was last empty.
    starts: VecDeque<u64>,
    end: u64,
    /// The room for operations and logs, which is fixed until the ring is next empty.
    room: u64,
    closed: bool,
    /// Whether it has been full since it was last empty.
    filled: bool,
    /// The sessions whose logs say that lines were dropped since it was last empty.
    marked: Vec<String>,
}

impl Ring {
    /// An entry's offset in the file, and how much of it fits before the file's end.
    fn place(&self, start: u64, length: usize) -> (u64, usize) {
        let size = self.room + RESERVE_BYTES;
        (start % size, length.min((size - start % size) as usize))
    }
}

impl Spool {
    pub fn create(dir: &Path, bulk_bytes: u64) -> io::Result<Spool> {
        Ok(Spool {
            file: tempfile::tempfile_in(dir)?,
            bulk_bytes,
            ring: Mutex::default(),
            writing: Mutex::default(),
            changed: Notify::new(),
        })
    }

    /// Adds an entry, waiting for room. That holds the clients back, and loses nothing.
    async fn push(self: &Arc<Self>, entry: Arc<[u8]>) -> io::Result<()> {
        if entry.len() as u64 > MAX_ENTRY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        loop {
            let changed = self.changed.notified();
            let (spool, entry) = (self.clone(), entry.clone());
            match spawn_blocking(move || spool.try_push(&entry, 0)).await? {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => changed.await,
                pushed => return pushed,
            }
        }
    }

    /// Blocks.
    fn try_push(&self, entry: &[u8], reserve: u64) -> io::Result<()> {
        let _one_at_a_time = lock(&self.writing);
        let mut ring = lock(&self.ring);
        if ring.starts.is_empty() {
            // Starting over keeps the file as small as the backlog has ever been.
            (ring.end, ring.filled) = (0, false);
            ring.marked.clear();
            // One operation, such as a final read, may be larger than the spool. It then goes alone.
            ring.room = self.bulk_bytes.max(entry.len() as u64);
        }
        let held = ring.starts.front().map_or(0, |start| ring.end - start);
        if ring.closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        } else if held + entry.len() as u64 > ring.room + reserve {
            let was_filled = std::mem::replace(&mut ring.filled, true);
            drop(ring);
            if !was_filled {
                tracing::info!(
                    "the spool is full, so clients wait and nodes' log lines are dropped"
                );
            }
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let start = ring.end;
        let (offset, before_wrap) = ring.place(start, entry.len());
        drop(ring);
        self.file.write_all_at(&entry[..before_wrap], offset)?;
        self.file.write_all_at(&entry[before_wrap..], 0)?;
        let mut ring = lock(&self.ring);
        ring.starts.push_back(start);
        ring.end += entry.len() as u64;
        self.changed.notify_waiters();
        Ok(())
    }

    /// The sequence number of the oldest entry that is held, or of the next one.
    pub fn oldest(&self) -> u64 {
        lock(&self.ring).forgotten + 1
    }

    /// Zero if all are acknowledged.
    pub fn newest_unacknowledged(&self) -> u64 {
        let ring = lock(&self.ring);
        match ring.starts.len() {
            0 => 0,
            held => ring.forgotten + held as u64,
        }
    }

    pub async fn wait_for(&self, sequence: u64) {
        loop {
            let changed = self.changed.notified();
            if self.newest_unacknowledged() >= sequence {
                return;
            }
            changed.await;
        }
    }

    /// The entry, unless it is not held. Blocks.
    pub fn read(&self, sequence: u64) -> io::Result<Option<Vec<u8>>> {
        let ring = lock(&self.ring);
        let index = sequence
            .checked_sub(ring.forgotten + 1)
            .map(|index| index as usize);
        let Some((index, &start)) = index.and_then(|index| Some((index, ring.starts.get(index)?)))
        else {
            return Ok(None);
        };
        let end = ring.starts.get(index + 1).unwrap_or(&ring.end);
        let mut entry = vec![0; (end - start) as usize];
        let (offset, before_wrap) = ring.place(start, entry.len());
        drop(ring);
        self.file.read_exact_at(&mut entry[..before_wrap], offset)?;
        self.file.read_exact_at(&mut entry[before_wrap..], 0)?;
        // If it was acknowledged meanwhile, a newer entry may have taken its place in the file.
        Ok((sequence >= self.oldest()).then_some(entry))
    }

    pub fn forget_through(&self, sequence: u64) {
        let mut ring = lock(&self.ring);
        while ring.forgotten < sequence && ring.starts.pop_front().is_some() {
            ring.forgotten += 1;
        }
        self.changed.notify_waiters();
    }

    /// Refuses all further entries, so that nobody waits for a link that is gone for good.
    pub fn close(&self) {
        lock(&self.ring).closed = true;
        self.changed.notify_waiters();
    }
}

/// Writes one session's entries.
#[derive(Clone)]
pub struct Reporter {
    pub session: String,
    pub spool: Arc<Spool>,
    #[doc(hidden)]
    pub watches: Watches,
}

impl Reporter {
    fn encode(&self, content: Content) -> Recorded {
        Recorded {
            session: self.session.clone(),
            content,
        }
    }

    /// What is lost here shows at the coordinator, which compares its count with the clients'.
    pub async fn operations(&self, ops: Vec<refute_history::Operation>) {
        let mut batches = vec![ops];
        while let Some(ops) = batches.pop() {
            let entry = self.encode(Content::Operations(ops));
            let encoded = entry.encode();
            let is_large = encoded.len() as u64 > self.spool.bulk_bytes.min(MAX_ENTRY_BYTES);
            match entry.content {
                Content::Operations(mut ops) if is_large && ops.len() > 1 => {
                    batches.push(ops.split_off(ops.len() / 2));
                    batches.push(ops);
                }
                _ => {
                    if let Err(cause) = self.spool.push(encoded.into()).await {
                        tracing::warn!(%cause, "operations were lost in the spool");
                    }
                }
            }
        }
    }

    /// Lines are dropped while the spool is full: a node must never wait for the link. Blocks.
    pub fn log(&self, lines: &[u8]) {
        self.log_at(clock::now(), lines);
    }

    /// Logs what the node itself printed, which a trigger may be waiting for. Blocks.
    pub(crate) fn output(&self, process: Option<&str>, lines: &[u8]) {
        let at_ns = clock::now();
        self.watches.saw_lines(process, lines, at_ns);
        self.log_at(at_ns, lines);
    }

    fn log_at(&self, at_ns: refute_history::Nanos, lines: &[u8]) {
        let lines = lines.to_vec();
        let entry = self.encode(Content::TimedLog { at_ns, lines }).encode();
        if self.spool.try_push(&entry, 0).is_ok()
            || lock(&self.spool.ring).marked.contains(&self.session)
        {
            return;
        }
        // A checker of logs must not take a gap for silence.
        lock(&self.spool.ring).marked.push(self.session.clone());
        let lines = format!("{}\n", Logs::DROPPED).into_bytes();
        self.event(Content::TimedLog { at_ns, lines });
    }

    /// Blocks.
    pub fn event(&self, content: Content) {
        let entry = self.encode(content).encode();
        if let Err(cause) = self.spool.try_push(&entry, RESERVE_BYTES) {
            tracing::warn!(%cause, "an event was lost in the spool");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_refused_for_now(spool: &Spool, entry: &[u8]) -> bool {
        let pushed = spool.try_push(entry, 0);
        pushed.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    #[test]
    fn a_full_spool_holds_the_writer_back_and_entries_survive_the_wrap() {
        let spool = Spool::create(&std::env::temp_dir(), 100_000).unwrap();
        let entry = |sequence: u64| vec![sequence as u8; 30_000 + sequence as usize];
        for sequence in 1..=3 {
            spool.try_push(&entry(sequence), 0).unwrap();
        }
        for sequence in 4..60 {
            assert!(is_refused_for_now(&spool, &entry(sequence)));
            assert_eq!(spool.read(sequence - 3).unwrap(), Some(entry(sequence - 3)));
            spool.forget_through(sequence - 3);
            assert_eq!(spool.read(sequence - 3).unwrap(), None);
            spool.try_push(&entry(sequence), 0).unwrap();
        }
        assert_eq!(
            spool.file.metadata().unwrap().len(),
            100_000 + RESERVE_BYTES
        );
    }

    #[test]
    fn an_entry_larger_than_the_spool_waits_until_it_can_go_alone() {
        let spool = Spool::create(&std::env::temp_dir(), 1000).unwrap();
        let large: Vec<u8> = (0..1_000_000).map(|place| (place % 251) as u8).collect();
        spool.try_push(b"small", 0).unwrap();
        assert!(is_refused_for_now(&spool, &large));
        spool.forget_through(1);
        spool.try_push(&large, 0).unwrap();
        assert!(is_refused_for_now(&spool, b"small"));
        assert_eq!(spool.read(2).unwrap(), Some(large));
    }
}
