//! Passes HTTP/2 without TLS, which is what gRPC uses, one stream at a time.
//!
//! Header compression ties all streams of a connection together. So this ends the protocol at both
//! sides, and passes each stream's headers, data, trailers and resets on.

use std::future::poll_fn;
use std::io;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::stream::{FuturesUnordered, StreamExt};
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::request::Parts;
use http::{Request, Response};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::tcp::WriteHalf;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::http1::MAX_COPY;
use super::relay::{DRAIN_TIMEOUT, Inbox, Relay};
use super::rules::{Action, Hit};
use super::sockets::Baseline;
use crate::waiting::lock;

/// One stream that is not read must not hold up the others.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 1 << 28;
/// Callers that time out cancel many streams at once, which `h2` would take for an attack.
const MAX_RESET_STREAMS: usize = 10_000;

/// How long whole answers may take to leave once another has been cut off with its server.
const FLUSH_TIME: Duration = Duration::from_millis(10);

/// Unlike `REFUSED_STREAM`, it does not tell the caller that the server did nothing.
const LOST: Reason = Reason::INTERNAL_ERROR;

pub(super) fn begins_with_settings(bytes: &[u8]) -> bool {
    matches!(bytes, [0, 0, length, 4, 0, 0, 0, 0, 0, ..] if length % 6 == 0)
}

/// One end's connection, beginning with what has been read from it already.
fn rewound<'s, 'a>(
    from: &'s mut Inbox<'a>,
    to: &'s mut WriteHalf<'a>,
) -> impl AsyncRead + AsyncWrite + Unpin {
    let read = io::Cursor::new(from.bytes.split());
    tokio::io::join(read.chain(&mut from.half), to)
}

impl Relay<'_> {
    pub async fn pass_http2(&mut self) -> io::Result<()> {
        if let Some((hit, before)) = self.pass_streams().await.map_err(io::Error::other)? {
            self.drop_reply(hit, before.server_answered()).await;
        }
        Ok(())
    }

    /// Gives the hit that is to end the whole connection, if one comes.
    async fn pass_streams(&mut self) -> Result<Option<(Hit, Baseline)>, h2::Error> {
        let (server, mut upstream) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_reset_streams(MAX_RESET_STREAMS)
            .enable_push(false)
            .handshake(rewound(&mut self.from_server, &mut self.to_server))
            .await?;
        let mut downstream = h2::server::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_reset_streams(MAX_RESET_STREAMS)
            .max_pending_accept_reset_streams(MAX_RESET_STREAMS)
            .handshake(rewound(&mut self.from_caller, &mut self.to_caller))
            .await?;
        let lost = CancellationToken::new();
        let mut streams = FuturesUnordered::new();
        let server_ended = loop {
            tokio::select! {
                biased;
                Some(ended) = streams.next() => if let Some(cut) = ended {
                    return Ok(Some(cut));
                },
                ended = &mut upstream => break ended,
                accepted = downstream.accept() => {
                    let Some((request, respond)) = accepted.transpose()? else {
                        return Ok(None);
                    };
                    // A server that is going away takes no more streams, so nor does this end.
                    if let Some(Err(_)) = server.clone().ready().now_or_never() {
                        downstream.graceful_shutdown();
                    }
                    let line = (request.method().as_str(), request.uri().path());
                    let hit = self.rules.hit(self.route, Some(line));
                    let hit = hit.map(|hit| (hit, Baseline::take(self.caller, self.server)));
                    streams.push(pass_stream(request, respond, server.clone(), hit, &lost));
                }
            }
        };
        // Answers that the server had sent still reach the caller, which opens no more streams here.
        drop(upstream);
        downstream.graceful_shutdown();
        let finishing = async {
            loop {
                tokio::select! {
                    Some(_) = streams.next() => {}
                    accepted = downstream.accept() => match accepted {
                        Some(Ok((_, mut respond))) => respond.send_reset(Reason::REFUSED_STREAM),
                        Some(Err(_)) | None => break,
                    },
                }
            }
        };
        tokio::select! {
            _ = timeout(DRAIN_TIMEOUT, finishing) => {}
            () = lost.cancelled().then(|()| sleep(FLUSH_TIME)) => {}
        }
        server_ended.map(|()| None)
    }
}

/// A stream that one end broke off, with the reason that the other end is given. One that lost its
/// whole connection has none.
struct Broken(Option<Reason>);

