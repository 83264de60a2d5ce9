//! A node's clients, through one round of load and final reads.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_history::{Logs, Nanos, Operation, Options};
use refute_nemesis::{Node, Prepared};
use refute_proto::{Health, Loaded, Refusal, RoundSpec, UsedKey};
use refute_workload::{
    Clients, ClientsState, Cues, Endpoint, LoadSpec, LoadSummary, OwnLoad, Render, Sink,
};
use tokio::sync::mpsc;

use super::Session;
use super::probes::NotReady;
use crate::health::HostWatch;
use crate::listeners::foreign_ports;
use crate::{blocking, lock};

/// Batches between the clients and the spool. When they are full, the clients wait.
const BATCHES_IN_MEMORY: usize = 8;

/// It must fit in one message, beside a workload.
const MAX_HANDED_OVER_BYTES: usize = refute_proto::MAX_MESSAGE_BYTES / 2;

#[derive(Default)]
pub struct RoundState {
    load: Mutex<Option<(LoadSpec, Endpoint)>>,
    own: Mutex<OwnLoad>,
    /// What the clients knew on the node's last machine, until they connect.
    resumed: Mutex<Option<ClientsState>>,
    clients: Mutex<Option<Clients>>,
    /// Held while the clients are lent out, so that the next use waits for them.
    loan: tokio::sync::Mutex<()>,
    /// Reaches the clients while they are lent to a load.
    cues: Mutex<Cues>,
    watch: Mutex<Option<HostWatch>>,
    pub(super) is_leader_slow: AtomicBool,
}

impl Session {
    pub(super) fn configure(&self, round: RoundSpec) -> Result<(), Refusal> {
        let (node, workload) = (&self.node, round.workload);
        node.agent
            .config
            .policy
            .allow_workload(&workload, &node.env)?;
        let url = workload.to.as_deref().filter(|to| to.contains("://"));
        let url = url.map(|template| node.url(template, &Options::new()));
        let endpoint = self.endpoint(url.transpose().map_err(Refusal::Client)?)?;
        let spec = LoadSpec {
            model: round.model,
            timeout: workload.timeout().0,
            ops: workload.mix(),
            driver: workload.driver,
            options: workload.options,
            clients: round.clients,
            total_clients: round.total_clients,
            rate: workload.rate.map(|rate| rate.0),
            duration: round.duration.0,
            keys: workload.keys,
            key_prefix: round.key_prefix,
            replay: workload.replay.map(|share| share.fraction()),
            tenants: workload.tenants,
            seed: round.seed,
        };
        *lock(&self.round.own) = OwnLoad {
            operations: workload.operations.into_iter().collect(),
            generator: workload.generator,
            unique_above: round.unique_above.unwrap_or(0),
        };
        let resumed = round.resumed.as_deref().map(serde_json::from_str);
        *lock(&self.round.resumed) = resumed.transpose().map_err(|cause| {
            Refusal::UnmetNeed(format!("cannot take over another agent's clients: {cause}"))
        })?;
        *lock(&self.round.load) = Some((spec, endpoint));
        Ok(())
    }

    pub(super) fn endpoint(&self, url: Option<String>) -> Result<Endpoint, Refusal> {
        let node = &self.node;
        let members = &node.templates().map_err(Refusal::failed)?.nodes;
        let nodes = members
            .iter()
            .filter_map(|member| Some((member.name.clone(), *member.addresses.first()?)));
        let nodes: Vec<_> = nodes.collect();
        let own = nodes.iter().find(|(name, _)| *name == node.name);
        let reporter = self.reporter.clone();
        Ok(Endpoint {
            node: node.name.clone(),
            address: own
                .ok_or_else(|| Refusal::failed("the node has no address"))?
                .1,
            url,
            nodes,
            env: node.env.clone(),
            render: node.clone(),
            processes: node.clients.clone(),
            log: Arc::new(move |line| reporter.log(format!("{}{line}\n", Logs::CLIENT).as_bytes())),
        })
    }

    pub(super) fn configured(&self) -> Result<(LoadSpec, Endpoint), Refusal> {
        lock(&self.round.load)
            .clone()
            .ok_or_else(|| Refusal::failed("the node has no workload"))
    }

