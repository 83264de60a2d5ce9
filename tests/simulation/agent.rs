//! The real link, spool and lease of an agent, around nodes that only count.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_history::{OpType, Operation};
use refute_node_agent::link::{self, Handler, Lease, Reporter, Spool};
use refute_proto::{AgentsClient, Answer, Call, Dial, Refusal, Request, Socket};
use tokio::time::sleep;

use super::ledger::{Ledger, now};
use super::{COORDINATOR, PORT};

/// About a second of operations, so that most outages fill it, and its ring wraps often.
const SPOOL_BYTES: u64 = 600;

const BATCHES: u64 = 12;
const BATCH_OPERATIONS: u64 = 4;
const BATCH_TIME: Duration = Duration::from_millis(200);

/// Long enough for a connection to break while the call is being carried out.
const FAULT_TIME: Duration = Duration::from_millis(300);

struct Network;

#[tonic::async_trait]
impl Dial for Network {
    async fn dial(&self) -> std::io::Result<(Box<dyn Socket>, &str)> {
        let socket = turmoil::net::TcpStream::connect((COORDINATOR, PORT)).await?;
        Ok((Box::new(socket), COORDINATOR))
    }
}

struct Nodes {
    ledger: Ledger,
    spool: Arc<Spool>,
    /// Each with when it was last renewed.
    leases: Mutex<HashMap<String, (Arc<Lease>, Duration)>>,
}

pub async fn run(pki: PathBuf, ledger: Ledger) -> turmoil::Result {
    let spool = Arc::new(Spool::create(&pki, SPOOL_BYTES)?);
    let nodes = Arc::new(Nodes {
        ledger,
        spool: spool.clone(),
        leases: Mutex::default(),
    });
    let coordinator = Arc::new(Network);
    let client = AgentsClient { coordinator, pki };
    match link::maintain(&client, Default::default(), &spool, &nodes).await {}
}

impl Nodes {
    fn open(self: &Arc<Self>, session: &str) {
        let (nodes, session, lease) = (self.clone(), session.to_owned(), Arc::<Lease>::default());
        self.leases
            .lock()
            .unwrap()
            .insert(session.clone(), (lease.clone(), now()));
        self.ledger
            .edit(&session, |trial| trial.opened_at = Some(now()));
        tokio::spawn(async move {
            lease.run_out().await;
            nodes.leases.lock().unwrap().remove(&session);
            nodes
                .ledger
                .edit(&session, |trial| trial.lease_ended_at = Some(now()));
        });
    }

    async fn load(&self, session: &str) {
        let reporter = Reporter {
            watches: Default::default(),
            session: session.to_owned(),
            spool: self.spool.clone(),
        };
        for first in (0..BATCHES).map(|batch| batch * BATCH_OPERATIONS) {
            sleep(BATCH_TIME).await;
            self.ledger
                .edit(session, |trial| trial.made += BATCH_OPERATIONS);
            let numbers = first..first + BATCH_OPERATIONS;
            let ops = numbers.map(|number| Operation::invoked(0, number, OpType::Read, 0));
            reporter.operations(ops.collect()).await;
        }
    }
}

impl Handler for Nodes {
    async fn carry_out(self: Arc<Self>, call: Call) -> Result<Answer, Refusal> {
        let (request, session) = (call.request()?, &call.session);
        self.ledger.edit(session, |trial| {
            *trial.carried_out.entry(format!("{request:?}")).or_default() += 1;
        });
        if let Request::Start = request {
            self.open(session);
        }
        let lease = self.leases.lock().unwrap().get(session).cloned();
        let lapsed = || Refusal::Lost("the lease lapsed".to_owned());
        let ended = &lease.ok_or_else(lapsed)?.0.ended;
        let work = async {
            match request {
                Request::Load { .. } => self.load(session).await,
                Request::Fire { .. } => sleep(FAULT_TIME).await,
                _ => {}
            }
        };
        ended.run_until_cancelled(work).await.ok_or_else(lapsed)?;
        if let Request::Close = request {
            ended.cancel();
        }
        Ok(Answer::new(()))
    }

    fn renew(&self, sessions: &[String]) {
        for session in sessions {
            if let Some((lease, renewed_at)) = self.leases.lock().unwrap().get_mut(session) {
                lease.renew();
                let since = now() - std::mem::replace(renewed_at, now());
                self.ledger.edit(session, |trial| {
                    trial.longest_between_renewals = trial.longest_between_renewals.max(since);
                });
            }
        }
    }

    fn orphan_all(&self) {
        let leases = self.leases.lock().unwrap();
        leases.values().for_each(|(lease, _)| lease.ended.cancel());
    }
}