impl From<h2::Error> for Broken {
    fn from(error: h2::Error) -> Broken {
        // A server that goes away names the last stream that it took, and `h2` fails the later ones.
        let is_refused = error.is_go_away() && error.is_remote();
        Broken(match error.reason() {
            Some(Reason::NO_ERROR) if is_refused => Some(Reason::REFUSED_STREAM),
            _ if error.is_io() || error.is_go_away() => None,
            reason => reason.or(Some(LOST)),
        })
    }
}

impl Broken {
    fn by(reason: Reason) -> Broken {
        Broken(Some(reason))
    }

    /// gRPC tells a lost connection from a reset stream. So a caller whose server has gone gets no
    /// reset, and waits here for the end of its own connection.
    async fn reason(self, server_is_lost: &CancellationToken) -> Reason {
        if let Some(reason) = self.0 {
            return reason;
        }
        server_is_lost.cancel();
        std::future::pending().await
    }
}

async fn pass_stream(
    request: Request<RecvStream>,
    mut respond: SendResponse<Bytes>,
    server: SendRequest<Bytes>,
    hit: Option<(Hit, Baseline)>,
    lost: &CancellationToken,
) -> Option<(Hit, Baseline)> {
    let (head, mut body) = request.into_parts();
    match hit
        .as_ref()
        .map(|(hit, before)| (hit.action(), hit, before))
    {
        Some((Action::Status(status), hit, before)) => {
            let _ = respond.send_response(false_answer(&head, status), true);
            // Dropping a request that has not ended would reset its stream.
            let read = timeout(DRAIN_TIMEOUT, drain(&mut body));
            let _ = tokio::join!(read, confirm_once_acknowledged(hit, *before, true));
        }
        Some((Action::DropRequest, hit, before)) => {
            respond.send_reset(LOST);
            confirm_once_acknowledged(hit, *before, true).await;
        }
        _ => match forward(head, body, &mut respond, server, hit, lost).await {
            Ok(cut) => return cut,
            Err(broken) => respond.send_reset(broken.reason(lost).await),
        },
    }
    None
}

/// A caller may hang up as soon as it has its answer, which drops this future with its connection.
/// So the counters are read on dropping, while the sockets are still open.
async fn confirm_once_acknowledged(hit: &Hit, before: Baseline, holds_otherwise: bool) {
    struct Confirmation<'a>(&'a Hit, Baseline, bool);

    impl Drop for Confirmation<'_> {
        fn drop(&mut self) {
            let Confirmation(hit, before, holds_otherwise) = self;
            hit.confirm_if(*holds_otherwise && before.caller_acknowledged());
        }
    }

    let _on_drop = Confirmation(hit, before, holds_otherwise);
    before.caller_acknowledges().await;
}

async fn forward(
    head: Parts,
    mut body: RecvStream,
    respond: &mut SendResponse<Bytes>,
    server: SendRequest<Bytes>,
    hit: Option<(Hit, Baseline)>,
    lost: &CancellationToken,
) -> Result<Option<(Hit, Baseline)>, Broken> {
    let is_copied = (hit.as_ref()).is_some_and(|(hit, _)| hit.action() == Action::Duplicate);
    let (is_empty, copied_head) = (body.is_end_stream(), is_copied.then(|| head.clone()));
    let (answer, mut to_server) = send(server.clone(), head, is_empty).await?;
    // It is set once the whole request has gone.
    let copy = Mutex::new(is_empty.then(Vec::new));
    let requests = async {
        if !is_empty {
            match pass_body(&mut body, &mut to_server, is_copied).await {
                Ok(copied) => *lock(&copy) = copied,
                Err(Broken(reason)) => to_server.send_reset(reason.unwrap_or(Reason::CANCEL)),
            }
        }
        std::future::pending().await
    };
    let answers = async {
        let cancelled = poll_fn(|context| respond.poll_reset(context));
        let (head, mut body) = tokio::select! {
            biased;
            answer = answer => answer?.into_parts(),
            _ = cancelled => return Ok(None),
        };
        if let Some((hit, before)) = hit.filter(|(hit, _)| hit.is_in_force()) {
            match hit.action() {
                Action::Delay(by) => {
                    hit.hold(by).await;
                    hit.confirm_if(before.server_answered());
                }
                // Some servers send their headers before they do the work.
                action @ (Action::DropReply | Action::ResetBeforeReply) => {
                    let _ = timeout(DRAIN_TIMEOUT, drain(&mut body)).await;
                    if action == Action::ResetBeforeReply {
                        return Ok(Some((hit, before)));
                    }
                    let before_reset = Baseline::take(before.caller, before.server);
                    respond.send_reset(LOST);
                    confirm_once_acknowledged(&hit, before_reset, before.server_answered()).await;
                    return Ok(None);
                }
                Action::Duplicate => {
                    let before = Baseline::take(before.caller, before.server);
                    let request = copied_head.zip(lock(&copy).take());
                    if let Some((head, data)) = request {
                        let sent = hit.within_limits(send_copy(server, head, data)).await;
                        hit.confirm_if(matches!(sent, Some(Ok(()))) && before.server_answered());
                    }
                }
                Action::Status(_) | Action::DropRequest => {}
            }
        }
        let is_empty = body.is_end_stream();
        let mut to_caller = respond.send_response(Response::from_parts(head, ()), is_empty)?;
        if !is_empty && let Err(broken) = pass_body(&mut body, &mut to_caller, false).await {
            to_caller.send_reset(broken.reason(lost).await);
        }
        Ok(None)
    };
    tokio::select! {
        biased;
        never = requests => never,
        ended = answers => ended,
    }
}

