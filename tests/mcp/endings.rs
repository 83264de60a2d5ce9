//! However a job is cut short, its fault is healed, `down` runs, and nothing is left.

use std::fs;

use serde_json::{Value, json};

use super::{Departure, Session, plan_with_a_long_fault};
use crate::support::{Sandbox, wait_until};

struct Run {
    session: Session,
    sandbox: Sandbox,
    id: String,
}

impl Run {
    /// Returns when the fault is in force.
    fn start() -> Run {
        let sandbox = Sandbox::new();
        let mut plan = plan_with_a_long_fault(json!(1), "fault-is-on");
        // The lab heals even a run that is killed, but only one that ends in good order gets here.
        plan["system"]["down"] = "touch is-down".into();
        sandbox.write("plan.yaml", plan.to_string());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        let mut command = sandbox.command(&["mcp", "--allow-destructive"]);
        command.env("TMPDIR", sandbox.path("tmp"));
        let mut session = Session::start(command);
        let job = session.call("run", json!({"plan": "plan.yaml"}));
        wait_until("the fault is on", || sandbox.path("fault-is-on").exists());
        let id = job["id"].as_str().unwrap().to_owned();
        Run {
            session,
            sandbox,
            id,
        }
    }

    /// The command line of the job's process has the run's id.
    fn has_a_process(&self) -> bool {
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|process| {
            let line = fs::read_to_string(process.path().join("cmdline"));
            line.is_ok_and(|line| line.contains(&self.id))
        })
    }

    #[track_caller]
    fn assert_left_nothing(&self) {
        assert!(!self.has_a_process());
        assert!(!self.sandbox.path("fault-is-on").exists());
        assert!(self.sandbox.path("is-down").exists());
        assert_eq!(fs::read_dir(self.sandbox.path("tmp")).unwrap().count(), 0);
        let result = format!("refute-runs/{}/result.json", self.id);
        let result: Value = serde_json::from_str(&self.sandbox.read(&result)).unwrap();
        assert_eq!(result["interrupted"], true);
        assert_eq!(result["residue"], json!([]));
    }
}

#[test]
fn a_server_whose_client_goes_away_heals_before_it_ends() {
    for (how, code) in [
        (Departure::EndOfInput, 0),
        (Departure::BrokenPipe, 0),
        (Departure::Terminate, 130),
    ] {
        let mut run = Run::start();
        assert_eq!(run.session.leave(how), Some(code), "{how:?}");
        run.assert_left_nothing();
    }
}

#[test]
fn the_job_of_a_server_that_is_killed_heals_and_ends() {
    for how in [Departure::Kill, Departure::KillGroup] {
        let mut run = Run::start();
        assert!(run.has_a_process());
        run.session.leave(how);
        wait_until("the job has ended", || !run.has_a_process());
        run.assert_left_nothing();
    }
}

#[test]
fn follow_tells_the_fault_and_the_time_left_and_cancel_heals() {
    let mut run = Run::start();
    let mut followed = Value::Null;
    wait_until("follow tells of the fault", || {
        followed = (run.session).call("follow", json!({"id": run.id, "wait_seconds": 0}));
        let doing = &followed["untrusted_data"]["trial"]["doing"];
        doing.to_string().contains("fault on n1")
    });
    assert_eq!(followed["state"], "running");
    assert!(followed["seconds_left"].as_u64() > Some(60), "{followed}");

    let cancelled = run.session.call("cancel", json!({"id": run.id}));
    assert_eq!(cancelled["state"], "cancelled");
    assert_eq!(cancelled["exit_code"], 130);
    run.assert_left_nothing();
    assert_eq!(run.session.call("cancel", json!({"id": run.id})), cancelled);
}
