//! The general search: one pass through time, carrying every state that still matters.
//!
//! A state says which *open* calls have taken effect, so neither its size nor the memory in use
//! grows with the history. With [`Limits`] that bite, a pass can still find an order, but can no
//! longer rule one out.

mod frontier;
pub mod guided;
mod lingering;
mod model;
mod open;
mod slots;
mod steps;

use std::ops::Range;

use refute_history::Nanos;

use super::object::Call;
use super::problem::Problem;
use crate::Budget;
use frontier::{Dominance, Frontier, State};
use lingering::{Lingering, Used};
pub use model::{Next, Transitions};
use open::{Open, accepts};
use slots::Slots;
use steps::Steps;

/// Sets of slots come in three sizes, and this is the largest, in words.
const MAX_WORDS: usize = 64;
pub const MAX_OPEN_CALLS: usize = Slots::<MAX_WORDS>::CAPACITY;

/// How many half-way states each kept state may cause.
const MIDWAY_PER_STATE: usize = 4;

/// A retry goes back between one and two stretches of this many calls. The state that was
/// wrongly dropped is rarely further back, and if it is, the next round finds it.
const STRETCH_CALLS: usize = 256;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many states to carry.
    pub states: usize,
    /// How many of them may differ only in which lingering calls they have used, and how many
    /// more of those than the thriftiest a state may use.
    pub variants: usize,
    /// How many comparisons of states to make in all.
    pub work: u64,
    /// How often a pass that got stuck may go back a little and try with [`Limits::wider`] ones.
    pub retries: u32,
}

