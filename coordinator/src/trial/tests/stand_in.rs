//! An agent that only answers. It joins a real registry over channels, and touches nothing.
//!
//! To teach it a new request, add an arm to [`StandIn::usual_answer`].

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use refute_history::{Bound, Evidence, Interval, Nanos, Side};
use refute_proto::{
    AgentGate, Answer, Call, Closed, Content, Entry, FromAgent, Health, Hello, Inbound,
    LeaderAnswer, Lifted, Loaded, Location, PROTOCOL, Readiness, Recorded, Refusal, Reply, Request,
    ToAgent, clock,
};
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio_util::sync::CancellationToken;

use crate::{Registry, lock};

/// The node that says that it leads.
pub const LEADER: &str = "n2";

/// What a stand-in does with one request.
pub enum Reaction {
    Usual,
    /// The usual, after this long.
    Slow(Duration),
    Answer(Answer),
    Refuse(Refusal),
    /// Drops both streams without a word, as an agent that is killed does.
    Vanish,
}

pub type Script = Arc<dyn Fn(&StandIn, &Request) -> Reaction + Send + Sync>;

/// A request that some stand-in received.
#[derive(Clone, Debug)]
pub struct Received {
    pub node: String,
    pub request: Request,
    pub received_ns: Nanos,
    pub answered_ns: Option<Nanos>,
}

/// What all the stand-ins of a trial share.
#[derive(Clone)]
pub struct Shared {
    pub script: Script,
    /// In the order of arrival.
    pub received: Arc<Mutex<Vec<Received>>>,
    /// Stands for Ctrl-C.
    pub cancel: CancellationToken,
}

pub struct StandIn {
    /// Of the agent, and of its node.
    pub name: String,
    shared: Shared,
    control: UnboundedSender<FromAgent>,
    records: UnboundedSender<Entry>,
    state: Mutex<State>,
    aborted: CancellationToken,
    vanished: CancellationToken,
}

#[derive(Default)]
struct State {
    session: String,
    /// The sequence number of the last entry that was recorded.
    spooled: u64,
    load_length: Nanos,
    /// The length of each armed fault.
    armed: HashMap<u64, Nanos>,
    /// When each fired fault is to be in force.
    fired: HashMap<u64, Interval>,
}

fn channel<T: Send + 'static>(ended: &CancellationToken) -> (UnboundedSender<T>, Inbound<T>) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let items = futures::stream::poll_fn(move |context| receiver.poll_recv(context));
    let items = items.take_until(ended.clone().cancelled_owned());
    (sender, Box::pin(items.map(Ok)))
}

fn instant(ns: Nanos) -> Interval {
    Interval {
        from_ts: ns,
        to_ts: ns,
    }
}

impl StandIn {
    pub async fn join(registry: &Registry, name: &str, shared: Shared) {
        let vanished = CancellationToken::new();
        let ((control, inbound), (records, entries)) = (channel(&vanished), channel(&vanished));
        let hello = Hello {
            protocol: PROTOCOL,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            instance: name.to_owned(),
            clock: clock::identity(),
            labels: Default::default(),
        };
        control.send(FromAgent::Hello(hello)).unwrap();
        let mut messages = registry.control(name, inbound).await.unwrap();
        let mut acks = registry.record(name, entries).await.unwrap();
        tokio::spawn(async move { while acks.recv().await.is_some() {} });
        let agent = Arc::new(StandIn {
            name: name.to_owned(),
            shared,
            control,
            records,
            state: Mutex::default(),
            aborted: CancellationToken::new(),
            vanished: vanished.clone(),
        });
        tokio::spawn(vanished.run_until_cancelled_owned(async move {
            while let Some(message) = messages.recv().await {
                match message {
                    ToAgent::Welcome { .. } => {}
                    ToAgent::Heartbeat(beat) => {
                        let (sent_ns, agent_ns) = (beat.sent_ns, clock::now());
                        let _ = agent.control.send(FromAgent::Pong { sent_ns, agent_ns });
                    }
                    ToAgent::Call(call) => agent.clone().take(call),
                }
            }
        }));
    }

    pub fn cancel_the_run(&self) {
        self.shared.cancel.cancel();
    }

    /// Sends something on the record stream.
    pub fn record(&self, content: Content) {
        let mut state = lock(&self.state);
        state.spooled += 1;
        let session = state.session.clone();
        let _ = self.records.send(Entry {
            sequence: state.spooled,
            instance: self.name.clone(),
            recorded: Recorded { session, content }.encode().into(),
        });
    }

