//! What a reader is told, and what the verifier and the limits do.

use refute_history::{Model, OpType, Operation, Outcome, RequestTags, Value};

use super::{check, with_subject};
use crate::linearizability::Linearizability;
use crate::{Anomaly, Budget, Checker, Decision, Verification, try_canary};

/// Each line is an outcome, a type, an input, an output and two times in milliseconds.
fn history(lines: &[&str]) -> Vec<Operation> {
    let op = |(id, line): (u64, &&str)| {
        let [outcome, op_type, input, output, from, to] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("{line}");
        };
        let nanos = |millis: &str| millis.parse::<i64>().unwrap() * 1_000_000;
        Operation {
            input: serde_json::from_str(input).unwrap(),
            output: serde_json::from_str(output).unwrap(),
            outcome: Outcome::named(outcome).unwrap_or(Outcome::Fail),
            error: (outcome == Operation::MISMATCH).then(|| outcome.into()),
            complete_ts: nanos(to),
            ..Operation::invoked(id, id, OpType::named(op_type).unwrap(), nanos(from))
        }
    };
    (0..).zip(lines).map(op).collect()
}

fn anomaly(model: Model, lines: &[&str]) -> Anomaly {
    let anomaly = check(model, &history(lines)).anomalies.remove(0);
    assert_eq!(anomaly.verification, Verification::Verified);
    anomaly
}

const STALE: &[&str] = &[
    "ok write 3 null 100 200",
    "ok write 4 null 900 950",
    "ok read null 3 1100 1200",
];

#[test]
fn a_stale_read_is_told_in_a_sentence() {
    let anomaly = anomaly(Model::Register, STALE);
    assert_eq!(
        (&*anomaly.kind, anomaly.witness),
        ("stale-read", vec![0, 1, 2])
    );
    assert_eq!(
        anomaly.explanation,
        "read returned 3 at 1.20 s, but write 4 had completed at 0.95 s, before this read began \
         (1.10 s); 3 dates from earlier: write 3 completed at 0.20 s"
    );
}

#[test]
fn a_sound_swap_after_a_stale_read_is_no_lost_update() {
    let kinds = |swap: &[&str]| {
        let check = check(Model::Register, &history(&[STALE, swap].concat()));
        Vec::from_iter(check.anomalies.into_iter().map(|anomaly| anomaly.kind))
    };
    assert_eq!(kinds(&["ok cas [4,5] null 1300 1400"]), ["stale-read"]);
    assert_eq!(
        kinds(&["ok write 5 null 1250 1260", "ok cas [4,6] null 1300 1400"]),
        ["stale-read", "lost-update"]
    );
}

