//! Every execution of a small history: each order of commits, and each view that a read may have.

use refute_history::{Model, Operation, Outcome, Value};

use super::super::level::{Base, Level, Order};

/// A bit for each commit so far.
type View = u32;

type Step<'a> = (bool, &'a Value, &'a Value);

fn steps(op: &Operation) -> Vec<Step<'_>> {
    let steps = if op.is_ok() { &op.output } else { &op.input };
    let steps = steps.as_list().unwrap().iter().map(|step| {
        let parts = step.as_list().unwrap();
        (parts[0].as_text() == Some("r"), &parts[1], &parts[2])
    });
    steps.collect()
}

fn written<'a>(steps: &[Step<'a>], key: &Value) -> Vec<&'a Value> {
    let writes = steps.iter().filter(|step| !step.0 && step.1 == key);
    writes.map(|step| step.2).collect()
}

pub fn is_possible(model: Model, level: Level, ops: &[Operation]) -> bool {
    let mut executions = Executions {
        model,
        level,
        ops,
        steps: ops.iter().map(steps).collect(),
        commits: Vec::new(),
    };
    executions.can_finish()
}

struct Executions<'a> {
    model: Model,
    level: Level,
    ops: &'a [Operation],
    steps: Vec<Vec<Step<'a>>>,
    /// Each with what it saw.
    commits: Vec<(usize, View)>,
}

impl Executions<'_> {
    fn can_finish(&mut self) -> bool {
        let is_left = |txn: &usize| {
            self.ops[*txn].outcome != Outcome::Fail && self.commits.iter().all(|it| it.0 != *txn)
        };
        let left: Vec<usize> = (0..self.ops.len()).filter(is_left).collect();
        if left.iter().all(|txn| !self.ops[*txn].is_ok()) {
            return true;
        }
        left.iter().any(|&txn| {
            !left.iter().any(|other| self.must_precede(*other, txn))
                && self.views(txn).into_iter().any(|view| {
                    self.commits.push((txn, view));
                    let finished = self.can_finish();
                    self.commits.pop();
                    finished
                })
        })
    }

    fn must_precede(&self, a: usize, b: usize) -> bool {
        let (a, b) = (&self.ops[a], &self.ops[b]);
        a.precedes(b)
            && match self.level.order {
                Order::Any => false,
                Order::Process => a.process_id == b.process_id,
                Order::Realtime => true,
            }
    }

    fn those(&self, test: impl Fn(usize) -> bool) -> View {
        let commits = self.commits.iter().enumerate();
        commits.map(|(bit, it)| u32::from(test(it.0)) << bit).sum()
    }

    fn writers(&self, key: &Value) -> View {
        self.those(|txn| !written(&self.steps[txn], key).is_empty())
    }

    /// The views with which the transaction can commit next. Only causality needs more than one.
    fn views(&self, txn: usize) -> Vec<View> {
        if self.level.base < Base::Atomic {
            return Vec::from_iter(self.reads_fit_in_turn(txn, 0, 0).then_some(0));
        }
        let all = self.those(|_| true);
        let writes = self.steps[txn].iter().filter(|step| !step.0);
        let rivals = writes.fold(0, |rivals, step| rivals | self.writers(step.1));
        let required = self.those(|other| self.must_precede(other, txn));
        let is_allowed = |view: &View| {
            let pasts = self
                .commits
                .iter()
                .enumerate()
                .filter(|(bit, _)| view >> bit & 1 == 1);
            let is_whole = match self.level.base {
                Base::Serial => *view == all,
                Base::Snapshot => (view + 1).is_power_of_two() && rivals & !view == 0,
                Base::Causal => pasts.into_iter().all(|(_, (_, past))| past & !view == 0),
                _ => true,
            };
            let mut places = 0..self.steps[txn].len();
            is_whole && required & !view == 0 && places.all(|place| self.fits(txn, place, *view))
        };
        let count = if self.level.base == Base::Causal {
            usize::MAX
        } else {
            1
        };
        (0..=all).filter(is_allowed).take(count).collect()
    }

    /// Each read has a view of its own. `seen` has the writers that the earlier ones returned.
    fn reads_fit_in_turn(&self, txn: usize, place: usize, seen: View) -> bool {
        let Some(&(is_read, key, _)) = self.steps[txn].get(place) else {
            return true;
        };
        let is_own =
            self.model == Model::RwRegister && !written(&self.steps[txn][..place], key).is_empty();
        if !is_read || is_own || !self.ops[txn].is_ok() {
            return self.fits(txn, place, 0) && self.reads_fit_in_turn(txn, place + 1, seen);
        }
        let writers = self.writers(key);
        let required = match self.level.base {
            Base::Monotonic => seen & writers,
            Base::Cursor if !written(&self.steps[txn], key).is_empty() => writers,
            _ => 0,
        };
        let mut views = (0..=self.commits.len()).map(|count| writers & ((1 << count) - 1));
        views.any(|view| {
            let returned = match self.model {
                Model::ListAppend => view,
                _ => view.checked_ilog2().map_or(0, |newest| 1 << newest),
            };
            required & !view == 0
                && self.fits(txn, place, view)
                && self.reads_fit_in_turn(txn, place + 1, seen | returned)
        })
    }

    /// Whether a step is what the view and the transaction's own writes make it.
    fn fits(&self, txn: usize, place: usize, view: View) -> bool {
        let (is_read, key, value) = self.steps[txn][place];
        let in_view = |view: View| {
            let commits = self
                .commits
                .iter()
                .enumerate()
                .filter(|(bit, _)| view >> bit & 1 == 1);
            let others = commits.flat_map(|(_, it)| written(&self.steps[it.0], key));
            Vec::from_iter(others.chain(written(&self.steps[txn][..place], key)))
        };
        let values = in_view(view);
        !is_read
            || !self.ops[txn].is_ok()
            || match self.model {
                // All reads of a list are of one list that grows.
                Model::ListAppend => {
                    value
                        .as_list()
                        .unwrap_or_default()
                        .iter()
                        .eq(values.iter().copied())
                        && in_view(View::MAX).starts_with(&values)
                }
                _ => values.last().copied().unwrap_or(&Value::Null) == value,
            }
    }
}
