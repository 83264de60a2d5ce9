//! `jepsen.log` and `history.txt` as Jepsen and Maelstrom leave them.

use crate::check::check;

const REGISTER: &str = "--model register --json";

/// Each layout's line, with `THREAD`, `LOGGER` and `MESSAGE` to fill in.
const LAYOUTS: [&str; 5] = [
    "2030-06-01 12:00:00,000{GMT}\tINFO\t[THREAD] LOGGER: MESSAGE",
    "INFO [2030-06-01 12:00:00,000] THREAD - LOGGER MESSAGE",
    "INFO\t[THREAD] LOGGER: MESSAGE",
    "INFO  LOGGER - MESSAGE",
    "12:00:00.000 [THREAD] INFO  LOGGER - MESSAGE",
];

/// Four operations, of which one crashes. The last read returns `last`.
fn whole_log(layout: &str, last: u8) -> String {
    let last = format!("1\t:ok\t:read\t{last}");
    let messages = [
        ("core", "Command line:\nlein run test --nodes 3"),
        (
            "core",
            "Running test:\n{:generator {0 :ok,\n 1 :fail :later}\n :example \"\n7\t:invoke\t:write\t9\n\"}\n",
        ),
        ("util", "Waiting for port 2379 ..."),
        ("util", "0\t:invoke\t:write\t1"),
        (
            "util",
            ":nemesis\t:info\t:kill\t#error {\n :cause \"gone\"\n}",
        ),
        ("util", "0\t:ok\t:write\t1"),
        ("util", "0\t:invoke\t:write\t2"),
        ("shelf.client", "0 :invoke :write 2 goes to n1"),
        (
            "core",
            "Process 0 crashed\njava.io.IOException: reset\n\tat jepsen.util$retry.invoke(util.clj:3)\n\t... 4 more",
        ),
        ("util", "1\t:invoke\t:cas\t[5 6]"),
        (
            "util",
            "1\t:fail\t:cas\t[5 6]\tERROR: aborted\n  Detail: 2 rows",
        ),
        ("util", "1\t:invoke\t:read\tnil"),
        ("util", &last),
        ("core", "Run complete, writing"),
        (
            "core",
            "{:op {:process 1, :type :ok :f :read}\n0\t:ok\t:write\t2\n :valid? true}\n\nAll done (ﾉ)",
        ),
    ];
    let line = |(logger, message): (&str, &str)| {
        let line = layout.replace("THREAD", "jepsen runner");
        let line = line.replace("LOGGER", &format!("jepsen.{logger}"));
        line.replace("MESSAGE", message) + "\n"
    };
    messages.map(line).concat()
}

fn refused(text: &str) -> String {
    let error = check(text, REGISTER).exited(2).json();
    error["error"]["message"].as_str().unwrap().to_owned()
}

#[test]
fn a_whole_log_gives_its_operations_and_no_others() {
    for layout in LAYOUTS {
        for (last, code) in [(1, 0), (2, 0), (9, 1)] {
            let log = whole_log(layout, last);
            let console = format!("Retrieving shelf.jar\n{}", log.replace('\n', "\r\n"));
            for text in [log, console] {
                assert_eq!(check(&text, REGISTER).exited(code).json()["ops"], 4);
            }
        }
    }
}

#[test]
fn a_log_that_ends_early_is_read_unless_it_ends_within_an_event() {
    let log = whole_log(LAYOUTS[0], 1);
    let until = |text: &str, more: usize| &log[..log.find(text).unwrap() + more];
    for cut in [until("IOException", 3), until(":ok\t:write\t1\n", 25)] {
        check(cut, REGISTER).exited(0);
    }
    assert!(refused(until(":ok\t:read", 2)).contains("line 26"));
}

