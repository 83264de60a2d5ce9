//! Passes HTTP/1 one exchange at a time, with every byte as it came.
//!
//! At anything unexpected it stops looking, and the rest of the connection passes as plain bytes.

use std::future::pending;
use std::io;
use std::time::Duration;

use bytes::Buf;
use tokio::io::AsyncWriteExt;
use tokio::net::tcp::WriteHalf;
use tokio::time::sleep;

use super::framing::{MAX_HEAD, Message, Parsed, RequestHead, ResponseHead};
use super::http2::begins_with_settings;
use super::relay::{Inbox, Relay};
use super::rules::{Action, Hit};
use super::sockets::{Baseline, Meter};
use super::turns::HTTP2_PREFACE;

/// Bytes that stop short of a first line may be another protocol's whole request.
const FIRST_LINE_TIMEOUT: Duration = Duration::from_millis(200);

/// A larger request, or one with a larger answer, is not duplicated.
pub(super) const MAX_COPY: usize = 8 << 20;

/// The kernel's clock for TCP may tick as seldom as this.
const KERNEL_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq)]
enum Then {
    NextRequest,
    PlainBytes,
    Close,
}

/// Where the bytes of a message go.
enum Sink<'s, 'a> {
    Nowhere,
    Socket(&'s mut WriteHalf<'a>),
    /// To the socket, and up to [`MAX_COPY`] bytes to the copy.
    Both(&'s mut WriteHalf<'a>, &'s mut Vec<u8>),
}

impl Inbox<'_> {
    /// Says whether all of the message went. It may be cancelled without loss of bytes.
    async fn pass(&mut self, mut message: Message, mut sink: Sink<'_, '_>) -> io::Result<bool> {
        loop {
            let Some(mut left) = message.take(&self.bytes) else {
                return Ok(false);
            };
            if let Sink::Both(_, copy) = &mut sink
                && copy.len() <= MAX_COPY
            {
                copy.extend(&self.bytes[..left]);
            }
            while left > 0 {
                let written = match &mut sink {
                    Sink::Nowhere => left,
                    Sink::Socket(to) | Sink::Both(to, _) => {
                        match to.write(&self.bytes[..left]).await {
                            Ok(written) => written,
                            // That end may have left some last bytes, which must still pass.
                            Err(_) => return Ok(false),
                        }
                    }
                };
                self.bytes.advance(written);
                left -= written;
            }
            if message.is_over() || !self.fill().await? {
                return Ok(message.is_over());
            }
        }
    }

    /// Waits for the head of the final response, and leaves it here. Interim ones go to `interim`.
    async fn final_head(
        &mut self,
        method: &str,
        mut interim: Option<&mut WriteHalf<'_>>,
    ) -> io::Result<Option<ResponseHead>> {
        loop {
            let goes_on = match ResponseHead::parse(&self.bytes, method) {
                Parsed::Whole(head) if head.is_interim() => {
                    let sink = interim.as_deref_mut().map_or(Sink::Nowhere, Sink::Socket);
                    self.pass(head.message, sink).await?
                }
                Parsed::Whole(head) => return Ok(Some(head)),
                Parsed::Partial => self.fill().await?,
                Parsed::NotHttp => false,
            };
            if !goes_on {
                return Ok(None);
            }
        }
    }

    /// Reads all of a message without passing it on, and gives its length if it has an end.
    async fn gather(&mut self, mut message: Message) -> io::Result<Option<usize>> {
        let mut length = 0;
        while let Some(taken) = message.take(&self.bytes[length..]) {
            length += taken;
            if message.is_over() {
                return Ok(Some(length));
            }
            if length > MAX_COPY {
                break;
            }
            if !self.fill().await? {
                return Ok(message.is_unending().then_some(length));
            }
        }
        Ok(None)
    }

    /// Tells the server if the caller hangs up while it waits. It ends only with an error.
    async fn watch_for_hang_up(&mut self, to_server: &mut WriteHalf<'_>) -> io::Error {
        while self.bytes.len() < MAX_HEAD {
            match self.fill().await {
                Ok(true) => continue,
                Ok(false) if self.bytes.is_empty() => drop(to_server.shutdown().await),
                Ok(false) => {}
                Err(error) => return error,
            }
            break;
        }
        pending().await
    }
}

