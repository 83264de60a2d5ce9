//! Latency, availability, fairness and recovery, on both sides of their numbers.

use refute_history::Model::{Counter, Register};
use refute_history::OpType::{Cas, Read};
use refute_history::{Interval, NodeChange, NodeEvent, Operation, Timeline};
use serde_json::{Value as Json, json};

use crate::harness::{Details, fault, history, op};
use crate::simulation::{CRASH, MS, Simulation, Trial};

fn sourced(mut options: Json) -> Json {
    options["source"] = "the SLO".into();
    options
}

/// A read on n1 every 10 ms for a second, each taking 1 ms until `change` has its way.
fn load(change: impl Fn(i64, Operation) -> Operation) -> Trial {
    let reads = (0..100).map(|turn| {
        change(
            turn,
            op(Read, Json::Null, Json::Null, 10 * turn, 10 * turn + 1).on("n1"),
        )
    });
    history(Register, reads)
}

fn first(count: i64, change: impl Fn(Operation) -> Operation) -> Trial {
    load(|turn, op| if turn < count { change(op) } else { op })
}

fn slow(op: Operation) -> Operation {
    op.with(|op| op.complete_ts += 50 * MS)
}

fn p99() -> Json {
    sourced(json!({"percentile": 99, "max": "20ms"}))
}

#[test]
fn a_percentile_allows_exactly_its_share_of_slow_operations() {
    assert_eq!(first(1, slow).says("latency", p99()), "valid");
    assert_eq!(first(2, slow).says("latency", p99()), "too-slow");
    let warmed = sourced(json!({"percentile": 99, "max": "20ms", "warmup": "20ms"}));
    assert_eq!(first(2, slow).says("latency", warmed), "valid");
    let windowed = sourced(json!({"percentile": 99, "max": "20ms", "window": "100ms"}));
    assert_eq!(first(1, slow).says("latency", windowed), "too-slow");
}

#[test]
fn latency_counts_the_wait_to_be_sent() {
    assert_eq!(
        first(5, |op| op.with(|op| op.send_lag = 30 * MS)).says("latency", p99()),
        "too-slow"
    );
}

#[test]
fn a_timeout_is_never_a_quick_answer() {
    assert_eq!(
        first(2, |op| slow(op).timed_out()).says("latency", p99()),
        "too-slow"
    );
    first(2, Details::timed_out).is_unknown("latency", p99(), "without an answer");
}

#[test]
fn quick_refusals_do_not_flatter_latency() {
    let trial = load(|turn, op| if turn == 0 { slow(op) } else { op.failed() });
    assert_eq!(trial.says("latency", p99()), "too-slow");
}

#[test]
fn latency_needs_real_times() {
    let mut trial = load(|_, op| op);
    trial.observations.timeline = Timeline::Events;
    trial.is_unknown("latency", p99(), "only the order");
}

#[test]
fn availability_is_met_at_exactly_its_minimum() {
    let min = || sourced(json!({"min": "93%"}));
    assert_eq!(
        first(7, Details::failed).says("availability", min()),
        "valid"
    );
    assert_eq!(
        first(8, Details::timed_out).says("availability", min()),
        "unavailable"
    );
    let windowed = sourced(json!({"min": "93%", "window": "200ms"}));
    assert_eq!(
        first(2, Details::failed).says("availability", windowed),
        "unavailable"
    );
    let mismatch = |op: Operation| {
        op.failed()
            .with(|op| (op.op_type, op.error) = (Cas, Some("mismatch".into())))
    };
    assert_eq!(first(50, mismatch).says("availability", min()), "valid");
}

#[test]
fn a_sliver_at_the_end_is_no_window_of_its_own() {
    let trial = load(|turn, op| if turn == 99 { op.failed() } else { op });
    assert_eq!(
        trial.says(
            "availability",
            sourced(json!({"min": "90%", "window": "330ms"}))
        ),
        "valid"
    );
}

#[test]
fn a_tenant_that_is_stuck_for_a_window_is_starved_in_it() {
    let trial = load(|turn, op| {
        op.of_tenant(if turn % 2 == 0 || turn >= 80 {
            "red"
        } else {
            "blue"
        })
    });
    assert_eq!(
        trial.says("fairness", sourced(json!({"min": "80%"}))),
        "valid"
    );
    assert_eq!(
        trial.says("fairness", sourced(json!({"min": "81%"}))),
        "starved"
    );
    assert_eq!(
        trial.says(
            "fairness",
            sourced(json!({"min": "80%", "window": "100ms"}))
        ),
        "starved"
    );
    load(|_, op| op.of_tenant("red")).is_unknown(
        "fairness",
        sourced(json!({"min": 50})),
        "two tenants",
    );
}

