//! The disk on which a local run keeps its nodes' folders and its agents' state.

use std::process::Command;

use serde_json::json;

use crate::support::toy::{self, flag, with};
use crate::support::{BINARY, Ended, Sandbox, require_programs, require_root};

/// Runs the plan after `prelude`, in a mount namespace of its own. The prelude sets `TMPDIR`, if any.
fn run_after(prelude: &str, sandbox: &Sandbox) -> Ended {
    let script = format!("{prelude} && exec \"$0\" run plan.yaml --json --tier=smoke --out=out");
    let mut command = Command::new("unshare");
    command.args([
        "--mount",
        "--propagation=private",
        "sh",
        "-c",
        &script,
        BINARY,
    ]);
    command.current_dir(sandbox.path("")).env_remove("TMPDIR");
    command.output().unwrap().into()
}

#[test]
fn a_disk_that_stands_still_for_longer_than_a_lease_ends_no_fault() {
    if !(require_root() && require_programs(&["mkfs.ext4", "fsfreeze"])) {
        return;
    }
    // The freeze follows the journal's write, and never touches a disk that this test did not make.
    let freeze = "until test -e {{ node.dir }}/harmless; do sleep 0.02; done; sleep 0.5; \
        mountpoint -q disk && fsfreeze -f disk && touch froze && sleep 6.5; \
        mountpoint -q disk && fsfreeze -u disk";
    let start = format!("(cd {{{{ plan.dir }}}}; {freeze}) &");
    let fault = with(flag("harmless"), json!({"for": "7500ms"}));
    let scenario = toy::scenario(json!({"faults": [fault], "duration": "8s"}));
    let mut plan = toy::plan("safety", &[scenario]);
    let server = plan["system"]["start"].as_str().unwrap();
    plan["system"]["start"] = json!(format!("{start} {server}"));
    let sandbox = toy::sandbox(&plan);
    let ended = run_after(
        "truncate -s 256M image && mkfs.ext4 -q image && mkdir disk && mount -o loop image disk \
         && export TMPDIR=$PWD/disk",
        &sandbox,
    );
    assert!(sandbox.path("froze").exists(), "{ended:?}");
    let result = ended.json();
    let fault = &result["scenarios"][0]["trials"][0]["faults"][0];
    assert!(
        fault["error"].is_null() && fault["landed"] == true,
        "{fault:#}"
    );
}