impl Relay<'_> {
    pub async fn pass_http(&mut self) -> io::Result<()> {
        let mut is_first = true;
        while let Some(request) = self.next_request(is_first).await? {
            is_first = false;
            let line = (request.method.as_str(), request.path.as_str());
            let hit = self.rules.hit(self.route, Some(line));
            match self.exchange(&request, hit).await? {
                Then::NextRequest => {}
                Then::PlainBytes => break,
                Then::Close => return Ok(()),
            }
        }
        match is_first && self.from_caller.bytes.starts_with(HTTP2_PREFACE) {
            true => self.pass_http2().await,
            false => self.pass_bytes().await,
        }
    }

    /// Gives nothing once an end closes, the server speaks unasked, or the bytes are not HTTP/1.
    async fn next_request(&mut self, is_first: bool) -> io::Result<Option<RequestHead>> {
        loop {
            let (asked, unasked) = (&self.from_caller.bytes, &self.from_server.bytes);
            // An HTTP/2 server does not wait for the caller's preface.
            let has_settings = is_first && begins_with_settings(unasked);
            let may_be_http2 =
                asked.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(asked);
            let server_is_quiet = unasked.is_empty() || has_settings && may_be_http2;
            match RequestHead::parse(asked) {
                _ if !server_is_quiet => return Ok(None),
                Parsed::Whole(request) => return Ok(Some(request)),
                Parsed::NotHttp if !may_be_http2 => return Ok(None),
                Parsed::NotHttp | Parsed::Partial => {}
            }
            let has_begun = has_settings || !asked.is_empty();
            let is_doubtful = is_first && has_begun && !asked.trim_ascii_start().contains(&b'\n');
            let has_more = tokio::select! {
                biased;
                more = self.from_caller.fill() => more?,
                more = self.from_server.fill() => more?,
                () = async { sleep(FIRST_LINE_TIMEOUT).await }, if is_doubtful => false,
            };
            if !has_more {
                return Ok(None);
            }
        }
    }

    async fn exchange(&mut self, request: &RequestHead, hit: Option<Hit>) -> io::Result<Then> {
        let Some(hit) = hit else {
            return self.forward(request, None).await;
        };
        let before = self.baseline();
        match hit.action() {
            Action::Delay(by) => self.forward(request, Some((hit, by, before))).await,
            Action::Status(status) => self.answer(request, status, hit, before).await,
            Action::DropRequest => {
                self.await_delivery().await;
                let is_reset = self.caller.reset();
                hit.confirm_if(is_reset && before.server_got_nothing());
                Ok(Then::Close)
            }
            Action::DropReply | Action::ResetBeforeReply => match self.ask(request, None).await? {
                (Some(_), _) if hit.is_in_force() => {
                    self.drop_reply(hit, before.server_answered()).await;
                    Ok(Then::Close)
                }
                asked => self.pass_answer(asked).await,
            },
            Action::Duplicate => self.duplicate(request, hit).await,
        }
    }

    /// Sends the request on, and waits for the head of its answer. Also says whether all of the
    /// request had gone by then.
    async fn ask(
        &mut self,
        request: &RequestHead,
        copy: Option<&mut Vec<u8>>,
    ) -> io::Result<(Option<ResponseHead>, bool)> {
        let answer = (self.from_server).final_head(&request.method, Some(&mut self.to_caller));
        tokio::pin!(answer);
        let sink = match copy {
            Some(copy) => Sink::Both(&mut self.to_server, copy),
            None => Sink::Socket(&mut self.to_server),
        };
        tokio::select! {
            biased;
            is_sent = self.from_caller.pass(request.message, sink) => if !is_sent? {
                return Ok((None, false));
            },
            early = &mut answer => return Ok((early?, false)),
        }
        tokio::select! {
            biased;
            head = answer => Ok((head?, true)),
            error = self.from_caller.watch_for_hang_up(&mut self.to_server) => Err(error),
        }
    }

    async fn pass_answer(&mut self, asked: (Option<ResponseHead>, bool)) -> io::Result<Then> {
        let (Some(ResponseHead { message, .. }), true) = asked else {
            return Ok(Then::PlainBytes);
        };
        if message.is_unending() {
            return Ok(Then::PlainBytes);
        }
        let sink = Sink::Socket(&mut self.to_caller);
        tokio::select! {
            biased;
            is_whole = self.from_server.pass(message, sink) => {
                Ok(if is_whole? { Then::NextRequest } else { Then::PlainBytes })
            }
            error = self.from_caller.watch_for_hang_up(&mut self.to_server) => Err(error),
        }
    }

    async fn forward(
        &mut self,
        request: &RequestHead,
        delay: Option<(Hit, Duration, Baseline)>,
    ) -> io::Result<Then> {
        let asked = self.ask(request, None).await?;
        if let Some((hit, by, before)) = delay.filter(|it| asked.0.is_some() && it.0.is_in_force())
        {
            let is_waiting = self.caller.read().is_established;
            let held = hit.hold(by).await;
            let silence = self.caller.read().since_data_was_sent + KERNEL_TICK;
            hit.confirm_if(is_waiting && before.server_answered() && silence >= held);
        }
        self.pass_answer(asked).await
    }

    /// Answers in the server's place.
    async fn answer(
        &mut self,
        request: &RequestHead,
        status: u16,
        hit: Hit,
        before: Baseline,
    ) -> io::Result<Then> {
        if request.expects_continue {
            (self.to_caller.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")).await?;
        }
        let is_whole = (self.from_caller.pass(request.message, Sink::Nowhere)).await?;
        let closes = request.message.closes || !is_whole;
        let answer = false_answer(status, closes);
        self.to_caller.write_all(answer.as_bytes()).await?;
        if closes {
            let _ = self.to_caller.shutdown().await;
        }
        // The caller's next bytes carry its acknowledgement, so they never wait for this.
        if self.from_caller.bytes.is_empty() {
            tokio::select! {
                _ = before.caller_acknowledges() => {}
                _ = self.from_caller.fill() => {}
            }
        }
        hit.confirm_if(before.caller_acknowledged() && before.server_got_nothing());
        Ok(if closes {
            Then::Close
        } else {
            Then::NextRequest
        })
    }

    /// The caller gets its answer only after the copy's, so that the copy cannot undo its next call.
    async fn duplicate(&mut self, request: &RequestHead, hit: Hit) -> io::Result<Then> {
        let mut copy = Vec::new();
        let first = match self.ask(request, Some(&mut copy)).await? {
            (Some(head), true) if head.status != 101 && copy.len() <= MAX_COPY => head.message,
            asked => return self.pass_answer(asked).await,
        };
        let gathered = hit.within_limits(self.from_server.gather(first)).await;
        let Some(length) = gathered.unwrap_or(Ok(None))?.filter(|_| hit.is_in_force()) else {
            return Ok(Then::PlainBytes);
        };
        let answer = self.from_server.bytes.split_to(length);
        let mut then = Then::NextRequest;
        if first.closes || first.is_unending() || request.message.closes {
            let elsewhere = async {
                let mut server = self.route.dial().await?;
                let meter = Meter::of(&server);
                let (from, mut to) = server.split();
                send_copy(
                    &copy,
                    request,
                    (&mut Inbox::new(from), &mut to, meter),
                    &hit,
                )
                .await
            };
            let _ = hit.within_limits(elsewhere).await;
            then = Then::PlainBytes;
        } else {
            // A server with one thread would not turn to a second connection.
            let server = (&mut self.from_server, &mut self.to_server, self.server);
            let sent = hit.within_limits(send_copy(&copy, request, server, &hit));
            if !matches!(sent.await, Some(Ok(true))) {
                then = Then::Close;
            }
        }
        self.to_caller.write_all(&answer).await?;
        Ok(then)
    }
}

