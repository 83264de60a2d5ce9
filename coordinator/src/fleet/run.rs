//! A run that has not ended, and what it tells those who watch it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use refute_proto::{RunSummary, RunUpdate};
use tokio::sync::{broadcast, mpsc};
use tokio_util::sync::CancellationToken;

use super::operator_requests::OperatorRequests;
use super::order::Order;
use super::progress::ProgressCounter;
use super::survey::Survey;
use crate::{Event, FaultTracker, lock};

/// What a restart of the coordinator has cost a run, in words.
#[derive(Clone)]
pub(super) struct Lacking(pub String);

/// A watcher that falls further behind misses progress. It never holds the run back.
const UPDATES_IN_FLIGHT: usize = 256;

/// How much of the past a new watcher is told.
const REMEMBERED_EVENTS: usize = 1000;

pub struct Run {
    pub id: String,
    pub operator: String,
    /// Also cancelled when the coordinator stops.
    pub cancel: CancellationToken,
    pub operator_requests: OperatorRequests,
    pub faults: FaultTracker,
    progress: Mutex<ProgressCounter>,
    state: Mutex<State>,
    past: Mutex<VecDeque<RunUpdate>>,
    updates: broadcast::Sender<RunUpdate>,
}

pub struct State {
    pub summary: RunSummary,
    /// After a restart, what only the operator can give again.
    pub order: Result<Arc<Order>, Lacking>,
    /// It is to end for good, and its summary has the reason.
    pub cancelled: bool,
    /// Since when it has lacked an agent or its operator.
    pub lacking_since: Option<Instant>,
    pub survey: Survey,
}

impl Run {
    pub fn new(
        summary: RunSummary,
        order: Result<Arc<Order>, Lacking>,
        cancel: CancellationToken,
    ) -> Arc<Run> {
        Arc::new(Run {
            id: summary.id.clone(),
            operator: summary.operator.clone(),
            cancel,
            operator_requests: OperatorRequests::default(),
            faults: FaultTracker::default(),
            progress: Mutex::default(),
            state: Mutex::new(State {
                summary,
                order,
                cancelled: false,
                lacking_since: None,
                survey: Survey::default(),
            }),
            past: Mutex::default(),
            updates: broadcast::Sender::new(UPDATES_IN_FLIGHT),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn progress(&self) -> MutexGuard<'_, ProgressCounter> {
        lock(&self.progress)
    }

    pub fn summary(&self) -> RunSummary {
        self.state().summary.clone()
    }

    /// Takes the locked state, so that watchers see changes in their order.
    pub fn announce(&self, state: &State) {
        let summary = Box::new(state.summary.clone());
        let _ = self.updates.send(RunUpdate::Status(summary));
    }

    pub fn tell(&self, event: &Event) {
        self.progress().count(event);
        let update = RunUpdate::Event(event.clone());
        let mut past = lock(&self.past);
        if !matches!(event, Event::Phase { .. } | Event::Operations { .. }) {
            if past.len() == REMEMBERED_EVENTS {
                past.pop_front();
            }
            past.push_back(update.clone());
        }
        let _ = self.updates.send(update);
    }

    pub fn watch(self: Arc<Self>, replay: bool, attend: bool) -> mpsc::Receiver<RunUpdate> {
        let (watcher, queue) = mpsc::channel(16);
        let (mut first, mut updates) = {
            let past = lock(&self.past);
            let told = past.iter().filter(|_| replay).cloned();
            (told.collect::<Vec<_>>(), self.updates.subscribe())
        };
        first.push(RunUpdate::Status(Box::new(self.summary())));
        let mut operator_requests = attend.then(|| self.operator_requests.attend());
        tokio::spawn(async move {
            let mut first = first.into_iter();
            loop {
                let update = match first.next() {
                    Some(update) => update,
                    None => tokio::select! {
                        // The end is the last update, so falling behind never loses it.
                        update = updates.recv() => match update {
                            Ok(update) => update,
                            Err(broadcast::error::RecvError::Lagged(_)) => continue,
                            Err(broadcast::error::RecvError::Closed) => return,
                        },
                        Some(due) = async {
                            let operator_requests = operator_requests.as_mut()?;
                            operator_requests.changed().await.ok()?;
                            Some(operator_requests.borrow_and_update().clone())
                        } => RunUpdate::Commands(due),
                        () = watcher.closed() => return,
                    },
                };
                let is_last = matches!(&update, RunUpdate::Status(run) if run.state.has_ended());
                if watcher.send(update).await.is_err() || is_last {
                    return;
                }
            }
        });
        queue
    }
}
