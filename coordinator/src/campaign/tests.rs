//! The loop itself, around an executor that is told what to see.

use std::sync::Mutex;

use async_trait::async_trait;
use refute_history::CommandOutcome;
use refute_plan::TrialSpec;
use refute_verdict::{Problem, ProblemKind, RunVerdict, TrialObservations};

use super::*;
use crate::{LiveSystem, TrialPlace};

const PLAN: &str = "system: {nodes: 1, start: server}
claims: [{id: C1, category: operational, statement: It works.}]
scenarios: [{name: s, falsifies: C1, command: make test}]";

type Act = fn(&Scripted, &TrialPlace, &mut TrialObservations);

/// Every trial passes, but for what `act` does in that of seed 2.
struct Scripted {
    act: Act,
    cancel: CancellationToken,
    seeds: Mutex<Vec<u64>>,
}

struct Finished(TrialObservations);

#[async_trait]
impl Executor for Scripted {
    fn capacity(&self, _: &TrialSpec) -> usize {
        usize::MAX
    }

    async fn start(&self, spec: &TrialSpec, place: &TrialPlace) -> Box<dyn LiveSystem> {
        self.seeds.lock().unwrap().push(spec.seed);
        let mut seen = TrialObservations {
            command: Some(CommandOutcome {
                exit_code: Some(0),
                ..CommandOutcome::default()
            }),
            ..TrialObservations::default()
        };
        if spec.seed == 2 {
            (self.act)(self, place, &mut seen);
        }
        Box::new(Finished(seen))
    }
}

#[async_trait]
impl LiveSystem for Finished {
    async fn round(
        &mut self,
        _: &TrialSpec,
        _: &TrialPlace,
        _: Option<usize>,
    ) -> TrialObservations {
        self.0.clone()
    }

    async fn stop(self: Box<Self>, _: &mut TrialObservations) {}
}

/// Gives the result, and the seeds that ran.
async fn go_on(out: &std::path::Path, act: Act) -> (RunResult, Vec<u64>) {
    go_on_with_jobs(out, 1, act).await
}

async fn go_on_with_jobs(out: &std::path::Path, jobs: u32, act: Act) -> (RunResult, Vec<u64>) {
    let request = RunRequest {
        plan_path: "plan.yaml".into(),
        plan_dir: out.to_owned(),
        source: PLAN.into(),
        plan: refute_plan::parse(PLAN.as_bytes()).unwrap(),
        overrides: Vars::new(),
        selection: Selection::default(),
        out: out.to_owned(),
        run_id: None,
        check_timeout: None,
        remote: None,
    };
    let executor = Scripted {
        act,
        cancel: CancellationToken::new(),
        seeds: Mutex::default(),
    };
    let resumed = resume_with_jobs(
        request,
        jobs,
        &executor,
        Arc::new(drop),
        executor.cancel.clone(),
    );
    let result = resumed.await.unwrap();
    (result, executor.seeds.into_inner().unwrap())
}

fn interrupt(executor: &Scripted, _: &TrialPlace, seen: &mut TrialObservations) {
    executor.cancel.cancel();
    seen.problems.push(Problem {
        kind: ProblemKind::Interrupted,
        node: None,
        message: "interrupted".into(),
    });
}

#[tokio::test]
async fn a_trial_that_was_cut_short_between_two_that_ended_is_the_only_one_to_run_again() {
    let out = tempfile::tempdir().unwrap();
    let (_, seeds) = go_on_with_jobs(out.path(), 3, interrupt).await;
    assert_eq!(seeds.len(), 3);
    let (result, seeds) = go_on_with_jobs(out.path(), 3, |_, _, _| {}).await;
    let numbers = Vec::from_iter(result.trials().map(|trial| trial.number));
    assert_eq!(
        (result.verdict, seeds, numbers),
        (RunVerdict::Done, vec![2], vec![1, 3, 4])
    );
    assert!(!out.path().join("logs/002-s-seed-2").exists());
    assert_eq!(judge_again(out.path()).unwrap(), result);
}

#[tokio::test]
async fn an_interrupted_run_has_a_report_and_resumes_with_the_trial_that_was_cut_short() {
    let out = tempfile::tempdir().unwrap();
    let (first, seeds) = go_on(out.path(), interrupt).await;
    assert_eq!(
        (first.verdict, first.interrupted, seeds),
        (RunVerdict::Inconclusive, true, vec![1, 2])
    );
    assert!(out.path().join("report.md").exists());

    let (second, seeds) = go_on(out.path(), |_, _, _| {}).await;
    assert_eq!(
        (second.verdict, second.interrupted, seeds),
        (RunVerdict::Done, false, vec![2, 3])
    );
    assert_eq!(
        (&second.run_id, second.trials().count()),
        (&first.run_id, 3)
    );
    assert_eq!(judge_again(out.path()).unwrap(), second);
}

#[tokio::test]
async fn a_panic_or_a_file_that_cannot_be_written_is_refutes_failure_and_still_has_a_report() {
    let panics: Act = |_, _, _| panic!("a bug in the executor");
    let blocks_the_record: Act = |_, place, _| {
        let record = place
            .run_dir
            .join(&place.history)
            .with_file_name("trial.json");
        std::fs::create_dir(record).unwrap();
    };
    for act in [panics, blocks_the_record] {
        let out = tempfile::tempdir().unwrap();
        let (result, _) = go_on(out.path(), act).await;
        assert!(
            result.refute_failed() && result.verdict == RunVerdict::Inconclusive,
            "{result:?}"
        );
        let written = std::fs::read(out.path().join("result.json")).unwrap();
        assert_eq!(
            serde_json::from_slice::<RunResult>(&written).unwrap(),
            result
        );
    }
}
