//! Exports traces over OTLP. It works on threads of its own, and drops what a collector does not take.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::net::{TcpStream, UnixListener};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

use crate::exit::Failure;
use crate::output::Output;
use crate::socket_path::ShortPath;

/// The most that a collector which does not answer can add to the life of a process.
const FLUSH_TIME: Duration = Duration::from_millis(250);

const OTLP_PORT: u16 = 4317;

static ENDPOINT: OnceLock<String> = OnceLock::new();
static EXPORT: OnceLock<Option<(SdkTracerProvider, Runtime)>> = OnceLock::new();

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn of_traces(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

/// Takes the collector from the flag, or else from the standard variables.
pub fn configure(flag: Option<String>, output: &Output) -> Result<(), Failure> {
    const HINT: &str = "Refute speaks OTLP over plain gRPC, as in http://localhost:4317; a local collector can pass it on";
    let usable = |url: &str| url.starts_with("unix:") || host_and_port(url).is_some();
    let switched_off = variable("OTEL_SDK_DISABLED")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value == "none");
    let endpoint = match (flag, of_traces("ENDPOINT")) {
        (Some(url), _) if usable(&url) => url,
        (Some(url), _) => {
            return Err(
                Failure::bad_input("usage", format!("cannot export traces to `{url}`")).hint(HINT),
            );
        }
        (None, Some(url)) if !switched_off => {
            // The variables may be meant for other programs, so they never stop a run.
            if !usable(&url) || of_traces("PROTOCOL").is_some_and(|protocol| protocol != "grpc") {
                output.note(format_args!("warning: no traces are exported. {HINT}"));
                return Ok(());
            }
            url
        }
        (None, _) => return Ok(()),
    };
    ENDPOINT.get_or_init(|| match endpoint.strip_prefix("unix://") {
        Some(socket) => format!("unix://{}", ShortPath::for_good(socket.as_ref()).display()),
        None => endpoint,
    });
    Ok(())
}

fn host_and_port(url: &str) -> Option<(String, u16)> {
    let uri: http::Uri = url.parse().ok()?;
    let host = uri.host().filter(|_| uri.scheme_str() == Some("http"))?;
    Some((
        host.trim_matches(['[', ']']).to_owned(),
        uri.port_u16().unwrap_or(OTLP_PORT),
    ))
}

/// Refute's own spans, if there is a collector. No log line goes with them.
pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(
    service: &'static str,
) -> Option<impl Layer<S>> {
    let (provider, _) = EXPORT
        .get_or_init(|| start(ENDPOINT.get()?, service))
        .as_ref()?;
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("refute"));
    let own_spans = filter_fn(|about| about.is_span() && about.target().starts_with("refute"));
    Some(
        layer
            .with_location(false)
            .with_threads(false)
            .with_filter(own_spans),
    )
}

fn start(endpoint: &str, service: &'static str) -> Option<(SdkTracerProvider, Runtime)> {
    let runtime = Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .ok()?;
    let exporter = {
        let _within = runtime.enter();
        SpanExporter::builder()
            .with_tonic()
            .with_endpoint(endpoint)
            .build()
            .ok()?
    };
    let resource = match variable("OTEL_SERVICE_NAME") {
        Some(_) => Resource::builder(),
        None => Resource::builder().with_service_name(service),
    };
    let provider = SdkTracerProvider::builder().with_resource(resource.build());
    Some((provider.with_batch_exporter(exporter).build(), runtime))
}

pub fn flush() {
    if let Some(Some((provider, _))) = EXPORT.get() {
        let _ = provider.shutdown_with_timeout(FLUSH_TIME);
    }
}

/// Leads a Unix socket to the collector, for agents in a lab, which have no route to it.
pub fn relay(socket: &Path) -> Option<AbortOnDropHandle<()>> {
    let collector = host_and_port(ENDPOINT.get()?)?;
    let listener = UnixListener::bind(socket).ok()?;
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Ok((mut agent, _)) = listener.accept().await {
            let collector = collector.clone();
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut agent, &mut TcpStream::connect(collector).await?)
                    .await
            });
        }
    })))
}
