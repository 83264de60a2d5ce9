//! Operations of one's own: their inputs, and what they keep of earlier operations.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use refute_history::own::{Earlier, Input, OwnOperation, Part};
use refute_history::{OpType, Operation, Value};
use serde_json::{Value as Json, json};

use super::{ClientRng, Generator};
use crate::driver::Request;
use crate::{ClientError, LoadSpec};

/// For each operation, source and tenant. Past this, a new result replaces the latest ones in turn.
const MAX_REMEMBERED: usize = 100_000;

/// Half of the picks are among this many latest results, where the system is still at work.
const RECENT: usize = 8;

/// A source that has succeeded this often without the wanted part is taken never to have it.
const MAX_FRUITLESS: u64 = 20;

/// What the model `custom` adds to a [`LoadSpec`], whose `ops` has each operation's weight.
#[derive(Clone, Debug, Default)]
pub struct OwnLoad {
    pub operations: Vec<(String, OwnOperation)>,
    /// The command that chooses the operations.
    pub generator: Option<String>,
    /// Every `unique` number is above it.
    pub unique_above: u64,
}

/// The operations of one node's clients, which share what they remember.
#[derive(Default)]
pub(crate) struct OwnOperations {
    all: Vec<Definition>,
    pub unique_above: u64,
    results: Mutex<BTreeMap<ResultsKey, Results>>,
}

struct Definition {
    op_type: OpType,
    input: Input,
    is_final: bool,
    /// Each operation that it takes values from, with the parts that it takes.
    sources: Vec<(String, Vec<Earlier>)>,
}

/// The place of an operation, the place of one of its sources, and a tenant.
type ResultsKey = (usize, usize, Option<String>);

pub(crate) type RememberedResults = Vec<(ResultsKey, Results)>;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Results {
    /// One value for each part that is taken.
    rows: Vec<Vec<Value>>,
    successes: u64,
}

impl OwnOperations {
    pub fn new(spec: &LoadSpec, load: &OwnLoad) -> Result<OwnOperations, ClientError> {
        let names: Vec<&str> = load.operations.iter().map(|(name, _)| &**name).collect();
        let mut all = Vec::new();
        for (name, operation) in &load.operations {
            let input = Input::parse(&operation.input, &names);
            let input = input.map_err(|error| ClientError::new(format!("`{name}`: {error}")))?;
            let mut sources: Vec<(String, Vec<Earlier>)> = Vec::new();
            for part in input.references() {
                match sources.iter_mut().find(|(name, _)| *name == part.operation) {
                    Some((_, parts)) => parts.push(part.clone()),
                    None => sources.push((part.operation.clone(), vec![part.clone()])),
                }
            }
            let op_type = OpType::own(name, operation.kind.unwrap_or_default());
            all.push(Definition {
                op_type: op_type.map_err(ClientError::new)?,
                is_final: operation.is_final,
                input,
                sources,
            });
        }
        let has_weight = |op_type| (spec.ops.iter()).any(|it| it.0 == op_type && it.1 > 0.0);
        let can_begin = |it: &Definition| it.sources.is_empty() && has_weight(it.op_type);
        if !all.is_empty() && load.generator.is_none() && !all.iter().any(can_begin) {
            return Err(ClientError::new(
                "every operation waits for another, or has no weight",
            ));
        }
        Ok(OwnOperations {
            all,
            unique_above: load.unique_above,
            results: Mutex::default(),
        })
    }

    pub fn op_types(&self) -> impl Iterator<Item = OpType> {
        self.all.iter().map(|it| it.op_type)
    }

    fn results(&self) -> MutexGuard<'_, BTreeMap<ResultsKey, Results>> {
        self.results.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn remembered(&self) -> RememberedResults {
        self.results().clone().into_iter().collect()
    }

    pub fn resume(&self, results: RememberedResults) -> Result<(), ClientError> {
        let fits = |((place, source, _), _): &(ResultsKey, Results)| {
            (self.all.get(*place)).is_some_and(|it| *source < it.sources.len())
        };
        if !results.iter().all(fits) {
            return Err(ClientError::new(
                "the results of other operations were handed over",
            ));
        }
        *self.results() = results.into_iter().collect();
        Ok(())
    }

    fn remember(&self, done: &Operation) {
        let (name, mut written) = (done.op_type.name(), None);
        for (place, definition) in self.all.iter().enumerate() {
            let Some(source) = definition.sources.iter().position(|it| it.0 == name) else {
                continue;
            };
            let (input, output) =
                written.get_or_insert_with(|| (json!(done.input), json!(done.output)));
            let take = |earlier: &Earlier| {
                let whole = if earlier.part == Part::Input {
                    &*input
                } else {
                    &*output
                };
                let found = whole.pointer(&earlier.pointer).filter(|it| !it.is_null());
                found.map(value_of)
            };
            let row: Option<Vec<Value>> = definition.sources[source].1.iter().map(take).collect();
            let mut all = self.results();
            let results = all
                .entry((place, source, done.tenant().map(str::to_owned)))
                .or_default();
            results.successes += 1;
            match row {
                Some(row) if results.rows.len() < MAX_REMEMBERED => results.rows.push(row),
                Some(row) => {
                    results.rows[MAX_REMEMBERED - 1 - results.successes as usize % RECENT] = row
                }
                None => {}
            }
        }
    }

