//! Carries out a trial on agents: prepare, set up, start, ready, load with faults, heal, settle,
//! final reads, stop, inspect.

mod abort_probe;
mod aftermath;
mod command_checks;
mod connect;
mod cues;
mod cut_short;
mod elections;
mod following;
mod injections;
mod key_names;
mod lateness;
mod leader;
mod load_end;
mod logs;
mod looks;
mod nodes;
mod opening;
mod operator;
pub(crate) mod placement;
mod recording;
mod round;
mod round_end;
mod secrets;
mod sessions;
pub(crate) mod shipping;
mod snapshots;
mod start;
mod steps;
mod survey;
mod tables;
#[cfg(test)]
mod tests;
mod tracking;
mod triggered;
mod unique_numbers;
mod watching;
mod waves;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use futures::future::join_all;
use refute_plan::{Step, TrialSpec};
use refute_proto::{Refusal, UsedKey};
use refute_verdict::{Phase, Problem, ProblemKind, SEEN_REVISION, TrialObservations};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, info_span};

use crate::{Cluster, Event, Executor, FaultTracker, LiveSystem, Progress, TrialPlace, lock};
use nodes::TrialNode;
use operator::Operator;
pub(crate) use operator::moved_commands;
use recording::Recording;
use secrets::Secrets;

/// Runs trials on the agents of a cluster.
#[derive(Clone)]
pub struct ClusterExecutor {
    pub cluster: Arc<dyn Cluster>,
    pub plan_dir: PathBuf,
    /// The operator's values of the variables that `system.env` may name.
    pub env: BTreeMap<String, String>,
    pub progress: Progress,
    pub cancel: CancellationToken,
}

#[async_trait]
impl Executor for ClusterExecutor {
    fn capacity(&self, spec: &TrialSpec) -> usize {
        self.cluster.capacity(spec)
    }

    async fn start(&self, spec: &TrialSpec, place: &TrialPlace) -> Box<dyn LiveSystem> {
        self.start_shared(spec, &[], place).await
    }

    async fn start_shared(
        &self,
        spec: &TrialSpec,
        later: &[TrialSpec],
        place: &TrialPlace,
    ) -> Box<dyn LiveSystem> {
        let secrets = Secrets::of(&spec.system.env, &self.env);
        let (scenario, purpose) = (&spec.scenario.name, spec.purpose.name());
        let span = info_span!("system", id = place.id, scenario, seed = spec.seed, purpose);
        let mut system = System {
            notes: Notes {
                span: span.clone(),
                progress: self.progress.clone(),
                seen: Mutex::default(),
                phase: Mutex::default(),
                cancel: self.cancel.clone(),
                broken: self.cancel.child_token(),
            },
            recording: Arc::new(Recording::new(place, secrets.clone())),
            secrets,
            faults: self.cluster.fault_tracker(),
            operator: None,
            down: None,
            nodes: Vec::new(),
            used_keys: BTreeMap::new(),
            rounds: 0,
            known_columns: Arc::default(),
            key_names: Mutex::default(),
            unique_numbers: Mutex::default(),
        };
        if let Err(problem) = system
            .start(self, spec, later, place)
            .instrument(span)
            .await
        {
            system.notes.report(problem);
        }
        Box::new(system)
    }
}

/// A system under test, between its start and its stop.
struct System {
    notes: Notes,
    recording: Arc<Recording>,
    secrets: Secrets,
    faults: FaultTracker,
    /// Absent if no agents could be had.
    operator: Option<Arc<Operator>>,
    /// Set once `up` has been tried.
    down: Option<Step>,
    nodes: Vec<TrialNode>,
    /// By round, for rereading.
    used_keys: BTreeMap<usize, Vec<UsedKey>>,
    rounds: usize,
    known_columns: Arc<tables::KnownColumns>,
    key_names: Mutex<key_names::KeyNames>,
    unique_numbers: Mutex<unique_numbers::UniqueNumbers>,
}

/// What has been seen since the last round was handed over.
struct Notes {
    progress: Progress,
    seen: Mutex<TrialObservations>,
    span: Span,
    phase: Mutex<Option<(&'static str, Instant, Span)>>,
    cancel: CancellationToken,
    /// Cancelled by the first problem, or with the run.
    broken: CancellationToken,
}

impl Notes {
    fn edit<T>(&self, edit: impl FnOnce(&mut TrialObservations) -> T) -> T {
        edit(&mut lock(&self.seen))
    }

