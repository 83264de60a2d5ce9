//! Late is told from lost, on final reads that are repeated for as long as the rules ask.

use refute_history::{Nanos, OpType, Operation, Outcome, Value};
use refute_plan::{Plan, Purpose, Vars};
use refute_verdict::*;

use crate::bench::*;

const ADDS: i64 = 31;
const FIRST_READ_MS: Nanos = 3100;
const READ_EVERY_MS: Nanos = 250;

fn set_plan(keys: &[&str]) -> Plan {
    let usual = ["model: set"];
    let usual = usual
        .iter()
        .filter(|line| keys.iter().all(|key| key[..6] != line[..6]));
    plan(&usual.chain(keys).copied().collect::<Vec<_>>())
}

/// Adds 1 to 31, of which the fifth times out. Then reads n1 and n2 as a trial would, and `holds`
/// says whether a node has an element so many milliseconds after the first read.
fn watch(plan: &Plan, holds: impl Fn(&str, i64, Nanos) -> bool) -> (RunResult, Nanos) {
    watch_answers(plan, |node, ms| {
        Value::list((1..=ADDS).filter(|element| holds(node, *element, ms)))
    })
}

fn watch_answers(plan: &Plan, answer: impl Fn(&str, Nanos) -> Value) -> (RunResult, Nanos) {
    let spec = plan.trial(&plan.scenarios[0], 1, Purpose::Planned, &Vars::new());
    let mut waited_ms = 0;
    let result = run(plan, |trial| {
        trial.ops.retain(|op| op.op_type == OpType::Write);
        trial.ops.iter_mut().for_each(|op| op.op_type = OpType::Add);
        trial.ops[4].outcome = Outcome::Unknown;
        trial
            .record
            .seen
            .observations
            .client_nodes
            .push("n2".into());
        for ms in (0..).map(|round| round * READ_EVERY_MS) {
            for node in ["n1", "n2"] {
                let (op_id, ts) = (100 + trial.ops.len() as u64, (FIRST_READ_MS + ms) * MS);
                trial.ops.push(Operation {
                    key: trial.ops[0].key.clone(),
                    output: answer(node, ms),
                    outcome: Outcome::Ok,
                    complete_ts: ts + MS,
                    node_seen: Some(node.into()),
                    is_final: true,
                    ..Operation::invoked(op_id, op_id, OpType::Read, ts)
                });
            }
            waited_ms = ms;
            if CatchUp::of(&spec).keys_to_reread(&trial.ops).is_none() {
                break;
            }
        }
    });
    (result, waited_ms)
}

/// The anomalies, or the verdict and blame if there is none; and how long the reads went on.
fn outcome(plan: &Plan, holds: impl Fn(&str, i64, Nanos) -> bool) -> String {
    describe(watch(plan, holds))
}

fn describe((result, waited_ms): (RunResult, Nanos)) -> String {
    let verified = |found: &Finding| found.verification == Some(Verification::Verified);
    assert!(result.findings.iter().all(verified));
    let kinds: Vec<_> = result
        .findings
        .iter()
        .map(|found| found.kind.as_str())
        .collect();
    let said = if kinds.is_empty() {
        summary(&result)
    } else {
        kinds.join(" ")
    };
    format!("{said} after {waited_ms}")
}

#[test]
fn nodes_that_catch_up_in_time_pass_and_are_not_waited_for_any_longer() {
    let plan = set_plan(&[]);
    assert_eq!(
        outcome(&plan, |_, _, _| true),
        "PASS-hardening - DONE after 0"
    );
    let one_lags = |node: &str, element, ms| node == "n1" || element < 9 || ms >= 20_000;
    assert_eq!(
        outcome(&plan, one_lags),
        "PASS-hardening - DONE after 20250"
    );
    let all_lag = |_: &str, element, ms| element < 9 || ms >= 9000;
    assert_eq!(outcome(&plan, all_lag), "PASS-hardening - DONE after 9250");
    let retried = |_: &str, element, ms| element != 9 || ms >= 9000;
    assert_eq!(outcome(&plan, retried), "PASS-hardening - DONE after 9250");
}

