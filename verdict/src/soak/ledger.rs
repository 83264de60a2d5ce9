//! What a soak remembers of all its rounds. Every list in it has a limit.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use refute_plan::Purpose;
use serde::{Deserialize, Serialize};

use super::classify::{recovered, trouble};
use super::follow_up::FollowUp;
use super::retention::Retention;
use super::timeline::{Stretches, Usage};
use crate::reached::Reached;
use crate::trial::{Origin, TrialConclusion};
use crate::words::{count, injection};
use crate::{Caveat, Class, Classes, Gap, Incident, JudgedTrial, Owner, ProblemKind, Verdict};

pub const SOAK_FORMAT: u32 = 1;

/// A system that fails this many rounds in a row will fail the rest of the day's too.
const MAX_BAD_ROUNDS_IN_A_ROW: u32 = 8;
/// Caveats of one subject are counted together, so this is far more than a soak can have.
const MAX_CAVEATS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SoakLedger {
    format: u32,
    pub(super) rounds: u64,
    #[serde(rename = "whole_rounds")]
    pub(super) complete_rounds: u64,
    /// Those that were not follow-ups.
    pub(super) planned_rounds: u64,
    pub(super) injections: u64,
    pub(super) landed: u64,
    pub(super) operations: u64,
    pub(super) classes: Classes,
    pub(super) incidents: Vec<Incident>,
    /// By their subject.
    pub(super) caveats: IndexMap<String, Caveat>,
    /// The rounds that were not whole, or not decided, or let a canary live.
    pub(super) unsound_rounds: u64,
    pub(super) first_unsound: Option<String>,
    #[serde(default, skip_serializing_if = "Reached::is_empty")]
    pub(super) reached: Reached,
    pub(super) gave_up: Option<String>,
    pub(super) follow_up: Option<FollowUp>,
    /// The classes and scenarios that have had their follow-up.
    pub(super) sampled: BTreeSet<String>,
    /// For each scenario, the last round in which the system recovered from its faults.
    pub(super) recovered_in: BTreeMap<String, u64>,
    pub(super) slowest_clean_recovery_ms: Option<u64>,
    /// The last round of a system that was stopped since, or 0.
    pub(super) restarted_after: u64,
    /// A round that an interruption cut short. It keeps its files, and is not counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cut_short: Option<u64>,
    bad_rounds_in_a_row: u32,
    last_did_not_recover: bool,
    #[serde(rename = "shelves")]
    pub(super) retention: Retention,
    pub(super) timeline: Stretches,
}

impl SoakLedger {
    pub fn new() -> SoakLedger {
        SoakLedger {
            format: SOAK_FORMAT,
            ..SoakLedger::default()
        }
    }

    /// The numbers of the rounds whose files are to be kept. The last round is always among them.
    pub fn kept(&self) -> BTreeSet<u64> {
        let last = Some(self.rounds).filter(|last| *last > 0);
        let numbers = self.retention.numbers().chain(last);
        numbers.chain(self.cut_short).collect()
    }

    /// The number of the last round that was counted.
    #[doc(hidden)]
    pub fn rounds(&self) -> u64 {
        self.rounds
    }

    #[doc(hidden)]
    pub fn elapsed_ms(&self) -> u64 {
        self.timeline.elapsed_ms()
    }

    /// Keeps an interrupted round without counting it, so that a resumed soak can run it again.
    #[doc(hidden)]
    pub fn set_aside(&mut self, round: &JudgedTrial) {
        self.cut_short = Some(round.result.number);
    }

    /// The soak goes on after `gap`, on a system that is started or attached afresh.
    #[doc(hidden)]
    pub fn resume(&mut self, gap: &Gap) {
        // A system that had yet to come back is gone, and its successor must not vouch for it.
        if std::mem::take(&mut self.last_did_not_recover) {
            self.abandon_follow_up();
        }
        (self.restarted_after, self.cut_short) = (self.rounds, None);
        let rounds = count(self.rounds, "round");
        if let Some(all) = self.add_caveat(Owner::Harness, "gap", String::new()) {
            all.text = format!(
                "the soak has {}, the last of {} after {rounds}; no round rereads data from before a gap",
                count(all.count, "gap"),
                gap.length
            );
        }
        if let Some(cause) = &gap.aborted {
            self.add_caveat(Owner::Product, "abort", cause.clone());
        }
    }

