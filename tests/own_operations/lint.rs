//! What lint says of own operations, and where.

use crate::support::Sandbox;

const PLAN: &str = r#"version: 2
system: { nodes: 1, start: server }
claims: [{ id: C1, category: safety, statement: It serves., source: A test }]
scenarios:
  - name: s
    falsifies: C1
    model: custom
    checkers: [invariant: { name: any, never: SELECT 1 FROM ops }]
    faults: [{ type: kill, when: { operation: order }, for: 1s }]
    workload:
      clients: 2
      operations:
        order: { weight: 3, input: { ref: unique, sku: { one_of: [a, b] }, n: { range: [1, 5] } } }
        cancel: { input: { id: { from: order, output: /id }, ref: { from: order, input: /ref } } }
        move: { input: { from: a, to: b } }
"#;

const HTTP: &str = r#"      driver: http
      options:
        requests:
          order: { url: "http://api/orders", body: '{"ref": {{ op.input.ref }}}' }
          cancel: { method: DELETE, url: "http://api/orders/{{ op.input.id.number }}" }
          move: { method: POST, url: "http://api/move/{{ op.input.from }}" }
"#;

const SQL: &str = r#"      driver: postgres
      options:
        statements:
          order: INSERT INTO orders VALUES (:ref, :sku)
          cancel: [SELECT :id, "SELECT :idempotency_key"]
          move: SELECT :from
"#;

/// Each case is a text, what replaces it, and the line and the words of lint's complaint.
#[track_caller]
fn complains(driver: &str, code: i32, cases: &[(&str, &str, usize, &str)]) {
    let (sandbox, plan) = (Sandbox::new(), [PLAN, driver].concat());
    sandbox.write("plan.yaml", &plan);
    sandbox.refute(&["lint", "plan.yaml"]).exited(0);
    for (from, to, line, words) in cases {
        sandbox.write("plan.yaml", plan.replacen(from, to, 1));
        let ended = sandbox.refute(&["lint", "plan.yaml"]).exited(code);
        let said = ended.stdout + &ended.stderr;
        let place = format!("plan.yaml:{line}:");
        assert!(
            said.contains(words) && said.contains(&place),
            "{to}: {said}"
        );
    }
}

#[test]
fn mistakes_in_operations_are_errors_at_their_line() {
    let no_checker = "checkers: [invariant: { name: any, never: SELECT 1 FROM ops }]";
    complains(
        HTTP,
        2,
        &[
            (
                "from: order, output",
                "from: ordr, output",
                14,
                "did you mean `order`?",
            ),
            ("output: /id", "output: id", 14, "takes a JSON pointer"),
            (
                "output: /id",
                "ouput: /id",
                14,
                "either `output` or `input`",
            ),
            ("input: /ref", "input: /reff", 14, "has nothing at `/reff`"),
            (
                "ref: unique",
                "ref: { from: cancel, output: /id }",
                13,
                "must not go in a circle",
            ),
            ("weight: 3", "weight: 0", 14, "which has no weight"),
            ("weight: 3", "weight: -1", 13, "is not a weight"),
            ("weight: 3", "final: true", 13, "only a read can be `final`"),
            ("weight: 3", "kind: raed", 13, "did you mean `read`?"),
            ("one_of: [a, b]", "one_of: []", 13, "one value or more"),
            ("one_of:", "oneof:", 13, "did you mean `one_of`?"),
            ("[1, 5]", "[5, 1]", 13, "the lower first"),
            (
                "move: { input",
                "a b: { input",
                15,
                "cannot name an operation",
            ),
            ("clients: 2", "ops: [ordr]", 11, "did you mean `order`?"),
            ("clients: 2", "keys: 2", 11, "has no keys"),
            ("clients: 2", "generator: ./choose", 13, "remove `weight`"),
            (
                "operation: order",
                "operation: ordr",
                9,
                "did you mean `order`?",
            ),
            (
                "move: { method",
                "mvoe: { method",
                21,
                "did you mean `move`?",
            ),
            (
                "op.input.ref",
                "op.input.reff",
                19,
                "did you mean `op.input.ref`?",
            ),
            (no_checker, "", 7, "no default checker"),
            (
                no_checker,
                "checkers: [linearizability]",
                8,
                "does not know what the operations",
            ),
            (
                "driver: http",
                "driver: redis",
                7,
                "cannot serve the model `custom`",
            ),
        ],
    );
}

#[test]
fn what_may_be_meant_otherwise_is_a_warning() {
    complains(
        HTTP,
        0,
        &[
            ("method: POST, ", "", 15, "looks like a read"),
            ("ref: unique", "ref: uniqe", 13, "did you mean `unique`?"),
        ],
    );
}

#[test]
fn mistakes_in_sql_are_errors_at_their_line() {
    complains(
        SQL,
        2,
        &[
            (":sku)", ":skuu)", 19, "did you mean `:sku`?"),
            (":ref,", "$1,", 19, "names, not numbers"),
            ("SELECT :from", "SELECT 1; COMMIT", 21, "write a list"),
            ("[SELECT :id,", "[COMMIT,", 20, "`COMMIT` is not allowed"),
            (
                "          move: SELECT :from\n",
                "",
                18,
                "`statements` has no `move`",
            ),
        ],
    );
}
