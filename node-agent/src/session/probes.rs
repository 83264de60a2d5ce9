//! One look at whether a node is ready, or settled.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use http::StatusCode;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use refute_history::Options;
use refute_plan::{Ready, Step};
use refute_proto::{Condition, Refusal};
use refute_workload::{ProbeError, Render, connect_exempt};
use tokio::time::timeout;

use super::Session;

/// A network probe that hangs is given up after this long, and made anew.
pub(super) const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub(super) enum NotReady {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("it has no address")]
    NoAddress,
    /// What [`Render`] says of the URL's template.
    #[error("{0}")]
    Template(String),
    #[error("port {0} does not accept connections: {1}")]
    Port(u16, NetworkError),
    #[error("{0} is not ready: {1}")]
    Url(String, NetworkError),
    #[error("`{key}` {summary}")]
    Command { key: &'static str, summary: String },
    #[error(transparent)]
    Driver(#[from] ProbeError),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NetworkError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("no answer")]
    NoAnswer,
    #[error(transparent)]
    Connect(#[from] io::Error),
    #[error("{0}")]
    Exchange(Box<dyn std::error::Error + Send + Sync>),
    #[error("it answers {0}")]
    Status(StatusCode),
}

impl Session {
    pub(super) async fn probe(
        &self,
        condition: Condition,
        limit: Duration,
    ) -> Result<(), NotReady> {
        let group = &self.opening.group;
        if let Some(ready) = &group.ready {
            self.probe_ready(ready, limit).await?;
        }
        if condition >= Condition::DriverSettled {
            self.driver_settled().await?;
        }
        match group
            .settle
            .as_ref()
            .and_then(|settle| settle.until.as_ref())
        {
            Some(until) if condition == Condition::Settled => {
                self.probe_command("settle.until", until, limit).await
            }
            _ => Ok(()),
        }
    }

    async fn probe_ready(&self, ready: &Ready, limit: Duration) -> Result<(), NotReady> {
        let location = self.locate().await?;
        if let Some(port) = ready.tcp {
            let address = SocketAddr::new(
                *location.addresses.first().ok_or(NotReady::NoAddress)?,
                port,
            );
            let connect = async move {
                connect_exempt(address).await?;
                Ok(())
            };
            self.probe_inside(connect)
                .await
                .map_err(|cause| NotReady::Port(port, cause))?;
        }
        if let Some(template) = &ready.http {
            let url = self
                .node
                .url(template, &Options::new())
                .map_err(NotReady::Template)?;
            self.probe_inside(get(url.clone()))
                .await
                .map_err(|cause| NotReady::Url(url, cause))?;
        }
        match &ready.command {
            Some(command) => self.probe_command("ready.command", command, limit).await,
            None => Ok(()),
        }
    }

    async fn probe_inside(
        &self,
        probe: impl Future<Output = Result<(), NetworkError>> + Send + 'static,
    ) -> Result<(), NetworkError> {
        let probed = timeout(PROBE_TIMEOUT, self.inside.run(probe))
            .await
            .map_err(|_| NetworkError::NoAnswer)?;
        probed?
    }

    async fn probe_command(
        &self,
        key: &'static str,
        step: &Step,
        limit: Duration,
    ) -> Result<(), NotReady> {
        let outcome = self.run(step, limit).await?;
        match outcome.succeeded() {
            true => Ok(()),
            false => Err(NotReady::Command {
                key,
                summary: outcome.summary(),
            }),
        }
    }
}

async fn get(url: String) -> Result<(), NetworkError> {
    let exchange = async {
        let uri: http::Uri = url.parse()?;
        let authority = uri.authority().filter(|_| uri.scheme_str() == Some("http"));
        let authority = authority.ok_or("only http:// can be probed; use `tcp` or `command`")?;
        let host = authority.host().trim_matches(['[', ']']);
        let stream = connect_exempt((host, uri.port_u16().unwrap_or(80))).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
        let path = uri.path_and_query().map_or("/", |path| path.as_str());
        let request = http::Request::get(path).header("host", authority.as_str());
        let response = sender
            .send_request(request.body(Empty::<Bytes>::new())?)
            .await?;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(response.status())
    };
    match exchange.await.map_err(NetworkError::Exchange)? {
        status if status.is_success() || status.is_redirection() => Ok(()),
        status => Err(NetworkError::Status(status)),
    }
}
