//! `refute check` on the folders in which Jepsen and Maelstrom store their runs.

use std::os::unix::fs::symlink;

use crate::check::STALE;
use crate::check_files::gzip;
use crate::support::{Ended, Sandbox};

/// A stale read on one of two keys.
const TUPLES: &str = "0 :invoke :write [1 3]\n0 :ok :write [1 3]\n0 :invoke :read [2 nil]\n\
    0 :ok :read [2 nil]\n0 :invoke :read [1 nil]\n0 :ok :read [1 nil]\n";

/// Serializable, but not in real time.
const LATE_APPEND: &str = "0 :invoke :txn [[:append 1 1]]\n0 :ok :txn [[:append 1 1]]\n\
    1 :invoke :txn [[:r 1 nil]]\n1 :ok :txn [[:r 1 []]]\n\
    2 :invoke :txn [[:r 1 nil]]\n2 :ok :txn [[:r 1 [1]]]\n";

fn log(command: &str, map: &str) -> String {
    let header = "2030-01-02 03:04:05,006{GMT}\tINFO\t[jepsen test runner] jepsen.core:";
    format!(
        "{header} Command line:\nlein run test {command}\n{header} Running test:\n{{:db\n #object[a.B \"0x1\" \"}}\"]\n :client {{:workload :other}}\n {map}}}\n"
    )
}

fn store(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, content) in files {
        sandbox.write(name, content);
    }
    sandbox
}

fn check(sandbox: &Sandbox, arguments: &str) -> Ended {
    sandbox.refute(&Vec::from_iter(
        ["check"].into_iter().chain(arguments.split(' ')),
    ))
}

#[test]
fn the_workload_is_taken_from_wherever_the_store_says_it() {
    let results = "{:linear {:results {1 {:configs ({:model {:value 3}})}}, :failures [1]}}";
    let sources = [
        ("run", "jepsen.log", log("-w lin-kv --bin x", ":rate 5")),
        ("run", "jepsen.log", log("--workload=lin-kv", ":rate 5")),
        ("run", "jepsen.log", log("", ":workload :lin-kv")),
        ("run", "jepsen.log", log("", ":name \"lin-kv\"")),
        ("bank/1", "jepsen.log", log("-w lin-kv", ":rate 5")),
        ("run", "results.edn", results.to_owned()),
        ("lin-kv/20300102T030405.006Z", "notes", String::new()),
    ];
    for (folder, name, content) in sources {
        let history = format!("{folder}/history.txt");
        let sandbox = store(&[(&history, TUPLES), (&format!("{folder}/{name}"), &content)]);
        let result = check(&sandbox, &format!("{folder} --json"))
            .exited(1)
            .json();
        assert_eq!([&result["file"], &result["history"]], [folder, &history]);
    }
}

#[test]
fn the_stores_options_apply_unless_a_flag_says_otherwise() {
    let level = "-w txn-list-append --consistency-models";
    let bank = "0 :invoke :transfer {:from 0 :to 1 :amount 5}\n0 :ok :transfer nil\n\
        0 :invoke :read nil\n0 :ok :read {0 40, 1 50}\n";
    let sandbox = store(&[
        ("weak/history.txt", LATE_APPEND),
        (
            "weak/jepsen.log",
            &log(&format!("{level} serializable"), ""),
        ),
        ("strict/history.txt", LATE_APPEND),
        ("strict/jepsen.log", &log("", ":name \"shelf 1.2 append\"")),
        ("two/history.txt", LATE_APPEND),
        (
            "two/jepsen.log",
            &log(&format!("{level} serializable,strong-read-committed"), ""),
        ),
        ("money/history.txt", bank),
        (
            "money/jepsen.log",
            &log("-w bank", ":total-amount 100,\n :accounts\n [0 1]"),
        ),
        ("zero/history.txt", "0 :invoke :read nil\n0 :ok :read 0\n"),
        ("zero/jepsen.log", &log("-w register", ":model {:value 0}")),
    ]);
    for (arguments, code) in [
        ("weak", 0),
        ("weak --model list-append", 0),
        ("weak --isolation strict-serializable", 1),
        ("strict", 1),
        ("two", 2),
        ("two --isolation serializable", 0),
        ("money", 1),
        ("money --option total=90", 0),
        ("zero", 0),
        ("zero --initial nil", 1),
        ("zero weak money", 1),
    ] {
        check(&sandbox, arguments).exited(code);
    }
    let note = check(&sandbox, "weak").stderr;
    assert!(note.contains("workload txn-list-append") && note.contains("level serializable"));
}

