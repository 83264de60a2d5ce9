//! A register as a user would write it, with the public API and no hints.

use refute_checker::{Request, SequentialModel, Value};

pub struct Register;

impl SequentialModel for Register {
    type State = Value;

    fn init(&self) -> Value {
        Value::Null
    }

    fn step(&self, state: &Value, op: Request<'_>) -> impl IntoIterator<Item = Value> {
        match (op.name, op.input.as_list()) {
            ("read", _) => op.may_return(state).then(|| state.clone()),
            ("cas", Some([old, new])) => (old == state).then(|| new.clone()),
            _ => Some(op.input.clone()),
        }
    }
}
