//! The checkers that only a workload has: Kafka's and that of unique ids.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_checker::{
    Budget, Check, Checker, Decision, Verification, checker_of, examine, try_canary,
};
use refute_history::Workload::{self, Kafka, UniqueIds};
use refute_history::formats::{self, ReadOptions};

use crate::simulation::Trial;

/// Each line is `PROCESS TYPE F VALUE`, and gets an invocation just before it.
fn trial(workload: Workload, lines: &[impl AsRef<str>]) -> Trial {
    let mut text = String::new();
    for line in lines {
        let mut words = line.as_ref().splitn(4, ' ');
        let [process, outcome, f, value] = [(); 4].map(|()| words.next().unwrap());
        for phase in ["invoke", outcome] {
            text += &format!("{{:process {process} :type :{phase} :f :{f} :value {value}}}\n");
        }
    }
    let options = workload.read_options(ReadOptions::default());
    let mut history = formats::read(text.as_bytes(), &options).unwrap();
    workload.translate(&mut history).unwrap();
    Trial {
        model: workload.model(),
        observations: history.observations(),
        ops: history.ops,
    }
}

fn checker(workload: Workload) -> Box<dyn Checker> {
    let (entry, options) = checker_of(workload);
    (entry.build)(&options).unwrap()
}

#[track_caller]
fn check(workload: Workload, trial: &Trial) -> Check {
    let check = examine(&*checker(workload), trial.subject(), &Budget::default()).unwrap();
    for anomaly in &check.anomalies {
        assert!(checker_of(workload).0.anomalies.contains(&&*anomaly.kind));
        assert_eq!(anomaly.verification, Verification::Verified, "{anomaly:?}");
    }
    check
}

/// The kinds of anomaly, or else the result.
#[track_caller]
fn says(workload: Workload, lines: &[impl AsRef<str>]) -> String {
    let check = check(workload, &trial(workload, lines));
    let mut kinds = Vec::from_iter(check.anomalies.iter().map(|it| it.kind.as_str()));
    kinds.dedup();
    match check.result {
        Decision::Invalid => kinds.join(" "),
        result => result.to_string(),
    }
}

/// Offsets may be sparse.
const SENDS: [&str; 3] = [
    "0 ok send [[:send 7 [0 :a]]]",
    "0 ok send [[:send 7 [2 :b]]]",
    "0 ok send [[:send 7 [5 :c]]]",
];
const A: &str = "1 ok poll [[:poll {7 [[0 :a]]}]]";
const AB: &str = "1 ok poll [[:poll {7 [[0 :a] [2 :b]]}]]";
const BC: &str = "1 ok poll [[:poll {7 [[2 :b] [5 :c]]}]]";
const C: &str = "1 ok poll [[:poll {7 [[5 :c]]}]]";
const ALL: &str = "9 ok poll [[:poll {\"7\" [[0 :a] [2 :b] [5 :c]]}]]";
const D: &str = "2 ok poll [[:poll {7 [[6 :d]]}]]";
const UNRECORDED: &str = "1 ok poll [[:poll]]";

const CASES: &[(&[&str], &str)] = &[
    (&[AB, C], "valid"),
    (&[A, BC, "1 ok poll [[:poll {}]]"], "valid"),
    (&[A, C], "lost-write poll-skip"),
    (&[BC], "lost-write"),
    (&[AB], "unseen"),
    (&[ALL, "0 ok send [[:send 7 [6 :d]]]"], "unknown"),
    (&[AB, UNRECORDED], "valid"),
    (&[BC, UNRECORDED], "unknown"),
    (&[ALL, A, UNRECORDED, C], "valid"),
    (&[ALL, A, C], "poll-skip"),
    (&[ALL, A, "1 fail poll [[:poll]]", C], "poll-skip"),
    (&[ALL, A, "1 fail txn [[:send 7 :d]]", C], "poll-skip"),
    (&[ALL, A, "1 fail txn [[:poll {7 [[2 :b]]}]]", C], "valid"),
    (&[AB, BC], "nonmonotonic-poll"),
    (
        &[ALL, "1 ok poll [[:poll {7 [[0 :a] [5 :c]]}]]"],
        "int-poll-skip",
    ),
    (
        &[ALL, "1 ok txn [[:poll {7 [[2 :b]]}] [:poll {7 [[0 :a]]}]]"],
        "int-nonmonotonic-poll",
    ),
    (&[ALL, A, "1 ok assign [7]", C], "poll-skip"),
    (&[AB, "1 ok assign [7]", BC], "nonmonotonic-poll"),
    (&[BC, "1 ok assign [7]", A], "valid"),
    (&[AB, "1 ok assign [8]", "1 ok assign [7]", BC], "valid"),
    (&[AB, "1 fail assign [8]", BC], "nonmonotonic-poll"),
    (&[AB, "1 info crash nil", BC], "valid"),
    (&["1 ok subscribe [7]", AB, BC], "valid"),
    (&[ALL, "1 ok poll [[:poll {7 [[6 :c]]}]]"], "duplicate"),
    (
        &[ALL, "2 ok send [[:send 7 [5 :d]]]", ALL],
        "inconsistent-offsets unseen nonmonotonic-poll",
    ),
    (&[ALL, "3 info send [[:send 7 :d]]", D], "valid"),
    (&[ALL, "3 info send [[:send 7 :d]]"], "valid"),
    (&[ALL, "3 fail send [[:send 7 :d]]", D], "G1a"),
    (&[ALL, D], "never-written"),
    (&[ALL, D, "3 ok send [[:send 7 [6 :d]]]"], "never-written"),
    (
        &[ALL, "3 ok txn [[:send 7 [6 :d]] [:poll {7 [[6 :d]]}]]"],
        "precommitted-read",
    ),
    (
        &[
            ALL,
            "3 info send [[:send 7 :c]]",
            "2 ok poll [[:poll {7 [[6 :c]]}]]",
        ],
        "unknown",
    ),
    (
        &[
            "0 info send [[:send 7 :d]]",
            A,
            "2 ok poll [[:poll {7 [[1 :d] [2 :b] [5 :c]]}]]",
        ],
        "nonmonotonic-send",
    ),
    (
        &[
            ALL,
            "3 ok txn [[:send 7 [8 :e]] [:send 7 [6 :d]]]",
            D,
            "2 ok poll [[:poll {7 [[8 :e]]}]]",
        ],
        "int-nonmonotonic-send",
    ),
];

