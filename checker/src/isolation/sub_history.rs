//! Some transactions, with only the reads that they can answer for among themselves.
//!
//! If the whole history keeps a level, so does every part of it. A part that does not is therefore
//! a witness, and needs nothing else to be believed.

use refute_history::packed::Symbol;
use refute_history::{Operation, Outcome};
use rustc_hash::FxHashMap;

use super::graph::Kind;
use super::groups::Groups;
use super::level::{Base, Level, Order};
use super::origins::{INITIAL, Origins, REPEATED, Versions};
use super::transactions::{Step, Transactions};

/// A history whose reads have been traced to their writes.
#[derive(Clone, Copy)]
pub struct Traced<'a> {
    pub txns: &'a Transactions<'a>,
    pub origins: &'a Origins,
    pub versions: &'a Versions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Initial,
    Writer(u32),
    /// A place in [`SubHistory::candidates`].
    OneOf(u32),
    /// So many of the key's appenders, and at least one.
    Prefix(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub key: u32,
    /// Its position among the packed steps.
    pub index: u32,
    pub source: Source,
}

/// Its transactions and keys have numbers of its own.
pub struct SubHistory<'a> {
    pub txns: &'a Transactions<'a>,
    /// Each transaction's position in the history, rising.
    pub members: Vec<u32>,
    pub key_count: usize,
    /// By transaction, in order: its reads of what others wrote.
    pub reads: Groups<Read>,
    /// By transaction, rising: the keys that it wrote, unless it failed.
    pub writes: Groups<u32>,
    /// Each rising. The reader may be among them, and is then no candidate.
    pub candidates: Vec<Vec<u32>>,
    /// By key of a list, the order of the appends that were read.
    pub appenders: Vec<Vec<u32>>,
    pub sessions: Vec<Vec<u32>>,
}

struct Builder<'a> {
    traced: Traced<'a>,
    level: Level,
    part: SubHistory<'a>,
    /// Absent where the part is the whole, which keeps all its numbers.
    keys: Option<FxHashMap<u32, u32>>,
    shared_candidates: FxHashMap<(u32, Symbol), u32>,
    /// By key of the history, the members whose writes hide older ones from the reads after them.
    ok_writers: FxHashMap<u32, Vec<u32>>,
    /// By key: where in the whole list each kept appender is, and how much of that was looked at.
    kept_appends: Vec<(Vec<u32>, u32)>,
}

impl<'a> Traced<'a> {
    pub fn whole(self, level: Level) -> SubHistory<'a> {
        let members = (0..self.txns.ops.len() as u32).collect();
        Builder::new(self, level, members, None).build(&[])
    }

    /// `ignored` has the packed positions of reads to leave out, rising.
    pub fn part(self, level: Level, mut members: Vec<u32>, ignored: &[u32]) -> SubHistory<'a> {
        members.sort_unstable();
        Builder::new(self, level, members, Some(FxHashMap::default())).build(ignored)
    }
}

