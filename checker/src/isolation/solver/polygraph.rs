//! What every schedule must keep, and the choices that remain.
//!
//! A node is a transaction, or under snapshot isolation its start or its commit. Further nodes
//! stand for moments: of real time, or when the last reader of a version has read it.

use std::ops::Range;

use refute_history::Outcome;

use super::super::groups::Groups;
use super::super::level::{Base, Level, Order};
use super::super::origins::INITIAL;
use super::super::sessions::link_in_real_time;
use super::super::sub_history::SubHistory;

/// Versions of one key, each written by a reader of the one before, so that none can come between
/// them. Two chains of a key must not overlap, and which comes first is the choice.
#[derive(Clone, Copy, Debug)]
pub struct Chain {
    pub key: u32,
    /// The start and the commit of its first writer, and the commit of its last.
    pub start: u32,
    pub first: u32,
    pub last: u32,
    /// When its last version has been written and read.
    pub end: u32,
    /// Its writers are from here to there in [`Polygraph::writers`].
    writers: (u32, u32),
}

impl Chain {
    /// The edges that put it before another. They are the same edge if nodes are transactions.
    pub fn before(&self, later: &Chain) -> [(u32, u32); 2] {
        match later.start == later.first {
            true => [(self.end, later.first); 2],
            false => [(self.end, later.first), (self.last, later.start)],
        }
    }

    pub fn writers(&self) -> Range<usize> {
        self.writers.0 as usize..self.writers.1 as usize
    }
}

pub struct Polygraph<'a> {
    pub history: &'a SubHistory<'a>,
    pub level: Level,
    /// One if a transaction has two nodes.
    shift: u32,
    pub nodes: u32,
    pub edges: Vec<(u32, u32)>,
    /// By key. The levels that do not hold reads to the latest version have none.
    pub chains: Groups<Chain>,
    pub writers: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct KeyRead {
    key: u32,
    writer: u32,
    reader: u32,
    /// The reader writes the key too.
    updates: bool,
}

/// The readers of a version that go on to write its key.
fn updaters(readers: &[KeyRead]) -> impl Iterator<Item = u32> {
    readers.iter().filter(|it| it.updates).map(|it| it.reader)
}

