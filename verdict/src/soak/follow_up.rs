//! The rounds that follow an incident: second samples, and controls.

use refute_plan::Purpose;
use serde::{Deserialize, Serialize};

use super::SoakLedger;
use super::classify::{Trouble, injected, recovered};
use crate::{Class, Incident, JudgedTrial, Owner};

/// As many as a run gives to reruns.
const MAX_SAMPLES: u8 = 3;
/// Later incidents are counted, and not listed.
const MAX_LISTED_INCIDENTS: usize = 100;
/// A recovery takes the usual time if it takes at most twice the slowest clean one, and this.
const RECOVERY_SLACK_MS: u64 = 1_000;

/// The round to repeat, and the incidents that wait for what it shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FollowUp {
    pub scenario: String,
    pub seed: u64,
    pub purpose: Purpose,
    samples: u8,
    waiting: Vec<Waiting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Waiting {
    round: u64,
    suspected: Class,
    symptom: String,
}

impl SoakLedger {
    /// Counts the round's incident, if it has one, and decides what is to follow.
    pub(super) fn follow(&mut self, round: &JudgedTrial, trouble: Option<&Trouble>) {
        let (number, scenario) = (round.result.number, &round.scenario);
        let (samples, mut waiting) = match self.follow_up.take() {
            Some(earlier) => (earlier.samples + 1, earlier.waiting),
            None => (0, Vec::new()),
        };
        if round.result.purpose == Purpose::Control {
            let shown = trouble.map_or("showed nothing wrong", |_| "went wrong too");
            let told = format!("A control with no fault, round {number}, {shown}.");
            return waiting
                .iter()
                .for_each(|each| self.add_evidence(each.round, &told));
        }
        waiting.retain(|each| !self.settle(each, round, trouble));
        let mut purpose = Purpose::Rerun;
        if let Some(trouble) = trouble {
            let suspect = self.count_incident(round, trouble);
            // A scenario that fails again and again needs no more samples of it.
            let is_new = |ledger: &mut SoakLedger| {
                let sampled = format!("{} {scenario}", trouble.class);
                ledger.sampled.insert(sampled)
            };
            let waits = match trouble.class {
                Class::InvariantBreak if is_new(self) && !round.result.faults.is_empty() => {
                    purpose = Purpose::Control;
                    waiting.clear();
                    true
                }
                Class::ProductPathFailure => is_new(self),
                Class::HarnessRace if round.not_recovered.is_none() => {
                    let earlier = self.recovered_in.get(scenario).copied();
                    earlier
                        .inspect(|&earlier| self.confirm(&suspect, earlier))
                        .is_none()
                }
                Class::HarnessRace | Class::ExternalEnvironmentalCascade => true,
                Class::InvariantBreak | Class::Unclassified => false,
            };
            waiting.extend(waits.then_some(suspect));
        }
        if samples >= MAX_SAMPLES && purpose == Purpose::Rerun {
            let told = format!("{MAX_SAMPLES} repeats of the round gave no second sample.");
            waiting
                .drain(..)
                .for_each(|each| self.add_evidence(each.round, &told));
        }
        self.follow_up = (!waiting.is_empty()).then(|| FollowUp {
            scenario: scenario.clone(),
            seed: round.result.seed,
            purpose,
            samples,
            waiting,
        });
    }

    /// Leaves the incidents that wait for a second sample without one.
    pub(super) fn abandon_follow_up(&mut self) {
        let told = "The soak was cut short before the same system could give a second sample.";
        for each in self.follow_up.take().into_iter().flat_map(|it| it.waiting) {
            self.add_evidence(each.round, told);
        }
    }

    fn count_incident(&mut self, round: &JudgedTrial, trouble: &Trouble) -> Waiting {
        let class = match trouble.class.blocks_shipping() {
            true => trouble.class,
            false => Class::Unclassified,
        };
        *self.classes.counter(class) += 1;
        let is_first_of_class = self.incidents.iter().all(|known| known.class != class);
        if self.incidents.len() < MAX_LISTED_INCIDENTS || is_first_of_class {
            self.incidents.push(Incident {
                round: round.result.number,
                scenario: round.scenario.clone(),
                injection: injected(round),
                class,
                symptom: trouble.symptom.clone(),
                evidence: vec![trouble.evidence.clone()],
            });
        }
        Waiting {
            round: round.result.number,
            suspected: trouble.class,
            symptom: trouble.symptom.clone(),
        }
    }

    /// Whether this repeat of its round gives an incident what it waits for.
    fn settle(
        &mut self,
        waiting: &Waiting,
        repeat: &JudgedTrial,
        trouble: Option<&Trouble>,
    ) -> bool {
        let number = repeat.result.number;
        let usual_ms = self.slowest_clean_recovery_ms;
        let in_usual_time = usual_ms
            .zip(repeat.recovery_ms)
            .is_none_or(|(usual_ms, took_ms)| {
                took_ms <= usual_ms.saturating_mul(2).saturating_add(RECOVERY_SLACK_MS)
            });
        let settled = match waiting.suspected {
            Class::HarnessRace => recovered(repeat),
            Class::ExternalEnvironmentalCascade => recovered(repeat) && in_usual_time,
            suspected => trouble.is_some_and(|trouble| trouble.class == suspected),
        };
        match (settled, waiting.suspected.blocks_shipping()) {
            (true, false) => self.confirm(waiting, number),
            (true, true) => {
                let told = format!("Round {number} is a second sample of it.");
                self.add_evidence(waiting.round, &told);
            }
            (false, _) => {}
        }
        settled
    }

    /// Gives a suspected race or cascade its class, on the strength of a round that recovered.
    fn confirm(&mut self, waiting: &Waiting, recovered_in: u64) {
        let Waiting {
            round,
            suspected,
            symptom,
        } = waiting;
        self.classes.unclassified = self.classes.unclassified.saturating_sub(1);
        *self.classes.counter(*suspected) += 1;
        let (owner, how) = match suspected {
            Class::HarnessRace => (Owner::Harness, ""),
            _ => (Owner::Environment, " in the usual time"),
        };
        let told =
            format!("After the same faults in round {recovered_in}, the system recovered{how}.");
        self.add_evidence(*round, &told);
        if let Some(place) = self
            .incidents
            .iter()
            .position(|known| known.round == *round)
        {
            self.incidents[place].class = *suspected;
            if place >= MAX_LISTED_INCIDENTS {
                self.incidents.remove(place);
            }
        }
        self.add_caveat(owner, suspected.name(), format!("round {round}: {symptom}"));
    }

    fn add_evidence(&mut self, round: u64, sentence: &str) {
        let listed = self
            .incidents
            .iter_mut()
            .filter(|known| known.round == round);
        listed.for_each(|incident| incident.evidence.push(sentence.to_owned()));
    }
}
