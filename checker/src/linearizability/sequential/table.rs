//! One key's calls, and what the model has said of them, with states and requests numbered.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::OnceLock;

use refute_history::{OpKind, Outcome};
use rustc_hash::FxHashMap;

use super::model::{Machine, Request};
use crate::linearizability::object::{self, Action, Call, UNSEEN, ValueId};
use crate::linearizability::sweep::{Next, Stop, Transitions};
use crate::{Budget, Malformed, Subject};

/// The request that may do what any of [`Table::pool`] does.
pub const POOLED: ValueId = ValueId::MAX;

/// The search moves on through time, so older answers are forgotten at this many.
const MAX_CACHED_STEPS: usize = 1 << 19;

/// A state's size is judged from its description, and one in so many is described.
const STATES_PER_SAMPLE: usize = 64;
const BYTES_PER_CHAR: usize = 4;
const BYTES_PER_STATE: usize = 96;

pub struct Known<'a> {
    pub request: Request<'a>,
    is_read_only: bool,
    /// A state that it was seen to change.
    changed: Cell<Option<ValueId>>,
}

pub struct Table<'a, M: Machine> {
    machine: &'a M,
    pub subject: Subject<'a>,
    pub budget: &'a Budget,
    /// Each one's `old` is its place in `requests`.
    pub calls: Vec<Call>,
    pub requests: Vec<Known<'a>>,
    pub starts: Vec<ValueId>,
    states: RefCell<States<M::State>>,
    steps: RefCell<FxHashMap<(ValueId, ValueId), Next>>,
    pool: RefCell<Vec<ValueId>>,
    /// The states in which the latest search got stuck.
    pub stuck_in: RefCell<Vec<ValueId>>,
    stop: Cell<Option<Stop>>,
    /// Shared by all the keys.
    failure: &'a OnceLock<String>,
}

struct States<S> {
    all: Vec<Rc<S>>,
    ids: FxHashMap<Rc<S>, ValueId>,
    bytes: usize,
}

