//! What goes wrong around a pod fault: a replacement crashes or strays, or an uncordon fails.

use serde_json::{Value, json};

use super::machines::{Machines, name_of, on};
use super::pod_faults::{IDLE, fault, member};
use super::{owned, pod, system};
use crate::docker::{assert_has, assert_refused, events, finish, trial};
use crate::support::wait_until;

/// The status of a container that has exited with this code, and waits to start again.
fn backing_off(container: &str, code: i32) -> Value {
    let ended = json!({ "exitCode": code, "containerID": format!("docker://{container}-{code}") });
    json!([{
        "name": container, "image": "local", "imageID": "", "ready": false, "restartCount": 1,
        "state": { "waiting": { "reason": "CrashLoopBackOff" } },
        "lastState": { "terminated": ended },
    }])
}

impl Machines {
    /// No agent can see the crash but as the last state of a container that runs.
    fn run_after_a_crash(&self, pod: &Value) {
        self.cluster.create(pod);
        let (name, crashed) = (name_of(pod), &backing_off("main", 101)[0]["lastState"]);
        let container = format!("{name}-again");
        (self.cluster).run_container_after(name, &container, &container, crashed);
    }

    /// A failed trial is run again, and would wait for this test to end its pod. A pod without an
    /// agent has that refused at once.
    fn prevent_reruns(&self, app: &str) {
        self.cluster
            .create(&on("far", pod(&format!("{app}-far"), app)));
    }

    pub fn a_replacement_that_crashed_once_is_reported_once(&self) {
        let replica = |app: &str, name: &str| {
            let pod = pod(&format!("{app}-5d8f-{name}"), app);
            owned(pod, "ReplicaSet", &format!("{app}-5d8f"))
        };
        let renamed = |app, machine| (replica(app, "a"), on(machine, replica(app, "b")));
        for (app, node, (old, new)) in [
            ("near", "near-1", renamed("near", "here")),
            ("away", "away-1", renamed("away", "there")),
            (
                "same",
                "same-0",
                (member("same"), on("there", member("same"))),
            ),
        ] {
            self.run(&old, app);
            let refute = self.spawn(app, &format!("{IDLE}, {}", fault("pod-delete", "0s")));
            self.terminate(&old);
            self.prevent_reruns(app);
            self.run_after_a_crash(&new);
            let trial = trial(finish(refute), 1);
            let expected = ["started", "killed", "started", "died", "started"];
            assert_eq!(events(&trial, node), expected, "{app}");
            assert_eq!(trial["node_events"][3]["code"], 101);
        }
    }

    pub fn a_failed_init_container_counts_but_no_crash_before_the_trial(&self) {
        let mut pod = member("init");
        self.run_after_a_crash(&pod);
        let refute = self.spawn("init", &format!("{IDLE}, {}", fault("pod-delete", "0s")));
        self.terminate_in(&pod, "init-0-again");
        self.prevent_reruns("init");
        pod["spec"]["initContainers"] =
            json!(["wait", "migrate"].map(|name| json!({ "name": name, "image": "local" })));
        self.cluster.create(&pod);
        let (waiting, mut failing) = (backing_off("wait", 9), backing_off("migrate", 7));
        failing[0]["restartCount"] = json!(4);
        let status = json!({ "status": { "initContainerStatuses": [waiting[0], failing[0]] } });
        self.kubectl(&format!(
            "-n shop patch pod init-0 --subresource=status -p {status}"
        ));
        // A pod that never ran would have the trial wait out its limits.
        self.cluster.run_container("init-0", "init-last", "init");
        let trial = trial(finish(refute), 1);
        let expected = ["started", "killed", "started", "died", "started"];
        assert_eq!(events(&trial, "init-0"), expected);
        assert_eq!(trial["node_events"][3]["code"], 7);
    }

    pub fn a_pod_is_not_followed_to_an_agent_without_the_labels(&self) {
        let tied = member("tied");
        self.run(&tied, "tied");
        let select = "namespace: shop, labels: { app: tied }, agent_labels: { name: here }";
        let scenario = format!("{IDLE}, {}", fault("pod-delete", "0s"));
        let refute = self.cluster.host.spawn(&system(select), &scenario);
        self.terminate(&tied);
        self.run(&on("there", tied), "tied");
        let cause = "cannot be followed there: its agent does not match `select.agent_labels`";
        assert_refused(finish(refute), cause);
    }

    /// From now on the API server refuses any change that leaves a machine uncordoned.
    fn refuse_uncordons(&self) {
        let (version, name) = ("admissionregistration.k8s.io/v1", json!({ "name": "keep" }));
        let rule = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["nodes"],
        });
        self.cluster.create(&json!({ "apiVersion": "v1", "kind": "List", "items": [
            { "apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": name,
              "spec": { "matchConstraints": { "resourceRules": [rule] },
                        "validations": [{ "expression": "has(object.spec.unschedulable)" }] } },
            { "apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": name,
              "spec": { "policyName": "keep", "validationActions": ["Deny"] } },
        ]}));
        wait_until("the policy is in force", || {
            let change = "label node there tried=yes --dry-run=server";
            let tried = self.cluster.server.command(change).output();
            !tried.unwrap().status.success()
        });
    }

    /// The budget of `kept` refuses the eviction, so the drain ends at once.
    pub fn a_failed_uncordon_is_retried_by_its_agent_and_by_the_next(&mut self) {
        for is_restarted in [false, true] {
            self.refuse_uncordons();
            let drain = format!("{IDLE}, {}", fault("drain", "100ms"));
            let ended = finish(self.spawn("kept", &drain));
            assert_has(&ended.stdout, "cannot uncordon the machine here");
            if is_restarted {
                let config = self.cluster.server.path("here").display().to_string();
                let env = [("KUBECONFIG", config.as_str()), ("NODE_NAME", "here")];
                self.cluster.host.restart_agent("here", &env);
            }
            assert!(self.is_cordoned("here"));
            self.kubectl("delete validatingadmissionpolicybinding,validatingadmissionpolicy keep");
            wait_until("it is uncordoned", || !self.is_cordoned("here"));
        }
    }
}
