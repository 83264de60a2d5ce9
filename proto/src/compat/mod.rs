//! Keeps the programs, the operators and the agents of earlier releases working.

mod json_calls;
mod operators;
mod operators_client;
mod operators_server;
mod results;

pub(crate) use json_calls::{Encoding, Negotiation, from_json, to_json};
pub use operators::{Submission, Update};
pub use operators_client::OperatorsClient;
pub use operators_server::OperatorGate;
pub(crate) use operators_server::{AsReleased, released_service};

#[deprecated(note = "renamed to `OperatorRequest`")]
pub type Errand = crate::OperatorRequest;

refute_history::converts_to_string!(crate::AddressError);
