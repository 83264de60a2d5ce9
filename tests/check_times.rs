//! Jepsen's `:time`, which only the checks that measure time read.

use crate::check::check;
use crate::support::Sandbox;

const STALENESS: &str = "--model counter --option max_staleness=2s";

/// An add, a read that misses it at `read_ms`, and a final read that has it.
fn lagging_counter(read_ms: i64) -> String {
    let events = [
        (0, ":process 0, :type :invoke, :f :add, :value 7"),
        (5, ":process 0, :type :ok, :f :add, :value 7"),
        (read_ms, ":process 1, :type :invoke, :f :read"),
        (read_ms + 40, ":process 1, :type :ok, :f :read, :value 0"),
        (9000, ":process 1, :type :invoke, :f :read, :final? true"),
        (9001, ":process 1, :type :ok, :f :read, :value 7"),
    ];
    let line = |(ms, rest): (i64, &str)| format!("{{:time {}, {rest}}}\n", ms * 1_000_000);
    let nemesis = "{:process :nemesis, :type :info, :f :start}\n";
    events.map(line).join(nemesis)
}

fn converted(text: &str, format: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("h", text);
    let ended = sandbox.refute(&["convert", "h", "--to", format]);
    ended.exited(0).stdout
}

#[test]
fn staleness_and_latency_are_measured_in_every_format() {
    let latency = |max| {
        format!(
            "--model counter --checker latency --option max={max} --option source=SLO --option percentile=100"
        )
    };
    for (read_ms, code) in [(1900, 0), (2100, 1)] {
        let edn = lagging_counter(read_ms);
        let lines = converted(&edn, "jsonl");
        for text in [converted(&lines, "edn"), edn.replace('\n', " "), lines, edn] {
            check(&text, STALENESS).exited(code);
            check(&text, &latency("41ms")).exited(0);
            check(&text, &latency("39ms")).exited(1);
        }
    }
}

#[test]
fn the_files_order_holds_against_the_times() {
    // By its time, the read began before the add was acknowledged.
    let edn = lagging_counter(4);
    for text in [converted(&edn, "jsonl"), converted(&edn, "edn")] {
        check(text, "--model counter").exited(1);
    }
    let shown = check(edn, "--model counter").exited(1).stdout;
    assert!(shown.contains("(line 5 to line 7)"), "{shown}");
}

#[test]
fn times_that_are_missing_or_from_several_clocks_measure_nothing() {
    let missing = lagging_counter(2100).replace(":time 5000000, ", "");
    let set_back = lagging_counter(-5000);
    for text in [converted(&missing, "edn"), missing, set_back] {
        let shown = check(text, STALENESS).exited(3).stdout;
        assert!(shown.contains("needs a `:time`"), "{shown}");
    }
}

#[test]
fn clock_error_and_send_lag_survive_edn() {
    let line = r#"{"op_id":0,"process_id":0,"op_type":"read","key":null,"input":null,"output":1,"outcome":"ok","error":null,"invoke_ts":100,"complete_ts":200,"clock_error":30,"node_seen":null,"fault_epoch":0,"send_lag":9}"#;
    assert_eq!(converted(&converted(line, "edn"), "jsonl").trim_end(), line);
}
