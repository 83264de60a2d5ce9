//! The smallest history for each anomaly, and the levels on either side of it.

use refute_history::{Observations, RequestTags};

use super::super::level::{Level, LevelName};
use super::{checked, checker, examined, history, kinds};
use crate::{Anomaly, Budget, Decision, Subject, Verification};

/// The anomaly, the level that gives it that name, any weaker ones that the history breaks too, and
/// the history.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str)] = &[
    ("G0", "read-uncommitted", "append x 1, append y 1; append x 2, append y 2; r x [1,2], r y [2,1]"),
    ("G0", "read-committed", "append x 1, append y 1; unknown: append x 2, append y 2; r x [1,2], r y [2,1]"),
    ("G0-process", "strong-session-read-uncommitted", "r x [2,1]; append x 1; next: append x 2"),
    ("G1a", "read-committed", "fail: append x 1; r x [1]; append y 1"),
    ("G1a", "read-committed", "fail: w x 1; r x 1; w y 1"),
    ("G1b", "read-committed", "append x 1, append x 2; r x [1]"),
    ("G1b", "read-committed", "w x 1, w x 2; r x 1"),
    ("G1c", "read-committed", "append x 1, r y [1]; append y 1, r x [1]"),
    ("G1c", "read-committed", "w x 1, r y 1; w y 1, r x 1"),
    ("G1c-process", "strong-session-read-committed", "r x [1]; next: append x 1"),
    ("G1c-realtime", "strong-read-committed", "r x [1]; later: append x 1"),
    ("G-single", "snapshot-isolation monotonic-atomic-view", "append x 1, append y 1; r x [1], r y []"),
    ("G-single", "snapshot-isolation monotonic-atomic-view", "unknown: append x 1, append y 1; r x [1], r y null"),
    ("G-single", "snapshot-isolation read-atomic-cerone", "w x 1; r x 1, w x 2, w y 2; r x 1, r y 2"),
    ("G-single", "snapshot-isolation read-atomic-cerone", "w x 1, w y 1; r y 1, w x 2, w z 2; r x 1, r z 2"),
    ("G-single-process", "strong-session-snapshot-isolation read-atomic", "append x 1; next: append y 1; next: r x []"),
    ("G-single-process", "strong-session-snapshot-isolation read-atomic", "w x 1; next: w x 2; next: r x 1"),
    ("G-single-realtime", "strong-snapshot-isolation", "append x 1; later: r x []"),
    ("G-single-realtime", "strong-snapshot-isolation", "w x 1; later: w x 2; later: r x 1"),
    ("G-single-realtime", "strong-snapshot-isolation", "append x 1; append x 2; append x 3; later: r x []; r x []; r x []"),
    ("G-nonadjacent", "snapshot-isolation", "append x 1; append y 1; r x [1], r y []; r x [], r y [1]"),
    ("G-nonadjacent-process", "strong-session-snapshot-isolation", "append x 1; next: r y []; append y 1; next: r x []"),
    ("G2-item", "serializable", "r x [], append y 1; r y [], append x 1"),
    ("G2-item", "serializable", "r x null, w y 1; r y null, w x 1"),
    ("lost-update", "cursor-stability", "r x [], append x 1; r x [], append x 2"),
    ("lost-update", "cursor-stability", "w x 1; r x 1, w x 2; r x 1, w x 3"),
    ("internal", "read-uncommitted", "append x 1, r x []"),
    ("internal", "read-uncommitted", "r x [1], append x 1"),
    ("internal", "read-uncommitted", "w x 1, w x 2, r x 1"),
    ("internal", "read-atomic-cerone", "append x 1; r x [], r x [1]"),
    ("internal", "read-atomic-cerone", "w x 1; w x 2; r x 1, r x 2"),
    ("duplicate-elements", "read-uncommitted", "append x 1; r x [1,1]"),
    ("garbage-read", "read-uncommitted", "append x 1; r x [1,7]"),
    ("garbage-read", "read-uncommitted", "w x 1; r x 7"),
    ("incompatible-order", "read-uncommitted", "append x 1; append x 2; r x [1]; r x [2]"),
    ("incompatible-order", "read-committed", "append x 1; unknown: append x 2; r x [1]; r x [2]"),
    ("incompatible-order", "read-uncommitted", "append x 1, append x 2; r x [2]"),
    ("G2-item", "serializable", "r x [], append y 1, append z 1; r y [], append x 1; append z 2"),
    ("G-cursor", "cursor-stability", "r x [], append x 1; append x 2; r x [2,1]"),
    ("G-cursor", "cursor-stability read-atomic-cerone", "r x null, r y 1, w x 1; w x 2, w y 1"),
    ("non-monotonic-read", "monotonic-atomic-view", "w x 1, w y 1; r x 1, r y null"),
    ("non-monotonic-read", "monotonic-atomic-view", "w x 1, w y 1; w x 2, w y 2; r x 1, r y 2; r y 2, r x 1"),
    ("non-monotonic-read", "strong-session-monotonic-atomic-view", "w x 1; next: w x 2, w y 2; r y 2, r x 1"),
    ("fractured-read", "read-atomic-cerone", "w x 1, w y 1; r y null, r x 1"),
    ("fractured-read", "read-atomic-cerone", "w x 1, w y 1; w x 2, w y 2; r x 1, r y 2"),
    ("fractured-read", "read-atomic-cerone", "append x 1, append y 1; append x 2; r y [], r x [1,2]"),
    ("fractured-read", "read-atomic-cerone", "w x 1, w y 1; w x 1, w y 1; r y null, r x 1"),
    ("fractured-read", "read-atomic", "w x 1; next: r x null"),
    ("causality-violation", "causal-cerone", "w x 1; r x 1, w y 1; r y 1, r x null"),
    ("causality-violation", "causal", "append x 1; next: append y 1; r y [1], r x []"),
    ("causality-violation", "causal", "w x 1; r x 1; next: r x null"),
    ("no-valid-order", "read-committed", "w x 1, r y 1; w x 1, r y 1; w y 1, r x 1"),
    ("no-valid-order", "strong-snapshot-isolation", "w x 1; w x 1; later: w x 2; later: r x 1"),
    ("G1a", "read-committed", "fail: w x 1; fail: w x 1; r x 1; w y 1"),
];

