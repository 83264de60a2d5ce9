//! The result of a check, with the operations of its witnesses.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use refute_history::Operation;
use refute_history::text::harmless;

use crate::{Anomaly, Check, Decision, Subject, wording};

/// What a check found. It prints as `refute check` does.
///
/// An anomaly whose witness the verifier rejected is not in it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    check: Check,
    /// The witnesses' operations by id, each also in words.
    ops: BTreeMap<u64, (Operation, String)>,
}

impl Report {
    pub(super) fn new(subject: Subject<'_>, mut check: Check) -> Report {
        check.drop_rejected();
        let ids = BTreeSet::from_iter(check.anomalies.iter().flat_map(|it| &it.witness));
        let ops = subject.ops.iter().take_while(|_| !ids.is_empty());
        let named = ops.filter(|op| ids.contains(&op.op_id));
        let ops = named.map(|op| (op.op_id, (op.clone(), wording::operation(subject, op))));
        let ops = ops.collect();
        Report { check, ops }
    }

    /// Nothing was found, and at least one operation succeeded.
    pub fn is_valid(&self) -> bool {
        self.check.result == Decision::Valid
    }

    /// There is an anomaly. A report that is neither valid nor invalid has a [`reason`](Self::reason).
    pub fn is_invalid(&self) -> bool {
        self.check.result == Decision::Invalid
    }

    /// Why the result is unknown, if it is.
    pub fn reason(&self) -> Option<&str> {
        self.check.reason.as_deref()
    }

    /// A bounded number of examples, the clearest first.
    pub fn anomalies(&self) -> &[Anomaly] {
        &self.check.anomalies
    }

    /// The few operations that show one of the anomalies.
    pub fn witness(&self, anomaly: &Anomaly) -> Vec<&Operation> {
        let ops = anomaly.witness.iter().filter_map(|id| self.ops.get(id));
        ops.map(|(op, _)| op).collect()
    }

    /// All of the result, which serializes as `refute check --json` prints it.
    pub fn check(&self) -> &Check {
        &self.check
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.check.result)?;
        if let Some(reason) = self.reason() {
            write!(f, "\n  {}", harmless(reason))?;
        }
        for anomaly in self.anomalies() {
            write!(
                f,
                "\n  {}: {}",
                anomaly.kind,
                harmless(&anomaly.explanation)
            )?;
            for (op, told) in anomaly.witness.iter().filter_map(|id| self.ops.get(id)) {
                write!(f, "\n    op {}, {}", op.op_id, harmless(told))?;
            }
        }
        Ok(())
    }
}
