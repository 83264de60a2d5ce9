//! A plan's `matrix`, and trials side by side.

mod cells;
mod etcd;
mod jobs;
mod lint;
mod reports;

use serde_json::{Value, json};

use crate::support::toy::{self, with};

/// The toy store lies throughout each trial of the cells whose `mode` is `lying`. The `version` 2 is text.
fn plan(changes: Value) -> Value {
    let scenario = toy::scenario(with(json!({"seeds": 1}), changes));
    let mut plan = toy::plan("safety", &[scenario]);
    plan["system"]["setup"] = json!("touch {{ vars.mode }}; echo {{ vars.version == '2' }}");
    let matrix = json!({
        "vars": {"version": 1, "mode": "honest"},
        "matrix": {"version": [1, "2"], "mode": ["honest", "lying"]},
    });
    with(plan, matrix)
}

/// Each scenario's cell and verdict, as in `1 honest PASS-smoke`.
fn verdicts(result: &Value) -> Vec<String> {
    let scenarios = result["scenarios"].as_array().unwrap().iter();
    let each = scenarios.map(|it| {
        let words = it["cell"]
            .as_object()
            .unwrap()
            .values()
            .chain([&it["verdict"]]);
        Vec::from_iter(words.map(refute_plan::value_text)).join(" ")
    });
    each.collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
