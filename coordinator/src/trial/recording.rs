//! Takes what the agents record, and writes the history and the logs as it comes.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use refute_history::formats::{self, ReadOptions, write_jsonl};
use refute_history::{Interval, NEVER, Nanos, NodeChange, NodeEvent, Operation, Value};
use refute_verdict::{CatchUp, LogRecord, ProblemKind, TrialObservations};

use super::logs::NodeLog;
use super::sessions::SessionClock;
use super::{Secrets, problem};
use crate::agents::ClockMapping;
use crate::{TrialPlace, lock};

/// A node in a crash loop must not fill the coordinator's memory.
const MAX_EVENTS: usize = 10_000;

pub struct Recording {
    secrets: Secrets,
    state: Mutex<State>,
}

struct State {
    place: TrialPlace,
    nodes: Vec<NodeState>,
    history: Option<BufWriter<File>>,
    operations: u64,
    /// When faults begin and end, in order.
    boundaries: Vec<Nanos>,
    /// With the node's index, and still on its agent's clock.
    events: Vec<(usize, SessionClock, Nanos, String, NodeChange)>,
    failure: Option<io::Error>,
}

struct NodeState {
    name: String,
    log: Option<NodeLog>,
    operations: u64,
    last_final_failed: bool,
}

impl State {
    fn note(&mut self, written: io::Result<()>) {
        self.failure = self.failure.take().or(written.err());
    }

    fn open_log(&mut self, node: usize) {
        let log = NodeLog::create(&self.place, &self.nodes[node].name);
        let opened = log.map(|log| self.nodes[node].log = Some(log));
        self.note(opened);
    }
}

impl Recording {
    pub fn new(place: &TrialPlace, secrets: Secrets) -> Recording {
        let state = State {
            place: place.clone(),
            nodes: Vec::new(),
            history: None,
            operations: 0,
            boundaries: Vec::new(),
            events: Vec::new(),
            failure: None,
        };
        Recording {
            secrets,
            state: Mutex::new(state),
        }
    }

    /// Nodes are numbered in the order in which they are added.
    pub fn add_node(&self, name: &str) {
        let mut state = lock(&self.state);
        state.nodes.push(NodeState {
            name: name.to_owned(),
            log: None,
            operations: 0,
            last_final_failed: false,
        });
        let node = state.nodes.len() - 1;
        state.open_log(node);
    }

