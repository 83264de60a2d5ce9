//! Follows a run to its end, across lost connections and restarts of the coordinator.

use std::time::{Duration, Instant};

use refute_coordinator::Progress;
use refute_coordinator::campaign::RunRequest;
use refute_history::text::printable;
use refute_proto::{OperatorError, RunOrder, RunState, RunSummary, RunUpdate, Watch};
use tokio_stream::StreamExt;
use tokio_util::sync::CancellationToken;

use super::operator_requests::OperatorRequests;
use super::{Coordinator, interrupted};
use crate::exit::{Exit, Failure};
use crate::output::Output;
use crate::progress;

/// Long enough for the coordinator's host to restart.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(600);

/// After Ctrl-C, somebody is waiting.
const RECONNECT_TIMEOUT_WHEN_INTERRUPTED: Duration = Duration::from_secs(10);

const TRY_AGAIN: Duration = Duration::from_millis(250);

pub struct Follower<'a> {
    coordinator: &'a Coordinator,
    id: &'a str,
    output: &'a Output,
    progress: Progress,
    /// Present for the command that started the run.
    own: Option<(RunOrder, OperatorRequests<'a>)>,
    is_quiet: bool,
    has_watched: bool,
    lost_at: Option<Instant>,
}

impl<'a> Follower<'a> {
    pub fn new(coordinator: &'a Coordinator, id: &'a str, output: &'a Output) -> Self {
        Follower {
            coordinator,
            id,
            output,
            progress: progress::on_standard_error(output),
            own: None,
            is_quiet: false,
            has_watched: false,
            lost_at: None,
        }
    }

    pub fn quietly(mut self) -> Self {
        self.progress = std::sync::Arc::new(drop);
        self.is_quiet = true;
        self
    }

    /// It submits the run, runs its operator's commands, and cancels it on Ctrl-C.
    pub(super) fn owning(mut self, request: &'a RunRequest, submission: RunOrder) -> Self {
        let requests = OperatorRequests::new(self.coordinator, request, &submission);
        self.own = Some((submission, requests));
        self
    }

    pub async fn follow(mut self, interrupt: &CancellationToken) -> Result<RunSummary, Failure> {
        let followed = match self.own {
            Some(_) => Some(self.persist(interrupt).await),
            None => interrupt.run_until_cancelled(self.persist(interrupt)).await,
        };
        if let Some((_, requests)) = self.own {
            requests.stop().await;
        }
        followed.unwrap_or_else(|| Err(interrupted().hint("the run goes on")))
    }

    async fn persist(&mut self, interrupt: &CancellationToken) -> Result<RunSummary, Failure> {
        loop {
            let cause = match self.over_one_connection(interrupt).await {
                Err(OperatorError::Unreachable(cause)) if self.has_watched => printable(&cause),
                ended => return Ok(ended?),
            };
            let since = *self.lost_at.get_or_insert_with(|| {
                let note = format!("No link to the coordinator ({cause}); trying again");
                self.output.note(note);
                Instant::now()
            });
            let (timeout, exit) = match interrupt.is_cancelled() {
                true => (RECONNECT_TIMEOUT_WHEN_INTERRUPTED, Exit::Interrupted),
                false => (RECONNECT_TIMEOUT, Exit::RefuteFailed),
            };
            if since.elapsed() > timeout {
                let message = format!("the coordinator was lost: {cause}");
                let hint = format!(
                    "the run may go on; `refute watch` and `cancel` take its id, {}",
                    self.id
                );
                return Err(Failure::new(exit, "lost-coordinator", message).hint(hint));
            }
            tokio::time::sleep(TRY_AGAIN).await;
        }
    }

    async fn over_one_connection(
        &mut self,
        interrupt: &CancellationToken,
    ) -> Result<RunSummary, OperatorError> {
        let mut client = self.coordinator.connect().await?;
        if let Some((submission, _)) = &self.own {
            client.submit(submission.clone()).await?;
            if !self.has_watched {
                self.output.note(format_args!("Run {}", self.id));
            }
        }
        let watch = Watch {
            id: self.id.to_owned(),
            replay: !self.has_watched,
            attend: self.own.is_some(),
        };
        let mut updates = client.watch(watch).await?;
        (self.has_watched, self.lost_at) = (true, None);
        let mut may_cancel = self.own.is_some();
        loop {
            let update = tokio::select! {
                update = updates.next() => update,
                () = interrupt.cancelled(), if may_cancel => {
                    may_cancel = false;
                    client.cancel(self.id).await?;
                    continue;
                }
                Some((asked, outcome)) = async { self.own.as_mut()?.1.next_done().await } => {
                    client.answer(self.id, &asked, &outcome).await?;
                    continue;
                }
            };
            let hung_up = || OperatorError::Unreachable("it hung up".to_owned());
            match update.ok_or_else(hung_up)?? {
                RunUpdate::Status(run) if run.state.has_ended() => return Ok(*run),
                RunUpdate::Status(run) => {
                    if let (RunState::Queued, Some(reason)) = (run.state, &run.reason)
                        && !self.is_quiet
                    {
                        self.output.note(printable(&format!("Queued: {reason}")));
                    }
                }
                RunUpdate::Event(event) => (self.progress)(event),
                RunUpdate::Commands(due) => {
                    let unheard = self.own.as_mut().map(|(_, requests)| requests.keep_to(due));
                    for (asked, outcome) in unheard.unwrap_or_default() {
                        client.answer(self.id, &asked, &outcome).await?;
                    }
                }
            }
        }
    }
}
