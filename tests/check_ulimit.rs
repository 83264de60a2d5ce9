//! `refute check` under `ulimit -v` and `ulimit -d`, on input that never ends.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::check::{STALE, hard_key_and_easy_key};
use crate::check_files::gzip;
use crate::support::{Ended, Sandbox};

/// Checks `before`, and then standard input: `start`, and `repeated` for as long as it is read.
fn endless(ulimit: &str, before: &str, start: &[u8], repeated: &[u8]) -> Ended {
    let sandbox = Sandbox::new();
    let first = sandbox.write("first", before);
    let script = format!("ulimit {ulimit} && exec \"$0\" check \"$1\" - --model register --json");
    let mut child = Command::new("sh")
        .args(["-c", &script, env!("CARGO_BIN_EXE_refute")])
        .arg(first)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(start).unwrap();
    while input.write_all(repeated).is_ok() {}
    Ended::from(child.wait_with_output().unwrap())
}

fn results(ended: &Ended) -> Vec<String> {
    let result = |line| {
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        line["result"].as_str().unwrap().to_owned()
    };
    ended.stdout.lines().map(result).collect()
}

#[test]
fn endless_input_is_unknown() {
    let valid = "0 :invoke :read nil\n0 :ok :read nil\n";
    let many = |text: &str| text.repeat(2000).into_bytes();
    let line = r#"{"op_type":"write","input":1,"invoke_ts":1,"complete_ts":2}"#;
    let inputs = [
        ("-v 400000", "", many(STALE)),
        ("-d 60000", "", many(valid)),
        ("-d 60000", "", gzip(&many(line))),
        ("-d 60000", "{:value [", many("1 2 3 4\n")),
        ("-v 2000000", "0 :invoke :write \"", many("no end")),
    ];
    for (ulimit, start, repeated) in inputs {
        let ended = endless(ulimit, valid, start.as_bytes(), &repeated).exited(3);
        assert_eq!(results(&ended), ["valid", "unknown"]);
        assert!(ended.stdout.contains("limit"), "{}", ended.stdout);
    }
}

#[test]
fn running_out_of_memory_does_not_hide_an_earlier_violation() {
    let ended = endless("-d 60000", STALE, b"{:value [", &b"1 ".repeat(9000)).exited(1);
    assert_eq!(results(&ended), ["invalid", "unknown"]);
}

#[test]
fn a_search_that_outgrows_the_limit_is_unknown() {
    let ended = endless("-d 12000", &hard_key_and_easy_key(), b"", STALE.as_bytes()).exited(3);
    let first = ended.stdout.lines().next().unwrap();
    assert!(first.contains("memory limit"), "{first}");
}
