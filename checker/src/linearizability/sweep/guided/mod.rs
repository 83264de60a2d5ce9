//! Looks for an order of a key with repeated appends, guided by the texts that `get`s returned.
//!
//! With dozens of open calls, single steps branch too much for a narrow pass to spell a long
//! answer. Here a [move](moves) spells a whole one, and the states that are kept are those of the
//! lowest [cost](targets). No one estimate of cost suits every moment, so a pass that gets stuck
//! goes back and draws another. This can find an order, but never rule one out.

mod moves;
mod targets;

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::open::Open;
use super::slots::Slots;
use super::{Stop, Swept};
use crate::Budget;
use crate::linearizability::object::{Action, Call, UNSEEN, ValueId};
use crate::linearizability::problem::Problem;
use crate::linearizability::texts::Texts;
use moves::Moves;
use targets::Targets;

/// How many states are carried. That doubles after 8 tries at one moment, then after 24, 56 and so on.
const FIRST_WIDTH: usize = 8;
const MAX_DOUBLINGS: u32 = 8;

/// How often the first round tries to get past one moment.
const FIRST_TRIES: u64 = 48;

/// A try goes back by a number of stretches that is drawn from this range.
const STRETCH_CALLS: usize = 32;
const STRETCHES_BACK: Range<usize> = 2..13;

/// How many answers may be spelt one after another before a call ends.
const MAX_RUNS: usize = 5;

#[derive(Clone, Copy)]
struct State<const W: usize> {
    value: ValueId,
    /// What the latest put replaced. Covered calls can still add to it, and read it.
    replaced: ValueId,
    done: Slots<W>,
    /// The calls that were open at the latest put.
    covered: Slots<W>,
}

/// A number from -1 to 1 that depends on the two arguments alone, so that a check can be repeated.
fn draw(seed: u64, what: u64) -> f32 {
    let bits = FxBuildHasher.hash_one(FxBuildHasher.hash_one((seed, what)));
    (bits % 1024) as f32 / 512.0 - 1.0
}

/// Each round tries about four times as hard as the one before.
pub fn run(problem: &Problem<'_>, round: u32, budget: &Budget) -> Option<Swept> {
    let texts = problem.texts.as_ref()?;
    let passes = [Guided::<1>::run, Guided::<2>::run, Guided::<8>::run];
    let mut results = passes
        .into_iter()
        .map(|pass| pass(problem, texts, round, budget));
    results.find(|swept| *swept != Swept::Stopped(Stop::OpenCalls))
}

struct Guided<'a, const W: usize> {
    calls: &'a [Call],
    budget: &'a Budget,
    open: Open<W>,
    states: Vec<State<W>>,
    targets: Targets<'a, W>,
    appended: FxHashMap<(ValueId, ValueId), ValueId>,
}

