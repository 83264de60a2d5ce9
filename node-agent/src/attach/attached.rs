//! A node that something else started, whatever that was.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use refute_history::Nanos;
use refute_history::units::Period;
use refute_nemesis::{ClusterIp, PodRef, Process, ProcessId, Starter};
use refute_proto::{Replacement, clock};
use tokio::sync::watch;

use super::error::AttachError;
use super::logs;
use super::runtime::{Caller, Run, Runtime};
use super::watcher::{Life, State, Watcher};
use crate::lock;
use crate::node::{Adopt, Instance};
use crate::spool::Reporter;

/// How long the end of a fault waits for the node's process. A kubelet first backs off for 10 s.
const RETURN_LIMIT: Duration = Duration::from_secs(20);

pub struct DataDir {
    pub path: String,
    /// The folder that the policy allows. The node's own user may have put links in it.
    pub bound: Option<String>,
}

impl DataDir {
    fn find(&self, life: &Life) -> io::Result<PathBuf> {
        let found = life.folder(&self.path)?;
        match &self.bound {
            Some(bound) if !found.starts_with(life.folder(bound)?) => Err(io::Error::other(
                format!("a symbolic link leads out of {bound}, which the agent's policy allows"),
            )),
            _ => Ok(found),
        }
    }
}

pub struct Attached {
    watcher: Arc<Watcher>,
    data_dir: Option<DataDir>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Attached {
    pub fn new(
        runtime: Box<dyn Runtime>,
        run: Run,
        host: &[IpAddr],
        data_dir: Option<DataDir>,
        reporter: Reporter,
    ) -> Result<Attached, AttachError> {
        let life = Life::of(run, host).map_err(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied => AttachError::NeedsRoot(cause),
            _ => AttachError::Process(cause),
        })?;
        if let Some(data_dir) = &data_dir {
            let (found, path) = (data_dir.find(&life), data_dir.path.clone());
            found.map_err(|cause| AttachError::DataDir { path, cause })?;
        }
        let watcher = Arc::new(Watcher {
            runtime,
            host: host.to_vec(),
            reporter,
            moves: watch::Sender::new(life.network.id),
            state: Mutex::new(State {
                life: Arc::new(life),
                why_down: "it has exited".to_owned(),
                restarts: 0,
                outage: None,
                awaited_since: None,
            }),
            changed: Default::default(),
            stop: Default::default(),
        });
        let (watching, logging, caller) = (watcher.clone(), watcher.clone(), Caller::here());
        let threads = vec![
            thread::spawn(move || watching.watch()),
            thread::spawn(move || logs::forward(&logging, &caller)),
        ];
        Ok(Attached {
            watcher,
            data_dir,
            threads: Mutex::new(threads),
        })
    }

    /// Says whether it was Refute that started the node.
    fn bring_back(&self) -> Result<bool, AttachError> {
        let (watcher, began) = (&self.watcher, Instant::now());
        let (mut started, mut refusal) = (None, None);
        loop {
            let state = lock(&watcher.state);
            let (restarts, why_down) = (state.restarts, state.why_down.clone());
            // A node that was started, and crashed at once, has had its chance.
            if !state.life.is_over() || started.is_some_and(|before| restarts > before) {
                return Ok(started.is_some());
            }
            drop(state);
            if began.elapsed() >= RETURN_LIMIT || watcher.stop.is_cancelled() {
                return Err(AttachError::NotBack {
                    waited: Period(RETURN_LIMIT),
                    why: refusal.unwrap_or(why_down),
                });
            }
            // A runtime that has not yet noticed the exit does nothing, so it is asked again.
            if started.is_none() {
                let answer = watcher.runtime.start();
                started = matches!(answer, Ok(true)).then_some(restarts);
                refusal = answer.err().map(|cause| cause.to_string());
                watcher.changed.notify_all();
            }
            watcher.pause(watcher.runtime.pace());
        }
    }

    fn let_go(&self) {
        self.watcher.stop.cancel();
        self.watcher.changed.notify_all();
    }
}

impl Instance for Attached {
    fn addresses(&self) -> Vec<IpAddr> {
        self.watcher.life().addresses.clone()
    }