#[test]
fn a_damaged_event_is_an_error_wherever_it_stands() {
    let text = "0\t:invoke\t:write\t1\n1\t:invoke\t:read\tnil\n0\t:info\t:write\t1\tit said:\nno\n1\t:ok\t:read\t1\n";
    check(text, REGISTER).exited(0);
    let damages = [
        "1\t:okay\t:read\t1",
        "1\tok\t:read\t1",
        "1\t:read\t1",
        "1\t:ok\t:read",
        "1\t:ok\t:read\t[1",
        "\t:ok\t:read\t1",
        "x\t:ok\t:read\t1",
        "1:ok :read 1",
        "1 :o",
        "1 ok read 1",
        "1\t:ok\t:read\t1 2]",
    ];
    for damaged in damages {
        let files = [
            (text.to_owned(), "line 5"),
            (whole_log(LAYOUTS[0], 1), "line 26"),
            (whole_log(LAYOUTS[3], 1), "line 26"),
        ];
        for (file, line) in files {
            let message = refused(&file.replace("1\t:ok\t:read\t1", damaged));
            assert!(message.contains(line), "{damaged}: {message}");
        }
    }
    assert!(refused(&text.replace("no\n", "no")).contains("line 4"));
    assert!(refused(&format!("{text}stray\n")).contains("line 6"));
    assert!(refused(&format!("stray\n{text}")).contains("line 1"));
}

#[test]
fn a_completion_that_passes_for_other_text_is_missed_by_its_process() {
    let log = whole_log(LAYOUTS[3], 9);
    let completion = "INFO  jepsen.util - 1\t:ok\t:read\t9";
    for damaged in [
        "INFO  jepsen.ut1l - 1\t:ok\t:read\t9",
        "INFO  jepsen.utok\t:read\t9",
        "garbage",
    ] {
        let message = refused(&log.replace(completion, damaged));
        assert!(
            message.contains("line 26: process 1 never completes"),
            "{message}"
        );
    }
    let text = "1 :invoke :read nil\n:nemesis :info :start nil\ngarbage\n1 :invoke :read nil\n";
    assert!(refused(text).contains("line 3: process 1 never completes"));
}

#[test]
fn the_logs_of_two_runs_are_not_one_history() {
    assert!(refused(&whole_log(LAYOUTS[0], 1).repeat(2)).contains("a second test"));
}

#[test]
fn a_message_may_be_longer_than_a_block() {
    let quoted = "0\t:ok\t:write\t2\n";
    let log = whole_log(LAYOUTS[0], 1).replace(quoted, &quoted.repeat(50_000));
    assert_eq!(check(log, REGISTER).exited(0).json()["ops"], 4);
}

#[test]
fn a_logs_timestamps_measure_time() {
    let line =
        |(time, event)| format!("INFO [2030-{time}] jepsen worker 0 - jepsen.util 0 {event}\n");
    let events = [
        ("06-30 23:59:59,950", ":invoke :read nil"),
        ("07-01 00:00:00,020", ":ok :read nil"),
    ];
    for (max, code) in [("71ms", 0), ("69ms", 1)] {
        let flags =
            "--model register --checker latency --option source=SLO --option percentile=100";
        check(
            events.map(line).concat(),
            &format!("{flags} --option max={max}"),
        )
        .exited(code);
    }
}

fn events(lines: &[&str]) -> String {
    lines.join("\n").replace(", ", "\n")
}

#[test]
fn a_write_has_the_value_with_which_it_was_acknowledged() {
    for (invoked, acknowledged, written) in [
        ("[nil 3]", "[8 3]", "[8 3]"),
        ("{:v 3 :at nil}", "{:v 3 :at 8}", "{:v 3 :at 8}"),
        ("3", "[8 3]", "[8 3]"),
        ("3", "4", "4"),
        ("3", "true", "3"),
        ("\"a\"", "\"OK\"", "\"a\""),
    ] {
        let other = if written == invoked {
            acknowledged
        } else {
            invoked
        };
        for (read, code) in [(written, 0), (other, 1)] {
            let write = format!("0 :invoke :write {invoked}, 0 :ok :write {acknowledged}");
            let read = format!("0 :invoke :read nil, 0 :ok :read {read}");
            check(events(&[&write, &read]), REGISTER).exited(code);
        }
    }
}

