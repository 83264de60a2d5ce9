use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::{Float, NEVER, OpType, Outcome, RequestTags, Value};

fn ops(model: Model, text: &str) -> Vec<Operation> {
    read(text.as_bytes(), &ReadOptions::of(model)).unwrap().ops
}

fn summary(ops: &[Operation]) -> Vec<String> {
    let line = |op: &Operation| {
        format!(
            "{} {} {} {} {}",
            op.op_type, op.key, op.input, op.output, op.outcome
        )
    };
    ops.iter().map(line).collect()
}

fn error(model: Model, text: &str) -> ReadError {
    read(text.as_bytes(), &ReadOptions::of(model)).unwrap_err()
}

fn any_value(rng: &mut ChaCha8Rng, depth: u32) -> Value {
    let texts = [
        "",
        "a",
        "nil",
        "two words",
        "\"\\\n\t\u{1b}",
        "é😀",
        ":ok",
        "0",
    ];
    let items = rng.random_range(0..3);
    match rng.random_range(0..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => Value::Bool(rng.random()),
        2 => Value::Int(rng.random::<i64>() >> rng.random_range(0..64)),
        3 => Value::Float(Float(*[0.5, -1e300, 3.25].choose(rng).unwrap())),
        4 => (*texts.choose(rng).unwrap()).into(),
        5 => Value::list((0..items).map(|_| any_value(rng, depth - 1))),
        _ => Value::map(
            texts[1..=items]
                .iter()
                .map(|&key| (key, any_value(rng, depth - 1))),
        ),
    }
}

fn any_operation(op_id: u64, rng: &mut ChaCha8Rng) -> Operation {
    let invoke_ts = rng.random_range(-20..200);
    let op_type = *[OpType::Read, OpType::Cas, OpType::Append, OpType::Acquire]
        .choose(rng)
        .unwrap();
    let outcome = *Outcome::ALL.choose(rng).unwrap();
    let is_endless = outcome == Outcome::Unknown && rng.random();
    let tags = RequestTags {
        idempotency_key: rng.random::<bool>().then(|| "once".to_owned()),
        tenant: Some("a \"tenant\"".to_owned()),
    };
    Operation {
        op_id,
        process_id: rng.random_range(0..3),
        op_type,
        key: any_value(rng, 0),
        input: any_value(rng, 2),
        output: if outcome == Outcome::Ok {
            any_value(rng, 2)
        } else {
            Value::Null
        },
        outcome,
        error: [None, Some("mismatch"), Some("a\nb")]
            .choose(rng)
            .unwrap()
            .map(Into::into),
        invoke_ts,
        complete_ts: if is_endless {
            NEVER
        } else {
            invoke_ts + rng.random_range(0..30)
        },
        clock_error: rng.random_range(0..3),
        send_lag: rng.random_range(0..2),
        node_seen: rng.random::<bool>().then(|| "n2".into()),
        fault_epoch: rng.random(),
        is_final: rng.random(),
        never_sent: outcome == Outcome::Fail && op_id.is_multiple_of(2),
        tags: rng.random::<bool>().then(|| Box::new(tags)),
    }
}

#[test]
fn a_line_is_written_as_it_always_was() {
    let line = r#"{"op_id":17,"process_id":3,"op_type":"cas","key":"k4","input":[1,2],"output":null,"outcome":"ok","error":null,"invoke_ts":1203000,"complete_ts":1950000,"clock_error":0,"node_seen":"n2","fault_epoch":1}"#;
    let op = parse_line(line.as_bytes()).unwrap();
    assert_eq!(
        (op.op_id, op.process_id, op.invoke_ts, op.fault_epoch),
        (17, 3, 1_203_000, 1)
    );
    let mut written = Vec::new();
    write_jsonl(&mut written, &op).unwrap();
    assert_eq!(String::from_utf8(written).unwrap(), format!("{line}\n"));
    assert!(parse_line(&line.as_bytes()[..60]).is_err());
}

#[test]
fn every_field_survives_json_lines() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for number in 0..2000 {
        let op = any_operation(u64::MAX >> (number % 64), &mut rng);
        let mut line = Vec::new();
        write_jsonl(&mut line, &op).unwrap();
        assert_eq!(parse_line(&line), Ok(op));
    }
}

#[test]
fn edn_keeps_what_checkers_look_at() {
    for seed in 0..100 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut before: Vec<_> = (0..20).map(|id| any_operation(id, &mut rng)).collect();
        before.sort_by_key(Operation::earliest);
        let options = ReadOptions {
            independent: seed % 2 == 0,
            ..ReadOptions::default()
        };
        let mut text = Vec::new();
        write_edn(&mut text, &before, options.independent).unwrap();
        let after = read(&text[..], &options).unwrap().ops;
        assert_eq!(summary(&after), summary(&before));
        let rest = |ops: &[Operation]| {
            let order = |op: &Operation| {
                ops.iter()
                    .map(|other| op.precedes(other))
                    .collect::<Vec<_>>()
            };
            ops.iter()
                .map(|op| (op.is_mismatch(), op.is_final, op.tags.clone(), order(op)))
                .collect::<Vec<_>>()
        };
        assert_eq!(rest(&after), rest(&before));
    }
}

