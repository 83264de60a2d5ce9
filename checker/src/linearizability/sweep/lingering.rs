//! Calls that may take effect at any later time. Equal ones are interchangeable, so a state only
//! counts how many of each class it has used, and one that has used fewer is never worse off.

use rustc_hash::FxHashMap;

use crate::linearizability::object::{Action, Call, ValueId};

pub type ClassId = u32;

#[derive(Clone)]
pub struct Class {
    pub call: Call,
    /// For each member, how many lingering calls began before it.
    ranks: Vec<u32>,
    /// How many members every state has used.
    used_by_all: usize,
}

/// What one state has used beyond that: a sorted stretch of [`Lingering::uses`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used {
    start: u32,
    pub count: u32,
}

/// Tidying takes time, so it waits until this many uses a state have piled up.
const USES_BETWEEN_TIDYING: usize = 16;

#[derive(Clone, Default)]
pub struct Lingering {
    pub classes: Vec<Class>,
    ids: FxHashMap<(Action, ValueId, ValueId), ClassId>,
    /// The classes that have members left, other than swaps.
    pub writes: Vec<ClassId>,
    pub appends: Vec<ClassId>,
    swaps_from: FxHashMap<ValueId, Vec<ClassId>>,
    pub begun: u32,
    uses: Vec<ClassId>,
    uses_after_tidying: usize,
}

impl Lingering {
    pub fn admit(&mut self, call: &Call) {
        let fresh = self.classes.len() as ClassId;
        let id = *self
            .ids
            .entry((call.action, call.old, call.new))
            .or_insert(fresh);
        if id == fresh {
            self.classes.push(Class {
                call: *call,
                ranks: Vec::new(),
                used_by_all: 0,
            });
        }
        let class = &mut self.classes[id as usize];
        match call.action {
            Action::Swap if id == fresh => self.swaps_from.entry(call.old).or_default().push(id),
            Action::Write if class.is_exhausted() => self.writes.push(id),
            Action::Append | Action::Step if class.is_exhausted() => self.appends.push(id),
            _ => {}
        }
        class.ranks.push(self.begun);
        self.begun += 1;
    }

    #[inline]
    pub fn swaps_from(&self, value: ValueId) -> &[ClassId] {
        self.swaps_from.get(&value).map_or(&[], Vec::as_slice)
    }

    #[inline]
    fn list(&self, used: Used) -> &[ClassId] {
        &self.uses[used.start as usize..][..used.count as usize]
    }

    /// Whether the class has an unused member among the first `begun` lingering calls.
    pub fn has_spare(&self, used: Used, id: ClassId, begun: u32) -> bool {
        let class = &self.classes[id as usize];
        let own = self.list(used).iter().filter(|&&other| other == id).count();
        class
            .ranks
            .get(class.used_by_all + own)
            .is_some_and(|&rank| rank < begun)
    }

    pub fn spend(&mut self, used: Used, id: ClassId) -> Used {
        let (start, from) = (self.uses.len(), used.start as usize);
        let place = self.list(used).partition_point(|&other| other < id);
        self.uses
            .extend_from_within(from..from + used.count as usize);
        self.uses.insert(start + place, id);
        Used {
            start: start as u32,
            count: used.count + 1,
        }
    }

    #[inline]
    pub fn is_within(&self, some: Used, all: Used) -> bool {
        if some.count == 0 || some == all {
            return true;
        }
        let mut rest = self.list(all).iter();
        some.count <= all.count
            && self
                .list(some)
                .iter()
                .all(|id| rest.find(|other| *other >= id) == Some(id))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.uses[..])
    }

    #[inline]
    pub fn is_untidy(&self, states: usize) -> bool {
        self.uses.len() > 2 * self.uses_after_tidying + USES_BETWEEN_TIDYING * (states - 1)
    }

    /// Counts what all the states have used once, and forgets the lists of dead states.
    pub fn tidy(&mut self, states: &mut [&mut Used]) {
        let mut shared = states
            .first()
            .map_or(Vec::new(), |first| self.list(**first).to_vec());
        for used in states.iter() {
            let mut rest = self.list(**used).iter().peekable();
            shared.retain(|id| {
                while rest.next_if(|other| *other < id).is_some() {}
                rest.next_if_eq(&id).is_some()
            });
        }
        let mut uses = Vec::new();
        for used in states {
            let (start, mut rest) = (uses.len(), shared.iter().peekable());
            uses.extend(
                self.list(**used)
                    .iter()
                    .filter(|id| rest.next_if_eq(id).is_none()),
            );
            (used.start, used.count) = (start as u32, (uses.len() - start) as u32);
        }
        (self.uses_after_tidying, self.uses) = (uses.len(), uses);
        shared
            .iter()
            .for_each(|&id| self.classes[id as usize].used_by_all += 1);
        if !shared.is_empty() {
            for list in [&mut self.writes, &mut self.appends] {
                list.retain(|&id| !self.classes[id as usize].is_exhausted());
            }
        }
    }
}

impl Class {
    fn is_exhausted(&self) -> bool {
        self.used_by_all == self.ranks.len()
    }
}
