//! The model `custom`: operations that a plan names, through each driver that sends them.

mod formats;
mod http;
mod lint;
mod models;
mod postgres;
mod programs;

use refute_history::Operation;
use refute_history::formats::{ReadOptions, read};
use serde_json::{Value, json};

use crate::support::toy::with;
use crate::support::{Sandbox, repository};

/// The system's Python comes first, since a version manager's wrapper is slow to start.
fn python(arguments: &str) -> String {
    format!("PATH=/usr/bin:$PATH exec python3 -BS {{{{ plan.dir }}}}/{arguments}")
}

/// An API that takes so many orders, and a worker that has no clients.
fn shop(stock: u32) -> Value {
    let start = python(&format!("orders.py {{{{ node.dir }}}} {stock}"));
    json!({"groups": {
        "api": {"nodes": 1, "start": start, "ready": {"tcp": 8080}},
        "worker": {"nodes": 1, "start": "sleep 600"},
    }})
}

fn request(method: &str, path: &str) -> Value {
    json!({"method": method, "url": format!("http://{{{{ node.ip }}}}:8080{path}")})
}

/// Orders through the `http` driver, with `changes` made to the workload.
fn ordering(changes: Value) -> Value {
    let order = json!({"body": "{{ op.input | tojson }}", "status": {"409": "fail"}});
    let usual = json!({
        "driver": "http", "to": "api", "clients": 2, "rate": "150/s", "timeout": "5s",
        "operations": {"order": {"input": {"ref": "unique"}}},
        "options": {"requests": {"order": with(request("POST", "/orders"), order)}},
    });
    with(usual, changes)
}

/// Adds an operation and its request to a workload.
fn add(workload: &mut Value, name: &str, operation: Value, request: Value) {
    workload["operations"][name] = operation;
    workload["options"]["requests"][name] = request;
}

/// A plan whose one scenario has an invariant that always holds, with `changes` made to it.
fn plan(system: Value, workload: Value, changes: Value) -> Value {
    let scenario = json!({
        "name": "s", "falsifies": "C1", "model": "custom", "duration": "1s", "workload": workload,
        "checkers": [{"invariant": {
            "name": "ok-with-error", "plant": "UPDATE ops SET error = 'x'",
            "never": "SELECT op_id FROM ops WHERE outcome = 'ok' AND error IS NOT NULL",
        }}],
    });
    json!({
        "version": 2, "system": system, "scenarios": [with(scenario, changes)],
        "claims": [{"id": "C1", "category": "safety", "statement": "It serves.", "source": "a test"}],
    })
}

fn sandbox(plan: &Value) -> Sandbox {
    let sandbox = Sandbox::new();
    let server = repository().join("tests/own_operations/orders.py");
    sandbox.write("orders.py", std::fs::read(server).unwrap());
    sandbox.write("plan.yaml", format!("{plan:#}"));
    sandbox
}

/// Runs one trial, and gives its scenario's result.
#[track_caller]
fn run(sandbox: &Sandbox, code: i32) -> Value {
    let arguments = ["run", "plan.yaml", "--json", "--tier=smoke", "--out=out"];
    sandbox.refute(&arguments).exited(code).json()["scenarios"][0].take()
}

#[track_caller]
fn blames_the_harness(sandbox: &Sandbox, words: &str) {
    let scenario = run(sandbox, 3);
    assert_eq!(scenario["blame"], "harness", "{scenario}");
    let reason = scenario["reason"].as_str().unwrap();
    assert!(reason.contains(words), "{reason}");
}

/// The history of each trial that the run kept.
fn histories(sandbox: &Sandbox) -> Vec<Vec<Operation>> {
    let trials = sandbox.path("out/artifacts").read_dir().unwrap();
    let files =
        trials.map(|trial| std::fs::File::open(trial.unwrap().path().join("history.jsonl")));
    let ops = files
        .flatten()
        .map(|file| read(file, &ReadOptions::default()).unwrap().ops);
    ops.collect()
}

/// The operations of that name, of which there must be some.
#[track_caller]
fn named<'a>(ops: &'a [Operation], name: &str) -> Vec<&'a Operation> {
    let found = Vec::from_iter(ops.iter().filter(|op| op.op_type.name() == name));
    assert!(
        !found.is_empty(),
        "no `{name}` among {} operations",
        ops.len()
    );
    found
}
