//! A node of a trial, and the way to ask its agent.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use refute_plan::Member;
use refute_proto::{Answer, AnswerBody, Location, Refusal, Request};
use refute_verdict::Problem;

use super::System;
use super::following::PodTrail;
use super::sessions::NodeSession;
use crate::lock;

pub struct TrialNode {
    pub name: String,
    pub attached: bool,
    pub member: Mutex<Member>,
    /// Never empty. The first has the node now. The others had it, or are about to.
    pub sessions: Mutex<Vec<Arc<NodeSession>>>,
    pub trail: Mutex<PodTrail>,
}

impl TrialNode {
    /// Keep it for a request that names an earlier one's fault or watch, and for any time.
    pub fn session(&self) -> Arc<NodeSession> {
        lock(&self.sessions)[0].clone()
    }

    pub fn all_sessions(&self) -> Vec<Arc<NodeSession>> {
        lock(&self.sessions).clone()
    }

    pub async fn call(&self, request: Request) -> Result<Answer, Refusal> {
        self.session().call(request).await
    }

    pub async fn ask<T: AnswerBody>(&self, request: Request) -> Result<T, Problem> {
        self.session().ask(request).await
    }

    pub fn move_to(&self, location: Location) {
        let mut member = lock(&self.member);
        // A container that is down has no address, and will most likely get its last one back.
        if !location.addresses.is_empty() {
            member.addresses = location.addresses;
        }
        member.dir = location.dir;
        let mut trail = lock(&self.trail);
        (trail.uid, trail.replacements) = (location.pod_uid, location.replacements);
    }

    /// Every session is closed in the end, the one that has the node first. Two on one agent would
    /// otherwise take what the other has made for residue.
    pub async fn close(&self, lost_an_agent: bool) -> Vec<String> {
        let mut residue = Vec::new();
        for session in self.all_sessions() {
            residue.extend(session.close(lost_an_agent).await);
        }
        residue
    }
}

impl System {
    pub(super) fn members(&self) -> Vec<Member> {
        self.nodes
            .iter()
            .map(|node| lock(&node.member).clone())
            .collect()
    }

    /// Learns where replaced containers and pods are now.
    pub(super) async fn relocate(&self) {
        let before = self.members();
        let attached = self.nodes.iter().filter(|node| node.attached);
        join_all(attached.map(|node| async {
            let session = node.session();
            if let Ok(location) = session.ask(Request::Locate).await
                && !session.superseded.is_cancelled()
            {
                node.move_to(location);
            }
        }))
        .await;
        let members = self.members();
        if members == before {
            return;
        }
        if let Some(operator) = &self.operator {
            lock(&operator.templates).nodes.clone_from(&members);
        }
        let moved = Request::Moved { members };
        join_all(self.nodes.iter().map(|node| node.call(moved.clone()))).await;
    }

    /// Runs `work` to its end, but has every agent hurry as soon as the trial breaks.
    pub(super) async fn abortable<T>(&self, work: impl Future<Output = T>) -> T {
        let abort = async {
            self.notes.broken.cancelled().await;
            let sessions = Vec::from_iter(self.nodes.iter().flat_map(TrialNode::all_sessions));
            join_all(sessions.iter().map(|it| it.call(Request::Abort))).await;
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = abort => never,
        }
    }
}
