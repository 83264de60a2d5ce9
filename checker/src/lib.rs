//! Models and oracles, each with its canary and verifier.
//!
//! Nothing here reads a file or a clock: a check is a function of its history and its budget.

mod assertions;
mod budget;
mod catalogue;
mod check;
mod command;
mod data;
mod entry;
mod examine;
mod invariant;
mod isolation;
mod linearizability;
mod oracle;
mod service;
mod threshold;
pub mod wording;
mod workload;

pub use budget::Budget;
pub use catalogue::{CHECKERS, find};
pub use check::{
    Anomaly, Canary, CanaryResult, Check, Checker, Decision, Edge, Malformed, Measure, Subject,
    Verification,
};
#[doc(hidden)]
pub use data::final_reads::{FinalReads, Progress};
pub use entry::Entry;
pub use examine::{examine, try_canary};
#[doc(hidden)]
pub use invariant::Invariant;
pub use refute_history::Need;
pub use workload::checker_of;
