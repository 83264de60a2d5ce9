//! One client: it sends one request at a time, and writes down what came of each.

use std::sync::Arc;
use std::time::Duration;

use refute_history::{Nanos, OpType, Operation, Outcome, RequestTags};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::cues::{Caution, Cues};
use crate::driver::{Answer, Connection, Driver, OpError, Request};
use crate::drivers::GeneratorProgram;
use crate::generators::{KeyPool, OwnOperations, Script, final_op_type};
use crate::handover::ClientState;
use crate::recorder::{Recorder, nanos, now, sleep_until};
use crate::schedule::Schedule;
use crate::spec::Stripe;
use crate::wire::values::storable;
use crate::{ClientError, Endpoint, LoadSpec};

/// A client that keeps missing waits this much longer each time, so that it does not spin.
const BACKOFF_STEP: Duration = Duration::from_millis(5);

/// Short, because the wait adds to the time that the system seems to need to recover.
const LONGEST_BACKOFF: Duration = Duration::from_millis(40);

const FINAL_RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A final read may fetch a whole set or log, which the load's timeout was not chosen for.
const SHORTEST_FINAL_TIMEOUT: Duration = Duration::from_secs(5);

/// A transaction may have to read each of its keys first.
const MAX_READS_BEFORE_A_WRITE: usize = 4;

/// An error is stored with each operation, and a server may send a whole page.
const LONGEST_ERROR_BYTES: usize = 300;

/// What the clients of a node share.
pub(crate) struct ClientContext {
    pub spec: LoadSpec,
    pub endpoint: Endpoint,
    pub driver: Arc<dyn Driver>,
    pub node: Arc<str>,
    pub cues: Cues,
    pub keys: KeyPool,
    pub own: Arc<OwnOperations>,
}

impl ClientContext {
    /// A driver that cannot read has no use for it.
    fn caution(&self) -> Option<Caution> {
        let caution = self.cues.caution(now())?;
        let read = final_op_type(self.spec.model)?;
        self.driver.offers(read).then_some(caution)
    }

    pub fn safe_to_show(&self, message: &str) -> ClientError {
        ClientError::new(self.endpoint.redact(message))
    }
}

pub(crate) struct Worker {
    site: Arc<ClientContext>,
    pub index: u32,
    pub script: Script,
    generator: Option<GeneratorProgram>,
    connection: Option<Box<dyn Connection>>,
    op_ids: Stripe,
    process_ids: Stripe,
    process_id: u64,
    pub unsent: u64,
    /// When its last acknowledged write was sent.
    pub last_write_ts: Option<Nanos>,
    /// When the last request that got an answer, of either kind, was sent.
    pub last_answer_ts: Option<Nanos>,
    pub broken: Option<ClientError>,
}

impl Worker {
    pub fn new(site: Arc<ClientContext>, index: u32) -> Result<Worker, ClientError> {
        let mut process_ids = Stripe::new(&site.spec, index);
        Ok(Worker {
            index,
            script: Script::new(&site.spec, index, site.keys.clone(), &site.own)?,
            generator: None,
            connection: None,
            op_ids: Stripe::new(&site.spec, index),
            process_id: process_ids.draw(),
            process_ids,
            unsent: 0,
            last_write_ts: None,
            last_answer_ts: None,
            broken: None,
            site,
        })
    }

    pub fn state(&self) -> (u32, ClientState) {
        let state = ClientState {
            process_id: self.process_id,
            process_ids: self.process_ids,
            op_ids: self.op_ids,
            script: self.script.state(),
        };
        (self.index, state)
    }

    pub fn resume(&mut self, state: ClientState) {
        (self.process_id, self.process_ids) = (state.process_id, state.process_ids);
        self.op_ids = state.op_ids;
        self.script.resume(state.script);
    }

    pub async fn start_generator(&mut self, command: &str) -> Result<(), ClientError> {
        let (spec, endpoint) = (&self.site.spec, &self.site.endpoint);
        self.generator = Some(GeneratorProgram::start(command, self.index, spec, endpoint).await?);
        Ok(())
    }

    /// Has a team's own generator choose the next operation. False if it has failed.
    async fn consult_generator(&mut self) -> bool {
        let Some(generator) = self
            .generator
            .as_mut()
            .filter(|_| self.script.supplied.is_none())
        else {
            return true;
        };
        match generator.next(self.script.unique()).await {
            Ok(request) => self.script.supplied = Some(request),
            Err(error) => self.broken = Some(self.site.safe_to_show(&error.to_string())),
        }
        self.script.supplied.is_some()
    }