#[test]
fn a_node_that_swings_between_answers_has_not_caught_up() {
    let plan = set_plan(&[]);
    let until = |end_ms| {
        move |node: &str, element, ms| node == "n1" || element < 9 || ms % 500 > 0 || ms > end_ms
    };
    assert!(!outcome(&plan, until(Nanos::MAX)).starts_with("PASS"));
    assert_eq!(
        outcome(&plan, until(2000)),
        "PASS-hardening - DONE after 5250"
    );
}

#[test]
fn a_node_that_has_stopped_changing_and_lacks_data_is_a_violation() {
    let plan = set_plan(&[]);
    let one_lacks = |node: &str, element, _| node == "n1" || element != 9;
    assert_eq!(outcome(&plan, one_lacks), "divergence after 30000");
    assert!(reason(&watch(&plan, one_lacks).0).contains("lacks an acknowledged write"));
    assert_eq!(
        outcome(&plan, |_, element, _| element < 9),
        "lost after 10000"
    );
    assert_eq!(
        outcome(&plan, |_, element, _| element != 9),
        "lost after 10000"
    );
}

#[test]
fn a_write_of_unknown_outcome_may_be_on_every_node_or_on_none() {
    let plan = set_plan(&[]);
    assert_eq!(
        outcome(&plan, |_, element, _| element != 5),
        "PASS-hardening - DONE after 0"
    );
    let on_one = |node: &str, element, _| node == "n1" || element != 5;
    assert_eq!(outcome(&plan, on_one), "divergence after 30000");
}

#[test]
fn an_unknown_write_that_was_seen_is_waited_for_and_then_lost() {
    let plan = set_plan(&[]);
    // Only n1 shows it at first, so the reads go on. It is then on neither node until `back_ms`.
    let gone_until = |back_ms| {
        move |node: &str, element, ms| element != 5 || (node == "n1" && ms == 0) || ms >= back_ms
    };
    assert!(outcome(&plan, gone_until(4000)).starts_with("PASS"));
    assert_eq!(outcome(&plan, gone_until(Nanos::MAX)), "lost after 10250");
}

#[test]
fn a_count_that_is_no_sum_of_the_adds_is_waited_for() {
    let plan = set_plan(&["model: counter"]);
    // The 5 of unknown outcome is in, and until `whole_ms` the acknowledged 2 is not.
    let outcome = |whole_ms| {
        let count =
            |_: &str, ms| Value::Int((1..=ADDS).sum::<i64>() - 2 * i64::from(ms < whole_ms));
        describe(watch_answers(&plan, count))
    };
    assert_eq!(outcome(4000), "PASS-hardening - DONE after 4250");
    assert_eq!(outcome(Nanos::MAX), "unreachable-sum after 10000");
}

#[test]
fn a_plan_may_allow_an_unknown_write_to_be_seen_and_rolled_back() {
    let plan = set_plan(&["checkers: [{ no-lost-ack: { allow_dirty_reads: true } }]"]);
    let vanishing = |gone| {
        outcome(&plan, move |node, element, ms| {
            element != gone || (node == "n1" && ms == 0)
        })
    };
    assert!(vanishing(5).starts_with("PASS"), "{}", vanishing(5));
    assert!(vanishing(6).starts_with("lost"));
}

#[test]
fn a_plan_that_tolerates_a_wrong_count_tolerates_one_that_is_no_sum() {
    let outcome = |tolerates: &[&str]| {
        let count = |_: &str, _| Value::Int((1..=ADDS).sum::<i64>() - 2);
        let mut plan = set_plan(&["model: counter"]);
        plan.scenarios[0].tolerates = tolerates.iter().map(ToString::to_string).collect();
        describe(watch_answers(&plan, count))
    };
    assert!(outcome(&["too-low"]).starts_with("PASS"));
    assert!(outcome(&["too-high"]).starts_with("PASS"));
    assert!(outcome(&["too-low", "too-high"]).starts_with("INCONCLUSIVE-oracle-too-weak"));
}

