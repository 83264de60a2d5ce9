//! Messages as lines on standard input and output.
//!
//! The transport of `rmcp` drops bad JSON without an answer, and does not tell when the client goes.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorData, GetMeta, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdout};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

/// The longest argument of any tool is a query.
const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Stdio {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    writer: Writer,
}

#[derive(Clone)]
struct Writer(Arc<Mutex<Stdout>>);

impl Stdio {
    /// Cancels `input_ended` at the end of the input, and `output_closed` once nobody reads.
    pub fn open(input_ended: CancellationToken, output_closed: CancellationToken) -> Stdio {
        let writer = Writer(Arc::new(Mutex::new(tokio::io::stdout())));
        let (sender, received) = mpsc::channel(1);
        let errors = writer.clone();
        tokio::spawn(async move {
            read_messages(sender, errors).await;
            input_ended.cancel();
        });
        // A write would tell too, but none may be due for as long as a fault lasts.
        std::thread::spawn(move || {
            let stdout = io::stdout();
            let mut closed = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
            while poll(&mut closed, PollTimeout::NONE) == Err(Errno::EINTR) {}
            output_closed.cancel();
        });
        Stdio { received, writer }
    }
}

impl Writer {
    async fn write(self, message: ServerJsonRpcMessage) -> io::Result<()> {
        let mut line = serde_json::to_vec(&message)?;
        line.push(b'\n');
        let mut stdout = self.0.lock().await;
        stdout.write_all(&line).await?;
        stdout.flush().await
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.writer.clone().write(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.received.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The next line, or `None` at the end. Of a line over the limit, one byte too many is kept.
pub async fn next_line(input: &mut (impl AsyncBufRead + Unpin), limit: usize) -> Option<Vec<u8>> {
    let mut first = None;
    loop {
        let (mut piece, mut input) = (Vec::new(), (&mut *input).take(limit as u64 + 1));
        if input.read_until(b'\n', &mut piece).await.ok()? == 0 {
            return first;
        }
        let is_last = piece.pop_if(|byte| *byte == b'\n').is_some();
        first.get_or_insert(piece);
        if is_last {
            return first;
        }
    }
}

async fn read_messages(messages: mpsc::Sender<ClientJsonRpcMessage>, errors: Writer) {
    let (mut input, mut is_initialized) = (BufReader::new(tokio::io::stdin()), false);
    while let Some(line) = next_line(&mut input, MAX_LINE_BYTES).await {
        let is_delivered = match read_message(&line, &mut is_initialized) {
            Ok(None) => true,
            Ok(Some(message)) => messages.send(message).await.is_ok(),
            Err(answer) => errors.clone().write(*answer).await.is_ok(),
        };
        if !is_delivered {
            return;
        }
    }
}

/// `None` is for what must get no answer. An error has the request's id, if that could be read.
fn read_message(
    line: &[u8],
    is_initialized: &mut bool,
) -> Result<Option<ClientJsonRpcMessage>, Box<ServerJsonRpcMessage>> {
    let answer = |error, id| Box::new(ServerJsonRpcMessage::error(error, id));
    let unparsed = |cause: String| answer(ErrorData::parse_error(cause, None), None);
    if line.len() > MAX_LINE_BYTES {
        let cause = format!("the message is longer than {MAX_LINE_BYTES} bytes");
        return Err(unparsed(cause));
    }
    let text = str::from_utf8(line)
        .map_err(|cause| unparsed(format!("the message is not UTF-8: {cause}")))?;
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return Ok(None);
    }
    let json: Value = serde_json::from_str(text)
        .map_err(|cause| unparsed(format!("the message is not JSON: {cause}")))?;
    let has = |key: &str| json.get(key).is_some();
    // This server asks nothing, and an answer to an error could go back and forth for ever.
    if !has("method") && (has("result") || has("error")) {
        return Ok(None);
    }
    let id = RequestId::deserialize(&json["id"]).ok();
    let invalid = |cause: &'static str| answer(ErrorData::invalid_request(cause, None), id.clone());
    let is_notification = !has("id") && json["jsonrpc"] == "2.0" && json["method"].is_string();
    match ClientJsonRpcMessage::deserialize(&json) {
        Ok(JsonRpcMessage::Request(request)) => {
            match &request.request {
                ClientRequest::InitializeRequest(_) => *is_initialized = true,
                ClientRequest::PingRequest(_) => {}
                _ if json["method"] == "initialize" => {
                    let cause =
                        "`initialize` needs `protocolVersion`, `capabilities` and `clientInfo`";
                    return Err(answer(ErrorData::invalid_params(cause, None), id));
                }
                // Since 2026-07-28 a request names its version, and needs no handshake.
                other if *is_initialized || other.get_meta().protocol_version().is_some() => {}
                _ => {
                    return Err(invalid(
                        "send `initialize` first, or name the protocol's version in `_meta`",
                    ));
                }
            }
            Ok(Some(JsonRpcMessage::Request(request)))
        }
        parsed if is_notification => Ok(parsed.ok()),
        _ => Err(invalid(
            "a request is one object with `jsonrpc` (\"2.0\"), `id` (a string or an integer), `method` (a string) and perhaps `params` (an object)",
        )),
    }
}
