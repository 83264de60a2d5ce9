//! What a search remembers of all its trials. Every list in it has a limit.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use refute_plan::Purpose;
use serde::{Deserialize, Serialize};

use super::cause::replay_path;
use super::{Cause, fault_label};
use crate::reached::Reached;
use crate::trial::TrialConclusion;
use crate::words::count;
use crate::{Discovered, Gap, JudgedTrial, PointCounts, ProblemKind, Share, Undecided};

/// Past this many, a violation joins any cause that has its anomaly.
const MAX_CAUSES: usize = 12;
/// A user's checker may name anomalies without end.
const HARD_MAX_CAUSES: usize = 50;
/// A flaky cause gives this many other schedules the chance to do better.
const MAX_RIVALS: u32 = 3;
/// How many trials of one sort keep their files.
const KEPT_OF_A_SORT: usize = 2;
const MAX_TIMELINE: usize = 240;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExplorationLedger {
    pub elapsed_ms: u64,
    pub scenarios: IndexMap<String, ScenarioLedger>,
    pub causes: Vec<Cause>,
    last_cause: u64,
    pub triage_trials: u64,
    pub(super) timeline: Vec<Discovered>,
    /// What the search could not do, by its subject.
    pub limits: IndexMap<String, String>,
    /// How often it was cut short and went on.
    #[serde(default)]
    gaps: u64,
    /// The trials that keep their files, beside those of the causes, by their sort.
    samples: BTreeMap<String, Vec<u64>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScenarioLedger {
    pub trials: u64,
    pub(super) decided: u64,
    /// Those that held under a fault.
    pub(super) withstood: u64,
    pub(super) injections: BTreeMap<String, Share>,
    pub(super) undecided: Vec<Undecided>,
    /// The trials after which the system did not recover, of schedules whose replays did.
    pub(super) stray_hangs: u64,
    #[serde(default, skip_serializing_if = "Reached::is_empty")]
    pub(super) reached: Reached,
    /// Why it gets no more trials.
    pub gave_up: Option<String>,
}

impl ExplorationLedger {
    /// Counts a trial that ran to its end.
    pub fn add(&mut self, trial: &JudgedTrial) {
        let is_triage = matches!(trial.result.purpose, Purpose::Shrink | Purpose::Replay);
        self.add_cause(trial, is_triage);
        if is_triage {
            self.triage_trials += 1;
            return;
        }
        let own = self.scenarios.entry(trial.scenario.clone()).or_default();
        own.add(trial);
        match &trial.showing {
            TrialConclusion::Held(pass) => {
                let sort = format!("{} held {}", trial.scenario, pass.withstood_a_fault());
                self.sample(sort, trial.result.number);
            }
            TrialConclusion::Short(short) => {
                let sort = format!("{} {} {}", trial.scenario, short.verdict, short.blame);
                self.sample(sort, trial.result.number);
            }
            TrialConclusion::Violated(_) => {}
        }
    }

    /// Keeps any trial in which Refute itself failed, even one that is not counted.
    pub fn keep_failure(&mut self, trial: &JudgedTrial) {
        if trial.has_problem(ProblemKind::Internal) {
            self.sample("Refute failed".to_owned(), trial.result.number);
        }
        if !trial.residue.is_empty() {
            self.sample("residue".to_owned(), trial.result.number);
        }
    }

    /// The search was cut short, and goes on after `gap`.
    #[doc(hidden)]
    pub fn note_gap(&mut self, gap: &Gap) {
        self.gaps += 1;
        let limit = format!(
            "the search has {}, the last of {} after {}; the trials that were running then are not counted",
            count(self.gaps, "gap"),
            gap.length,
            count(self.trials(), "trial")
        );
        self.limits.insert("gaps".to_owned(), limit);
        self.limits
            .extend((gap.aborted.clone()).map(|cause| ("abort".to_owned(), cause)));
    }

    fn sample(&mut self, sort: String, trial: u64) {
        let kept = self.samples.entry(sort).or_default();
        kept.extend((kept.len() < KEPT_OF_A_SORT).then_some(trial));
    }

    fn add_cause(&mut self, trial: &JudgedTrial, is_triage: bool) {
        let Some(new) = Cause::of(trial, self.last_cause + 1, self.elapsed_ms) else {
            return;
        };
        // Shrinking tries schedules that lack what their cause is still thought to need.
        let any_will_do = is_triage || self.causes.len() >= MAX_CAUSES;
        let explains = |known: &Cause| {
            let wants_a_rival = known.is_flaky() && known.rivals < MAX_RIVALS;
            // Another of the trial's anomalies may be the one that the cause is known by.
            let mut renamed = new.clone();
            (renamed.kind, renamed.checker) = (known.kind.clone(), known.checker.clone());
            let is_explained = known.explains(&renamed) || known.is_flaky();
            known.is_shown_by(trial) && (any_will_do || is_explained && !wants_a_rival)
        };
        match self.causes.iter().position(explains) {
            Some(known) => self.causes[known].sightings += u64::from(!is_triage),
            None if self.causes.len() < HARD_MAX_CAUSES => {
                self.last_cause = new.number;
                self.causes.push(new);
            }
            None => {}
        }
    }

    /// Ends a cause's triage. It takes in the waiting causes that it explains. Of two with one
    /// symptom, a flaky one gives way to the other.
    pub fn close(&mut self, number: u64) {
        let closed = self.causes.extract_if(.., |it| it.number == number).next();
        let Some(mut cause) = closed else {
            return;
        };
        if !cause.is_proven() {
            return self.dismiss(&cause);
        }
        cause.triaged_ms = Some(self.elapsed_ms);
        let is_rival = |other: &mut Cause| {
            other.is_triaged()
                && other.has_symptom_of(&cause)
                && (other.is_flaky() || cause.is_flaky())
        };
        let rival = self.causes.extract_if(.., is_rival).next();
        if let Some(mut rival) = rival {
            if rival.replay_rate() >= cause.replay_rate() {
                std::mem::swap(&mut rival, &mut cause);
            }
            cause.take_in(&rival);
            cause.rivals += rival.rivals + 1;
        }
        let is_explained =
            |other: &mut Cause| !other.is_triaged() && !cause.is_flaky() && cause.explains(other);
        let others = Vec::from_iter(self.causes.extract_if(.., is_explained));
        others.iter().for_each(|other| cause.take_in(other));
        self.causes.push(cause);
        self.causes.sort_by_key(|cause| cause.number);
    }

    fn dismiss(&mut self, hang: &Cause) {
        let name = &hang.scenario.name;
        let own = self.scenarios.entry(name.clone()).or_default();
        own.stray_hangs += hang.sightings + hang.replays.achieved;
        let limit = format!(
            "the system of {name} did not recover in {}, but replays did not confirm that",
            count(own.stray_hangs, "trial")
        );
        self.limits.insert(format!("hangs of {name}"), limit);
        self.sample(format!("{name} hung"), hang.witness);
    }

    /// The paths that the plans of merged and dismissed causes had.
    pub fn former_replays(&self) -> impl Iterator<Item = String> {
        let is_gone = |number: &u64| self.causes.iter().all(|it| it.number != *number);
        let latest = (1..=self.last_cause).rev().take(HARD_MAX_CAUSES);
        latest.filter(is_gone).map(replay_path)
    }

    /// The trials whose files are kept.
    pub fn kept(&self) -> BTreeSet<u64> {
        let of_causes = self
            .causes
            .iter()
            .flat_map(|it| [it.first_trial, it.witness]);
        self.samples
            .values()
            .flatten()
            .copied()
            .chain(of_causes)
            .collect()
    }

    pub fn trials(&self) -> u64 {
        self.scenarios.values().map(|own| own.trials).sum()
    }

    pub fn findings(&self) -> u64 {
        self.causes.iter().filter(|it| it.is_proven()).count() as u64
    }

    /// Notes how much has been seen by now. Older moments are thinned out.
    pub fn mark(&mut self, points: PointCounts, behaviours: u64) {
        if self.timeline.len() == MAX_TIMELINE {
            let spacing = self.elapsed_ms * 2 / MAX_TIMELINE as u64 + 1;
            self.timeline.dedup_by_key(|it| it.elapsed_ms / spacing);
        }
        self.timeline.push(Discovered {
            elapsed_ms: self.elapsed_ms,
            trials: self.trials(),
            points,
            behaviours,
            findings: self.findings(),
        });
    }

    /// Adds a shard that ran beside this one. `renumber` gives its trials their new numbers.
    pub fn join(&mut self, other: ExplorationLedger, renumber: impl Fn(u64) -> u64) {
        self.triage_trials += other.triage_trials;
        self.limits.extend(other.limits);
        // Shards see the same points, so their curves do not add up.
        if other.elapsed_ms >= self.elapsed_ms {
            (self.elapsed_ms, self.timeline) = (other.elapsed_ms, other.timeline);
        }
        for (name, mut theirs) in other.scenarios {
            (theirs.undecided.iter_mut()).for_each(|it| it.trial = renumber(it.trial));
            self.scenarios.entry(name).or_default().join(theirs);
        }
        for (sort, trials) in other.samples {
            let kept = self.samples.entry(sort).or_default();
            kept.extend(trials.into_iter().map(&renumber));
        }
        for mut cause in other.causes {
            cause.first_trial = renumber(cause.first_trial);
            cause.witness = renumber(cause.witness);
            let is_same = |known: &&mut Cause| known.is_triaged() && known.explains(&cause);
            if let Some(known) = self.causes.iter_mut().find(is_same) {
                if cause.is_triaged() && cause.replay_rate() > known.replay_rate() {
                    cause.number = known.number;
                    std::mem::swap(known, &mut cause);
                }
                known.take_in(&cause);
                continue;
            }
            self.last_cause += 1;
            cause.number = self.last_cause;
            self.causes.push(cause);
        }
    }
}

impl Cause {
    fn take_in(&mut self, other: &Cause) {
        self.sightings += other.sightings;
        self.found_ms = self.found_ms.min(other.found_ms);
    }
}

impl ScenarioLedger {
    fn add(&mut self, trial: &JudgedTrial) {
        self.trials += 1;
        self.reached.add(trial);
        let planned = trial.behaviour().map_or(&[][..], |it| &it.scenario.faults);
        for fault in &trial.result.faults {
            let label = planned
                .get(fault.record.index)
                .map(|it| fault_label(&it.kind));
            let label = label.unwrap_or(&fault.record.fault_type);
            let share = self.injections.entry(label.to_owned()).or_default();
            share.planned += 1;
            share.achieved += u64::from(fault.landed);
        }
        match &trial.showing {
            TrialConclusion::Violated(_) => self.decided += 1,
            TrialConclusion::Held(pass) => {
                self.decided += 1;
                self.withstood += u64::from(pass.withstood_a_fault());
            }
            TrialConclusion::Short(short) => self.add_undecided(Undecided {
                scenario: trial.scenario.clone(),
                verdict: short.verdict,
                blame: short.blame,
                count: 1,
                trial: trial.result.number,
                reason: short.reason.clone(),
            }),
        }
    }

    fn add_undecided(&mut self, new: Undecided) {
        let mut known = self.undecided.iter_mut();
        match known.find(|it| (it.verdict, it.blame) == (new.verdict, new.blame)) {
            Some(known) => known.count += new.count,
            None => self.undecided.push(new),
        }
    }

    fn join(&mut self, other: ScenarioLedger) {
        self.trials += other.trials;
        self.decided += other.decided;
        self.reached.join(&other.reached);
        self.withstood += other.withstood;
        self.stray_hangs += other.stray_hangs;
        self.gave_up = self.gave_up.take().or(other.gave_up);
        add_shares(&mut self.injections, &other.injections);
        other
            .undecided
            .into_iter()
            .for_each(|it| self.add_undecided(it));
    }
}

pub(super) fn add_shares(sum: &mut BTreeMap<String, Share>, more: &BTreeMap<String, Share>) {
    for (label, share) in more {
        let own = sum.entry(label.clone()).or_default();
        own.planned += share.planned;
        own.achieved += share.achieved;
    }
}
