//! `refute ui`, asked over HTTP and driven in a browser. `fleet::ui` has it on a coordinator.

mod browser;
mod history;
mod live;
mod refusals;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::toy::Running;
use crate::support::{Sandbox, wait_until};
pub use browser::Browser;

pub const MARKUP: &str = "<img src=x onerror=alert(1)></td><b>&amp;";
/// What the page has if [`MARKUP`] is ever taken for markup.
pub const COUNT_MARKUP: &str = "document.querySelectorAll('main img, main b, dialog img').length";

pub struct Ui {
    pub url: String,
    pub process: Running,
}

pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Ui {
    pub fn start(mut command: Command) -> Ui {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let process = Running(Some(child));
        let url = lines.next().expect("it printed no address").unwrap();
        Ui { url, process }
    }

    fn of(sandbox: &Sandbox, arguments: &[&str]) -> Ui {
        let mut command = sandbox.command(&[&["ui"], arguments].concat());
        command.stderr(Stdio::null());
        Ui::start(command)
    }

    fn host(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    fn token(&self) -> &str {
        self.url.split_once("?token=").unwrap().1
    }

    /// `line` is a method and a path. Each header ends in CRLF.
    fn send(&self, line: &str, headers: &str) -> Answer {
        let (mut link, mut answer) = (TcpStream::connect(self.host()).unwrap(), String::new());
        let request = format!("{line} HTTP/1.0\r\n{headers}\r\n");
        link.write_all(request.as_bytes()).unwrap();
        link.read_to_string(&mut answer).unwrap();
        let (head, body) = answer.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    fn get(&self, path: &str) -> Answer {
        self.send(
            &format!("GET {path}"),
            &format!("Host: {}\r\n", self.host()),
        )
    }

    /// With the token. `line` ends in `?` or in a parameter.
    fn ask(&self, line: &str) -> Answer {
        let host = format!("Host: {}\r\n", self.host());
        self.send(&format!("{line}&token={}", self.token()), &host)
    }

    fn overview(&self, query: &str) -> Value {
        let answer = self.ask(&format!("GET /overview?{query}"));
        serde_json::from_str::<Value>(&answer.body).unwrap()["overview"].take()
    }

    #[track_caller]
    fn await_overview(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut overview = Value::Null;
        wait_until(what, || {
            overview = self.overview("");
            holds(&overview)
        });
        overview
    }

    /// The path under which a run's files are served, up to its last slash.
    fn files_of(&self, run: &str) -> String {
        let answer: Value = serde_json::from_str(&self.ask("GET /overview?").body).unwrap();
        let mut reports = answer["reports"].as_array().unwrap().iter();
        let report = reports.find(|pair| pair[0] == run).unwrap()[1].as_str();
        report.unwrap().replace("report.html", "")
    }
}

/// A plan whose one node is paused for longer than a test waits.
pub fn plan_with_a_long_pause(name: &str) -> Value {
    let pause = json!({"type": "pause", "target": "all", "at": "100ms", "for": "100s"});
    json!({
        "name": name,
        "vars": {"note": ""},
        "system": {"nodes": 1, "start": "sleep 600"},
        "claims": [{"id": "C", "category": "operational", "statement": "It works."}],
        "scenarios": [{"name": name, "falsifies": "C", "duration": "110s", "faults": [pause]}],
    })
}

/// Runs a plan that passes unless the file `broken` exists, into `runs/OUT`.
fn run_quickly(sandbox: &Sandbox, name: &str, out: &str) {
    let command = format!("test ! -e {}", sandbox.path("broken").display());
    let plan = json!({
        "name": name,
        "vars": {"build": ""},
        "system": {"nodes": 1, "start": "sleep 600"},
        "claims": [{"id": "C", "category": "operational", "statement": "It works."}],
        "scenarios": [{"name": "s", "falsifies": "C", "command": command}],
    });
    sandbox.write("plan.yaml", plan.to_string());
    let ended = sandbox.refute(&[
        "run",
        "plan.yaml",
        "--tier=smoke",
        &format!("--set=build={out}"),
        &format!("--out=runs/{out}"),
    ]);
    ended.exited(sandbox.path("broken").exists().into());
}

fn spawn(sandbox: &Sandbox, arguments: &[&str]) -> Running {
    let mut command = sandbox.command(arguments);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    Running(Some(command.spawn().unwrap()))
}

#[track_caller]
fn exit_code(mut run: Running) -> Option<i32> {
    let child = run.0.as_mut().unwrap();
    wait_until("the run has ended", || child.try_wait().unwrap().is_some());
    child.wait().unwrap().code()
}
