//! Waits until a node is ready, or settled.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use refute_history::Options;
use refute_proto::{Condition, Readiness, Refusal, clock};
use refute_workload::Render;
use tokio::time::sleep;

use super::Session;
use super::probes::PROBE_TIMEOUT;
use crate::blocking;
use crate::node::Status;

/// Probes start quickly and slow down, so that a fast node is seen at once and a slow one is spared.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// With no `ready`, a node must stay up this long, which catches a command that fails at once.
const UNPROBED_TIME: Duration = Duration::from_millis(200);

impl Session {
    pub(super) async fn await_condition(&self, condition: Condition) -> Result<Readiness, Refusal> {
        let group = &self.opening.group;
        let limit = match condition {
            Condition::Ready => group.ready_timeout(),
            Condition::DriverSettled | Condition::Settled => group.settle_timeout(),
        };
        let is_unprobed = group.ready.is_none()
            && condition != Condition::DriverSettled
            && !self.node.instance.is_attached();
        let mut restarts = self.status().await?.late_restarts;
        if is_unprobed {
            sleep(UNPROBED_TIME).await;
        }
        let (mut began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let left = limit.0.saturating_sub(began.elapsed()).max(PROBE_TIMEOUT);
            let probed = self
                .probe(condition, left)
                .await
                .map_err(|cause| cause.to_string());
            let status = self.status().await?;
            // The probe saw a run that is over, or soon will be. The next one gets the whole limit.
            let restarted = std::mem::replace(&mut restarts, status.late_restarts) != restarts;
            if (restarted || status.is_shutting_down) && !self.aborted.is_cancelled() {
                sleep(match is_unprobed {
                    true => UNPROBED_TIME,
                    false => LONGEST_PAUSE,
                })
                .await;
                began = Instant::now();
                continue;
            }
            let (running, down) = (status.down.is_none(), status.down);
            // A kubelet's back-off is no fault of the system's, so it does not use up the limit.
            if self.node.instance.is_held_back() {
                began = Instant::now();
            }
            let reached = match (down, probed) {
                (None, Ok(())) => Ok(clock::now()),
                // Nothing will start it again, so there is nothing to wait for.
                (Some(down), _) if !self.node.instance.is_attached() => Err(down),
                (Some(down), _)
                    if began.elapsed() >= limit.0 && self.node.instance.is_never_tried() =>
                {
                    let cause = format!("its cluster did not run it again after a fault: {down}");
                    return Err(Refusal::UnmetNeed(cause));
                }
                (Some(cause), _) | (None, Err(cause)) if began.elapsed() >= limit.0 => {
                    Err(format!("after {limit}, {cause}"))
                }
                _ if self.aborted.is_cancelled() => {
                    return Err(Refusal::failed("the trial was aborted"));
                }
                _ => {
                    sleep(pause).await;
                    pause = LONGEST_PAUSE.min(pause.mul_f64(1.3));
                    continue;
                }
            };
            return Ok(Readiness { reached, running });
        }
    }

    async fn status(&self) -> Result<Status, Refusal> {
        let node = self.node.clone();
        blocking(move || Ok(node.restart_if_owed())).await
    }

    /// Where on the node `ready` connects to, if it does.
    pub(super) fn ready_address(&self) -> Option<SocketAddr> {
        let (ready, own) = (self.opening.group.ready.as_ref()?, self.node.own_address()?);
        let url = ready.http.as_ref();
        let url = url.and_then(|template| self.node.url(template, &Options::new()).ok());
        let in_url = url.and_then(|url| {
            let uri: http::Uri = url.parse().ok()?;
            let host: IpAddr = match uri.host()?.trim_matches(['[', ']']) {
                "localhost" => Ipv4Addr::LOCALHOST.into(),
                address => address.parse().ok()?,
            };
            let is_here = host == own || host.is_loopback();
            is_here.then(|| SocketAddr::new(host, uri.port_u16().unwrap_or(80)))
        });
        ready.tcp.map(|port| SocketAddr::new(own, port)).or(in_url)
    }

    /// Another service on the node's port would pass for the node, and be blamed. Blocks.
    pub(super) fn require_free_port(&self) -> Result<(), Refusal> {
        let answers =
            |at: &SocketAddr| std::net::TcpStream::connect_timeout(at, PROBE_TIMEOUT).is_ok();
        match self.ready_address().filter(answers) {
            Some(taken) => Err(Refusal::UnmetNeed(format!(
                "something already listens on {taken}; stop it, or give the node another port"
            ))),
            None => Ok(()),
        }
    }
}