#[test]
fn jepsens_forms_read_alike() {
    let forms = [
        "INFO  jepsen.util - 0\t:invoke\t:cas\t[1 2]\nINFO jepsen.core - Worker 1 starting\n\
         INFO  jepsen.util - :nemesis :info :start \"Cut off {\n\
         INFO [2020-01-01 10:00:00,000] jepsen worker 1 - jepsen.util 1 :invoke :read nil\n\
         1\t:ok\t:read\t2\n0\t:info\t:cas\t:timed-out",
        r#"; a comment
           (#jepsen.history.Op{:process 0, :type :invoke, :f :cas, :value [1 2N], :time 9}
            {:process :nemesis :type :info :f :start :value #{"n1" \a 1/2 ##Inf}}
            #_{:process 7} {:process 1 :type :invoke :f :read :extra #object[a.B 0x5f "\\"]}
            {:process 1, :type :ok, :value 2, :at #inst "2020", :pattern #"\d"})"#,
        r#"[{"process":0,"type":"invoke","f":"cas","value":[1,2]},{"process":"nemesis","type":"info","f":"x"},
            {"process":1,"type":"invoke","f":"read","more":{"a":[1.5,true]}},
            { "process" : 1 , "typ\u0065" : "ok" , "f" : "read" , "value" : 2 }]"#,
        r#"{"op_type":"cas","input":[1,2],"invoke_ts":1,"complete_ts":2,"timeout_marker":true}
           {"op_type":"read","output":2.0,"invoke_ts":3,"complete_ts":4,"type":"other","process_id":"c1"}"#,
    ];
    for form in forms {
        assert_eq!(
            summary(&ops(Model::Register, form)),
            ["cas null [1,2] null unknown", "read null null 2 ok"],
            "{form}"
        );
    }
}

#[test]
fn other_models_get_the_shapes_of_refutes_own() {
    let txn = "{:process 1 :type :invoke :value [[:append x 1] [:r :y]]}\n\
               {:process 1 :type :ok :value [[:append x 1] [:read :y [3]]]}";
    assert_eq!(
        summary(&ops(Model::ListAppend, txn)),
        [r#"txn null [["append","x",1],["r","y",null]] [["append","x",1],["r","y",[3]]] ok"#]
    );
    let set = "{:type :invoke :f :read}\n{:type :ok :f :read :value #{2 1}}";
    assert_eq!(summary(&ops(Model::Set, set)), ["read null null [1,2] ok"]);
    let store = "{:process 0 :type :invoke :f :put :key \"k\" :value \"v\"}";
    assert_eq!(
        summary(&ops(Model::Kv, store)),
        [r#"put "k" "v" null unknown"#]
    );
}

#[test]
fn a_transaction_without_an_invocation_may_have_begun_at_any_free_moment() {
    let ops = ops(
        Model::RwRegister,
        &[0, 1, 0]
            .map(|process| format!("{{:process {process} :type :ok :value [[:w 1 2]]}}\n"))
            .concat(),
    );
    assert!(ops[0].precedes(&ops[2]) && !ops[0].precedes(&ops[1]) && !ops[1].precedes(&ops[2]));
}

#[test]
fn only_refutes_own_mismatch_is_an_observation() {
    let failed = "{:type :invoke :f :cas :value [1 2]} {:type :fail :f :cas :error :mismatch}";
    assert!(!ops(Model::Register, failed)[0].is_mismatch());
}

#[test]
fn times_are_lines_until_two_events_share_one() {
    let (invoke, ok) = ("{:type :invoke :f :read}", "{:type :ok :f :read}");
    let spans = |text: String| {
        let history = read(text.as_bytes(), &ReadOptions::default()).unwrap();
        let spans: Vec<_> = history
            .ops
            .iter()
            .map(|op| (op.invoke_ts, op.complete_ts))
            .collect();
        (history.timeline, spans, history.line_of(2))
    };
    assert_eq!(
        spans(format!("\n{invoke}\n{ok}\n\n{invoke}\n{ok}")),
        (Timeline::Lines, vec![(2, 3), (5, 6)], Some(5))
    );
    assert_eq!(
        spans(format!("\n{invoke}\n{ok}\n\n{invoke}{ok}")),
        (Timeline::Events, vec![(0, 1), (2, 3)], Some(5))
    );
}

#[test]
fn each_mistake_has_its_cause_and_line() {
    let edn = "{:process 0 :type :invoke :f :read}\n";
    let native = "{\"op_id\":1,\"op_type\":\"read\",\"invoke_ts\":5}\n";
    let log = "0 :invoke :read nil\n";
    let cases = [
        (edn, "{:process 0 :type :ok :f :read :value", "never closed"),
        (
            edn,
            "{:process 0 :type :ok\n{:process 1}",
            "on the next line",
        ),
        (
            edn,
            "{:process 0 :type :done}",
            "not invoke, ok, fail or info",
        ),
        (
            edn,
            "{:process 0 :type :ok :type :fail}",
            "`type` is repeated",
        ),
        (
            edn,
            "{:process 0 :type :ok :f :write}",
            "invoked `read`, but completes `write`",
        ),
        (edn, "{:process 1 :type :ok :f :read}", "never invoked"),
        (
            edn,
            "{:process 1 :type :invoke :f :add}",
            "not an operation of the register model",
        ),
        (edn, "{:process 1 :type :invoke}", "no `f`"),
        (edn, "{:process 0 :type :ok :value 1x}", "not a number"),
        (edn, "{:process 0}", "neither"),
        (edn, "]", "closes nothing"),
        (edn, "garbage", "found `garbage`"),
        (edn, native, "mixes"),
        (native, native, "already used on line 1"),
        (
            native,
            r#"{"op_type":"read","invoke_ts":5,"complete_ts":4}"#,
            "is before",
        ),
        (
            native,
            r#"{"op_type":"read","invoke_ts":0.5}"#,
            "whole number",
        ),
        (native, r#"{"op_type":"read"}"#, "no `invoke_ts`"),
        (
            native,
            r#"{"op_type":"read","outcome":"good"}"#,
            "not ok, fail or unknown",
        ),
        (native, r#"{"op_type":"read","key":"\ud800"}"#, "surrogate"),
        (native, r#"{"op_type":"read",}"#, "a key in quotes"),
        (log, "0 :ok :read", "ends before its value"),
        (log, "0 :ok :read ni", "ends within"),
        (log, "0 :ok :read 3 1 :invoke :read nil", "a second event"),
        (log, "INFO  jepsen.util - 0 :o", "a log line like"),
    ];
    for (first, second, cause) in cases {
        let error = error(Model::Register, &format!("{first}{second}"));
        assert!(
            error.line == 2 && error.cause.contains(cause),
            "{second}: {error}"
        );
    }
    assert!(
        error(Model::Register, &format!("[{edn}"))
            .cause
            .contains("cut short")
    );
    assert!(
        error(Model::Register, "{:type :invoke :f :read :value [1 nil]}")
            .cause
            .contains("--independent")
    );
}

#[test]
fn records_that_span_blocks_read_the_same_on_any_number_of_threads() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for separator in ["\n", " "] {
        let (mut text, mut lengths) = (String::new(), Vec::new());
        for number in 0..3000 {
            // A string that looks like records tempts a block to begin inside it.
            let repeats = if number == 1000 {
                9000
            } else {
                rng.random_range(0..6)
            };
            let value = format!("{{:type :invoke :f :get}}{separator}").repeat(repeats);
            lengths.push(value.len());
            text += &format!(
                "{{:type :invoke :f :get}}{separator}{{:type :ok{separator}:value \"{value}\"}}{separator}"
            );
        }
        for threads in [1, 3] {
            let options = ReadOptions {
                threads,
                ..ReadOptions::of(Model::Kv)
            };
            let ops = read(text.as_bytes(), &options).unwrap().ops;
            assert!(
                ops.iter()
                    .map(|op| op.output.as_text().unwrap().len())
                    .eq(lengths.iter().copied())
            );
            let error = read(format!("{text}?").as_bytes(), &options).unwrap_err();
            assert_eq!(error.line as usize, text.matches('\n').count() + 1);
        }
    }
}

#[test]
fn values_under_another_key_are_not_read_as_null() {
    let file = |write: &str, read: &str| {
        format!(
            "{{\"op_type\":\"write\",\"invoke_ts\":1,\"complete_ts\":2{write}}}
             {{\"op_type\":\"read\",\"invoke_ts\":3,\"complete_ts\":4{read}}}\n"
        )
    };
    let (input, output) = (r#","input":3"#, r#","output":3"#);
    for (text, line, key) in [
        (file(r#","value":3"#, r#","value":5"#), 1, "`input`"),
        (file(input, r#","result":3"#), 2, "`output`"),
    ] {
        let error = error(Model::Register, &text);
        assert!(error.line == line && error.cause.contains(key), "{error}");
    }
    // Some writers leave out what is null.
    let sparse = file(input, r#","thread":1"#) + &file(input, output);
    assert_eq!(ops(Model::Register, &sparse).len(), 4);
    assert_eq!(ops(Model::Register, &file(input, "")).len(), 2);
}
