//! A node of a trial, and the way to ask its agent.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use refute_plan::Member;
use refute_proto::{Answer, AnswerBody, Location, Refusal, Request};
use refute_verdict::Problem;

use super::{System, refused};
use crate::{AgentLink, lock};

pub struct TrialNode {
    pub name: String,
    pub agent: Arc<AgentLink>,
    pub session: String,
    pub attached: bool,
    /// Whether its agent took it on, and so has something to inspect.
    pub opened: AtomicBool,
    pub member: Mutex<Member>,
    /// Agents bound each request themselves. This is for the one that does not.
    pub call_timeout: Duration,
}

impl TrialNode {
    pub async fn call(&self, request: Request) -> Result<Answer, Refusal> {
        self.agent
            .call(&self.session, &request, self.call_timeout)
            .await
    }

    pub async fn ask<T: AnswerBody>(&self, request: Request) -> Result<T, Problem> {
        let answer = self.call(request).await.and_then(|answer| answer.read());
        answer.map_err(|refusal| refused(&self.name, refusal))
    }

    pub fn move_to(&self, location: Location) {
        let mut member = lock(&self.member);
        // A container that is down has no address, and will most likely get its last one back.
        if !location.addresses.is_empty() {
            member.addresses = location.addresses;
        }
        member.dir = location.dir;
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
            if let Ok(location) = node.ask(Request::Locate).await {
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
            join_all(self.nodes.iter().map(|node| node.call(Request::Abort))).await;
            std::future::pending().await
        };
        tokio::select! {
            done = work => done,
            never = abort => never,
        }
    }
}
