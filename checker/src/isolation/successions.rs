//! Dependencies from registers whose values are unique. A read shows a value, and not what came
//! before it.
//!
//! One version is known to precede another if it is the initial null, if the other's writer read
//! it, or if a transaction that read or wrote it precedes one that read or wrote the other: as its
//! source, in one process, or in real time.

use std::ops::Range;

use refute_history::{NEVER, Nanos};

use super::graph::{Kind, Link};
use super::groups::Groups;
use super::inference::{Inference, Reader};
use super::level::Order;
use super::origins::{INITIAL, Origins, REPEATED};
use super::transactions::{StepId, Transactions};

/// Of each transaction's sources, so many are followed. All would take time quadratic in its
/// size, and the solver covers whatever this leaves out.
const SOURCES_FOLLOWED: usize = 16;

/// A transaction's last write of the key. The version before all of them is number zero.
struct Version {
    write: StepId,
    txn: u32,
    /// The version that its transaction read first.
    replaces: Option<u32>,
    /// It was in place by this time, and was not yet replaced at that one.
    installed_by: Nanos,
    alive_at: Nanos,
}

struct Register {
    /// In history order, which is that of their writes. Version `n` is at `n - 1`.
    versions: Vec<Version>,
    readers: Vec<Reader>,
    /// Each `ok` transaction, with the first and the last version that it read or wrote.
    accesses: Vec<(u32, u32, u32)>,
}

pub fn infer(inference: &mut Inference<'_>, key: u32, sources: &Sources) {
    let txns = inference.txns;
    let last_writes = txns
        .visits(key)
        .filter_map(|mut visit| visit.rfind(|id| !txns.step(*id).is_read));
    let versions = last_writes
        .filter(|write| inference.may_count(*write))
        .map(|write| Version {
            write,
            txn: txns.txn_of(write),
            replaces: None,
            installed_by: txns.op_of(write).latest(),
            alive_at: txns.op_of(write).earliest(),
        });
    let versions = versions.collect();
    let mut register = Register {
        versions,
        readers: Vec::new(),
        accesses: Vec::new(),
    };
    for visit in txns.visits(key) {
        register.follow(inference, visit);
    }
    register.link(inference, sources);
}

/// By transaction, those that it read from.
pub type Sources = Groups<u32>;

pub fn sources(txns: &Transactions<'_>, origins: &Origins, repeating_keys: &[u32]) -> Sources {
    let mut sources = Groups::default();
    for txn in 0..txns.ops.len() as u32 {
        let steps = txns.steps_in(txn);
        let steps = steps.filter(|step| repeating_keys.binary_search(&step.key).is_err());
        let origins = steps.filter_map(|step| origins.of(&step));
        sources.push(origins.filter(|origin| *origin < REPEATED));
    }
    sources
}

/// The transactions that a dependency rests on besides its two ends: for `rw`, the writer of the
/// older value, and two that read or wrote the values in that order.
pub fn grounds(inference: &Inference<'_>, link: &Link) -> Vec<u32> {
    let (txns, origins) = (inference.txns, inference.origins);
    let key = || txns.step(link.to_step).key;
    let touching = |writer: u32| {
        let reads = txns
            .steps
            .of(key())
            .iter()
            .filter(|step| origins.of(step) == Some(writer));
        let mut touching = Vec::from_iter([writer].into_iter().chain(reads.map(|read| read.txn)));
        touching.sort_by_key(|txn| ![link.from, link.to].contains(txn));
        touching
    };
    // An unknown counts only because somebody read from it.
    let reader =
        (!txns.ops[link.from as usize].is_ok() && link.kind != Kind::Wr).then_some(link.from);
    let reader = reader.and_then(|unknown| {
        let mut reads = txns
            .steps_in(unknown)
            .flat_map(|write| txns.steps.of(write.key));
        reads.find(|read| origins.of(read) == Some(unknown))
    });
    let mut grounds = Vec::from_iter(reader.map(|read| read.txn));
    let older = (link.kind == Kind::Rw).then(|| origins.of(txns.step(link.from_step)));
    if let Some(older) = older.flatten().filter(|writer| *writer != INITIAL) {
        let precedes = |old: u32, new: u32| {
            old == new
                || txns
                    .steps_in(new)
                    .any(|read| origins.of(&read) == Some(old))
                || txns.sessions.precedes(txns.ops, link.order, old, new)
        };
        let newer = touching(link.to);
        let pair = |old| Some([old, *newer.iter().find(|new| precedes(old, **new))?]);
        grounds.push(older);
        grounds.extend(
            touching(older)
                .into_iter()
                .find_map(pair)
                .into_iter()
                .flatten(),
        );
    }
    grounds
}

impl Register {
    fn version_of(&self, writer: u32) -> Option<u32> {
        let found = self
            .versions
            .binary_search_by_key(&writer, |version| version.txn);
        match writer {
            INITIAL => Some(0),
            _ => found.ok().map(|index| index as u32 + 1),
        }
    }