impl<'a, M: Machine> Table<'a, M> {
    pub fn new(
        machine: &'a M,
        subject: Subject<'a>,
        positions: &[u32],
        budget: &'a Budget,
        failure: &'a OnceLock<String>,
    ) -> Result<Table<'a, M>, Malformed> {
        let (mut requests, mut ids) = (Vec::new(), FxHashMap::default());
        let calls = object::calls(subject.ops, positions, |op| {
            if op.outcome == Outcome::Fail {
                return Ok(None);
            }
            let request = Request::of(op);
            let is_read_only =
                op.op_type.own_kind() == Some(OpKind::Read) || machine.is_read_only(request);
            if is_read_only && !op.is_ok() {
                return Ok(None);
            }
            let id = *ids.entry((request, is_read_only)).or_insert_with(|| {
                requests.push(Known {
                    request,
                    is_read_only,
                    changed: Cell::new(None),
                });
                requests.len() as ValueId - 1
            });
            let action = if is_read_only {
                Action::Look
            } else {
                Action::Step
            };
            Ok(Some((action, id, UNSEEN)))
        })?;
        let mut table = Table {
            machine,
            subject,
            budget,
            calls,
            requests,
            starts: Vec::new(),
            states: RefCell::new(States {
                all: Vec::new(),
                ids: FxHashMap::default(),
                bytes: 0,
            }),
            steps: RefCell::default(),
            pool: RefCell::default(),
            stuck_in: RefCell::default(),
            stop: Cell::new(failure.get().map(|_| Stop::Model)),
            failure,
        };
        match machine.init(budget) {
            Ok(states) => table.starts = states.into_iter().map(|it| table.number(it)).collect(),
            Err(cause) => table.give_up(cause),
        }
        Ok(table)
    }

    /// How many states have been met.
    pub fn states(&self) -> usize {
        self.states.borrow().all.len()
    }

    pub fn describe(&self, state: ValueId) -> String {
        self.machine
            .describe(&self.states.borrow().all[state as usize])
    }

    #[inline]
    fn number(&self, state: M::State) -> ValueId {
        let mut states = self.states.borrow_mut();
        if let Some(&id) = states.ids.get(&state) {
            return id;
        }
        let id = states.all.len();
        if id % STATES_PER_SAMPLE == STATES_PER_SAMPLE - 1 {
            let chars = self.machine.describe(&state).len();
            states.bytes += STATES_PER_SAMPLE * (BYTES_PER_STATE + BYTES_PER_CHAR * chars);
            let bytes = states.bytes.saturating_mul(self.budget.threads);
            if bytes > self.budget.max_memory_bytes || id > POOLED as usize / 2 {
                self.stop.set(Some(Stop::Memory));
            }
        }
        let state = Rc::new(state);
        states.all.push(state.clone());
        states.ids.insert(state, id as ValueId);
        id as ValueId
    }

    /// An answer that the time limit cut short is not the model's fault.
    fn give_up(&self, cause: String) {
        match self.budget.is_expired() {
            true => self.stop.set(Some(Stop::Time)),
            false => self.blame_model(cause),
        }
    }

    fn blame_model(&self, cause: String) {
        self.failure.get_or_init(|| cause);
        self.stop.set(Some(Stop::Model));
    }

    /// Asks the model, and does not keep the answer.
    #[inline]
    pub fn ask(&self, from: ValueId, request: ValueId) -> Next {
        let (mut next, known) = (Next::default(), &self.requests[request as usize]);
        if self.stop.get().is_some() {
            return next;
        }
        let state = self.states.borrow().all[from as usize].clone();
        let visit = |after| match after == *state {
            true => next.stays = true,
            false => next.add_move(self.number(after)),
        };
        if let Err(cause) = (self.machine).step(&state, known.request, self.budget, visit) {
            self.give_up(cause);
        }
        if !next.moves().is_empty() {
            known.changed.set(Some(from));
            if known.is_read_only {
                let name = known.request.name;
                self.blame_model(format!(
                    "`{name}` is marked as a read, but the model lets it change the state"
                ));
            }
        }
        next
    }

    /// Makes the lingering calls interchangeable: each may then do what any of them can.
    pub fn pool(&self, calls: &mut [Call]) {
        let lingering = calls.iter_mut().filter(|call| call.lingers());
        let mut pool = Vec::from_iter(lingering.map(|it| std::mem::replace(&mut it.old, POOLED)));
        pool.sort_unstable();
        pool.dedup();
        self.pool.replace(pool);
        self.steps.borrow_mut().retain(|step, _| step.1 != POOLED);
    }

    /// A model that takes a missing output for a wrong one would make every timeout a violation.
    pub fn check_unknown_outcomes(&self) {
        let ids = (0..).zip(&self.requests);
        let unknown = ids.filter(|(_, known)| known.request.output.is_none());
        let unknown: FxHashMap<_, ValueId> = unknown.map(|(id, it)| (it.request, id)).collect();
        for known in &self.requests {
            let blind = Request {
                output: None,
                ..known.request
            };
            if let (Some(&id), Some(state)) = (unknown.get(&blind), known.changed.get())
                && self.ask(state, id).moves().is_empty()
                && self.stop.get().is_none()
            {
                return self.blame_model(format!(
                    "the model lets `{}` change the state only when its output is known; \
                     without an output it must give every state that the operation may leave",
                    blind.name
                ));
            }
        }
    }
}

impl<M: Machine> Transitions for Table<'_, M> {
    fn after(&self, state: ValueId, request: ValueId) -> Next {
        if let Some(next) = self.steps.borrow().get(&(state, request)) {
            return next.clone();
        }
        let mut next = Next::default();
        match request {
            POOLED => {
                for &member in self.pool.borrow().iter() {
                    let moves = self.after(state, member);
                    moves.moves().iter().for_each(|&to| next.add_move(to));
                }
            }
            _ => next = self.ask(state, request),
        }
        let mut steps = self.steps.borrow_mut();
        if steps.len() == MAX_CACHED_STEPS {
            steps.clear();
        }
        steps.insert((state, request), next.clone());
        next
    }

    fn stop(&self) -> Option<Stop> {
        self.stop.get()
    }

    fn note_stuck(&self, states: Vec<ValueId>) {
        self.stuck_in.replace(states);
    }
}
