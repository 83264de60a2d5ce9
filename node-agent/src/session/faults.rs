//! A session's faults. The agent ends each on time by itself, whatever happens to the link.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_history::Nanos;
use refute_nemesis::{Armed, Firing, ProcessId, Report};
use refute_plan::{FaultKind, Injection};
use refute_proto::{Answer, FAULT_LEASE, Gate, Lifted, Refusal, clock};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Session;
use crate::{blocking, lock};

/// How often a node is looked at while a fault that has ended may yet make it exit.
const LATE_EXIT_PERIOD: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Faults {
    slots: HashMap<u64, Arc<Slot>>,
    renewed: Arc<Notify>,
}

/// One injection. A trigger and the coordinator may both fire it, and the first does.
struct Slot {
    /// Locked for as long as applying takes, so never on the runtime's thread.
    stage: Mutex<Stage>,
    /// Lifts it before its length has passed.
    ended: CancellationToken,
}

enum Stage {
    Armed {
        armed: Armed,
        injection: Box<Injection>,
        /// The node's programs at the time.
        runs: Vec<ProcessId>,
    },
    Fired(JoinHandle<Result<Report, Refusal>>),
    Over(Refusal),
}

fn not_armed() -> Refusal {
    Refusal::failed("the fault is not armed")
}

impl Faults {
    pub fn renew(&self) {
        self.renewed.notify_waiters();
    }
}

impl Session {
    /// Starts the node again whenever it exits late because of a fault, until the session ends.
    pub fn restart_after_late_exits(&self) {
        let (node, aborted) = (self.node.clone(), self.aborted.clone());
        self.work.spawn(async move {
            let is_owed = || async {
                match node.restarts.is_empty() {
                    true => node.restarts.added.notified().await,
                    false => tokio::time::sleep(LATE_EXIT_PERIOD).await,
                }
            };
            while aborted.run_until_cancelled(is_owed()).await.is_some() {
                let node = node.clone();
                let _ = blocking(move || Ok(node.restart_if_owed())).await;
            }
        });
    }

    /// Gives the signal that a `restart` will send, where the node chose it.
    pub(super) async fn arm(
        self: &Arc<Self>,
        fault: u64,
        mut injection: Injection,
    ) -> Result<Option<String>, Refusal> {
        let policy = &self.node.agent.config.policy;
        policy.allow_fault(&injection.fault, injection.length)?;
        policy.allow_peers(&injection.fault, |name| {
            !(injection.peers.iter()).any(|peer| peer.name == name && injection.is_external(peer))
        })?;
        // Whether the node can take a kind of fault was decided when it was opened.
        let mut announced = self.opening.faults.iter();
        if !announced.any(|(fault, _)| fault.name() == injection.fault.name()) {
            return Err(Refusal::failed("the node was not opened for this fault"));
        }
        let mut stop_signal = None;
        if let FaultKind::Restart(restart) = &mut injection.fault
            && restart.signal.is_none()
        {
            stop_signal = self.node.instance.stop_signal();
            restart.signal.clone_from(&stop_signal);
        }
        let session = self.clone();
        blocking(move || {
            let stage = Stage::Armed {
                runs: session.node.instance.runs(),
                armed: session.arm_now(&injection)?,
                injection: Box::new(injection),
            };
            let slot = Slot {
                stage: Mutex::new(stage),
                ended: session.aborted.child_token(),
            };
            let replaced = lock(&session.faults).slots.insert(fault, Arc::new(slot));
            drop(replaced);
            Ok(stop_signal)
        })
        .await
    }

    fn arm_now(&self, injection: &Injection) -> Result<Armed, Refusal> {
        self.with_prepared(|prepared| {
            (prepared.arm(injection, FAULT_LEASE)).map_err(Refusal::failed)
        })
    }

    pub(super) async fn fire(self: Arc<Self>, fault: u64, at_ns: Nanos) -> Result<(), Refusal> {
        blocking(move || self.fire_at(fault, at_ns)).await
    }

    /// Fires it now for a trigger, and hangs up once it is in force. The coordinator's own order
    /// to fire follows, and learns how it went.
    pub(super) fn fire_for(self: &Arc<Self>, fault: u64) -> Receiver<()> {
        let (session, (in_force, done)) = (self.clone(), mpsc::channel());
        self.work.spawn_blocking(move || {
            let _ = session.fire_at(fault, 0);
            drop(in_force);
        });
        done
    }