    fn observe(&mut self, operation: &Operation) -> Option<Duration> {
        if let Some(generator) = &mut self.generator {
            generator.observe(operation);
        }
        self.script.observe(operation)
    }

    fn is_connected(&mut self) -> bool {
        self.connection.take_if(|line| !line.is_usable());
        self.connection.is_some()
    }

    pub async fn connect(&mut self, limit: Duration) -> Result<(), OpError> {
        if self.is_connected() {
            return Ok(());
        }
        let driver = self.site.driver.clone();
        // A driver that starts programs keeps to a limit of its own.
        let limit = limit.saturating_add(driver.startup().unwrap_or_default());
        let opened = timeout(limit, driver.open(self.index)).await;
        let opened = opened.unwrap_or_else(|_| Err(OpError::fail("timed out while connecting")));
        self.connection = Some(opened.map_err(OpError::before_any_effect)?);
        Ok(())
    }

    pub async fn load(&mut self, start: Nanos, recorder: &Recorder, stop: &CancellationToken) {
        let limit = self.site.spec.timeout;
        let mut schedule = Schedule::new(&self.site.spec, self.index, start);
        let (mut rest_until, mut misses) = (start, 0);
        loop {
            if !self.consult_generator().await {
                stop.cancel();
            }
            let wake = schedule.due().unwrap_or(start).max(rest_until);
            let mut time = now();
            if wake > time {
                let sleep = sleep_until(wake.min(schedule.end));
                stop.run_until_cancelled(sleep).await;
                time = now();
            }
            if stop.is_cancelled() || self.site.cues.is_cut_at(time) {
                break;
            }
            if time >= schedule.end {
                schedule.end = schedule.end.max(self.site.cues.end());
                if time >= schedule.end {
                    break;
                }
                continue;
            }
            let mut opened = Ok(());
            if !self.is_connected() {
                tokio::select! {
                    result = self.connect(limit) => opened = result,
                    () = sleep_until(schedule.end) => continue,
                    () = stop.cancelled() => break,
                }
                if opened.is_ok() && self.site.driver.startup().is_some() {
                    self.unsent += schedule.skip_to(now());
                    time = now();
                    if schedule.due().is_some_and(|due| due > time) {
                        continue;
                    }
                }
            }
            let request = self.script.next(self.site.caution());
            let mut operation = self.perform(request, opened, time, limit).await;
            if let Some(due) = schedule.due() {
                operation.send_lag = (operation.invoke_ts - due).max(0);
            }
            self.site.cues.show(&operation);
            schedule.advance();
            let served = operation.is_ok() || operation.is_mismatch();
            misses = if served { 0 } else { misses + 1 };
            rest_until = operation.complete_ts + backoff(misses, schedule.apart());
            if let Some(stall) = self.observe(&operation) {
                // The plan asked for this stall, so it is neither lag nor a shortfall.
                rest_until = rest_until.saturating_add(nanos(stall));
                schedule.skip_to(rest_until);
            }
            recorder.record(operation).await;
            if self.broken.is_some() {
                stop.cancel();
            }
            // A driver that never waits must not starve the other clients.
            tokio::task::coop::consume_budget().await;
        }
        self.unsent += schedule.skip_to(now());
    }

    /// Sends one write outside the load, after any reads that must go before it.
    pub async fn try_write(&mut self, recorder: &Recorder, stop: &CancellationToken) {
        let limit = self.site.spec.timeout;
        for _ in 0..=MAX_READS_BEFORE_A_WRITE {
            if !self.consult_generator().await {
                return;
            }
            let began = now();
            let Some(opened) = stop.run_until_cancelled(self.connect(limit)).await else {
                return;
            };
            let request = match self.generator {
                Some(_) => Some(self.script.next(None)),
                None => self.script.next_write(self.site.caution()),
            };
            let Some(request) = request else { return };
            let operation = self.perform(request, opened, began, limit).await;
            self.observe(&operation);
            let is_done = operation.is_write() || !operation.is_ok();
            recorder.record(operation).await;
            if is_done {
                return;
            }
        }
    }

