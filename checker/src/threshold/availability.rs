//! A share of the operations succeeds, in every window.

use refute_history::units::{Percent, Period};
use refute_history::{Category, CheckerName, Model, Nanos};
use schemars::JsonSchema;
use serde::Deserialize;

use super::windows::{self, windows};
use super::{build, falls_short, timed_out, was_served};
use crate::oracle::{Coverage, Findings, Witness, lacks_clock, replacing, require};
use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Availability.name(),
    models: Model::ALL,
    categories: &[
        Category::Liveness,
        Category::Performance,
        Category::Operational,
    ],
    catches: "a window in which fewer than `min` of the operations succeed",
    blind_spots: "without `workload.rate`, an outage, since clients that wait send less; \
                  answers that are wrong",
    anomalies: &["unavailable"],
    needs: &[],
    is_threshold: true,
    checks_data: false,
    options_schema: || schemars::schema_for!(Availability),
    build: build::<Availability>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Availability {
    /// The share of operations that must succeed.
    min: Percent,
    /// It must hold in each window of this length. Without it, over the whole load.
    window: Option<Period>,
    /// How much of the start of the load is left out.
    #[serde(default)]
    warmup: Period,
    /// Where the number comes from: an SLO, a baseline, a specification.
    source: String,
}

impl Checker for Availability {
    fn measures_time(&self, _: Model) -> bool {
        self.window.is_some() || self.warmup.nanos() > 0
    }

    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        if let Some(unknown) = lacks_clock(subject).filter(|_| self.measures_time(subject.model)) {
            return Ok(unknown);
        }
        let mut findings = Findings::new(ENTRY.anomalies);
        for window in windows(subject, self.window, self.warmup) {
            let (ops, total) = (window.ops.iter().copied(), window.ops.len());
            let served = ops.clone().filter(|op| was_served(op)).count();
            let share = 100.0 * served as f64 / total as f64;
            findings.lowest("lowest share served (%)", share);
            findings.cover(window.name(subject), Coverage::Decided);
            if falls_short(served, total, self.min.0) {
                findings.report("unavailable", |kind| {
                    let (when, min, source) = (window.name(subject), self.min, &self.source);
                    let text = format!("{served} of {total} operations {when} succeeded ({share:.2}%), and {min} must ({source})");
                    window.anomaly(kind, ops.filter(|op| !was_served(op)), text)
                });
            }
        }
        Ok(findings.finish("no operation was sent after the warm-up"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| {
            let ops = windows::named_by(witness, self.window, self.warmup)?;
            let served = ops
                .iter()
                .filter(|op| op.is_ok() || op.is_mismatch())
                .count();
            require(
                (served as f64 / ops.len() as f64) < self.min.fraction(),
                "enough operations succeeded",
            )
        })
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        let windows = windows(subject, self.window, self.warmup);
        let window = windows.iter().rfind(|window| window.ends_after(after_ts))?;
        let served: Vec<_> = window.ops.iter().filter(|op| was_served(op)).collect();
        let kept =
            (0..served.len()).rfind(|&kept| falls_short(kept, window.ops.len(), self.min.0))?;
        let description = format!(
            "timed out {} operations {}",
            served.len() - kept,
            window.name(subject)
        );
        replacing(
            subject,
            description,
            served[kept..].iter().map(|op| timed_out(op)),
        )
    }
}
