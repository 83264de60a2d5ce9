//! Keeps the values of `system.env` out of everything that is written down.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use refute_history::redaction::Redactor;
use refute_history::{CommandOutcome, Operation, SnapshotError, Table, Value};
use refute_verdict::TrialObservations;

/// A value this long is in no history by chance.
const MIN_UNIQUE_BYTES: usize = 8;

/// A shorter value is never hidden in a history's data.
const MIN_DATA_BYTES: usize = 4;

/// What the workload's own keys and values are made of, besides digits.
const GENERATED_CHARACTERS: &str = "abcdefikmtxy-";
const GENERATED_WORDS: [&str; 3] = ["append", "amount", "from"];

#[derive(Clone)]
pub struct Secrets {
    in_text: Arc<Redactor>,
    in_data: Arc<Redactor>,
}

/// Replacing a value that the workload wrote by chance would falsify the history.
fn is_hidden_in_data(secret: &str) -> bool {
    let is_generated = |c: char| c.is_ascii_digit() || GENERATED_CHARACTERS.contains(c);
    let may_be_generated = secret.chars().all(is_generated)
        || GENERATED_WORDS.iter().any(|word| word.contains(secret));
    secret.len() >= MIN_UNIQUE_BYTES || (secret.len() >= MIN_DATA_BYTES && !may_be_generated)
}

impl Secrets {
    pub fn of(names: &[String], env: &BTreeMap<String, String>) -> Secrets {
        let values = || names.iter().filter_map(|name| env.get(name));
        Secrets {
            in_text: Redactor::new(values(), |_| true).into(),
            in_data: Redactor::new(values(), is_hidden_in_data).into(),
        }
    }

    pub fn redact(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.in_text.redact(text) {
            *text = redacted;
        }
    }

    pub fn redact_operation(&self, op: &mut Operation) {
        if !op.is_mismatch()
            && let Some(error) = &op.error
            && let Cow::Owned(redacted) = self.in_text.redact(error)
        {
            op.error = Some(redacted.into());
        }
        if self.in_data.secrets().is_empty() {
            return;
        }
        // A `cas` sends back what its client read, so an input can hold a secret too.
        for value in [&mut op.key, &mut op.input, &mut op.output] {
            self.redact_value(value);
        }
        if let Some(tags) = &mut op.tags {
            for tag in tags.tenant.iter_mut().chain(&mut tags.idempotency_key) {
                *tag = self.in_data.redact_distinctly(tag).into_owned();
            }
        }
    }

    pub fn redact_table(&self, table: &mut Result<Table, SnapshotError>) {
        match table {
            Ok(_) if self.in_data.secrets().is_empty() => {}
            Ok(Table { columns, rows }) => {
                for name in columns {
                    *name = self.in_data.redact_distinctly(name).into_owned();
                }
                (rows.iter_mut().flatten()).for_each(|cell| self.redact_value(cell));
            }
            Err(SnapshotError::Failed(said) | SnapshotError::Malformed(said)) => self.redact(said),
            Err(_) => {}
        }
    }

    fn redact_value(&self, value: &mut Value) {
        let redacted = |text: &str| match self.in_data.redact_distinctly(text) {
            Cow::Owned(redacted) => Some(Value::from(redacted)),
            Cow::Borrowed(_) => None,
        };
        // A number must be the whole secret, digit for digit: 7 is not `00000007`.
        let secrets = self.in_data.secrets().iter().map(String::as_str);
        let mut secrets = secrets.filter(|secret| !secret.starts_with(['0', '+']));
        let replacement = match value {
            Value::Null | Value::Bool(_) => None,
            Value::Text(text) => redacted(text),
            Value::Int(number) => secrets
                .find(|secret| secret.parse() == Ok(*number))
                .and_then(redacted),
            Value::Float(number) => secrets
                .find(|secret| secret.parse() == Ok(number.0))
                .and_then(redacted),
            Value::List(items) => {
                items.iter_mut().for_each(|item| self.redact_value(item));
                None
            }
            Value::Map(pairs) => {
                for (key, item) in pairs.iter_mut() {
                    self.redact_value(key);
                    self.redact_value(item);
                }
                pairs.sort();
                None
            }
        };
        if let Some(replacement) = replacement {
            *value = replacement;
        }
    }

    pub fn redact_seen(&self, seen: &mut TrialObservations) {
        let checks = seen.observations.command_checks.iter_mut();
        let outcomes = checks.flat_map(|check| {
            [&mut check.on_history]
                .into_iter()
                .chain(&mut check.on_canary)
        });
        let outcomes = outcomes
            .chain(&mut seen.command)
            .chain(seen.steps.iter_mut().map(|step| &mut step.outcome));
        let of_commands = outcomes.flat_map(
            |CommandOutcome {
                 command, output, ..
             }| [command, output],
        );
        let of_faults = seen.observations.faults.iter_mut().flat_map(|fault| {
            let triggers = fault.when.iter_mut().chain(&mut fault.until);
            let wanted = triggers.map(|trigger| &mut trigger.wanted);
            fault.notes.iter_mut().chain(&mut fault.error).chain(wanted)
        });
        of_commands
            .chain(of_faults)
            .chain(seen.problems.iter_mut().map(|problem| &mut problem.message))
            .chain(
                seen.recoveries
                    .iter_mut()
                    .flat_map(|recovery| &mut recovery.detail),
            )
            .chain(seen.client_crashes.iter_mut().map(|it| &mut it.first))
            .chain(&mut seen.residue)
            .chain(seen.programs.iter_mut().map(|program| &mut program.path))
            .for_each(|text| self.redact(text));
    }
}

#[cfg(test)]
mod tests {
    use refute_history::{OpType, RequestTags};
    use serde_json::json;

    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        let env = values.iter().map(|it| (format!("V{it}"), it.to_string()));
        let env: BTreeMap<_, _> = env.collect();
        Secrets::of(&Vec::from_iter(env.keys().cloned()), &env)
    }

    fn operation(data: serde_json::Value) -> Operation {
        let data: Value = serde_json::from_value(data).unwrap();
        Operation {
            key: data.clone(),
            input: data.clone(),
            output: data,
            ..Operation::invoked(0, 0, OpType::Cas, 0)
        }
    }

    #[test]
    fn no_part_of_an_operation_keeps_a_secret_and_two_secrets_stay_apart() {
        let tagged = |data, tenant: &str, key: &str| Operation {
            tags: Some(Box::new(RequestTags {
                tenant: Some(tenant.to_owned()),
                idempotency_key: Some(key.to_owned()),
            })),
            ..operation(data)
        };
        let data = json!([{"s3cret": {"a": 12345678, "12345678": 12345678.0}}, "a s3cret"]);
        let mut op = tagged(data, "s3cret", "i-12345678");
        secrets(&["12345678", "s3cret"]).redact_operation(&mut op);
        let (first, second) = ("[redacted]", "[redacted 2]");
        let data = json!([{second: {"a": first, first: first}}, "a [redacted 2]"]);
        assert_eq!(op, tagged(data, second, "i-[redacted]"));
    }

    #[test]
    fn what_the_workload_wrote_is_not_taken_for_a_secret() {
        let data = json!([["append", "t1-00ab-k0", 1000], "x1000yx2y", {"from": 9123456789_u64}]);
        let mut op = operation(data.clone());
        secrets(&[
            "1000", "0yx2", "00ab", "pend", "from", "k", "12345678", "00001000",
        ])
        .redact_operation(&mut op);
        assert_eq!(op, operation(data));
    }
}
