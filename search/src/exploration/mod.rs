//! All that a search knows, in a form that is stored after each trial so that it can be resumed.

mod attacks;
mod frontier;
mod jobs;
mod mutation;
mod names;
mod novelty;
mod points;
mod probes;
mod queues;
mod recipe;
mod service_attacks;
mod services;
mod subject;
mod system;
mod triage;
mod workloads;

use std::collections::BTreeMap;

use refute_plan::Plan;
use refute_verdict::{
    ExplorationLedger, ExploredPoint, JudgedTrial, PointCounts, RunRecord, RunResult,
    judge_exploration,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::frontier::Attempt;
use self::frontier::Frontier;
pub(crate) use self::jobs::Jobs;
pub(crate) use self::subject::Subject;
pub(crate) use self::triage::{Bounds, Triage};

pub const EXPLORATION_FORMAT: u32 = 1;

type Rng = rand_chacha::ChaCha8Rng;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exploration {
    format: u32,
    /// That of the last trial that was started.
    pub last_number: u64,
    /// The trials that had started and were not yet counted when this was stored.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) running: Vec<u64>,
    pub ledger: ExplorationLedger,
    /// One for each scenario, and in a merged run for each shard of it.
    pub(crate) frontiers: Vec<Frontier>,
}

impl Default for Exploration {
    fn default() -> Exploration {
        Exploration {
            format: EXPLORATION_FORMAT,
            last_number: 0,
            running: Vec::new(),
            ledger: ExplorationLedger::default(),
            frontiers: Vec::new(),
        }
    }
}

impl Exploration {
    /// Leaves exactly one frontier for each subject, in their order.
    pub(crate) fn take_on(&mut self, subjects: &[Subject<'_>]) {
        let mut earlier = std::mem::take(&mut self.frontiers);
        for name in subjects.iter().map(|subject| &subject.scenario.name) {
            let own = earlier.extract_if(.., |it| it.scenario == *name).next();
            let mut own = own.unwrap_or_else(|| Frontier::new(name));
            own.system.forget_refusals(&mut self.ledger);
            self.frontiers.push(own);
            // Whatever kept the system from starting may have been mended since.
            self.ledger
                .scenarios
                .entry(name.clone())
                .or_default()
                .gave_up = None;
        }
    }

    pub fn point_counts(&self) -> PointCounts {
        let all = || {
            self.frontiers.iter().flat_map(|it| {
                let points = it.points.all().map(|point| point.attacks);
                points.chain(it.services.all().map(|call| call.attacks))
            })
        };
        PointCounts {
            seen: all().count() as u64,
            attacked: all().filter(|attacks| *attacks > 0).count() as u64,
        }
    }

    pub(crate) fn mark(&mut self) {
        let behaviours = self.frontiers.iter().map(|it| it.novelty.count()).sum();
        self.ledger.mark(self.point_counts(), behaviours);
    }

    /// Adds a shard that ran beside this one. `renumber` gives its trials their new numbers.
    pub fn join(&mut self, other: Exploration, renumber: impl Fn(u64) -> u64) {
        self.ledger.join(other.ledger, renumber);
        self.frontiers.extend(other.frontiers);
    }

    pub(crate) fn judge(&self, plan: &Plan, run: &RunRecord, kept: &[JudgedTrial]) -> RunResult {
        let (mut points, mut places) = (Vec::<ExploredPoint>::new(), BTreeMap::new());
        let each = self.frontiers.iter();
        for new in each.flat_map(|it| {
            it.services
                .listed(&it.scenario)
                .chain(it.points.listed(&it.scenario))
        }) {
            let name = [&new.scenario, &new.role, &new.phase, &new.clause].map(String::clone);
            let place = *places.entry(name).or_insert(points.len());
            // Shards see many of the same points.
            match points.get_mut(place).filter(|_| run.merged.is_some()) {
                Some(known) => {
                    known.attacks += new.attacks;
                    known.misses += new.misses;
                }
                None => points.push(new),
            }
        }
        judge_exploration(plan, run, &self.ledger, points, kept)
    }
}
