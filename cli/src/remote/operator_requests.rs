//! Runs the plan's commands on the operator's machine, when the coordinator says that they are due.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use refute_coordinator::campaign::RunRequest;
use refute_coordinator::{OperatorCommand, fleet};
use refute_history::CommandOutcome;
use refute_proto::{CheckStep, OperatorRequest, RunOrder};
use tempfile::TempDir;
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Coordinator;
use crate::local;

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub struct OperatorRequests<'a> {
    request: &'a RunRequest,
    context: Arc<Context>,
    /// Each is run once, however often it is announced. Dropping its guard stops it.
    begun: HashMap<String, (DropGuard, Option<CommandOutcome>)>,
    running: JoinSet<(String, CommandOutcome)>,
}

struct Context {
    coordinator: Coordinator,
    run: String,
    env: BTreeMap<String, String>,
    /// For the histories of `command` checkers.
    scratch: std::io::Result<TempDir>,
}

impl<'a> OperatorRequests<'a> {
    pub fn new(coordinator: &Coordinator, request: &'a RunRequest, run: &RunOrder) -> Self {
        OperatorRequests {
            request,
            context: Arc::new(Context {
                coordinator: coordinator.clone(),
                run: run.id.clone(),
                env: run.env.clone(),
                scratch: tempfile::tempdir(),
            }),
            begun: HashMap::new(),
            running: JoinSet::new(),
        }
    }

    /// Starts what is new and stops what is no longer due. Returns outcomes that are still awaited.
    pub fn keep_to(&mut self, due: Vec<OperatorRequest>) -> Vec<(String, CommandOutcome)> {
        self.begun
            .retain(|id, _| due.iter().any(|asked| asked.id == *id));
        let mut unheard = Vec::new();
        for asked in due {
            match self.begun.get(&asked.id) {
                Some((_, outcome)) => unheard.extend(outcome.clone().map(|done| (asked.id, done))),
                None => self.begin(asked),
            }
        }
        unheard
    }

    fn begin(&mut self, asked: OperatorRequest) {
        let (context, stop) = (self.context.clone(), CancellationToken::new());
        self.begun
            .insert(asked.id.clone(), (stop.clone().drop_guard(), None));
        let scratch = context
            .scratch
            .as_ref()
            .map_or(Path::new(""), TempDir::path);
        let recipe = fleet::recipe_for(self.request, &asked, scratch);
        let dir = self.request.plan_dir.clone();
        self.running.spawn(async move {
            let command = async {
                let recipe = recipe.ok_or("the operator's plan has no such command")?;
                if let (
                    Some((CheckStep::OnHistory | CheckStep::WithModel { .. }, from)),
                    Some((_, to)),
                ) = (&asked.check, &recipe.check)
                {
                    let fetched = stop.run_until_cancelled(context.fetch(from, to)).await;
                    fetched.ok_or("it was stopped")??;
                }
                Ok::<_, Cause>(OperatorCommand {
                    script: recipe.script()?,
                    recipe,
                    env: context.env.clone(),
                    timeout: asked.timeout.0,
                    reaches_nodes: false,
                    stop: stop.clone(),
                })
            };
            let outcome = match command.await {
                Ok(command) => local::run_here(command, Vec::new(), dir).await,
                Err(cause) => CommandOutcome {
                    command: asked.template,
                    output: format!("cannot run the command: {cause}"),
                    ..CommandOutcome::default()
                },
            };
            (asked.id, outcome)
        });
    }

    /// `None` at once if nothing runs.
    pub async fn next_done(&mut self) -> Option<(String, CommandOutcome)> {
        let (id, outcome) = self.running.join_next().await?.ok()?;
        if let Some((_, kept)) = self.begun.get_mut(&id) {
            *kept = Some(outcome.clone());
        }
        Some((id, outcome))
    }

    /// Returns when no command runs any more.
    pub async fn stop(mut self) {
        self.begun.clear();
        while self.running.join_next().await.is_some() {}
    }
}

impl Context {
    async fn fetch(&self, path: &str, to: &Path) -> Result<(), Cause> {
        self.scratch.as_ref().map_err(ToString::to_string)?;
        let mut client = self.coordinator.connect().await?;
        let mut pieces = client.fetch(&self.run, Some(path)).await?;
        let mut file = std::fs::File::create(to)?;
        while let Some(piece) = pieces.next().await {
            file.write_all(&piece?.content)?;
        }
        Ok(())
    }
}
