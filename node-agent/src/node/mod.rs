//! A node as the agent's faults, probes and clients see it.

mod operator;
mod program;
mod restarts;
mod shells;
mod started;
pub mod supervisor;
pub mod user;

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use refute_history::{CommandOutcome, Options};
use refute_nemesis::{Calls, ClusterIp, Node, PodRef, Process, ProcessId, Starter};
use refute_plan::{FaultKind, Member, Place, Start, Step, Templates};
use refute_proto::Replacement;
use refute_workload::{ClientProcesses, Render};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use operator::OperatorLine;
pub use restarts::{LateRestarts, Status};
pub use started::Started;

use crate::{Agent, Shell, inside, lock};

/// What the trial's faults prepared for a new process, which gets it before it runs the node's command.
pub struct Adopt {
    /// Puts the process in the node's cgroup, for one.
    pub join: Box<dyn Fn(i32) -> io::Result<()> + Send + Sync>,
    pub calls: Calls,
}

/// What differs between a node that Refute started, a unit, a container and a pod.
///
/// Methods may block. Each reports the starts and exits that it sees.
pub trait Instance: Send + Sync {
    fn addresses(&self) -> Vec<IpAddr>;

    /// `None` if that is the agent's own.
    fn net_namespace(&self) -> io::Result<Option<OwnedFd>>;

    fn processes(&self, process: Option<&str>) -> io::Result<Vec<Process>>;

    fn main_processes(&self, process: Option<&str>) -> io::Result<Vec<Process>>;

    fn data_dir(&self) -> Option<PathBuf>;

    fn is_attached(&self) -> bool;

    fn expect_exit(&self, process: Option<&str>);

    /// Takes the exit of the run that has this main process as asked for, whenever it comes.
    /// Returns that run.
    fn expect_exit_of(&self, main: ProcessId) -> Option<ProcessId>;

    /// The latest run of each program, which may be over, named by the process whose exit ends it.
    fn runs(&self) -> Vec<ProcessId>;

    /// Starts what is down. `scripts`, by process name, replace the commands from now on.
    fn start(
        &self,
        scripts: Option<Vec<(String, String)>>,
        adopt: &Adopt,
    ) -> io::Result<Option<String>>;

    /// How to start it if the agent dies while it is down.
    fn starter(&self) -> Option<Starter> {
        None
    }

    fn pod(&self) -> Option<PodRef> {
        None
    }

    /// While it is down: the pods on other machines that may have taken its place.
    fn replacements(&self) -> Vec<Replacement> {
        Vec::new()
    }

    fn cluster_ips(&self) -> io::Result<Vec<ClusterIp>> {
        Ok(Vec::new())
    }

    /// The signal that it has asked to be stopped with, such as `QUIT`.
    fn stop_signal(&self) -> Option<String> {
        None
    }

    /// Tells of each start at which it may have moved, with the id of its network namespace.
    fn moves(&self) -> Option<watch::Receiver<u64>> {
        None
    }

    /// What is not running, in words.
    fn down(&self) -> Option<String>;

    /// Whether it is down only because its manager is slow to start it after a fault.
    fn is_held_back(&self) -> bool {
        false
    }

    /// Whether a fault ended it, and its cluster has not run it since, such as for lack of room.
    fn is_never_tried(&self) -> bool {
        false
    }

    /// Stops a node that Refute started, and lets go of any other.
    fn release(&self);
}

pub struct AgentNode {
    pub agent: Arc<Agent>,
    pub name: String,
    pub instance: Box<dyn Instance>,
    pub plan_dir: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The words that run a command as the node's user. Root needs none.
    pub as_user: Vec<String>,
    pub clients: ClientProcesses,
    pub operator: OperatorLine,
    /// Known once every node of the trial is.
    pub templates: Mutex<Option<Arc<Templates>>>,
    pub adopt: OnceLock<Adopt>,
    pub restarts: LateRestarts,
}

#[derive(Debug, thiserror::Error)]
#[error("the node is not prepared yet")]
pub struct NotPrepared;

impl AgentNode {
    pub fn templates(&self) -> Result<Arc<Templates>, NotPrepared> {
        let templates = lock(&self.templates).clone();
        templates.ok_or(NotPrepared)
    }

    /// Changes what templates and clients know of where the nodes are.
    pub fn revise_members(&self, revise: impl Fn(&mut Member)) {
        if let Some(templates) = lock(&self.templates).as_mut() {
            let Templates { node, nodes, .. } = Arc::make_mut(templates);
            node.iter_mut().chain(nodes).for_each(revise);
        }
    }

    /// A program cannot follow the node to a new network, so the workload must replace it.
    pub fn end_client_programs(&self) {
        self.clients.expect_exit();
        for process in self.processes(Some(FaultKind::CLIENT)).unwrap_or_default() {
            let _ = process.signal(nix::sys::signal::Signal::SIGKILL);
        }
    }

    /// Runs a step in the place that it names. Blocks.
    pub fn run_step(&self, step: &Step, shell: &Shell<'_>) -> io::Result<CommandOutcome> {
        match step.place_or(Place::Node) {
            Place::Operator => self.operator.run(step.command(), shell.timeout, shell.stop),
            Place::Node => {
                let script = self.render(step)?;
                self.within(|| shell.run(&script))
            }
        }
    }

