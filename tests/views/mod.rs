//! What Refute prints for a reader in a hurry: summaries, events, progress and dry runs.

mod dry_run;
mod events;
mod progress;
mod summaries;
mod summaries_of_runs;

use std::process::Command;

use serde_json::Value;

use crate::support::{BINARY, Ended, Sandbox};

const CLAIMS: &str = "claims: [{ id: C, category: operational, statement: It works. }]\n";

/// Keys of a scenario whose command lasts until its fault is over, however late that comes.
const WITH_A_FAULT: &str = "duration: 300ms, command: 'until test -e {{ node.dir }}/off; do sleep 0.02; done', \
    faults: [{ type: command, at: 50ms, for: 100ms, inject: 'touch {{ node.dir }}/on', \
    proof: 'test -e {{ node.dir }}/on', heal: 'mv {{ node.dir }}/on {{ node.dir }}/off' }]";

/// A folder with a plan whose one scenario, `s`, has these keys.
fn sleepers(keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let system = "vars: { word: none }\nsystem: { nodes: 1, start: sleep 600 }";
    let scenarios = format!("scenarios: [{{ name: s, falsifies: C, {keys} }}]");
    sandbox.write("plan.yaml", format!("{CLAIMS}{system}\n{scenarios}\n"));
    sandbox
}

/// Runs a command line as a user would paste it.
fn shell(sandbox: &Sandbox, line: &str) -> Ended {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!("refute() {{ \"$0\" \"$@\"; }}; {line}"),
        BINARY,
    ]);
    shell.current_dir(sandbox.path("")).output().unwrap().into()
}

/// Both forms of a command's summary, which are held to their size, their schema and each other.
#[track_caller]
fn summary(sandbox: &Sandbox, line: &str, code: i32) -> (Value, String) {
    let [json, text] = ["--summary --json", "--summary"].map(|flags| {
        let ended = shell(sandbox, &format!("{line} {flags}")).exited(code);
        assert!(ended.stdout.len() <= 4000, "{}", ended.stdout);
        ended
    });
    let json = json.json();
    assert_eq!(json["exit_code"], code);
    let schema = sandbox.refute(&["schema", "summary"]).exited(0).stdout;
    for key in json.as_object().unwrap().keys() {
        assert!(schema.contains(&format!("\"{key}\": {{")), "{key}");
    }
    for command in commands(&json) {
        assert_has(&text.stdout, command);
    }
    (json, text.stdout)
}

fn commands(summary: &Value) -> Vec<&str> {
    let steps = summary["next"].as_array().unwrap().iter();
    steps.filter_map(|step| step["command"].as_str()).collect()
}

/// Every line of standard error, each of which must be an event.
#[track_caller]
pub fn events(ended: &Ended) -> Vec<Value> {
    let each = ended.stderr.lines().map(|line| {
        let event: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        assert!(event["event"].is_string(), "{line}");
        event
    });
    each.collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
