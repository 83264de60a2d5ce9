//! Writes small histories, and holds every answer to what all checkers promise.

use refute_checker::{Budget, Check, Checker, Decision, Subject, Verification, examine, find};
use refute_history::{
    FaultRecord, Interval, Model, Nanos, Observations, OpType, Operation, Outcome,
};
use serde_json::Value as Json;

use crate::simulation::{MS, Trial};

pub fn checker(name: &str, options: &Json) -> Box<dyn Checker> {
    let options = options.as_object().cloned().unwrap_or_default();
    (find(name).unwrap().build)(&options).unwrap()
}

/// A successful operation of process 0, with its times in milliseconds.
pub fn op(op_type: OpType, input: Json, output: Json, from_ms: Nanos, to_ms: Nanos) -> Operation {
    Operation {
        input: serde_json::from_value(input).unwrap(),
        output: serde_json::from_value(output).unwrap(),
        outcome: Outcome::Ok,
        complete_ts: to_ms * MS,
        ..Operation::invoked(0, 0, op_type, from_ms * MS)
    }
}

pub fn between(from_ms: Nanos, to_ms: Nanos) -> Interval {
    Interval {
        from_ts: from_ms * MS,
        to_ts: to_ms * MS,
    }
}

pub fn fault(from_ms: Nanos, to_ms: Nanos) -> FaultRecord {
    FaultRecord {
        nodes: vec!["n1".to_owned()],
        applied: Some(between(from_ms, from_ms)),
        lifted: Some(between(to_ms, to_ms)),
        healed: true,
        ..FaultRecord::default()
    }
}

pub trait Details: Sized {
    fn with(self, change: impl FnOnce(&mut Operation)) -> Operation;

    fn on(self, node: &str) -> Operation {
        self.with(|op| op.node_seen = Some(node.into()))
    }

    fn by(self, process_id: u64) -> Operation {
        self.with(|op| op.process_id = process_id)
    }

    fn timed_out(self) -> Operation {
        self.with(|op| op.outcome = Outcome::Unknown)
    }

    fn failed(self) -> Operation {
        self.with(|op| op.outcome = Outcome::Fail)
    }

    fn last(self) -> Operation {
        self.with(|op| op.is_final = true)
    }

    fn request(self, key: &str) -> Operation {
        self.with(|op| op.tags.get_or_insert_default().idempotency_key = Some(key.to_owned()))
    }

    fn of_tenant(self, tenant: &str) -> Operation {
        self.with(|op| op.tags.get_or_insert_default().tenant = Some(tenant.to_owned()))
    }
}

impl Details for Operation {
    fn with(mut self, change: impl FnOnce(&mut Operation)) -> Operation {
        change(&mut self);
        self
    }
}

pub fn history(model: Model, ops: impl IntoIterator<Item = Operation>) -> Trial {
    let ops = ops
        .into_iter()
        .zip(0..)
        .map(|(op, op_id)| Operation { op_id, ..op });
    Trial {
        model,
        ops: ops.collect(),
        observations: Observations::default(),
    }
}

impl Trial {
    pub fn subject(&self) -> Subject<'_> {
        Subject {
            model: self.model,
            ops: &self.ops,
            observations: &self.observations,
        }
    }

    /// Checks, and requires that each anomaly is in the catalogue and passes the verifier.
    #[track_caller]
    pub fn check(&self, name: &str, options: &Json) -> Check {
        let check = examine(&*checker(name, options), self.subject(), &Budget::default()).unwrap();
        let expected = if name == "command" {
            Verification::Unverified
        } else {
            Verification::Verified
        };
        for anomaly in &check.anomalies {
            assert!(
                find(name)
                    .unwrap()
                    .anomalies
                    .contains(&anomaly.kind.as_str())
                    || options["name"] == anomaly.kind,
                "{name}: {anomaly:?}"
            );
            assert_eq!(anomaly.verification, expected, "{name}: {anomaly:?}");
        }
        check
    }

    /// `valid`, `unknown: REASON`, or the kinds of anomaly.
    #[track_caller]
    pub fn says(&self, name: &str, options: Json) -> String {
        let check = self.check(name, &options);
        let mut kinds: Vec<_> = check
            .anomalies
            .into_iter()
            .map(|anomaly| anomaly.kind)
            .collect();
        kinds.dedup();
        match check.result {
            Decision::Valid => "valid".to_owned(),
            Decision::Unknown => format!("unknown: {}", check.reason.unwrap()),
            Decision::Invalid => kinds.join(" "),
        }
    }

    #[track_caller]
    pub fn is_unknown(&self, name: &str, options: Json, because: &str) {
        let answer = self.says(name, options);
        assert!(
            answer.starts_with("unknown") && answer.contains(because),
            "{answer}"
        );
    }

    /// The canary must be caught, and its witness must not hold against the true history.
    #[track_caller]
    pub fn catches_its_canary(&self, name: &str, options: &Json, after_ts: Nanos) {
        let checker = checker(name, options);
        let canary = checker.plant(self.subject(), after_ts);
        let canary = canary.unwrap_or_else(|| panic!("{name} has no canary on {}", self.model));
        let mut planted = self.clone();
        for (position, op) in canary.ops {
            planted.ops[position] = op;
        }
        planted.observations = canary.observations.unwrap_or(planted.observations);
        let check = planted.check(name, options);
        assert_eq!(
            check.result,
            Decision::Invalid,
            "{name}: {}",
            canary.description
        );
        for anomaly in &check.anomalies {
            let verification = checker.verify(self.subject(), anomaly, &Budget::default());
            assert!(
                matches!(verification, Verification::Rejected(_)),
                "{name}: {anomaly:?}"
            );
        }
    }
}
