//! The clients of one node, through a trial's phases.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use refute_history::{ClientRoute, Model};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::driver::{OpError, ShardRole};
use crate::generators::{KeyPool, OwnLoad, OwnOperations, final_read, nth_key, usual_mix};
use crate::recorder::{FLUSH_EVERY, Recorder, nanos, now};
use crate::worker::{ClientContext, Worker};
use crate::{ClientError, ClientsState, Cues, Endpoint, LoadSpec, Sink, UsedKey, drivers};

/// A cluster that is ready may still be electing the leaders of what is being created.
const INITIALISE_LIMIT: Duration = Duration::from_secs(30);
const INITIALISE_PAUSE: Duration = Duration::from_millis(100);

/// For what happens outside the load, and so need not keep to the load's timeout.
const SETUP_LIMIT: Duration = Duration::from_secs(5);

/// A node that is silent this long is not acting as the leader.
const LEADER_LIMIT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct LoadSummary {
    pub keys: Vec<UsedKey>,
    /// Operations that the rate called for, and that were never sent.
    pub unsent: u64,
    pub broken: Option<ClientError>,
}

/// What the clients have met with since they connected.
#[derive(Clone, Debug)]
pub struct ClientReport {
    pub last_write_ns: Option<i64>,
    pub last_answer_ns: Option<i64>,
    /// How often a client program has crashed, and the error of the first.
    pub crashes: Option<(u64, String)>,
    pub route: ClientRoute,
    pub highest_unique: u64,
}

/// Dropping it closes the connections and kills the client programs.
pub struct Clients {
    site: Arc<ClientContext>,
    workers: Vec<Worker>,
}

impl Clients {
    /// Starts client programs and opens connections. A server that is merely down is no error.
    pub async fn connect(spec: &LoadSpec, endpoint: &Endpoint) -> Result<Clients, ClientError> {
        Clients::connect_own(spec, &OwnLoad::default(), endpoint).await
    }

    /// Like [`Clients::connect`], for a load that may have operations of its own.
    #[doc(hidden)]
    pub async fn connect_own(
        spec: &LoadSpec,
        own: &OwnLoad,
        endpoint: &Endpoint,
    ) -> Result<Clients, ClientError> {
        if spec.model == Model::Custom && own.operations.is_empty() {
            return Err(ClientError::new("the model `custom` needs `operations`"));
        }
        let site = Arc::new(ClientContext {
            own: Arc::new(OwnOperations::new(spec, own)?),
            ..site(spec, endpoint)?
        });
        let workers = spec.clients.iter().map(|&i| Worker::new(site.clone(), i));
        let mut workers = workers.collect::<Result<Vec<_>, _>>()?;
        if let Some(command) = &own.generator {
            let starting = workers.iter_mut().map(|w| w.start_generator(command));
            let started = futures::future::try_join_all(starting).await;
            started.map_err(|error| site.safe_to_show(&error.to_string()))?;
        }
        let opening = workers.iter_mut().map(|w| w.connect(SETUP_LIMIT));
        for opened in futures::future::join_all(opening).await {
            if let Err(error @ OpError::Broken(_)) = opened {
                return Err(site.safe_to_show(error.message()));
            }
        }
        // A program that has ended before its first request would do so all through the load.
        if let Some(complaint) = site.driver.complaint() {
            return Err(site.safe_to_show(&complaint.to_string()));
        }
        Ok(Clients { site, workers })
    }

    #[doc(hidden)]
    pub fn cues(&self) -> Cues {
        self.site.cues.clone()
    }

    #[doc(hidden)]
    pub fn report(&self) -> ClientReport {
        ClientReport {
            last_write_ns: self.workers.iter().filter_map(|w| w.last_write_ts).max(),
            last_answer_ns: self.workers.iter().filter_map(|w| w.last_answer_ts).max(),
            crashes: self.site.driver.crashes(),
            route: self.site.driver.route(),
            highest_unique: (self.workers.iter().map(|w| w.script.highest_unique()))
                .fold(0, u64::max),
        }
    }

    #[doc(hidden)]
    pub fn state(&self) -> ClientsState {
        ClientsState {
            clients: self.workers.iter().map(Worker::state).collect(),
            generations: self.site.keys.generations(),
            results: self.site.own.remembered(),
        }
    }

