//! What the system says about itself: its log lines, and the assertions of the Antithesis SDKs.

use refute_checker::{Budget, find, try_canary};
use refute_history::SnapshotTime::AtEnd;
use refute_history::{LogLine, Logs, Model, OpType, Snapshot};
use serde_json::{Value as Json, json};

use crate::harness::{checker, history, op};
use crate::simulation::Trial;

fn loaded() -> Trial {
    history(Model::Set, [op(OpType::Add, json!(1), Json::Null, 0, 1)])
}

fn catches_canary(trial: &Trial, name: &str, options: Json) -> bool {
    try_canary(
        &*checker(name, &options),
        trial.subject(),
        0,
        &Budget::default(),
    )
    .caught
}

fn printing(lines: &[&str], gap: Option<&str>) -> Trial {
    let line = |text: &&str| LogLine {
        node: "n1".into(),
        ts: Some(0),
        text: text.to_string(),
    };
    let mut trial = loaded();
    trial.observations.logs = Some(Logs {
        lines: lines.iter().map(line).collect(),
        gap: gap.map(str::to_owned),
    });
    trial
}

#[test]
fn a_forbidden_line_is_caught_and_silence_proves_nothing() {
    let options = || json!({"never": r"(?i)\bbalance .*-\d+", "except": "test account"});
    let says = |lines, gap| printing(lines, gap).says("log-lines", options());
    assert_eq!(says(&["ready", "Balance is -5"], None), "forbidden-line");
    assert_eq!(says(&["balance is -5"], Some("cut")), "forbidden-line");
    assert_eq!(
        says(&["balance is 5", "test account: balance is -5"], None),
        "valid"
    );
    assert_eq!(says(&["ready"], Some("cut")), "unknown: cut");
    loaded().is_unknown("log-lines", options(), "only a run");
    printing(&["ready"], None).catches_its_canary("log-lines", &options(), 0);
    assert!(!catches_canary(
        &printing(&[], None),
        "log-lines",
        options()
    ));
    for (wrong, key) in [
        (json!({"never": "("}), "never"),
        (json!({"never": "a|"}), "never"),
        (json!({"never": "a$b"}), "example"),
        (json!({"never": "panic", "except": "pan"}), "example"),
    ] {
        let error = (find("log-lines").unwrap().build)(wrong.as_object().unwrap())
            .err()
            .unwrap();
        assert_eq!(error.key.unwrap(), key);
    }
}

/// Each is its type, whether it must be hit, whether it was, and its condition.
fn asserting(lines: &[(&str, bool, bool, bool)]) -> Trial {
    let line = |(kind, must_hit, hit, condition): &(&str, bool, bool, bool)| json!({"antithesis_assert": {"assert_type": kind, "message": kind, "must_hit": must_hit, "hit": hit, "condition": condition}});
    loaded().seeing(
        Snapshot::ASSERTIONS,
        AtEnd(0),
        &Json::from_iter(lines.iter().map(line)).to_string(),
    )
}

#[test]
fn each_kind_of_assertion_means_what_its_sdk_says() {
    let held = ("always", true, true, true);
    for (line, says, reached) in [
        (
            ("always", true, true, false),
            "assertion-failed",
            Some(true),
        ),
        (("always", true, false, false), "valid", Some(true)),
        (
            ("reachability", false, true, true),
            "assertion-failed",
            None,
        ),
        (("reachability", false, false, false), "valid", None),
        (("reachability", true, false, false), "valid", Some(false)),
        (("reachability", true, true, true), "valid", Some(true)),
        (("sometimes", true, true, false), "valid", Some(false)),
        (("sometimes", true, true, true), "valid", Some(true)),
    ] {
        let trial = asserting(&[held, line]);
        assert_eq!(trial.says("antithesis", json!({})), says, "{line:?}");
        let check = trial.check("antithesis", &json!({}));
        assert_eq!(check.reached.get(line.0).copied(), reached, "{line:?}");
    }
    assert!(catches_canary(&asserting(&[held]), "antithesis", json!({})));
    let nothing_could_fail = asserting(&[
        ("always", true, false, false),
        ("sometimes", true, true, true),
    ]);
    assert!(!catches_canary(
        &nothing_could_fail,
        "antithesis",
        json!({})
    ));
    asserting(&[]).is_unknown("antithesis", json!({}), "no node wrote");
    asserting(&[held, ("other", true, true, false)]).is_unknown(
        "antithesis",
        json!({}),
        "malformed",
    );
}
