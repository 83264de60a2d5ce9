//! The faults `http` and `drop-reply`, through the binary.

mod explore;
mod grpc;
mod http;
mod lint;
mod protocols;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::toy::{self, with};
use crate::support::{Sandbox, repository};

const PAY: &str = "{{ groups.pay[0].ip }}";

fn python(script: &str, arguments: &str) -> String {
    format!("exec /usr/bin/python3 -IS {{{{ plan.dir }}}}/{script} {arguments}")
}

/// A caller that posts to each of the paths again and again.
fn caller(address: &str, port: u16, paths: &str) -> String {
    python("service.py", &format!("call {address} {port} {paths}"))
}

/// The toy store with its clients, and beside it the node `shop`, which calls the node `pay`.
fn plan(shop: Value, faults: &[Value]) -> Value {
    let usual =
        json!({"type": "http", "target": "pay", "ports": [9000], "at": "700ms", "for": "1s"});
    let faults = Vec::from_iter(faults.iter().map(|it| with(usual.clone(), it.clone())));
    let scenario = json!({"faults": faults, "duration": "2200ms", "combination": "A test."});
    let mut plan = toy::plan("safety", &[toy::scenario(scenario)]);
    plan["scenarios"][0]["workload"]["to"] = "n1".into();
    // Clients hear late of a heal at an event. Of two keys, both may be overwritten unread by then.
    plan["scenarios"][0]["workload"]["keys"] = 12.into();
    plan["system"] = json!({"groups": {
        "n": plan["system"],
        "pay": {"nodes": ["pay"], "start": python("service.py", "serve"), "ready": {"tcp": 9000}},
        "shop": {"nodes": ["shop"], "start": shop},
    }});
    plan
}

fn sandbox(plan: &Value) -> Sandbox {
    let sandbox = toy::sandbox(plan);
    for name in ["service.py", "wire.py"] {
        let script = repository().join("tests/service_faults").join(name);
        sandbox.write(name, std::fs::read(script).unwrap());
    }
    sandbox
}

const RUN: [&str; 6] = ["run", "plan.yaml", "--tier=smoke", "--json", "--out", "out"];

struct Ran {
    sandbox: Sandbox,
    trial: Value,
}

#[track_caller]
fn run(sandbox: Sandbox, code: i32) -> Ran {
    let result = sandbox.refute(&RUN).exited(code).json();
    Ran::of(sandbox, &result)
}

/// One request, as its caller and its server logged it.
#[derive(Debug)]
struct Call {
    outcome: String,
    millis: u64,
    arrivals: usize,
}

impl Ran {
    #[track_caller]
    fn of(sandbox: Sandbox, result: &Value) -> Ran {
        assert_eq!(result["residue"], json!([]));
        let trial = toy::trials(result).next().unwrap().clone();
        Ran { sandbox, trial }
    }

    fn log(&self, node: &str) -> String {
        (self.sandbox).read(&format!("out/logs/001-s-seed-1/{node}.log"))
    }

    /// The words that follow `start` in the lines of a node.
    fn lines(&self, node: &str, start: &str) -> Vec<Vec<String>> {
        let log = self.log(node);
        let rests = log.lines().filter_map(|line| line.split_once(start));
        (rests.map(|(_, rest)| rest.split(' ').map(str::to_owned).collect())).collect()
    }

    /// From the first that was answered to the last, since the nodes start and stop at once.
    fn calls(&self, path: &str) -> Vec<Call> {
        let mut arrivals = BTreeMap::<String, usize>::new();
        for words in self.lines("pay", &format!("got {path} ")) {
            *arrivals.entry(words[0].clone()).or_default() += 1;
        }
        let lines = self.lines("shop", &format!("called {path} "));
        let is_answered = |words: &Vec<String>| words[1] == "201";
        let first = lines.iter().position(is_answered).unwrap();
        let last = lines.iter().rposition(is_answered).unwrap();
        let calls = lines[first..=last].iter().map(|words| Call {
            outcome: words[1].clone(),
            millis: words[2].parse().unwrap(),
            arrivals: arrivals.get(&words[0]).copied().unwrap_or_default(),
        });
        calls.collect()
    }

    /// How many calls ended in each other way than with one arrival and its answer.
    fn odd_calls(&self, path: &str) -> Vec<(String, usize, u64)> {
        let mut counts = BTreeMap::new();
        for call in self.calls(path) {
            *counts.entry((call.outcome, call.arrivals)).or_default() += 1;
        }
        counts.remove(&("201".to_owned(), 1));
        let each = counts.into_iter();
        (each.map(|((outcome, arrivals), count)| (outcome, arrivals, count))).collect()
    }

    /// The fault at this place in the plan.
    fn fault(&self, index: usize) -> &Value {
        let mut faults = self.trial["faults"].as_array().unwrap().iter();
        faults.find(|fault| fault["index"] == index).unwrap()
    }

    fn evidence(&self, index: usize, what: &str) -> u64 {
        let mut evidence = self.fault(index)["evidence"].as_array().unwrap().iter();
        let item = evidence.find(|item| item["what"] == what);
        item.unwrap()["value"].as_u64().unwrap()
    }

    /// The fault's hits, and nothing else, ended so. One that met the heal may have been let go.
    #[track_caller]
    fn assert_hits(&self, index: usize, path: &str, outcome: &str, arrivals: usize) {
        let (odd, hits) = (self.odd_calls(path), self.evidence(index, "requests hit"));
        let [(seen, seen_arrivals, count)] = &odd[..] else {
            panic!("{path}: {odd:?}");
        };
        assert_eq!((seen.as_str(), *seen_arrivals), (outcome, arrivals));
        assert!((*count..=count + 1).contains(&hits), "{hits}: {odd:?}");
    }
}
