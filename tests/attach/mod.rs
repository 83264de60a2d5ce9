//! `select` on hosts, through a coordinator and agents on loopback.

mod pid_file;
mod services;
mod unit;

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use crate::docker::finish;
use crate::support::{BINARY, Ended, Sandbox, wait_until};

/// Killed when it is dropped.
pub struct Daemon(pub Child);

impl Daemon {
    pub fn start(command: &mut Command, log: &std::path::Path) -> Daemon {
        let log = File::create(log).unwrap();
        command.stdin(Stdio::null());
        let command = command.stdout(log.try_clone().unwrap()).stderr(log);
        Daemon(command.spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// A coordinator, and one agent whose name is `host`.
pub struct OneHost {
    pub agent: Daemon,
    _coordinator: Daemon,
    url: String,
    sandbox: Sandbox,
}

impl OneHost {
    pub fn start(targets: &str, env: &[(&str, &str)]) -> OneHost {
        OneHost::named("host", "kill, pause, partition", targets, env)
    }

    /// With another name for the agent, and these `faults` in its policy.
    pub fn named(name: &str, faults: &str, targets: &str, env: &[(&str, &str)]) -> OneHost {
        let (sandbox, port) = (Sandbox::new(), free_port());
        let command = |line: &str| sandbox.command(&line.split(' ').collect::<Vec<_>>());
        for line in [
            "pki init --dir ca",
            "pki issue --dir ca --role coordinator --name c --host 127.0.0.1 --out coordinator",
            "pki issue --dir ca --role operator --name o --out operator",
        ] {
            Ended::from(command(line).output().unwrap()).exited(0);
        }
        let faults = format!("faults: [{faults}], max_duration: 1m, allow_commands: true");
        let policy = format!("{{ {faults}, targets: [{targets}] }}");
        sandbox.write("policy.yaml", policy);
        let serve = format!(
            "serve --pki coordinator --data data --listen 127.0.0.1:{port} --reconnect-timeout 5s"
        );
        let coordinator = Daemon::start(&mut command(&serve), &sandbox.path("coordinator.log"));
        wait_until("the coordinator listens", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        let url = format!("--coordinator=https://127.0.0.1:{port}");
        OneHost {
            agent: start_agent(&sandbox, &url, name, &[], env),
            _coordinator: coordinator,
            url,
            sandbox,
        }
    }

    /// Adds an agent with the same policy, which runs behind `wrapper`.
    pub fn join(&self, name: &str, wrapper: &[&str], env: &[(&str, &str)]) -> Daemon {
        start_agent(&self.sandbox, &self.url, name, wrapper, env)
    }

    /// Kills the first agent, and starts it again with its state.
    pub fn restart_agent(&mut self, name: &str, env: &[(&str, &str)]) {
        self.agent.0.kill().unwrap();
        self.agent.0.wait().unwrap();
        self.agent = start_agent(&self.sandbox, &self.url, name, &[], env);
    }

    /// A file of the latest run's.
    pub fn artifact(&self, path: &serde_json::Value) -> String {
        self.sandbox
            .read(&format!("out/{}", path.as_str().unwrap()))
    }

    pub fn spawn(&self, system: &str, scenario: &str) -> Child {
        (self.sandbox).write("plan.yaml", crate::docker::plan(system, scenario));
        let _ = fs::remove_dir_all(self.sandbox.path("out"));
        let run = ["run", "plan.yaml", "--json", "--tier=smoke", "--out=out"];
        let mut command = self.sandbox.command(&run);
        command.args([&self.url, "--pki=operator"]);
        let command = command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command.spawn().unwrap()
    }

    pub fn run(&self, system: &str, scenario: &str) -> Ended {
        finish(self.spawn(system, scenario))
    }
}

fn start_agent(
    sandbox: &Sandbox,
    url: &str,
    name: &str,
    wrapper: &[&str],
    env: &[(&str, &str)],
) -> Daemon {
    let issue = format!("pki issue --dir ca --role agent --name {name} --out {name}");
    if !sandbox.path(name).exists() {
        sandbox.refute(&Vec::from_iter(issue.split(' '))).exited(0);
    }
    let flags = format!("agent {url} --pki {name} --state state-{name} --policy policy.yaml");
    let mut agent = Command::new("env");
    agent.args(wrapper).arg(BINARY).args(flags.split(' '));
    agent.arg(format!("--label=name={name}"));
    agent
        .current_dir(sandbox.path(""))
        .envs(env.iter().copied());
    let log = sandbox.path(&format!("agent-{name}.log"));
    let agent = Daemon::start(&mut agent, &log);
    wait_until("the agent joins", || {
        fs::read_to_string(&log).unwrap().contains("joined")
    });
    agent
}

impl Drop for OneHost {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let files = fs::read_dir(self.sandbox.path("")).unwrap().flatten();
            for log in files.filter(|it| it.file_name().to_string_lossy().starts_with("agent-")) {
                eprintln!("{}", fs::read_to_string(log.path()).unwrap());
            }
        }
    }
}

pub const PAUSE_THEN_KILL: &str = "command: sleep 3, duration: 3s, combination: One at a time.,
    faults: [{ type: pause, at: 100ms, for: 300ms }, { type: kill, at: 600ms, for: 1500ms }]";