async fn send(
    server: SendRequest<Bytes>,
    head: Parts,
    is_empty: bool,
) -> Result<(ResponseFuture, SendStream<Bytes>), Broken> {
    let request = Request::from_parts(head, ());
    let sent = async { server.ready().await?.send_request(request, is_empty) };
    sent.await.map_err(|_| Broken::by(Reason::REFUSED_STREAM))
}

async fn send_copy(server: SendRequest<Bytes>, head: Parts, data: Vec<u8>) -> Result<(), Broken> {
    let (answer, mut to_server) = send(server, head, false).await?;
    to_server.send_data(data.into(), true)?;
    let _ = timeout(DRAIN_TIMEOUT, drain(answer.await?.body_mut())).await;
    Ok(())
}

/// Passes data and trailers on as fast as the other end takes them. Gives the data if `is_copied`,
/// unless there is too much.
async fn pass_body(
    from: &mut RecvStream,
    to: &mut SendStream<Bytes>,
    is_copied: bool,
) -> Result<Option<Vec<u8>>, Broken> {
    let mut copy = is_copied.then(Vec::new);
    loop {
        let next = poll_fn(|context| match to.poll_reset(context) {
            Poll::Ready(reset) => Poll::Ready(Err(reset.map_or_else(Broken::from, Broken::by))),
            Poll::Pending => from.poll_data(context).map(|it| Ok(it.transpose()?)),
        });
        let Some(mut data) = next.await? else { break };
        copy.iter_mut().for_each(|copy| copy.extend(&data));
        copy.take_if(|copy| copy.len() > MAX_COPY);
        while !data.is_empty() {
            to.reserve_capacity(data.len());
            while to.capacity() == 0 {
                let granted = poll_fn(|context| to.poll_capacity(context)).await;
                granted.ok_or(Broken::by(Reason::CANCEL))??;
            }
            let part = data.split_to(to.capacity().min(data.len()));
            from.flow_control().release_capacity(part.len())?;
            let is_last = data.is_empty() && from.is_end_stream();
            to.send_data(part, is_last)?;
            if is_last {
                return Ok(copy);
            }
        }
    }
    match from.trailers().await? {
        Some(trailers) => to.send_trailers(trailers)?,
        None => to.send_data(Bytes::new(), true)?,
    }
    Ok(copy)
}

async fn drain(body: &mut RecvStream) {
    while let Some(Ok(data)) = body.data().await {
        let _ = body.flow_control().release_capacity(data.len());
    }
}

/// A gRPC call gets the code that Google's APIs pair with the status.
fn false_answer(request: &Parts, status: u16) -> Response<()> {
    let content_type = request.headers.get(http::header::CONTENT_TYPE);
    let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    let code = match status {
        400 => 3,
        401 => 16,
        403 => 7,
        404 => 5,
        408 | 504 => 4,
        409 => 10,
        412 => 9,
        429 => 8,
        499 => 1,
        500 => 13,
        501 => 12,
        502 | 503 => 14,
        _ => 2,
    };
    let answer = match is_grpc {
        true => Response::builder()
            .header(http::header::CONTENT_TYPE, "application/grpc")
            .header("grpc-status", code)
            .header("grpc-message", "injected by Refute"),
        false => Response::builder().status(status),
    };
    answer.body(()).unwrap_or_default()
}
