//! Every read of a counter lies between what was certainly added and what may have been.

pub(crate) mod sums;
mod verify;

use refute_history::units::Period;
use refute_history::{Category, CheckerName, Model, Nanos, OpType, Operation, Outcome, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use self::sums::{MAX_RANGES, PossibleCounts};
use crate::oracle::{
    Coverage, Findings, Object, Witness, anomaly, answering, build, check_objects, integer,
    lacks_clock, named, objects, replacing, requests,
};
use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

const UNREACHABLE: &str = "unreachable-sum";

/// A witness names this many of the adds in doubt.
const MAX_ADDS_SHOWN: usize = 8;

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Bounds.name(),
    models: &[Model::Counter],
    categories: &[
        Category::Safety,
        Category::Durability,
        Category::Idempotency,
    ],
    catches: "a read below the acknowledged adds, or above all that may have happened, and a \
              final count that no subset of the adds of unknown outcome explains",
    blind_spots: "errors that cancel out, or that equal some of the adds of unknown outcome",
    anomalies: &["too-low", "too-high", UNREACHABLE],
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(Bounds),
    build: build::<Bounds>,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Bounds {
    /// The counter's value before the first add.
    initial: i64,
    /// How long after its acknowledgement a read may still miss an add. A node's last final read may not,
    /// and its earlier ones may for any time.
    max_staleness: Period,
    /// Whether reads that are not final may miss adds for any time.
    eventual: bool,
}

/// Running sums of amounts, by the time from which each counts.
pub(crate) struct Sums(Vec<(Nanos, i128)>);

impl Sums {
    pub(crate) fn of(amounts: impl Iterator<Item = (Nanos, i128)>) -> Sums {
        let mut sums: Vec<_> = amounts.filter(|(_, amount)| *amount != 0).collect();
        sums.sort_by_key(|(ts, _)| *ts);
        let mut total = 0;
        for (_, amount) in &mut sums {
            total += *amount;
            *amount = total;
        }
        Sums(sums)
    }

    pub(crate) fn through(&self, ts: Nanos) -> i128 {
        let counted = &self.0[..self.0.partition_point(|(from, _)| *from <= ts)];
        counted.last().map_or(0, |(_, total)| *total)
    }
}

/// What a read returned. Null is a counter that does not exist yet.
pub(crate) fn reading(read: &Operation) -> Result<i128, Malformed> {
    match &read.output {
        Value::Null => Ok(0),
        output => integer(read, "the output", output).map(i128::from),
    }
}

/// Increments and decrements apart, since each moves a different bound when it is in doubt.
struct Adds {
    certain: [Sums; 2],
    possible: [Sums; 2],
    /// The `op_id`s of each node's last final reads. Earlier ones were waiting for it to catch up.
    closing: Vec<u64>,
}

impl Adds {
    fn of(counter: &Object<'_>) -> Result<Adds, Malformed> {
        let mut attempts = Vec::new();
        for add in counter.all(OpType::Add) {
            let amount = i128::from(integer(add, "the input", &add.input)?);
            if add.outcome != Outcome::Fail {
                attempts.push((add.earliest(), amount));
            }
        }
        let acknowledged = requests(counter.ok(OpType::Add)).into_iter();
        let acknowledged: Vec<_> = acknowledged
            .filter_map(|add| Some((add.op.latest(), i128::from(add.op.input.as_int()?))))
            .collect();
        let closing =
            Object::last_per_observer(counter.ok(OpType::Read).filter(|op| op.is_final).collect());
        let by_sign = |adds: &[(Nanos, i128)]| {
            [i128::max, i128::min]
                .map(|part| Sums::of(adds.iter().map(|&(ts, n)| (ts, part(n, 0)))))
        };
        Ok(Adds {
            certain: by_sign(&acknowledged),
            possible: by_sign(&attempts),
            closing: closing.iter().map(|read| read.op_id).collect(),
        })
    }
}

impl Bounds {
    /// Adds that were acknowledged before this time must show in the read.
    fn horizon(&self, adds: &Adds, read: &Operation) -> Nanos {
        match (read.is_final, adds.closing.contains(&read.op_id)) {
            (true, true) => read.earliest(),
            (true, false) => Nanos::MIN,
            (false, _) if self.eventual => Nanos::MIN,
            (false, _) => read.earliest().saturating_sub(self.max_staleness.nanos()),
        }
    }

    fn range(&self, adds: &Adds, read: &Operation) -> (i128, i128) {
        let certain =
            |sign: usize| adds.certain[sign].through(self.horizon(adds, read).saturating_sub(1));
        let possible = |sign: usize| adds.possible[sign].through(read.latest());
        let initial = i128::from(self.initial);
        (
            initial + certain(0) + possible(1),
            initial + certain(1) + possible(0),
        )
    }

    fn judge(
        &self,
        counter: &Object<'_>,
        budget: &Budget,
        findings: &mut Findings,
    ) -> Result<Coverage, Malformed> {
        let adds = Adds::of(counter)?;
        self.judge_reads(counter, &adds, findings)?;
        if let Some(reason) = self.judge_final_counts(counter, &adds, budget, findings)? {
            return Ok(Coverage::Undecided(reason));
        }
        let Some(first_ack) = counter.ok(OpType::Add).map(Operation::latest).min() else {
            return Ok(Coverage::Idle);
        };
        if self.eventual && !counter.marks_finals {
            return self.has_caught_up(counter);
        }
        let mut reads = counter.ok(OpType::Read);
        let telling = |read: &Operation| {
            first_ack < self.horizon(&adds, read) && read.is_final == counter.marks_finals
        };
        Ok(match reads.any(telling) {
            true => Coverage::Decided,
            false => counter.lacks_final(OpType::Read),
        })
    }

    /// Gives the reason, if some count could not be judged.
    fn judge_final_counts(
        &self,
        counter: &Object<'_>,
        adds: &Adds,
        budget: &Budget,
        findings: &mut Findings,
    ) -> Result<Option<String>, Malformed> {
        let mut undecided = None;
        for read in Object::last_per_observer(counter.final_reads(OpType::Read)) {
            if budget.is_expired() {
                return Ok(Some("the time limit was reached".to_owned()));
            }
            let (count, horizon) = (reading(read)?, self.horizon(adds, read));
            let counts = PossibleCounts::of(counter.all(OpType::Add), read, horizon, self.initial);
            let returned = format!("{} returned {count}", named(read));
            let (certain, doubtful, of_key) = (counts.certain, counts.adds.len(), counter.of_key());
            match counts.explains(count) {
                Some(false) if counts.spans(count) => findings.report(UNREACHABLE, |kind| {
                    let text = format!(
                        "{returned}, but the certain adds{of_key} make {certain}, and no subset of \
                         the {doubtful} in doubt makes the remaining {}",
                        count - certain
                    );
                    let shown = counts.adds.iter().take(MAX_ADDS_SHOWN).copied();
                    anomaly(kind, &Vec::from_iter([read].into_iter().chain(shown)), text)
                }),
                Some(_) => {}
                None => {
                    undecided = Some(format!(
                        "{returned}, and the {doubtful} adds{of_key} in doubt have too many sums to \
                         tell whether that is one; the limit is {MAX_RANGES} ranges"
                    ));
                }
            }
        }
        Ok(undecided)
    }

    /// With no read marked final, a count that lacks an add may only be late.
    fn has_caught_up(&self, counter: &Object<'_>) -> Result<Coverage, Malformed> {
        let finals = Object::last_per_observer(counter.final_reads(OpType::Read));
        for read in &finals {
            let counts = PossibleCounts::of(
                counter.all(OpType::Add),
                read,
                read.earliest(),
                self.initial,
            );
            if counts.explains(reading(read)?) != Some(true) {
                return Ok(Coverage::Undecided(format!(
                    "{} does not show the adds{}, and may only lag: no read is marked final",
                    named(read),
                    counter.of_key()
                )));
            }
        }
        Ok(match finals.is_empty() {
            true => counter.lacks_final(OpType::Read),
            false => Coverage::Decided,
        })
    }

    fn judge_reads(
        &self,
        counter: &Object<'_>,
        adds: &Adds,
        findings: &mut Findings,
    ) -> Result<(), Malformed> {
        let mut widest = 0;
        for read in counter.ok(OpType::Read) {
            let (value, (low, high)) = (reading(read)?, self.range(adds, read));
            widest = widest.max(high - low);
            if value < low || value > high {
                findings.report(if value < low { "too-low" } else { "too-high" }, |kind| {
                    let (name, of_key) = (named(read), counter.of_key());
                    let text = format!(
                        "{name} returned {value}, but the adds{of_key} allow only {low} to {high}"
                    );
                    anomaly(kind, &[read], text)
                });
            }
        }
        findings.highest("widest range allowed", widest as f64);
        Ok(())
    }
}

impl Checker for Bounds {
    fn measures_time(&self, _: Model) -> bool {
        self.max_staleness.nanos() > 0
    }

    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        if let Some(unknown) = lacks_clock(subject).filter(|_| self.measures_time(subject.model)) {
            return Ok(unknown);
        }
        let judge =
            |counter: &Object<'_>, findings: &mut Findings| self.judge(counter, budget, findings);
        let findings = check_objects(subject, budget, ENTRY.anomalies, judge)?;
        Ok(findings.finish("no add was acknowledged"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        let witness = Witness { subject, anomaly };
        verify::verify(witness, self).unwrap_or_else(|why| Verification::Rejected(why.to_string()))
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        objects(subject.ops).iter().find_map(|counter| {
            let read = counter
                .ok(OpType::Read)
                .filter(|read| read.invoke_ts > after_ts)
                .last()?;
            let low = i64::try_from(self.range(&Adds::of(counter).ok()?, read).0 - 1).ok()?;
            let description = format!("made {} miss an add: it returns {low}", named(read));
            replacing(subject, description, [answering(read, low.into())])
        })
    }
}