#[test]
fn each_kind_of_violation_has_its_name() {
    use Model::{Kv, Lock, Register};
    let cases: &[(&str, Model, &[&str])] = &[
        (
            "stale-read",
            Register,
            &[
                "unknown write 1 null 1 2",
                "ok read null 1 3 4",
                "ok write 2 null 5 6",
                "ok read null 1 7 8",
            ],
        ),
        (
            "stale-read",
            Kv,
            &[r#"ok append "a" null 1 2"#, r#"ok get null "" 3 4"#],
        ),
        (
            "lost-update",
            Register,
            &[
                "ok write 1 null 1 2",
                "ok cas [1,2] null 3 6",
                "ok cas [1,3] null 4 7",
            ],
        ),
        (
            "aborted-read",
            Register,
            &["fail write 1 null 1 2", "ok read null 1 3 4"],
        ),
        (
            "future-read",
            Register,
            &["ok read null 1 1 2", "ok write 1 null 3 4"],
        ),
        ("unwritten-value", Register, &["ok read null 7 1 2"]),
        (
            "false-mismatch",
            Register,
            &["ok write 1 null 1 2", "mismatch cas [1,2] null 3 4"],
        ),
        (
            "two-holders",
            Lock,
            &["ok acquire null null 1 2", "ok acquire null null 3 4"],
        ),
        (
            "token-order",
            Lock,
            &[
                "ok acquire null 8 1 2",
                "ok release null null 3 4",
                "ok acquire null 7 5 6",
            ],
        ),
        ("non-linearizable", Lock, &["ok release null null 1 2"]),
    ];
    for (kind, model, lines) in cases {
        assert_eq!(anomaly(*model, lines).kind, *kind, "{lines:?}");
    }
}

#[test]
fn equal_times_and_clock_error_favour_the_system() {
    let mut ops = history(STALE);
    ops[2].invoke_ts = ops[1].complete_ts;
    assert_eq!(check(Model::Register, &ops).result, Decision::Valid);
    ops[2].invoke_ts += 1;
    assert_eq!(check(Model::Register, &ops).result, Decision::Invalid);
    ops[1].clock_error = 1;
    assert_eq!(check(Model::Register, &ops).result, Decision::Valid);
}

#[test]
fn tenants_have_objects_of_their_own() {
    let mut ops = history(STALE);
    ops[1].tags.get_or_insert_default().tenant = Some("other".to_owned());
    assert_eq!(check(Model::Register, &ops).result, Decision::Valid);
}

#[test]
fn a_repeated_request_takes_effect_once() {
    let repeated = |last_read| {
        let mut ops = history(&[
            "ok write 1 null 1 2",
            "ok write 2 null 3 4",
            "ok write 1 null 5 6",
            last_read,
        ]);
        for position in [0, 2] {
            ops[position].tags = Some(Box::new(RequestTags {
                idempotency_key: Some("once".to_owned()),
                tenant: None,
            }));
        }
        check(Model::Register, &ops)
    };
    assert_eq!(repeated("ok read null 2 7 8").result, Decision::Valid);
    assert_eq!(
        repeated("ok read null 1 7 8").anomalies[0].verification,
        Verification::Verified
    );
}

#[test]
fn the_verifier_rejects_a_witness_that_the_rest_of_the_history_explains() {
    let verify = |lines: &[&str], witness: &[u64]| {
        let claim = Anomaly::new("stale-read", witness.to_vec(), String::new());
        let checker = Linearizability::default();
        with_subject(Model::Register, &history(lines), |subject| {
            checker.verify(subject, &claim, &Budget::default())
        })
    };
    assert_eq!(verify(STALE, &[0, 1, 2]), Verification::Verified);
    let excused = [STALE, &["unknown write 3 null 10 20"]].concat();
    for (lines, witness) in [
        (&excused[..], &[0, 1, 2][..]),
        (STALE, &[0, 2]),
        (STALE, &[1, 2, 9]),
        (STALE, &[]),
    ] {
        assert!(
            matches!(verify(lines, witness), Verification::Rejected(_)),
            "{witness:?}"
        );
    }
}

#[test]
fn a_canary_needs_a_success_after_the_fault() {
    let ops = history(&[
        "ok write 3 null 1 2",
        "ok write 4 null 3 4",
        "ok read null 4 5 6",
    ]);
    let canary = |after_ts| {
        let checker = Linearizability::default();
        with_subject(Model::Register, &ops, |subject| {
            try_canary(&checker, subject, after_ts, &Budget::default())
        })
    };
    assert!(canary(0).caught && canary(0).description.ends_with("the stale value 3"));
    assert!(!canary(5_000_000).caught);
}

#[test]
fn a_lock_without_tokens_has_a_canary() {
    let ops = history(&[
        "ok acquire null null 1 2",
        "ok release null null 3 4",
        "ok acquire null null 5 6",
    ]);
    let checker = Linearizability::default();
    assert!(
        with_subject(Model::Lock, &ops, |subject| try_canary(
            &checker,
            subject,
            0,
            &Budget::default()
        ))
        .caught
    );
}

#[test]
fn a_limit_gives_unknown_and_names_the_keys() {
    let mut ops = history(&[
        "ok write 1 null 1 2",
        "ok write 1 null 3 4",
        "ok read null 1 5 6",
        "ok write 1 null 1 2",
    ]);
    ops[3].key = "easy".into();
    let within = |budget: &Budget| {
        with_subject(Model::Register, &ops, |subject| {
            Linearizability::default().check(subject, budget).unwrap()
        })
    };
    let small = Budget::new(1, 1);
    let starved = within(&small);
    assert!(small.is_exhausted() && !small.is_expired());
    assert_eq!(
        starved.reason.unwrap(),
        "the memory limit was reached, with 1 of 2 keys undecided"
    );
    assert_eq!(
        (starved.decided, starved.undecided),
        (vec!["easy".to_owned()], vec!["null".to_owned()])
    );
    let expired = Budget::default();
    expired.expire();
    assert!(
        within(&expired)
            .reason
            .unwrap()
            .starts_with("the time limit")
    );
}

#[test]
fn hundreds_of_operations_may_be_open_at_once() {
    let lines: Vec<_> = (0..300)
        .map(|number| format!("ok write {} null {number} 1000", number % 3))
        .collect();
    let mut lines: Vec<&str> = lines.iter().map(String::as_str).collect();
    lines.extend(["ok read null 0 1001 1002", "ok read null 0 1003 1004"]);
    let mut ops = history(&lines);
    assert_eq!(check(Model::Register, &ops).result, Decision::Valid);
    ops[301].output = Value::Int(1);
    assert_eq!(check(Model::Register, &ops).result, Decision::Invalid);
}

#[test]
fn a_cas_without_a_pair_is_malformed() {
    let ops = history(&["ok write 1 null 1 2", "ok cas 5 null 3 4"]);
    let checked = with_subject(Model::Register, &ops, |subject| {
        Linearizability::default().check(subject, &Budget::default())
    });
    assert_eq!(checked.unwrap_err().op_id, 1);
}

#[test]
fn overlapping_grants_must_follow_their_tokens() {
    let with_slow_token = |token: i64| {
        let slow = format!("ok acquire null {token} 1 10");
        let ops = history(&[&slow, "ok acquire null 2 2 3", "ok release null null 4 5"]);
        check(Model::Lock, &ops)
    };
    assert_eq!(with_slow_token(3).result, Decision::Valid);
    assert_eq!(
        with_slow_token(1).anomalies[0].verification,
        Verification::Verified
    );
}

#[test]
fn a_success_that_returned_false_is_malformed() {
    for (model, line) in [
        (Model::Register, "ok cas [1,2] false 1 2"),
        (Model::Lock, "ok acquire null false 1 2"),
    ] {
        let checked = with_subject(model, &history(&[line]), |subject| {
            Linearizability::default().check(subject, &Budget::default())
        });
        assert!(checked.unwrap_err().cause.contains("returned false"));
    }
}