#[test]
fn a_partial_write_that_timed_out_explains_one_value() {
    let first = "0 :invoke :write [nil 3], 0 :ok :write [1 3]";
    let unknown = "1 :invoke :write [nil 4], 1 :info :write [nil 4]";
    let again = unknown.replace("1 :", "2 :");
    let [one, two, three, other] =
        ["1 3", "2 4", "3 4", "2 5"].map(|it| format!("0 :invoke :read nil, 0 :ok :read [{it}]"));
    let cases: [(&[&str], i32); 7] = [
        (&[unknown, &two], 0),
        (&[first, unknown, &one, &two], 0),
        (&[first, unknown, &two, &again, &three], 0),
        (&[first, unknown, &two, &three], 1),
        (&[first, unknown, &two, &one], 1),
        (&[first, unknown, &other], 1),
        (&[first, &two, unknown], 1),
    ];
    for (lines, code) in cases {
        check(events(lines), REGISTER).exited(code);
    }
}

#[test]
fn an_anomaly_that_an_unknown_value_may_explain_is_no_finding() {
    let writes = "0 :invoke :write nil, 0 :ok :write 1, 0 :invoke :write nil, 0 :ok :write 2";
    let (unknown, read) = ("1 :invoke :write nil", "0 :invoke :read nil, 0 :ok :read 1");
    check(events(&[writes, read]), REGISTER).exited(1);
    let result = check(events(&[writes, unknown, read]), REGISTER)
        .exited(3)
        .json();
    assert!(result["reason"].as_str().unwrap().contains("does not say"));
}

#[test]
fn a_swap_that_names_only_the_version_it_made_is_decided() {
    let write = "0 :invoke :write [nil 3], 0 :ok :write [1 3]";
    let swap = |version: u8, old: u8| {
        format!("0 :invoke :cas [nil [{old} 4]], 0 :ok :cas [{version} [{old} 4]]")
    };
    let (unknown_swap, unknown_write) = ("1 :invoke :cas [nil [3 4]]", "2 :invoke :write [nil 5]");
    let [missing, old, new, later] = ["nil nil", "1 3", "2 4", "9 4"]
        .map(|it| format!("0 :invoke :read nil, 0 :ok :read [{it}]"));
    let cases: [(&[&str], i32); 9] = [
        (&[&missing, write, &swap(2, 3), &new], 0),
        (&[write, &swap(9, 3), &later], 0),
        (&[write, unknown_swap, &old, &new], 0),
        (&[write, unknown_write, &swap(3, 5)], 0),
        (&[write, &missing], 1),
        (&[write, &swap(2, 3), &old], 1),
        (&[write, &swap(2, 5)], 1),
        (&[write, &swap(2, 3), &swap(3, 3)], 1),
        (&[write, unknown_swap, &swap(2, 3), &old], 1),
    ];
    for (lines, code) in cases {
        check(events(lines), REGISTER).exited(code);
    }
}

#[test]
fn a_value_that_the_system_reshapes_raises_no_false_alarm() {
    let read = |value| format!("0 :invoke :read nil, 0 :ok :read {value}");
    let write = "0 :invoke :write 3, 0 :ok :write {:v 3 :at 1}";
    let next = "0 :invoke :write 4, 0 :ok :write {:v 4 :at 2}";
    let (first, second) = (read("{:v 3 :at 1}"), read("{:v 4 :at 2}"));
    let cases: [(&[&str], i32); 5] = [
        (&[write, &first], 0),
        (&[write, &read("3")], 0),
        (&[write, next, &first], 1),
        (&[write, &first, &second], 1),
        (&[write, &first, "1 :invoke :write 4", &second], 3),
    ];
    for (lines, code) in cases {
        check(events(lines), REGISTER).exited(code);
    }
}
