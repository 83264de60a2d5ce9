//! `--summary` of the commands that print no run.

use serde_json::json;

use super::{CLAIMS, assert_has, commands, shell, sleepers, summary};
use crate::run_directory::fixture;
use crate::support::Sandbox;

#[test]
fn many_histories_make_one_summary_with_the_invalid_and_the_refused_first() {
    let sandbox = fixture("run-1");
    let good = sandbox.read("run/artifacts/001-holds-seed-1/history.jsonl");
    for number in 0..150 {
        sandbox.write(&format!("good-{number}.jsonl"), &good);
    }
    let line = "refute check --model register good-* absent.jsonl run/artifacts/002*/history.jsonl";
    let (json, text) = summary(&sandbox, line, 2);
    assert_eq!(
        json["counts"],
        json!({"invalid": 1, "refused": 1, "valid": 150})
    );
    assert_eq!(json["files"][0]["anomalies"][0]["type"], "stale-read");
    assert_eq!(json["files"][1]["error"], "unreadable-file");
    for told in ["stale-read: ", "absent.jsonl: refused", "Not shown"] {
        assert_has(&text, told);
    }
}

#[test]
fn a_diff_leads_to_the_new_finding() {
    let sandbox = fixture("run-1");
    let earlier = fixture("run-1-revision-1");
    std::fs::rename(earlier.path("run"), sandbox.path("before")).unwrap();
    let (json, text) = summary(&sandbox, "refute diff before run", 1);
    assert_eq!(json["scenarios"][0]["change"], "regressed");
    assert_eq!(json["new_findings"][0]["id"], "F1");
    assert_eq!(commands(&json), ["refute explain run F1"]);
    assert_has(&text, "In the later run: This is a smoke run");
}

#[test]
fn shrinking_leads_to_the_small_plan_and_shows_the_time_left() {
    let sandbox = sleepers("command: 'false'");
    shell(&sandbox, "refute run plan.yaml --tier smoke --out 'my run'").exited(1);
    let shrunk = shell(
        &sandbox,
        "refute shrink 'my run' --scenario s --summary --json",
    )
    .exited(0);
    assert_has(&shrunk.stderr, "up to 5m 0s left");
    let shrunk = shrunk.json();
    assert_eq!(shrunk["plan"], "my run/shrunk-s.yaml");
    let again = shell(&sandbox, &format!("{} --tier smoke", commands(&shrunk)[0]));
    assert_has(&again.exited(1).stdout, "command-failed");
}

#[test]
fn a_point_that_all_replicas_have_is_listed_once() {
    let sandbox = Sandbox::new();
    let system = "system: { nodes: 3, start: 'while echo tick; do sleep 0.05; done' }";
    let scenarios = "scenarios: [{ name: s, falsifies: C, command: sleep 0.3, duration: 300ms }]";
    sandbox.write("plan.yaml", format!("{CLAIMS}{system}\n{scenarios}"));
    let (json, text) = summary(&sandbox, "refute points plan.yaml", 0);
    assert_eq!(json["points"][0]["nodes"], json!(["n1", "n2", "n3"]));
    assert_eq!(text.matches("when: { log: 'tick' }").count(), 1, "{text}");
}

#[test]
fn a_long_lint_and_a_long_discovery_say_what_they_left_out() {
    let sandbox = Sandbox::new();
    let scenarios = (0..50).map(|n| {
        format!("- {{ name: s{n}, falsifies: a-claim-that-is-not-there-{n}, command: x }}\n")
    });
    let scenarios = String::from_iter(scenarios);
    let system = "system: { nodes: 1, start: x }";
    sandbox.write(
        "plan.yaml",
        format!("{CLAIMS}{system}\nscenarios:\n{scenarios}"),
    );
    let (json, text) = summary(&sandbox, "refute lint plan.yaml", 2);
    let shown = json["errors"].as_array().unwrap().len();
    assert_eq!(json["omitted"]["errors"], 50 - shown);
    assert_has(&text, "unknown claim `a-claim-that-is-not-there-0`");
    let refused = shell(&sandbox, "refute run plan.yaml --summary").exited(2);
    assert_has(&refused.stderr, "and 47 more");

    for number in 0..200 {
        let claim = "An acknowledged write is never lost.";
        sandbox.write(&format!("docs/{number}.md"), claim);
    }
    let (json, text) = summary(&sandbox, "refute discover", 0);
    let shown = json["finds"]["claims"].as_array().unwrap().len();
    assert_eq!(json["omitted"]["claims"], 200 - shown);
    assert_has(&text, "docs/0.md:1");
}

#[test]
fn another_command_prints_the_same_with_summary() {
    let listed = |line| shell(&Sandbox::new(), line).exited(0).stdout;
    assert_eq!(
        listed("refute list faults --summary"),
        listed("refute list faults")
    );
}
