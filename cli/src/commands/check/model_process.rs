//! The process of a sequential model, which answers each line with one line.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use refute_checker::{Budget, Dialogue};
use refute_history::text::harmless;
use refute_history::units::Period;

/// For each answer, the first included.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const BUDGET_CHECK_MILLIS: u8 = 20;

const MAX_ANSWER_BYTES: usize = 16 << 20;
const KEPT_ERROR_BYTES: usize = 400;

/// A pipe that has room takes this much without blocking.
const PIPE_BYTES: usize = 4096;

pub struct ModelProcess {
    /// It leads the process group, and kills it if Refute dies.
    guard: Child,
    program: Child,
    input: ChildStdin,
    output: ChildStdout,
    errors: Option<ChildStderr>,
    unread: Vec<u8>,
    last_errors: Vec<u8>,
}

fn shell(script: &str, group: u32) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", script])
        .process_group(group as i32)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

impl ModelProcess {
    pub fn start(command: &str) -> io::Result<ModelProcess> {
        let guard = shell("read -r _; kill -9 0", 0)?;
        let mut program = shell(command, guard.id())?;
        let pipes = program.stdin.take().zip(program.stdout.take());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(ModelProcess {
            errors: program.stderr.take(),
            guard,
            program,
            input,
            output,
            unread: Vec::new(),
            last_errors: Vec::new(),
        })
    }

    /// Waits briefly, and moves what it can through the three pipes. Says whether anything moved.
    fn pump(&mut self, unsent: &mut &[u8], reads_output: bool) -> io::Result<bool> {
        let input = (!unsent.is_empty()).then(|| (self.input.as_fd(), PollFlags::POLLOUT));
        let output = reads_output.then(|| (self.output.as_fd(), PollFlags::POLLIN));
        let errors = (self.errors.as_ref()).map(|errors| (errors.as_fd(), PollFlags::POLLIN));
        let pipes = [input, output, errors];
        let watched = pipes.iter().flatten();
        let mut watched = Vec::from_iter(watched.map(|&(pipe, flags)| PollFd::new(pipe, flags)));
        match poll(&mut watched, BUDGET_CHECK_MILLIS) {
            Ok(0) | Err(Errno::EINTR) => return Ok(false),
            other => other?,
        };
        let mut ready = watched.iter().map(|pipe| pipe.any() == Some(true));
        let [can_write, has_output, has_errors] =
            pipes.map(|pipe| pipe.is_some() && ready.next() == Some(true));
        let mut buffer = [0; PIPE_BYTES];
        if let Some(errors) = self.errors.as_mut().filter(|_| has_errors) {
            let length = errors.read(&mut buffer)?;
            self.last_errors.extend(&buffer[..length]);
            (self.last_errors).drain(..self.last_errors.len().saturating_sub(KEPT_ERROR_BYTES));
            self.errors.take_if(|_| length == 0);
        }
        if can_write {
            *unsent = &unsent[self.input.write(&unsent[..unsent.len().min(PIPE_BYTES)])?..];
        }
        if has_output {
            match self.output.read(&mut buffer)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                length => self.unread.extend(&buffer[..length]),
            }
        }
        Ok(true)
    }

    /// How it ended and its last words, once it has closed a pipe.
    fn ending(&mut self) -> String {
        let deadline = Instant::now() + Duration::from_secs(1);
        let mut status = None;
        while Instant::now() < deadline {
            let is_talking = self.pump(&mut &[][..], false).unwrap_or(false);
            status = self.program.try_wait().ok().flatten();
            if status.is_some() && !is_talking {
                break;
            }
        }
        let ending = status.map_or("closed its input or output".to_owned(), |status| {
            format!("ended ({status})")
        });
        let errors = String::from_utf8_lossy(&self.last_errors);
        match errors.lines().rfind(|line| !line.trim().is_empty()) {
            Some(line) => format!("{ending}: {}", harmless(line.trim())),
            None => ending,
        }
    }
}

impl Dialogue for ModelProcess {
    fn ask(&mut self, line: &str, budget: &Budget) -> Result<String, String> {
        let (question, deadline) = (format!("{line}\n"), Instant::now() + ANSWER_TIMEOUT);
        let (mut unsent, mut searched) = (question.as_bytes(), 0);
        loop {
            if let Some(end) = self.unread[searched..]
                .iter()
                .position(|&byte| byte == b'\n')
            {
                let answer = Vec::from_iter(self.unread.drain(..=searched + end));
                let answer = String::from_utf8(answer);
                return answer.map_err(|_| "answered with bytes that are not UTF-8".to_owned());
            }
            searched = self.unread.len();
            if searched > MAX_ANSWER_BYTES {
                return Err(format!(
                    "printed a line of over {} MiB",
                    MAX_ANSWER_BYTES >> 20
                ));
            } else if budget.is_expired() {
                return Err("was stopped".to_owned());
            } else if Instant::now() > deadline {
                let timeout = Period(ANSWER_TIMEOUT);
                return Err(format!(
                    "gave no answer in {timeout}; it must flush each line"
                ));
            }
            self.pump(&mut unsent, true).map_err(|_| self.ending())?;
        }
    }
}

impl Drop for ModelProcess {
    fn drop(&mut self) {
        // The guard is not yet reaped, so the group's id is still ours.
        let _ = killpg(Pid::from_raw(self.guard.id() as i32), Signal::SIGKILL);
        let _ = self.program.kill();
        let _ = (self.program.wait(), self.guard.wait());
    }
}
