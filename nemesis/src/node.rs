//! What a fault may know about the node that it hits.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use refute_history::CommandOutcome;
use refute_plan::{Start, Step};

use crate::{ClusterIp, PodRef, Process, Starter};

/// One member of the system under test. Faults are written once, against this.
///
/// Wherever a method takes `process`, that is a name from the plan's `start`, or `client` for the
/// node's client programs, and `None` means the whole node. Methods may block.
pub trait Node: Send + Sync {
    fn name(&self) -> &str;

    fn addresses(&self) -> Vec<IpAddr>;

    /// Its network namespace, or `None` if that is the agent's own.
    fn net_namespace(&self) -> io::Result<Option<OwnedFd>>;

    /// Every live process of the node, children included.
    fn processes(&self, process: Option<&str>) -> io::Result<Vec<Process>>;

    /// The process that a service manager would signal, for each of the node's programs.
    fn main_processes(&self, process: Option<&str>) -> io::Result<Vec<Process>>;

    /// Where its data is, as the agent sees it.
    fn data_dir(&self) -> Option<PathBuf>;

    /// Whether something other than Refute started it, and owns its directory and its cgroup.
    fn is_attached(&self) -> bool;

    /// Says that an exit from now until the next `start` was asked for.
    fn expect_exit(&self, process: Option<&str>);

    /// Says that a signal ends this main process. Its program's exit was then asked for, however
    /// late it comes, and the node starts the program again if the fault is over by then.
    fn expect_exit_of(&self, _main: &Process) {}

    /// Starts whichever of its programs are down, from now on with `replacement` if there is one.
    /// Returns a remark for the record where something else restarted them first.
    fn start(&self, replacement: Option<&Start>) -> io::Result<Option<String>>;

    /// How to start it if its agent dies while it is down.
    fn starter(&self) -> Option<Starter> {
        None
    }

    /// The pod that it is in, if it is in one.
    #[doc(hidden)]
    fn pod(&self) -> Option<PodRef> {
        None
    }

    /// The addresses behind which it may reach other nodes without seeing theirs.
    #[doc(hidden)]
    fn cluster_ips(&self) -> io::Result<Vec<ClusterIp>> {
        Ok(Vec::new())
    }

    /// Fills in the templates of a plan's command, giving a script for `sh -c`.
    fn render(&self, step: &Step) -> io::Result<String>;

    /// The working directory of `run`, where that is not the agent's own.
    fn script_dir(&self) -> Option<PathBuf> {
        None
    }

    /// Runs a plan's command to its end, in the place that the step names.
    fn run(&self, step: &Step, timeout: Duration) -> io::Result<CommandOutcome>;

    /// The same, as the user that runs the node, for a command that needs no privileges.
    fn run_as_user(&self, step: &Step, timeout: Duration) -> io::Result<CommandOutcome> {
        self.run(step, timeout)
    }
}
