//! What a search does with the calls that it sees between nodes.

use refute_history::{Call, Interval};
use refute_plan::{Point, ServiceCall, ServicePoint, Trigger};

use crate::bench::MS;
use crate::explore::{guided, plan};

/// What the search did to a system with these calls, in order. Every node may have clients, and
/// only `tester` has no program of its own that sends.
fn schedules(explore: &str) -> Vec<String> {
    let calls = [
        ("worker", "pay", Some("/charges")),
        ("worker", "db", None),
        ("tester", "pay", Some("/orders")),
        ("east", "west", Some("/raft")),
        ("west", "east", Some("/raft")),
    ];
    let seen = Interval {
        from_ts: 0,
        to_ts: 900 * MS,
    };
    let searched = guided(&plan(explore), 1, |trial, _| {
        for (from, node, path) in calls {
            let call = ServiceCall {
                from: from.to_owned(),
                port: 80,
                method: path.map(|_| "POST".to_owned()),
                path: path.map(str::to_owned),
            };
            let (node, count) = (node.to_owned(), 50);
            let send = Point {
                node: from.to_owned(),
                when: Trigger {
                    call: Some(Call::Send),
                    peer: Some(node.clone()),
                    ..Trigger::default()
                },
                count,
                seen,
                outside: None,
            };
            let observed = &mut trial.record.seen;
            observed.points.extend((from != "tester").then_some(send));
            observed.service_points.push(ServicePoint {
                node,
                call,
                count,
                seen,
            });
        }
    });
    let each = searched.scenarios.iter().map(|scenario| {
        Vec::from_iter(scenario.faults.iter().map(|fault| fault.describe())).join(" + ")
    });
    each.collect()
}

#[test]
fn a_call_is_failed_delayed_repeated_and_cut_short_in_the_first_trials() {
    let schedules = schedules("{}");
    for words in [
        "drop the reply to 40% of the POST /charges requests from worker to pay",
        "duplicate each POST /charges",
        "with 503",
        "by 2500ms",
        " + kill worker",
        "requests from worker to port 80 of db",
    ] {
        let early = &schedules[..15];
        assert!(
            early.iter().any(|it| it.contains(words)),
            "{words}: {early:#?}"
        );
    }
    let all = schedules.concat();
    assert!(!all.contains("/orders") && !all.contains("/raft"), "{all}");
}

#[test]
fn only_the_listed_faults_are_aimed_at_calls() {
    let schedules = schedules("{faults: [drop-reply]}");
    assert!(schedules.iter().any(|it| it.contains("port 80 of pay")));
    let mut steps = schedules.iter().flat_map(|it| it.split(" + "));
    assert!(steps.all(|it| it.is_empty() || it.contains(" to port 80 of ")));
}