    /// Goes on from where these same clients stopped on another machine.
    #[doc(hidden)]
    pub fn resume(&mut self, state: ClientsState) -> Result<(), ClientError> {
        let mut earlier = BTreeMap::from_iter(state.clients);
        for worker in &mut self.workers {
            let own = earlier.remove(&worker.index);
            worker.resume(own.ok_or_else(|| ClientError::new("a client was not handed over"))?);
        }
        self.site.keys.resume(&state.generations);
        self.site.own.resume(state.results)
    }

    /// Runs the load from `start_ns` on the monotonic clock, for its duration or until `stop`,
    /// and then waits for the operations that are still open.
    pub async fn run(
        &mut self,
        start_ns: i64,
        sink: &Sink,
        stop: CancellationToken,
    ) -> LoadSummary {
        let load = |mut worker: Worker, recorder: Recorder, stop: CancellationToken| async move {
            worker.load(start_ns, &recorder, &stop).await;
            worker
        };
        let mut broken = self.drive(sink, &stop, load).await;
        if broken.is_none() && !stop.is_cancelled() {
            let complaint = self.site.driver.complaint();
            let complaint = complaint.or_else(|| self.site.own.complaint());
            broken = complaint.map(|error| self.site.safe_to_show(&error.to_string()));
        }
        LoadSummary {
            keys: self.used_keys(),
            unsent: self.workers.iter().map(|worker| worker.unsent).sum(),
            broken,
        }
    }

    /// Has each client send one more write, to show whether the system takes writes again.
    #[doc(hidden)]
    pub async fn try_writes(&mut self, sink: &Sink, stop: CancellationToken) -> LoadSummary {
        let write = |mut worker: Worker, recorder: Recorder, stop: CancellationToken| async move {
            worker.try_write(&recorder, &stop).await;
            worker
        };
        LoadSummary {
            broken: self.drive(sink, &stop, write).await,
            keys: self.used_keys(),
            unsent: 0,
        }
    }

    fn used_keys(&self) -> Vec<UsedKey> {
        let keys = self.workers.iter().flat_map(|w| w.script.used_keys());
        BTreeSet::from_iter(keys).into_iter().collect()
    }

    /// Reads every key, for every tenant, until each read succeeds or none has for `deadline`.
    pub async fn final_reads(
        &mut self,
        keys: &[UsedKey],
        deadline: Duration,
        sink: &Sink,
        stop: CancellationToken,
    ) -> Option<ClientError> {
        let spec = &self.site.spec;
        let mut reads = Vec::new();
        for tenant in spec.each_tenant() {
            let of_key = |key| final_read(spec.model, key, tenant);
            reads.extend(keys.iter().filter_map(of_key));
            if let Some(worker) = self.workers.first_mut() {
                reads.extend(worker.script.own_final_reads(&self.site.own, tenant));
            }
        }
        reads.retain(|read| self.site.driver.offers(read.op_type));
        let reads = Arc::new(Mutex::new(reads.into_iter()));
        let from_now = move || now().saturating_add(nanos(deadline));
        let end = Arc::new(AtomicI64::new(from_now()));
        let read = |mut worker: Worker, recorder: Recorder, stop: CancellationToken| {
            let (reads, end) = (reads.clone(), end.clone());
            let next = move || reads.lock().unwrap_or_else(PoisonError::into_inner).next();
            async move {
                while let Some(request) = next() {
                    if worker
                        .insist(request, end.load(Relaxed), &recorder, &stop)
                        .await
                    {
                        end.store(from_now(), Relaxed);
                    }
                }
                worker
            }
        };
        self.drive(sink, &stop, read).await
    }