#[test]
fn kafka_names_each_anomaly_and_allows_what_jepsen_allows() {
    for (later, expected) in CASES {
        assert_eq!(
            says(Kafka, &[&SENDS, *later].concat()),
            *expected,
            "{later:?}"
        );
    }
}

#[test]
fn no_kafka_witness_holds_against_a_correct_history() {
    let correct = trial(Kafka, &[&SENDS[..], &[AB, C, ALL]].concat());
    for (later, _) in CASES {
        for anomaly in check(Kafka, &trial(Kafka, &[&SENDS, *later].concat())).anomalies {
            let verified = checker(Kafka).verify(correct.subject(), &anomaly, &Budget::default());
            assert!(matches!(verified, Verification::Rejected(_)), "{anomaly:?}");
        }
    }
}

/// A correct log with three clients. With `bug`, one poll's first entry is spoilt in that way.
fn simulate(seed: u64, bug: Option<&str>) -> Option<Vec<String>> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut below = |limit: usize| rng.random_range(0..limit);
    let (mut log, mut lines, mut bug) = (Vec::<(usize, usize)>::new(), Vec::new(), bug);
    let mut clients = [(0, 0), (1, 0), (2, 0)];
    let poll = |process: usize, entries: &[(usize, usize)]| {
        let entries = entries
            .iter()
            .map(|(offset, message)| format!("[{offset} {message}] "));
        format!(
            "{process} ok poll [[:poll {{0 [{}]}}]]",
            String::from_iter(entries)
        )
    };
    for message in 0..60 {
        let (process, next) = &mut clients[below(3)];
        let offset = 2 * message + below(2);
        match below(10) {
            0 => lines.push(format!("{process} fail send [[:send 0 {message}]]")),
            1 => {
                lines.push(format!("{process} info send [[:send 0 {message}]]"));
                log.extend((below(2) == 0).then_some((offset, message)));
                (*process, *next) = (*process + 3, below(log.len() + 1));
            }
            2 => lines.push(format!("{process} ok assign [0]")),
            3..=5 => {
                lines.push(format!(
                    "{process} ok send [[:send 0 [{offset} {message}]]]"
                ));
                log.push((offset, message));
            }
            _ => {
                let mut entries = Vec::from_iter(log[*next..].iter().take(below(5)).copied());
                *next += entries.len();
                match bug.take_if(|_| entries.len() > 2) {
                    Some("skip") => drop(entries.remove(1)),
                    Some("swap") => entries.swap(0, 1),
                    Some("repeat") => entries.insert(0, entries[0]),
                    Some(_) => entries[0].1 = entries[1].1,
                    None => {}
                }
                lines.push(poll(*process, &entries));
            }
        }
    }
    lines.push(poll(999, &log));
    bug.is_none().then_some(lines)
}

#[test]
fn a_simulated_log_is_valid_until_one_poll_is_spoilt() {
    let mut spoilt = 0;
    for seed in 0..150 {
        let correct = trial(Kafka, &simulate(seed, None).unwrap());
        assert_eq!(
            check(Kafka, &correct).result,
            Decision::Valid,
            "seed {seed}"
        );
        assert!(try_canary(&*checker(Kafka), correct.subject(), 0, &Budget::default()).caught);
        for bug in ["skip", "swap", "repeat", "replace"] {
            let Some(lines) = simulate(seed, Some(bug)) else {
                continue;
            };
            let result = check(Kafka, &trial(Kafka, &lines)).result;
            assert_eq!(result, Decision::Invalid, "seed {seed}, {bug}");
            spoilt += 1;
        }
    }
    assert!(spoilt > 400, "{spoilt}");
}

#[test]
fn only_an_id_that_was_returned_twice_is_a_duplicate() {
    let ids = |second: &str| says(UniqueIds, &["0 ok generate [1 \"n1\"]", second]);
    assert_eq!(ids("1 ok generate [1 \"n2\"]"), "valid");
    assert_eq!(ids("1 ok generate [1 \"n1\"]"), "duplicate");
    assert_eq!(ids("1 info generate [1 \"n1\"]"), "unknown");
    let distinct = trial(UniqueIds, &["0 ok generate 1", "0 ok generate \"1\""]);
    let (checker, budget) = (checker(UniqueIds), Budget::default());
    assert!(try_canary(&*checker, distinct.subject(), 0, &budget).caught);
    let repeated = check(UniqueIds, &trial(UniqueIds, &["0 ok generate 1"; 2]));
    let verified = checker.verify(distinct.subject(), &repeated.anomalies[0], &budget);
    assert!(matches!(verified, Verification::Rejected(_)));
}
