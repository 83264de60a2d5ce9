//! Transactions in any format get the same verdict packed and unpacked, with no witness rejected.

#![no_main]

use refute_checker::{Budget, Check, Decision, examine_history, find};
use refute_history::formats::{History, ReadOptions, read, read_packed};
use refute_history::{Model, Options};

const LEVELS: [&str; 7] = [
    "strict-serializable",
    "snapshot-isolation",
    "causal",
    "read-atomic",
    "monotonic-atomic-view",
    "cursor-stability",
    "read-committed",
];

fn decide(model: Model, level: &str, mut history: History) -> Option<Decision> {
    let options = Options::from_iter([("level".to_owned(), level.into())]);
    let checker = (find("isolation")?.build)(&options).unwrap();
    let check: Check = examine_history(&*checker, model, &mut history, &Budget::default()).ok()?;
    for anomaly in &check.anomalies {
        assert_eq!(anomaly.rejection(), None, "{level}: {anomaly:?}");
    }
    Some(check.result)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let has_lists = bytes.windows(6).any(|word| word == b"append");
    let model = if has_lists {
        Model::ListAppend
    } else {
        Model::RwRegister
    };
    let (options, level) = (ReadOptions::of(model), LEVELS[bytes.len() % LEVELS.len()]);
    let [plain, packed] = [read(bytes, &options), read_packed(bytes, &options)]
        .map(|read| read.map(|history| decide(model, level, history)));
    assert_eq!(plain, packed);
});
