//! `refute explain` and `refute query`, on real runs and on those that earlier releases stored.

mod explain;
mod query;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Sandbox, repository};

const PLAN: &str = r#"
version: 2
vars: { mood: usual }
claims: [{ id: C, category: safety, statement: An order is charged once., source: README }]
system:
  nodes: [pay]
  start: PATH=/usr/bin:$PATH exec python3 -IS {{ plan.dir }}/journal.py {{ vars.mood }}
  ready: { tcp: 9000 }
  observe:
    charges: { http: "http://{{ node.ip }}:9000/charges" }
    broken: { http: "http://{{ node.ip }}:9000/broken" }
scenarios:
  - name: crash
    falsifies: C
    model: custom
    duration: 2s
    seeds: 1
    faults: [{ type: kill, target: pay, at: 1s, for: 100ms }]
    workload:
      driver: http
      rate: 40/s
      operations: { order: { input: { ref: unique } } }
      options:
        requests:
          order: { url: "http://{{ node.ip }}:9000/orders", body: "100{{ op.input.ref }}" }
    checkers:
      - invariant: { name: charged-twice, never: "SELECT ref FROM charges GROUP BY ref HAVING count(*) > 1" }
"#;

/// Runs `journal.py` into `out`.
fn run(mood: &str, code: i32) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("journal.py", include_str!("journal.py"));
    sandbox.write("plan.yaml", PLAN);
    let set = format!("--set=mood={mood}");
    (sandbox.refute(&["run", "plan.yaml", "--out=out", &set])).exited(code);
    sandbox
}

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

/// A copy of a stored run, as `out`.
fn stored(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(fixture(name)).arg(sandbox.path("out"));
    assert!(copy.status().unwrap().success());
    sandbox
}

/// Each file below a folder with its content.
fn contents(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = std::fs::read_dir(dir).unwrap().map(|it| it.unwrap().path());
    let mut all = Vec::from_iter(paths.flat_map(|path| match path.is_dir() {
        true => contents(&path),
        false => vec![(path.clone(), std::fs::read(path).unwrap())],
    }));
    all.sort();
    all
}

#[test]
fn a_finding_can_be_followed_from_its_witness_to_the_line_that_caused_it() {
    let sandbox = run("usual", 1);
    let before = contents(&sandbox.path("out"));
    let ref_twice = query::finds_the_order_that_was_charged_twice(&sandbox);
    explain::shows_the_cause(&sandbox, &ref_twice);
    assert!(contents(&sandbox.path("out")) == before);
}
