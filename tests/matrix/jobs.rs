//! Trials that overlap, and those that must not.

use std::process::Stdio;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::assert_has;
use crate::support::toy::{self, Running, with};
use crate::support::{Sandbox, wait_until};

fn plan(system: Value, command: &str) -> Value {
    let command = format!("cd {{{{ plan.dir }}}}; {command}");
    let scenario = json!({"name": "s", "falsifies": "C1", "command": command});
    let system = with(json!({"nodes": 1, "start": "sleep 600"}), system);
    with(
        toy::plan("operational", &[scenario]),
        json!({ "system": system }),
    )
}

/// Seeds 1 and 3 last until they are stopped. Seed 3 has a job only once seed 2 is on record.
fn with_a_gap() -> (Sandbox, Running) {
    let command = "touch began-{{ trial.seed }}; test {{ trial.seed }} = 2 || sleep 600";
    let sandbox = toy::sandbox(&plan(json!({}), command));
    std::fs::create_dir(sandbox.path("tmp")).unwrap();
    let mut run = sandbox.command(&["run", "plan.yaml", "--jobs=2", "--json", "--out=out"]);
    run.env("TMPDIR", sandbox.path("tmp"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let running = Running(Some(run.spawn().unwrap()));
    wait_until("two trials run at once", || {
        sandbox.path("began-1").exists() && sandbox.path("began-3").exists()
    });
    (sandbox, running)
}

fn has_no_lab(sandbox: &Sandbox) -> bool {
    sandbox.path("tmp").read_dir().unwrap().next().is_none()
}

#[test]
fn ctrl_c_stops_every_job_and_leaves_nothing() {
    let (sandbox, running) = with_a_gap();
    let ended = running.signal(Signal::SIGINT).exited(130);
    let result = ended.json();
    let outcomes = Vec::from_iter(toy::trials(&result).map(|it| &it["outcome"]));
    assert_eq!(outcomes, ["inconclusive", "held", "inconclusive"]);
    assert_has(&ended.stderr, "[2/3] s, seed 2: held");
    assert!(result["residue"] == json!([]) && has_no_lab(&sandbox));
}

#[test]
fn a_killed_run_is_judged_without_the_trials_that_were_under_way_but_not_without_one_that_ended() {
    let (sandbox, running) = with_a_gap();
    running.signal(Signal::SIGKILL);
    wait_until("the labs are gone", || has_no_lab(&sandbox));
    let result = sandbox
        .refute(&["report", "out", "--json"])
        .exited(3)
        .json();
    assert_eq!(
        Vec::from_iter(toy::trials(&result).map(|it| &it["number"])),
        [2]
    );
    assert_eq!(result["not_run"][0]["seeds"], json!([1, 3]));
    std::fs::remove_file(sandbox.path("out/artifacts/002-s-seed-2/trial.json")).unwrap();
    assert_has(
        &sandbox.refute(&["report", "out"]).exited(2).stderr,
        "it is missing",
    );
}

#[test]
fn trials_that_use_the_host_take_turns() {
    let system = json!({"up": "mkdir in-use", "down": "rmdir in-use"});
    let (_sandbox, ended) = toy::refute("run", &plan(system, "sleep 0.2"), &["--jobs=3"]);
    let ended = ended.exited(0);
    assert_has(
        &ended.stderr,
        "`s` has `up`, so nothing runs beside its trials",
    );
    assert_eq!(toy::trials(&ended.json()).count(), 3);
}
