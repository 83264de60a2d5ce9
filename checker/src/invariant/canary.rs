//! Damages one row after another, in a copy, until the query notices.

use std::ops::Range;

use refute_history::{Operation, Outcome, Value};
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, params_from_iter};
use rustc_hash::FxHashSet;

use super::judge::Judge;
use super::sandbox::{Author, QueryError};
use super::schema::{SAMPLE, Schema, Source, TS};
use super::witness::show;
use super::words::{constants, quoted};
use crate::CanaryResult;

/// A query may look at only some kinds of row, so rows are taken from all over the table. Each of
/// the first few gets every kind of damage before the others get any.
const FIRST_ROWS: usize = 12;
const MAX_ROWS: usize = 500;
const MAX_ATTEMPTS: usize = 5_000;

/// Steps of this share of a table spread evenly over it, however many there are.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// Of a column, and of the JSON in one cell.
const MAX_VALUES: usize = 6;

/// Beyond any amount or count, and far from overflowing a sum.
const HUGE: i64 = 1_000_000_000_000;

/// The columns of `ops` that hold what the system did, not what Refute asked or recorded.
const ANSWERS: [&str; 4] = ["output", "outcome", "error", "complete_ts"];

struct Damage {
    description: String,
    sql: String,
    values: Vec<Sql>,
}

pub(super) fn search(judge: &Judge<'_>, query: &str, plant: Option<&str>) -> CanaryResult {
    let searched = match plant {
        Some(plant) => planted(judge, query, plant),
        None => damaged(judge, query),
    };
    searched.unwrap_or_else(|error| CanaryResult {
        caught: false,
        description: format!("its canary could not be tried: {error}"),
    })
}

fn fires(judge: &Judge<'_>, query: &str) -> Result<bool, QueryError> {
    (judge.database.sandbox).any_row(query, |row| !judge.older.contains(&row))
}

fn planted(judge: &Judge<'_>, query: &str, plant: &str) -> Result<CanaryResult, QueryError> {
    let sandbox = &judge.database.sandbox;
    let changed = sandbox.with_statement(Author::Plant, plant, |it| Ok(it.raw_execute()?))?;
    let rows = if changed == 1 { "row" } else { "rows" };
    Ok(CanaryResult {
        caught: fires(judge, query)?,
        description: format!("its `plant` changed {changed} {rows}"),
    })
}

fn damaged(judge: &Judge<'_>, query: &str) -> Result<CanaryResult, QueryError> {
    let (sandbox, mut constants) = (&judge.database.sandbox, constants(query));
    let connection = &sandbox.connection;
    // Where it compares the history with the system's state, it must notice damage to the state.
    let has_state = judge.database.tables.iter().any(is_state);
    let is_target = |it: &&Schema| match it.source {
        Source::Ops | Source::Logs => !has_state,
        _ => is_state(it),
    };
    let mut targets = Vec::new();
    for schema in judge.database.tables.iter().filter(is_target) {
        targets.push(Target::new(
            connection,
            schema,
            sandbox.columns_read(&schema.name),
        )?);
    }
    // A failed operation that left a trace can be planted only in the history.
    let ops = judge
        .database
        .tables
        .iter()
        .find(|it| it.source == Source::Ops);
    if let Some(ops) = ops.filter(|_| has_state && targets.iter().any(|it| !it.rows.is_empty())) {
        let mut read = sandbox.columns_read(&ops.name);
        read.retain(|column| column == "outcome");
        let is_about_failures = constants.contains(&Sql::Text(Outcome::Fail.to_string()));
        targets.extend(
            is_about_failures
                .then(|| Target::new(connection, ops, read))
                .transpose()?,
        );
    }
    // A query that forbids two tables to share a value fires only on a value from the other.
    if ops.is_some() {
        constants.extend(values_of_operations(judge.subject.ops));
    }
    for target in targets.iter().filter(|_| judge.database.tables.len() > 1) {
        constants.extend(target.some_values(connection)?);
    }
    let rows = |places: Range<usize>| {
        let nth = |nth| {
            targets
                .iter()
                .filter_map(move |it| Some((it, *it.rows.get(nth)?)))
        };
        places.flat_map(nth)
    };
    let batches = [0..1, 1..FIRST_ROWS, FIRST_ROWS..MAX_ROWS]
        .into_iter()
        .flat_map(|places| {
            let whole_rows =
                rows(places.clone()).map(|(target, row)| Ok(target.drop_or_repeat(row)));
            whole_rows.chain(
                rows(places).map(|(target, row)| target.alterations(connection, row, &constants)),
            )
        });
    let mut attempts = 0;
    for batch in batches {
        if attempts == MAX_ATTEMPTS {
            break;
        }
        for damage in batch?.into_iter().take(MAX_ATTEMPTS - attempts) {
            attempts += 1;
            let copy = connection.unchecked_transaction()?;
            copy.execute(&damage.sql, params_from_iter(&damage.values))?;
            match fires(judge, query) {
                Ok(true) => {
                    let description = damage.description;
                    return Ok(CanaryResult {
                        caught: true,
                        description,
                    });
                }
                Err(error @ QueryError::RanAway(_)) => return Err(error),
                // Text in place of JSON can make a query fail, which is not noticing.
                Ok(false) | Err(_) => {}
            }
        }
    }
    let empty = targets.iter().find(|it| it.rows.is_empty());
    let why = match (empty, attempts) {
        (Some(empty), _) => format!("`{}` has no row to damage", empty.schema.name),
        (None, 0) => "it reads nothing that the system could get wrong".to_owned(),
        (None, _) => {
            format!("none of {attempts} dropped, repeated or altered rows made it return one")
        }
    };
    Ok(CanaryResult {
        caught: false,
        description: format!(
            "{why}; look for a misspelt name, a null that blinds `NOT IN`, or an operation that never succeeded in this trial, or give a `plant` that must make it fire"
        ),
    })
}

