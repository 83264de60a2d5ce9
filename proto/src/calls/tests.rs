//! Every request and every answer arrives as it was sent, in both encodings.

use std::collections::BTreeSet;
use std::path::Path;

use prost_types::FileDescriptorSet;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use refute_history::units::Period;
use refute_history::{CommandOutcome, Table};
use refute_plan::{FaultKind, Injection};
use serde_json::{Value, json};

use super::*;
use crate::{
    Capture, Captured, Closed, Discovery, HandedOver, Health, LeaderAnswer, Lifted, Loaded,
    Location, Matched, Readiness, Watched,
};

const ENCODINGS: [Encoding; 2] = [Encoding::Typed, Encoding::Json];

/// Samples in the form of the first release, each with every field set.
fn samples(kind: &str) -> Value {
    let all: Value = serde_json::from_str(include_str!("samples.json")).unwrap();
    all[kind].clone()
}

fn sent(request: &Request, encoding: Encoding) -> wire::Call {
    Call::new(1, "s", request).into_wire(encoding)
}

fn received(call: wire::Call) -> Result<Request, Refusal> {
    Call::from(wire::Call::decode(&*call.encode_to_vec()).unwrap()).request()
}

#[track_caller]
fn assert_arrives(request: &Request) {
    for encoding in ENCODINGS {
        let call = sent(request, encoding);
        assert_eq!(call.request.is_empty(), encoding == Encoding::Typed);
        // As text, since the order of a map counts.
        assert_eq!(to_json(&received(call).unwrap()), to_json(request));
    }
}

/// The fields of a message in the `.proto` files.
fn fields_of(message: &str) -> BTreeSet<String> {
    let files = FileDescriptorSet::decode(&include_bytes!("../generated/descriptors.bin")[..]);
    let mut messages = files
        .unwrap()
        .file
        .into_iter()
        .flat_map(|it| it.message_type);
    let fields = messages.find(|it| it.name() == message).unwrap().field;
    fields.into_iter().flat_map(|field| field.name).collect()
}

#[test]
fn every_request_arrives_as_it_was_sent() {
    let requests: Vec<Request> = serde_json::from_value(samples("requests")).unwrap();
    requests.iter().for_each(assert_arrives);
    let names = requests.iter().map(|it| it.name().replace('-', "_"));
    assert_eq!(BTreeSet::from_iter(names), fields_of("Request"));
}

fn arm(fault: FaultKind) -> Request {
    let injection = Injection {
        fault,
        length: Period::from_millis(1500),
        peers: Vec::new(),
        seed: u64::MAX,
    };
    Request::Arm {
        fault: 0,
        injection,
    }
}

#[test]
fn the_faults_of_the_examples_arrive_as_they_were_sent() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    let folders = examples.read_dir().unwrap().flatten();
    let files = folders.flat_map(|it| it.path().read_dir()).flatten();
    let plans = files.flat_map(|it| refute_plan::parse(&std::fs::read(it.ok()?.path()).ok()?).ok());
    let faults = plans.flat_map(|it| it.scenarios).flat_map(|it| it.faults);
    let kinds = faults.map(|fault| {
        assert_arrives(&arm(fault.kind.clone()));
        fault.kind.name()
    });
    assert!(BTreeSet::from_iter(kinds).len() > 5);
}

fn any_value(random: &mut ChaCha8Rng, depth: u32) -> Value {
    let names = ["z", "", "é\0", "a"];
    match random.random_range(0..if depth == 0 { 6 } else { 9 }) {
        0 => Value::Null,
        1 => random.random::<bool>().into(),
        2 => random.random::<i64>().into(),
        3 => random.random::<u64>().into(),
        4 => f64::from_bits(random.random()).into(),
        5 => names[random.random_range(0..names.len())].into(),
        6 => Value::from_iter((0..random.random_range(0..4)).map(|_| any_value(random, depth - 1))),
        7 => Value::from_iter(names.map(|name| (name, any_value(random, depth - 1)))),
        // Deeper than protobuf's readers go.
        _ => (0..35).fold(any_value(random, depth - 1), |inner, _| json!({"k": inner})),
    }
}

#[test]
fn any_value_arrives_as_it_was_sent() {
    for seed in 0..200 {
        assert_arrives(&Request::FinalReads {
            keys: vec![any_value(&mut ChaCha8Rng::seed_from_u64(seed), 3)],
            deadline: Period(std::time::Duration::from_nanos(seed << 30)),
        });
    }
}

