//! What Docker, a kubelet, systemd and a pid file each have to say about a node.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use futures::stream::BoxStream;
use jiff::Timestamp;
use nix::sys::signal::Signal;
use refute_nemesis::{ClusterIp, PodRef, Process, Starter};
use refute_proto::Replacement;
use tokio::runtime::Handle;

use super::error::{AttachError, NoAnswer};

/// A daemon that takes longer over one question is taken to be stuck.
const CALL_LIMIT: Duration = Duration::from_secs(15);

/// Methods may block.
pub trait Runtime: Send + Sync {
    /// Who else starts the node, as the subject of a sentence.
    fn manager(&self) -> &'static str;

    /// How often to [`look`](Runtime::look) while the node is down.
    fn pace(&self) -> Duration;

    fn look(&self) -> Result<Status, AttachError>;

    /// How a run ended, as a shell would say it: a signal is 128 and its number.
    fn exit_code(&self, run: &Run) -> Option<i32>;

    /// The ids and exit codes of the runs that the last look knew to have ended, the oldest first.
    /// A runtime that forgets a run when the next one starts gives [`Down::ended`] instead.
    fn ended_runs(&self) -> Vec<(String, i32)> {
        Vec::new()
    }

    /// The end of what one of those wrote, where [`logs`](Runtime::logs) does not give it.
    fn missed_log(&self, _id: &str) -> Option<String> {
        None
    }

    /// How long the manager may put off starting a node that has exited, by a rule of its own.
    fn longest_backoff(&self) -> Duration {
        Duration::ZERO
    }

    /// Says whether this very call started the node.
    fn start(&self) -> Result<bool, AttachError> {
        Ok(false)
    }

    /// How to start it without this agent.
    fn starter(&self) -> Option<Starter> {
        None
    }

    fn pod(&self) -> Option<PodRef> {
        None
    }

    /// The pods on other machines that may be the node, as of the last look.
    fn replacements(&self) -> Vec<Replacement> {
        Vec::new()
    }

    fn cluster_ips(&self) -> Result<Vec<ClusterIp>, AttachError> {
        Ok(Vec::new())
    }

    /// Follows the log, whose every line begins with its time and a space. Without `since`, it
    /// begins [`BACKLOG_LINES`] back.
    fn logs(&self, _since: Option<Timestamp>) -> Option<Log> {
        None
    }
}

pub type Log = BoxStream<'static, io::Result<Vec<u8>>>;

/// Enough to show how a node started, and little of one that has run for months.
pub const BACKLOG_LINES: i64 = 200;

pub enum Status {
    Running(Run),
    Down(Down),
}

/// One life of a node's main process.
pub struct Run {
    /// Differs from that of every other run of the node.
    pub id: String,
    pub main: Process,
    /// Where the runtime does not say, they are read from the node's network.
    pub addresses: Vec<IpAddr>,
    /// The cgroup whose processes all belong to the node, whoever their parent is.
    pub cgroup: Option<String>,
    pub is_on_host_network: bool,
    /// Why nothing could start the node again, if so.
    pub lost_by_exit: Option<&'static str>,
    /// What its manager would stop it with, where the node has chosen that.
    pub stop_signal: Option<Signal>,
}

impl Run {
    pub fn of(id: String, main: Process) -> Run {
        Run {
            id,
            main,
            addresses: Vec::new(),
            cgroup: None,
            is_on_host_network: false,
            lost_by_exit: None,
            stop_signal: None,
        }
    }
}

pub struct Down {
    pub why: String,
    /// Something is at work on starting it.
    pub is_coming: bool,
    /// The id and the exit code of its last run.
    pub ended: Option<(String, i32)>,
}

impl Status {
    pub fn gone(why: impl Into<String>) -> Status {
        Status::Down(Down {
            why: why.into(),
            is_coming: false,
            ended: None,
        })
    }
}

/// Lets a blocking thread make calls on the agent's runtime.
#[derive(Clone)]
pub struct Caller(Handle);

impl Caller {
    pub fn here() -> Caller {
        Caller(Handle::current())
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.0.block_on(work)
    }

    pub fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.wait(async { tokio::time::timeout(limit, work).await.ok() })
    }

    pub fn ask<T, E: From<NoAnswer>>(
        &self,
        whom: &'static str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let limit = CALL_LIMIT;
        self.within(limit, call).ok_or(NoAnswer { whom, limit })?
    }
}
