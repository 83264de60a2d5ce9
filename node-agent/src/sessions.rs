//! The sessions that an agent holds, and their leases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use refute_proto::{Answer, Call, Closed, Opening, Refusal, Request};
use tokio::task::spawn_blocking;
use tracing::{Instrument, Span};

use crate::control::Handler;
use crate::session::Session;
use crate::{Agent, attach, audit, blocking, lock};

/// Each takes threads and processes, so a coordinator cannot ask for any number.
const MAX_SESSIONS: usize = 256;

pub struct Sessions {
    agent: Arc<Agent>,
    open: Mutex<HashMap<String, Arc<Session>>>,
}

fn span_of(call: &Call) -> Span {
    let Some(Ok(request)) = (!call.trace_parent.is_empty()).then(|| call.request()) else {
        return Span::none();
    };
    let span = tracing::info_span!("call", otel.name = request.name(), session = call.session);
    refute_proto::trace::continuing(span, &call.trace_parent)
}

impl Sessions {
    pub fn new(agent: Agent) -> Arc<Sessions> {
        agent.remove_earlier_agents_homes();
        Arc::new(Sessions {
            agent: Arc::new(agent),
            open: Mutex::default(),
        })
    }

    async fn carry_out_audited(self: Arc<Self>, call: Call) -> Result<Answer, Refusal> {
        let request = call.request()?;
        let session = lock(&self.open).get(&call.session).cloned();
        let is_repeat = session.is_some_and(|it| it.has_observed(&request));
        let Some((asked, mut about)) = audit::describe(&request).filter(|_| !is_repeat) else {
            return self.dispatch(call.session, request).await;
        };
        (about["run"], about["node"]) = (call.run.into(), call.session.as_str().into());
        // The line is written first, so that it is there even if this is the host's last act.
        let record = |refusal| {
            let (agent, operator, about) =
                (self.agent.clone(), call.operator.clone(), about.clone());
            spawn_blocking(move || agent.audit.record(&operator, asked, about, refusal))
        };
        let _ = record(None).await;
        let done = self.dispatch(call.session, request).await;
        if let Err(refusal) = &done {
            let _ = record(Some(refusal.to_string())).await;
        }
        done
    }

    async fn dispatch(self: &Arc<Self>, id: String, request: Request) -> Result<Answer, Refusal> {
        let session = || {
            let session = lock(&self.open).get(&id).cloned();
            session.ok_or_else(|| {
                Refusal::Lost("the agent has given up the node, since its lease lapsed".to_owned())
            })
        };
        match request {
            Request::Discover(selector) => {
                self.agent.config.policy.allow_target(&selector)?;
                let agent = self.agent.clone();
                blocking(move || attach::discover(&selector, &agent.config.policy))
                    .await
                    .map(Answer::new)
            }
            Request::Open(opening) => self.open(id, *opening).await,
            Request::Close => {
                let residue = session()?.close().await;
                lock(&self.open).remove(&id);
                Ok(Answer::new(Closed { residue }))
            }
            request => session()?.carry_out(request).await,
        }
    }

    async fn open(self: &Arc<Self>, id: String, opening: Opening) -> Result<Answer, Refusal> {
        self.agent.config.policy.allow_session(&opening)?;
        // What a coordinator that has gone left here must be gone too, with its ports and its faults.
        let earlier: Vec<_> = lock(&self.open).values().cloned().collect();
        for orphan in earlier
            .iter()
            .filter(|session| session.lease.ended.is_cancelled())
        {
            orphan.close().await;
        }
        let (count, taken) = {
            let open = lock(&self.open);
            (open.len(), open.contains_key(&id))
        };
        if taken || count >= MAX_SESSIONS {
            return Err(Refusal::UnmetNeed(format!(
                "the agent holds {count} nodes, and cannot take this one"
            )));
        }
        let (agent, name) = (self.agent.clone(), id.clone());
        let session = Arc::new(blocking(move || Session::open(agent, name, opening)).await?);
        lock(&self.open).insert(id.clone(), session.clone());
        session.follow_node();
        session.restart_after_late_exits();
        let (sessions, leased) = (self.clone(), session.clone());
        tokio::spawn(async move {
            leased.lease.run_out().await;
            leased.close().await;
            lock(&sessions.open).remove(&id);
        });
        session.carry_out(Request::Locate).await
    }

    pub async fn close_all(&self) {
        self.orphan_all();
        let open: Vec<_> = lock(&self.open).values().cloned().collect();
        futures::future::join_all(open.iter().map(|session| session.close())).await;
    }
}

impl Handler for Sessions {
    async fn carry_out(self: Arc<Self>, call: Call) -> Result<Answer, Refusal> {
        let span = span_of(&call);
        self.carry_out_audited(call).instrument(span).await
    }

    fn renew(&self, ids: &[String]) {
        let open = lock(&self.open);
        ids.iter()
            .filter_map(|id| open.get(id))
            .for_each(|session| session.renew());
    }

    fn orphan_all(&self) {
        lock(&self.open)
            .values()
            .for_each(|session| session.lease.ended.cancel());
    }
}
