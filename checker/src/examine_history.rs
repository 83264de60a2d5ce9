//! [`examine`] for a history that was read from a file, whose transactions may be packed.

use refute_history::Model;
use refute_history::formats::History;

use crate::{Budget, Check, Checker, Malformed, Subject, examine};

/// Afterwards the witnesses have their steps, but other transactions may not.
pub fn examine_history(
    checker: &dyn Checker,
    model: Model,
    history: &mut History,
    budget: &Budget,
) -> Result<Check, Malformed> {
    let packed = history.packed();
    let check = packed.and_then(|steps| checker.check_packed(&history.ops, steps, budget));
    match &check {
        None => history.unpack(),
        Some(check) if check.anomalies.is_empty() => {}
        // The verifier reads all that touches a witness's keys. The order of two values of a
        // register may also rest on what their readers read elsewhere.
        Some(check) => {
            let witnesses = check.anomalies.iter().flat_map(|anomaly| &anomaly.witness);
            let rounds = if model == Model::RwRegister { 2 } else { 1 };
            history.unpack_around(&witnesses.copied().collect(), rounds);
        }
    }
    let subject = Subject {
        model,
        ops: &history.ops,
        observations: &history.observations(),
    };
    let Some(mut check) = check else {
        return examine(checker, subject, budget);
    };
    checker.verify_all(subject, &mut check.anomalies, budget);
    Ok(check)
}
