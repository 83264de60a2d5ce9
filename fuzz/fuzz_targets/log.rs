//! A log is read or refused, and a message that is put between its lines changes no operation.

#![no_main]

use refute_history::formats::{History, ReadOptions, read};

const FIRST: &[u8] = b"INFO  jepsen.util - :nemesis\t:info\t:start\tnil\n";
const MESSAGE: &[u8] = b"WARN  shelf.client - it failed\njava.io.IOException: 1 :ok\n\tat a.B\n";

fn summary(history: &History) -> Vec<String> {
    let ops = history.ops.iter();
    ops.map(|op| format!("{} {} {} {}", op.op_type, op.input, op.output, op.outcome))
        .collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = ReadOptions::default();
    // The first lines make sure of the reader for logs: one as in `history.txt`, one as in `jepsen.log`.
    let _ = read(&[b"0\t:invoke\t:read\tnil\n", bytes].concat()[..], &options);
    let Ok(history) = read(&[FIRST, bytes].concat()[..], &options) else {
        return;
    };
    let padded = read(&[MESSAGE, FIRST, bytes].concat()[..], &options);
    // Bytes that are not text are only looked for at the start of a file.
    if !bytes.contains(&0) {
        assert_eq!(summary(&padded.unwrap()), summary(&history));
    }
});
