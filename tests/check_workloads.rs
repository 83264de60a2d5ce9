//! `refute check --workload`, on histories in the shapes that Maelstrom and Jepsen write.

use crate::check::check;
use crate::support::Sandbox;

/// Each part is `SECOND PROCESS TYPE F REQUEST => ANSWER`. A `!` after the process marks it final.
fn edn(operations: &str) -> String {
    let mut text = String::new();
    for operation in operations.split("; ") {
        let mut words = operation.splitn(5, ' ');
        let [second, process, outcome, f, values] = [(); 5].map(|()| words.next().unwrap());
        let (request, answer) = values.split_once(" => ").unwrap_or((values, values));
        let process = process.replace('!', ", :final? true");
        for (phase, value) in [("invoke", request), (outcome, answer)] {
            text += &format!(
                "{{:time {second}000000000, :type :{phase}, :process {process}, :f :{f}, :value {value}}}\n"
            );
        }
    }
    text
}

/// The first anomaly, which must be verified, or else the result.
#[track_caller]
fn says(flags: &str, text: &str) -> String {
    let checked = check(text, &format!("--json --workload {flags}")).json();
    let Some(anomaly) = checked["anomalies"].get(0) else {
        return checked["result"].as_str().unwrap().to_owned();
    };
    assert_eq!(anomaly["verification"], "verified");
    anomaly["type"].as_str().unwrap().to_owned()
}

/// A workload, a correct history, a change to it, and the anomaly that the change makes.
const CASES: &[[&str; 5]] = &[
    [
        "broadcast",
        "1 0 ok broadcast 4; 2 1 ok read nil => []; 20 1! ok read nil => [4 4]; 21 0! ok read nil => [4]",
        "[4 4]",
        "[]",
        "lost",
    ],
    [
        "g-set",
        "1 0 ok add 4; 2 1 ok read nil => []; 20 1 ok read nil => [4 4]; 21 0 ok read nil => [4]",
        "[4 4]",
        "[]",
        "lost",
    ],
    [
        "set-full",
        "1 0 ok add 4; 2 0 info add 5; 3 1 ok read nil => #{4 5}; 4 2 ok read nil => [5 4]; 5 3 ok add 6",
        "[5 4]",
        "[4]",
        "lost",
    ],
    [
        "set-full",
        "1 0 ok add 4; 2 1 ok read nil => [4]",
        "[4]",
        "[4 4]",
        "duplicate",
    ],
    [
        "g-counter",
        "1 0 ok add 4; 2 1 ok read nil => 0; 20 1 ok read nil => 4; 21 0 ok read nil => 4",
        "4; 21",
        "3; 21",
        "too-low",
    ],
    [
        "pn-counter",
        "1 0 ok add 4; 2 1 info add -3; 3 0 ok read nil => 0; 20 0! ok read nil => 1",
        "=> 1",
        "=> 2",
        "unreachable-sum",
    ],
    [
        "unique-ids",
        "1 0 ok generate nil => \"a\"; 2 1 ok generate nil => \"<b>\"",
        "\"a\"",
        "\"<b>\"",
        "duplicate",
    ],
    [
        "lin-kv",
        "1 0 ok write [1 2]; 2 0 ok cas [1 [2 3]]; 3 0 fail read [5 nil]; 4 1 ok read [1 nil] => [1 3]",
        "[1 3]",
        "[1 2]",
        "stale-read",
    ],
    [
        "kafka",
        "1 0 ok send [[:send \"k\" 5]] => [[:send \"k\" [0 5]]]; 2 1 info crash nil; 3 2 ok assign [\"k\"]; 4 2 ok poll [[:poll]] => [[:poll {\"k\" [[0 5]]}]]",
        "[[0 5]]",
        "[[1 5]]",
        "duplicate",
    ],
    [
        "txn-list-append",
        "1 0 ok txn [[:append 1 2]]; 2 1 ok txn [[:r 1 nil]] => [[:r 1 [2]]]",
        "0 ok",
        "0 fail",
        "G1a",
    ],
    [
        "txn-rw-register",
        "1 0 ok txn [[:w 1 2]]; 2 1 ok txn [[:r 1 nil]] => [[:r 1 2]]",
        "0 ok",
        "0 fail",
        "G1a",
    ],
    [
        "bank",
        "1 0 ok transfer {:from 0, :to 1, :amount 5}; 2 1 ok read nil => {0 95, 1 5}",
        "95",
        "90",
        "wrong-total",
    ],
    [
        "bank",
        "1 0 ok read nil => [10 10]; 2 0 ok transfer {:from 0, :to 1, :amount 5}; 3 1 ok read nil => [5 15]",
        "[5 15]",
        "[-5 25]",
        "negative-balance",
    ],
    [
        "bank --option accounts=[0,1]",
        "1 0 ok transfer {:from 0, :to 1, :amount 5}; 2 1 ok read nil => {0 95, 1 5}",
        "1 5}",
        "2 5}",
        "unexpected-account",
    ],
];

