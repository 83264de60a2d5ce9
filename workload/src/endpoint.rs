//! What the agent lends to one node's clients.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use refute_history::Options;
use refute_history::redaction::Redactor;

use crate::ClientError;

/// Shorter values, such as `1`, are no secrets, and hiding them would garble every message.
const SHORTEST_SECRET: usize = 4;

#[derive(Clone)]
pub struct Endpoint {
    pub node: String,
    pub address: IpAddr,
    /// `workload.to`, where that is a URL.
    pub url: Option<String>,
    pub nodes: Vec<(String, IpAddr)>,
    /// `system.env`, with its values.
    pub env: BTreeMap<String, String>,
    pub render: Arc<dyn Render>,
    pub processes: ClientProcesses,
    /// Takes each line that a client program writes to its standard error.
    pub log: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Endpoint {
    /// The value of the variable that a driver's option names.
    pub(crate) fn variable(&self, name: &str) -> Result<String, ClientError> {
        self.env.get(name).cloned().ok_or_else(|| {
            ClientError::new(format!(
                "the driver needs the variable `{name}`; set it, and list it in `system.env`"
            ))
        })
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        let redactor = Redactor::new(self.env.values(), |line| line.len() >= SHORTEST_SECRET);
        redactor.redact(text).into_owned()
    }
}

/// Fills in a plan's templates. `extra` adds to the plan's own names: `client`, `op` and `url`.
pub trait Render: Send + Sync {
    /// Values are quoted for the shell.
    fn command(&self, template: &str, extra: &Options) -> Result<String, String>;
    fn url(&self, template: &str, extra: &Options) -> Result<String, String>;
    fn text(&self, template: &str, extra: &Options) -> Result<String, String>;

    /// The node's address now, where a restart may have changed it from [`Endpoint::address`].
    fn own_address(&self) -> Option<IpAddr> {
        None
    }
}

/// The client programs that are alive, for faults aimed at `process: client`.
#[derive(Clone, Debug, Default)]
pub struct ClientProcesses(Arc<Mutex<BTreeMap<u32, Exit>>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Unasked,
    Asked,
}

impl ClientProcesses {
    /// Each is a child of this process, and leads a process group of its own.
    pub fn pids(&self) -> Vec<u32> {
        self.lock().keys().copied().collect()
    }

    /// Says that Refute is about to end them, so that it is no crash.
    #[doc(hidden)]
    pub fn expect_exit(&self) {
        self.lock()
            .values_mut()
            .for_each(|exit| *exit = Exit::Asked);
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, BTreeMap<u32, Exit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