impl<'a> Builder<'a> {
    fn new(
        traced: Traced<'a>,
        level: Level,
        members: Vec<u32>,
        keys: Option<FxHashMap<u32, u32>>,
    ) -> Builder<'a> {
        let (txns, mut ok_writers) = (traced.txns, FxHashMap::<_, Vec<_>>::default());
        if keys.is_some() && level.base >= Base::Atomic && !traced.versions.writers.is_empty() {
            let ok = members
                .iter()
                .filter(|txn| txns.outcomes[**txn as usize] == Outcome::Ok);
            for write in ok
                .flat_map(|txn| txns.steps_in(*txn))
                .filter(|step| !step.is_read)
            {
                ok_writers.entry(write.key).or_default().push(write.txn);
            }
        }
        let part = SubHistory {
            txns,
            members,
            key_count: 0,
            reads: Groups::default(),
            writes: Groups::default(),
            candidates: Vec::new(),
            appenders: Vec::new(),
            sessions: Vec::new(),
        };
        Builder {
            traced,
            level,
            part,
            keys,
            shared_candidates: FxHashMap::default(),
            ok_writers,
            kept_appends: Vec::new(),
        }
    }

    fn build(mut self, ignored: &[u32]) -> SubHistory<'a> {
        let txns = self.traced.txns;
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        let mut has_failed = Vec::with_capacity(self.part.members.len());
        for member in 0..self.part.members.len() {
            let txn = self.part.members[member];
            has_failed.push(txns.outcomes[txn as usize] == Outcome::Fail);
            for step in txns.steps_in(txn).filter(|_| !has_failed[member]) {
                let key = self.number_key(step.key);
                if !step.is_read {
                    writes.push(key);
                } else if ignored.binary_search(&step.index).is_err()
                    && let Some(source) = self.source(&step, key, member as u32)
                {
                    let index = step.index;
                    reads.push(Read { key, index, source });
                }
            }
            writes.sort_unstable();
            writes.dedup();
            self.part.reads.push(reads.drain(..));
            self.part.writes.push(writes.drain(..));
        }
        self.part.sessions = self.sessions();
        for session in &mut self.part.sessions {
            session.retain(|txn| !has_failed[*txn as usize]);
        }
        self.part.key_count = (self.keys).map_or(txns.packed.key_count(), |keys| keys.len());
        if txns.holds_lists {
            self.part.appenders.resize(self.part.key_count, Vec::new());
        }
        self.part
    }

    fn sessions(&self) -> Vec<Vec<u32>> {
        let sessions = &self.traced.txns.sessions;
        if self.keys.is_none() {
            return sessions.all.clone();
        }
        let turn = |member: &u32| sessions.turns[self.part.members[*member as usize] as usize];
        let mut members = Vec::from_iter(0..self.part.members.len() as u32);
        members.sort_unstable_by_key(turn);
        let sessions = members.chunk_by(|a, b| turn(a).0 == turn(b).0);
        sessions.map(<[u32]>::to_vec).collect()
    }

    fn number_key(&mut self, key: u32) -> u32 {
        self.keys.as_mut().map_or(key, |keys| {
            let next = keys.len() as u32;
            *keys.entry(key).or_insert(next)
        })
    }

    fn member(&self, txn: u32) -> Option<u32> {
        match self.keys.is_none() || txn == INITIAL {
            true => Some(txn),
            false => (self.part.members.binary_search(&txn).ok()).map(|member| member as u32),
        }
    }

    fn source(&mut self, read: &Step, key: u32, reader: u32) -> Option<Source> {
        match self.traced.origins.of(read)? {
            length if self.traced.txns.holds_lists => Some(self.prefix(read, key, reader, length)),
            INITIAL => Some(Source::Initial),
            REPEATED => self.candidates(read).map(Source::OneOf),
            writer => self.member(writer).map(Source::Writer),
        }
    }

    /// A list without the elements of outsiders is what the part would have read.
    fn prefix(&mut self, read: &Step, key: u32, reader: u32, length: u32) -> Source {
        let key = key as usize;
        if self.kept_appends.len() <= key {
            self.kept_appends.resize(key + 1, (Vec::new(), 0));
            self.part.appenders.resize(key + 1, Vec::new());
        }
        for place in self.kept_appends[key].1..length {
            let appender = self.traced.versions.appenders[&read.key][place as usize];
            let member = self.member(appender);
            if member.is_some() && member.as_ref() != self.part.appenders[key].last() {
                self.part.appenders[key].extend(member);
                self.kept_appends[key].0.push(place);
            }
            self.kept_appends[key].1 = place + 1;
        }
        let kept = self.kept_appends[key].0.partition_point(|at| *at < length);
        let is_own = self.part.appenders[key][..kept].last() == Some(&reader);
        match kept - usize::from(is_own) {
            0 => Source::Initial,
            foreign => Source::Prefix(foreign as u32),
        }
    }

    /// `None` if an outsider may be the writer, so that the read shows nothing about the part.
    fn candidates(&mut self, read: &Step) -> Option<u32> {
        let writers = &self.traced.versions.writers[&(read.key, read.value)];
        let mut outsiders = writers.iter().filter(|txn| self.member(**txn).is_none());
        if self.keys.is_some() && !outsiders.all(self.cannot_be_source(read)) {
            return None;
        }
        let value = (read.key, read.value);
        if !self.shared_candidates.contains_key(&value) {
            let mut members = Vec::from_iter(writers.iter().filter_map(|txn| self.member(*txn)));
            members.sort_unstable();
            (self.shared_candidates).insert(value, self.part.candidates.len() as u32);
            self.part.candidates.push(members);
        }
        self.shared_candidates.get(&value).copied()
    }

    /// Tests whether a writer comes after the read, or before a write that the read must have seen.
    fn cannot_be_source(&self, read: &Step) -> impl Fn(&u32) -> bool {
        let (txns, level, reader) = (self.traced.txns, self.level, read.txn);
        let precedes = move |a, b| txns.sessions.precedes(txns.ops, level.order, a, b);
        let writers = self.ok_writers.get(&read.key).into_iter().flatten();
        let seen = Vec::from_iter(writers.copied().filter(|txn| precedes(*txn, reader)));
        move |writer| {
            precedes(reader, *writer) || seen.iter().rev().any(|later| precedes(*writer, *later))
        }
    }
}

