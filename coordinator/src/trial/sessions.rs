//! One agent's hold on one node. A node gets another each time that its pod changes machines.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_proto::{Answer, AnswerBody, Closed, Content, Refusal, Request};
use refute_verdict::Problem;
use tokio_util::sync::CancellationToken;

use super::operator::{COMMAND_TIMEOUT, Operator};
use super::recording::Recording;
use super::refused;
use crate::agents::{ClockMapping, Inbox};
use crate::{AgentLink, lock};

/// How long an agent may take to heal, stop and inspect a node.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(120);

/// How a session's times go on the timeline of the latest round. There is none before the first.
#[derive(Clone, Default)]
pub struct SessionClock(Arc<Mutex<Option<ClockMapping>>>);

impl SessionClock {
    pub fn get(&self) -> Option<ClockMapping> {
        lock(&self.0).clone()
    }

    pub fn set(&self, timeline: ClockMapping) {
        *lock(&self.0) = Some(timeline);
    }
}

pub struct NodeSession {
    pub node: String,
    pub agent: Arc<AgentLink>,
    pub id: String,
    pub clock: SessionClock,
    /// Whether its agent took it on, and so has something to inspect.
    pub opened: AtomicBool,
    /// Cancelled once another session has the node.
    pub superseded: CancellationToken,
    /// Agents bound each request themselves. This is for the one that does not.
    pub call_timeout: Duration,
}

impl NodeSession {
    pub fn new(node: &str, agent: Arc<AgentLink>, id: String, call_timeout: Duration) -> Arc<Self> {
        Arc::new(NodeSession {
            node: node.to_owned(),
            agent,
            id,
            clock: SessionClock::default(),
            opened: AtomicBool::new(false),
            superseded: CancellationToken::new(),
            call_timeout,
        })
    }

    pub async fn call(&self, request: Request) -> Result<Answer, Refusal> {
        self.agent.call(&self.id, &request, self.call_timeout).await
    }

    pub async fn ask<T: AnswerBody>(&self, request: Request) -> Result<T, Problem> {
        let answer = self.call(request).await.and_then(|answer| answer.read());
        answer.map_err(|refusal| refused(&self.node, refusal))
    }

    /// Only a round that runs may ask for it.
    pub fn timeline(&self) -> ClockMapping {
        self.clock.get().unwrap_or_default()
    }

    /// From now on its lease is renewed, and what it records goes to the node at `index`.
    pub fn begin(&self, index: usize, recording: Arc<Recording>, operator: Arc<Operator>) {
        let (clock, runtime) = (self.clock.clone(), tokio::runtime::Handle::current());
        let asker = Arc::new((
            self.node.clone(),
            self.id.clone(),
            self.agent.clone(),
            operator,
        ));
        let inbox: Inbox = Arc::new(move |content| match content {
            Content::Operations(ops) => recording.add_operations(index, &clock, ops),
            Content::Log(lines) => recording.add_log(index, &clock, None, &lines),
            Content::TimedLog { at_ns, lines } => {
                recording.add_log(index, &clock, Some(at_ns), &lines)
            }
            Content::Process {
                at_ns,
                process,
                change,
            } => recording.add_event(index, &clock, at_ns, process, change),
            Content::OperatorCall(call) => {
                let asker = asker.clone();
                runtime.spawn(async move {
                    let (node, session, agent, operator) = &*asker;
                    let (id, outcome) = (call.id, operator.run_for_agent(node, &call).await);
                    let answer = Request::OperatorAnswer { id, outcome };
                    agent.call(session, &answer, COMMAND_TIMEOUT).await
                });
            }
        });
        self.agent.open_session(&self.id, inbox);
    }

    /// Returns what is left behind.
    pub async fn close(&self, lost_an_agent: bool) -> Vec<String> {
        let closed = (self.agent.call(&self.id, &Request::Close, CLOSE_TIMEOUT)).await;
        self.agent.forget_session(&self.id);
        let residue = match closed.and_then(|answer| answer.read::<Closed>()) {
            Ok(closed) => closed.residue,
            // A lost agent heals by its leases and its journal, and the trial's verdict tells of it.
            Err(_) if lost_an_agent || !self.opened.load(Relaxed) => Vec::new(),
            Err(cause) => vec![format!("unknown, since it was not inspected: {cause}")],
        };
        let each = residue.into_iter();
        each.map(|left| format!("{}: {left}", self.node)).collect()
    }
}
