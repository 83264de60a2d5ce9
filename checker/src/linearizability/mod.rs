//! Linearizability of registers, key-value stores, locks and users' [`sequential`] models.
//!
//! Each key is an [`object`] of its own (Horn and Kroening). It is reduced to a [`problem`], which
//! [`zones`] decides without search if values are unique, and [`sweep`] otherwise. A refuted one
//! is cut down to a [`witness`], which [`verify`] confirms with none of that code.

mod appends;
mod canary;
mod decide;
mod explain;
mod holders;
mod object;
mod problem;
mod rounds;
pub mod sequential;
mod stale;
mod sweep;
#[cfg(test)]
mod tests;
mod texts;
mod unspelt;
mod verify;
mod witness;
mod zones;

use refute_history::{
    Category, CheckerName, Model, Nanos, OptionError, Options, Value, parse_options,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub const ENTRY: Entry = Entry {
    name: CheckerName::Linearizability.name(),
    models: &[Model::Register, Model::Kv, Model::Lock, Model::Custom],
    categories: &[
        Category::Safety,
        Category::Durability,
        Category::Ordering,
        Category::Idempotency,
        Category::Isolation,
    ],
    catches: "stale reads, lost updates, two holders of a lock, and whatever else no single \
              order of instant operations explains",
    blind_spots: "order across keys, a lost write that was overwritten before anyone read it, \
                  and reorderings within the clock error",
    anomalies: explain::KINDS,
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(Linearizability),
    build,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Linearizability {
    /// What every key holds at first: null for a register and the empty text for `kv` by default.
    initial: Value,
    /// For the model `custom`: a program that says which states each operation may leave.
    model: Option<String>,
}

fn build(options: &Options) -> Result<Box<dyn Checker>, OptionError> {
    let checker: Linearizability = parse_options(options)?;
    match checker.model {
        None => Ok(Box::new(checker)),
        Some(command) if command.trim().is_empty() => {
            Err(OptionError::new("model", "option `model` is empty"))
        }
        Some(_) if !checker.initial.is_null() => Err(OptionError::new(
            "initial",
            "option `initial` does not go with `model`, whose program gives the first state",
        )),
        Some(command) => Ok(Box::new(sequential::Recorded { command })),
    }
}

impl Linearizability {
    fn initial(&self, model: Model) -> Value {
        match (model, &self.initial) {
            (Model::Kv, Value::Null) => "".into(),
            (Model::Kv, initial) => initial.to_plain().into(),
            (_, initial) => initial.clone(),
        }
    }
}

impl Checker for Linearizability {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        if subject.model == Model::Custom {
            return Ok(Check::unknown(
                "the model `custom` needs the option `model`",
            ));
        }
        rounds::check(subject, &self.initial(subject.model), budget)
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, budget: &Budget) -> Verification {
        verify::verify(
            subject,
            &self.initial(subject.model),
            &anomaly.witness,
            budget,
        )
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        canary::plant(subject, &self.initial(subject.model), after_ts)
    }
}
