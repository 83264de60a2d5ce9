//! A client that speaks the protocol by hand.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::wait_until;

pub struct Session {
    server: Child,
    answers: Option<BufReader<ChildStdout>>,
}

/// The ways in which a client goes away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    EndOfInput,
    BrokenPipe,
    Terminate,
    Kill,
    KillGroup,
}

impl Session {
    pub fn uninitialized(mut command: Command) -> Session {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.process_group(0).spawn().unwrap();
        let answers = server.stdout.take().map(BufReader::new);
        Session { server, answers }
    }

    pub fn start(command: Command) -> Session {
        let mut session = Session::uninitialized(command);
        session.initialize();
        session
    }

    pub fn initialize(&mut self) {
        let client = json!({"name": "test", "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        let answer = self.request("initialize", hello);
        assert_eq!(answer["result"]["serverInfo"]["name"], "refute", "{answer}");
        self.send(br#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
    }

    pub fn send(&mut self, line: &[u8]) {
        let input = self.server.stdin.as_mut().unwrap();
        input.write_all(&[line, b"\n"].concat()).unwrap();
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        let (answers, mut line) = (self.answers.as_mut().unwrap(), String::new());
        let mut readable = [PollFd::new(answers.get_ref().as_fd(), PollFlags::POLLIN)];
        let has_answered = !answers.buffer().is_empty() || poll(&mut readable, 60_000u16) == Ok(1);
        assert!(has_answered, "the server does not answer");
        answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line:?}"))
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params});
        self.send(request.to_string().as_bytes());
        let answer = self.receive();
        assert_eq!(answer["id"], 7, "{answer}");
        answer
    }

    #[track_caller]
    pub fn result_of(&mut self, tool: &str, arguments: Value) -> Value {
        let call = json!({"name": tool, "arguments": arguments});
        self.request("tools/call", call)["result"].take()
    }

    /// The structured content of a call that succeeds.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.result_of(tool, arguments);
        assert_eq!(result["isError"], false, "{result:#}");
        result["structuredContent"].take()
    }

    /// The message of a call that fails with that code.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value, code: &str) -> String {
        let result = self.result_of(tool, arguments);
        let answer = &result["structuredContent"];
        assert_eq!(result["isError"], true, "{result:#}");
        assert_eq!(answer["error"], code, "{result:#}");
        answer["untrusted_data"]["error"]["message"].to_string()
    }

    pub fn tools_with(&mut self, hint: &str) -> Vec<Value> {
        let listed = self.request("tools/list", json!({}));
        let tools = listed["result"]["tools"].as_array().unwrap().iter();
        let tools = tools.filter(|tool| tool["annotations"][hint].as_bool().unwrap());
        tools.map(|tool| tool["name"].clone()).collect()
    }

    /// Follows a job to its end.
    #[track_caller]
    pub fn finish(&mut self, job: &Value) -> Value {
        let mut answer = job.clone();
        wait_until("the job has ended", || {
            answer = self.call("follow", json!({"id": job["id"]}));
            answer["state"] != "running" && answer["state"] != "cancelling"
        });
        answer
    }

    /// Returns the server's exit code, once it has ended.
    pub fn leave(&mut self, how: Departure) -> Option<i32> {
        let pid = Pid::from_raw(self.server.id() as i32);
        match how {
            Departure::EndOfInput => self.server.stdin = None,
            Departure::BrokenPipe => self.answers = None,
            Departure::Terminate => kill(pid, Signal::SIGTERM).unwrap(),
            Departure::Kill => kill(pid, Signal::SIGKILL).unwrap(),
            Departure::KillGroup => killpg(pid, Signal::SIGKILL).unwrap(),
        }
        // `wait` would close the input too.
        wait_until(&format!("the server ends after {how:?}"), || {
            self.server.try_wait().unwrap().is_some()
        });
        self.server.wait().unwrap().code()
    }
}

impl Drop for Session {
    /// The end of its input ends the server, once its jobs have healed.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.server.kill();
        }
        let _ = self.server.wait();
    }
}