    pub fn add(&mut self, round: &JudgedTrial, usage: Usage) {
        let (result, trouble) = (&round.result, trouble(round));
        let is_control = result.purpose == Purpose::Control;
        self.rounds = result.number;
        self.complete_rounds += u64::from(result.whole);
        self.planned_rounds += u64::from(result.purpose == Purpose::Planned);
        self.injections += result.faults.len() as u64;
        self.landed += result.faults.iter().filter(|fault| fault.landed).count() as u64;
        self.operations += result.ops.total();
        self.reached.add(round);
        self.timeline
            .add(round, trouble.is_some() && !is_control, usage);
        // Some checkers cannot decide without a fault, and a control only follows a break.
        if !is_control && !is_sound(round, trouble.is_some()) {
            self.unsound_rounds += 1;
            let cause = result.reason.as_deref().unwrap_or_default();
            let told = || format!("round {}: {cause}", result.number);
            self.first_unsound.get_or_insert_with(told);
        }
        self.follow(round, trouble.as_ref());
        if recovered(round) {
            self.recovered_in
                .insert(round.scenario.clone(), result.number);
            // A repeat is measured against the usual time, and so must not stretch it.
            let is_usual = round.starvation.is_none() && result.purpose == Purpose::Planned;
            let clean_ms = round.recovery_ms.filter(|_| is_usual);
            self.slowest_clean_recovery_ms = self.slowest_clean_recovery_ms.max(clean_ms);
        }
        let class = trouble.as_ref().map(|trouble| trouble.class);
        self.retention.add(round, class, self.restarted_after);
        self.add_caveats(round, class);
        self.plan_ahead(round, class);
    }

    /// Takes in what stopping the system added to its last round.
    pub fn add_stop(&mut self, last: &JudgedTrial) {
        if !last.residue.is_empty() || last.has_problem(ProblemKind::Internal) {
            self.retention.keep_as_refutes_failure(last);
        }
    }

    /// Decides whether the system can take another round, and whether any system can.
    fn plan_ahead(&mut self, round: &JudgedTrial, class: Option<Class>) {
        let (number, result) = (round.result.number, &round.result);
        let down = result.recoveries.iter().any(|node| !node.running);
        let died = round.violations().iter().any(|v| v.origin == Origin::Node);
        // After an outside event the same system gets one more round, so that a wedge is not
        // washed away by a restart and blamed on the host.
        let may_come_back =
            class == Some(Class::ExternalEnvironmentalCascade) && !self.last_did_not_recover;
        let wedged = round.not_recovered.is_some() && !may_come_back;
        self.last_did_not_recover = round.not_recovered.is_some();
        let interrupted = round.has_problem(ProblemKind::Interrupted);
        let never_started = round.could_not_start() && number == self.first_round_of_system();
        if (down || died || wedged || !result.whole) && !interrupted && !never_started {
            (self.restarted_after, self.last_did_not_recover) = (number, false);
            let told = format!("the system could not go on after round {number}, and was stopped");
            let owner = if result.whole {
                Owner::Product
            } else {
                Owner::Harness
            };
            self.add_caveat(owner, "stopped", told);
        }
        self.bad_rounds_in_a_row = match class.is_some() || !result.whole {
            true => self.bad_rounds_in_a_row + 1,
            false => 0,
        };
        if never_started {
            self.gave_up = Some("the system did not start".to_owned());
        } else if self.bad_rounds_in_a_row >= MAX_BAD_ROUNDS_IN_A_ROW {
            self.gave_up = Some(format!(
                "{MAX_BAD_ROUNDS_IN_A_ROW} rounds in a row went wrong"
            ));
        }
    }

    fn add_caveats(&mut self, round: &JudgedTrial, class: Option<Class>) {
        let result = &round.result;
        let told = |what: &str| format!("round {}: {what}", result.number);
        if class.is_none() && result.whole {
            let unproven = result
                .faults
                .iter()
                .find_map(|f| Some((f, f.missing_proof.as_ref()?)));
            if let Some((fault, lack)) = unproven {
                let what = format!("{} is not proven: {lack}", injection(&fault.record));
                self.add_caveat(
                    Owner::Harness,
                    fault.record.fault_type.as_str(),
                    told(&what),
                );
            }
            if let Some(starved) = &round.starvation {
                self.add_caveat(Owner::Environment, "starved", told(starved));
            }
        }
        for note in &round.notes {
            self.add_caveat(note.owner, note.subject, told(&note.text));
        }
    }

    /// Returns the subject's caveat, unless there are too many subjects.
    pub(super) fn add_caveat(
        &mut self,
        owner: Owner,
        subject: &str,
        text: String,
    ) -> Option<&mut Caveat> {
        let subject = format!("{owner} {subject}");
        if self.caveats.len() >= MAX_CAVEATS && !self.caveats.contains_key(&subject) {
            return None;
        }
        let first = Caveat {
            owner,
            text,
            count: 0,
        };
        let caveat = self.caveats.entry(subject).or_insert(first);
        caveat.count += 1;
        Some(caveat)
    }
}

/// Whole, decided, with its canaries caught, and under load enough to mean something.
fn is_sound(round: &JudgedTrial, has_incident: bool) -> bool {
    let too_thin = matches!(
        &round.showing,
        TrialConclusion::Short(short) if short.verdict != Verdict::InconclusiveFaultNotProven
    );
    let is_proven = round.could_have_failed && !too_thin;
    round.result.whole && round.decided && (has_incident || is_proven)
}
