//! An agent's faults, and a node made ready for them.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use refute_history::Call;
use refute_plan::{FaultKind, Injection};

use crate::dispatch::{FAMILIES, family_of};
use crate::error::attempt_all;
use crate::family::{FaultContext, Preparation};
use crate::journal::{Journal, UndoLog};
use crate::signals::Resume;
use crate::undo::Undo;
use crate::waiting::lock;
use crate::{Armed, Calls, Node, Result, Snapshot, UnmetNeed};

/// How long a node's calls may wait for an agent that is stopped. It is the length of a fault's lease.
const MAX_CALL_STALL: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The start of a command line that calls [`run_watchdog`](crate::run_watchdog) with the two
    /// arguments that are added to it.
    pub watchdog: Option<Vec<OsString>>,
    /// The coordinator, which no fault may cut off.
    pub protected: Vec<SocketAddr>,
}

/// The right to inject faults, journalled in one directory. Idle, it has no thread or process.
#[derive(Clone)]
pub struct Nemesis {
    journal: Arc<Journal>,
    protected: Arc<Mutex<Vec<SocketAddr>>>,
    protected_name: Arc<OnceLock<String>>,
}

impl Nemesis {
    /// Locks the directory, making it if need be, and heals what an earlier agent left in it.
    pub fn open(state_dir: &Path, config: Config) -> Result<Nemesis> {
        let journal = Journal::open(state_dir, config.watchdog)?;
        Ok(Nemesis {
            journal: Arc::new(journal),
            protected: Arc::new(Mutex::new(config.protected)),
            protected_name: Arc::default(),
        })
    }

    /// Adds to what later faults spare, for a coordinator whose name leads somewhere new.
    pub fn protect(&self, addresses: Vec<SocketAddr>) {
        let mut protected = lock(&self.protected);
        protected.extend(addresses);
        protected.sort();
        protected.dedup();
    }

    /// Gives the coordinator's host name, which the agent must always be able to look up.
    #[doc(hidden)]
    pub fn protect_name(&self, name: &str) {
        let _ = self.protected_name.set(name.to_owned());
    }

    pub fn unmet_needs(&self, node: &dyn Node, fault: &FaultKind) -> Vec<UnmetNeed> {
        crate::needs::unmet_needs_on(fault, node.is_attached(), Some(node))
    }

    /// Readies a node for a trial's faults. Call it before the node's set-up, once its data
    /// directory exists.
    pub fn prepare(&self, node: Arc<dyn Node>, faults: &[FaultKind]) -> Result<Prepared> {
        let mut prepared = Prepared {
            nemesis: self.clone(),
            calls: Calls::of(&node),
            node,
            parts: Vec::new(),
        };
        for family in FAMILIES {
            let own = faults.iter().filter(|fault| family.handles(fault));
            let own: Vec<FaultKind> = own.cloned().collect();
            let Some(first) = own.first() else { continue };
            let site = prepared.site(&format!("preparation for {}", first.name()), None);
            let made = family.prepare(&site, &own);
            prepared.parts.push(Part {
                preparation: made.clone().ok().flatten(),
                undo: site.undo,
            });
            made?;
        }
        if faults.iter().any(|it| !it.proxied_ports().is_empty()) {
            prepared.wake_if_stopped("proxy")?;
        }
        Ok(prepared)
    }

    /// Looks at what a fault could leave on a node, before the trial prepares it.
    pub fn snapshot(&self, node: &dyn Node) -> Snapshot {
        Snapshot::take(&self.journal, node)
    }

    /// Why a folder must not be removed yet, if it must not.
    pub fn hold_on(&self, folder: &Path) -> Option<&'static str> {
        let mounts = crate::mount_table::read().unwrap_or_default();
        if mounts.iter().any(|mount| mount.point.starts_with(folder)) {
            return Some("something is mounted in it");
        }
        let name = folder.file_name()?.to_str()?;
        let entries = crate::journal::entries(&self.journal.state_dir).unwrap_or_default();
        let mut texts = entries.iter().flat_map(|(entry, _)| std::fs::read(entry));
        let is_named = texts.any(|text| String::from_utf8_lossy(&text).contains(name));
        is_named.then_some("an undo in the journal needs it")
    }

    /// What Refute has left on a node since the snapshot. Call it after the node's release.
    pub fn residue(&self, node: &dyn Node, before: &Snapshot) -> Vec<String> {
        self.snapshot(node).added_since(before)
    }
}

