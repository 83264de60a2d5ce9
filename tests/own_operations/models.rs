//! Sequential models that are programs, from the command line and from a plan.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Ended, Sandbox, repository};

const ACCEPTS_EVERYTHING: &str = r#"
import json, sys
for line in sys.stdin:
    print(json.dumps({"id": json.loads(line)["id"], "states": [0]}), flush=True)
"#;

/// The examples, with a history of operations that follow one another: name, input and output.
/// One without an output times out.
fn sandbox(ops: &[(&str, &str, Option<&str>)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for file in [
        "stack.py",
        "versioned_store.py",
        "server.py",
        "versions.yaml",
    ] {
        let path = repository().join("examples/models").join(file);
        sandbox.write(file, std::fs::read(path).unwrap());
    }
    sandbox.write("anything.py", ACCEPTS_EVERYTHING);
    let events = ops
        .iter()
        .enumerate()
        .map(|(process, (name, input, output))| {
            let event = |kind, value| {
                format!("{{:process {process} :type :{kind} :f :{name} :value {value}}}\n")
            };
            event("invoke", input)
                + &output
                    .as_ref()
                    .map_or(event("info", input), |it| event("ok", it))
        });
    sandbox.write("h.edn", events.collect::<String>());
    sandbox
}

fn check(sandbox: &Sandbox, command: &str, flags: &[&str]) -> Ended {
    let option = format!("--option=model=PATH=/usr/bin:$PATH; {command}");
    sandbox.refute(&[&["check", "h.edn", "--model=custom", &option], flags].concat())
}

fn stack(last_pop: &str) -> Sandbox {
    sandbox(&[
        ("push", "1", Some("1")),
        ("push", "2", Some("2")),
        ("push", "3", None),
        ("pop", "nil", Some("3")),
        ("pop", "nil", Some(last_pop)),
    ])
}

#[test]
fn the_stack_passes_a_stack_and_draws_the_witness_of_a_queue() {
    check(&stack("2"), "python3 stack.py", &[]).exited(0);
    let sandbox = stack("1");
    let ended = check(&sandbox, "python3 stack.py", &["--json", "--html=h.html"]);
    let anomaly = ended.exited(1).json()["anomalies"][0].take();
    assert_eq!(anomaly["witness"], serde_json::json!([2, 8]), "{anomaly}");
    assert_eq!(anomaly["verification"], "verified");
    let page = sandbox.read("h.html");
    assert!(page.contains("<svg") && page.contains("pop returned 1"));
}

#[test]
fn the_store_catches_a_version_that_starts_again_after_a_delete() {
    for (version, code) in [("3", 0), ("1", 1)] {
        let sandbox = sandbox(&[
            ("put", ":a", Some("1")),
            ("get", "nil", Some("[:a 1]")),
            ("delete", "nil", None),
            ("get", "nil", Some("nil")),
            ("put", ":b", Some(version)),
        ]);
        check(&sandbox, "python3 versioned_store.py", &[]).exited(code);
    }
}

#[test]
fn keys_are_checked_apart_and_no_question_is_asked_twice() {
    let ops = [1, 2].map(|key| format!("[{key} 7]"));
    let ops = ops.iter().map(|tuple| ("put", tuple.as_str()));
    let ops = Vec::from_iter(
        ops.zip(["[1 1]", "[2 1]"])
            .map(|((name, input), output)| (name, input, Some(output))),
    );
    let sandbox = sandbox(&ops);
    check(
        &sandbox,
        "tee asked | python3 versioned_store.py",
        &["--independent"],
    )
    .exited(0);
    let asked = sandbox.read("asked");
    let questions = Vec::from_iter(asked.lines().map(|line| line.split_once(',').unwrap().1));
    let distinct = std::collections::BTreeSet::from_iter(&questions);
    assert!(
        distinct.len() > 2 && distinct.len() == questions.len(),
        "{asked}"
    );
}

#[test]
fn a_model_that_accepts_everything_passes_nothing_and_any_keyword_names_an_operation() {
    let sandbox = sandbox(&[
        ("set/empty?", "nil", Some("true")),
        ("swap!", "1", Some("1")),
    ]);
    let ended = check(&sandbox, "python3 anything.py", &[]).exited(3);
    assert!(
        ended.stdout.contains("accepted each of"),
        "{}",
        ended.stdout
    );
}

#[test]
fn a_broken_program_is_an_error_that_says_how_it_broke() {
    let sandbox = stack("1");
    let cases = [
        ("python3 missing.py", "missing.py"),
        (
            "python3 versioned_store.py",
            "the store has no operation push",
        ),
        ("echo hello; cat", "answered `hello`"),
        (r#"echo '{"id":0,"states":[]}'; cat"#, "a first state"),
        (r#"yes '{"id":0,"states":[0]}'"#, "another `id`"),
        ("cat /dev/zero", "a line of over"),
    ];
    for (command, words) in cases {
        let ended = check(&sandbox, command, &[]).exited(2);
        assert!(ended.stderr.contains(words), "{}", ended.stderr);
    }
}

#[test]
fn a_program_that_hangs_gives_unknown_and_is_killed_with_its_children() {
    let sandbox = stack("1");
    check(
        &sandbox,
        "sleep 600 & echo $! >pid; wait",
        &["--timeout=2s"],
    )
    .exited(3);
    let stat = Path::new("/proc")
        .join(sandbox.read("pid").trim())
        .join("stat");
    let deadline = Instant::now() + Duration::from_secs(10);
    while std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z ")) {
        assert!(Instant::now() < deadline, "the program's child lives on");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn run(sandbox: &Sandbox, flags: &[&str], code: i32) -> Value {
    let run = [
        "run",
        "versions.yaml",
        "--json",
        "--tier=smoke",
        "--out=out",
    ];
    sandbox.refute(&[&run, flags].concat()).exited(code).json()["scenarios"].take()
}

#[test]
fn the_example_plan_tells_its_stores_apart_and_is_judged_again_without_the_program() {
    let sandbox = sandbox(&[]);
    let scenarios = run(&sandbox, &[], 0);
    assert_eq!(scenarios[0]["verdict"], "PASS-smoke");
    assert_eq!(scenarios[1]["verdict"], "FAIL-reproducible");
    let anomaly = &scenarios[1]["trials"][0]["checks"][0]["anomalies"][0];
    assert_eq!(anomaly["verification"], "verified");
    assert!(sandbox.read("out/report.html").contains("the model allows"));

    std::fs::remove_file(sandbox.path("versioned_store.py")).unwrap();
    let again = sandbox.refute(&["report", "out", "--json"]).exited(0);
    assert_eq!(again.json()["scenarios"], scenarios);
}

#[test]
fn a_model_that_accepts_everything_or_crashes_cannot_pass_a_run() {
    let cases = [
        (
            ACCEPTS_EVERYTHING,
            "checker",
            "the canary of linearizability survived",
        ),
        ("1 / 0", "harness", "ZeroDivisionError"),
    ];
    for (program, blame, words) in cases {
        let sandbox = sandbox(&[]);
        sandbox.write("versioned_store.py", program);
        let scenario = run(&sandbox, &["--scenario=versions-survive-a-kill"], 3)[0].take();
        let reason = scenario["reason"].as_str().unwrap();
        assert!(
            scenario["blame"] == blame && reason.contains(words),
            "{scenario}"
        );
    }
}

#[test]
fn lint_wants_a_program_that_it_can_render() {
    let sandbox = sandbox(&[]);
    let plan = sandbox.read("versions.yaml");
    let option = r#"{ model: "python3 {{ plan.dir }}/versioned_store.py" }"#;
    let cases = [
        ("{}", "does not know what the operations"),
        (r#"{ model: " " }"#, "is empty"),
        (r#"{ model: "{{ plan.dri }}" }"#, "dri"),
    ];
    for (wrong, words) in cases {
        sandbox.write("plan.yaml", plan.replace(option, wrong));
        let ended = sandbox.refute(&["lint", "plan.yaml"]).exited(2);
        assert!(ended.stderr.contains(words), "{}", ended.stderr);
    }
}
