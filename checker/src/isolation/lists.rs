//! Dependencies from lists: each read shows the order of all the appends that it holds.

use std::ops::Range;

use refute_history::packed::Symbol;
use rustc_hash::FxHashMap;

use super::explain;
use super::findings::Flaw;
use super::graph::Kind;
use super::inference::{Inference, Reader};
use super::level::Order;
use super::transactions::StepId;

struct List {
    appends: FxHashMap<Symbol, StepId>,
    /// The last element looked up at each position. Most reads repeat these, and need no hashing.
    recent: Vec<(Symbol, StepId)>,
    first_step: StepId,
    /// By step: the same transaction's previous append, and the last read found to hold it.
    marks: Vec<(Option<StepId>, Option<StepId>)>,
    /// The appends that were read, in order, and the read that showed the most of them.
    order: Vec<StepId>,
    longest: StepId,
    readers: Vec<Reader>,
    /// The appends that count in the read at hand.
    held: Vec<StepId>,
}

pub fn infer(inference: &mut Inference<'_>, key: u32) {
    let txns = inference.txns;
    let Some(appends) = appends_of(inference, key) else {
        return;
    };
    let mut list = List {
        appends,
        recent: Vec::new(),
        first_step: txns.steps_of(key).start,
        marks: Vec::with_capacity(txns.steps_of(key).len()),
        order: Vec::new(),
        longest: 0,
        readers: Vec::new(),
        held: Vec::new(),
    };
    let mut last_appends = Vec::new();
    for visit in txns.visits(key) {
        let mut previous = None;
        for id in visit {
            list.marks.push((previous, None));
            if !txns.step(id).is_read {
                previous = Some(id);
            }
        }
        last_appends.extend(previous.filter(|append| inference.may_count(*append)));
    }
    for visit in txns.visits(key) {
        list.follow(inference, visit);
    }
    let appenders = list.order.iter().map(|append| txns.txn_of(*append));
    inference
        .versions
        .appenders
        .insert(key, appenders.collect());
    if inference.is_linking {
        list.link(inference, key, last_appends);
    }
}

/// The append of each element, unless a read could not tell which append it saw.
fn appends_of(inference: &mut Inference<'_>, key: u32) -> Option<FxHashMap<Symbol, StepId>> {
    let txns = inference.txns;
    let mut appends = FxHashMap::default();
    appends.reserve(txns.steps_of(key).len());
    for id in txns.steps_of(key).filter(|id| !txns.step(*id).is_read) {
        if let Some(earlier) = appends.insert(txns.step(id).value, id) {
            let describe = || explain::ambiguity(txns, earlier, id);
            inference.ambiguity.get_or_insert_with(describe);
            return None;
        }
    }
    Some(appends)
}

impl List {
    /// Goes through one transaction's steps on the key.
    fn follow(&mut self, inference: &mut Inference<'_>, visit: Range<StepId>) {
        let txns = inference.txns;
        let then_writes = visit.clone().any(|id| !txns.step(id).is_read);
        let mut own_appends = 0;
        // The previous read, and how many appends of others it held.
        let mut previous: Option<(StepId, usize)> = None;
        for id in visit.clone() {
            if !txns.step(id).is_read {
                own_appends += 1;
                continue;
            }
            self.resolve(inference, id);
            let own = self.held.iter().filter(|append| visit.contains(append));
            if own.clone().count() != own_appends || own.clone().any(|append| *append > id) {
                inference.report(Flaw::OwnWrites(id));
                continue;
            }
            if !self.extend_order(inference, id) {
                continue;
            }
            inference.origins.set(txns.step(id), self.held.len() as u32);
            if let Some(&last) = self.held.last().filter(|last| !visit.contains(last)) {
                inference.depend(Kind::Wr, Order::Any, last, id);
                if inference.is_replaced(last) {
                    inference.report(Flaw::Intermediate(id, last));
                }
            }
            let foreign = self.held.len() - own_appends;
            let changed = previous.filter(|(_, before)| *before != foreign);
            if let Some((earlier, _)) = changed {
                inference.report(Flaw::Unrepeatable(id, earlier));
            }
            if previous.is_none() && own_appends == 0 {
                self.readers.push(Reader {
                    version: foreign as u32,
                    read: id,
                    then_writes,
                });
            }
            previous = Some((id, foreign));
        }
    }

    fn append_of(&mut self, position: usize, element: Symbol) -> Option<StepId> {
        match self.recent.get(position) {
            Some((known, append)) if *known == element => return Some(*append),
            _ => self.recent.truncate(position),
        }
        let append = *self.appends.get(&element)?;
        self.recent.push((element, append));
        Some(append)
    }

    /// Finds the append behind each element of a read.
    fn resolve(&mut self, inference: &mut Inference<'_>, read: StepId) {
        self.held.clear();
        for (position, element) in inference.txns.elements(read).iter().enumerate() {
            let Some(append) = self.append_of(position, *element) else {
                inference.report(Flaw::Garbage(read, position));
                continue;
            };
            let (previous, held_by) = &mut self.marks[(append - self.first_step) as usize];
            let previous = *previous;
            if held_by.replace(read) == Some(read) {
                inference.report(Flaw::Duplicate(read, append));
            } else if inference.saw(read, append) {
                let is_held = |id| self.marks[(id - self.first_step) as usize].1 == Some(read);
                if previous.is_some_and(|previous| !is_held(previous)) {
                    inference.report(Flaw::OutOfTurn(read, append));
                }
                self.held.push(append);
            }
        }
    }

    fn extend_order(&mut self, inference: &mut Inference<'_>, read: StepId) -> bool {
        let shared = self.held.len().min(self.order.len());
        if self.held[..shared] != self.order[..shared] {
            inference.report(Flaw::Diverging(read, self.longest));
            return false;
        }
        if self.held.len() > shared {
            self.order.extend(&self.held[shared..]);
            self.longest = read;
        }
        true
    }

    fn link(mut self, inference: &mut Inference<'_>, key: u32, mut unread: Vec<StepId>) {
        let txns = inference.txns;
        for pair in self.order.windows(2) {
            inference.depend(Kind::Ww, Order::Any, pair[0], pair[1]);
        }
        // Lists only grow, so an append that nobody read comes after all that were read.
        let mut was_read = vec![false; self.marks.len()];
        for append in &self.order {
            was_read[(append - self.first_step) as usize] = true;
        }
        let last = self.order.last().copied();
        unread.retain(|append| {
            !was_read[(append - self.first_step) as usize]
                && last.is_none_or(|last| txns.txn_of(last) != txns.txn_of(*append))
        });
        for &append in &unread {
            if let Some(last) = last {
                inference.depend(Kind::Ww, Order::Any, last, append);
            }
            inference.unread_appends.push((txns.txn_of(append), key));
        }
        self.readers.sort_by_key(|reader| reader.version);
        for readers in self.readers.chunk_by(|a, b| a.version == b.version) {
            inference.find_lost_update(readers);
            let length = readers[0].version as usize;
            let next = self.order.get(length..=length).unwrap_or(&unread);
            inference.anti_depend(Order::Any, readers, next);
        }
    }
}
