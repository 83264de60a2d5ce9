//! One of this binary's commands, as a child process that heals and ends when the server does.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getppid};
use serde_json::Value;
use tokio::io::BufReader;
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

use super::transport::next_line;
use crate::exit::{Exit, Failure};
use crate::own_binary;

/// The first argument of a child, before the server's process id and the command itself.
pub const CHILD_COMMAND: &str = "mcp-child";

/// The longest result is that of a query, with about 1 kB for each row.
const MAX_RESULT_BYTES: usize = 16 << 20;

const MAX_EVENT_BYTES: usize = 16 << 10;

/// Something that the child started may hold its pipes open for longer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Asks for SIGTERM when the server dies, which outlasts `exec`, and becomes the command.
pub fn exec_as_child(server: &str, arguments: impl Iterator<Item = OsString>) -> io::Error {
    if let Err(cause) = nix::sys::prctl::set_pdeathsig(Signal::SIGTERM) {
        return cause.into();
    }
    if getppid().to_string() != server {
        return io::Error::other("the server has gone already");
    }
    let mut command = std::process::Command::new(own_binary::path());
    command.args(arguments).exec()
}

/// A command line in which no value can be taken for a flag.
pub struct Invocation {
    flags: Vec<OsString>,
    operands: Vec<OsString>,
}

impl Invocation {
    pub fn of(command: &'static str) -> Invocation {
        Invocation {
            flags: [command, "--json", "--events"].map(OsString::from).into(),
            operands: Vec::new(),
        }
    }

    pub fn switch(mut self, flag: &'static str, is_on: bool) -> Invocation {
        self.flags.extend(is_on.then(|| flag.into()));
        self
    }

    /// Gives the flag once for each value.
    pub fn option<V: AsRef<OsStr>>(
        mut self,
        flag: &'static str,
        values: impl IntoIterator<Item = V>,
    ) -> Invocation {
        let joined = |value: V| [flag.as_ref(), value.as_ref()].join(OsStr::new("="));
        self.flags.extend(values.into_iter().map(joined));
        self
    }

    pub fn operand(mut self, value: impl AsRef<OsStr>) -> Invocation {
        self.operands.push(value.as_ref().to_owned());
        self
    }

    pub fn spawn(self) -> Result<Running, Failure> {
        let child = Command::new(own_binary::path())
            .args([CHILD_COMMAND, &std::process::id().to_string()])
            .args(self.flags)
            .arg("--")
            .args(self.operands)
            // Clients kill the server's whole group, and the child must live to heal.
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        child.map(Running).map_err(|cause| match cause.kind() {
            ErrorKind::InvalidInput => Failure::bad_input("usage", "an argument has a NUL byte"),
            ErrorKind::ArgumentListTooLong => {
                Failure::bad_input("usage", "an argument is too long for a command line")
            }
            _ => Failure::internal("no-runtime", format!("cannot start the command: {cause}")),
        })
    }
}

pub struct Running(Child);

/// How a child ended.
pub struct Ending {
    status: io::Result<ExitStatus>,
    /// Null if it printed no JSON.
    pub result: Value,
}

impl Running {
    /// Passes on each line of standard error. `stop` acts as Ctrl-C does.
    pub async fn finish(self, stop: &CancellationToken, mut on_line: impl FnMut(&str)) -> Ending {
        let Running(mut child) = self;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let mut result = Value::Null;
        let read_result = async {
            let line = next_line(&mut BufReader::new(stdout?), MAX_RESULT_BYTES).await?;
            result = serde_json::from_slice(&line).ok()?;
            Some(())
        };
        let read_events = async {
            let mut stderr = BufReader::new(stderr?);
            while let Some(line) = next_line(&mut stderr, MAX_EVENT_BYTES).await {
                on_line(&String::from_utf8_lossy(&line));
            }
            Some(())
        };
        let exited = CancellationToken::new();
        let wait = async {
            let _exited = exited.drop_guard_ref();
            stop.run_until_cancelled(child.wait()).await;
            // It has an id only until it has been waited for, so the id is still its own.
            if let Some(id) = child.id() {
                let _ = kill(Pid::from_raw(id as i32), Signal::SIGTERM);
            }
            child.wait().await
        };
        let read = async {
            tokio::select! {
                _ = async { tokio::join!(read_result, read_events) } => {}
                () = async { exited.cancelled().await; tokio::time::sleep(DRAIN_TIMEOUT).await } => {}
            }
        };
        let (status, ()) = tokio::join!(wait, read);
        Ending { status, result }
    }
}

impl Ending {
    pub fn exit_code(&self) -> Option<i32> {
        self.status.as_ref().ok()?.code()
    }

    pub fn has_exited_with(&self, exit: Exit) -> bool {
        self.exit_code() == Some(exit.code().into())
    }

    pub fn was_terminated(&self) -> bool {
        let status = self.status.as_ref();
        status.is_ok_and(|status| status.signal() == Some(Signal::SIGTERM as i32))
    }

    /// Why the command did not do its job, if it printed no error that says so.
    pub fn crash(&self) -> Option<Failure> {
        let how = match &self.status {
            Ok(status) => status.to_string(),
            Err(cause) => cause.to_string(),
        };
        let message = format!("the command ended with no result ({how})");
        (self.result.is_null()).then(|| Failure::internal("no-result", message))
    }
}
