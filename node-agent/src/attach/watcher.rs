//! Follows a node from one run to the next, and reports each start and exit.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use refute_history::{Nanos, NodeChange};
use refute_nemesis::Process;
use refute_plan::Start;
use refute_proto::{Content, clock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::error::AttachError;
use super::logs;
use super::proc_info::{self, Network};
use super::runtime::{Run, Runtime, Status};
use crate::lock;
use crate::spool::Reporter;

/// An exit is seen at once. This is how soon the end of the trial is.
const STOP_NOTICE: Duration = Duration::from_millis(50);

/// Waits for a node's process, as long as something is at work on starting it.
pub fn first_run(runtime: &dyn Runtime, limit: Duration) -> Result<Run, AttachError> {
    let began = Instant::now();
    loop {
        match runtime.look()? {
            Status::Running(run) => return Ok(run),
            Status::Down(down) if down.is_coming && began.elapsed() < limit => {
                std::thread::sleep(runtime.pace());
            }
            Status::Down(down) => {
                return Err(AttachError::Down {
                    why: down.why,
                    last_words: logs::last_words(runtime),
                });
            }
        }
    }
}

/// A run, with the places that it had.
pub struct Life {
    pub run: Run,
    pub network: Network,
    pub addresses: Vec<IpAddr>,
    pub exit_expected: AtomicBool,
    /// It has had a signal that ends it, so its exit stays expected.
    pub told_to_stop: AtomicBool,
}

impl Life {
    pub fn of(run: Run, host: &[IpAddr]) -> io::Result<Life> {
        let network = Network::of(&run.main)?;
        let life = Life {
            addresses: match (run.addresses.is_empty(), network.is_agents()) {
                (false, _) => run.addresses.clone(),
                (true, true) => host.to_vec(),
                (true, false) => network.addresses()?,
            },
            run,
            network,
            exit_expected: AtomicBool::new(false),
            told_to_stop: AtomicBool::new(false),
        };
        let is_agent = |process: &Process| process.pid() as u32 == std::process::id();
        match life.processes()?.iter().any(is_agent) {
            true => Err(io::Error::other(
                "Refute's own agent runs in it, and Refute never targets itself",
            )),
            false => Ok(life),
        }
    }

    pub fn is_over(&self) -> bool {
        self.run.main.has_exited()
    }

    pub fn main_process(&self) -> Option<Process> {
        Process::reopen(self.run.main.id())
    }

    /// Each parent before its children.
    pub fn processes(&self) -> io::Result<Vec<Process>> {
        let Some(main) = self.main_process() else {
            return Ok(Vec::new());
        };
        let mut all = main.descendants()?;
        all.insert(0, main);
        let group = self.run.cgroup.as_deref();
        for member in group.into_iter().flat_map(proc_info::members_of) {
            if all.iter().all(|known| known.id() != member.id()) {
                all.push(member);
            }
        }
        Ok(all)
    }

    pub fn folder(&self, path: &str) -> io::Result<PathBuf> {
        match self.is_over() {
            true => Err(io::Error::other("the node is down")),
            false => proc_info::folder(&self.run.main, path),
        }
    }
}

pub struct State {
    /// The latest, which may be over.
    pub life: Arc<Life>,
    pub why_down: String,
    /// Runs since the first, with those that ended before they could be found.
    pub restarts: u64,
    /// When a fault ended the node, and when it next started.
    pub outage: Option<(Nanos, Option<Nanos>)>,
    /// When a fault ended the node, while its manager has yet to try starting it.
    pub awaited_since: Option<Instant>,
}

/// What has been reported of a node.
#[derive(Default)]
struct Reported {
    runs: BTreeSet<String>,
    latest_ns: Nanos,
}

impl Reported {
    /// The time of the next event, which must come after the others.
    fn next(&mut self, at_ns: Nanos) -> Nanos {
        self.latest_ns = at_ns.max(self.latest_ns + 1);
        self.latest_ns
    }
}

pub struct Watcher {
    pub runtime: Box<dyn Runtime>,
    pub host: Vec<IpAddr>,
    pub reporter: Reporter,
    pub state: Mutex<State>,
    pub changed: Condvar,
    /// The id of the node's network namespace, sent at every start.
    pub moves: watch::Sender<u64>,
    pub stop: CancellationToken,
}

impl Watcher {
    pub fn life(&self) -> Arc<Life> {
        lock(&self.state).life.clone()
    }

    pub fn is_held_back(&self) -> bool {
        let since = lock(&self.state).awaited_since;
        since.is_some_and(|since| since.elapsed() < self.runtime.longest_backoff())
    }

    /// Returns early if anything changes.
    pub fn pause(&self, time: Duration) {
        let waited = self.changed.wait_timeout(lock(&self.state), time);
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }

    pub fn watch(&self) {
        let (mut reported, now) = (Reported::default(), clock::now());
        self.report_crashes(None, now, &mut reported);
        self.report(reported.next(now), NodeChange::Started);
        loop {
            let life = self.life();
            reported.runs.insert(life.run.id.clone());
            while !life.run.main.exits_within(STOP_NOTICE) {
                if self.stop.is_cancelled() {
                    return;
                }
            }
            let ended = reported.next(clock::now());
            let asked = life.exit_expected.load(SeqCst);
            if asked {
                let mut state = lock(&self.state);
                state.outage.get_or_insert((ended, None));
                state.awaited_since = Some(Instant::now());
            }
            self.report(ended, exit(self.runtime.exit_code(&life.run), asked));
            if !self.await_next(&mut reported) {
                return;
            }
        }
    }

    /// Says whether another run began before the trial ended.
    fn await_next(&self, reported: &mut Reported) -> bool {
        while !self.stop.is_cancelled() {
            let why_down = match self.runtime.look() {
                Ok(Status::Running(run)) if reported.runs.contains(&run.id) => {
                    "it has exited".to_owned()
                }
                Ok(Status::Running(run)) => match Life::of(run, &self.host) {
                    Ok(life) => {
                        let age = proc_info::age(&life.run.main).as_nanos() as Nanos;
                        let started = clock::now() - age;
                        self.report_crashes(None, started, reported);
                        self.begin(reported.next(started), Some(life));
                        return true;
                    }
                    Err(cause) => format!("it cannot be attached to: {cause}"),
                },
                Ok(Status::Down(down)) => {
                    self.report_crashes(down.ended, clock::now(), reported);
                    down.why
                }
                Err(cause) => cause.to_string(),
            };
            lock(&self.state).why_down = why_down;
            self.pause(self.runtime.pace());
        }
        false
    }

    /// A node that crashes as it starts is over before any look finds it, and may even run again.
    fn report_crashes(&self, last: Option<(String, i32)>, at_ns: Nanos, reported: &mut Reported) {
        for (id, code) in self.runtime.ended_runs().into_iter().chain(last) {
            if !reported.runs.insert(id.clone()) {
                continue;
            }
            self.begin(reported.next(at_ns), None);
            self.report(reported.next(at_ns), exit(Some(code), false));
            if let Some(log) = self.runtime.missed_log(&id).filter(|it| !it.is_empty()) {
                let lines = format!("{}\n", log.trim_end());
                self.reporter.output(None, lines.as_bytes());
            }
        }
    }

    fn begin(&self, at_ns: Nanos, life: Option<Life>) {
        self.report(at_ns, NodeChange::Started);
        let mut state = lock(&self.state);
        state.restarts += 1;
        state.awaited_since = None;
        if let Some((_, back)) = &mut state.outage {
            back.get_or_insert(at_ns);
        }
        if let Some(life) = life {
            state.life = Arc::new(life);
            state.why_down = "it has exited".to_owned();
            self.moves.send_replace(state.life.network.id);
        }
        self.changed.notify_all();
    }

    fn report(&self, at_ns: Nanos, change: NodeChange) {
        self.reporter.event(Content::Process {
            at_ns,
            process: Start::MAIN.to_owned(),
            change,
        });
    }
}

fn exit(code: Option<i32>, asked: bool) -> NodeChange {
    // No program chooses this code, whereas a JVM does exit with 143 when it stops in good order.
    const KILLED: i32 = 128 + 9;
    NodeChange::Exited {
        code: code.filter(|code| *code != KILLED),
        signal: (code == Some(KILLED)).then_some(9),
        asked,
    }
}