#[test]
fn a_stores_levels_mean_what_they_mean_to_elle() {
    // Serializable, but a process misses its own write.
    let history = LATE_APPEND.replace("\n1 :", "\n0 :");
    for (models, code, said) in [
        ("[:read-atomic]", 0, "level read-atomic-cerone"),
        ("(:PL-2)", 0, "level read-committed"),
        ("[:read-committed :serializable]", 0, "level serializable"),
        ("[:serializable :strong-serializable]", 1, "level strong-"),
        ("[:strict-serializable :prefix]", 1, "level strict-"),
        ("[:read-atomic :cursor-stability]", 2, "no one level"),
        ("[:serializable :linearizable]", 2, "--isolation LEVEL"),
        ("[:causal]", 2, "--isolation LEVEL"),
    ] {
        let log = log("-w append", &format!(":consistency-models {models}"));
        let sandbox = store(&[("run/history.txt", &history), ("run/jepsen.log", &log)]);
        let stderr = check(&sandbox, "run").exited(code).stderr;
        assert!(stderr.contains(said), "{models}: {stderr}");
    }
}

#[test]
fn the_history_is_found_in_any_of_its_files() {
    let logged = |line| format!("INFO  jepsen.util - {line}\n");
    let whole = log("-w lin-kv", "") + &String::from_iter(TUPLES.lines().map(logged));
    let sandbox = store(&[("a/history.edn", ""), ("b/history.txt", "broken")]);
    sandbox.write("a/jepsen.log.gz", gzip(whole.as_bytes()));
    sandbox.write("b/history.edn.gz", gzip(STALE.as_bytes()));
    check(&sandbox, "a").exited(1);
    check(&sandbox, "b --model register").exited(1);
}

#[test]
fn a_folder_of_runs_stands_for_its_latest_or_its_only_one() {
    let sandbox = store(&[("store/lin-kv/1/history.txt", TUPLES)]);
    check(&sandbox, "store").exited(1);
    sandbox.write("store/lin-kv/2/history.txt", TUPLES.replace('3', "nil"));
    let refusal = check(&sandbox, "store").exited(2).stderr;
    assert!(
        refusal.contains("2 runs") && refusal.contains("store/*/*/"),
        "{refusal}"
    );
    symlink("lin-kv/1", sandbox.path("store/latest")).unwrap();
    symlink(
        "/elsewhere/store/lin-kv/2",
        sandbox.path("store/lin-kv/latest"),
    )
    .unwrap();
    for (folder, code) in [("store", 1), ("store/latest/", 1), ("store/lin-kv", 0)] {
        check(&sandbox, folder).exited(code);
    }
}

#[test]
fn a_store_that_says_too_little_is_refused_with_what_to_do() {
    let sandbox = store(&[
        ("silent/history.edn", STALE),
        ("lin-kv/echo/history.edn", STALE),
        ("lin-kv/echo/jepsen.log", &log("-w echo", "")),
        ("binary/test.jepsen", "JEPSEN\0"),
        ("empty/notes", ""),
    ]);
    for (path, advice) in [
        ("silent", "--workload NAME"),
        ("silent/history.edn", "--model MODEL"),
        ("lin-kv/echo", "`echo`"),
        ("binary", "`analyze`"),
        ("empty", "holds no history"),
    ] {
        let refusal = check(&sandbox, path).exited(2).stderr;
        assert!(refusal.contains(advice), "{refusal}");
    }
}

#[test]
fn a_store_with_few_files_is_told_by_its_results_or_its_name() {
    let lost = "0 :invoke :broadcast 1\n0 :ok :broadcast 1\n0 :invoke :read nil\n0 :ok :read []\n";
    let sandbox = store(&[
        ("gossip/history.txt", lost),
        ("gossip/results.edn", "{:workload {:worst-stale ()}}"),
        ("shelf register/1/history.edn", STALE),
    ]);
    check(&sandbox, "gossip").exited(1);
    sandbox.refute(&["check", "shelf register"]).exited(1);
}