/// The fault is healed at 300 ms, and n1 refuses everything from 100 ms until `back_ms`.
fn outage(back_ms: i64) -> Trial {
    let mut trial = load(|turn, op| {
        if (100..back_ms).contains(&(10 * turn)) {
            op.failed()
        } else {
            op
        }
    });
    trial.observations.faults.push(fault(100, 300));
    trial
}

#[test]
fn recovery_is_timed_from_the_heal() {
    let within = || sourced(json!({"within": "200ms"}));
    assert_eq!(outage(490).says("recovery", within()), "valid");
    assert_eq!(outage(520).says("recovery", within()), "slow-recovery");
    assert_eq!(outage(5000).says("recovery", within()), "slow-recovery");
}

/// As [`outage`], where n1 exits at `exit_ms` as it was asked to, and is started at `start_ms`.
fn stopped(exit_ms: i64, start_ms: Option<i64>, back_ms: i64) -> Trial {
    let event = |at_ms: i64, change| NodeEvent {
        ts: at_ms * MS,
        node: "n1".to_owned(),
        process: "main".to_owned(),
        change,
    };
    let exited = NodeChange::Exited {
        code: None,
        signal: Some(9),
        asked: true,
    };
    let mut trial = outage(back_ms);
    let seen = &mut trial.observations;
    seen.load = Some(Interval {
        from_ts: 0,
        to_ts: 1000 * MS,
    });
    seen.node_events.push(event(exit_ms, exited));
    (seen.node_events).extend(start_ms.map(|at_ms| event(at_ms, NodeChange::Started)));
    trial
}

#[test]
fn recovery_is_timed_from_the_start_that_a_cluster_put_off() {
    let within = || sourced(json!({"within": "200ms"}));
    let says = |trial: Trial| trial.says("recovery", within());
    assert_eq!(says(stopped(100, Some(600), 790)), "valid");
    assert_eq!(says(stopped(100, Some(600), 820)), "slow-recovery");
    // The exit was noticed only after the heal.
    assert_eq!(says(stopped(301, Some(600), 790)), "valid");
    // Neither a start before the heal nor the trial's end moves the deadline.
    assert_eq!(says(stopped(100, Some(150), 490)), "valid");
    assert_eq!(says(stopped(1100, None, 520)), "slow-recovery");
    stopped(100, None, 5000).is_unknown("recovery", within(), "free of faults");

    let mut healed_while_down = stopped(100, Some(600), 790);
    healed_while_down.observations.faults.push(fault(320, 340));
    assert_eq!(says(healed_while_down), "valid");
}

#[test]
fn a_node_that_nobody_asked_or_that_was_hit_again_is_not_blamed() {
    let within = || sourced(json!({"within": "200ms"}));
    let mut unasked = outage(5000);
    unasked.ops.truncate(40);
    unasked.is_unknown("recovery", within(), "no client was asking");
    let mut hit_again = outage(700);
    hit_again.observations.faults.push(fault(400, 600));
    assert_eq!(hit_again.says("recovery", within()), "valid");
    load(|_, op| op).is_unknown("recovery", within(), "no fault was healed");
}

#[test]
fn a_simulated_system_that_stalls_or_stays_down_misses_its_thresholds() {
    for seed in 0..10 {
        let mut trial = Simulation::of(Counter, seed).run();
        let on_n2 = trial
            .ops
            .iter_mut()
            .filter(|op| op.node_seen.as_deref() == Some("n2"));
        for op in on_n2.filter(|op| op.invoke_ts >= CRASH.from_ts) {
            *op = slow(op.clone()).timed_out();
        }
        assert_eq!(
            trial.says("recovery", sourced(json!({"within": "20ms"}))),
            "slow-recovery"
        );
        assert_eq!(
            trial.says("latency", sourced(json!({"percentile": 90, "max": "20ms"}))),
            "too-slow"
        );
    }
}

#[test]
fn a_bare_number_up_to_one_is_a_fraction() {
    let says =
        |min: Json| first(2, Details::timed_out).says("availability", sourced(json!({"min": min})));
    assert_eq!(
        [json!(0.99), json!("0.99"), json!(1), json!(99)].map(says),
        ["unavailable"; 4]
    );
    assert_eq!([json!(0.98), json!("0.99%")].map(says), ["valid"; 2]);
    let p99 = sourced(json!({"percentile": 0.99, "max": "20ms"}));
    assert_eq!(first(2, slow).says("latency", p99), "too-slow");
}
