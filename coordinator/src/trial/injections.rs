//! One step's fault: its target is resolved, and it is applied all at once or node by node.

use refute_history::units::Period;
use refute_history::{Bound, Evidence, FaultRecord, SentSignal, Side};
use refute_plan::{Fault, FaultKind, Leader, Requirement, Target, TargetError};
use refute_proto::Condition;

use super::leader::{NoLeader, Question};
use super::round::RunningRound;
use super::steps::{Step, new_id};
use super::waves::{Part, Timing, Wave};

/// How long a rolling restart leaves each node down, unless the plan gives `for`.
const RESTART_DOWNTIME: Period = Period::from_millis(200);

const LEADER_CHANGES: &str = "changes of leader";

/// A fault whose target has been resolved.
pub(super) struct Aim<'a> {
    pub targets: Vec<String>,
    /// Who led at the time, if that matters.
    pub leader: Option<Leader>,
    /// Never empty.
    pub waves: Vec<Wave<'a>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum AimError {
    #[error(transparent)]
    Leader(#[from] NoLeader),
    #[error(transparent)]
    Target(#[from] TargetError),
}

pub(super) fn needs_failover(fault: &Fault) -> bool {
    fault.requires == Some(Requirement::LeaderChange)
}

/// Which leader the fault needs, for its target or for the failover that it requires.
fn question<'a>(step: &Step<'_>, fault: &'a Fault) -> Option<Question<'a>> {
    Some(Question {
        of: fault
            .leader()
            .or(needs_failover(fault).then(Default::default))?,
        seed: step.scheduled.seed,
        group: fault.target.as_ref().and_then(Target::group),
    })
}

impl<'a> RunningRound<'a> {
    pub(super) fn blank_record(&self, step: &Step<'_>) -> FaultRecord {
        let kind = &step.fault.kind;
        FaultRecord {
            index: step.scheduled.fault,
            fault_type: kind.name().into(),
            description: kind.name().to_owned(),
            signal: sent_signal(kind),
            healed: true,
            demands: Vec::from_iter(needs_failover(step.fault).then(|| LEADER_CHANGES.to_owned())),
            ..FaultRecord::default()
        }
    }

    pub(super) fn unaimed(&self, step: &Step<'_>, cause: AimError) -> FaultRecord {
        FaultRecord {
            error: Some(cause.to_string()),
            ..self.blank_record(step)
        }
    }

    pub(super) async fn leader_if(
        &self,
        question: Option<Question<'_>>,
    ) -> Result<Option<Leader>, NoLeader> {
        match question {
            Some(question) => self.system.find_leader(question).await.map(Some),
            None => Ok(None),
        }
    }

    /// `fault` is the step's own, or what it has become at its trigger.
    pub(super) async fn aim(&'a self, step: &Step<'_>, fault: &Fault) -> Result<Aim<'a>, AimError> {
        let system = self.system;
        system.relocate().await;
        self.await_moves().await;
        let leader = self.leader_if(question(step, fault)).await?;
        let resolved = fault.resolve_around(step.scheduled, &system.members(), leader.as_ref())?;
        let parts = (resolved.injections.into_iter()).filter_map(|(name, injection)| {
            let index = system.nodes.iter().position(|node| node.name == name)?;
            Some(Part {
                index,
                session: system.nodes[index].session(),
                injection: injection.in_trial(self.spec.seed),
            })
        });
        let record = FaultRecord {
            description: resolved.description,
            nodes: resolved.targets.clone(),
            cut: resolved.cut,
            ..self.blank_record(step)
        };
        let wave = |record, parts| Wave {
            id: new_id(),
            record,
            parts,
            armed: None,
            until: None,
        };
        // Each node's turn is an injection of its own, with its own evidence.
        let turn = |mut part: Part| {
            let downtime = fault.length.unwrap_or(RESTART_DOWNTIME);
            part.injection.length = downtime.min(step.scheduled.length);
            let own = FaultRecord {
                description: format!("{} {}", fault.kind.name(), part.session.node),
                nodes: vec![part.session.node.clone()],
                ..record.clone()
            };
            wave(own, vec![part])
        };
        let mut waves: Vec<Wave<'_>> = match fault.kind.facts().is_rolling {
            true => parts.map(turn).collect(),
            false => vec![wave(record.clone(), parts.collect())],
        };
        (waves.last_mut().into_iter()).for_each(|last| last.id = step.id);
        Ok(Aim {
            targets: resolved.targets,
            leader,
            waves,
        })
    }

    pub(super) async fn inject(
        &'a self,
        step: &'a Step<'a>,
        Aim { leader, waves, .. }: Aim<'a>,
        timing: Timing<'a>,
    ) -> Vec<FaultRecord> {
        let needs_failover = needs_failover(step.fault);
        let load_goes_on = (step.fault.outlasts_load()).then(|| self.load_end.wait_for(0));
        let mut successor = None;
        let failover = async {
            let asked = leader.zip(question(step, step.fault));
            if let Some((leader, question)) = asked.filter(|_| needs_failover) {
                self.sleep_until(step.scheduled.at.nanos()).await;
                successor = Some(self.system.successor_of(&leader, question).await);
            }
            std::future::pending().await
        };
        let mut records = tokio::select! {
            records = self.apply_in_turn(step, waves, timing) => records,
            never = failover => never,
        };
        load_goes_on.inspect(|_| self.leave_time_to_recover());
        for record in records.iter_mut().filter(|_| needs_failover) {
            let changes =
                Evidence::new(Side::Victim, LEADER_CHANGES, f64::from(successor.is_some()));
            record.evidence.push(changes.needing(Bound::AtLeast(1.0)));
            let elected = successor.iter();
            (record.notes).extend(elected.map(|node| format!("{node} became the leader")));
        }
        records
    }

    async fn apply_in_turn(
        &'a self,
        step: &'a Step<'a>,
        waves: Vec<Wave<'a>>,
        mut timing: Timing<'a>,
    ) -> Vec<FaultRecord> {
        let (mut records, count) = (Vec::new(), waves.len());
        // The load goes on until the last node's turn has come.
        let mut rolling = Some(self.load_end.wait_for(step.scheduled.at.nanos()));
        for (turn, wave) in (1..).zip(waves) {
            rolling.take_if(|_| turn == count);
            let is_rolling = step.fault.kind.facts().is_rolling;
            let restarted = wave.parts.first().filter(|_| is_rolling).map(|it| it.index);
            let timing = std::mem::replace(&mut timing, Timing::OnceArmed);
            let mut record = self.apply(step, wave, timing).await;
            let mut stuck = None;
            if let Some(node) = restarted {
                let readiness = self.await_node(node, Condition::Ready);
                stuck = match self.system.notes.keep(readiness.await) {
                    Some((_, readiness)) => readiness.reached.err(),
                    None => Some("the trial was cut short".to_owned()),
                };
            }
            let why = stuck.iter();
            (record.notes).extend(why.map(|cause| format!("the restart went no further: {cause}")));
            records.push(record);
            if stuck.is_some() {
                break;
            }
        }
        records
    }
}

fn sent_signal(kind: &FaultKind) -> Option<SentSignal> {
    let facts = kind.facts();
    facts.signal.map(|signal| SentSignal {
        name: signal.name.to_owned(),
        grace_ns: signal.grace.map(Period::nanos),
        process: facts.process.map(str::to_owned),
    })
}