impl<'a> SubHistory<'a> {
    pub fn len(&self) -> u32 {
        self.members.len() as u32
    }

    pub fn op(&self, txn: u32) -> &'a Operation {
        &self.txns.ops[self.members[txn as usize] as usize]
    }

    pub fn wrote(&self, txn: u32, key: u32) -> bool {
        self.writes.of(txn).binary_search(&key).is_ok()
    }

    /// By key, that key with each transaction that wrote it.
    pub fn writers(&self) -> Groups<(u32, u32)> {
        let keys = |txn| self.writes.of(txn).iter().map(move |key| (*key, txn));
        Groups::of_each(
            self.key_count,
            (0..self.len()).flat_map(keys),
            |(key, _)| *key,
        )
    }

    /// Whether any transaction is known to have ended before another began.
    pub fn has_real_time(&self) -> bool {
        let ops = || (0..self.len()).map(|txn| self.op(txn));
        ops().map(Operation::latest).min() < ops().map(Operation::earliest).max()
    }

    /// The transactions whose writes a read is known to hold, the newest last.
    #[inline]
    pub fn seen<'r>(&'r self, read: &'r Read) -> &'r [u32] {
        match &read.source {
            Source::Initial | Source::OneOf(_) => &[],
            Source::Writer(writer) => std::slice::from_ref(writer),
            Source::Prefix(length) => &self.appenders[read.key as usize][..*length as usize],
        }
    }

    /// The newest of those, or [`INITIAL`]. `None` if there are several candidates.
    #[inline]
    pub fn writer(&self, read: &Read) -> Option<u32> {
        match read.source {
            Source::OneOf(_) => None,
            _ => Some(self.seen(read).last().copied().unwrap_or(INITIAL)),
        }
    }

    /// Every edge that needs no inference, other than those of real time. With each comes the
    /// place of its read among all reads for `wr`, and its key for `ww`.
    pub fn each_edge(&self, order: Order, mut edge: impl FnMut(Kind, u32, u32, u32)) {
        for txn in 0..self.len() {
            for (place, read) in self.reads.range(txn).zip(self.reads.of(txn)) {
                let writer = self.seen(read).last().into_iter();
                writer.for_each(|writer| edge(Kind::Wr, *writer, txn, place));
            }
        }
        for session in self.sessions.iter().filter(|_| order >= Order::Process) {
            (session.windows(2)).for_each(|pair| edge(Kind::Process, pair[0], pair[1], 0));
        }
        self.each_append_edge(|from, to, key| edge(Kind::Ww, from, to, key));
    }

    /// Lists only grow, so an append that nobody read comes after all that were read.
    pub fn each_append_edge(&self, mut edge: impl FnMut(u32, u32, u32)) {
        if self.appenders.is_empty() {
            return;
        }
        let writers = self.writers();
        let mut was_read_in = vec![u32::MAX; self.members.len()];
        for (key, appenders) in (0..).zip(&self.appenders) {
            (appenders.windows(2)).for_each(|pair| edge(pair[0], pair[1], key));
            (appenders.iter()).for_each(|txn| was_read_in[*txn as usize] = key);
            for (_, txn) in writers.of(key) {
                let last = appenders
                    .last()
                    .filter(|_| was_read_in[*txn as usize] != key);
                last.into_iter().for_each(|last| edge(*last, *txn, key));
            }
        }
    }
}
