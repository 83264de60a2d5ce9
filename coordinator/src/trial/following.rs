//! Follows a node whose pod is replaced on another machine.
//!
//! The node's agent sees the replacement run. That machine's agent then opens a session for it,
//! takes the clients over, and has the node from then on. The earlier session stays until the round
//! ends, since a fault such as a drain's cordon may still be in force there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::{OptionFuture, join_all};
use refute_history::CommandOutcome;
use refute_history::units::Period;
use refute_proto::{
    Condition, HandedOver, Location, Opening, Readiness, Refusal, Replacement, Request, RoundSpec,
    SESSION_LEASE,
};
use refute_verdict::{Problem, ProblemKind};
use tokio_util::sync::CancellationToken;

use super::round::RunningRound;
use super::sessions::NodeSession;
use super::steps::new_id;
use super::{System, TrialNode, problem, refused};
use crate::{agent_labels, lock};

const POLL_PERIOD: Duration = Duration::from_millis(50);

/// A replacement may crash or go to another node as it is being opened. By the last attempt the
/// agents have said so, and a refusal that remains is for good.
const OPENING_ATTEMPTS: u32 = 3;
const OPENING_PAUSE: Duration = Duration::from_secs(1);

/// What it takes to follow a node that is in a pod.
#[derive(Default)]
pub struct PodTrail {
    /// Of its pod.
    pub uid: Option<String>,
    /// What its agent sees on other machines.
    pub replacements: Vec<Replacement>,
    /// The uid of the pod that it is moving to.
    claimed: Option<String>,
    /// How it was opened. Absent for a node that is in no pod.
    pub opening: Option<Arc<Opening>>,
    /// Its clients in this round.
    pub round: Option<RoundSpec>,
}

impl System {
    /// The pod that the node is moving to, or should. It is no other node's.
    fn replacement_for(&self, index: usize) -> Option<Replacement> {
        let offered = lock(&self.nodes[index].trail).replacements.clone();
        offered.into_iter().find(|pod| {
            let others = self.nodes.iter().enumerate().filter(|(at, _)| *at != index);
            // Two groups may select two containers of one pod.
            let group = |node: &TrialNode| lock(&node.member).group.clone();
            let mut rivals = others.filter(|(_, it)| group(it) == group(&self.nodes[index]));
            !rivals.any(|(_, other)| {
                let trail = lock(&other.trail);
                [&trail.uid, &trail.claimed].contains(&&Some(pod.uid.clone()))
            })
        })
    }

    fn is_moving(&self, index: usize) -> bool {
        let is_claimed = lock(&self.nodes[index].trail).claimed.is_some();
        !self.notes.broken.is_cancelled() && (is_claimed || self.replacement_for(index).is_some())
    }
}