    /// Repeats a final read, as a new operation each time, until it succeeds or must stop. Says
    /// whether it succeeded.
    pub async fn insist(
        &mut self,
        mut request: Request,
        end: Nanos,
        recorder: &Recorder,
        stop: &CancellationToken,
    ) -> bool {
        request.is_final = true;
        // It may be another tenant's read, and it belongs to no session of the load.
        self.process_id = self.process_ids.draw();
        let usual = self.site.spec.timeout;
        // What a drain has taken is lost if it is given up on, so it gets all the time there is.
        let mut timeout = match request.op_type {
            OpType::Drain => Duration::MAX,
            _ => SHORTEST_FINAL_TIMEOUT,
        };
        while now() < end && !stop.is_cancelled() {
            let began = now();
            let opened = tokio::select! {
                result = self.connect(usual.max(SHORTEST_FINAL_TIMEOUT)) => result,
                () = sleep_until(end) => Err(OpError::fail("timed out while connecting")),
                () = stop.cancelled() => return false,
            };
            let left = Duration::from_nanos((end - now()).max(0).unsigned_abs());
            let limit = usual.max(timeout.min(left));
            let mut operation = self.perform(request.clone(), opened, began, limit).await;
            operation.is_final = true;
            let done = operation.is_ok();
            if operation.complete_ts - operation.invoke_ts >= nanos(limit) {
                timeout = timeout.saturating_mul(2);
            }
            recorder.record(operation).await;
            if self.broken.is_some() {
                stop.cancel();
            }
            if done {
                return true;
            }
            let pause = tokio::time::sleep(FINAL_RETRY_PAUSE);
            stop.run_until_cancelled(pause).await;
        }
        false
    }

    /// `began` is when the client started to connect, which is the invocation if that failed.
    async fn perform(
        &mut self,
        mut request: Request,
        opened: Result<(), OpError>,
        began: Nanos,
        limit: Duration,
    ) -> Operation {
        request.op_id = self.op_ids.draw();
        let was_open = opened.is_ok();
        let (invoke_ts, answer) = match (opened, &mut self.connection) {
            (Ok(()), Some(line)) => (now(), ask(line.as_mut(), &request, limit).await),
            (Ok(()), None) => (began, Err(OpError::fail("not connected"))),
            (Err(error), _) => (began, Err(error)),
        };
        let mut operation =
            Operation::invoked(request.op_id, self.process_id, request.op_type, invoke_ts);
        operation.complete_ts = now();
        operation.node_seen = Some(self.site.node.clone());
        (operation.key, operation.input) = (request.key, request.input);
        if request.idempotency_key.is_some() || request.tenant.is_some() {
            operation.tags = Some(Box::new(RequestTags {
                idempotency_key: request.idempotency_key,
                tenant: request.tenant,
            }));
        }
        match answer {
            Ok(mut output) => {
                if operation.op_type.own_kind().is_some() {
                    output = storable(output);
                }
                (operation.outcome, operation.output) = (Outcome::Ok, output);
                if operation.is_write() {
                    self.last_write_ts = Some(invoke_ts);
                }
            }
            Err(error) => {
                let was_sent = was_open && self.connection.as_ref().is_some_and(|it| it.has_sent());
                self.note_error(&mut operation, &error);
                operation.never_sent = !was_sent && operation.outcome == Outcome::Fail;
            }
        }
        if operation.was_answered() {
            self.last_answer_ts = Some(invoke_ts);
        }
        operation
    }

    fn note_error(&mut self, operation: &mut Operation, error: &OpError) {
        operation.error = Some(match error.message() {
            // Checkers read these, so no secret that happens to be part of one may change it.
            fixed @ (Operation::MISMATCH | Operation::NOT_THE_HOLDER) => fixed.into(),
            message => {
                let error = self.site.endpoint.redact(message);
                error[..error.floor_char_boundary(LONGEST_ERROR_BYTES)].into()
            }
        });
        if let OpError::Fail(_) | OpError::Reconnect(_) = error {
            operation.outcome = Outcome::Fail;
        } else {
            self.process_id = self.process_ids.draw();
        }
        self.connection.take_if(|line| match error {
            OpError::Fail(_) => false,
            OpError::Unknown(_) => !line.survives_unknown(),
            OpError::Reconnect(_) | OpError::Broken(_) => true,
        });
        if let OpError::Broken(_) = error {
            self.broken = Some(self.site.safe_to_show(error.message()));
        }
    }
}

async fn ask(line: &mut dyn Connection, request: &Request, limit: Duration) -> Answer {
    match timeout(limit, line.invoke(request)).await {
        Ok(answer) => answer,
        Err(_) if line.is_harmless() => Err(OpError::Reconnect("timeout before any write".into())),
        Err(_) => Err(OpError::unknown("timeout")),
    }
}

/// With a rate, the wait stays under the client's own interval, so that it causes no lag.
fn backoff(misses: u32, apart: Option<Nanos>) -> Nanos {
    let wait = BACKOFF_STEP.saturating_mul(misses.saturating_sub(1));
    nanos(wait.min(LONGEST_BACKOFF)).min(apart.map_or(Nanos::MAX, |apart| apart / 4))
}