    /// Keeps the first problem only, since the rest follow from cutting the trial short.
    fn report(&self, problem: Problem) {
        let mut seen = lock(&self.seen);
        if !self.broken.is_cancelled() {
            seen.problems.push(problem);
            self.broken.cancel();
        }
    }

    /// The value, or `None` after reporting the problem.
    fn keep<T>(&self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.report(problem)).ok()
    }

    fn enter(&self, name: &'static str) {
        self.end_phase();
        let span = info_span!(parent: &self.span, "phase", otel.name = name);
        *lock(&self.phase) = Some((name, Instant::now(), span));
        (self.progress)(Event::Phase {
            name: name.to_owned(),
        });
    }

    fn end_phase(&self) {
        if let Some((name, began, _)) = lock(&self.phase).take() {
            let took_ms = began.elapsed().as_millis() as u64;
            self.edit(|seen| {
                seen.phases.push(Phase {
                    name: name.to_owned(),
                    took_ms,
                })
            });
        }
    }

    fn take(&self) -> TrialObservations {
        self.end_phase();
        std::mem::take(&mut lock(&self.seen))
    }
}

fn problem(kind: ProblemKind, node: Option<&str>, message: impl Into<String>) -> Problem {
    Problem {
        kind,
        node: node.map(str::to_owned),
        message: message.into(),
    }
}

fn refused(node: &str, refusal: Refusal) -> Problem {
    let kind = match refusal {
        Refusal::Failed(_) => ProblemKind::Internal,
        Refusal::UnmetNeed(_) => ProblemKind::UnmetNeed,
        Refusal::Client(_) => ProblemKind::Client,
        Refusal::Lost(_) => ProblemKind::AgentLost,
    };
    problem(kind, Some(node), refusal.to_string())
}

#[async_trait]
impl LiveSystem for System {
    async fn round(
        &mut self,
        spec: &TrialSpec,
        place: &TrialPlace,
        reread: Option<usize>,
    ) -> TrialObservations {
        let was_broken = self.notes.broken.is_cancelled() && self.rounds > 0;
        let span = self.notes.span.clone();
        self.notes.edit(|seen| seen.revision = SEEN_REVISION);
        self.run_round(spec, place, reread).instrument(span).await;
        self.rounds += 1;
        let mut seen = self.notes.take();
        if seen.problems.is_empty() && self.notes.cancel.is_cancelled() {
            seen.problems.push(problem(
                ProblemKind::Interrupted,
                None,
                "the run was interrupted",
            ));
        } else if seen.problems.is_empty() && was_broken {
            seen.problems.push(problem(
                ProblemKind::NeverReady,
                None,
                "an earlier round was cut short",
            ));
        }
        seen.observations.nodes = self.nodes.iter().map(|node| node.name.clone()).collect();
        self.recording.hand_over(&mut seen);
        self.secrets.redact_seen(&mut seen);
        seen
    }

    async fn stop(self: Box<Self>, last: &mut TrialObservations) {
        self.notes.enter("stop");
        let mut problems = last.problems.iter();
        let lost_an_agent = problems.any(|problem| problem.kind == ProblemKind::AgentLost);
        let closing = join_all(self.nodes.iter().map(|node| node.close(lost_an_agent)));
        let mut residue = closing.instrument(self.notes.span.clone()).await.concat();
        if let Some(operator) = &self.operator {
            if let Some(down) = &self.down {
                // It is the clean-up, so it runs even when the run is interrupted.
                let failure = self
                    .run_step("down", down, &CancellationToken::new())
                    .await
                    .err();
                residue.extend(
                    failure.map(|failure| format!("whatever `up` made, since {}", failure.message)),
                );
            }
            residue.extend(operator.site.release().await);
        }
        let stopping = self.notes.take();
        last.phases.extend(stopping.phases);
        last.steps.extend(stopping.steps);
        last.residue.extend(residue);
        last.logs = self.recording.log_records();
        logs::quote_in_problems(last);
        self.secrets.redact_seen(last);
    }
}
