//! No two requests are given the same id.

use refute_history::{Category, Model, Nanos, Operation};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::oracle::{
    Coverage, Findings, Witness, about, anomaly, answering, build, named, objects, replacing,
    require,
};
use crate::{
    Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification, wording,
};

pub(super) const ENTRY: Entry = Entry {
    name: "unique-ids",
    models: &[Model::Custom],
    categories: &[Category::Safety],
    catches: "an id that was generated twice",
    blind_spots: "an id whose answer did not arrive",
    anomalies: &["duplicate"],
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(UniqueIds),
    build: build::<UniqueIds>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UniqueIds {}

impl Checker for UniqueIds {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        let mut findings = Findings::new(ENTRY.anomalies);
        for generator in objects(subject.ops) {
            if budget.is_expired() {
                return Ok(Check::unknown("the time limit was reached"));
            }
            let mut first_given = FxHashMap::default();
            for &op in generator.ops.iter().filter(|op| op.is_ok()) {
                let first: &Operation = first_given.entry(&op.output).or_insert(op);
                if first.op_id != op.op_id {
                    findings.report("duplicate", |kind| {
                        let (one, other, id) =
                            (named(first), named(op), wording::value(&op.output));
                        let text = format!("{one} and {other} both returned {id}");
                        about(&op.output, anomaly(kind, &[first, op], text))
                    });
                }
            }
            findings.count("distinct ids", first_given.len());
            findings.cover(
                generator.name(),
                Coverage::decided_if(first_given.len() > 1),
            );
            budget.advance(generator.ops.len() as u64);
        }
        Ok(findings.finish("fewer than two ids were generated"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| {
            if witness.kind() != "duplicate" {
                return witness.foreign();
            }
            let generate = [witness.op(0)?.op_type];
            let (one, other) = (witness.ok(0, &generate)?, witness.ok(1, &generate)?);
            require(one.op_id != other.op_id, "it names one operation twice")?;
            require(one.output == other.output, "the ids differ")
        })
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        objects(subject.ops).iter().find_map(|generator| {
            let mut answered = generator.ops.iter().filter(|op| op.is_ok());
            let first = answered.next()?;
            let later = answered.rfind(|op| op.invoke_ts > after_ts)?;
            let description = format!("gave {} the id of {}", named(later), named(first));
            replacing(
                subject,
                description,
                [answering(later, first.output.clone())],
            )
        })
    }
}
