//! Any REST service, from a request template and a status map for each kind of operation.

mod error;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Uri};
use refute_history::redaction::CUT;
use refute_history::{ClientRoute, Model, OpType, Options, Value};
use serde_json::json;

pub(super) use self::settings::Settings;
use self::settings::{Call, Meaning};
use super::{Built, operation_json};
use crate::driver::{Answer, Connection, Driver, OpError, Request};
use crate::generators::{InitialAccounts, first_keys};
use crate::wire::Dialer;
use crate::wire::http_connection::HttpConnection;
use crate::wire::values::{empty, excerpt, misshapen, needs_output};
use crate::{ClientError, Endpoint, LoadSpec};
use error::{RequestError, ResponseError};

/// A reply may be a whole page, which would be stored with each operation.
const LONGEST_UNASKED_TEXT_BYTES: usize = 1024;

struct Http {
    settings: Settings,
    spec: LoadSpec,
    endpoint: Endpoint,
    /// Some request has been addressed to another host than the clients' node.
    has_left_node: AtomicBool,
}

fn build(settings: Settings, spec: &LoadSpec, endpoint: &Endpoint) -> Built {
    for (op_type, _) in spec.ops.iter().filter(|(_, weight)| *weight > 0.0) {
        settings.call(*op_type)?;
    }
    Ok(Arc::new(Http {
        settings,
        spec: spec.clone(),
        endpoint: endpoint.clone(),
        has_left_node: AtomicBool::new(false),
    }))
}

#[async_trait]
impl Driver for Http {
    /// Only a request's URL says where to connect, so that waits for the first request.
    async fn open(self: Arc<Self>, client: u32) -> Result<Box<dyn Connection>, OpError> {
        Ok(Box::new(Client::new(self, client)))
    }

    fn route(&self) -> ClientRoute {
        match self.has_left_node.load(Relaxed) {
            true => ClientRoute::AnyNode,
            false => ClientRoute::OwnNode,
        }
    }

    fn offers(&self, op_type: OpType) -> bool {
        self.settings.call(op_type).is_ok()
    }

    async fn initialise(self: Arc<Self>) -> Result<(), OpError> {
        let Some(call) = &self.settings.setup else {
            return Ok(());
        };
        let initial = InitialAccounts::of(&self.spec)?;
        let opening = initial
            .accounts
            .iter()
            .map(|name| (&**name, initial.balance));
        let opening = Value::map(opening);
        let mut client = Client::new(self.clone(), 0);
        for (tenant, key) in first_keys(&self.spec) {
            let mut request = Request::new(OpType::Write, key.into(), opening.clone());
            request.tenant = tenant.map(str::to_owned);
            let response = client.send(call, &request).await?;
            self.answer(call, &request, &response)?;
        }
        Ok(())
    }
}

impl Http {
    /// The origin, and the request to send there.
    fn compose(
        &self,
        call: &Call,
        names: &Options,
    ) -> Result<(Uri, http::Request<Bytes>), RequestError> {
        let render = &self.endpoint.render;
        let mut url = render
            .url(&call.url, names)
            .map_err(RequestError::Template)?;
        if url.starts_with('/') {
            let base = self.endpoint.url.as_deref();
            let base = base.ok_or(RequestError::NoBase)?;
            url.insert_str(0, base.trim_end_matches('/'));
        }
        let uri: Uri = url
            .parse()
            .map_err(|error| RequestError::Url(url.clone(), error))?;
        let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.authority())
        else {
            return Err(RequestError::Scheme(url));
        };
        let origin = Uri::builder().scheme(scheme).authority(host.clone());
        let origin = origin.path_and_query("/").build();
        let body = call.body.as_ref().map(|body| render.text(body, names));
        let body = body.transpose().map_err(RequestError::Template)?;
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str| {
            let invalid = |name: &str, error| RequestError::Header(name.to_owned(), error);
            let name = HeaderName::try_from(name).map_err(|error| invalid(name, error.into()))?;
            let value =
                HeaderValue::try_from(value).map_err(|error| invalid(name.as_str(), error.into()));
            value.map(|value| drop(headers.insert(name, value)))
        };
        set(HOST.as_str(), host.as_str())?;
        if body.is_some() {
            set(CONTENT_TYPE.as_str(), "application/json")?;
        }
        if let Some(key) = names["op"]["idempotency_key"].as_str() {
            set("idempotency-key", key)?;
        }
        for (name, variable) in &self.settings.headers_env {
            set(name, &self.endpoint.variable(variable)?)?;
        }
        for (name, template) in self.settings.headers.iter().chain(&call.headers) {
            match render
                .text(template, names)
                .map_err(RequestError::Template)?
                .as_str()
            {
                "" => {}
                value => set(name, value)?,
            }
        }
        let request = http::Request::builder()
            .method(call.method().as_str())
            .uri(uri.path_and_query().map_or("/", |path| path.as_str()))
            .body(body.unwrap_or_default().into());
        let mut request = request?;
        *request.headers_mut() = headers;
        Ok((origin?, request))
    }

    fn answer(&self, call: &Call, request: &Request, response: &Response<Bytes>) -> Answer {
        let (status, model) = (response.status(), self.spec.model);
        let said = || {
            let body = String::from_utf8_lossy(response.body());
            format!("{status} {}", excerpt(&self.endpoint.redact(&body)))
        };
        let output = match call.meaning(status) {
            Some(Meaning::Ok) => pick(call, model, request.op_type, response),
            Some(Meaning::Empty) if request.op_type == OpType::Drain => Ok(empty(Model::Set)),
            Some(Meaning::Empty) if needs_output(model, request.op_type) => Ok(empty(model)),
            Some(Meaning::Empty) => Ok(Value::Null),
            Some(Meaning::Mismatch) => return Err(OpError::mismatch()),
            Some(Meaning::Fail) => return Err(OpError::Fail(said())),
            None if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                return Err(OpError::broken(format!(
                    "the server refuses the client: {}",
                    said()
                )));
            }
            Some(Meaning::Unknown) | None => return Err(OpError::Unknown(said())),
        };
        let checked = output.and_then(|output| match misshapen(model, request, &output) {
            Some(wanted) => Err(ResponseError::Misshapen(wanted)),
            None => Ok(output),
        });
        let op_type = request.op_type;
        checked.map_err(|flaw| {
            OpError::broken(format!("the reply to `{op_type}`: {flaw}: {}", said()))
        })
    }
}

