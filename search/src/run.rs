//! The strategy of `refute run`: each scenario's planned seeds, then its reruns and controls.

use refute_plan::{Plan, TrialSpec, Vars};
use refute_verdict::{JudgedTrial, RunRecord, RunResult, Selection, judge_run, next, next_beside};

use crate::{Choice, Observation, Strategy};

/// How many trials may run at once, while this one is among them.
pub type JobLimit<'a> = &'a (dyn Fn(&TrialSpec) -> usize + Sync);

pub struct Run<'a> {
    plan: &'a Plan,
    selection: &'a Selection,
    overrides: &'a Vars,
    /// In the order in which they began, so that no verdict depends on which ended first.
    done: Vec<JudgedTrial>,
    running: Vec<TrialSpec>,
    /// Absent for one trial at a time.
    limit: Option<JobLimit<'a>>,
}

impl<'a> Run<'a> {
    /// `done` holds the trials of a run that is resumed.
    pub fn new(
        plan: &'a Plan,
        selection: &'a Selection,
        overrides: &'a Vars,
        done: Vec<JudgedTrial>,
    ) -> Run<'a> {
        Run {
            plan,
            selection,
            overrides,
            done,
            running: Vec::new(),
            limit: None,
        }
    }

    pub fn side_by_side(self, limit: JobLimit<'a>) -> Run<'a> {
        let limit = Some(limit);
        Run { limit, ..self }
    }

    fn has_room_beside(&self, spec: &TrialSpec) -> bool {
        let limit = self
            .limit
            .filter(|_| spec.system.reason_to_run_alone().is_none());
        self.running.len() < limit.map_or(1, |limit| limit(spec).max(1))
    }
}

impl Strategy for Run<'_> {
    fn next(&mut self) -> Option<Choice> {
        if !self.running.iter().all(|it| self.has_room_beside(it)) {
            return None;
        }
        let (plan, selection, overrides) = (self.plan, self.selection, self.overrides);
        let spec = match self.limit {
            None => next(plan, selection, overrides, &self.done),
            Some(_) => next_beside(plan, selection, overrides, &self.done, &self.running),
        };
        let spec = spec.filter(|spec| self.has_room_beside(spec))?;
        self.running.push(spec.clone());
        Some(Choice::on_its_own_system(spec))
    }

    fn observe(&mut self, Observation { trial, .. }: Observation) {
        let (number, seed) = (trial.result().number, trial.result().seed);
        (self.running).retain(|it| it.seed != seed || !trial.is_of(&it.scenario));
        let place = self.done.partition_point(|it| it.result().number < number);
        self.done.insert(place, trial);
    }

    fn result(&self, run: &RunRecord) -> RunResult {
        judge_run(self.plan, run, &self.done)
    }
}