#[test]
fn each_workload_passes_a_correct_history_and_draws_a_broken_one() {
    for [flags, correct, old, new, anomaly] in CASES {
        assert_eq!(says(flags, &edn(correct)), "valid", "{flags}");
        let broken = edn(&correct.replace(old, new));
        assert_eq!(says(flags, &broken), *anomaly, "{flags}");
        let sandbox = Sandbox::new();
        sandbox.write("h", broken);
        let line = format!("check h --html page.html --workload {flags}");
        let shown = sandbox
            .refute(&Vec::from_iter(line.split(' ')))
            .exited(1)
            .stdout;
        assert!(
            shown.contains(&format!("  {anomaly}: ")) && shown.contains("    op "),
            "{shown}"
        );
        let page = sandbox.read("page.html");
        assert!(
            page.contains(anomaly) && page.contains("<svg") && !page.contains("\"<b>"),
            "{flags}"
        );
    }
}

#[test]
fn a_converted_history_keeps_its_verdict() {
    for [flags, correct, old, new, anomaly] in CASES {
        let sandbox = Sandbox::new();
        sandbox.write("h", edn(&correct.replace(old, new)));
        let workload = flags.split(' ').next().unwrap();
        let converted = sandbox.refute(&["convert", "h", "--to", "jsonl", "--workload", workload]);
        assert_eq!(
            says(flags, &converted.exited(0).stdout),
            *anomaly,
            "{flags}"
        );
    }
}

#[test]
fn reads_that_follow_no_pause_or_come_from_only_some_clients_may_lag() {
    let soon = edn("1 0 ok add 4; 2 1 ok read nil => LAG; 3 0 ok read nil => ALL");
    let some = edn("1 0 ok add 4; 20 1 ok read nil => LAG; 21 2 ok read nil => ALL");
    for text in [soon, some] {
        let with = |lag, all| text.replace("LAG", lag).replace("ALL", all);
        assert_eq!(says("g-set", &with("[]", "[4]")), "valid");
        assert_eq!(says("g-counter", &with("0", "4")), "unknown");
    }
    let log = "0 :invoke :add 4\n0 :ok :add 4\n0 :invoke :read nil\n0 :ok :read 0\n";
    assert_eq!(says("g-counter", log), "too-low");
}

#[test]
fn a_kafka_store_is_checked_by_the_file_that_has_its_final_polls() {
    let sandbox = Sandbox::new();
    let unrecorded = "1 0 ok send [[:send 1 5]] => [[:send 1 [0 5]]]; 2 0 ok poll [[:poll]]";
    sandbox.write("kafka/run/history.edn", edn(unrecorded));
    let shown = sandbox.refute(&["check", "kafka/run"]).exited(3).stdout;
    assert!(shown.contains("check `history.txt`"), "{shown}");
    let text = "0 :invoke :send [[:send 1 5]]\n0 :ok :send [[:send 1 [0 5]]]\n\
                0 :invoke :poll [[:poll]]\n0 :ok :poll [[:poll {}]]\n";
    sandbox.write("kafka/run/history.txt", text);
    let shown = sandbox.refute(&["check", "kafka/run"]).exited(1).stdout;
    assert!(
        shown.contains("unseen: send #0 put 5 at offset 0 on key 1"),
        "{shown}"
    );
}

#[test]
fn flags_override_a_workloads_defaults() {
    let stale = edn(
        "1 0 ok txn [[:append 1 2]]; 2 1 ok txn [[:r 1 nil]]; 3 1 ok txn [[:r 1 nil]] => [[:r 1 [2]]]",
    );
    check(&stale, "--workload txn-list-append").exited(1);
    check(
        &stale,
        "--workload txn-list-append --isolation serializable",
    )
    .exited(0);
    let broadcast = edn(CASES[0][1]);
    assert_eq!(
        says("broadcast --option allow_duplicates=false", &broadcast),
        "duplicate"
    );
    assert_eq!(
        says("broadcast --option max_staleness=0s", &broadcast),
        "stale"
    );
    let differing = edn("1 0 ok broadcast 4; 2 1! ok read nil => []; 3 0! ok read nil => [4]");
    assert_eq!(
        says("broadcast --checker convergence", &differing),
        "divergence"
    );
}

#[test]
fn a_wrong_name_or_shape_is_refused_with_its_cause() {
    let refusal = |text: &str, flags| check(edn(text), flags).exited(2).stderr;
    let add = "1 0 ok add 4";
    assert!(refusal(add, "--workload pn-countr").contains("a similar value exists: 'pn-counter'"));
    assert!(refusal(add, "--workload g-set --model set").contains("cannot be used with"));
    let foreign = refusal(add, "--workload kafka");
    assert!(
        foreign.contains("line 1: `add` is not an operation of the kafka workload"),
        "{foreign}"
    );
    let garbled = refusal(
        "1 0 ok poll [[:poll]] => [[:poll {1 [3]}]]",
        "--workload kafka",
    );
    assert!(
        garbled.contains("line 1: in `poll`, expected a list of `[offset message]`"),
        "{garbled}"
    );
}

#[test]
fn the_page_of_a_fractured_read_shows_its_reader() {
    let txn = |process, steps| {
        format!("{process} :invoke :txn [{steps}]\n{process} :ok :txn [{steps}]\n")
    };
    let steps = [
        "[:w 1 1] [:w 2 1]",
        "[:w 1 2] [:w 2 2]",
        "[:r 1 1] [:r 2 2]",
    ];
    let sandbox = Sandbox::new();
    sandbox.write(
        "h",
        String::from_iter((0..).zip(steps).map(|(process, steps)| txn(process, steps))),
    );
    let line = "check h --html page.html --workload txn-rw-register --isolation read-atomic";
    sandbox.refute(&Vec::from_iter(line.split(' '))).exited(1);
    assert!(sandbox.read("page.html").contains("op 4, process 2: read"));
}
