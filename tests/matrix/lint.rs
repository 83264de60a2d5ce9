//! What is refused before anything runs.

use serde_json::{Value, json};

use super::{assert_has, plan};
use crate::support::toy::{self, with};

fn with_matrix(matrix: Value) -> Value {
    with(plan(json!({})), json!({ "matrix": matrix }))
}

#[test]
fn lint_names_what_is_wrong_with_a_matrix() {
    let many = Vec::from_iter(0..17);
    let expecting = |cells: Value| plan(json!({"expect": "fail", "expect_in": cells}));
    for (plan, told) in [
        (with_matrix(json!({"mdoe": [1]})), "did you mean `mode`?"),
        (with_matrix(json!({"mode": []})), "no value for `mode`"),
        (with_matrix(json!({"mode": null})), "no value for `mode`"),
        (with_matrix(json!({"mode": [1, "1"]})), "`1` twice"),
        (
            with_matrix(json!({"mode": many, "version": many})),
            "289 cells, and the most is 256",
        ),
        (with_matrix(json!(["mode"])), "takes a map"),
        (
            plan(json!({"vars": {"mode": "a"}})),
            "which the matrix varies",
        ),
        (plan(json!({"cell": {"mode": "a"}})), "unknown key `cell`"),
        (
            plan(json!({"expect_in": {"mode": "lying"}})),
            "add `expect: fail`",
        ),
        (
            expecting(json!({"mode": "lieing"})),
            "did you mean `lying`?",
        ),
        (
            expecting(json!([{"mood": "lying"}])),
            "unknown name of the matrix",
        ),
        (
            with(expecting(json!({"mode": "a"})), json!({"matrix": null})),
            "has no `matrix`",
        ),
    ] {
        let linted = toy::sandbox(&plan).refute(&["lint", "plan.yaml"]);
        assert_has(&linted.exited(2).stderr, told);
    }
}

#[test]
fn a_value_that_breaks_the_plan_is_named_with_its_cell() {
    let mut plan = plan(json!({}));
    plan["system"]["setup"] = json!("{% if vars.mode == 'lying' %}{{ vars.lie }}{% endif %}");
    let sandbox = toy::sandbox(&plan);
    let linted = sandbox
        .refute(&["lint", "plan.yaml", "--json"])
        .exited(2)
        .json();
    assert_eq!(linted["errors"].as_array().unwrap().len(), 1);
    let message = linted["errors"][0]["message"].as_str().unwrap();
    assert_has(message, "in the cell [version=1, mode=lying] and 1 more");
    assert_has(
        &linted["warnings"].to_string(),
        "no template reads `version`",
    );
    sandbox
        .refute(&["lint", "plan.yaml", "--set=mode=honest"])
        .exited(0);
}

#[test]
fn what_tests_one_system_asks_for_one_cell() {
    let sandbox = toy::sandbox(&plan(json!({})));
    for command in [
        &["soak", "--for=1s"][..],
        &["explore", "--for=1s"],
        &["points"],
    ] {
        let arguments = [command, &["plan.yaml", "--json", "--set=version=2"]].concat();
        let error = &sandbox.refute(&arguments).exited(2).json()["error"];
        assert_eq!(error["code"], "several-cells");
        assert_eq!(error["hint"], "choose one, as with --set mode=honest");
    }
    assert!(!sandbox.path("refute-runs").exists());
}

#[test]
fn a_dry_run_shows_each_cell_and_set_chooses_the_listed_value() {
    let sandbox = toy::sandbox(&plan(json!({})));
    let dry_run = ["run", "plan.yaml", "--dry-run", "--set=version=2"];
    let told = sandbox.refute(&dry_run).exited(0).stdout;
    assert_has(&told, "s [version=2, mode=lying], seed 1");
    assert_has(&told.to_lowercase(), "touch lying; echo true");
    let trials = &sandbox.refute(&[&dry_run[..], &["--json"]].concat()).json()["trials"];
    let cells = Vec::from_iter(
        trials
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["cell"].clone()),
    );
    assert_eq!(
        cells,
        ["honest", "lying"].map(|mode| json!({"version": "2", "mode": mode}))
    );
}