/// What the last operation of each type and outcome was given, and returned.
fn values_of_operations(ops: &[Operation]) -> Vec<Sql> {
    fn leaves(value: &Value) -> Vec<Sql> {
        match value {
            Value::Int(number) => vec![Sql::Integer(*number)],
            Value::Text(text) => vec![Sql::Text(text.to_string())],
            Value::Map(pairs) => {
                (pairs.iter().flat_map(|it| leaves(&it.1)).take(MAX_VALUES)).collect()
            }
            _ => Vec::new(),
        }
    }
    let mut kinds = FxHashSet::default();
    let last = (ops.iter().rev()).filter(|op| kinds.insert((op.op_type, op.outcome)));
    last.flat_map(|op| [leaves(&op.input), leaves(&op.output)].concat())
        .collect()
}

fn is_state(schema: &Schema) -> bool {
    matches!(schema.source, Source::Current(_) | Source::History(_))
}

/// A table to damage.
struct Target<'a> {
    schema: &'a Schema,
    /// Those that the query reads and the system decides.
    columns: Vec<String>,
    rows: Vec<i64>,
}

impl<'a> Target<'a> {
    fn new(
        connection: &Connection,
        schema: &'a Schema,
        mut columns: Vec<String>,
    ) -> Result<Target<'a>, QueryError> {
        columns.retain(|column| match schema.source {
            Source::Ops => ANSWERS.contains(&column.as_str()),
            Source::Logs => column == "line",
            _ => schema.columns.contains(column) && ![TS, SAMPLE].contains(&column.as_str()),
        });
        let table = quoted(&schema.name);
        let last = format!("SELECT coalesce(max(_rowid_), 0) FROM {table}");
        let last: i64 = connection.query_row(&last, [], |row| row.get(0))?;
        // One null blinds `NOT IN`. A query that fires only once that is gone has noticed nothing.
        let filled = columns
            .iter()
            .map(|it| format!("{} IS NOT NULL", quoted(it)));
        let filled = Vec::from_iter(filled.chain(["1".to_owned()])).join(" AND ");
        let mut rows = Vec::new();
        for condition in [filled.as_str(), "1"] {
            let sql = format!(
                "SELECT _rowid_ FROM {table} NOT INDEXED WHERE _rowid_ <= ? AND {condition} ORDER BY 1 DESC LIMIT 1"
            );
            let mut nearest = connection.prepare(&sql)?;
            let spread = (0..MAX_ROWS)
                .map(|nth| last - ((nth as f64 * GOLDEN_RATIO).fract() * last as f64) as i64);
            let mut lowest = 1;
            for place in spread {
                if place < lowest {
                    continue;
                }
                match nearest.query([place])?.next()? {
                    Some(row) => {
                        rows.extend(Some(row.get::<_, i64>(0)?).filter(|it| !rows.contains(it)))
                    }
                    None => lowest = place + 1,
                }
            }
            if !rows.is_empty() {
                break;
            }
        }
        Ok(Target {
            schema,
            columns,
            rows,
        })
    }

    fn some_values(&self, connection: &Connection) -> Result<Vec<Sql>, QueryError> {
        let (table, mut all) = (quoted(&self.schema.name), Vec::new());
        for (row, column) in self
            .rows
            .iter()
            .take(2)
            .flat_map(|row| self.columns.iter().map(move |it| (row, it)))
        {
            let sql = format!(
                "SELECT {} FROM {table} WHERE _rowid_ = {row}",
                quoted(column)
            );
            all.push(connection.query_row(&sql, [], |it| it.get(0))?);
        }
        Ok(all)
    }

    fn drop_or_repeat(&self, row: i64) -> Vec<Damage> {
        let (name, table) = (&self.schema.name, quoted(&self.schema.name));
        let from = format!("FROM {table} WHERE _rowid_ = {row}");
        let both = [
            ("dropped", format!("DELETE {from}")),
            ("repeated", format!("INSERT INTO {table} SELECT * {from}")),
        ];
        let damage = |(done, sql)| Damage {
            description: format!("{done} row {row} of `{name}`"),
            sql,
            values: Vec::new(),
        };
        both.map(damage).into()
    }

    fn alterations(
        &self,
        connection: &Connection,
        row: i64,
        constants: &[Sql],
    ) -> Result<Vec<Damage>, QueryError> {
        let (name, table, mut all) = (&self.schema.name, quoted(&self.schema.name), Vec::new());
        for label in &self.columns {
            let (column, here) = (quoted(label), format!("WHERE _rowid_ = {row}"));
            let cell = format!("(SELECT {column} FROM {table} {here})");
            let own: Sql = connection.query_row(&format!("SELECT {cell}"), [], |it| it.get(0))?;
            let mut alter = |place: &str, to: &str, path: Option<&Sql>, values: Vec<Sql>| {
                all.extend(values.into_iter().map(|value| Damage {
                    description: format!(
                        "set {place} to {} in row {row} of `{name}`",
                        show(&value)
                    ),
                    sql: format!("UPDATE {table} SET {column} = {to} {here}"),
                    values: path.cloned().into_iter().chain([value]).collect(),
                }));
            };
            let place = format!("`{label}`");
            if self.schema.source == Source::Ops && label == "outcome" {
                let outcomes = Outcome::ALL.iter().map(|it| Sql::Text(it.to_string()));
                alter(&place, "?", None, outcomes.collect());
                continue;
            }
            if !matches!(&own, Sql::Text(text) if is_nested(text)) {
                alter(&place, "?", None, wrong_values(&own, constants));
            } else {
                let leaves = format!(
                    "SELECT fullkey, atom FROM json_tree({cell}) WHERE type NOT IN ('array', 'object') LIMIT {}",
                    2 * MAX_VALUES
                );
                for (path, leaf) in pairs(connection, &leaves)? {
                    let (place, to) = (
                        format!("{} of {place}", show(&path)),
                        format!("json_set({column}, ?, ?)"),
                    );
                    alter(&place, &to, Some(&path), wrong_values(&leaf, constants));
                }
                alter(&place, "?", None, vec![Sql::Null]);
            }
            let others = format!(
                "SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT {cell} LIMIT {MAX_VALUES}"
            );
            let others = pairs(connection, &format!("SELECT *, NULL FROM ({others})"))?;
            alter(
                &place,
                "?",
                None,
                others.into_iter().map(|it| it.0).collect(),
            );
        }
        Ok(all)
    }
}

fn pairs(connection: &Connection, sql: &str) -> Result<Vec<(Sql, Sql)>, QueryError> {
    let mut statement = connection.prepare(sql)?;
    let rows = statement.query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn is_nested(text: &str) -> bool {
    text.starts_with(['[', '{']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// Values of the cell's own type, since SQLite puts any text above any number.
fn wrong_values(own: &Sql, constants: &[Sql]) -> Vec<Sql> {
    let mut all = match own {
        Sql::Integer(n) => [-1, 0, HUGE, -HUGE, n.saturating_add(1)]
            .map(Sql::Integer)
            .into(),
        Sql::Real(n) => [-1.0, 0.0, HUGE as f64, -HUGE as f64, n + 1.0]
            .map(Sql::Real)
            .into(),
        Sql::Text(text) => vec![Sql::Text(format!("{text}?"))],
        Sql::Null | Sql::Blob(_) => vec![Sql::Integer(-1)],
    };
    let fits = |constant: &&Sql| {
        *own == Sql::Null || matches!(own, Sql::Text(_)) == matches!(constant, Sql::Text(_))
    };
    all.extend(constants.iter().filter(fits).cloned());
    all.push(Sql::Null);
    all
}
