//! Lists, event by event, every way in which the operations so far can have taken effect.

use std::collections::VecDeque;
use std::rc::Rc;

use refute_history::{NEVER, Nanos};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Budget;
use crate::linearizability::sequential::model::{Machine, Request};

/// Steps and comparisons in all, which is a few seconds.
const MAX_WORK: usize = 400_000_000;

/// Asking the model and making a way each cost as much as this many comparisons.
const WORK_PER_STEP: usize = 16;

const MAX_STATES: usize = 2_000_000;
const MAX_ANSWERS: usize = 1_000_000;

/// How the model failed, or nothing if a limit was reached.
pub type GaveUp = Option<String>;

pub struct Span {
    pub from: Nanos,
    pub to: Nanos,
    pub is_required: bool,
    /// From [`Walk::choice`].
    pub choice: usize,
}

/// Both are positions of open spans.
#[derive(Clone, Default)]
struct Way {
    /// Required ones that have had no chance to take effect.
    owed: Vec<usize>,
    /// Those that have changed the state.
    spent: Vec<usize>,
}

impl Way {
    fn is_no_worse_than(&self, other: &Way) -> bool {
        let within = |some: &[usize], all: &[usize]| some.iter().all(|one| all.contains(one));
        within(&self.owed, &other.owed) && within(&self.spent, &other.spent)
    }
}

pub struct Walk<'a, M: Machine> {
    machine: &'a M,
    budget: &'a Budget,
    choices: Vec<Vec<Request<'a>>>,
    choice_ids: FxHashMap<Vec<Request<'a>>, usize>,
    states: Vec<M::State>,
    state_ids: FxHashMap<M::State, usize>,
    answers: FxHashMap<(usize, usize), Rc<[usize]>>,
    work: usize,
}