/// Throws the copy's answer away, and says whether all of it came.
async fn send_copy(
    copy: &[u8],
    request: &RequestHead,
    (from_server, to_server, meter): (&mut Inbox<'_>, &mut WriteHalf<'_>, Meter),
    hit: &Hit,
) -> io::Result<bool> {
    let before = meter.read();
    to_server.write_all(copy).await?;
    // The copy has gone, whether or not it is answered.
    hit.confirm_if(false);
    let Some(head) = from_server.final_head(&request.method, None).await? else {
        return Ok(false);
    };
    let after = meter.read();
    hit.confirm_if(
        after.bytes_acknowledged > before.bytes_acknowledged
            && after.bytes_received > before.bytes_received,
    );
    from_server.pass(head.message, Sink::Nowhere).await
}

fn false_answer(status: u16, closes: bool) -> String {
    let known = http::StatusCode::from_u16(status).ok();
    let reason = known.and_then(|it| it.canonical_reason());
    let reason = reason.unwrap_or("Injected");
    let connection = if closes { "close" } else { "keep-alive" };
    let length = if status == 204 {
        ""
    } else {
        "Content-Length: 0\r\n"
    };
    format!("HTTP/1.1 {status} {reason}\r\n{length}Connection: {connection}\r\n\r\n")
}
