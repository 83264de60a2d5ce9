//! Which rounds keep their files: a few of each kind, so that disk does not grow with time.

use refute_plan::Purpose;
use serde::{Deserialize, Serialize};

use crate::trial::TrialConclusion;
use crate::{Class, JudgedTrial};

/// The latest clean rounds of each scenario: with the oldest, enough for the hardening tier.
const LATEST_CLEAN: usize = 3;
/// The first rounds of each scenario that went wrong in one way.
const FIRST_OF_A_KIND: usize = 4;

/// How many rounds back a reread may reach, and so how many rounds' keys an executor remembers.
pub const REREAD_REACH: usize = 256;

const OLDEST: &str = "oldest clean";
const LATEST: &str = "latest clean";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Retention(Vec<Kept>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kept {
    round: u64,
    scenario: String,
    shelf: String,
}

impl Retention {
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|kept| kept.round)
    }

    fn on(&self, scenario: &str, shelf: &str) -> Vec<u64> {
        let all = self
            .0
            .iter()
            .filter(|k| k.scenario == scenario && k.shelf == shelf);
        all.map(|kept| kept.round).collect()
    }

    /// The oldest and the latest clean round of a scenario that round `from` can reread.
    pub fn clean_rounds(&self, scenario: &str, from: u64, restarted_after: u64) -> Vec<u64> {
        let since = restarted_after.max(from.saturating_sub(REREAD_REACH as u64));
        let ends = [OLDEST, LATEST].map(|shelf| self.on(scenario, shelf).pop());
        ends.into_iter()
            .flatten()
            .filter(|round| *round > since)
            .collect()
    }

    pub fn add(&mut self, round: &JudgedTrial, class: Option<Class>, restarted_after: u64) {
        let (scenario, purpose) = (&round.scenario, round.result.purpose);
        let kind = match (&round.showing, class) {
            (TrialConclusion::Violated(found), _) => found.first().map_or("", |first| &first.kind),
            (_, Some(class)) => class.name(),
            (TrialConclusion::Short(short), None) => short.verdict.name(),
            (TrialConclusion::Held(_), None) => "clean",
        };
        if kind != "clean" || purpose != Purpose::Planned {
            return self.keep_first(round, &format!("{purpose} {kind}"));
        }
        let in_reach = self.clean_rounds(scenario, round.result.number + 1, restarted_after);
        let oldest = self.on(scenario, OLDEST).pop();
        if oldest.is_some_and(|old| in_reach.contains(&old)) {
            self.keep(round, LATEST);
        } else {
            // After a restart, the one that it replaces may still be among the latest.
            let mut all = self.0.iter_mut();
            if let Some(replaced) = all.find(|it| Some(it.round) == oldest && it.shelf == OLDEST) {
                replaced.shelf = LATEST.to_owned();
            }
            self.keep(round, OLDEST);
        }
        self.0.sort_by_key(|kept| kept.round);
        let latest = self.on(scenario, LATEST);
        let surplus = &latest[..latest.len().saturating_sub(LATEST_CLEAN)];
        (self.0).retain(|kept| kept.shelf != LATEST || !surplus.contains(&kept.round));
    }

    pub fn keep_as_refutes_failure(&mut self, round: &JudgedTrial) {
        self.keep_first(round, "Refute failed");
    }

    fn keep_first(&mut self, round: &JudgedTrial, shelf: &str) {
        if self.on(&round.scenario, shelf).len() < FIRST_OF_A_KIND {
            self.keep(round, shelf);
        }
    }

    fn keep(&mut self, round: &JudgedTrial, shelf: &str) {
        self.0.push(Kept {
            round: round.result.number,
            scenario: round.scenario.clone(),
            shelf: shelf.to_owned(),
        });
    }
}