    /// Goes through one transaction's steps on the key.
    fn follow(&mut self, inference: &mut Inference<'_>, visit: Range<StepId>) {
        let txns = inference.txns;
        let op = txns.op_of(visit.start);
        let (mut first_read, mut seen) = (None, None);
        for id in visit.clone() {
            let writer = inference.origins.of(txns.step(id));
            let Some(version) = writer.and_then(|writer| self.version_of(writer)) else {
                continue;
            };
            if let Some(index) = version.checked_sub(1) {
                inference.depend(
                    Kind::Wr,
                    Order::Any,
                    self.versions[index as usize].write,
                    id,
                );
            }
            (first_read, seen) = (first_read.or(Some(id)), seen.or(Some(version)));
        }
        let written = self.version_of(txns.txn_of(visit.start));
        if let (Some(version), Some(read)) = (seen, first_read) {
            self.readers.push(Reader {
                version,
                read,
                then_writes: written.is_some(),
            });
            if let Some(index) = version.checked_sub(1) {
                let version = &mut self.versions[index as usize];
                version.installed_by = version.installed_by.min(op.latest());
                version.alive_at = version.alive_at.max(op.earliest());
            }
        }
        if let Some(written) = written {
            self.versions[written as usize - 1].replaces = seen;
        }
        if let (true, Some(first), Some(last)) = (op.is_ok(), seen.or(written), written.or(seen)) {
            self.accesses.push((txns.txn_of(visit.start), first, last));
        }
    }

    fn link(mut self, inference: &mut Inference<'_>, sources: &Sources) {
        let txns = inference.txns;
        let mut successions = Vec::new();
        for (later, version) in (1..).zip(&self.versions) {
            successions.push((0, Order::Any, later));
            successions.extend(version.replaces.map(|earlier| (earlier, Order::Any, later)));
        }
        self.follow_sources(sources, &mut successions);
        self.follow_sessions(&txns.sessions.turns, &mut successions);
        self.follow_time(&mut successions);
        successions.retain(|(earlier, _, later)| earlier != later && *later != 0);
        // Where there are several grounds for a succession, the weakest order's is enough.
        successions.sort_unstable_by_key(|&(earlier, order, later)| (earlier, later, order));
        successions.dedup_by_key(|(earlier, _, later)| (*earlier, *later));
        successions.sort_unstable();

        self.readers.sort_by_key(|reader| reader.version);
        let readers_of = |version| {
            let start = self
                .readers
                .partition_point(|reader| reader.version < version);
            &self.readers[start
                ..self
                    .readers
                    .partition_point(|reader| reader.version <= version)]
        };
        for alike in successions.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let later = alike
                .iter()
                .map(|(.., later)| self.versions[*later as usize - 1].write);
            inference.anti_depend(
                alike[0].1,
                readers_of(alike[0].0),
                &later.collect::<Vec<_>>(),
            );
        }
        for readers in self.readers.chunk_by(|a, b| a.version == b.version) {
            inference.find_lost_update(readers);
        }
    }

    fn follow_sources(&self, sources: &Sources, out: &mut Vec<(u32, Order, u32)>) {
        for &(txn, later, _) in &self.accesses {
            for source in sources.of(txn).iter().take(SOURCES_FOLLOWED) {
                if let Ok(index) = self
                    .accesses
                    .binary_search_by_key(source, |access| access.0)
                {
                    out.push((self.accesses[index].2, Order::Any, later));
                }
            }
        }
    }

    fn follow_sessions(&mut self, sessions_of: &[(u32, u32)], out: &mut Vec<(u32, Order, u32)>) {
        let place = |access: &(u32, u32, u32)| sessions_of[access.0 as usize];
        self.accesses.sort_unstable_by_key(place);
        let pairs = self
            .accesses
            .windows(2)
            .filter(|pair| place(&pair[0]).0 == place(&pair[1]).0);
        out.extend(pairs.map(|pair| (pair[0].2, Order::Process, pair[1].1)));
    }

    /// Of the versions that were alive after a version was installed, the first to be installed
    /// replaced it soonest, and so makes the most of its reads stale.
    fn follow_time(&self, out: &mut Vec<(u32, Order, u32)>) {
        let known = (1..)
            .zip(&self.versions)
            .filter(|(_, version)| version.installed_by != NEVER);
        let mut by_install: Vec<(u32, &Version)> = known.collect();
        let mut by_life = by_install.clone();
        by_install.sort_unstable_by_key(|(_, version)| version.installed_by);
        by_life.sort_unstable_by_key(|(_, version)| version.alive_at);
        // Two are kept, since one may be the version itself.
        let mut soonest: Vec<(Nanos, u32)> = Vec::new();
        for (earlier, version) in by_install.into_iter().rev() {
            while let Some((later, other)) =
                by_life.pop_if(|(_, v)| v.alive_at > version.installed_by)
            {
                soonest.push((other.installed_by, later));
                soonest.sort_unstable();
                soonest.truncate(2);
            }
            let later = soonest.iter().find(|(_, later)| *later != earlier);
            out.extend(later.map(|(_, later)| (earlier, Order::Realtime, *later)));
        }
    }
}
