//! Snapshots, invariants and the system's own assertions, through the binary.

mod assertions;
mod snapshots;

use serde_json::Value;

use crate::support::{Ended, Sandbox};

/// One node of `till.py`. `system` adds keys to the plan's, and `scenario` to its scenario's.
fn till(system: &str, scenario: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("till.py", include_str!("till.py"));
    let plan = format!(
        r#"
version: 2
vars: {{ bug: none }}
claims: [{{ id: C, category: safety, statement: An order is charged once., source: README }}]
system:
  nodes: [pay]
  start: python3 {{{{ plan.dir }}}}/till.py {{{{ vars.bug }}}}
  ready: {{ tcp: 9000 }}
  {system}
scenarios:
  - name: s
    falsifies: C
    model: custom
    duration: 1s
    seeds: 1
    workload:
      driver: http
      rate: 40/s
      operations: {{ order: {{ input: {{ ref: unique }} }} }}
      options:
        requests:
          order: {{ url: "http://{{{{ node.ip }}}}:9000/orders", body: "{{{{ op.input.ref }}}}" }}
    {scenario}
"#
    );
    sandbox.write("plan.yaml", plan);
    sandbox
}

fn run(sandbox: &Sandbox, bug: &str) -> Ended {
    let (set, out) = (format!("--set=bug={bug}"), format!("--out={bug}"));
    sandbox.refute(&["run", "plan.yaml", "--json", "--tier=smoke", &set, &out])
}

#[track_caller]
fn assert_says(value: &Value, words: &str) {
    assert!(
        value.as_str().is_some_and(|it| it.contains(words)),
        "{value}"
    );
}
