//! Withdraws the anomalies that may come from a gap in the file, and not from the system.

use std::collections::HashSet;

use refute_checker::{Check, Decision};
use refute_history::formats::History;

pub fn withdraw_doubtful(check: &mut Check, history: &History) {
    if history.doubtful_keys().is_empty() || check.result != Decision::Invalid {
        return;
    }
    let keys: HashSet<_> = history.doubtful_keys().iter().collect();
    let doubtful = history.ops.iter().filter(|op| keys.contains(&op.key));
    let ids: HashSet<_> = doubtful.map(|op| op.op_id).collect();
    let anomalies = &mut check.anomalies;
    anomalies.retain(|anomaly| !anomaly.witness.iter().any(|id| ids.contains(id)));
    if anomalies.is_empty() {
        *check = Check::unknown(
            "no order was found, but the file does not say all that some writes wrote: \
             the system completes their values, and their answers are missing",
        );
    }
}
