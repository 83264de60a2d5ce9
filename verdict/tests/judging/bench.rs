//! Makes plans, and trials that hold until a test breaks something in them.

use refute_history::{
    Bound, Evidence, FaultRecord, Interval, Nanos, NodeChange, NodeEvent, Observations, OpType,
    Operation, Outcome, Side, Value,
};
use refute_plan::{Plan, TrialSpec, Vars};
use refute_verdict::*;

pub const MS: Nanos = 1_000_000;
pub const PASS: &str = "PASS-hardening - DONE";

/// One claim and one scenario, `s`. `keys` are further lines of the scenario, or replace its own.
pub fn plan_with(category: &str, keys: &[&str]) -> Plan {
    let usual = [
        "model: register",
        "workload: {driver: exec, clients: 4}",
        "faults: [{type: partition, target: n1, at: 1s, for: 1s}]",
        "duration: 3s",
    ];
    let name = |line: &str| line.split(':').next().unwrap().to_owned();
    let usual = usual
        .iter()
        .filter(|line| keys.iter().all(|key| name(key) != name(line)));
    let lines = usual.chain(keys).filter(|line| !line.ends_with(':'));
    let lines: String = lines.map(|line| format!("    {line}\n")).collect();
    parse(&format!(
        "system: {{nodes: 3, start: server}}\n\
         claims: [{{id: C1, category: {category}, statement: It holds.}}]\n\
         scenarios:\n  - name: s\n    falsifies: C1\n{lines}"
    ))
}

pub fn plan(keys: &[&str]) -> Plan {
    plan_with("safety", keys)
}

pub fn parse(yaml: &str) -> Plan {
    refute_plan::parse(yaml.as_bytes()).unwrap_or_else(|errors| panic!("{errors:?}\n{yaml}"))
}

pub fn ended_run() -> RunRecord {
    RunRecord {
        ended_at: Some("2026-01-01T00:00:00.000Z".into()),
        ..RunRecord::default()
    }
}

#[derive(Clone)]
pub struct Trial {
    pub record: TrialRecord,
    pub ops: Vec<Operation>,
    pub reread: Vec<Operation>,
    pub budget: Budget,
}

impl Trial {
    /// A client writes and reads back every 100 ms, every fault lands, and every node settles.
    pub fn of(spec: &TrialSpec, number: u64) -> Trial {
        let nodes = spec.system.groups[0].nodes.clone();
        let end = (spec.duration.nanos() + 99 * MS) / (100 * MS) * 100 * MS;
        let ops = (0..end / (50 * MS) + 2).map(|n| {
            let is_read = n % 2 == 1;
            let op_type = if is_read { OpType::Read } else { OpType::Write };
            let value = Value::from(n / 2 + 1);
            let mut op = Operation::invoked(n as u64, 0, op_type, n * 50 * MS);
            *(if is_read {
                &mut op.output
            } else {
                &mut op.input
            }) = value;
            (op.key, op.node_seen) = (format!("k{number}").into(), Some("n1".into()));
            (op.outcome, op.complete_ts) = (Outcome::Ok, op.invoke_ts + MS);
            op.is_final = is_read && op.invoke_ts > end;
            op
        });
        let instant = |ts| {
            Some(Interval {
                from_ts: ts,
                to_ts: ts,
            })
        };
        let faults = spec.schedule.iter().map(|scheduled| FaultRecord {
            index: scheduled.fault,
            fault_type: spec.scenario.faults[scheduled.fault].kind.name().into(),
            nodes: vec!["n1".into()],
            participants: vec!["n1".into()],
            applied: instant(scheduled.at.nanos()),
            // Just after a write, so that the client reads first.
            lifted: instant(scheduled.at.nanos() + scheduled.length.nanos() + 2 * MS),
            healed: true,
            evidence: Side::ALL.iter().map(|&side| evidence(side)).collect(),
            ..FaultRecord::default()
        });
        let settled = |node: &String| Recovery {
            node: node.clone(),
            settled_ts: Some(end + MS),
            running: true,
            detail: None,
        };
        let seen = TrialObservations {
            revision: SEEN_REVISION,
            recoveries: nodes.iter().map(settled).collect(),
            hosts: vec![HostHealth {
                node: "n1".into(),
                ..HostHealth::default()
            }],
            observations: Observations {
                nodes,
                client_nodes: vec!["n1".into()],
                load: Some(Interval {
                    from_ts: 0,
                    to_ts: end,
                }),
                faults: faults.collect(),
                ..Observations::default()
            },
            ..TrialObservations::default()
        };
        Trial {
            record: TrialRecord {
                format: TRIAL_FORMAT,
                id: format!("t{number}"),
                number,
                scenario: spec.scenario.name.clone(),
                cell: spec.scenario.cell.clone(),
                seed: spec.seed,
                purpose: spec.purpose,
                started_at: String::new(),
                duration: spec.duration,
                schedule: spec.schedule.clone(),
                variant: (spec.purpose.varies_scenario()).then(|| spec.scenario.clone().into()),
                history: None,
                reread: None,
                seen,
            },
            ops: ops.filter(|_| spec.scenario.workload.is_some()).collect(),
            reread: Vec::new(),
            budget: Budget::default(),
        }
    }

