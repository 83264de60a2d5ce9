//! What a sequential model is.

use std::fmt::Debug;
use std::hash::Hash;

use refute_history::{Operation, Value};

use crate::Budget;

/// An object that carries out one operation at a time. Each key has a state of its own.
///
/// ```
/// use refute_checker::{History, Request, SequentialModel, Value};
///
/// struct Stack;
///
/// impl SequentialModel for Stack {
///     type State = Vec<Value>;
///
///     fn init(&self) -> Vec<Value> {
///         Vec::new()
///     }
///
///     fn step(&self, stack: &Vec<Value>, op: Request) -> impl IntoIterator<Item = Vec<Value>> {
///         let mut stack = stack.clone();
///         if op.name == "push" {
///             stack.push(op.input.clone());
///             return Some(stack);
///         }
///         let top = stack.pop().unwrap_or(Value::Null);
///         op.may_return(&top).then_some(stack)
///     }
/// }
///
/// let history = History::new();
/// history.ok(history.invoke(0, "push", 1), ());
/// history.ok(history.invoke(0, "push", 2), ());
/// history.ok(history.invoke(1, "pop", ()), 2);
/// assert!(history.check_model(&Stack)?.is_valid());
///
/// history.ok(history.invoke(1, "pop", ()), 2);
/// assert!(history.check_model(&Stack)?.is_invalid());
/// # Ok::<(), refute_checker::HistoryError>(())
/// ```
pub trait SequentialModel: Sync {
    /// Equal states are searched once, so leave out whatever no operation can see.
    type State: Clone + Eq + Hash + Debug;

    /// The state before any operation.
    fn init(&self) -> Self::State;

    /// Every state that `op` may leave when it takes effect in `state`, and none if it cannot have
    /// returned its output there. An `Option` will do for a deterministic model.
    ///
    /// The answer must depend on the arguments alone.
    fn step(&self, state: &Self::State, op: Request<'_>) -> impl IntoIterator<Item = Self::State>;

    /// Whether `op` leaves every state as it is. Saying so only makes the search faster.
    fn is_read_only(&self, _op: Request<'_>) -> bool {
        false
    }
}

/// An operation, as a model sees it. One that failed had no effect, and is never shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Request<'a> {
    pub name: &'a str,
    pub input: &'a Value,
    /// `None` if its outcome is unknown. The model then says what it does with any output, and the
    /// checker also tries leaving it out.
    pub output: Option<&'a Value>,
}

impl<'a> Request<'a> {
    pub(super) fn of(op: &'a Operation) -> Request<'a> {
        Request {
            name: op.op_type.name(),
            input: &op.input,
            output: op.is_ok().then_some(&op.output),
        }
    }

    /// Whether its output is `value`, or is not known.
    pub fn may_return(&self, value: &Value) -> bool {
        self.output.is_none_or(|output| output == value)
    }
}

/// A model as the checker uses it. An error says, in a sentence, how it broke down.
pub trait Machine: Send + Sync {
    type State: Clone + Eq + Hash;

    /// How many steps may be spent, for each call, on learning whether it acts as a register.
    const TRIAL_STEPS: usize;

    fn init(&self, budget: &Budget) -> Result<Vec<Self::State>, String>;

    fn step(
        &self,
        state: &Self::State,
        request: Request<'_>,
        budget: &Budget,
        visit: impl FnMut(Self::State),
    ) -> Result<(), String>;

    fn is_read_only(&self, request: Request<'_>) -> bool;

    fn describe(&self, state: &Self::State) -> String;
}

pub struct InRust<'a, M>(pub &'a M);

impl<M: SequentialModel> Machine for InRust<'_, M> {
    type State = M::State;

    const TRIAL_STEPS: usize = 512;

    fn init(&self, _: &Budget) -> Result<Vec<M::State>, String> {
        Ok(vec![self.0.init()])
    }

    #[inline]
    fn step(
        &self,
        state: &M::State,
        request: Request<'_>,
        _: &Budget,
        visit: impl FnMut(M::State),
    ) -> Result<(), String> {
        self.0.step(state, request).into_iter().for_each(visit);
        Ok(())
    }

    fn is_read_only(&self, request: Request<'_>) -> bool {
        self.0.is_read_only(request)
    }

    fn describe(&self, state: &M::State) -> String {
        format!("{state:?}")
    }
}
