//! Runs a load as an agent would.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use refute_history::{Model, Operation, Options, Value};
use refute_workload::{ClientError, Clients, Endpoint, LoadSpec, LoadSummary, Render, UsedKey};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// Long enough for any step on a machine that is very busy.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Fills in `{{ op.key }}` and the like. The real templates belong to the plan.
struct Templates;

impl Render for Templates {
    fn command(&self, template: &str, extra: &Options) -> Result<String, String> {
        self.text(template, extra)
    }

    fn url(&self, template: &str, extra: &Options) -> Result<String, String> {
        self.text(template, extra)
    }

    fn text(&self, template: &str, extra: &Options) -> Result<String, String> {
        let Some((before, rest)) = template.split_once("{{ ") else {
            return Ok(template.to_owned());
        };
        let (name, after) = rest.split_once(" }}").ok_or("no closing braces")?;
        let (object, field) = name.split_once('.').ok_or("no field")?;
        let value: Value = serde_json::from_value(extra[object][field].clone()).unwrap();
        Ok(format!(
            "{before}{}{}",
            value.to_plain(),
            self.text(after, extra)?
        ))
    }
}

pub fn now() -> i64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now().unwrap();
    Duration::from(time).as_nanos() as i64
}

pub struct Load {
    pub spec: LoadSpec,
    pub endpoint: Endpoint,
    pub log: Arc<Mutex<Vec<String>>>,
    /// The load is stopped once so many operations are in, which no slow machine upsets.
    pub enough: usize,
}

pub struct Recorded {
    pub ops: Vec<Operation>,
    pub summary: LoadSummary,
    pub start_ns: i64,
}

impl Load {
    /// One client, until it has made some forty operations.
    pub fn new(driver: &str, model: Model, options: serde_json::Value) -> Load {
        let log = Arc::new(Mutex::new(Vec::new()));
        let lines = log.clone();
        Load {
            spec: LoadSpec {
                model,
                driver: driver.into(),
                options: serde_json::from_value(options).unwrap(),
                clients: vec![0],
                total_clients: 1,
                rate: None,
                timeout: TIMEOUT,
                duration: TIMEOUT,
                keys: None,
                key_prefix: format!("t-{model}"),
                ops: Vec::new(),
                replay: None,
                tenants: Vec::new(),
                seed: 1,
            },
            endpoint: Endpoint {
                node: "n1".into(),
                address: Ipv4Addr::LOCALHOST.into(),
                url: None,
                nodes: vec![("n1".into(), Ipv4Addr::LOCALHOST.into())],
                env: Default::default(),
                render: Arc::new(Templates),
                processes: Default::default(),
                log: Arc::new(move |line| lines.lock().unwrap().push(line.to_owned())),
            },
            log,
            enough: 40,
        }
    }

    pub fn with_clients(mut self, count: u32) -> Load {
        (self.spec.clients, self.spec.total_clients) = ((0..count).collect(), count);
        self
    }

    pub fn set(&mut self, variable: &str, value: &str) {
        self.endpoint.env.insert(variable.into(), value.into());
    }

    pub async fn settle(&self) {
        let deadline = Instant::now() + TIMEOUT;
        while let Err(error) = refute_workload::check_settled(&self.spec, &self.endpoint).await {
            assert!(Instant::now() < deadline, "never settled: {error}");
            sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn prepare(&self) -> Result<(), ClientError> {
        self.settle().await;
        refute_workload::initialise(&self.spec, &self.endpoint).await
    }

    /// The load alone.
    pub async fn run(&self) -> Result<Recorded, ClientError> {
        let mut clients = Clients::connect(&self.spec, &self.endpoint).await?;
        Ok(self.run_on(&mut clients).await)
    }

    /// Every phase, of which none may go wrong.
    pub async fn trial(&self) -> Recorded {
        self.prepare().await.unwrap();
        let mut clients = Clients::connect(&self.spec, &self.endpoint).await.unwrap();
        let mut recorded = self.run_on(&mut clients).await;
        assert_eq!(recorded.summary.broken, None);
        let reads = final_reads(clients, &recorded.summary.keys).await;
        recorded.ops.extend(reads);
        recorded
    }

    /// The final reads alone, by new clients.
    pub async fn final_reads(&self, keys: &[UsedKey]) -> Vec<Operation> {
        let clients = Clients::connect(&self.spec, &self.endpoint).await;
        final_reads(clients.unwrap(), keys).await
    }

    /// Why the load could not be made.
    pub async fn complaint(&self) -> String {
        let broken = async {
            self.prepare().await?;
            self.run().await?.summary.broken.map_or(Ok(()), Err)
        };
        broken.await.expect_err("nothing was wrong").to_string()
    }

    pub async fn run_on(&self, clients: &mut Clients) -> Recorded {
        let (sink, batches) = mpsc::channel(1);
        let (start_ns, stop) = (now(), CancellationToken::new());
        let stopped = stop.clone();
        let running = async move { clients.run(start_ns, &sink, stopped).await };
        let gathering = gather(batches, |count| {
            if count >= self.enough {
                stop.cancel();
            }
        });
        let (summary, ops) = tokio::join!(running, gathering);
        Recorded {
            ops,
            summary,
            start_ns,
        }
    }
}

pub async fn final_reads(mut clients: Clients, keys: &[UsedKey]) -> Vec<Operation> {
    let ((sink, batches), stop) = (mpsc::channel(1), CancellationToken::new());
    let reading = async move { clients.final_reads(keys, TIMEOUT, &sink, stop).await };
    let (broken, reads) = tokio::join!(reading, gather(batches, |_| {}));
    assert_eq!(broken, None);
    reads
}

async fn gather(
    mut batches: mpsc::Receiver<Vec<Operation>>,
    tell: impl Fn(usize),
) -> Vec<Operation> {
    let mut ops = Vec::new();
    while let Some(batch) = batches.recv().await {
        ops.extend(batch);
        tell(ops.len());
    }
    ops
}
