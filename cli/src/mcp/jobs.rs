//! Commands that run in the background: the short ones that a call waits for, and long jobs.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::answer::Answer;
use super::child::{Ending, Invocation};
use super::progress::Progress;
use crate::exit::{Exit, Failure};

/// Each has a lab, and labs that starve each other give inconclusive verdicts.
const MAX_LIVE_JOBS: usize = 4;

/// An older job's results are still in its directory.
const MAX_REMEMBERED_JOBS: usize = 256;

/// Further short commands wait for their turn.
const MAX_SHORT_COMMANDS: usize = 4;

/// Long enough to fetch a large run.
const SHORT_COMMAND_TIMEOUT: Duration = Duration::from_secs(300);

/// A command finds bad input well within this. If it is later, `follow` gives the error.
const START_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Jobs {
    all: Mutex<VecDeque<Arc<Job>>>,
    short_commands: Semaphore,
    children: TaskTracker,
    /// Stops every job.
    leaving: CancellationToken,
}

pub struct Job {
    id: String,
    pub dir: PathBuf,
    stop: CancellationToken,
    status: watch::Sender<Status>,
}

struct Status {
    progress: Progress,
    last_answer: Option<Answer>,
}

impl Jobs {
    pub fn new(leaving: CancellationToken) -> Jobs {
        Jobs {
            all: Mutex::default(),
            short_commands: Semaphore::new(MAX_SHORT_COMMANDS),
            children: TaskTracker::new(),
            leaving,
        }
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<Arc<Job>>> {
        self.all.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a command's result and its notes. Dropping the call stops the command.
    pub async fn run_short(
        &self,
        command: Invocation,
    ) -> Result<(Value, VecDeque<String>), Answer> {
        let _turn = self.short_commands.acquire().await;
        let (child, stop) = (command.spawn()?, CancellationToken::new());
        let _stops = stop.clone().drop_guard();
        let running = self.children.spawn(async move {
            let mut progress = Progress::default();
            let ending = child.finish(&stop, |line| progress.read(line)).await;
            (ending, progress)
        });
        let Ok(Ok((ending, progress))) = timeout(SHORT_COMMAND_TIMEOUT, running).await else {
            let seconds = SHORT_COMMAND_TIMEOUT.as_secs();
            let message = format!("the command was stopped after {seconds} s");
            return Err(Failure::internal("no-result", message).into());
        };
        match ending.result.is_null() || ending.result["error"].is_object() {
            true => Err(answer_of(ending, &progress)),
            false => Ok((ending.result, progress.notes)),
        }
    }

    /// Returns once the command has accepted its input or refused it. Dropping the call stops it.
    pub async fn start(
        &self,
        id: String,
        dir: PathBuf,
        command: Invocation,
    ) -> Result<Answer, Failure> {
        let job = Arc::new(Job {
            id,
            dir,
            stop: self.leaving.child_token(),
            status: watch::Sender::new(Status {
                progress: Progress::default(),
                last_answer: None,
            }),
        });
        self.admit(job.clone(), command)?;
        let unclaimed = job.stop.clone().drop_guard();
        job.wait(START_TIMEOUT, |status| status.progress.has_begun)
            .await;
        unclaimed.disarm();
        let status = job.status.borrow();
        Ok(match &status.last_answer {
            Some(refusal) if refusal.is_error() && !status.progress.has_begun => {
                self.all().retain(|other| other.id != job.id);
                refusal.clone()
            }
            _ => job.describe(&status),
        })
    }

    fn admit(&self, job: Arc<Job>, command: Invocation) -> Result<(), Failure> {
        let mut all = self.all();
        let live = all.iter().filter(|job| job.is_live());
        let live: Vec<&str> = live.map(|job| &*job.id).collect();
        if live.len() >= MAX_LIVE_JOBS {
            let (count, ids) = (live.len(), live.join(", "));
            let message = format!("{count} jobs are running, which is the limit: {ids}");
            return Err(Failure::bad_input("too-many-jobs", message)
                .hint("`follow` one to its end, or `cancel` it"));
        }
        let child = command.spawn()?;
        let oldest = all.iter().position(|job| !job.is_live());
        if let Some(oldest) = oldest.filter(|_| all.len() >= MAX_REMEMBERED_JOBS) {
            all.remove(oldest);
        }
        all.push_back(job.clone());
        self.children.spawn(async move {
            let ending = child.finish(&job.stop, |line| job.read(line)).await;
            job.status.send_modify(|status| {
                status.last_answer = Some(job.conclude(ending, &status.progress));
            });
        });
        Ok(())
    }

    pub fn find(&self, id: &str) -> Result<Arc<Job>, Failure> {
        let found = self.all().iter().find(|job| job.id == id).cloned();
        found.ok_or_else(|| {
            Failure::bad_input("unknown-job", format!("this server has no job `{id}`")).hint(
                "a job ends with its server; `explain` and `query` take any run's id or directory",
            )
        })
    }

    /// Stops every job, and returns when each child has healed and ended.
    pub async fn stop(&self) {
        self.leaving.cancel();
        self.children.close();
        self.children.wait().await;
    }
}

fn answer_of(ending: Ending, progress: &Progress) -> Answer {
    match ending.crash() {
        Some(crash) => crash
            .hint(Vec::from(progress.notes.clone()).join("\n"))
            .into(),
        None => Answer::of(ending.result),
    }
}

impl Job {
    pub fn is_live(&self) -> bool {
        self.status.borrow().last_answer.is_none()
    }

    fn read(&self, line: &str) {
        self.status.send_modify(|Status { progress, .. }| {
            progress.read(line);
            // A run in a coordinator's queue has no events yet, but a note has told its id.
            progress.has_begun |= line.contains(&self.id);
        });
    }

    fn conclude(&self, ending: Ending, progress: &Progress) -> Answer {
        let exit_code = ending.exit_code();
        let was_interrupted = ending.has_exited_with(Exit::Interrupted);
        // Before it handles signals, it has started nothing.
        if self.stop.is_cancelled() && ending.was_terminated() {
            return Answer::default().with("state", "cancelled");
        }
        let has_failed = ending.has_exited_with(Exit::RefuteFailed);
        let answer = answer_of(ending, progress);
        let state = match (was_interrupted, has_failed || answer.is_error()) {
            (true, _) => "cancelled",
            (false, true) => "failed",
            (false, false) => "finished",
        };
        answer.with("state", state).with("exit_code", exit_code)
    }

    async fn wait(&self, longest: Duration, is_enough: impl Fn(&Status) -> bool) {
        let mut status = self.status.subscribe();
        let waiting = status.wait_for(|it| it.last_answer.is_some() || is_enough(it));
        let _ = timeout(longest, waiting).await;
    }

    pub async fn follow(&self, longest: Duration) -> Answer {
        self.wait(longest, |_| false).await;
        self.describe(&self.status.borrow())
    }

    pub fn cancel(&self) {
        self.stop.cancel();
    }

    fn describe(&self, status: &Status) -> Answer {
        let answer = status.last_answer.clone().unwrap_or_else(|| {
            let (state, left) = match self.stop.is_cancelled() {
                true => ("cancelling", None),
                false => ("running", status.progress.seconds_left()),
            };
            (Answer::of(json!(status.progress)).with("state", state))
                .with("seconds_left", left)
                .with("next", "call `follow` with this id")
        });
        answer.with("id", &self.id)
    }
}