    /// Starts a round's files. A round that gets no further still has an empty history.
    pub fn begin_round(&self, place: &TrialPlace) {
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.place, place.clone()).logs != place.logs {
            (0..state.nodes.len()).for_each(|node| state.open_log(node));
        }
        let path = place.run_dir.join(&place.history);
        let file = fs::create_dir_all(path.parent().unwrap_or(&place.run_dir))
            .and_then(|()| File::create(&path));
        let opened = file.map(|file| state.history = Some(BufWriter::with_capacity(1 << 18, file)));
        state.note(opened);
        state.operations = 0;
        state.boundaries.clear();
        for node in &mut state.nodes {
            (node.operations, node.last_final_failed) = (0, false);
        }
    }

    /// Starts the clocks of the logs.
    pub fn set_timelines(&self, timelines: &[ClockMapping]) {
        let mut state = lock(&self.state);
        let mut stamped = Ok(());
        for (node, timeline) in state.nodes.iter_mut().zip(timelines) {
            if let Some(log) = &mut node.log {
                stamped = stamped.and(log.set_clock(timeline.on_agent(0)));
            }
        }
        state.note(stamped);
    }

    /// Says that a fault is about to be in force over this interval.
    pub fn expect_fault(&self, interval: Interval) {
        let mut state = lock(&self.state);
        state.boundaries.extend([interval.from_ts, interval.to_ts]);
        state.boundaries.sort_unstable();
    }

    /// Says that a fault ends sooner than [`Recording::expect_fault`] was told.
    pub fn move_boundary(&self, from_ts: Nanos, to_ts: Nanos) {
        let boundaries = &mut lock(&self.state).boundaries;
        if let Some(boundary) = boundaries.iter_mut().find(|ts| **ts == from_ts) {
            *boundary = to_ts;
        }
        boundaries.sort_unstable();
    }

    pub fn add_operations(&self, node: usize, clock: &SessionClock, mut ops: Vec<Operation>) {
        let state = &mut *lock(&self.state);
        let (Some(history), Some(timeline)) = (&mut state.history, clock.get()) else {
            return;
        };
        let times = || {
            ops.iter()
                .flat_map(|op| [op.invoke_ts, op.complete_ts])
                .filter(|ts| *ts != NEVER)
        };
        let span = Interval {
            from_ts: times().min().unwrap_or(0),
            to_ts: times().max().unwrap_or(0),
        };
        let clock_error = timeline.error(span);
        let written = ops
            .iter_mut()
            .zip(state.operations..)
            .try_for_each(|(op, op_id)| {
                op.op_id = op_id;
                op.clock_error = clock_error;
                op.invoke_ts = timeline.place(op.invoke_ts);
                if op.complete_ts != NEVER {
                    op.complete_ts = timeline.place(op.complete_ts);
                }
                op.fault_epoch = state.boundaries.partition_point(|ts| *ts <= op.invoke_ts) as u32;
                self.secrets.redact_operation(op);
                write_jsonl(history, op)
            });
        let last_final = ops.last().filter(|op| op.is_final);
        state.nodes[node].last_final_failed = last_final.is_some_and(|op| !op.is_ok());
        state.operations += ops.len() as u64;
        state.nodes[node].operations += ops.len() as u64;
        state.note(written);
    }

    /// An agent of the first release gives no time.
    pub fn add_log(&self, node: usize, clock: &SessionClock, at_ns: Option<Nanos>, lines: &[u8]) {
        let mut text = String::from_utf8_lossy(lines).into_owned();
        self.secrets.redact(&mut text);
        let mut state = lock(&self.state);
        let written = state.nodes[node].log.as_mut().map_or(Ok(()), |log| {
            clock.get().inspect(|it| log.change_clock(it.on_agent(0)));
            log.append(at_ns, &text)
        });
        state.note(written);
    }

    pub fn add_event(
        &self,
        node: usize,
        clock: &SessionClock,
        at_ns: Nanos,
        process: String,
        change: NodeChange,
    ) {
        let events = &mut lock(&self.state).events;
        if events.len() < MAX_EVENTS {
            events.push((node, clock.clone(), at_ns, process, change));
        }
    }

    pub fn operations(&self) -> u64 {
        lock(&self.state).operations
    }

    pub fn operations_of(&self, node: usize) -> u64 {
        lock(&self.state).nodes[node].operations
    }

    /// Whether the node's last operation is a final read that it did not answer.
    pub fn last_final_failed(&self, node: usize) -> bool {
        lock(&self.state).nodes[node].last_final_failed
    }

    /// Hands the history so far to `work`, on a thread that may block. One that cannot be read is
    /// left for its judge to report.
    pub async fn with_history<T: Send + 'static>(
        &self,
        work: impl FnOnce(Vec<Operation>) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let path = {
            let mut state = lock(&self.state);
            state.history.as_mut()?.flush().ok()?;
            state.place.run_dir.join(&state.place.history)
        };
        let reading = tokio::task::spawn_blocking(move || {
            let file = BufReader::new(File::open(path).ok()?);
            work(formats::read(file, &ReadOptions::default()).ok()?.ops)
        });
        reading.await.ok()?
    }

    pub async fn keys_to_reread(&self, catch_up: &CatchUp) -> Option<(Vec<Value>, Nanos)> {
        let catch_up = catch_up.clone();
        (self.with_history(move |ops| catch_up.keys_to_reread(&ops))).await
    }

    pub fn run_dir(&self) -> PathBuf {
        lock(&self.state).place.run_dir.clone()
    }

    /// Closes the history, so that it can be read.
    pub fn end_history(&self) {
        let mut state = lock(&self.state);
        let flushed = state
            .history
            .take()
            .map_or(Ok(()), |mut history| history.flush());
        state.note(flushed);
    }

    pub fn log_records(&self) -> Vec<LogRecord> {
        let state = lock(&self.state);
        state
            .nodes
            .iter()
            .flat_map(|node| &node.log)
            .map(NodeLog::record)
            .collect()
    }

    /// Ends the round, and adds what was recorded besides the history.
    pub fn hand_over(&self, seen: &mut TrialObservations) {
        self.end_history();
        seen.logs = self.log_records();
        let state = &mut *lock(&self.state);
        let events = state
            .events
            .drain(..)
            .map(|(node, clock, at_ns, process, change)| NodeEvent {
                ts: clock.get().map_or(0, |timeline| timeline.place(at_ns)),
                node: state.nodes[node].name.clone(),
                process,
                change,
            });
        seen.observations.node_events = events.collect();
        seen.observations.node_events.sort_by_key(|event| event.ts);
        if let Some(cause) = state.failure.take() {
            let message = format!("cannot write to {}: {cause}", state.place.run_dir.display());
            seen.problems
                .push(problem(ProblemKind::OperationsLost, None, message));
        }
    }
}
