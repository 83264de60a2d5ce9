//! Any bytes are read or refused, and what is read can be written and read again.
//! Putting times in place of lines changes no order.

#![no_main]

use refute_history::Operation;
use refute_history::formats::{ReadOptions, read, write_jsonl};

fn order(ops: &[Operation]) -> Vec<bool> {
    let pairs = ops
        .iter()
        .flat_map(|op| ops.iter().map(move |other| (op, other)));
    pairs.map(|(op, other)| op.precedes(other)).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = ReadOptions {
        independent: bytes.len().is_multiple_of(4),
        ..ReadOptions::default()
    };
    let Ok(mut history) = read(bytes, &options) else {
        return;
    };
    let before = order(&history.ops);
    history.use_clock();
    // Refute's own EDN may narrow an operation by its clock error, which `precedes` adds again.
    assert_eq!(order(&history.ops), before);
    let (mut lines, mut edn) = (Vec::new(), Vec::new());
    for op in &history.ops {
        assert!(history.line_of(op.op_id).is_some());
        write_jsonl(&mut lines, op).unwrap();
    }
    history.write_edn(&mut edn, false).unwrap();
    for written in [lines, edn] {
        match read(&written[..], &ReadOptions::default()) {
            Ok(again) => assert_eq!(again.ops.len(), history.ops.len()),
            // EDN wraps some values in one more map.
            Err(error) => assert!(error.cause.contains("nest"), "{error}"),
        }
    }
});