    /// A shell of the node's user, in the plan's folder.
    pub fn shell<'a>(&'a self, timeout: Duration, stop: &'a CancellationToken) -> Shell<'a> {
        Shell {
            prefix: &self.as_user,
            dir: &self.plan_dir,
            env: &self.env,
            timeout,
            stop,
        }
    }

    /// Does blocking work in the node's network namespace.
    pub fn within<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        inside::within(self.instance.net_namespace()?, work)
    }

    fn script(&self, template: &str) -> io::Result<String> {
        self.command(template, &Options::new())
            .map_err(io::Error::other)
    }

    fn client_programs(&self) -> Vec<Process> {
        let pids = self.clients.pids().into_iter();
        pids.filter_map(|pid| Process::open(pid as i32).ok())
            .collect()
    }
}

impl Render for AgentNode {
    /// Every command that runs here is rendered here, so none gets past the policy.
    fn command(&self, template: &str, extra: &Options) -> Result<String, String> {
        self.agent
            .config
            .policy
            .allow_command("a command")
            .map_err(|refusal| refusal.to_string())?;
        self.templates()
            .map_err(|cause| cause.to_string())?
            .command(template, extra)
            .map_err(|cause| cause.to_string())
    }

    fn url(&self, template: &str, extra: &Options) -> Result<String, String> {
        self.templates()
            .map_err(|cause| cause.to_string())?
            .url(template, extra)
            .map_err(|cause| cause.to_string())
    }

    fn text(&self, template: &str, extra: &Options) -> Result<String, String> {
        self.templates()
            .map_err(|cause| cause.to_string())?
            .text(template, extra)
            .map_err(|cause| cause.to_string())
    }

    fn own_address(&self) -> Option<IpAddr> {
        self.instance.addresses().first().copied()
    }
}

impl Node for AgentNode {
    fn name(&self) -> &str {
        &self.name
    }

    fn addresses(&self) -> Vec<IpAddr> {
        self.instance.addresses()
    }

    fn net_namespace(&self) -> io::Result<Option<OwnedFd>> {
        self.instance.net_namespace()
    }

    fn processes(&self, process: Option<&str>) -> io::Result<Vec<Process>> {
        if process != Some(FaultKind::CLIENT) {
            return self.instance.processes(process);
        }
        let mut all = Vec::new();
        for program in self.client_programs() {
            let descendants = program.descendants()?;
            all.extend([program].into_iter().chain(descendants));
        }
        Ok(all)
    }

    fn main_processes(&self, process: Option<&str>) -> io::Result<Vec<Process>> {
        match process {
            Some(FaultKind::CLIENT) => Ok(self
                .client_programs()
                .into_iter()
                .flat_map(shells::behind_shells)
                .collect()),
            _ => self.instance.main_processes(process),
        }
    }

    fn data_dir(&self) -> Option<PathBuf> {
        self.instance.data_dir()
    }

    fn is_attached(&self) -> bool {
        self.instance.is_attached()
    }

    fn expect_exit(&self, process: Option<&str>) {
        match process {
            Some(FaultKind::CLIENT) => self.clients.expect_exit(),
            _ => self.instance.expect_exit(process),
        }
    }

    fn expect_exit_of(&self, main: &Process) {
        if let Some(run) = self.instance.expect_exit_of(main.id()) {
            self.restarts.after_signal(run, main.id());
        }
    }

    fn start(&self, replacement: Option<&Start>) -> io::Result<Option<String>> {
        self.restarts.forget_exited();
        let render = |(name, template): (&str, &str)| Ok((name.to_owned(), self.script(template)?));
        let scripts = replacement.map(|start| start.processes().into_iter().map(render).collect());
        let scripts: Option<io::Result<_>> = scripts;
        let adopt = self
            .adopt
            .get()
            .ok_or_else(|| io::Error::other("the node is not prepared yet"))?;
        self.instance.start(scripts.transpose()?, adopt)
    }

    fn starter(&self) -> Option<Starter> {
        self.instance.starter()
    }

    fn pod(&self) -> Option<PodRef> {
        self.instance.pod()
    }

    fn cluster_ips(&self) -> io::Result<Vec<ClusterIp>> {
        self.instance.cluster_ips()
    }

    fn render(&self, step: &Step) -> io::Result<String> {
        self.script(step.command())
    }

    fn script_dir(&self) -> Option<PathBuf> {
        Some(self.plan_dir.clone())
    }

    /// A fault's commands run to their end even in an aborted trial, since they may be its heal.
    fn run(&self, step: &Step, timeout: Duration) -> io::Result<CommandOutcome> {
        let stop = CancellationToken::new();
        let as_root = Shell {
            prefix: &[],
            ..self.shell(timeout, &stop)
        };
        self.run_step(step, &as_root)
    }

    fn run_as_user(&self, step: &Step, timeout: Duration) -> io::Result<CommandOutcome> {
        self.run_step(step, &self.shell(timeout, &CancellationToken::new()))
    }
}
