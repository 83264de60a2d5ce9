//! What a read must have seen when transactions are visible whole or not at all.
//!
//! Under monotonic atomic view, that is every writer that its transaction has read from so far.
//! Under read atomic it is every writer that its transaction ever reads from, and its session.

use std::ops::Range;

use super::super::level::{Base, Level, Order};
use super::super::shares::in_shares;
use super::super::sub_history::SubHistory;
use super::Overwritten;
use crate::Budget;

const NONE: u32 = u32::MAX;

pub(super) fn overwritten(
    history: &SubHistory<'_>,
    level: Level,
    budget: &Budget,
) -> Vec<Overwritten> {
    let shares = in_shares(history.members.len(), budget.threads, |share| {
        let mut reader = Reader {
            history,
            found: Vec::new(),
            next_read: vec![NONE; history.key_count],
            sources: Vec::new(),
        };
        for txn in share.take_while(|_| !budget.is_expired()) {
            reader.follow_reads(txn as u32, level.base == Base::Atomic);
        }
        reader.found
    });
    let has_sessions = level.implies(Base::Atomic.with(Order::Process));
    let sessions = if has_sessions {
        history.sessions.len()
    } else {
        0
    };
    let in_sessions = in_shares(sessions, budget.threads, |share| {
        follow_sessions(history, share)
    });
    [shares, in_sessions].concat().concat()
}

fn overwrite(history: &SubHistory<'_>, seen: u32, read: u32) -> Option<Overwritten> {
    let writer = history.writer(&history.reads.items()[read as usize])?;
    (writer != seen).then_some(Overwritten { seen, writer, read })
}

struct Reader<'a> {
    history: &'a SubHistory<'a>,
    found: Vec<Overwritten>,
    /// By key, the first read of it that the source at hand bears on.
    next_read: Vec<u32>,
    /// Each with the first read that saw it.
    sources: Vec<(u32, u32)>,
}

impl Reader<'_> {
    fn follow_reads(&mut self, txn: u32, sees_ahead: bool) {
        let history = self.history;
        let reads = history.reads.range(txn).zip(history.reads.of(txn));
        if reads.len() < 2 {
            return;
        }
        self.sources.clear();
        for (place, read) in reads.clone() {
            let first = if sees_ahead { 0 } else { place + 1 };
            (self.sources).extend(history.seen(read).iter().map(|source| (*source, first)));
        }
        self.sources.sort_unstable();
        self.sources.dedup_by_key(|(source, _)| *source);
        self.sources.sort_by_key(|(_, first)| *first);
        // From the last read back, so that `next_read` has the reads that each source bears on.
        for (place, read) in reads.clone().rev() {
            while let Some((source, _)) = self.sources.pop_if(|(_, first)| *first > place) {
                self.follow_source(txn, source);
            }
            if history.writer(read).is_none() {
                continue;
            }
            // The later reads of a key are held to the first through the writers that they return.
            let next = std::mem::replace(&mut self.next_read[read.key as usize], place);
            if let (Some(writer), true) = (history.seen(read).last(), next != NONE) {
                self.found.extend(overwrite(history, *writer, next));
            }
        }
        while let Some((source, _)) = self.sources.pop() {
            self.follow_source(txn, source);
        }
        reads.for_each(|(_, read)| self.next_read[read.key as usize] = NONE);
    }

    /// Goes through the source's writes or the transaction's reads, whichever are fewer.
    fn follow_source(&mut self, txn: u32, source: u32) {
        let history = self.history;
        let (writes, reads) = (history.writes.of(source), history.reads.of(txn));
        let hold_to_source = |key: u32| match self.next_read[key as usize] {
            NONE => {}
            read => self.found.extend(overwrite(history, source, read)),
        };
        match writes.len() <= 4 * reads.len() {
            true => writes.iter().copied().for_each(hold_to_source),
            false => {
                let keys = reads.iter().map(|read| read.key);
                keys.filter(|key| history.wrote(source, *key))
                    .for_each(hold_to_source);
            }
        }
    }
}

/// A session's earlier writers of a key come before its last, so only that one needs an edge.
fn follow_sessions(history: &SubHistory<'_>, sessions: Range<usize>) -> Vec<Overwritten> {
    let mut found = Vec::new();
    let mut last_writers = vec![(NONE, 0); history.key_count];
    for session in sessions {
        for &txn in &history.sessions[session] {
            for (place, read) in history.reads.range(txn).zip(history.reads.of(txn)) {
                let (of, writer) = last_writers[read.key as usize];
                if of == session as u32 {
                    found.extend(overwrite(history, writer, place));
                }
            }
            for key in history.writes.of(txn) {
                last_writers[*key as usize] = (session as u32, txn);
            }
        }
    }
    found
}