impl Limits {
    /// All the narrower attempts together cost less than the next.
    #[must_use]
    pub fn wider(self, times: u32) -> Limits {
        let growth = 4usize.saturating_pow(times);
        Limits {
            states: self.states.saturating_mul(growth),
            variants: self.variants.saturating_mul(growth),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Swept {
    Ordered,
    /// No state got past this time. That is a proof only if none had been dropped.
    Stuck {
        at: Nanos,
        is_proof: bool,
    },
    Stopped(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    Time,
    Memory,
    OpenCalls,
    Text,
    Work,
    /// A user's model broke down.
    Model,
}

/// Searches, and takes the work done off the limits.
pub fn run(problem: &Problem<'_>, limits: &mut Limits, budget: &Budget) -> Swept {
    let passes = [Sweep::<1>::run, Sweep::<4>::run, Sweep::<MAX_WORDS>::run];
    let too_narrow = Swept::Stopped(Stop::OpenCalls);
    let mut results = passes.into_iter().map(|pass| pass(problem, limits, budget));
    results
        .find(|swept| *swept != too_narrow)
        .unwrap_or(too_narrow)
}

struct Sweep<'a, const W: usize> {
    problem: &'a Problem<'a>,
    limits: Limits,
    budget: &'a Budget,
    open: Open<W>,
    lingering: Lingering,
    states: Vec<State<W>>,
    midway: Frontier<W>,
    arrived: Frontier<W>,
    is_lossy: bool,
}

/// A pass as it was before the call at `next` began.
struct Checkpoint<const W: usize> {
    next: usize,
    open: Open<W>,
    lingering: Lingering,
    states: Vec<State<W>>,
    is_lossy: bool,
}

impl<const W: usize> Sweep<'_, W> {
    fn run(problem: &Problem<'_>, limits: &mut Limits, budget: &Budget) -> Swept {
        let start = |&value| State::<W> {
            value,
            done: Slots::NONE,
            covered: Slots::NONE,
            covered_lingering: 0,
            used: Used::default(),
            may_write: true,
        };
        let mut sweep = Sweep {
            problem,
            limits: *limits,
            budget,
            open: Open::new(),
            lingering: Lingering::default(),
            states: problem.starts.iter().map(start).collect(),
            midway: Frontier::new(limits.variants),
            arrived: Frontier::new(limits.variants),
            is_lossy: false,
        };
        let swept = sweep.pass().err().unwrap_or(Swept::Ordered);
        limits.work = limits
            .work
            .saturating_sub(sweep.work() + problem.calls.len() as u64);
        swept
    }

    fn work(&self) -> u64 {
        self.midway.comparisons + self.arrived.comparisons
    }

    fn is_lossy(&self) -> bool {
        self.is_lossy || self.midway.is_lossy || self.arrived.is_lossy
    }

    fn limit(&mut self, limits: Limits) {
        self.limits = limits;
        (self.midway.variants, self.arrived.variants) = (limits.variants, limits.variants);
    }

    fn save(&self, next: usize) -> Checkpoint<W> {
        Checkpoint {
            next,
            open: self.open.clone(),
            lingering: self.lingering.clone(),
            states: self.states.clone(),
            is_lossy: self.is_lossy(),
        }
    }

    fn restore(&mut self, saved: Checkpoint<W>) -> usize {
        (self.open, self.lingering, self.states) = (saved.open, saved.lingering, saved.states);
        (self.is_lossy, self.midway.is_lossy, self.arrived.is_lossy) =
            (saved.is_lossy, false, false);
        saved.next
    }

    /// One hard moment should not make all of a long history pay for wide limits.
    fn pass(&mut self) -> Result<(), Swept> {
        let (usual, calls) = (self.limits, self.problem.calls.len());
        let (mut next, mut retries, mut hard_until) = (0, 0, 0);
        let mut previous = None;
        while next < calls {
            let current = (retries < usual.retries).then(|| self.save(next));
            // Saving must stay cheap beside the stretch, however many calls linger.
            let end = calls.min(next + STRETCH_CALLS + 2 * self.lingering.begun as usize);
            match (self.stretch(next..end), current) {
                (Ok(()), current) => {
                    (next, previous) = (end, current);
                    if next > hard_until {
                        retries = 0;
                    }
                }
                (
                    Err(Swept::Stuck {
                        is_proof: false, ..
                    }),
                    Some(current),
                ) => {
                    next = self.restore(previous.take().unwrap_or(current));
                    (retries, hard_until) = (retries + 1, hard_until.max(end));
                }
                (ended, _) => return ended,
            }
            self.limit(usual.wider(retries));
        }
        Ok(())
    }

    fn stretch(&mut self, positions: Range<usize>) -> Result<(), Swept> {
        let is_last = positions.end == self.problem.calls.len();
        for call in &self.problem.calls[positions] {
            while let Some((end, slot)) = self.open.next_end()
                && end < call.begin
            {
                self.end(slot, end)?;
            }
            self.begin(call)?;
        }
        while is_last && let Some((end, slot)) = self.open.next_end() {
            self.end(slot, end)?;
        }
        Ok(())
    }

    /// An observer that fits the value now takes effect at once: waiting gains nothing.
    #[inline]
    fn begin(&mut self, call: &Call) -> Result<(), Swept> {
        if call.lingers() {
            self.lingering.admit(call);
            return Ok(());
        }
        let slot = self
            .open
            .admit(call)
            .ok_or(Swept::Stopped(Stop::OpenCalls))?;
        if let Some(model) = self.problem.model {
            model::begin(model, call, slot, &mut self.states);
            return Ok(());
        }
        for state in &mut self.states {
            state.done.set(slot, accepts(call, state.value));
            state.covered.set(slot, false);
        }
        Ok(())
    }

    #[inline]
    fn end(&mut self, slot: usize, at: Nanos) -> Result<(), Swept> {
        if !self.states.iter().all(|state| state.done.has(slot)) {
            self.advance(slot).map_err(Swept::Stopped)?;
            if self.states.is_empty() {
                return Err(Swept::Stuck {
                    at,
                    is_proof: !self.is_lossy(),
                });
            }
            if self.lingering.is_untidy(self.states.len()) {
                self.states.sort_by_key(|state| state.used.count);
                let mut used: Vec<_> = self
                    .states
                    .iter_mut()
                    .map(|state| &mut state.used)
                    .collect();
                self.lingering.tidy(&mut used);
            }
        }
        self.open.retire();
        Ok(())
    }

    /// Replaces the states with those in which the ending call has taken effect.
    fn advance(&mut self, ending: usize) -> Result<(), Stop> {
        self.midway.clear();
        self.arrived.clear();
        let (limits, budget) = (self.limits, self.budget);
        let mut steps = Steps {
            open: &self.open,
            problem: self.problem,
            lingering: &mut self.lingering,
            rule: Dominance::now(&self.open),
            ending,
            midway: &mut self.midway,
            arrived: &mut self.arrived,
            too_many_used: u32::MAX,
        };
        for state in &self.states {
            if state.done.has(ending) {
                steps.arrive(*state);
            } else {
                steps.in_the_past(state);
                steps.now(state);
            }
            within(&steps, &limits, budget)?;
        }
        let mut next = 0;
        while let Some(&state) = steps.midway.states.get(next) {
            if next >= limits.states.saturating_mul(MIDWAY_PER_STATE) {
                self.is_lossy = true;
                break;
            }
            state.inspect(|state| steps.now(state));
            within(&steps, &limits, budget)?;
            next += 1;
        }
        let rule = steps.rule;
        if let Some(model) = self.problem.model
            && self.arrived.states.is_empty()
        {
            let tried = self
                .states
                .iter()
                .chain(self.midway.states.iter().flatten());
            model.note_stuck(tried.map(|state| state.value).collect());
        }
        self.states.clear();
        self.states.extend(self.arrived.states.iter().flatten());
        if self.states.len() > limits.states {
            self.is_lossy = true;
            self.states.sort_by_cached_key(|state| rule.risk(state));
            self.states.truncate(limits.states);
        }
        Ok(())
    }
}

#[inline]
fn within<const W: usize>(
    steps: &Steps<'_, W>,
    limits: &Limits,
    budget: &Budget,
) -> Result<(), Stop> {
    // Vectors double, the states are copied once more, and hash chains add their share.
    const COPIES: usize = 4;
    let states = steps.midway.states.len() + steps.arrived.states.len();
    let bytes = COPIES * (states * size_of::<State<W>>() + steps.lingering.bytes());
    if budget.is_expired() {
        Err(Stop::Time)
    } else if let Some(stop) = steps.problem.model.and_then(Transitions::stop) {
        Err(stop)
    } else if bytes.saturating_mul(budget.threads) > budget.max_memory_bytes
        || steps.lingering.bytes() > u32::MAX as usize
    {
        Err(Stop::Memory)
    } else if steps.midway.comparisons + steps.arrived.comparisons > limits.work {
        Err(Stop::Work)
    } else {
        Ok(())
    }
}
