//! Each bad message gets an error that says what is wrong, and the server goes on.

use serde_json::{Value, json};

use super::{Departure, Session};
use crate::run_directory::fixture;
use crate::support::Sandbox;

#[track_caller]
fn assert_error(answer: &Value, code: i32, told: &str) {
    assert_eq!(answer["error"]["code"], code, "{answer}");
    assert!(
        answer["error"]["message"].to_string().contains(told),
        "{answer}"
    );
}

fn send_malformed_lines(session: &mut Session) {
    let (long, deep) = (vec![b'x'; 3 << 20], vec![b'['; 100_000]);
    for (line, code, id, told) in [
        (
            &br#"{"jsonrpc": "2.0", "id": 1,"#[..],
            -32700,
            None,
            "not JSON",
        ),
        (b"{\"method\": \"\xff\"}", -32700, None, "not UTF-8"),
        (&long, -32700, None, "longer than"),
        (&deep, -32700, None, "recursion"),
        (b"[]", -32600, None, "one object"),
        (
            br#"{"id": 2, "method": "ping"}"#,
            -32600,
            Some(2),
            "`jsonrpc`",
        ),
        (
            br#"{"jsonrpc": "2.0", "id": 3}"#,
            -32600,
            Some(3),
            "`method`",
        ),
        (
            br#"{"jsonrpc": "2.0", "id": {}, "method": "ping"}"#,
            -32600,
            None,
            "`id`",
        ),
        (
            br#"{"jsonrpc": "2.0", "id": 4, "method": "initialize"}"#,
            -32602,
            Some(4),
            "protocolVersion",
        ),
    ] {
        session.send(line);
        let answer = session.receive();
        assert_error(&answer, code, told);
        assert_eq!(answer["id"].as_u64(), id, "{answer}");
    }
    // None of these may be answered.
    session.send(br#"{"jsonrpc": "2.0", "id": 5, "result": {}}"#);
    session.send(br#"{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": 1}"#);
    session.send(b"\r");
    assert_eq!(session.request("ping", json!({}))["result"], json!({}));
}

#[test]
fn a_malformed_message_is_answered_before_and_after_initialize() {
    let sandbox = Sandbox::new();
    let mut session = Session::uninitialized(sandbox.command(&["mcp"]));
    send_malformed_lines(&mut session);
    let early = session.request("tools/list", json!({}));
    assert_error(&early, -32600, "send `initialize` first");
    session.initialize();
    send_malformed_lines(&mut session);

    let unknown = session.request("tools/dance", json!({}));
    assert_error(&unknown, -32601, "unknown method `tools/dance`");
    let unknown = session.request("tools/call", json!({"name": "soak"}));
    assert_error(
        &unknown,
        -32602,
        "unknown tool `soak`; the tools are discover,",
    );
    let nameless = session.request("tools/call", json!({"arguments": 1}));
    assert_error(&nameless, -32602, "tools/call");
    for (arguments, told) in [
        (json!({}), "missing field `plan`"),
        (json!({"plan": "p", "seed": "x"}), "`seed`: invalid type"),
        (json!({"plan": "p", "tier": "full"}), "`smoke`"),
        (json!({"plan": "p", "out": "/"}), "unknown field `out`"),
    ] {
        let message = session.refusal("run", arguments, "usage");
        assert!(message.contains(told), "{message}");
    }
    session.call("discover", json!({}));
    assert_eq!(session.leave(Departure::EndOfInput), Some(0));
}

#[test]
fn bad_sql_and_an_unknown_finding_are_errors_of_their_tools() {
    let sandbox = fixture("run-1");
    let mut session = Session::start(sandbox.command(&["mcp"]));
    let query = |sql| json!({"run": "run", "sql": sql});
    let message = session.refusal("query", query("SELECT * FROM opz"), "invalid-query");
    assert!(message.contains("opz"), "{message}");
    session.refusal("query", query("DELETE FROM ops"), "invalid-query");
    let explain = |what| json!({"run": "run", "what": what});
    let message = session.refusal("explain", explain("F9"), "unknown-finding");
    assert!(message.contains("F9"), "{message}");

    session.call("explain", explain("F1"));
    let answer = session.call("query", query("-- a comment\nSELECT 1 AS one"));
    assert_eq!(answer["untrusted_data"]["rows"], json!([{"one": 1}]));
}
