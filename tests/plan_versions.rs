//! Version 2 of the plan format: the implied checker of data, and `tolerates`.

use serde_json::json;

use crate::lint::lint;
use crate::support::Sandbox;

const JOBS: &str = include_str!("../plan/tests/plan/fixtures/version-2.yaml");
const TOLERATES: &str = "    tolerates: [duplicate]\n";

fn version_1(plan: &str) -> String {
    plan.replace("version: 2", "version: 1")
        .replace(TOLERATES, "")
}

/// The plan with these lines in place of its `tolerates`.
fn with(lines: &str) -> String {
    JOBS.replace(TOLERATES, &format!("    {lines}\n"))
}

#[track_caller]
fn refused(plan: &str, words: &str, place: &str) {
    let report = lint(plan, &["--json"]).exited(2).json();
    let error = &report["errors"][0];
    let said = format!("{} {}", error["message"], error["hint"]);
    assert!(said.contains(words), "{report:#}");
    let line = plan.lines().position(|line| line.contains(place)).unwrap() + 1;
    assert_eq!(error["line"], line, "{report:#}");
}

#[test]
fn only_anomalies_that_the_scenario_can_report_are_tolerated() {
    lint(JOBS, &[]).exited(0);
    lint(with("tolerates: never-written"), &[]).exited(0);
    lint(with("tolerates: [divergence, lost]"), &[]).exited(0);
    for (lines, words) in [
        ("tolerates: [duplicat]", "did you mean `duplicate`?"),
        ("tolerates: [stale-read]", "unknown anomaly `stale-read`"),
        ("tolerates: [node-died]", "unknown anomaly `node-died`"),
        ("tolerates: [lost, lost]", "used twice"),
        (
            "tolerates: [lost]\n    expect: {fail: lost}",
            "both expected and tolerated",
        ),
    ] {
        refused(&with(lines), words, "tolerates");
    }
    let without_final_reads = with("tolerates: [divergence]").replacen("queue", "lease", 1);
    refused(&without_final_reads, "unknown anomaly", "tolerates");
    let of_a_command = format!("{JOBS}  - {{name: t, falsifies: C1, command: t, tolerates: lost}}");
    refused(&of_a_command, "there is no checker", "name: t");
}

#[test]
fn tolerating_all_that_could_refute_the_claim_is_a_warning() {
    let warning = "could refute `C1` is tolerated";
    let stderr = |plan: &str| lint(plan, &[]).exited(0).stderr;
    assert!(stderr(&with("tolerates: [too-slow]")).contains(warning));
    assert!(!stderr(JOBS).contains(warning));
}

#[test]
fn tolerates_needs_version_2_and_a_later_version_is_refused() {
    for version in ["version: 1", ""] {
        refused(
            &JOBS.replace("version: 2", version),
            "write `version: 2`",
            "tolerates",
        );
    }
    refused(
        &JOBS.replace("version: 2", "version: 3"),
        "use a newer Refute",
        "version",
    );
}

#[test]
fn the_implied_checker_can_test_the_claim_and_meet_an_expectation_only_in_version_2() {
    let durable = JOBS.replace("falsifies: C1", "falsifies: C2");
    lint(&durable, &[]).exited(0);
    refused(&version_1(&durable), "cannot test `C2`", "latency");

    let expecting = with("expect: {fail: duplicate}");
    lint(&expecting, &[]).exited(0);
    refused(&version_1(&expecting), "unknown anomaly", "expect");
    lint(version_1(&with("expect: {fail: divergence}")), &[]).exited(0);
}

#[test]
fn the_document_and_the_dry_run_show_the_implied_checker() {
    let checkers = |plan: &str| {
        let sandbox = Sandbox::new();
        sandbox.write("plan.yaml", plan);
        let arguments = ["run", "plan.yaml", "--dry-run", "--tier", "smoke", "--json"];
        let preview = sandbox.refute(&arguments).json();
        json!([0, 1].map(|trial| &preview["trials"][trial]["checkers"]))
    };
    assert_eq!(
        checkers(JOBS),
        json!([["latency", "exactly-once"], ["at-least-once"]])
    );
    assert_eq!(
        checkers(&version_1(JOBS)),
        json!([["latency"], ["at-least-once"]])
    );

    let document = |plan: &str| lint(plan, &["--markdown"]).exited(0).stdout;
    let page = document(JOBS);
    assert_eq!(
        page.matches("exactly-once (the model's default)").count(),
        1,
        "{page}"
    );
    assert!(page.contains("Tolerates: duplicate"), "{page}");
    assert!(!document(&version_1(JOBS)).contains("exactly-once"));
}
