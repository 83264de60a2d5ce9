//! `--dry-run`, short and in full.

use serde_json::json;

use super::{assert_has, shell};
use crate::support::Sandbox;
use crate::support::toy::{flag, plan, scenario, with};

#[test]
fn a_dry_run_is_short_and_still_has_every_command() {
    let here = |command| json!({"run": command, "on": "operator"});
    let faults = json!([
        {"type": "partition", "target": "n2", "at": "50ms", "for": "20ms", "every": "50ms"},
        with(flag("x"), json!({"inject": here("echo injects"), "heal": here("echo heals")})),
    ]);
    let checkers = json!([{"linearizability": {"model": "echo models"}}]);
    let mut first = scenario(json!({"faults": faults, "checkers": checkers, "model": "custom"}));
    let own = json!({"keys": null, "ops": null, "operations": {"bump": {}}});
    first["workload"] = with(first["workload"].take(), own);

    let pause = json!([{"type": "pause", "target": "key-owner", "at": "50ms", "for": "50ms"}]);
    let second = scenario(json!({"name": "t", "faults": pause, "vars": {"last": "other"}}));
    let mut plan = plan("safety", &[first, second]);
    let keys = json!({"nodes": 5, "up": "echo up", "init": "echo init", "down": "echo {{ vars.last }}", "setup": here("echo {{ node.name }}"), "owner": "echo owns", "user": "nobody"});
    plan["system"] = with(plan["system"].take(), keys);
    plan["vars"] = json!({"last": "down"});
    let sandbox = Sandbox::new();
    sandbox.write("plan.yaml", plan.to_string());

    shell(&sandbox, "refute lint plan.yaml").exited(0);
    let preview =
        |flags| shell(&sandbox, &format!("refute run plan.yaml --dry-run {flags}")).stdout;
    let (short, full) = (preview(""), preview("--verbose"));
    for command in [
        "up", "init", "down", "other", "n5", "owns", "injects", "heals", "models",
    ] {
        assert_eq!(
            short.matches(&format!(": echo {command}\n")).count(),
            1,
            "{short}"
        );
        assert_has(&full, &format!(": echo {command}\n"));
    }
    for shown in ["n1 stands for the target `key-owner`", "as the user nobody"] {
        assert_has(&short, shown);
        assert_has(&full, shown);
    }
    for shown in [
        "start n1 (and 4 more): ",
        "seed 1 and 2 more",
        "more injections",
    ] {
        assert_has(&short, shown);
    }
    assert!(
        short.len() < 3000 && !short.contains("10.77.0.2"),
        "{short}"
    );
    for shown in ["start n5: ", "t, seed 3", "10.77.0.2"] {
        assert_has(&full, shown);
    }
    assert_eq!(preview("--json"), preview("--json --verbose"));
    shell(&sandbox, "refute run plan.yaml --verbose").exited(2);
}

#[test]
fn a_compose_service_is_one_node_with_its_own_name() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "compose.yaml",
        "services: { db: { image: a }, web: { image: b } }",
    );
    shell(&sandbox, "refute init --compose compose.yaml").exited(0);
    for flags in ["", "--verbose", "--json"] {
        let shown = shell(&sandbox, &format!("refute run plan.yaml --dry-run {flags}")).stdout;
        assert!(
            shown.contains("kill db") || shown.contains("kill web"),
            "{shown}"
        );
        assert!(
            !["db1", "db2", "web1", "web2"]
                .iter()
                .any(|it| shown.contains(it)),
            "{shown}"
        );
    }
}
