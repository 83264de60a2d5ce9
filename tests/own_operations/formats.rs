//! Histories of own operations, as files.

use serde_json::Value;

use crate::support::Sandbox;

const HISTORY: &str = r#"{"op_type":"place-order","op_kind":"write","input":{"ref":1,"a b":[2]},"output":{"id":"o1"},"outcome":"ok","invoke_ts":1,"complete_ts":2}
{"op_type":"read","op_kind":"write","input":{"ref":2},"output":null,"outcome":"unknown","invoke_ts":3,"complete_ts":4}
{"op_type":"write","op_kind":"read","input":"o1","output":[1],"outcome":"ok","invoke_ts":5,"complete_ts":6}
{"op_type":"txn","op_kind":"read","input":[["read",1]],"output":null,"outcome":"ok","invoke_ts":7,"complete_ts":8}
"#;

fn essentials(lines: &str) -> Vec<[Value; 5]> {
    let parsed = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let keys = ["op_type", "op_kind", "input", "output", "outcome"];
    parsed.map(|op| keys.map(|key| op[key].clone())).collect()
}

#[test]
fn names_kinds_inputs_and_outputs_survive_a_conversion_to_edn_and_back() {
    let sandbox = Sandbox::new();
    sandbox.write("h.jsonl", HISTORY);
    sandbox.write(
        "h.edn",
        sandbox
            .refute(&["convert", "h.jsonl", "--to=edn"])
            .exited(0)
            .stdout,
    );
    for model in [&[][..], &["--model=custom"]] {
        let back = sandbox.refute(&[&["convert", "h.edn", "--to=jsonl"], model].concat());
        assert_eq!(essentials(&back.exited(0).stdout), essentials(HISTORY));
    }
}

#[test]
fn an_unknown_name_is_an_error_unless_the_model_is_custom() {
    let sandbox = Sandbox::new();
    let events =
        "{:process 0 :type :invoke :f :raed :value 1}\n{:process 0 :type :ok :f :raed :value 2}";
    for history in [
        events,
        r#"{"op_type":"raed","input":1,"output":2,"outcome":"ok"}"#,
    ] {
        sandbox.write("h", history);
        for arguments in [["check", "h", "--model=set"], ["convert", "h", "--to=edn"]] {
            let refused = sandbox.refute(&arguments).exited(2);
            assert!(
                refused.stderr.contains("`raed` is not an operation"),
                "{}",
                refused.stderr
            );
        }
        let own = sandbox
            .refute(&["convert", "h", "--to=jsonl", "--model=custom"])
            .exited(0);
        let expected =
            r#"{"op_type":"raed","op_kind":"write","input":1,"output":2,"outcome":"ok"}"#;
        assert_eq!(essentials(&own.stdout), essentials(expected));
    }
    sandbox.write("h", HISTORY);
    sandbox.refute(&["check", "h", "--model=set"]).exited(2);
    for (from, to) in [
        ("place-order", "place order"),
        (r#""write","input"#, r#""writ","input"#),
    ] {
        sandbox.write("h", HISTORY.replace(from, to));
        let refused = sandbox.refute(&["convert", "h", "--to=edn"]).exited(2);
        assert!(refused.stderr.contains("line 1"), "{}", refused.stderr);
    }
}