fn pick(
    call: &Call,
    model: Model,
    op_type: OpType,
    response: &Response<Bytes>,
) -> Result<Value, ResponseError> {
    let place = match call.output.as_deref() {
        None if op_type.own_kind().is_some() => return Ok(whole_body(response.body())),
        None if !needs_output(model, op_type) => return Ok(Value::Null),
        place => place.unwrap_or_default(),
    };
    if let Some(name) = place.strip_prefix(Call::HEADER) {
        let value = response.headers().get(name.trim());
        let value = value.ok_or_else(|| ResponseError::NoHeader(name.to_owned()))?;
        let value = String::from_utf8_lossy(value.as_bytes());
        return Ok(crate::wire::values::cell(model, Some(&value)));
    }
    if place == Call::TEXT {
        return Ok(String::from_utf8_lossy(response.body()).as_ref().into());
    }
    let body = serde_json::from_slice::<serde_json::Value>(response.body());
    let mut body = body.map_err(|_| ResponseError::NotJson)?;
    let found = body.pointer_mut(place).map(serde_json::Value::take);
    let found = found.ok_or_else(|| ResponseError::NothingAt(place.to_owned()))?;
    serde_json::from_value(found).map_err(ResponseError::Unreadable)
}

/// The output of an own operation whose request does not say where that is.
fn whole_body(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_else(|_| {
        let text = String::from_utf8_lossy(body);
        match text.trim() {
            "" => Value::Null,
            text if text.len() <= LONGEST_UNASKED_TEXT_BYTES => text.into(),
            text => {
                let start = &text[..text.floor_char_boundary(LONGEST_UNASKED_TEXT_BYTES)];
                format!("{start}{CUT}").into()
            }
        }
    })
}

struct Client {
    driver: Arc<Http>,
    index: u32,
    /// The origin of the last request, the way there, and the connection if it is still open.
    route: Option<(Uri, Dialer)>,
    connection: Option<HttpConnection>,
    has_sent: bool,
}

impl Client {
    fn new(driver: Arc<Http>, index: u32) -> Client {
        Client {
            driver,
            index,
            route: None,
            connection: None,
            has_sent: false,
        }
    }

    fn dialer(&mut self, origin: Uri) -> Result<&Dialer, ClientError> {
        let known = self.route.take().filter(|(known, _)| *known == origin);
        let route = match known {
            Some(route) => route,
            None => {
                self.connection = None;
                let secure = origin.scheme_str() == Some("https");
                let tls = self.driver.settings.tls.as_ref().filter(|_| secure);
                let port = if secure { 443 } else { 80 };
                let dialer = Dialer::of_url(&origin, port, tls, &self.driver.endpoint)?;
                let is_elsewhere = dialer.route() != ClientRoute::OwnNode;
                self.driver.has_left_node.fetch_or(is_elsewhere, Relaxed);
                (origin, dialer)
            }
        };
        Ok(&self.route.insert(route).1)
    }

    async fn send(&mut self, call: &Call, request: &Request) -> Result<Response<Bytes>, OpError> {
        self.has_sent = false;
        let names = Options::from_iter([
            ("client".into(), json!({ "index": self.index })),
            ("op".into(), operation_json(request).into()),
            ("url".into(), json!(self.driver.endpoint.url)),
        ]);
        let (origin, message) = self.driver.compose(call, &names).map_err(|error| {
            OpError::broken(format!("the request for `{}`: {error}", request.op_type))
        })?;
        let dialer = self.dialer(origin)?.clone();
        let mut connection = match self.connection.take().filter(HttpConnection::is_open) {
            Some(connection) => connection,
            None => HttpConnection::open(&dialer).await?,
        };
        self.has_sent = true;
        let response = connection.send(message).await?;
        self.connection = self.driver.settings.keep_alive.then_some(connection);
        Ok(response)
    }
}

#[async_trait]
impl Connection for Client {
    async fn invoke(&mut self, request: &Request) -> Answer {
        let driver = self.driver.clone();
        let call = driver.settings.call(request.op_type)?;
        let response = self.send(call, request).await?;
        driver.answer(call, request, &response)
    }

    /// A connection is kept only after a whole reply.
    fn survives_unknown(&self) -> bool {
        true
    }

    fn has_sent(&self) -> bool {
        self.has_sent
    }

    fn is_harmless(&self) -> bool {
        !self.has_sent
    }
}