#[test]
fn data_that_is_still_arriving_at_the_deadline_is_not_lost() {
    let late = "INCONCLUSIVE-oracle-too-weak harness INCONCLUSIVE";
    let plan = set_plan(&["system: {settle: {timeout: 1s}}"]);
    let trickle = |_: &str, element, ms| element <= ms / 500;
    assert_eq!(outcome(&plan, trickle), format!("{late} after 1500"));
    assert!(reason(&watch(&plan, trickle).0).contains("the deadline of 1s passed"));
    assert_eq!(
        outcome(&plan, |_, _, ms| ms >= 2000),
        format!("{late} after 2000")
    );
    // Its last batch before the deadline came 6 s before it, and the next comes 2 s after.
    let batches = |_: &str, element, ms| element <= ms / 8000 || element > 30;
    let plan = set_plan(&["system: {settle: {timeout: 30s}}"]);
    assert_eq!(outcome(&plan, batches), format!("{late} after 32000"));
}

#[test]
fn max_staleness_is_the_deadline_and_a_claim() {
    let plan = set_plan(&["checkers: [{no-lost-ack: {max_staleness: 40s}}]"]);
    let a_hole = |_: &str, element, ms| element != 9 || ms >= 35_000;
    assert_eq!(outcome(&plan, a_hole), "PASS-hardening - DONE after 35250");
    let too_slow = |node: &str, element, ms| node == "n1" || element <= ms / 2000;
    assert_eq!(outcome(&plan, too_slow), "stale after 42000");
}

#[test]
fn nothing_is_lost_while_settle_until_has_not_held() {
    let plan = plan(&["system: {settle: {until: done}}"]);
    let result = run(&plan, |trial| {
        trial.record.seen.recoveries[0].settled_ts = None
    });
    assert_eq!(
        summary(&result),
        "INCONCLUSIVE-oracle-too-weak harness INCONCLUSIVE"
    );
    assert!(reason(&result).contains("the deadline passed"));
}

#[test]
fn data_that_no_checker_was_asked_about_is_a_note_in_version_1_and_counts_in_version_2() {
    let mut plan = set_plan(&["checkers: [{availability: {min: 50%, source: SLO}}]"]);
    plan.claims[0].category = refute_history::Category::Liveness;
    let a_hole = |_: &str, element, _| element != 9;
    let note = |plan: &Plan| watch(plan, a_hole).0.scenarios[0].notes.concat();
    assert_eq!(outcome(&plan, a_hole), "PASS-hardening - DONE after 0");
    assert!(note(&plan).contains("no-lost-ack found `lost`"));
    plan.version = Some(2);
    assert_eq!(outcome(&plan, a_hole), "lost after 10000");
    plan.scenarios[0].tolerates = vec!["lost".into()];
    assert_eq!(outcome(&plan, a_hole), "PASS-hardening - DONE after 0");
    assert!(note(&plan).contains("the plan tolerates `lost`"));
    let one_lacks = |node: &str, element, _| node == "n1" || element != 9;
    assert_eq!(outcome(&plan, one_lacks), "divergence after 30000");
    plan.scenarios[0].tolerates.push("unavailable".into());
    assert!(reason(&watch(&plan, a_hole).0).contains("lists every anomaly"));
}

#[test]
fn tolerating_divergence_does_not_end_the_wait_for_what_every_node_lacks() {
    let mut plan = set_plan(&["tolerates: [divergence]"]);
    plan.version = Some(2);
    let both_lag = |node: &str, element, ms| element < 9 + i64::from(node == "n1") || ms >= 2000;
    assert_eq!(outcome(&plan, both_lag), "PASS-hardening - DONE after 2250");
}

#[test]
fn naming_only_convergence_does_not_let_every_node_lose_data() {
    let plan = set_plan(&["checkers: [convergence]"]);
    assert_eq!(
        outcome(&plan, |_, element, _| element != 9),
        "lost after 10000"
    );
}
