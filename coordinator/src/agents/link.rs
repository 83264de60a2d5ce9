//! One agent process, as the coordinator sees it across any number of connections.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::StreamExt;
use refute_proto::{
    Answer, Call, Content, Entry, FromAgent, HEARTBEAT, Heartbeat, Hello, Inbound, Recorded,
    Refusal, Reply, Request, ToAgent, clock,
};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::clock::RoundTrips;
use crate::lock;

/// Messages that wait for a connection. When they do not fit it is stuck, and is dropped.
const OUTBOUND_MESSAGES: usize = 4096;

/// The quickest of a few round trips bounds an offset far better than one.
const CALIBRATION_TRIPS: usize = 4;

/// Takes what an agent records for one session, in order and exactly once. It may block.
pub type Inbox = Arc<dyn Fn(Content) + Send + Sync>;

pub struct AgentLink {
    pub name: String,
    pub hello: Hello,
    /// Tells the agent whether the coordinator still remembers it.
    instance: String,
    state: Mutex<State>,
    round_trips: Mutex<RoundTrips>,
    answered_heartbeat: Notify,
    session_opened: Notify,
    /// The sequence number of the last entry delivered.
    delivered: watch::Sender<u64>,
    delivering: Mutex<()>,
    lost: CancellationToken,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    connections_made: u64,
    next_call: u64,
    pending: BTreeMap<u64, (Call, oneshot::Sender<Reply>)>,
    sessions: HashMap<String, Inbox>,
}

tokio::task_local! {
    /// The operator and the run that a task's calls are for, as the agents' audit logs name them.
    pub(crate) static CALLER: (String, String);
}

struct Connection {
    outbound: mpsc::Sender<ToAgent>,
    ended: CancellationToken,
}

impl State {
    /// A message that is not sent now is sent again, or made anew, after the reconnection.
    fn send(&self, message: ToAgent) {
        if let Some(connection) = &self.connection
            && connection.outbound.try_send(message).is_err()
        {
            connection.ended.cancel();
        }
    }

    fn send_heartbeat(&self) {
        self.send(ToAgent::Heartbeat(Heartbeat {
            sessions: self.sessions.keys().cloned().collect(),
            settled_below: self
                .pending
                .keys()
                .next()
                .copied()
                .unwrap_or(self.next_call),
            sent_ns: clock::now(),
        }));
    }
}

impl AgentLink {
    pub(super) fn new(name: &str, hello: Hello) -> AgentLink {
        AgentLink {
            name: name.to_owned(),
            hello,
            instance: uuid::Uuid::now_v7().to_string(),
            state: Mutex::default(),
            round_trips: Mutex::default(),
            answered_heartbeat: Notify::new(),
            session_opened: Notify::new(),
            delivered: watch::Sender::new(0),
            delivering: Mutex::default(),
            lost: CancellationToken::new(),
        }
    }

    pub fn is_connected(&self) -> bool {
        lock(&self.state).connection.is_some()
    }

    pub fn is_lost(&self) -> bool {
        self.lost.is_cancelled()
    }

    pub(super) fn give_up(&self) {
        self.lost.cancel();
    }

    /// About the quickest of late, in nanoseconds, and at most a heartbeat.
    pub fn round_trip(&self) -> i64 {
        let latest = self.round_trips().latest();
        latest.map_or(0, |offset| {
            offset.width().clamp(0, HEARTBEAT.as_nanos() as i64)
        })
    }