fn replied(answer: Answer, encoding: Encoding) -> Answer {
    let reply = Reply {
        id: 1,
        spooled: 0,
        result: Ok(answer),
    };
    let bytes = reply.into_wire(encoding).encode_to_vec();
    assert!(bytes.len() <= MAX_MESSAGE_BYTES);
    Reply::from(wire::Reply::decode(&*bytes).unwrap())
        .result
        .unwrap()
}

fn answers_arrive<T: AnswerBody + Serialize + Clone>(name: &str) -> String {
    let bodies: Vec<T> = serde_json::from_value(samples("answers")[name].clone()).unwrap();
    for (body, encoding) in bodies.iter().flat_map(|it| ENCODINGS.map(|how| (it, how))) {
        let answer = replied(Answer::new(body.clone()), encoding);
        let is_typed = matches!(answer.content, Content::Typed(_));
        assert_eq!(is_typed, encoding == Encoding::Typed);
        assert_eq!(to_json(&answer.read::<T>().unwrap()), to_json(body));
    }
    name.to_owned()
}

#[test]
fn every_answer_arrives_as_it_was_sent() {
    let names = [
        answers_arrive::<()>("done"),
        answers_arrive::<Discovery>("discovery"),
        answers_arrive::<Location>("location"),
        answers_arrive::<Option<CommandOutcome>>("prepared"),
        answers_arrive::<Readiness>("readiness"),
        answers_arrive::<LeaderAnswer>("leader"),
        answers_arrive::<Loaded>("loaded"),
        answers_arrive::<CommandOutcome>("command"),
        answers_arrive::<Option<String>>("armed"),
        answers_arrive::<Option<Matched>>("matched"),
        answers_arrive::<Watched>("watched"),
        answers_arrive::<Option<Lifted>>("lifted"),
        answers_arrive::<Vec<u16>>("ports"),
        answers_arrive::<Captured>("captured"),
        answers_arrive::<Health>("health"),
        answers_arrive::<Closed>("closed"),
        answers_arrive::<HandedOver>("handed_over"),
    ];
    assert_eq!(BTreeSet::from(names), fields_of("AnswerBody"));
}

#[test]
fn an_answer_to_another_request_is_not_taken_for_an_empty_one() {
    let answer = replied(Answer::new(()), Encoding::Typed);
    assert!(answer.read::<Option<Lifted>>().is_err());
}

#[test]
fn a_table_that_fits_in_a_message_only_as_json_still_arrives() {
    let half = refute_history::Value::Float(refute_history::Float(0.5));
    let table = Table {
        columns: Vec::new(),
        rows: vec![vec![half; 500]; MAX_MESSAGE_BYTES / 500 / 11 + 1],
    };
    let answer = Answer::new(Captured::Ok(Capture::Table(table)));
    let answer = replied(answer, Encoding::Typed);
    assert!(matches!(answer.content, Content::Json(_)));
}

/// A field of that number which holds these bytes.
fn within(number: u32, content: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    prost::encoding::bytes::encode(number, &content.to_vec(), &mut message);
    message
}

#[test]
fn an_agent_refuses_whatever_a_newer_coordinator_adds_to_a_request() {
    let (discover, awaited, run) = (1, 5, 18);
    let (unknown, step) = (within(99, b"x"), within(1, b"true"));
    let run_with = |step: &[u8]| within(run, &[within(1, step), within(2, b"")].concat());
    let read = |request: Vec<u8>| {
        let size = wire::Call {
            typed_request_size: request.len() as u64,
            ..wire::Call::default()
        };
        let bytes = [size.encode_to_vec(), within(7, &request)].concat();
        Call::from(wire::Call::decode(&*bytes).unwrap()).request()
    };
    assert_eq!(read(run_with(&step)).unwrap().name(), "run");
    for (request, cause) in [
        (unknown.clone(), "has a field"),
        (within(discover, &unknown), "has a field"),
        (run_with(&[step, unknown].concat()), "has a field"),
        (vec![awaited << 3, 9], "has the value 9"),
        (run_with(b""), "`step` is empty"),
    ] {
        let refusal = read(request).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn an_agent_refuses_a_fault_or_a_parameter_that_it_does_not_know() {
    for (fault_type, parameters, cause) in [
        ("meteor", "{}", "unknown variant `meteor`"),
        ("pause", r#"{"gently": true}"#, "unknown field `gently`"),
    ] {
        let (fault_type, parameters) = (fault_type.to_owned(), parameters.to_owned());
        let read = FaultKind::from_wire(wire::FaultKind {
            fault_type,
            parameters,
        });
        assert!(read.unwrap_err().to_string().contains(cause));
    }
}
