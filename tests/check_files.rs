//! Histories as people really save them, and files that are no history.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::check::{STALE, check};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

const STALE_LOG: &str = "\
INFO  jepsen.util - 0\t:invoke\t:write\t3
INFO  jepsen.util - 0\t:ok\t:write\t3
INFO  jepsen.util - 1\t:invoke\t:read\tnil
INFO  jepsen.util - 1\t:ok\t:read\tnil
";

const STALE_LINES: &str = r#"{"op_type":"write","key":"é😀","input":3,"invoke_ts":1,"complete_ts":2}
{"op_type":"read","key":"é😀","invoke_ts":3,"complete_ts":4}
"#;

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for clean in [STALE, STALE_LOG, STALE_LINES] {
        let found = |content: &[u8]| {
            let result = check(content, "--model register --json").exited(1).json();
            (
                result["ops"].clone(),
                result["anomalies"][0]["witness"].clone(),
            )
        };
        let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let (start, end) = clean.as_bytes().split_at(40);
        let variants: [Vec<u8>; 9] = [
            marked.clone().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            clean.replace('\n', "\r").into(),
            format!("\n \n\t{}", clean.replace('\n', " \n\n    ")).into(),
            clean.trim_end().into(),
            clean
                .replace("{:", "{:extra [{}], :")
                .replace("{\"", "{\"extra\":[{}],\"")
                .into(),
            gzip(marked.as_bytes()),
            [gzip(start), gzip(end)].concat(),
        ];
        let expected = found(clean.as_bytes());
        for variant in variants {
            assert_eq!(found(&variant), expected, "{}", variant.escape_ascii());
        }
    }
}

#[test]
fn a_bad_file_exits_2_with_the_cause_and_the_line() {
    let brackets = "[".repeat(1_000_000);
    let after_stale = |rest: &str| format!("{STALE}{rest}").into_bytes();
    let cases: [(Vec<u8>, &str); 11] = [
        (
            STALE.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "if it is UTF-16, save it with a byte-order mark",
        ),
        (after_stale("{:process 2, :type :inv"), "line 7: "),
        (
            after_stale("{:process 2, :type :invoke, :f :enqueue}"),
            "line 7: `enqueue` is not an operation of the register model",
        ),
        (
            after_stale("{:process 2, :type :invoke, :f :cas, :value 5}"),
            "line 7: `cas` takes [old, new], not 5",
        ),
        (
            after_stale(&format!("{{:value {brackets}")),
            "line 7: values nest more than 64 deep",
        ),
        (
            after_stale(&"#_".repeat(1_000_000)),
            "line 7: values nest more than 64 deep",
        ),
        (brackets.into(), "line 1: expected an operation"),
        ("{".repeat(1_000_000).into(), "line 1: expected a keyword"),
        (
            b"\x7fELF\x02\x01\x01\0\0\0\0".into(),
            "line 1: this is a binary file",
        ),
        (
            b"{:type :invoke :f :write :value \"\xff\"}".into(),
            "not valid UTF-8",
        ),
        (gzip(STALE.as_bytes())[..60].into(), "line 1: "),
    ];
    for (content, message) in cases {
        let error = &check(content, "--model register --json").exited(2).json()["error"];
        assert_eq!(error["code"], "invalid-history");
        assert!(
            error["message"].as_str().unwrap().contains(message),
            "{error}"
        );
    }
}