/// The level that names a case's anomaly, and a test for the levels that its history breaks.
fn levels(names: &str) -> (&str, impl Fn(Level) -> bool) {
    let weakest = names
        .split(' ')
        .map(|name| LevelName::named(name).unwrap().level());
    let is_broken = move |level: Level| weakest.clone().any(|weakest| level.implies(weakest));
    (names.split(' ').next().unwrap(), is_broken)
}

#[test]
fn each_anomaly_rules_out_its_level_and_all_above_but_no_other() {
    for (kind, weakest, text) in CASES {
        let (naming, is_broken) = levels(weakest);
        assert!(
            kinds(&checked(naming, text)).contains(&(*kind).to_owned()),
            "{text}"
        );
        for name in LevelName::ALL {
            let check = checked(name.name(), text);
            let is_forbidden = is_broken(name.level());
            let expected = if is_forbidden {
                Decision::Invalid
            } else {
                Decision::Valid
            };
            assert_eq!(check.result, expected, "{name}: {text}");
            let listed = checked(naming, text).rules_out.contains(&name.to_string());
            assert_eq!(listed, is_forbidden, "{name}: {text}");
        }
    }
}

#[test]
fn a_cycle_is_explained_edge_by_edge() {
    let check = checked("serializable", "append x 1, append y 1; r x [1], r y []");
    let edges = check.anomalies[0].cycle.iter();
    let edges: Vec<_> = edges
        .map(|e| (e.from, e.to, &*e.kind, &*e.explanation))
        .collect();
    let wr = r#"op 0 appended 1 to key "x", and op 1 saw it when it read [1]"#;
    let rw = r#"op 1 read [] from key "y", without the 1 that op 0 appended"#;
    assert_eq!(edges, [(0, 1, "wr", wr), (1, 0, "rw", rw)]);
    assert_eq!(check.anomalies.len(), 1);
}

#[test]
fn writers_that_must_overlap_break_snapshot_isolation_though_nobody_read_them() {
    let text = "r x [], append y 1, append z 1; r y [], append x 1, append z 2";
    assert_eq!(
        kinds(&checked("snapshot-isolation", text)),
        ["no-valid-order"]
    );
}

#[test]
fn register_writes_that_fit_no_order_are_caught_without_a_cycle() {
    let text = super::CROSSED_READS;
    assert_eq!(kinds(&checked("serializable", text)), ["no-valid-order"]);
}

#[test]
fn a_witness_on_registers_has_the_reads_that_it_rests_on() {
    let witness = |level, text| {
        let mut witness = checked(level, text).anomalies.remove(0).witness;
        witness.sort_unstable();
        witness
    };
    let torn = "w z 1; w x 1, w y 1; r z 1; w x 2, w y 2; r x 1, r y 2; r x 2";
    assert_eq!(witness("snapshot-isolation", torn), [1, 3, 4]);
    let ordered_by_readers = "w x 1; w x 2, w y 2; r x 1; next: r x 2; r y 2, r x 1";
    let with_sessions = "strong-session-serializable";
    assert_eq!(witness(with_sessions, ordered_by_readers), [0, 1, 2, 3, 4]);
}