impl RunningRound<'_> {
    /// Runs until `done`, and finishes the moves that it has begun by then.
    pub(super) async fn follow_pods(&self, done: &CancellationToken) {
        let nodes = self.system.nodes.iter().enumerate();
        let pods = nodes.filter(|(_, node)| lock(&node.trail).opening.is_some());
        join_all(pods.map(|(index, _)| async move {
            let mut arrived: Option<Arc<NodeSession>> = None;
            loop {
                // The next move is what ends a load early, so the two run side by side.
                let load = arrived.take().map(|session| async move {
                    self.load_on(index, &session, self.now()).await;
                });
                let (_, moved) =
                    tokio::join!(OptionFuture::from(load), self.next_move(index, done));
                match self.system.notes.keep(moved).flatten() {
                    Some(session) => arrived = Some(session),
                    None => return,
                }
            }
        }))
        .await;
    }

    /// Returns once no node is known to be between two agents.
    pub(super) async fn await_moves(&self) {
        while (0..self.system.nodes.len()).any(|index| self.system.is_moving(index)) {
            tokio::time::sleep(POLL_PERIOD).await;
        }
    }

    /// Waits for the node wherever it turns up. Gives the session whose clock the answer is on.
    pub(super) async fn await_node(
        &self,
        index: usize,
        condition: Condition,
    ) -> Result<(Arc<NodeSession>, Readiness), Problem> {
        let node = &self.system.nodes[index];
        loop {
            let session = node.session();
            let asked = session.ask::<Readiness>(Request::Await(condition));
            let Some(answer) = session.superseded.run_until_cancelled(asked).await else {
                continue;
            };
            let may_have_moved = lock(&node.trail).opening.is_some()
                && !answer.as_ref().is_ok_and(|it| it.reached.is_ok());
            if may_have_moved {
                self.system.relocate().await;
                if self.system.is_moving(index) || session.superseded.is_cancelled() {
                    tokio::time::sleep(POLL_PERIOD).await;
                    continue;
                }
            }
            return answer.map(|readiness| (session, readiness));
        }
    }

    /// Gives the node's new session, or nothing if the round needs no more moves.
    async fn next_move(
        &self,
        index: usize,
        done: &CancellationToken,
    ) -> Result<Option<Arc<NodeSession>>, Problem> {
        let (system, mut refusals) = (self.system, 0);
        let node = &system.nodes[index];
        while !done.is_cancelled() && !system.notes.broken.is_cancelled() {
            let Some(pod) = system.replacement_for(index) else {
                refusals = 0;
                let sleep = tokio::time::sleep(POLL_PERIOD);
                done.run_until_cancelled(sleep).await;
                continue;
            };
            lock(&node.trail).claimed = Some(pod.uid.clone());
            let moved = self.move_node(index, &pod).await;
            lock(&node.trail).claimed = None;
            let cause = match moved {
                Ok(session) => return Ok(Some(session)),
                Err(MoveError::NotOpened(_)) if refusals + 1 < OPENING_ATTEMPTS => {
                    refusals += 1;
                    tokio::time::sleep(OPENING_PAUSE).await;
                    continue;
                }
                Err(MoveError::NotOpened(cause) | MoveError::Failed(cause)) => cause,
            };
            let (name, machine) = (&pod.pod, &pod.machine);
            let message = format!(
                "its pod {name} is now on `{machine}`, and cannot be followed there: {}",
                cause.message
            );
            return Err(Problem { message, ..cause });
        }
        Ok(None)
    }

    async fn move_node(
        &self,
        index: usize,
        pod: &Replacement,
    ) -> Result<Arc<NodeSession>, MoveError> {
        let (system, node) = (self.system, &self.system.nodes[index]);
        let former = node.session();
        let (session, location) = self.open_replacement(index, pod).await?;
        let mut members = system.members();
        members[index].addresses.clone_from(&location.addresses);
        members[index].dir.clone_from(&location.dir);
        let prepare = Request::Prepare { members };
        session.ask::<Option<CommandOutcome>>(prepare).await?;

        let HandedOver { clients } = former.ask(Request::HandOver).await?;
        let round = lock(&node.trail).round.clone();
        if let Some(round) = round {
            let has_clients = !round.clients.is_empty();
            let rest = RoundSpec {
                // The cues say when it ends.
                duration: Period::default(),
                resumed: clients,
                ..round
            };
            session
                .ask::<()>(Request::Configure(Box::new(rest)))
                .await?;
            if has_clients {
                session.ask::<()>(Request::Connect).await?;
            }
        }
        let missed = self.cues_until(|| {
            let mut sessions = lock(&node.sessions);
            sessions.sort_by_key(|it| !Arc::ptr_eq(it, &session));
            former.superseded.cancel();
        });
        let timeline = session.timeline();
        for (ts, request) in missed {
            session.ask::<()>(request(timeline.on_agent(ts))).await?;
        }
        // Every agent hears of the new address, and this one of any other that changed meanwhile.
        system.relocate().await;
        let members = system.members();
        session.ask::<()>(Request::Moved { members }).await?;
        Ok(session)
    }

    async fn open_replacement(
        &self,
        index: usize,
        pod: &Replacement,
    ) -> Result<(Arc<NodeSession>, Location), MoveError> {
        let (system, node) = (self.system, &self.system.nodes[index]);
        let unmet = |cause: String| problem(ProblemKind::UnmetNeed, Some(&node.name), cause);
        let cut_short = || unmet("the trial was cut short".to_owned());
        let opening = lock(&node.trail).opening.clone();
        let (opening, operator) = opening.zip(system.operator.clone()).ok_or_else(cut_short)?;
        let taken = operator.site.take_agent(&pod.machine);
        let taken = system.notes.broken.run_until_cancelled(taken).await;
        let agent = taken.ok_or_else(cut_short)?.map_err(unmet)?;
        let selector = opening.group.select.as_ref();
        if selector.is_some_and(|it| !agent_labels::satisfy(&agent.hello.labels, it)) {
            return Err(unmet("its agent does not match `select.agent_labels`".to_owned()).into());
        }
        let calibrated = agent.calibrate(SESSION_LEASE).await;
        calibrated.map_err(|cause| refused(&node.name, cause))?;

        let id = format!("{}/{}/{}", opening.trial_id, node.name, new_id());
        let session = NodeSession::new(&node.name, agent, id, node.session().call_timeout);
        session.clock.set(self.timeline_of(&session.agent));
        session.begin(index, system.recording.clone(), operator);
        lock(&node.sessions).push(session.clone());
        let mut opening = Opening::clone(&opening);
        (opening.group.setup, opening.replacement) = (None, Some(pod.clone()));
        let opened = session.call(Request::Open(Box::new(opening))).await;
        let location = match opened.and_then(|answer| answer.read::<Location>()) {
            Ok(location) => location,
            Err(lost @ Refusal::Lost(_)) => return Err(refused(&node.name, lost).into()),
            Err(refusal) => {
                session.close(false).await;
                lock(&node.sessions).retain(|it| !Arc::ptr_eq(it, &session));
                return Err(MoveError::NotOpened(unmet(refusal.to_string())));
            }
        };
        session.opened.store(true, Relaxed);
        // An abort that came before the session did has not reached it.
        if system.notes.broken.is_cancelled() {
            return Err(cut_short().into());
        }
        let line = format!(
            "[refute] the node is now the pod {} on {}\n",
            pod.pod, pod.machine
        );
        let at_ns = session.timeline().on_agent(self.now());
        (system.recording).add_log(index, &session.clock, Some(at_ns), line.as_bytes());
        Ok((session, location))
    }

    /// Closes the sessions that no longer have the node, so that a soak does not pile them up. One
    /// on the node's present agent must wait: it would take the other's preparations for residue.
    pub(super) async fn close_former_sessions(&self, node: &TrialNode) {
        let current = node.session();
        let is_done = |it: &mut Arc<NodeSession>| !Arc::ptr_eq(&it.agent, &current.agent);
        let former = Vec::from_iter(lock(&node.sessions).extract_if(.., is_done));
        for session in former {
            let residue = session.close(session.agent.is_lost()).await;
            self.system.notes.edit(|seen| seen.residue.extend(residue));
        }
    }
}

enum MoveError {
    /// Nothing has changed, so it may be tried again.
    NotOpened(Problem),
    Failed(Problem),
}

impl From<Problem> for MoveError {
    fn from(problem: Problem) -> MoveError {
        MoveError::Failed(problem)
    }
}