impl<'a> Polygraph<'a> {
    /// An error has transactions that no order can reconcile.
    pub fn new(history: &'a SubHistory<'a>, level: Level) -> Result<Polygraph<'a>, Vec<u32>> {
        let shift = u32::from(level.base == Base::Snapshot);
        let mut edges = Vec::new();
        edges.extend((0..history.len() * shift).map(|txn| (2 * txn, 2 * txn + 1)));
        let mut nodes = history.len() << shift;
        history.each_edge(level.order, |_, from, to, _| {
            edges.push((from << shift | shift, to << shift))
        });
        if level.order == Order::Realtime {
            let txns = (0..history.len()).map(|txn| (txn, history.op(txn)));
            let txns = txns.filter(|(_, op)| op.outcome != Outcome::Fail);
            let hubs = nodes;
            nodes = link_in_real_time(txns, hubs, |from, to| {
                let from = if from < hubs {
                    from << shift | shift
                } else {
                    from
                };
                edges.push((from, if to < hubs { to << shift } else { to }));
            });
        }
        let mut graph = Polygraph {
            history,
            level,
            shift,
            nodes,
            edges,
            chains: Groups::default(),
            writers: Vec::new(),
        };
        if matches!(level.base, Base::Cursor | Base::Snapshot | Base::Serial) {
            graph.add_chains()?;
        }
        Ok(graph)
    }

    pub fn start(&self, txn: u32) -> u32 {
        txn << self.shift
    }

    pub fn commit(&self, txn: u32) -> u32 {
        txn << self.shift | self.shift
    }

    pub fn txn(&self, node: u32) -> Option<u32> {
        Some(node >> self.shift).filter(|txn| *txn < self.history.len())
    }

    /// Whether the level holds this transaction's reads of the key to the latest version.
    pub fn needs_latest(&self, reader: u32, key: u32) -> bool {
        self.level.base >= Base::Snapshot
            || (self.level.base == Base::Cursor && self.history.wrote(reader, key))
    }

    fn add_chains(&mut self) -> Result<(), Vec<u32>> {
        let history = self.history;
        let reads = (0..history.len()).flat_map(|reader| {
            history.reads.of(reader).iter().filter_map(move |read| {
                Some(KeyRead {
                    key: read.key,
                    writer: history.writer(read)?,
                    reader,
                    updates: history.wrote(reader, read.key),
                })
            })
        });
        let reads = Vec::from_iter(reads.filter(|read| self.needs_latest(read.reader, read.key)));
        let mut reads = Groups::new(history.key_count, &reads, |read| read.key);
        let writers = history.writers();
        // By transaction, the last key on which it continued a chain.
        let mut continues = vec![u32::MAX; history.members.len()];
        for key in 0..history.key_count as u32 {
            reads.of_mut(key).sort_unstable();
            let mut reads = reads.of(key).to_vec();
            reads.dedup();
            for readers in reads.chunk_by(|a, b| a.writer == b.writer) {
                let Some(updater) = updaters(readers).next() else {
                    continue;
                };
                if std::mem::replace(&mut continues[updater as usize], key) == key
                    || updaters(readers).count() > 1
                {
                    return Err(updaters(readers).collect());
                }
            }
            let heads = writers.of(key).iter().map(|(_, txn)| *txn);
            let heads = heads.filter(|txn| continues[*txn as usize] != key);
            let mut chains =
                Vec::from_iter(heads.filter_map(|head| self.chain(key, head, &reads).0));
            let (initial, end) = self.chain(key, INITIAL, &reads);
            for chain in &chains {
                self.edges.extend(end.map(|end| (end, chain.first)));
                self.edges
                    .extend(initial.map(|initial| (initial.last, chain.start)));
            }
            chains.extend(initial);
            self.chains.push(chains);
        }
        Ok(())
    }

    /// The chain from a version on, if it has a writer, and its end, if it has a writer or a reader.
    fn chain(&mut self, key: u32, head: u32, reads: &[KeyRead]) -> (Option<Chain>, Option<u32>) {
        let (first_writer, mut version) = (self.writers.len(), head);
        let last_readers = loop {
            self.writers.extend((version != INITIAL).then_some(version));
            let readers = &reads[reads.partition_point(|read| read.writer < version)..];
            let readers = &readers[..readers.partition_point(|read| read.writer == version)];
            let Some(updater) = updaters(readers).next() else {
                break readers;
            };
            for read in readers.iter().filter(|read| !read.updates) {
                self.edges
                    .push((self.start(read.reader), self.commit(updater)));
            }
            version = updater;
        };
        let end = match last_readers {
            [] => (version != INITIAL).then(|| self.commit(version)),
            [read] => Some(self.start(read.reader)),
            _ => {
                for read in last_readers {
                    self.edges.push((self.start(read.reader), self.nodes));
                }
                self.nodes += 1;
                Some(self.nodes - 1)
            }
        };
        let chain = self
            .writers
            .get(first_writer)
            .zip(end)
            .map(|(first, end)| Chain {
                key,
                start: self.start(*first),
                first: self.commit(*first),
                last: self.commit(version),
                end,
                writers: (first_writer as u32, self.writers.len() as u32),
            });
        (chain, end)
    }

    /// By node, the places among all chains of those that begin or end there.
    pub fn chains_by_node(&self) -> Groups<(u32, u32)> {
        let touched = (0..).zip(self.chains.items()).flat_map(|(id, chain)| {
            let nodes = [chain.start, chain.first, chain.last, chain.end];
            let distinct = (0..4).filter(move |at| *at == 0 || nodes[*at] != nodes[*at - 1]);
            distinct.map(move |at| (nodes[at], id))
        });
        Groups::of_each(self.nodes as usize, touched, |(node, _)| *node)
    }

    /// The transactions at the ends of some chains, to say where a contradiction is.
    pub fn txns_at(&self, chains: [&Chain; 2]) -> Vec<u32> {
        let nodes = chains
            .into_iter()
            .flat_map(|it| [it.first, it.last, it.end]);
        nodes.filter_map(|node| self.txn(node)).collect()
    }
}
