//! An object with everything removed or narrowed that can be without changing the answer.

use refute_history::{Model, NEVER, Nanos, OpType};

use super::appends;
use super::object::{Action, Call, Object, UNSEEN, ValueId};
use super::sweep::Transitions;
use super::texts::Texts;

pub struct Problem<'a> {
    /// In the order in which they begin.
    pub calls: Vec<Call>,
    pub starts: Vec<ValueId>,
    /// Present where there are appends. Values other than an append's `new` are then its states.
    pub texts: Option<Texts<'a>>,
    /// How many values there are, if none that a call looks for has two sources.
    pub unique_values: Option<usize>,
    pub has_mismatches: bool,
    /// For each value that cannot come back once it is replaced, the last begin of a call that
    /// must find it. Empty where there are `texts`.
    pub needed_until: Vec<Option<Nanos>>,
    /// Present where the calls are requests of a user's model. Values are then its states.
    pub model: Option<&'a dyn Transitions>,
}

pub enum Unsearchable {
    /// These two acquires, by position in the history, got their tokens in the wrong order.
    Tokens([u32; 2]),
    TooMuchText,
}

#[derive(Clone, Copy)]
struct Usage {
    sources: u32,
    /// One of the calls that write it.
    writer: u32,
    is_looked_for: bool,
    /// The first end of a call that certainly found it.
    found_by: Nanos,
}