    pub fn judge(&self, plan: &Plan) -> JudgedTrial {
        let (ops, reread) = (&self.ops, &self.reread);
        judge_trial(plan, &self.record, Histories { ops, reread }, &|| {
            self.budget.clone()
        })
        .unwrap()
    }

    pub fn has_faults(&self) -> bool {
        !self.record.schedule.is_empty()
    }

    pub fn fault(&mut self) -> &mut FaultRecord {
        &mut self.record.seen.observations.faults[0]
    }

    pub fn read_stale(&mut self) {
        self.ops[7].output = 1.into();
    }

    pub fn meet(&mut self, kind: ProblemKind) {
        self.record.seen.problems.push(Problem {
            kind,
            node: None,
            message: kind.name().into(),
        });
    }

    pub fn exit(&mut self, ts: Nanos, code: i32, asked: bool) {
        self.record.seen.observations.node_events.push(NodeEvent {
            ts,
            node: "n1".into(),
            process: "main".into(),
            change: NodeChange::Exited {
                code: Some(code),
                signal: None,
                asked,
            },
        });
    }

    pub fn restart(&mut self, ts: Nanos) {
        self.record.seen.observations.node_events.push(NodeEvent {
            ts,
            node: "n1".into(),
            process: "main".into(),
            change: NodeChange::Started,
        });
    }

    /// The load's operations that were sent in this span of milliseconds.
    pub fn sent(&mut self, span: std::ops::Range<Nanos>) -> impl Iterator<Item = &mut Operation> {
        let ops = self.ops.iter_mut();
        ops.filter(move |op| !op.is_final && span.contains(&(op.invoke_ts / MS)))
    }

    /// Has each read return the last write that succeeded, after some have been made to fail.
    pub fn mend_reads(&mut self) {
        let mut value = Value::Null;
        for op in self.ops.iter_mut().filter(|op| op.is_ok()) {
            match op.op_type {
                OpType::Write => value = op.input.clone(),
                _ => op.output = value.clone(),
            }
        }
    }

    pub fn stall_host(&mut self, stall_ms: u64) {
        self.record.seen.hosts[0].longest_stall_ms = stall_ms;
    }

    /// Nothing succeeds from the middle of the load on, and no node settles.
    pub fn wedge(&mut self) {
        for op in self.ops.iter_mut().filter(|op| op.invoke_ts > 1500 * MS) {
            op.outcome = Outcome::Fail;
        }
        let recoveries = self.record.seen.recoveries.iter_mut();
        recoveries.for_each(|recovery| recovery.settled_ts = None);
    }
}

fn evidence(side: Side) -> Evidence {
    Evidence {
        node: Some("n1".into()),
        ..Evidence::new(side, side.name(), 5.0).needing(Bound::AtLeast(1.0))
    }
}

/// The loop of a run, with `alter` as what the system does in each trial.
pub fn trials(plan: &Plan, run: &RunRecord, mut alter: impl FnMut(&mut Trial)) -> Vec<JudgedTrial> {
    let mut done = Vec::new();
    while let Some(spec) = next(plan, &run.selection, &Vars::new(), &done) {
        let mut trial = Trial::of(&spec, done.len() as u64 + 1);
        alter(&mut trial);
        done.push(trial.judge(plan));
    }
    done
}

pub fn run(plan: &Plan, alter: impl FnMut(&mut Trial)) -> RunResult {
    judge_run(plan, &ended_run(), &trials(plan, &ended_run(), alter))
}

/// Alters only the trial of that number.
pub fn in_trial(number: u64, alter: impl Fn(&mut Trial)) -> impl FnMut(&mut Trial) {
    move |trial| {
        if trial.record.number == number {
            alter(trial);
        }
    }
}

/// The first scenario's verdict and blame, and the run's verdict.
pub fn summary(result: &RunResult) -> String {
    let scenario = &result.scenarios[0];
    let verdict = scenario.verdict.map_or("null", Verdict::name);
    let blame = scenario.blame.map_or("-", Blame::name);
    format!("{verdict} {blame} {}", result.verdict)
}

pub fn reason(result: &RunResult) -> &str {
    result.scenarios[0].reason.as_deref().unwrap_or_default()
}

pub fn purposes(result: &RunResult) -> String {
    let each = result
        .trials()
        .map(|trial| format!("{}{}", &trial.purpose.name()[..1], trial.seed));
    each.collect::<Vec<_>>().join(" ")
}

pub fn altered(keys: &[&str], alter: impl FnMut(&mut Trial)) -> RunResult {
    run(&plan(keys), alter)
}
