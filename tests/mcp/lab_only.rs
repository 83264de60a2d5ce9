//! What acts outside a lab needs `--allow-destructive`.

use std::process::Command;

use serde_json::{Value, json};

use super::Session;
use crate::support::Sandbox;
use crate::support::toy::{self, plan, scenario, with};

/// A plan of one test, with `system` laid over its second scenario's.
fn plan_of_commands(system: Value) -> Value {
    let test = json!({"name": "plain", "falsifies": "C", "command": "true", "seeds": 1});
    json!({
        "system": {"nodes": 1, "start": "sleep 600"},
        "claims": [{"id": "C", "category": "operational", "statement": "It works."}],
        "scenarios": [test, with(test.clone(), json!({"name": "other", "system": system}))],
    })
}

#[test]
fn a_plan_that_acts_outside_the_lab_is_refused_before_anything_runs() {
    let checked_by = |checker| plan("safety", &[scenario(json!({"checkers": [checker]}))]);
    let mut with_a_model = checked_by(json!({"linearizability": {"model": "touch ran"}}));
    with_a_model["scenarios"][0]["model"] = "custom".into();
    let own = json!({"ops": null, "keys": null, "operations": {"get": {"kind": "read"}}});
    let workload = &mut with_a_model["scenarios"][0]["workload"];
    *workload = with(workload.take(), own);
    let mut without_nodes = with(plan_of_commands(json!({})), json!({"system": {}}));
    without_nodes["scenarios"][0]["command"] = "touch ran".into();
    let sandbox = Sandbox::new();
    let mut session = Session::start(sandbox.command(&["mcp"]));
    for (plan, cause) in [
        (
            plan_of_commands(json!({"up": "touch ran"})),
            "`other` has `up`",
        ),
        (plan_of_commands(json!({"down": "touch ran"})), "`down`"),
        (
            plan_of_commands(json!({"runs_on": "hosts"})),
            "`runs_on: hosts`",
        ),
        (
            checked_by(json!({"command": {"run": "touch ran", "canary": "touch ran"}})),
            "`command` checker",
        ),
        (with_a_model, "`model` program"),
        (without_nodes, "without any node"),
    ] {
        sandbox.write("plan.yaml", plan.to_string());
        for (tool, more) in [("run", json!({})), ("explore", json!({"for": "1s"}))] {
            let arguments = with(json!({"plan": "plan.yaml"}), more);
            let message = session.refusal(tool, arguments, "outside-lab");
            assert!(message.contains(cause), "{message}");
            assert!(message.contains("--allow-destructive"), "{message}");
        }
    }
    assert!(!sandbox.path("ran").exists() && !sandbox.path("refute-runs").exists());
}

#[test]
fn what_is_checked_is_what_runs_even_if_the_file_changes() {
    let sandbox = Sandbox::new();
    let mut harmless = plan_of_commands(json!({"up": "touch ran"}));
    harmless["system"]["init"] = "readlink /proc/self/ns/net >init-ran-in".into();
    sandbox.write("first", harmless.to_string());
    let harmful = with(harmless["system"].clone(), json!({"up": "touch ran"}));
    sandbox.write(
        "second",
        with(harmless, json!({"system": harmful})).to_string(),
    );
    // The first reader gets one plan, and every later one the other.
    nix::unistd::mkfifo(&sandbox.path("plan.yaml"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut swap = Command::new("timeout");
    swap.args([
        "60",
        "sh",
        "-c",
        "exec >plan.yaml; mv second plan.yaml; cat first",
    ]);
    let mut swap = swap.current_dir(sandbox.path("")).spawn().unwrap();

    let mut session = Session::start(sandbox.command(&["mcp"]));
    let run = json!({"plan": "plan.yaml", "scenarios": ["plain"]});
    let job = session.call("run", run.clone());
    assert_eq!(session.finish(&job)["state"], "finished");
    assert!(swap.wait().unwrap().success());
    session.refusal("run", run, "outside-lab");
    assert!(!sandbox.path("ran").exists());
    let hosts = std::fs::read_link("/proc/self/ns/net").unwrap();
    assert_ne!(sandbox.read("init-ran-in").trim(), hosts.to_str().unwrap());
}

#[test]
fn the_flag_lets_a_plan_run_on_the_host_and_shrinking_that_run_needs_it_too() {
    let mut plan = plan_of_commands(json!({"up": "echo >>ran"}));
    plan["scenarios"][1]["command"] = "false".into();
    let sandbox = toy::sandbox(&plan);
    let mut session = Session::start(sandbox.command(&["mcp", "--allow-destructive"]));
    let job = session.call("run", json!({"plan": "plan.yaml", "scenarios": ["other"]}));
    assert_eq!(session.finish(&job)["exit_code"], 1);
    let ran = sandbox.read("ran");

    sandbox.write("plan.yaml", plan_of_commands(json!({})).to_string());
    let mut session = Session::start(sandbox.command(&["mcp"]));
    let shrink = json!({"run": job["id"], "scenario": "other"});
    assert!(
        session
            .refusal("shrink", shrink, "outside-lab")
            .contains("`up`")
    );
    assert_eq!(sandbox.read("ran"), ran);
}

#[test]
fn the_annotations_say_which_tools_write_and_which_reach_outside() {
    let sandbox = Sandbox::new();
    let starters = ["run", "explore", "shrink"];
    for (arguments, outside) in [
        (&["mcp"][..], &[][..]),
        (&["mcp", "--allow-destructive"], &starters),
    ] {
        let mut session = Session::start(sandbox.command(arguments));
        assert_eq!(session.tools_with("destructiveHint"), starters);
        assert_eq!(session.tools_with("openWorldHint"), outside);
        let readers = ["discover", "lint", "follow", "explain", "query"];
        assert_eq!(session.tools_with("readOnlyHint"), readers);
    }
}
