use serde_json::{Value, json};

use super::{contents, stored};
use crate::support::{Ended, Sandbox, toy};

fn ask(sandbox: &Sandbox, sql: &str, flags: &[&str]) -> Ended {
    sandbox.refute(&[&["query", "out", "--json"], flags, &["--", sql]].concat())
}

fn rows(sandbox: &Sandbox, sql: &str) -> Value {
    ask(sandbox, sql, &[]).exited(0).json()
}

pub fn finds_the_order_that_was_charged_twice(sandbox: &Sandbox) -> String {
    let twice = "SELECT trial, purpose, ref FROM charges JOIN trials USING (trial) \
                 GROUP BY trial, ref HAVING count(*) > 1 ORDER BY trial";
    let found = rows(sandbox, twice);
    let purposes = found.as_array().unwrap().iter().map(|it| &it["purpose"]);
    assert_eq!(Vec::from_iter(purposes), ["planned", "rerun"]);
    let ref_twice = found[0]["ref"].to_string();

    // An invariant's own query runs as it is on one trial.
    let own = "SELECT ref FROM charges GROUP BY ref HAVING count(*) > 1";
    let of_one = ask(sandbox, own, &["--trial=1"]).exited(0).json();
    let whole_rows = "SELECT ref FROM charges EXCEPT SELECT * FROM charges";
    assert_eq!(
        ask(sandbox, whole_rows, &["--trial=1"]).exited(0).json(),
        json!([])
    );
    assert_eq!(of_one, json!([{"ref": found[0]["ref"]}]));
    assert_eq!(
        rows(sandbox, "SELECT count(*) n FROM charges_before"),
        json!([{"n": 0}])
    );
    let after_the_kill = "SELECT line FROM logs JOIN faults USING (trial) \
                          WHERE trial = 1 AND ts > to_ts - 1e9 AND line LIKE 'replaying%' AND landed";
    assert!(
        rows(sandbox, after_the_kill)[0]["line"]
            .as_str()
            .unwrap()
            .contains(&ref_twice)
    );

    // A snapshot that failed must not pass for an empty table.
    let broken = ask(sandbox, "SELECT * FROM broken", &[]).exited(0);
    assert!(
        broken
            .stderr
            .contains("rows may be missing from `broken`, in trial 1"),
        "{}",
        broken.stderr
    );
    let tables = sandbox.refute(&["query", "out"]).exited(0).stdout;
    assert!(
        tables
            .lines()
            .any(|it| it.starts_with("charges ") && it.contains("trial, ref; if named: _node")),
        "{tables}"
    );
    let listed = rows(
        sandbox,
        "SELECT name FROM sqlite_master WHERE name = 'charges_history'",
    );
    assert_eq!(listed.as_array().unwrap().len(), 1);
    ref_twice
}

#[test]
fn it_has_every_operation_of_every_stored_trial() {
    for name in ["run-1", "run-1-snapshots", "search-1", "soak-1"] {
        let sandbox = stored(name);
        let result: Value = serde_json::from_str(&sandbox.read("out/result.json")).unwrap();
        let mut wanted = Vec::from_iter(toy::trials(&result).map(
            |it| json!({"trial": it["number"], "outcome": it["outcome"], "ok": it["ops"]["ok"]}),
        ));
        wanted.sort_by_key(|it| it["trial"].as_u64());
        let sql = "SELECT trial, t.outcome, count(op_id) FILTER (WHERE ops.outcome = 'ok') AS ok \
                   FROM trials t LEFT JOIN ops USING (trial) GROUP BY trial";
        assert_eq!(rows(&sandbox, sql), json!(wanted), "{name}");
    }
}

