//! What each family of faults implements.

use std::any::Any;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use refute_history::Evidence;
use refute_plan::{FaultKind, Injection};

use crate::journal::UndoLog;
use crate::{Calls, Node, Result, UnmetNeed};

/// Faults that share a mechanism.
pub(crate) trait Family: Any + Sync {
    /// Quick, and changes nothing of the host's. There is no `node` before a run has started.
    fn unmet_needs(
        &self,
        fault: &FaultKind,
        attached: bool,
        node: Option<&dyn Node>,
    ) -> Vec<UnmetNeed>;

    fn describe(&self, injection: &Injection, faults: &[FaultKind]) -> Vec<String>;

    /// Runs before the node's set-up, if this family handles any of the trial's faults, and gets
    /// only those. What it records in `site.undo` is undone when the node is released.
    fn prepare(
        &self,
        _site: &FaultContext,
        _faults: &[FaultKind],
    ) -> Result<Option<Arc<dyn Preparation>>> {
        Ok(None)
    }

    /// Does all the slow work, and records in `site.undo` how to undo the fault.
    fn arm(
        &self,
        site: &FaultContext,
        injection: &Injection,
        lease: Duration,
    ) -> Result<Box<dyn Fault>>;
}

/// What must be in place for the whole of a node's life, such as a mount or a cgroup.
pub(crate) trait Preparation: Any + Send + Sync {
    fn after_setup(&self) -> Result<()> {
        Ok(())
    }

    fn before_load(&self) -> Result<()> {
        Ok(())
    }

    /// Runs when the node may have a new network namespace, as a container has after a restart.
    fn after_move(&self) -> Result<()> {
        Ok(())
    }

    /// Takes in one of the node's programs, just before it execs.
    fn adopt(&self, _pid: i32) -> io::Result<()> {
        Ok(())
    }

    /// Runs once the node has stopped, before the recorded undos.
    fn release(&self) -> Result<()> {
        Ok(())
    }
}

/// One armed injection. It is armed, driven and dropped on one thread, which nothing else uses.
///
/// The order is `apply`; `sample` and `renew` for as long as it lasts; `observe`; `lift`; the
/// recorded undos, newest first; `recover`. If the lease lapses or `apply` fails, `observe` is
/// left out. If it is never applied, only the recorded undos run.
pub(crate) trait Fault {
    /// Comes just before `apply`, if a trigger holds a caller. A fault may keep it waiting longer.
    fn meet(&mut self, _caller: crate::Caller) {}

    /// As quick as possible, since several agents must apply at one instant.
    fn apply(&mut self) -> Result<()>;

    /// Pushes kernel-side timeouts a whole lease ahead.
    fn renew(&mut self) -> Result<()> {
        Ok(())
    }

    /// Measures while in force, first just after `apply`, and says how long to wait for the next
    /// call, if it wants one. Healing waits for it to return. An error ends the sampling.
    fn sample(&mut self) -> Result<Option<Duration>> {
        Ok(None)
    }

    /// The last look while in force. Together with `recover`, it gives one deciding value a side.
    fn observe(&mut self, findings: &mut Findings) -> Result<()>;

    /// Ends whatever lives in the agent's own process, and so needs no journal.
    fn lift(&mut self) -> Result<()> {
        Ok(())
    }

    /// Starts the node again, or checks a proof. An error here does not make the fault unhealed.
    fn recover(&mut self, _findings: &mut Findings) -> Result<()> {
        Ok(())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub evidence: Vec<Evidence>,
    pub notes: Vec<String>,
    /// Why the fault is still there although the undos ran, if the fault itself can tell.
    pub unhealed: Option<String>,
}

/// Where a fault or a preparation acts.
#[derive(Clone)]
pub(crate) struct FaultContext {
    pub node: Arc<dyn Node>,
    pub undo: UndoLog,
    pub calls: Calls,
    /// A name that nothing else has, such as `refute_1a2b3c4d_7`. The inspection knows Refute's
    /// tables, mounts, loop devices' files and cgroups by finding it in their names.
    pub label: String,
    /// What no fault may cut off.
    pub protected: Vec<SocketAddr>,
    /// The coordinator's host name, lookups of which no fault may hit.
    pub protected_name: Option<String>,
    pub preparations: Vec<Arc<dyn Preparation>>,
}

impl FaultContext {
    /// The node's preparation of this type.
    pub fn prepared<T: Preparation>(&self) -> Option<Arc<T>> {
        self.preparations.iter().find_map(|preparation| {
            let any: Arc<dyn Any + Send + Sync> = preparation.clone();
            any.downcast().ok()
        })
    }
}
