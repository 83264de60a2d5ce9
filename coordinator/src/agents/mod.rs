//! The agents that have dialled in.

mod clock;
mod link;
mod registry;

pub use clock::ClockMapping;
pub(crate) use link::CALLER;
pub use link::{AgentLink, Inbox};
pub use registry::Registry;
