//! What the coordinator's loop asks of a strategy, and what it tells one.

use std::collections::BTreeSet;

use refute_plan::{Plan, TrialSpec};
use refute_verdict::{Gap, JudgedTrial, RunRecord, RunResult, SoakLedger, Usage, judge_soak};

use crate::Exploration;

/// Chooses a run's trials.
///
/// The trials are numbered in the order in which they are chosen, after those that the run already
/// has. A strategy that chooses several before it observes one tells them apart by that number.
pub trait Strategy {
    /// A trial to start now. `None` means that there is none until a running trial is observed, and
    /// so ends the search if none is running.
    fn next(&mut self) -> Option<Choice>;

    /// Takes in a trial that [`Strategy::next`] chose.
    fn observe(&mut self, observation: Observation);

    /// Takes in the last trial of a [`SharedSystem`] again, with what stopping the system showed.
    fn observe_stop(&mut self, _last: JudgedTrial) {}

    /// Takes in that the run was cut short, and goes on after `gap`.
    #[doc(hidden)]
    fn observe_gap(&mut self, _gap: &Gap) {}

    /// The run, judged on all that has been observed.
    fn result(&self, run: &RunRecord) -> RunResult;

    /// The summary of a strategy that does not keep every trial. The loop stores it after each
    /// observation, and removes the files of the trials that it no longer keeps.
    fn ledger(&self) -> Option<Ledger> {
        None
    }
}

/// What is remembered of a run's trials, where most of them lose their files.
#[derive(Clone, Debug)]
pub enum Ledger {
    Soak(Box<SoakLedger>),
    Exploration(Box<Exploration>),
}

impl Ledger {
    /// The numbers of the trials that keep their files.
    pub fn kept(&self) -> BTreeSet<u64> {
        match self {
            Ledger::Soak(ledger) => ledger.kept(),
            Ledger::Exploration(exploration) => exploration.ledger.kept(),
        }
    }

    /// Whether the trial of that number, if it ran at all, is yet to be counted.
    #[doc(hidden)]
    pub fn awaits(&self, number: u64) -> bool {
        match self {
            Ledger::Soak(ledger) => number > ledger.rounds(),
            Ledger::Exploration(it) => number > it.last_number || it.running.contains(&number),
        }
    }

    pub fn judge(&self, plan: &Plan, run: &RunRecord, kept: &[JudgedTrial]) -> RunResult {
        match self {
            Ledger::Soak(ledger) => judge_soak(plan, run, ledger, kept),
            Ledger::Exploration(exploration) => exploration.judge(plan, run, kept),
        }
    }
}

/// A trial to run. The strategy may have made its scenario or its schedule itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    pub spec: TrialSpec,
    /// Absent if the trial starts and stops a system of its own.
    pub shared: Option<SharedSystem>,
}

impl Choice {
    pub fn on_its_own_system(spec: TrialSpec) -> Choice {
        Choice { spec, shared: None }
    }
}

/// A system that stays up from one trial to the next. Those trials are its rounds.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedSystem {
    /// The number of the trial that starts it. Any earlier system is stopped first.
    pub first_round: u64,
    /// The number of an earlier round, whose keys are to be read again.
    pub reread: Option<u64>,
    /// One trial of each scenario that the system may get, so that it starts ready for their faults.
    pub later: Vec<TrialSpec>,
}

/// A trial that has ended.
#[derive(Clone, Debug)]
pub struct Observation {
    pub trial: JudgedTrial,
    /// What the search has used so far. Memory and disk are measured only for a shared system.
    pub usage: Usage,
    /// The run was cancelled before the trial was judged, so a check may have been cut short.
    pub interrupted: bool,
}
