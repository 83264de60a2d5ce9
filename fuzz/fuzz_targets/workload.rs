//! Whatever can be read as a workload's can be checked, and the verifier rejects no witness.

#![no_main]

use refute_checker::{Budget, Subject, Verification, checker_of};
use refute_history::Workload;
use refute_history::formats::{ReadOptions, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for &workload in Workload::ALL {
        let options = workload.read_options(ReadOptions::default());
        let Ok(mut history) = read(bytes, &options) else {
            continue;
        };
        if workload.translate(&mut history).is_err() {
            continue;
        }
        let (entry, defaults) = checker_of(workload);
        let checker = (entry.build)(&defaults).unwrap();
        if checker.measures_time(workload.model()) {
            history.use_clock();
        }
        let subject = Subject {
            model: workload.model(),
            ops: &history.ops,
            observations: &history.observations(),
        };
        let budget = Budget::new(1 << 20, 1);
        let Ok(mut check) = checker.check(subject, &budget) else {
            continue;
        };
        checker.verify_all(subject, &mut check.anomalies, &budget);
        for anomaly in check.anomalies {
            let is_rejected = matches!(anomaly.verification, Verification::Rejected(_));
            assert!(!is_rejected, "{workload}: {anomaly:?}");
        }
    }
});