    /// Calls are carried out side by side, as a real agent's are.
    fn take(self: Arc<Self>, call: Call) {
        let request = call.request().unwrap();
        lock(&self.state).session = call.session;
        let mut received = lock(&self.shared.received);
        let place = received.len();
        received.push(Received {
            node: self.name.clone(),
            request: request.clone(),
            received_ns: clock::now(),
            answered_ns: None,
        });
        drop(received);
        let reaction = (self.shared.script)(&self, &request);
        tokio::spawn(async move {
            let result = match reaction {
                Reaction::Usual => self.usual_answer(request).await,
                Reaction::Slow(delay) => {
                    tokio::time::sleep(delay).await;
                    self.usual_answer(request).await
                }
                Reaction::Answer(answer) => Ok(answer),
                Reaction::Refuse(refusal) => Err(refusal),
                Reaction::Vanish => return self.vanished.cancel(),
            };
            lock(&self.shared.received)[place].answered_ns = Some(clock::now());
            let _ = self.control.send(FromAgent::Reply(Reply {
                id: call.id,
                spooled: lock(&self.state).spooled,
                result,
            }));
        });
    }

    /// What the agent of a healthy node with idle clients would say.
    async fn usual_answer(&self, request: Request) -> Result<Answer, Refusal> {
        Ok(match request {
            Request::Open(_) | Request::Locate => Answer::new(Location {
                addresses: vec![[192, 0, 2, self.name[1..].parse().unwrap()].into()],
                dir: format!("/data/{}", self.name),
                ..Location::default()
            }),
            Request::Await(_) => Answer::new(Readiness {
                reached: Ok(clock::now()),
                running: true,
            }),
            Request::Configure(round) => {
                lock(&self.state).load_length = round.duration.nanos();
                Answer::new(())
            }
            Request::IsLeader => Answer::new(LeaderAnswer {
                asked: instant(clock::now()),
                leader: Some(self.name == LEADER),
                is_outsider: false,
                remark: None,
            }),
            Request::Load { start_ns } => {
                let end_ns = start_ns + lock(&self.state).load_length;
                self.wait_until(end_ns).await;
                Answer::new(Loaded::default())
            }
            Request::Arm { fault, injection } => {
                let length = injection.length.nanos();
                lock(&self.state).armed.insert(fault, length);
                Answer::new(None::<String>)
            }
            Request::Fire { fault, at_ns } => self.fire(fault, at_ns).await?,
            Request::Lift { fault } => self.lift(fault).await,
            Request::ForeignPorts => Answer::new(Vec::<u16>::new()),
            Request::Prepare { .. } => Answer::new(None::<refute_history::CommandOutcome>),
            Request::TryWrites | Request::FinalReads { .. } => Answer::new(Loaded::default()),
            Request::EndRound => Answer::new(Health::default()),
            Request::Abort => {
                self.aborted.cancel();
                Answer::new(())
            }
            Request::Close => Answer::new(Closed {
                residue: Vec::new(),
            }),
            Request::AwaitMatch { .. } => Answer::new(None::<refute_proto::Matched>),
            _ => Answer::new(()),
        })
    }

    /// Ends early if the trial is aborted.
    async fn wait_until(&self, ns: Nanos) {
        let sleep = tokio::time::sleep(clock::until(ns));
        self.aborted.run_until_cancelled(sleep).await;
    }

    async fn fire(&self, fault: u64, at_ns: Nanos) -> Result<Answer, Refusal> {
        let length = lock(&self.state).armed.remove(&fault);
        let length = length.ok_or_else(|| Refusal::failed("the fault is not armed"))?;
        tokio::time::sleep(clock::until(at_ns)).await;
        let from_ts = clock::now();
        let to_ts = from_ts + length;
        let in_force = Interval { from_ts, to_ts };
        lock(&self.state).fired.insert(fault, in_force);
        Ok(Answer::new(()))
    }

    async fn lift(&self, fault: u64) -> Answer {
        lock(&self.state).armed.remove(&fault);
        let Some(in_force) = lock(&self.state).fired.remove(&fault) else {
            return Answer::new(None::<Lifted>);
        };
        self.wait_until(in_force.to_ts).await;
        let mut answer = Answer::new(Some(Lifted {
            applied: instant(in_force.from_ts),
            lifted: instant(clock::now()),
            healed: true,
            lapsed: false,
            error: None,
            notes: Vec::new(),
        }));
        let proof = |&side| Evidence::new(side, "effects", 1.0).needing(Bound::AtLeast(1.0));
        answer.evidence = Side::ALL.iter().map(proof).collect();
        answer
    }
}