    fn net_namespace(&self) -> io::Result<Option<OwnedFd>> {
        let life = self.watcher.life();
        if life.network.is_agents() {
            return Ok(None);
        }
        if life.is_over() && !life.network.has_residents() {
            return Err(io::Error::other("it is down, and its network with it"));
        }
        Ok(Some(life.network.handle.try_clone()?.into()))
    }

    fn processes(&self, process: Option<&str>) -> io::Result<Vec<Process>> {
        require_main(process)?;
        self.watcher.life().processes()
    }

    fn main_processes(&self, process: Option<&str>) -> io::Result<Vec<Process>> {
        require_main(process)?;
        Ok(Vec::from_iter(self.watcher.life().main_process()))
    }

    fn data_dir(&self) -> Option<PathBuf> {
        self.data_dir.as_ref()?.find(&self.watcher.life()).ok()
    }

    fn is_attached(&self) -> bool {
        true
    }

    fn expect_exit(&self, _process: Option<&str>) {
        self.watcher.life().exit_expected.store(true, SeqCst);
    }

    fn expect_exit_of(&self, main: ProcessId) -> Option<ProcessId> {
        let life = self.watcher.life();
        (life.run.main.id() == main).then(|| {
            life.told_to_stop.store(true, SeqCst);
            life.exit_expected.store(true, SeqCst);
            main
        })
    }

    fn runs(&self) -> Vec<ProcessId> {
        vec![self.watcher.life().run.main.id()]
    }

    fn start(&self, _: Option<Vec<(String, String)>>, _: &Adopt) -> io::Result<Option<String>> {
        let asked_at = clock::now();
        let by_refute = self.bring_back();
        let manager = self.watcher.runtime.manager();
        if by_refute.is_err() && self.watcher.stop.is_cancelled() {
            return Ok(Some("its replacement runs on another machine".to_owned()));
        }
        if let (Err(cause), true) = (&by_refute, self.is_held_back()) {
            lock(&self.watcher.state).outage = None;
            return Ok(Some(format!("{manager} has yet to restart it: {cause}")));
        }
        let mut state = lock(&self.watcher.state);
        if !state.life.is_over() && !state.life.told_to_stop.load(SeqCst) {
            state.life.exit_expected.store(false, SeqCst);
        }
        let outage = state.outage.take();
        let by_refute = by_refute.map_err(io::Error::other)?;
        let Some((ended, Some(back))) = outage else {
            return Ok(None);
        };
        let took = Period::from_millis(((back - ended).max(0) / MILLISECOND) as u64);
        Ok(match (back < asked_at, by_refute) {
            (true, _) => Some(format!(
                "{manager} restarted it after {took}, before the fault's end"
            )),
            (false, false) => Some(format!("{manager} restarted it after {took}")),
            (false, true) => None,
        })
    }

    fn starter(&self) -> Option<Starter> {
        self.watcher.runtime.starter()
    }

    fn pod(&self) -> Option<PodRef> {
        self.watcher.runtime.pod()
    }

    fn replacements(&self) -> Vec<Replacement> {
        self.watcher.runtime.replacements()
    }

    fn cluster_ips(&self) -> io::Result<Vec<ClusterIp>> {
        self.watcher.runtime.cluster_ips().map_err(io::Error::other)
    }

    fn stop_signal(&self) -> Option<String> {
        let signal = self.watcher.life().run.stop_signal?;
        Some(signal.as_str().trim_start_matches("SIG").to_owned())
    }

    fn moves(&self) -> Option<watch::Receiver<u64>> {
        Some(self.watcher.moves.subscribe())
    }

    fn down(&self) -> Option<String> {
        let state = lock(&self.watcher.state);
        state.life.is_over().then(|| state.why_down.clone())
    }

    fn is_held_back(&self) -> bool {
        self.watcher.is_held_back()
    }

    fn is_never_tried(&self) -> bool {
        self.pod().is_some() && lock(&self.watcher.state).awaited_since.is_some()
    }

    fn release(&self) {
        self.let_go();
        for thread in std::mem::take(&mut *lock(&self.threads)) {
            let _ = thread.join();
        }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.let_go();
    }
}

const MILLISECOND: Nanos = 1_000_000;

fn require_main(process: Option<&str>) -> io::Result<()> {
    match process {
        None | Some(refute_plan::Start::MAIN) => Ok(()),
        Some(name) => Err(io::Error::other(format!(
            "a node found by `select` has no process named `{name}`"
        ))),
    }
}