    /// Blocks.
    fn fire_at(&self, fault: u64, at_ns: Nanos) -> Result<(), Refusal> {
        let slot = lock(&self.faults).slots.get(&fault).cloned();
        let slot = slot.ok_or_else(not_armed)?;
        let mut stage = lock(&slot.stage);
        *stage = match std::mem::replace(&mut *stage, Stage::Over(not_armed())) {
            Stage::Armed {
                armed,
                injection,
                runs,
            } => {
                // A trigger may wait through a restart, and a fault is armed for certain processes.
                let armed = match runs == self.node.instance.runs() {
                    true => Ok(armed),
                    false => {
                        drop(armed);
                        self.arm_now(&injection)
                    }
                };
                let ended = slot.ended.clone();
                armed
                    .and_then(|armed| self.apply(fault, armed, *injection, at_ns, ended))
                    .map_or_else(Stage::Over, Stage::Fired)
            }
            later => later,
        };
        match &*stage {
            Stage::Over(refusal) => Err(refusal.clone()),
            Stage::Armed { .. } | Stage::Fired(_) => Ok(()),
        }
    }

    /// Blocks until it is in force, and gives the task that keeps it so and then heals it.
    fn apply(
        &self,
        fault: u64,
        armed: Armed,
        injection: Injection,
        at_ns: Nanos,
        ended: CancellationToken,
    ) -> Result<JoinHandle<Result<Report, Refusal>>, Refusal> {
        let (node, length) = (self.node.clone(), injection.length.0);
        let hold = node.hold_restarts(&injection.fault);
        let watches = self.watches().clone();
        let firing = Firing {
            callers: watches.callers(),
            on_lift: Some(Box::new(move || watches.pass(Gate::Lifted(fault)))),
        };
        // A thread's sleep is finer than the runtime's timers.
        std::thread::sleep(clock::until(at_ns).min(FAULT_LEASE));
        // A trigger or an earlier order must not start a fault once an operator has called a halt.
        if self.aborted.is_cancelled() {
            return Err(Refusal::failed("the trial was aborted"));
        }
        let active = armed.apply_with(firing).map_err(Refusal::failed)?;
        self.watches().pass(Gate::Applied(fault));
        let renewed = lock(&self.faults).renewed.clone();
        Ok(self.work.spawn(async move {
            let renewing = async move |active: &refute_nemesis::Active| loop {
                renewed.notified().await;
                active.renew();
            };
            ended
                .run_until_cancelled(tokio::time::timeout(length, renewing(&active)))
                .await;
            blocking(move || {
                let excused = injection.fault.excuses_exit().then(|| node.instance.runs());
                let report = active.heal();
                node.restarts.after_heal(excused.unwrap_or_default());
                drop(hold);
                Ok(report)
            })
            .await
        }))
    }

    pub(super) fn end_fault(&self, fault: u64) {
        (lock(&self.faults).slots.get(&fault)).inspect(|slot| slot.ended.cancel());
    }

    /// Answers `None` for a fault that was never applied.
    pub(super) async fn lift(&self, fault: u64) -> Result<Answer, Refusal> {
        let slot = lock(&self.faults).slots.get(&fault).cloned();
        let taking = blocking(move || {
            let take = |slot: Arc<Slot>| {
                std::mem::replace(&mut *lock(&slot.stage), Stage::Over(not_armed()))
            };
            Ok(match slot.map(take) {
                Some(Stage::Fired(fired)) => Some(fired),
                Some(Stage::Armed { .. } | Stage::Over(_)) | None => None,
            })
        });
        let report = match taking.await? {
            Some(fired) => Some(fired.await),
            None => None,
        };
        lock(&self.faults).slots.remove(&fault);
        let Some(report) = report else {
            return Ok(Answer::new(None::<Lifted>));
        };
        let Report {
            evidence,
            healed,
            lapsed,
            applied,
            lifted,
            error,
            notes,
        } = report.map_err(Refusal::failed)??;
        let mut answer = Answer::new(Some(Lifted {
            applied,
            lifted,
            healed,
            lapsed,
            error,
            notes,
        }));
        answer.evidence = evidence;
        Ok(answer)
    }
}
