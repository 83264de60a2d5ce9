//! The border between choosing trials and carrying them out.

use std::path::PathBuf;

use async_trait::async_trait;
use refute_plan::TrialSpec;
use refute_verdict::TrialObservations;

/// Where a trial, or one round of a soak, leaves its files.
#[derive(Clone, Debug)]
pub struct TrialPlace {
    /// Unique among all runs, in lower-case letters, digits and dashes.
    pub id: String,
    pub run_dir: PathBuf,
    /// The history's file, relative to `run_dir`.
    pub history: String,
    /// The folder for the nodes' logs, relative to `run_dir`.
    pub logs: String,
}

impl TrialPlace {
    pub(crate) fn new_id(number: u64) -> String {
        // Random, so that a trial that is run again on an attached system has fresh keys.
        let random = uuid::Uuid::now_v7().as_u128() & 0xffff_ffff_ffff;
        format!("t{number}-{random:012x}")
    }

    /// The trial's number in its run, if `new_id` made its id.
    pub(crate) fn number(&self) -> Option<u64> {
        self.id.strip_prefix('t')?.split('-').next()?.parse().ok()
    }
}

/// Nothing here fails: whatever goes wrong is a problem in what was [`TrialObservations`].
#[async_trait]
pub trait Executor: Send + Sync {
    /// Prepares, sets up and starts the system, and waits until it is ready.
    async fn start(&self, spec: &TrialSpec, place: &TrialPlace) -> Box<dyn LiveSystem>;

    /// The same, for a system that must also be ready for the faults of `later` rounds.
    #[doc(hidden)]
    async fn start_shared(
        &self,
        spec: &TrialSpec,
        _later: &[TrialSpec],
        place: &TrialPlace,
    ) -> Box<dyn LiveSystem> {
        self.start(spec, place).await
    }

    /// How many trials it can take at once, while this one is among them.
    #[doc(hidden)]
    fn capacity(&self, _spec: &TrialSpec) -> usize {
        1
    }
}

#[async_trait]
pub trait LiveSystem: Send {
    /// Load with faults, heal, settle and final reads. The first round also holds what `start` saw.
    ///
    /// `reread` is the number, from 0, of an earlier round whose keys are read again: their
    /// final reads go into this round's history, and the loop checks them against that round's.
    async fn round(
        &mut self,
        spec: &TrialSpec,
        place: &TrialPlace,
        reread: Option<usize>,
    ) -> TrialObservations;

    /// Stops the system and inspects its hosts, adding what it finds to the last round.
    async fn stop(self: Box<Self>, last: &mut TrialObservations);
}