    /// How many results each of the operation's sources has for it.
    fn counts(&self, place: usize, tenant: Option<&str>) -> Vec<usize> {
        let count = |source| {
            let key = (place, source, tenant.map(str::to_owned));
            self.results().get(&key).map_or(0, |it| it.rows.len())
        };
        (0..self.all[place].sources.len()).map(count).collect()
    }

    /// `rows` says which result of each source it takes.
    fn request(
        &self,
        place: usize,
        tenant: Option<&str>,
        rows: &[usize],
        rng: &mut ClientRng,
    ) -> Request {
        let (definition, results) = (&self.all[place], self.results());
        let mut taken = Vec::new();
        for (source, ((_, parts), row)) in definition.sources.iter().zip(rows).enumerate() {
            let of_source = results.get(&(place, source, tenant.map(str::to_owned)));
            taken.extend(
                parts.iter().zip(
                    of_source
                        .and_then(|it| it.rows.get(*row))
                        .into_iter()
                        .flatten(),
                ),
            );
        }
        let mut request = Request::new(
            definition.op_type,
            Value::Null,
            draw(&definition.input, &taken, rng),
        );
        request.tenant = tenant.map(str::to_owned);
        request
    }

    /// Each `final` read once or, if it has a source, once for each result of the first.
    pub(super) fn final_reads(&self, tenant: Option<&str>, rng: &mut ClientRng) -> Vec<Request> {
        let mut reads = Vec::new();
        for place in (0..self.all.len()).filter(|place| self.all[*place].is_final) {
            let counts = self.counts(place, tenant);
            if counts.contains(&0) {
                continue;
            }
            for turn in 0..counts.first().copied().unwrap_or(1) {
                let rows: Vec<usize> = counts.iter().map(|count| turn % count).collect();
                reads.push(self.request(place, tenant, &rows, rng));
            }
        }
        reads
    }

    /// A mistyped pointer would otherwise take an operation out of the load without a word.
    pub fn complaint(&self) -> Option<ClientError> {
        let results = self.results();
        let is_fruitless = |it: &Results| it.rows.is_empty() && it.successes >= MAX_FRUITLESS;
        let ((place, source, _), results) = results.iter().find(|(_, it)| is_fruitless(it))?;
        let definition = &self.all[*place];
        let (source, parts) = &definition.sources[*source];
        let parts = parts
            .iter()
            .map(|it| format!("`{}` in its {}", it.pointer, it.part));
        Some(ClientError::new(format!(
            "`{}` was never sent: `{source}` succeeded {} times, and never had {}",
            definition.op_type,
            results.successes,
            Vec::from_iter(parts).join(" and ")
        )))
    }
}

fn value_of(json: &Json) -> Value {
    serde::Deserialize::deserialize(json).unwrap_or_default()
}

fn draw(input: &Input, taken: &[(&Earlier, &Value)], rng: &mut ClientRng) -> Value {
    match input {
        Input::Constant(constant) => value_of(constant),
        Input::Unique => rng.unique().into(),
        Input::OneOf(items) => {
            let item = &items[rng.below(items.len() as u64) as usize];
            draw(item, taken, rng)
        }
        Input::Range(low, high) => rng.between(*low, *high).into(),
        Input::Earlier(wanted) => {
            let found = taken.iter().find(|(earlier, _)| *earlier == wanted);
            found.map_or(Value::Null, |(_, value)| (*value).clone())
        }
        Input::List(items) => Value::list(items.iter().map(|item| draw(item, taken, rng))),
        Input::Fields(fields) => Value::map(
            fields
                .iter()
                .map(|(key, it)| (key.as_str(), draw(it, taken, rng))),
        ),
    }
}

/// One client's choice among the operations.
pub(super) struct Own {
    pub operations: Arc<OwnOperations>,
    pub tenant: Option<String>,
}

impl Generator for Own {
    fn next(&mut self, rng: &mut ClientRng) -> Request {
        let (operations, tenant) = (&self.operations, self.tenant.as_deref());
        let place_of = |op_type| operations.op_types().position(|it| it == op_type);
        let is_ready = |place: &usize| !operations.counts(*place, tenant).contains(&0);
        let chosen = rng.op_type_among(|op_type| place_of(op_type).filter(is_ready).is_some());
        // Rounding can leave the draw without a hit. Some operation with a weight needs no source.
        let first = || {
            (0..operations.all.len())
                .find(|it| is_ready(it) && rng.allows(operations.all[*it].op_type))
        };
        let place = chosen.and_then(place_of).or_else(first).unwrap_or(0);
        let pick = |count: usize| {
            let among = if rng.chance(0.5) {
                count.min(RECENT)
            } else {
                count
            };
            count.saturating_sub(1 + rng.below(among.max(1) as u64) as usize)
        };
        let rows: Vec<usize> = operations
            .counts(place, tenant)
            .into_iter()
            .map(pick)
            .collect();
        operations.request(place, tenant, &rows, rng)
    }

    fn observe(&mut self, operation: &Operation, _: &mut ClientRng) -> Option<Duration> {
        if operation.is_ok() {
            self.operations.remember(operation);
        }
        None
    }
}