impl<const W: usize> Guided<'_, W> {
    fn run(problem: &Problem<'_>, texts: &Texts<'_>, round: u32, budget: &Budget) -> Swept {
        let start = |&value| State {
            value,
            replaced: UNSEEN,
            done: Slots::NONE,
            covered: Slots::NONE,
        };
        let mut search = Guided::<W> {
            calls: &problem.calls,
            budget,
            open: Open::new(),
            states: problem.starts.iter().map(start).collect(),
            targets: Targets::new(&problem.calls, texts),
            appended: FxHashMap::default(),
        };
        search.pass(round).err().unwrap_or(Swept::Ordered)
    }

    fn pass(&mut self, round: u32) -> Result<(), Swept> {
        let (mut next, mut hard_until, mut tries) = (0, 0, 0u64);
        let (mut saved, mut seed) = (Vec::new(), u64::from(round) << 32);
        while next < self.calls.len() {
            saved.drain(..saved.len().saturating_sub(2 * STRETCHES_BACK.end));
            saved.push((next, self.open.clone(), self.states.clone()));
            let end = self.calls.len().min(next + STRETCH_CALLS);
            let width = FIRST_WIDTH << (tries / 8 + 1).ilog2().min(MAX_DOUBLINGS);
            match self.stretch(next..end, width) {
                Ok(()) => {
                    next = end;
                    if next > hard_until {
                        tries = 0;
                        self.targets.seed = None;
                    }
                }
                Err(Swept::Stuck { .. }) if tries < FIRST_TRIES << round.min(32) => {
                    (tries, seed, hard_until) = (tries + 1, seed + 1, hard_until.max(end));
                    self.targets.seed = Some(seed);
                    let reach = (STRETCHES_BACK.len() as u64).min(tries) as f32;
                    let back = STRETCHES_BACK.start + (draw(seed, u64::MAX).abs() * reach) as usize;
                    let kept =
                        saved.partition_point(|it| it.0 + back * STRETCH_CALLS <= hard_until);
                    saved.truncate(kept.max(1));
                    (next, self.open, self.states) = saved.swap_remove(saved.len() - 1);
                }
                Err(swept) => return Err(swept),
            }
        }
        Ok(())
    }

    fn stretch(&mut self, positions: Range<usize>, width: usize) -> Result<(), Swept> {
        self.appended.clear();
        let is_last = positions.end == self.calls.len();
        for next in positions.start..positions.end + usize::from(is_last) {
            let call = self.calls.get(next);
            while let Some((at, slot)) = self.open.next_end()
                && call.is_none_or(|call| at < call.begin)
            {
                let is_done = self.states.iter().all(|state| state.done.has(slot));
                if self.budget.is_expired() {
                    return Err(Swept::Stopped(Stop::Time));
                } else if !is_done && !self.open.calls[slot].lingers() {
                    self.targets.aim(&self.open, slot, next);
                    self.advance(slot, width);
                }
                if self.states.is_empty() {
                    let is_proof = false;
                    return Err(Swept::Stuck { at, is_proof });
                }
                self.open.retire();
            }
            let Some(call) = call else { break };
            let slot = (self.open.admit(call)).ok_or(Swept::Stopped(Stop::OpenCalls))?;
            for state in &mut self.states {
                let is_read = call.action == Action::Read && call.old == state.value;
                state.done.set(slot, is_read);
                state.covered.set(slot, false);
            }
        }
        Ok(())
    }

    /// Replaces the states with the best of those in which the ending call has taken effect.
    fn advance(&mut self, ending: usize, width: usize) {
        let (mut level, mut arrived) = (std::mem::take(&mut self.states), Vec::new());
        for _ in 0..MAX_RUNS {
            let mut moves = Moves {
                open: &self.open,
                targets: &mut self.targets,
                appended: &mut self.appended,
                ending,
                midway: Vec::new(),
                arrived: &mut arrived,
                left: 0,
            };
            level.into_iter().for_each(|state| moves.expand(state));
            let midway = moves.midway;
            level = self.best(midway, width);
        }
        self.states = self.best(arrived, width);
    }

    /// The cheapest states, less those that look no better than a cheaper one in any way.
    fn best(&mut self, states: Vec<State<W>>, width: usize) -> Vec<State<W>> {
        let open = &self.open;
        let price = |state: State<W>| (self.targets.cost(open, &state), state);
        let mut ranked = Vec::from_iter(states.into_iter().map(price));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut kept: Vec<State<W>> = Vec::new();
        for (_, state) in ranked {
            let is_useless = self.targets.continuing(state.value).0.is_empty();
            let is_as_good = |other: &State<W>| {
                let behind = (state.done - other.done) & open.observers;
                let poorer = (other.done - state.done) - open.observers;
                let exposed = (state.covered | (state.done - open.optional)) - other.covered;
                (is_useless || other.value == state.value)
                    && ((behind | poorer | (exposed - other.done)) & open.all).is_empty()
            };
            if kept.len() == width {
                break;
            } else if !kept.iter().any(is_as_good) {
                kept.push(state);
            }
        }
        kept
    }
}
