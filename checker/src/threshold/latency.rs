//! A percentile of latency stays under a limit, counted from when each operation was due.
//!
//! Counting from the schedule rather than from the send avoids what Gil Tene calls coordinated
//! omission: a stalled client hiding the wait of every request that it failed to send.

use refute_history::units::{Percent, Period};
use refute_history::{Category, CheckerName, Model, NEVER, Nanos, Operation, Outcome};
use schemars::JsonSchema;
use serde::Deserialize;

use super::windows::{self, Window, scheduled_ts, windows};
use super::{build, falls_short, was_served};
use crate::oracle::{
    Checked, Coverage, Findings, Witness, lacks_clock, lasting, replacing, require,
};
use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Latency.name(),
    models: Model::ALL,
    categories: &[Category::Performance, Category::Operational],
    catches: "a window whose percentile of latency is over `max`, counting timeouts and the \
              time that operations waited to be sent",
    blind_spots: "without `workload.rate`, the requests that a waiting client did not send; \
                  quick failures, which `availability` counts",
    anomalies: &["too-slow"],
    needs: &[],
    is_threshold: true,
    checks_data: false,
    options_schema: || schemars::schema_for!(Latency),
    build: build::<Latency>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Latency {
    /// The share of operations that must be answered within `max`, such as 99.
    percentile: Percent,
    /// The longest that they may take.
    max: Period,
    /// It must hold in each window of this length. Without it, over the whole load.
    window: Option<Period>,
    /// How much of the start of the load is left out.
    #[serde(default)]
    warmup: Period,
    /// Where the number comes from: an SLO, a baseline, a specification.
    source: String,
}

/// For an operation that got no answer, the least that it can have been.
fn latency(op: &Operation) -> Nanos {
    match op.complete_ts {
        NEVER => NEVER,
        ts => ts.saturating_sub(scheduled_ts(op)),
    }
}

impl Latency {
    /// A quick refusal is left out, since it would flatter the percentile.
    fn counted<'a>(&self, window: &Window<'a>) -> Vec<(Nanos, &'a Operation)> {
        let timed = window.ops.iter().map(|&op| (latency(op), op));
        timed
            .filter(|&(took, op)| {
                op.outcome != Outcome::Fail || was_served(op) || took > self.max.nanos()
            })
            .collect()
    }

    fn judge(
        &self,
        subject: Subject<'_>,
        window: &Window<'_>,
        findings: &mut Findings,
    ) -> Coverage {
        let (mut counted, max, percentile) =
            (self.counted(window), self.max.nanos(), self.percentile.0);
        let (total, when) = (counted.len(), window.name(subject));
        if total == 0 {
            return Coverage::Undecided(format!("every operation {when} was refused"));
        }
        let rank =
            ((total as f64 * percentile / 100.0 * (1.0 - 1e-12)).ceil() as usize).clamp(1, total);
        let (_, &mut (measured, _), _) =
            counted.select_nth_unstable_by_key(rank - 1, |(took, _)| *took);
        if measured != NEVER {
            findings.highest(
                &format!("highest p{percentile} (ms)"),
                measured as f64 / 1e6,
            );
        }
        if measured > max {
            findings.report("too-slow", |kind| {
                let mut slow: Vec<_> = counted.iter().filter(|(took, _)| *took > max).collect();
                slow.sort_by_key(|(took, op)| (std::cmp::Reverse(*took), op.op_id));
                let measured = if measured == NEVER { "endless".to_owned() } else { lasting(measured) };
                let text = format!(
                    "p{percentile} {when} was {measured}, over the limit of {} ({}): {} of {total} operations took longer",
                    self.max,
                    self.source,
                    slow.len()
                );
                window.anomaly(kind, slow.into_iter().map(|(_, op)| *op), text)
            });
            return Coverage::Decided;
        }
        let in_time = counted
            .iter()
            .filter(|(took, op)| *took <= max && op.outcome != Outcome::Unknown);
        match in_time.count() < rank {
            true => Coverage::Undecided(format!(
                "p{percentile} {when} depends on operations that ended without an answer before {} had passed; \
                 the workload's `timeout` must be longer than `max`",
                self.max
            )),
            false => Coverage::Decided,
        }
    }
}

impl Checker for Latency {
    fn measures_time(&self, _: Model) -> bool {
        true
    }

    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        if let Some(unknown) = lacks_clock(subject) {
            return Ok(unknown);
        }
        let mut findings = Findings::new(ENTRY.anomalies);
        for window in windows(subject, self.window, self.warmup) {
            let coverage = self.judge(subject, &window, &mut findings);
            findings.cover(window.name(subject), coverage);
        }
        Ok(findings.finish("no operation was sent after the warm-up"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| verify(witness, self))
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        let windows = windows(subject, self.window, self.warmup);
        let window = windows.iter().rfind(|window| window.ends_after(after_ts))?;
        let (counted, max) = (self.counted(window), self.max.nanos());
        let quick: Vec<_> = counted.iter().filter(|(took, _)| *took <= max).collect();
        let kept =
            (0..quick.len()).rfind(|&kept| falls_short(kept, counted.len(), self.percentile.0))?;
        let delayed = quick[kept..].iter().map(|&&(_, op)| Operation {
            complete_ts: scheduled_ts(op).saturating_add(max + 1),
            ..op.clone()
        });
        let description = format!(
            "delayed {} answers {} past the limit",
            quick.len() - kept,
            window.name(subject)
        );
        replacing(subject, description, delayed)
    }
}

fn verify(witness: Witness<'_>, options: &Latency) -> Checked {
    let (mut quick, mut slow) = (0.0, 0.0);
    for op in windows::named_by(witness, options.window, options.warmup)? {
        let waited = op
            .complete_ts
            .saturating_sub(op.invoke_ts)
            .saturating_add(op.send_lag);
        if waited > options.max.nanos() {
            slow += 1.0;
        } else if op.outcome != Outcome::Fail || op.is_mismatch() {
            quick += 1.0;
        }
    }
    require(
        quick / (quick + slow) < options.percentile.fraction(),
        "enough operations were quick",
    )
}