    pub(super) fn round_trips(&self) -> MutexGuard<'_, RoundTrips> {
        lock(&self.round_trips)
    }

    /// Takes a new control stream. If it ends and no other comes within `reconnect_timeout`, the agent is lost.
    pub(super) fn connect(
        self: &Arc<Self>,
        inbound: Inbound<FromAgent>,
        reconnect_timeout: Duration,
    ) -> mpsc::Receiver<ToAgent> {
        let (outbound, queue) = mpsc::channel(OUTBOUND_MESSAGES);
        let ended = self.lost.child_token();
        let mut state = lock(&self.state);
        if let Some(older) = state.connection.replace(Connection {
            outbound,
            ended: ended.clone(),
        }) {
            older.ended.cancel();
        }
        state.connections_made += 1;
        state.send(ToAgent::Welcome {
            instance: self.instance.clone(),
        });
        state
            .pending
            .values()
            .for_each(|(call, _)| state.send(ToAgent::Call(call.clone())));

        let (link, number) = (self.clone(), state.connections_made);
        tokio::spawn(async move {
            tokio::select! {
                () = link.listen(inbound) => {}
                () = link.renew_leases() => {}
                () = ended.cancelled() => {}
            }
            let is_newest = |state: &State| state.connections_made == number;
            if let mut state = lock(&link.state)
                && is_newest(&state)
            {
                state.connection = None;
            }
            tokio::time::sleep(reconnect_timeout).await;
            if is_newest(&lock(&link.state)) {
                link.give_up();
            }
        });
        queue
    }

    async fn listen(&self, mut inbound: Inbound<FromAgent>) {
        while let Some(message) = inbound.next().await {
            let message = match message {
                Ok(message) => message,
                Err(cause) => {
                    return tracing::info!(agent = self.name, %cause, "an agent's link broke");
                }
            };
            match message {
                FromAgent::Reply(reply) => {
                    if let Some((_, waiter)) = lock(&self.state).pending.remove(&reply.id) {
                        let _ = waiter.send(reply);
                    }
                }
                FromAgent::Pong { sent_ns, agent_ns } => {
                    self.round_trips().add(sent_ns, agent_ns, clock::now());
                    self.answered_heartbeat.notify_waiters();
                }
                FromAgent::Hello(_) => return,
            }
        }
    }

    /// An agent without sessions gets no heartbeats, and can sleep.
    async fn renew_leases(&self) {
        loop {
            let opened = self.session_opened.notified();
            lock(&self.state).send_heartbeat();
            if lock(&self.state).sessions.is_empty() {
                opened.await;
            }
            tokio::time::sleep(HEARTBEAT).await;
        }
    }

    /// Takes a new record stream, and acknowledges each entry once it is delivered.
    pub(super) fn record(self: Arc<Self>, mut entries: Inbound<Entry>) -> mpsc::Receiver<u64> {
        let (acks, queue) = mpsc::channel(64);
        let lost = self.lost.clone();
        tokio::spawn(lost.run_until_cancelled_owned(async move {
            while let Some(Ok(entry)) = entries.next().await {
                let (link, sequence) = (self.clone(), entry.sequence);
                if entry.instance != self.hello.instance
                    || tokio::task::spawn_blocking(move || link.deliver(entry))
                        .await
                        .is_err()
                    || acks.send(sequence).await.is_err()
                {
                    return;
                }
            }
        }));
        queue
    }

    fn deliver(&self, entry: Entry) {
        // An old connection's last entry may still be on its way while the new one repeats it.
        let _one_at_a_time = lock(&self.delivering);
        if entry.sequence <= *self.delivered.borrow() {
            return;
        }
        match Recorded::decode(entry.recorded) {
            Ok(Recorded { session, content }) => {
                let inbox = lock(&self.state).sessions.get(&session).cloned();
                if let Some(inbox) = inbox {
                    inbox(content);
                }
            }
            // If it held operations, the trial's count of them comes out short.
            Err(cause) => tracing::warn!(agent = self.name, %cause, "an entry is unreadable"),
        }
        self.delivered.send_replace(entry.sequence);
    }

    /// From now on the session's lease is renewed, and its entries go to `inbox`.
    pub fn open_session(&self, session: &str, inbox: Inbox) {
        lock(&self.state).sessions.insert(session.to_owned(), inbox);
        self.session_opened.notify_waiters();
    }

    pub fn forget_session(&self, session: &str) {
        lock(&self.state).sessions.remove(session);
    }

    pub async fn call(
        &self,
        session: &str,
        request: &Request,
        limit: Duration,
    ) -> Result<Answer, Refusal> {
        let (waiter, replied) = oneshot::channel();
        let _pending = {
            let mut state = lock(&self.state);
            let mut call = Call::new(state.next_call, session, request);
            (call.operator, call.run) = CALLER.try_get().unwrap_or_default();
            state.next_call += 1;
            state.send(ToAgent::Call(call.clone()));
            let pending = Pending {
                link: self,
                id: call.id,
            };
            state.pending.insert(call.id, (call, waiter));
            pending
        };
        let answered = async {
            let reply = replied.await.map_err(Refusal::failed)?;
            if request.waits_for_records() {
                let mut delivered = self.delivered.subscribe();
                delivered
                    .wait_for(|through| *through >= reply.spooled)
                    .await
                    .map_err(Refusal::failed)?;
            }
            reply.result
        };
        self.unless_lost(limit, answered).await?
    }

    /// Measures the agent's clock afresh.
    pub async fn calibrate(&self, limit: Duration) -> Result<(), Refusal> {
        let trips = async {
            for _ in 0..CALIBRATION_TRIPS {
                let answered = self.answered_heartbeat.notified();
                lock(&self.state).send_heartbeat();
                answered.await;
            }
        };
        self.unless_lost(limit, trips).await
    }

    async fn unless_lost<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        match self
            .lost
            .run_until_cancelled(tokio::time::timeout(limit, work))
            .await
        {
            Some(Ok(done)) => Ok(done),
            Some(Err(_)) => Err(Refusal::Lost(format!(
                "the agent `{}` did not answer within {limit:?}",
                self.name
            ))),
            None => Err(Refusal::Lost(format!("the agent `{}` was lost", self.name))),
        }
    }
}

/// Forgets a call whose caller has stopped waiting.
struct Pending<'a> {
    link: &'a AgentLink,
    id: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        lock(&self.link.state).pending.remove(&self.id);
    }
}