impl<'a, M: Machine> Walk<'a, M> {
    pub fn new(machine: &'a M, budget: &'a Budget) -> Walk<'a, M> {
        Walk {
            machine,
            budget,
            choices: Vec::new(),
            choice_ids: FxHashMap::default(),
            states: Vec::new(),
            state_ids: FxHashMap::default(),
            answers: FxHashMap::default(),
            work: 0,
        }
    }

    /// Numbers a step that may be any one of the requests.
    pub fn choice(&mut self, requests: Vec<Request<'a>>) -> usize {
        *self.choice_ids.entry(requests).or_insert_with_key(|new| {
            self.choices.push(new.clone());
            self.choices.len() - 1
        })
    }

    fn state(&mut self, state: M::State) -> usize {
        *self.state_ids.entry(state).or_insert_with_key(|new| {
            self.states.push(new.clone());
            self.states.len() - 1
        })
    }

    fn spend(&mut self, work: usize) -> Result<(), GaveUp> {
        self.work += work;
        let is_over = self.work > MAX_WORK || self.states.len() > MAX_STATES;
        match is_over || self.budget.is_expired() {
            true => Err(None),
            false => Ok(()),
        }
    }

    fn ask(&mut self, state: usize, choice: usize) -> Result<Vec<usize>, GaveUp> {
        self.spend(WORK_PER_STEP)?;
        let mut next = Vec::new();
        for &request in &self.choices[choice] {
            let state = &self.states[state];
            (self.machine).step(state, request, self.budget, |it| next.push(it))?;
        }
        Ok(next.into_iter().map(|it| self.state(it)).collect())
    }

    fn after(&mut self, state: usize, choice: usize) -> Result<Rc<[usize]>, GaveUp> {
        if let Some(known) = self.answers.get(&(state, choice)) {
            return Ok(known.clone());
        }
        if self.answers.len() == MAX_ANSWERS {
            self.answers.clear();
        }
        let next: Rc<[usize]> = self.ask(state, choice)?.into();
        self.answers.insert((state, choice), next.clone());
        Ok(next)
    }

    pub fn first_states(&mut self) -> Result<FxHashSet<usize>, GaveUp> {
        let first = self.machine.init(self.budget)?;
        Ok(first.into_iter().map(|it| self.state(it)).collect())
    }

    /// The first states, and each to which a span that ended before `time` can lead, after any
    /// spans in any order and number.
    pub fn states_before(
        &mut self,
        spans: &[Span],
        time: Nanos,
    ) -> Result<FxHashSet<usize>, GaveUp> {
        let mut has_ended = FxHashMap::default();
        for span in spans.iter().filter(|span| span.from < time) {
            *has_ended.entry(span.choice).or_default() |= span.to < time;
        }
        let (mut starts, mut state) = (self.first_states()?, 0);
        while state < self.states.len() {
            for (&choice, &has_ended) in &has_ended {
                let next = self.ask(state, choice)?.into_iter();
                starts.extend(next.filter(|&next| has_ended && next != state));
            }
            state += 1;
        }
        Ok(starts)
    }

    pub fn has_order(&mut self, spans: &[Span], starts: FxHashSet<usize>) -> Result<bool, GaveUp> {
        let mut events = Vec::new();
        for (position, span) in spans.iter().enumerate() {
            events.push((span.from, false, position));
            events.extend(
                (span.is_required || span.to != NEVER).then_some((span.to, true, position)),
            );
        }
        events.sort_unstable();
        while events.pop_if(|event| !spans[event.2].is_required).is_some() {}
        let mut ways = Vec::from_iter(starts.into_iter().map(|state| (state, Way::default())));
        let (mut open, mut is_complete) = (Vec::new(), true);
        for (_, is_end, position) in events {
            let span = &spans[position];
            if is_end {
                if !std::mem::replace(&mut is_complete, true) {
                    ways = self.go_on(ways, &open, spans)?;
                }
                open.retain(|&other| other != position);
                ways.retain_mut(|(_, way)| {
                    way.spent.retain(|&other| other != position);
                    !way.owed.contains(&position)
                });
                continue;
            }
            open.push(position);
            is_complete = false;
            for (state, way) in ways.iter_mut().filter(|_| span.is_required) {
                if !self.after(*state, span.choice)?.contains(state) {
                    way.owed.push(position);
                }
            }
        }
        Ok(!ways.is_empty())
    }

    /// Adds every way that follows from these when open spans take effect.
    fn go_on(
        &mut self,
        mut ways: Vec<(usize, Way)>,
        open: &[usize],
        spans: &[Span],
    ) -> Result<Vec<(usize, Way)>, GaveUp> {
        ways.sort_by_key(|(_, way)| way.spent.len());
        let mut waiting = VecDeque::from(ways);
        let mut kept: FxHashMap<usize, Vec<Way>> = FxHashMap::default();
        while let Some((state, way)) = waiting.pop_front() {
            let rivals = kept.entry(state).or_default();
            self.spend(WORK_PER_STEP + rivals.len())?;
            if rivals.iter().any(|other| other.is_no_worse_than(&way)) {
                continue;
            }
            rivals.retain(|other| !way.is_no_worse_than(other));
            let mut endless = Vec::new();
            for &position in open.iter().filter(|it| !way.spent.contains(it)) {
                let span = &spans[position];
                // Of equal spans that never end, any one will do.
                if span.to == NEVER && !span.is_required {
                    if endless.contains(&span.choice) {
                        continue;
                    }
                    endless.push(span.choice);
                }
                for &next in self
                    .after(state, span.choice)?
                    .iter()
                    .filter(|&&it| it != state)
                {
                    let mut owed = Vec::new();
                    for &other in way.owed.iter().filter(|&&other| other != position) {
                        let fits = self.after(next, spans[other].choice)?.contains(&next);
                        owed.extend((!fits).then_some(other));
                    }
                    let spent = [&way.spent[..], &[position]].concat();
                    waiting.push_back((next, Way { owed, spent }));
                }
            }
            rivals.push(way);
            if waiting.len() > MAX_STATES {
                return Err(None);
            }
        }
        let all = kept.into_iter();
        Ok(all
            .flat_map(|(state, ways)| ways.into_iter().map(move |way| (state, way)))
            .collect())
    }
}