    /// Runs a driver's work beside the node, unless the trial is aborted first.
    pub(super) async fn drive<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let ended = self
            .aborted
            .run_until_cancelled(self.inside.run(work))
            .await;
        ended.ok_or_else(|| Refusal::failed("the trial was aborted"))?
    }

    pub(super) async fn initialise(&self) -> Result<(), Refusal> {
        let (spec, endpoint) = self.configured()?;
        let done = self.drive(async move { refute_workload::initialise(&spec, &endpoint).await });
        done.await?
            .map_err(|cause| Refusal::Client(cause.to_string()))
    }

    pub(super) async fn connect(&self) -> Result<(), Refusal> {
        let (spec, endpoint) = self.configured()?;
        let own = lock(&self.round.own).clone();
        let clients = self
            .drive(async move { Clients::connect_own(&spec, &own, &endpoint).await })
            .await?;
        let mut clients = clients.map_err(|cause| Refusal::Client(cause.to_string()))?;
        if let Some(state) = lock(&self.round.resumed).take() {
            clients.resume(state).map_err(Refusal::failed)?;
        }
        let watches = self.watches().clone();
        clients.cues().observe(move |op| watches.saw_operation(op));
        *lock(&self.round.cues) = clients.cues();
        *lock(&self.round.clients) = Some(clients);
        Ok(())
    }

    /// Ends the clients once their open operations have ended, and gives what they knew.
    pub(super) async fn give_up_clients(&self) -> Result<Option<String>, Refusal> {
        self.clients_stop.cancel();
        let _loan = self.round.loan.lock().await;
        let Some(clients) = lock(&self.round.clients).take() else {
            return Ok(None);
        };
        let state = self.inside.run(async move { clients.state() }).await?;
        match serde_json::to_string(&state).map_err(Refusal::failed)? {
            text if text.len() <= MAX_HANDED_OVER_BYTES => Ok(Some(text)),
            _ => Err(Refusal::UnmetNeed(format!(
                "its clients remember over {} MiB, which is too much to take to another machine",
                MAX_HANDED_OVER_BYTES >> 20
            ))),
        }
    }

    pub(super) fn cues(&self) -> Cues {
        lock(&self.round.cues).clone()
    }

    pub(super) async fn foreign_ports(self: Arc<Self>) -> Result<Vec<u16>, Refusal> {
        blocking(move || {
            let members = &self.node.templates().map_err(Refusal::failed)?.nodes;
            let addresses: Vec<_> = members.iter().flat_map(|it| it.addresses.clone()).collect();
            let ready_port = self.ready_address().map(|address| address.port());
            foreign_ports(&*self.node, &addresses, ready_port).map_err(Refusal::failed)
        })
        .await
    }

    /// Whether `to` sends the clients to another group, so that this one may not speak their protocol.
    fn is_beside_workload(&self) -> bool {
        let to = self.opening.workload.as_ref().and_then(|it| it.to.as_ref());
        let (Some(to), Ok(templates)) = (to, self.node.templates()) else {
            return false;
        };
        let mut members = templates.nodes.iter();
        let host = members.find(|it| it.name == *to || it.group.as_ref() == Some(to));
        host.is_some_and(|host| host.group != self.opening.group.name)
    }

    pub(super) async fn driver_settled(&self) -> Result<(), NotReady> {
        let (Ok((spec, endpoint)), false) = (self.configured(), self.is_beside_workload()) else {
            return Ok(());
        };
        let settled =
            self.drive(async move { refute_workload::check_settled(&spec, &endpoint).await });
        Ok(settled.await??)
    }

    pub(super) async fn load(self: Arc<Self>, start_ns: Nanos) -> Result<Loaded, Refusal> {
        let session = self.clone();
        let prepare = |prepared: &Prepared| prepared.before_load().map_err(Refusal::failed);
        blocking(move || session.with_prepared(prepare)).await?;
        *lock(&self.round.watch) = Some(HostWatch::start(self.node.agent.config.state_dir.clone()));
        let stop = self.clients_stop.clone();
        self.record(move |mut clients, sink| async move {
            let summary = clients.run(start_ns, &sink, stop).await;
            (clients, summary)
        })
        .await
    }

    pub(super) async fn try_writes(&self) -> Result<Loaded, Refusal> {
        let stop = self.clients_stop.clone();
        self.record(move |mut clients, sink| async move {
            let summary = clients.try_writes(&sink, stop).await;
            (clients, summary)
        })
        .await
    }

    pub(super) async fn final_reads(
        &self,
        keys: Vec<UsedKey>,
        deadline: Duration,
    ) -> Result<Loaded, Refusal> {
        let mut keys: Vec<refute_workload::UsedKey> =
            serde_json::from_value(keys.into()).map_err(Refusal::failed)?;
        keys.sort();
        keys.dedup();
        let stop = self.clients_stop.clone();
        self.record(move |mut clients, sink| async move {
            let broken = clients.final_reads(&keys, deadline, &sink, stop).await;
            let summary = LoadSummary {
                broken,
                ..LoadSummary::default()
            };
            (clients, summary)
        })
        .await
    }

    /// Lends the clients, if there are any, to `work`, and spools and counts what they do.
    async fn record<F>(&self, work: impl FnOnce(Clients, Sink) -> F) -> Result<Loaded, Refusal>
    where
        F: Future<Output = (Clients, LoadSummary)> + Send + 'static,
    {
        let _loan = self.round.loan.lock().await;
        let Some(clients) = lock(&self.round.clients).take() else {
            return Ok(Loaded::default());
        };
        let (sink, mut batches) = mpsc::channel::<Vec<Operation>>(BATCHES_IN_MEMORY);
        let spooling = async {
            let mut operations = 0;
            while let Some(batch) = batches.recv().await {
                operations += batch.len() as u64;
                self.lease
                    .ended
                    .run_until_cancelled(self.reporter.operations(batch))
                    .await;
            }
            operations
        };
        let (worked, operations) = tokio::join!(self.inside.run(work(clients, sink)), spooling);
        let (clients, summary) = worked?;
        let report = clients.report();
        *lock(&self.round.clients) = Some(clients);
        Ok(Loaded {
            operations,
            keys: (summary.keys.iter().map(|key| serde_json::json!(key))).collect(),
            unsent: summary.unsent,
            broken: summary.broken.map(|cause| cause.to_string()),
            last_write_ns: report.last_write_ns,
            last_answer_ns: report.last_answer_ns,
            crashes: report.crashes,
            route: Some(report.route),
            highest_unique: report.highest_unique,
        })
    }

    pub(super) async fn end_round(&self) -> Result<Health, Refusal> {
        let watches = self.watches().clone();
        blocking(move || {
            watches.clear();
            Ok(())
        })
        .await?;
        let (watch, clients) = (
            lock(&self.round.watch).take(),
            lock(&self.round.clients).take(),
        );
        if let Some(clients) = clients {
            self.inside.run(async { drop(clients) }).await?;
        }
        let Some(watch) = watch else {
            return Ok(Health::default());
        };
        let (health, node) = (watch.finish().await, self.node.clone());
        let programs = blocking(move || {
            Ok(crate::programs::among(
                &node.main_processes(None).unwrap_or_default(),
            ))
        })
        .await?;
        Ok(Health { programs, ..health })
    }
}