/// A node on which faults can be armed. Dropping it releases it.
#[must_use]
pub struct Prepared {
    nemesis: Nemesis,
    node: Arc<dyn Node>,
    calls: Calls,
    parts: Vec<Part>,
}

struct Part {
    preparation: Option<Arc<dyn Preparation>>,
    undo: UndoLog,
}

impl Prepared {
    pub fn after_setup(&self) -> Result<()> {
        self.preparations().try_for_each(|part| part.after_setup())
    }

    #[doc(hidden)]
    pub fn before_load(&self) -> Result<()> {
        self.preparations().try_for_each(|part| part.before_load())
    }

    /// Call it when the node may have a new network namespace.
    #[doc(hidden)]
    pub fn after_move(&self) -> Result<()> {
        self.preparations().try_for_each(|part| part.after_move())
    }

    /// Says which calls the trial's watches will name. Call it before the node starts.
    /// With none, the node gets no filter and the agent no thread.
    #[doc(hidden)]
    pub fn intercept(&mut self, calls: &[Call]) -> Result<()> {
        if calls.is_empty() {
            return Ok(());
        }
        self.calls.intercept(calls)?;
        self.wake_if_stopped("interception of calls")
    }

    /// The node now waits for this agent, so the watchdog wakes the agent if it is stopped.
    fn wake_if_stopped(&mut self, reason: &str) -> Result<()> {
        let undo = self.site(reason, Some(MAX_CALL_STALL)).undo;
        undo.record(Undo::Resume(Resume::of_this_agent(undo.label())?))?;
        self.parts.push(Part {
            preparation: None,
            undo,
        });
        Ok(())
    }

    #[doc(hidden)]
    pub fn calls(&self) -> Calls {
        self.calls.clone()
    }

    /// Takes in one of the node's programs. Call it in the agent, while the program waits to exec.
    pub fn adopt(&self, pid: i32) -> io::Result<()> {
        self.preparations().try_for_each(|part| part.adopt(pid))
    }

    /// Does a fault's slow work, and journals its undo. The lease starts when it is applied.
    ///
    /// The fault calls the [`Node`] from a thread that ends when the fault does.
    pub fn arm(&self, injection: &Injection, lease: Duration) -> Result<Armed> {
        let family = family_of(&injection.fault);
        let site = self.site(injection.fault.name(), Some(lease));
        Armed::new(family, site, injection.clone(), lease)
    }

    /// Undoes the preparation. Call it once the node has stopped.
    pub fn release(mut self) -> Result<()> {
        self.release_parts()
    }

    fn release_parts(&mut self) -> Result<()> {
        self.calls.release();
        attempt_all(self.parts.drain(..).rev().flat_map(|part| {
            let released = part.preparation.map_or(Ok(()), |own| own.release());
            [released, part.undo.undo()]
        }))
    }

    fn preparations(&self) -> impl Iterator<Item = &Arc<dyn Preparation>> {
        self.parts.iter().flat_map(|part| &part.preparation)
    }

    fn site(&self, fault: &str, lease: Option<Duration>) -> FaultContext {
        let journal = &self.nemesis.journal;
        let undo = journal.begin(self.node.name(), fault, lease);
        FaultContext {
            node: self.node.clone(),
            label: undo.label().to_owned(),
            undo,
            calls: self.calls(),
            protected: lock(&self.nemesis.protected).clone(),
            protected_name: self.nemesis.protected_name.get().cloned(),
            preparations: self.preparations().cloned().collect(),
        }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if let Err(error) = self.release_parts() {
            tracing::error!(node = self.node.name(), %error, "cannot release a node");
        }
    }
}