impl<'a> Problem<'a> {
    /// The calls as they are.
    pub fn plain(calls: Vec<Call>, starts: Vec<ValueId>) -> Problem<'a> {
        Problem {
            calls,
            starts,
            texts: None,
            unique_values: None,
            has_mismatches: false,
            needed_until: Vec::new(),
            model: None,
        }
    }

    pub fn new(object: &Object<'a>) -> Result<Problem<'a>, Unsearchable> {
        let mut problem = Problem::plain(object.calls.clone(), object.starts.clone());
        if object.subject.model == Model::Lock {
            problem.order_by_token(object)?;
        }
        if !object.has_appends() {
            problem.simplify(object);
        } else if !object.starts_anywhere
            && let Some(calls) = appends::as_register(object)
        {
            problem.calls = calls;
            problem.simplify(object);
        } else {
            problem.number_texts(object)?;
        }
        problem.starts.sort_unstable();
        problem.starts.dedup();
        Ok(problem)
    }

    /// Narrows the acquires until their times rise with their tokens. Acquires are otherwise
    /// alike, so any order of them can then be exchanged for the order of the tokens.
    fn order_by_token(&mut self, object: &Object<'_>) -> Result<(), Unsearchable> {
        let token = |(position, call): (usize, &Call)| {
            let op = object.op(call);
            let granted = !call.optional && op.op_type == OpType::Acquire;
            Some((op.output.as_int().filter(|_| granted)?, position))
        };
        let mut grants: Vec<_> = self.calls.iter().enumerate().filter_map(token).collect();
        grants.sort_unstable();
        let mut last_to_begin: Option<Call> = None;
        let mut previous: Option<(i64, u32)> = None;
        for &(token, position) in &grants {
            let call = &mut self.calls[position];
            if let Some((_, twin)) = previous.filter(|&(other, _)| other == token) {
                return Err(Unsearchable::Tokens([twin, call.op]));
            }
            previous = Some((token, call.op));
            match last_to_begin {
                Some(lower) if lower.begin > call.end => {
                    return Err(Unsearchable::Tokens([call.op, lower.op]));
                }
                Some(lower) if lower.begin > call.begin => call.begin = lower.begin,
                _ => last_to_begin = Some(*call),
            }
        }
        let mut end = NEVER;
        for &(_, position) in grants.iter().rev() {
            end = end.min(self.calls[position].end);
            self.calls[position].end = end;
        }
        self.calls.sort_by_key(|call| call.begin);
        Ok(())
    }

    fn number_texts(&mut self, object: &Object<'a>) -> Result<(), Unsearchable> {
        let all: Vec<_> = (0..object.values.len())
            .map(|id| object.text(id as ValueId))
            .collect();
        let mut is_answer = vec![false; all.len()];
        for call in self.calls.iter().filter(|call| call.action == Action::Read) {
            is_answer[call.old as usize] = true;
        }
        let answers = all
            .iter()
            .zip(is_answer)
            .filter(|pair| pair.1)
            .map(|pair| *pair.0);
        let texts = Texts::new(answers.collect(), all).ok_or(Unsearchable::TooMuchText)?;
        let state = |id| {
            if id == UNSEEN {
                UNSEEN
            } else {
                texts.state(object.text(id))
            }
        };
        let mut suffixes = Vec::new();
        for call in &mut self.calls {
            match call.action {
                Action::Append => suffixes.push(call.new),
                _ => (call.old, call.new) = (state(call.old), state(call.new)),
            }
        }
        self.calls
            .retain(|call| !call.optional || call.new != UNSEEN);
        self.starts = match object.starts_anywhere {
            true => texts.useful_states(&suffixes),
            false => self.starts.iter().map(|&id| state(id)).collect(),
        };
        self.texts = Some(texts);
        Ok(())
    }

    fn simplify(&mut self, object: &Object<'_>) {
        if object.starts_anywhere {
            self.starts = (0..object.values.len() as ValueId).collect();
        }
        let unused = Usage {
            sources: 0,
            writer: u32::MAX,
            is_looked_for: false,
            found_by: NEVER,
        };
        let mut usage = vec![unused; object.values.len()];
        self.starts
            .iter()
            .for_each(|&start| usage[start as usize].sources += 1);
        let mut has_optional = false;
        for (position, call) in (0..).zip(&self.calls) {
            let (old, new) = (call.old as usize, call.new as usize);
            (usage[new].sources, usage[new].writer) = (usage[new].sources + 1, position);
            usage[old].is_looked_for = true;
            if call.needs_old() && !call.optional {
                usage[old].found_by = usage[old].found_by.min(call.end);
            }
            self.has_mismatches |= call.action == Action::Mismatch;
            has_optional |= call.optional;
        }
        usage[UNSEEN as usize] = unused;
        if has_optional {
            self.require_sole_writers(&mut usage);
        }
        let seen = |id: ValueId| {
            if usage[id as usize].is_looked_for {
                id
            } else {
                UNSEEN
            }
        };
        self.starts
            .iter_mut()
            .for_each(|start| *start = seen(*start));
        self.calls.retain_mut(|call| {
            call.new = seen(call.new);
            // Leaving out a write that nobody saw can only take a mismatch's reason away.
            !call.optional || call.new != UNSEEN || self.has_mismatches
        });
        self.needed_until = vec![None; usage.len()];
        for call in self
            .calls
            .iter()
            .filter(|call| call.needs_old() && !call.optional)
        {
            if usage[call.old as usize].sources == 1 {
                self.needed_until[call.old as usize] = Some(call.begin);
            }
        }
        let is_unique = usage
            .iter()
            .all(|value| value.sources <= 1 || !value.is_looked_for);
        self.unique_values = (is_unique && self.starts.len() == 1).then_some(usage.len());
    }

    /// The only writer of a value that was found did take effect, and before it was found.
    fn require_sole_writers(&mut self, usage: &mut [Usage]) {
        let is_found = |&id: &usize| usage[id].found_by < NEVER;
        let mut found: Vec<usize> = (0..usage.len()).filter(is_found).collect();
        // Earliest first, so that each writer is required once, with its tightest end.
        found.sort_unstable_by_key(|&id| usage[id].found_by);
        for mut id in found {
            let end = usage[id].found_by;
            while usage[id].sources == 1
                && let Some(writer) = self.calls.get_mut(usage[id].writer as usize)
                && writer.optional
                && writer.begin <= end
            {
                (writer.optional, writer.end) = (false, writer.end.min(end));
                id = writer.old as usize;
            }
        }
    }
}
