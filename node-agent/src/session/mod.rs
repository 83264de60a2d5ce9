//! One node of one trial, from its opening to the inspection after it.

mod faults;
mod leading;
mod moving;
mod opening;
mod probes;
mod readiness;
mod rounds;
mod snapshots;
mod triggers;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use refute_history::CommandOutcome;
use refute_nemesis::{Prepared, Snapshot};
use refute_plan::Step;
use refute_proto::{Answer, Opening, Refusal, Request};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::inside::Inside;
use crate::lease::Lease;
use crate::node::AgentNode;
use crate::spool::Reporter;
use crate::watches::Watches;
use crate::{blocking, lock};

pub struct Session {
    opening: Opening,
    node: Arc<AgentNode>,
    /// Holds the node's directory and the shipped files.
    home: PathBuf,
    reporter: Reporter,
    inside: Inside,
    before: Snapshot,
    prepared: Arc<RwLock<Option<Prepared>>>,
    faults: Mutex<faults::Faults>,
    round: rounds::RoundState,
    pub lease: Lease,
    aborted: CancellationToken,
    /// Also cancelled when the node is handed over.
    clients_stop: CancellationToken,
    /// The calls and the faults in progress.
    work: TaskTracker,
    /// The snapshots that it has been asked for, as JSON.
    observed: Mutex<HashSet<String>>,
    residue: OnceCell<Vec<String>>,
}

impl Session {
    pub async fn carry_out(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        let _working = self.work.token();
        let done = Answer::new;
        match request {
            Request::Abort => {
                self.aborted.cancel();
                Ok(done(()))
            }
            Request::OperatorAnswer { id, outcome } => {
                self.node.operator.answer(id, outcome);
                Ok(done(()))
            }
            Request::Lift { fault } => self.lift(fault).await,
            Request::EndWatch { watch } => self.end_watch(watch).await.map(Answer::new),
            Request::EndRound => self.end_round().await.map(Answer::new),
            _ if self.aborted.is_cancelled() => Err(Refusal::failed("the trial was aborted")),
            Request::Prepare { members } => blocking(move || self.prepare(members))
                .await
                .map(Answer::new),
            Request::Start => blocking(move || self.start()).await.map(done),
            Request::Await(condition) => self.await_condition(condition).await.map(Answer::new),
            Request::Configure(round) => self.configure(*round).map(done),
            Request::Initialise => self.initialise().await.map(done),
            Request::Connect => self.connect().await.map(done),
            Request::IsLeader => self.leads(Some(0)).await.map(Answer::new),
            Request::LeadsShard { key } => self.leads(key).await.map(Answer::new),
            Request::Locate => self.locate().await.map(Answer::new),
            Request::HandOver => self.hand_over().await.map(Answer::new),
            Request::Moved { members } => {
                self.learn_places(&members);
                Ok(done(()))
            }
            Request::Load { start_ns } => self.clone().load(start_ns).await.map(Answer::new),
            Request::ExtendLoad { until_ns } => {
                self.cues().extend_load(until_ns);
                Ok(done(()))
            }
            Request::CutLoad { at_ns } => {
                self.cues().cut_load(at_ns);
                Ok(done(()))
            }
            Request::AnnounceHeal { at_ns } => {
                self.cues().announce_heal(at_ns);
                Ok(done(()))
            }
            Request::SpareKey { from_ns } => {
                self.cues().spare_key(from_ns);
                Ok(done(()))
            }
            Request::ForeignPorts => self.clone().foreign_ports().await.map(Answer::new),
            Request::Observe(source) => self.observe(source).await.map(Answer::new),
            Request::TryWrites => self.try_writes().await.map(Answer::new),
            Request::Run { step, timeout } => self.run(&step, timeout.0).await.map(Answer::new),
            Request::Arm { fault, injection } => self.arm(fault, injection).await.map(Answer::new),
            Request::Fire { fault, at_ns } => self.fire(fault, at_ns).await.map(done),
            Request::End { fault } => {
                self.end_fault(fault);
                Ok(done(()))
            }
            Request::Watch { watch, spec } => self.watch(watch, *spec).await.map(done),
            Request::OpenWatch { watch, gate, at_ns } => {
                self.open_watch(watch, gate, at_ns);
                Ok(done(()))
            }
            Request::AwaitMatch { watch } => Ok(Answer::new(self.await_match(watch).await)),
            Request::CloseWatch { watch } => {
                self.close_watch(watch);
                Ok(done(()))
            }
            Request::FinalReads { keys, deadline } => {
                self.final_reads(keys, deadline.0).await.map(Answer::new)
            }
            Request::Discover(_) | Request::Open(_) | Request::Close => {
                Err(Refusal::failed("that request is not for a session"))
            }
        }
    }

    async fn run(&self, step: &Step, timeout: Duration) -> Result<CommandOutcome, Refusal> {
        let (node, step, stop) = (self.node.clone(), step.clone(), self.aborted.clone());
        blocking(move || {
            node.run_step(&step, &node.shell(timeout, &stop))
                .map_err(Refusal::failed)
        })
        .await
    }

    fn watches(&self) -> &Watches {
        &self.reporter.watches
    }

    /// Blocks.
    fn with_prepared<T>(
        &self,
        work: impl FnOnce(&Prepared) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let prepared = self.prepared.read().map_err(Refusal::failed)?;
        let unprepared = || Refusal::failed("the node is not prepared yet");
        work(prepared.as_ref().ok_or_else(unprepared)?)
    }

    pub fn renew(&self) {
        self.lease.renew();
        lock(&self.faults).renew();
    }

    /// Heals, stops and removes everything, once, and returns what is left even so.
    pub async fn close(self: &Arc<Self>) -> Vec<String> {
        let closing = self.residue.get_or_init(|| async {
            self.aborted.cancel();
            self.work.close();
            self.work.wait().await;
            let _ = self.end_round().await;
            let session = self.clone();
            let residue = blocking(move || Ok(session.dismantle())).await;
            self.lease.ended.cancel();
            let residue =
                residue.unwrap_or_else(|cause| vec![format!("the clean-up failed: {cause}")]);
            // There may be no coordinator left to tell.
            for left in &residue {
                tracing::warn!(node = self.node.name, left, "something was left behind");
            }
            residue
        });
        closing.await.clone()
    }

    fn dismantle(&self) -> Vec<String> {
        let mut residue = Vec::new();
        *lock(&self.faults) = faults::Faults::default();
        self.node.instance.release();
        let prepared = self
            .prepared
            .write()
            .ok()
            .and_then(|mut prepared| prepared.take());
        if let Some(Err(cause)) = prepared.map(Prepared::release) {
            residue.push(cause.to_string());
        }
        residue.extend(
            self.node
                .agent
                .nemesis
                .residue(self.node.as_ref(), &self.before),
        );
        // A lab frees what a node has mounted, and its owner then removes the folder or reports it.
        let is_in_a_lab =
            self.node.agent.config.policy.is_for_own_run() && !self.node.instance.is_attached();
        if let Err(cause) = self.node.agent.remove_home(&self.home)
            && !is_in_a_lab
        {
            residue.push(format!("the folder {}: {cause}", self.home.display()));
        }
        residue
    }
}