    /// Runs one task for each client, and sends on what they record.
    async fn drive<F: Future<Output = Worker> + Send + 'static>(
        &mut self,
        sink: &Sink,
        stop: &CancellationToken,
        task: impl Fn(Worker, Recorder, CancellationToken) -> F,
    ) -> Option<ClientError> {
        let (recorder, stop) = (Recorder::new(sink), stop.child_token());
        let start = |worker| task(worker, recorder.clone(), stop.clone());
        let mut tasks: JoinSet<Worker> = self.workers.drain(..).map(start).collect();
        let mut ticks = tokio::time::interval(FLUSH_EVERY);
        let mut broken = None;
        loop {
            tokio::select! {
                ended = tasks.join_next() => match ended {
                    Some(Ok(mut worker)) => {
                        broken = broken.or(worker.broken.take());
                        self.workers.push(worker);
                    }
                    Some(Err(error)) => {
                        broken = Some(self.site.safe_to_show(&format!("a client crashed: {error}")));
                        stop.cancel();
                    }
                    None => break,
                },
                _ = ticks.tick() => recorder.flush().await,
            }
            if recorder.is_closed() {
                broken = Some(ClientError::new("nothing takes the recorded operations"));
                stop.cancel();
            }
        }
        recorder.flush().await;
        broken
    }
}

fn site(spec: &LoadSpec, endpoint: &Endpoint) -> Result<ClientContext, ClientError> {
    let driver = drivers::build(spec, endpoint);
    let driver = driver.map_err(|error| ClientError::new(endpoint.redact(&error.to_string())))?;
    let mut spec = spec.clone();
    if spec.ops.is_empty() {
        spec.ops = usual_mix(spec.model).to_vec();
        spec.ops.retain(|(op_type, _)| driver.offers(*op_type));
    }
    Ok(ClientContext {
        keys: KeyPool::new(&spec),
        own: Arc::default(),
        spec,
        endpoint: endpoint.clone(),
        driver,
        node: endpoint.node.as_str().into(),
        cues: Cues::default(),
    })
}

async fn within<T>(
    limit: Duration,
    asking: impl Future<Output = Result<T, OpError>>,
) -> Result<T, OpError> {
    let answer = timeout(limit, asking).await;
    answer.unwrap_or_else(|_| Err(OpError::unknown(format!("no answer within {limit:?}"))))
}

/// Why a question to a node has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProbeError {
    /// The driver could not be set up, so nothing was asked.
    #[error(transparent)]
    Client(#[from] ClientError),
    /// What came instead of the wanted answer, without secrets.
    #[error("{0}")]
    Unanswered(String),
}

/// Asks the node whether it is the leader.
pub async fn ask_if_leader(spec: &LoadSpec, endpoint: &Endpoint) -> Result<bool, ProbeError> {
    Ok(ask_for_role(spec, endpoint, Some(0)).await? == ShardRole::Leader)
}

/// Asks the node what it is to the shard of the load's [`nth_key`] or, without a number, to any.
#[doc(hidden)]
pub async fn ask_for_role(
    spec: &LoadSpec,
    endpoint: &Endpoint,
    key: Option<u64>,
) -> Result<ShardRole, ProbeError> {
    let driver = site(spec, endpoint)?.driver;
    let asking = async {
        match key {
            Some(number) => driver.role_for(&nth_key(spec, number).1).await,
            None => driver.leads_any_shard().await.map(ShardRole::leader_if),
        }
    };
    let answer = within(LEADER_LIMIT, asking).await;
    answer.map_err(|error| ProbeError::Unanswered(endpoint.redact(error.message())))
}

/// One probe of what the driver adds to readiness.
pub async fn check_settled(spec: &LoadSpec, endpoint: &Endpoint) -> Result<(), ProbeError> {
    // Waiting cures no wrong option or password. The clients meet it next, and blame the harness.
    let Ok(site) = site(spec, endpoint) else {
        return Ok(());
    };
    match within(SETUP_LIMIT, site.driver.settled()).await {
        Ok(()) | Err(OpError::Broken(_)) => Ok(()),
        Err(error) => Err(ProbeError::Unanswered(endpoint.redact(error.message()))),
    }
}

/// Creates the tables, streams or accounts that the load needs. It runs on one node.
pub async fn initialise(spec: &LoadSpec, endpoint: &Endpoint) -> Result<(), ClientError> {
    let site = site(spec, endpoint)?;
    let end = Instant::now() + INITIALISE_LIMIT;
    loop {
        match within(SETUP_LIMIT, site.driver.clone().initialise()).await {
            Ok(()) => return Ok(()),
            Err(error) if matches!(error, OpError::Broken(_)) || Instant::now() >= end => {
                let cause = error.message();
                return Err(site.safe_to_show(&format!("cannot prepare the workload: {cause}")));
            }
            Err(_) => tokio::time::sleep(INITIALISE_PAUSE).await,
        }
    }
}
