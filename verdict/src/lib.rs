//! Verdicts, blame and the choice of the next trial, as pure functions of records.
//!
//! [`next`] gives a trial to run, running it gives a [`TrialRecord`], [`judge_trial`] checks that
//! record's history, and [`judge_run`] makes a [`RunResult`] of the judged trials.

mod as_run;
mod assignment;
mod awaited;
mod catch_up;
mod claims;
mod compare;
mod compat;
mod coverage;
mod explore;
mod export;
mod failed_start;
mod findings;
mod narrow;
mod next;
mod reached;
mod record;
mod regression;
mod result;
mod run;
mod run_record;
mod scenario;
#[doc(hidden)]
pub mod shell;
mod shrink;
mod soak;
mod trial;
mod trials;
mod words;

pub use assignment::{planned_seeds, planned_trials};
#[doc(hidden)]
pub use awaited::Awaited;
#[doc(hidden)]
pub use catch_up::CatchUp;
pub use compare::*;
pub use compat::*;
#[doc(hidden)]
pub use explore::{
    Cause, ExplorationLedger, ScenarioLedger, explored_scenarios, fault_label, judge_exploration,
};
#[doc(hidden)]
pub use export::plan_of_trial;
pub use next::next;
#[doc(hidden)]
pub use next::next_beside;
pub use record::*;
pub use refute_checker::{
    Anomaly, Budget, CanaryResult, Check, Decision, Edge, Measure, Verification,
};
#[doc(hidden)]
pub use refute_checker::{Invariant, Subject, wording};
pub use result::*;
pub use run::judge_run;
pub use run_record::*;
pub use shrink::{Shrinker, Size};
pub use soak::{
    REREAD_REACH, Round, SOAK_FORMAT, SoakLedger, Usage, judge_soak, soak_scenarios, split_reread,
};
#[doc(hidden)]
pub use trial::{Behaviour, reads_first};
pub use trial::{Histories, JudgedTrial, judge_trial};
