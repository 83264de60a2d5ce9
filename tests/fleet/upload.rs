//! Shards from labs, merged by a coordinator.

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::attach::{Daemon, free_port};
use crate::docker::assert_has;
use crate::support::{Ended, Sandbox, toy, wait_until};

const RUN: &str = "0b9a1c52-7d0e-4f6b-9a55-3c1f2e8d7a01";
const ABANDONED: &str = "0b9a1c52-7d0e-4f6b-9a55-3c1f2e8d7a02";

fn refute(sandbox: &Sandbox, line: &str) -> Ended {
    sandbox.refute(&Vec::from_iter(line.split(' ')))
}

#[test]
fn the_last_shard_gets_the_verdict_of_all_and_no_result_is_dropped() {
    let scenario =
        |name, command| json!({"name": name, "falsifies": "C1", "seeds": 1, "command": command});
    let mut plan = toy::plan(
        "operational",
        &[scenario("a", "false"), scenario("b", "true")],
    );
    plan["system"] = json!({"nodes": 1, "start": "sleep 60"});
    let (sandbox, port) = (toy::sandbox(&plan), free_port());
    for (line, code) in [
        ("pki init --dir ca", 0),
        (
            "pki issue --dir ca --role coordinator --name c --host 127.0.0.1 --out c",
            0,
        ),
        ("pki issue --dir ca --role operator --name o --out o", 0),
        ("run plan.yaml --tier smoke --shard 1/2 --out failed", 1),
        ("run plan.yaml --tier smoke --shard 2/2 --out passed", 0),
        ("run plan.yaml --tier smoke --shard 2/2 --out again", 0),
        ("run plan.yaml --tier smoke --scenario b --out whole", 0),
    ] {
        refute(&sandbox, line).exited(code);
    }
    let address = format!("127.0.0.1:{port}");
    let serve = || {
        let mut serve = sandbox.command(&["serve", "--pki=c", "--data=data", "--listen", &address]);
        Daemon::start(&mut serve, &sandbox.path("serve.log"))
    };
    let ask = |line: &str| {
        refute(
            &sandbox,
            &format!("{line} --json --coordinator https://{address} --pki o"),
        )
    };
    let upload = |dir: &str, id: &str| ask(&format!("upload {dir} --run {id} --retry-for 1m"));

    let serving = serve();
    for id in [RUN, RUN, ABANDONED] {
        assert_eq!(upload("passed", id).exited(0).json()["missing"], 1);
    }
    for (dir, id, why) in [
        ("again", RUN, "another result for the shard 2/2"),
        ("whole", RUN, "without --shard"),
        ("passed", "../runs", "must be a UUID"),
        ("ca", RUN, "not-a-run"),
    ] {
        assert_has(&upload(dir, id).exited(2).stdout, why);
    }

    drop(serving);
    let waiting = File::open(sandbox.path("data/shards").join(ABANDONED)).unwrap();
    let long_ago = SystemTime::now() - Duration::from_secs(8 * 86_400);
    waiting.set_modified(long_ago).unwrap();
    let _serving = serve();
    for dir in ["failed", "passed"] {
        let merged = upload(dir, RUN).exited(1).json();
        assert_eq!(merged["run_id"], RUN);
        assert_eq!(merged["scenarios"][1]["verdict"], "PASS-smoke");
    }
    assert_has(&upload("again", RUN).exited(2).stdout, "without this shard");
    wait_until("the abandoned run is merged, and inconclusive", || {
        ask(&format!("watch {ABANDONED}")).code == 3
    });
}
