//! A caller's connection and the one to its server, and the passing of bytes in any protocol.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::{sleep, timeout};

use super::rules::{Hit, Rules};
use super::sockets::{Baseline, Meter, Route};
use super::turns::Turns;
use crate::waiting::lock;

const READ_SIZE: usize = 16 * 1024;

/// What looks like an answer may precede the end of the request, as a TLS session ticket does. So
/// the caller's bytes still pass for this long before the reset.
const REST_OF_REQUEST: Duration = Duration::from_millis(10);
/// How long a server whose answer is dropped may go on sending it.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

/// The bytes that have come from one end, and have not been passed on yet.
pub(super) struct Inbox<'a> {
    pub half: ReadHalf<'a>,
    pub bytes: BytesMut,
}

impl<'a> Inbox<'a> {
    pub fn new(half: ReadHalf<'a>) -> Inbox<'a> {
        let bytes = BytesMut::new();
        Inbox { half, bytes }
    }

    /// Waits for more, and says whether there was any. It may be cancelled without loss.
    pub async fn fill(&mut self) -> io::Result<bool> {
        self.bytes.reserve(READ_SIZE);
        Ok(self.half.read_buf(&mut self.bytes).await? > 0)
    }

    /// Passes on all that it holds. It may be cancelled without loss.
    pub async fn flush(&mut self, to: &mut WriteHalf<'_>) -> io::Result<()> {
        to.write_all_buf(&mut self.bytes).await
    }

    /// Throws away all that comes, until the end closes.
    pub async fn drain(&mut self) {
        while let Ok(true) = self.fill().await {
            self.bytes.advance(self.bytes.len());
        }
    }
}

pub(super) struct Relay<'a> {
    pub from_caller: Inbox<'a>,
    pub to_caller: WriteHalf<'a>,
    pub from_server: Inbox<'a>,
    pub to_server: WriteHalf<'a>,
    pub caller: Meter,
    pub server: Meter,
    pub route: Route,
    pub rules: &'a Rules,
}

impl<'a> Relay<'a> {
    pub fn new(
        caller: &'a mut TcpStream,
        server: &'a mut TcpStream,
        route: Route,
        rules: &'a Rules,
    ) -> Relay<'a> {
        let meters = (Meter::of(caller), Meter::of(server));
        let ((from_caller, to_caller), (from_server, to_server)) = (caller.split(), server.split());
        Relay {
            from_caller: Inbox::new(from_caller),
            to_caller,
            from_server: Inbox::new(from_server),
            to_server,
            caller: meters.0,
            server: meters.1,
            route,
            rules,
        }
    }

    pub fn baseline(&self) -> Baseline {
        Baseline::take(self.caller, self.server)
    }

    /// Passes both ways until both have closed, or `drop-reply` hits.
    pub async fn pass_bytes(&mut self) -> io::Result<()> {
        let turns = Mutex::new(Turns::default());
        let (from_caller, to_server) = (&mut self.from_caller, &mut self.to_server);
        let (from_server, to_caller) = (&mut self.from_server, &mut self.to_caller);
        let (rules, route) = (self.rules, self.route);
        let requests = async {
            loop {
                lock(&turns).caller_sent(&from_caller.bytes);
                // A server that has gone may have left an answer, which the other half passes on.
                if from_caller.flush(to_server).await.is_err() {
                    return Ok(Some(io::Error::from(io::ErrorKind::ConnectionReset)));
                }
                if !from_caller.fill().await? {
                    let _ = to_server.shutdown().await;
                    return io::Result::Ok(None);
                }
            }
        };
        let answers = async {
            loop {
                let is_answer = lock(&turns).server_sent(&from_server.bytes);
                if let Some(hit) = is_answer.then(|| rules.hit(route, None)).flatten() {
                    sleep(REST_OF_REQUEST).await;
                    return Ok(Some(hit));
                }
                if from_server.flush(to_caller).await.is_err() {
                    // So may a caller have left a request.
                    sleep(REST_OF_REQUEST).await;
                    return Err(io::ErrorKind::ConnectionReset.into());
                }
                if !from_server.fill().await? {
                    let _ = to_caller.shutdown().await;
                    return io::Result::Ok(None);
                }
            }
        };
        let hit = {
            tokio::pin!(requests, answers);
            tokio::select! {
                biased;
                refused = &mut requests => match (refused?, answers.await?) {
                    (Some(error), None) => return Err(error),
                    (_, hit) => hit,
                },
                hit = &mut answers => match hit? {
                    None => return requests.await?.map_or(Ok(()), Err),
                    hit => hit,
                },
            }
        };
        if let Some(hit) = hit {
            let has_answered = self.server.read().bytes_received > 0;
            self.drop_reply(hit, has_answered).await;
        }
        Ok(())
    }

    /// Resets the caller's connection. The server gets an orderly end, so that it finishes its work.
    pub async fn drop_reply(&mut self, hit: Hit, has_answered: bool) {
        self.await_delivery().await;
        let is_reset = self.caller.reset();
        hit.confirm_if(has_answered && is_reset);
        drop(hit);
        let _ = self.to_server.shutdown().await;
        let _ = timeout(DRAIN_TIMEOUT, self.from_server.drain()).await;
    }

    /// A reset throws away what the kernel has not sent yet, which the other end would have got.
    pub async fn await_delivery(&self) {
        let is_waiting = || {
            [self.caller, self.server]
                .iter()
                .any(|it| it.read().is_sending)
        };
        let delivered = async {
            while is_waiting() {
                sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = timeout(DRAIN_TIMEOUT, delivered).await;
    }
}
