//! Takes one snapshot of the node, from inside its network namespace.

use std::io::{Read, Seek};

use refute_history::{Options, Snapshot, SnapshotError};
use refute_plan::Observer;
use refute_proto::{Capture, Captured, Refusal, Request, SnapshotSource};
use refute_workload::{Render, snapshots};
use serde_json::json;

use super::Session;
use crate::{assertions, blocking, lock};

fn failed(cause: impl ToString) -> SnapshotError {
    SnapshotError::Failed(cause.to_string())
}

impl Session {
    /// Whether it asks for a snapshot or a command that was asked for before, as probes do every
    /// second. The audit log has each once.
    pub fn has_observed(&self, request: &Request) -> bool {
        let asked = match request {
            Request::Observe(source) => json!(source),
            Request::Run { step, .. } => json!({"run": step}),
            _ => return false,
        };
        !lock(&self.observed).insert(asked.to_string())
    }

    pub(super) async fn observe(&self, source: SnapshotSource) -> Result<Captured, Refusal> {
        let observer = match source {
            SnapshotSource::Observer(observer) => *observer,
            SnapshotSource::Assertions => {
                let folder = self.home.join(assertions::FOLDER);
                return blocking(move || Ok(assertions::read(&folder).map(Capture::Text))).await;
            }
        };
        let (policy, timeout) = (&self.node.agent.config.policy, observer.timeout());
        if let Some(command) = &observer.command {
            policy.allow_command("the `command` of a snapshot")?;
            return self.observe_by_command(command, &observer).await;
        }
        policy.allow_tls(&observer.options, &self.node.env)?;
        // A container that has been replaced has another network.
        self.locate().await?;
        // One that is down has no address.
        let endpoint = match self.endpoint(None) {
            Ok(endpoint) => endpoint,
            Err(cause) => return Ok(Err(failed(cause))),
        };
        let asked = async move {
            let options = &observer.options;
            let Some(template) = &observer.http else {
                let query = observer.sql.as_deref().unwrap_or_default();
                return snapshots::by_sql(query, options, &endpoint)
                    .await
                    .map(Capture::Table);
            };
            let url = endpoint
                .render
                .url(template, &Options::new())
                .map_err(failed)?;
            snapshots::by_http(&url, options, &endpoint)
                .await
                .map(Capture::Text)
        };
        let answered = self.drive(async move { tokio::time::timeout(timeout.0, asked).await });
        Ok(
            (answered.await?)
                .unwrap_or_else(|_| Err(failed(format!("no answer within {timeout}")))),
        )
    }

    async fn observe_by_command(
        &self,
        template: &str,
        observer: &Observer,
    ) -> Result<Captured, Refusal> {
        let script = self.node.command(template, &Options::new());
        let (node, stop, timeout) = (
            self.node.clone(),
            self.aborted.clone(),
            observer.timeout().0,
        );
        let run = move || {
            let shell = node.shell(timeout, &stop);
            let (script, mut output) = (
                script.map_err(failed)?,
                tempfile::tempfile().map_err(failed)?,
            );
            let limit = Snapshot::MAX_BYTES as u64;
            let outcome = node.within(|| shell.run_into(&script, Some((&output, limit))));
            let outcome = outcome.map_err(failed)?;
            if output.metadata().map_err(failed)?.len() > limit {
                return Err(SnapshotError::over_max_bytes());
            } else if !outcome.succeeded() {
                return Err(failed(format!("its command {}", outcome.summary())));
            }
            let mut bytes = Vec::new();
            output.rewind().map_err(failed)?;
            output.take(limit).read_to_end(&mut bytes).map_err(failed)?;
            Ok(Capture::Text(bytes))
        };
        blocking(move || Ok(run())).await
    }
}