#[test]
fn a_history_of_many_parts_is_read_whole() {
    let sandbox = Sandbox::new();
    let scenario = json!({
        "name": "s", "falsifies": "C1", "model": "register", "duration": "2s", "seeds": 1,
        "workload": {"driver": "noop", "clients": 4, "rate": "10000/s"},
    });
    let mut plan = toy::plan("safety", &[scenario]);
    plan["system"] = json!({"nodes": 1, "start": "sleep 600"});
    sandbox.write("plan.yaml", plan.to_string());
    let result = sandbox
        .refute(&["run", "plan.yaml", "--json", "--out=out"])
        .json();
    let path = format!(
        "out/{}",
        toy::trials(&result).next().unwrap()["history"]
            .as_str()
            .unwrap()
    );
    let history = sandbox.read(&path);
    assert!(history.len() > 1 << 20);
    let counted = rows(
        &sandbox,
        "SELECT count(*) a, count(DISTINCT op_id) b FROM ops WHERE trial = 1",
    );
    assert_eq!(
        counted,
        json!([{"a": history.lines().count(), "b": history.lines().count()}])
    );

    sandbox.write(&path, history.split_once('\n').unwrap().1);
    let error = ask(&sandbox, "SELECT count(*) FROM ops", &[])
        .exited(2)
        .json();
    assert_eq!(error["error"]["code"], "damaged-run");
}

#[test]
fn a_long_answer_is_cut_and_says_so() {
    let sandbox = stored("run-1");
    let numbers = |to: u32| {
        format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {to}) SELECT i FROM n"
        )
    };
    let length = |ended: &Ended| ended.json().as_array().unwrap().len();
    let whole = ask(&sandbox, &numbers(100), &[]).exited(0);
    assert_eq!((length(&whole), whole.stderr.as_str()), (100, ""));
    let endless = ask(&sandbox, &numbers(u32::MAX), &[]).exited(0);
    assert_eq!(length(&endless), 100);
    assert!(endless.stderr.contains("cut after 100 rows"));
    assert_eq!(
        length(&ask(&sandbox, &numbers(5_000), &["--limit=3000"])),
        3_000
    );
    let text = sandbox
        .refute(&["query", "out", &numbers(101)])
        .exited(0)
        .stdout;
    assert!(text.lines().last().unwrap().contains("cut after 100 rows"));

    for wide in [
        "SELECT printf('%.*c', 900000, char(1)) a, printf('%.*c', 900000, 'é') b",
        "SELECT printf('%.*c', 3000, 'x') FROM ops",
    ] {
        let ended = ask(&sandbox, wide, &[]).exited(0);
        assert!(
            (5_000..17_000).contains(&ended.stdout.len()),
            "{}",
            ended.stdout.len()
        );
        assert!(ended.stderr.contains("was cut"));
    }
}

#[test]
fn cells_keep_their_types_and_their_text() {
    let sandbox = stored("run-1");
    let sql = "SELECT 9007199254740993 a, 1.5 a, NULL b, char(27) || '[2J' c";
    let wanted = json!([{"a": 9007199254740993_i64, "a:2": 1.5, "b": null, "c": "\u{1b}[2J"}]);
    assert_eq!(rows(&sandbox, sql), wanted);
    assert!(
        !sandbox
            .refute(&["query", "out", sql])
            .stdout
            .contains('\u{1b}')
    );
    assert_eq!(rows(&sandbox, "SELECT * FROM ops WHERE 0;"), json!([]));
}

#[test]
fn bad_sql_gets_a_clear_error_and_changes_nothing() {
    let sandbox = stored("run-1");
    let before = contents(&sandbox.path(""));
    let cases = [
        ("SELEC 1", "syntax error"),
        ("", "is empty"),
        ("SELECT * FROM opps", "did you mean `ops`?"),
        ("SELECT outcom FROM ops", "did you mean `outcome`?"),
        ("SELECT 1; SELECT 2", "several statements"),
        ("DELETE FROM ops", "may only read"),
        ("ATTACH 'other.db' AS other", "may only read"),
        ("VACUUM INTO 'other.db'", "may only read"),
        ("PRAGMA writable_schema = 1", "may only read"),
        ("SELECT json('{')", "malformed JSON"),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT max(i) FROM n",
            "ran away",
        ),
    ];
    for (sql, words) in cases {
        let ended = ask(&sandbox, sql, &["--timeout=300ms"]).exited(2);
        assert_eq!(ended.json()["error"]["code"], "invalid-query", "{sql}");
        assert!(ended.stdout.contains(words), "{sql}: {}", ended.stdout);
    }
    let ended = ask(&sandbox, "SELECT 1", &["--trial=99"]).exited(2);
    assert_eq!(ended.json()["error"]["code"], "unknown-trial");
    assert!(contents(&sandbox.path("")) == before);
}