#[test]
fn a_read_of_a_repeated_value_may_be_of_any_of_its_writes() {
    for text in [
        "w x 1; later: w x 2; later: w x 1; later: r x 1",
        "fail: w x 1; later: w x 1; later: r x 1",
        "unknown: w x 1; later: w x 1; later: w x 2; later: r x 1",
        "w x 1; later: w x null; later: r x null",
        "w x 1, w x 2; later: w x 1; later: r x 1",
    ] {
        let check = checked("strict-serializable", text);
        assert_eq!(check.result, Decision::Valid, "{text}");
    }
}

#[test]
fn an_unknown_counts_only_where_it_was_seen_and_may_land_late() {
    for text in [
        "append y 1; unknown: append x 1; later: r x []",
        "unknown: append x 1; later: r x []; later: r x [1]",
        "unknown: append x 1; next: r x []; next: r x [1]",
    ] {
        assert_eq!(
            checked("strict-serializable", text).result,
            Decision::Valid,
            "{text}"
        );
    }
}

#[test]
fn equal_and_doubtful_times_are_concurrent() {
    let (model, mut ops) = history("append x 1; later: r x []");
    for (clock_error, expected) in [(4, Decision::Invalid), (5, Decision::Valid)] {
        ops[1].clock_error = clock_error;
        assert_eq!(
            examined(model, "strict-serializable", &ops).result,
            expected
        );
    }
}

#[test]
fn tenants_have_their_own_keys_and_a_repeated_request_is_one() {
    let (model, mut ops) = history("append x 1; later: r x []");
    ops[1].tags = Some(Box::new(RequestTags {
        tenant: Some("b".into()),
        idempotency_key: None,
    }));
    assert_eq!(
        examined(model, "strict-serializable", &ops).result,
        Decision::Valid
    );

    let (model, mut ops) = history("unknown: append x 1; later: r x [1]; later: append x 1");
    for op in [0, 2] {
        ops[op].tags = Some(Box::new(RequestTags {
            tenant: None,
            idempotency_key: Some("a".into()),
        }));
    }
    assert_eq!(
        examined(model, "strict-serializable", &ops).result,
        Decision::Valid
    );
}

#[test]
fn the_verifier_rejects_a_witness_that_the_history_or_the_level_does_not_bear_out() {
    let is_rejected = |level: &str, text: &str, anomaly: &Anomaly| {
        let (model, ops) = history(text);
        let subject = Subject {
            model,
            ops: &ops,
            observations: &Observations::default(),
        };
        matches!(
            checker(level).verify(subject, anomaly, &Budget::default()),
            Verification::Rejected(_)
        )
    };
    for (kind, weakest, text) in CASES {
        let (weakest, _) = levels(weakest);
        let mut anomalies = checked(weakest, text).anomalies.into_iter();
        let anomaly = anomalies.find(|anomaly| anomaly.kind == *kind).unwrap();
        assert!(!is_rejected(weakest, text, &anomaly));
        let level = LevelName::named(weakest).unwrap().level();
        for weaker in LevelName::ALL
            .iter()
            .filter(|name| !name.level().implies(level))
        {
            assert!(
                is_rejected(weaker.name(), text, &anomaly),
                "{weaker}: {text}"
            );
        }
        if anomaly.detail["level"].is_string() {
            // Such a witness stands by itself, and needs every one of its transactions.
            for place in 0..anomaly.witness.len() {
                let mut short = anomaly.clone();
                short.witness.remove(place);
                assert!(is_rejected(weakest, text, &short), "{text}");
            }
            continue;
        }
        let renamed = Anomaly {
            kind: "G2-item-realtime".into(),
            ..anomaly.clone()
        };
        assert!(
            *kind == "G2-item" || is_rejected("strict-serializable", text, &renamed),
            "{text}"
        );
        let mut cut = anomaly.clone();
        assert!(
            cut.cycle.pop().is_none() || is_rejected(weakest, text, &cut),
            "{text}"
        );
    }
    for (broken, sound) in [
        ("append x 1; later: r x []", "append x 1; later: r x [1]"),
        ("append x 1; later: r x []", "append x 1; r x []"),
        (
            "append x 1; later: r x []",
            "unknown: append x 1; later: r x []",
        ),
        (
            "append x 1; r x [1,7]",
            "append x 1; r x [1,7]; unknown: append x 7",
        ),
        (
            "append x 1; r x [1,1]",
            "append x 1; r x [1,1]; unknown: append x 1",
        ),
        ("fail: append x 1; r x [1]", "unknown: append x 1; r x [1]"),
        (
            "w x 1; later: w x 2; later: r x 1",
            "w x 1; w x 2; later: r x 1",
        ),
    ] {
        let anomaly = &checked("strict-serializable", broken).anomalies[0];
        assert!(
            is_rejected("strict-serializable", sound, anomaly),
            "{sound}"
        );
    }
}
