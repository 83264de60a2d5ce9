//! Fills a query's tables from the history and the observations.

use refute_history::{NEVER, Operation, Snapshot, SnapshotTime, Value};
use rusqlite::types::{Assign, ToSql, ValueRef};
use rustc_hash::FxHashMap;

use super::sandbox::{QueryError, Sandbox};
use super::schema::{NODE, OPS, SAMPLE, Schema, Source, TS};
use super::words::{mentions, quoted};
use crate::Subject;

/// Indexes keep a correlated subquery from taking quadratic time, and spare each of the canary's
/// attempts a sort. Past this many cells they cost more than they save.
const MAX_INDEXED_CELLS: usize = 2_000_000;

enum Cell<'a> {
    Plain(ValueRef<'a>),
    Json(String),
}

const NULL: Cell<'static> = Cell::Plain(ValueRef::Null);

impl ToSql for Cell<'_> {
    fn to_sql(&self, assign: Assign) -> rusqlite::Result<()> {
        match self {
            Cell::Plain(value) => value.to_sql(assign),
            Cell::Json(text) => text.to_sql(assign),
        }
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Cell<'a> {
        Cell::Plain(text.into())
    }
}

impl From<i64> for Cell<'_> {
    fn from(number: i64) -> Self {
        Cell::Plain(ValueRef::Integer(number))
    }
}

fn text(text: Option<&str>) -> Cell<'_> {
    text.map_or(NULL, Cell::from)
}

fn integer(number: Option<i64>) -> Cell<'static> {
    number.map_or(NULL, Cell::from)
}

/// Lists and maps are JSON text, for `->>` and `json_each`.
fn cell(value: &Value) -> Cell<'_> {
    match value {
        Value::Null => NULL,
        Value::Bool(is) => Cell::from(i64::from(*is)),
        Value::Int(number) => Cell::from(*number),
        Value::Float(number) => Cell::Plain(ValueRef::Real(number.0)),
        Value::Text(text) => Cell::from(text.as_str()),
        Value::List(_) | Value::Map(_) => serde_json::to_string(value).map_or(NULL, Cell::Json),
    }
}

/// Inserts rows that have a cell for each of `columns`. Only a table of a whole run shows `trial`.
fn insert<'a, R: IntoIterator<Item = Cell<'a>>>(
    sandbox: &Sandbox,
    (schema, trial): (&Schema, u64),
    columns: &[&str],
    rows: impl Iterator<Item = R>,
) -> Result<(), QueryError> {
    let own = columns.iter().map(|name| (quoted(name), "?".to_owned()));
    let trial = (schema.trial_column).map(|name| (name.to_owned(), trial.to_string()));
    let (names, places): (Vec<_>, Vec<_>) = own.chain(trial).unzip();
    let (table, names, places) = (quoted(&schema.name), names.join(", "), places.join(", "));
    let transaction = sandbox.connection.unchecked_transaction()?;
    let mut insert =
        transaction.prepare(&format!("INSERT INTO {table} ({names}) VALUES ({places})"))?;
    for row in rows {
        sandbox.allow_for(1);
        insert.execute(rusqlite::params_from_iter(row))?;
    }
    drop(insert);
    Ok(transaction.commit()?)
}

pub(super) fn load_row(
    sandbox: &Sandbox,
    into: (&Schema, u64),
    row: &[Value],
) -> Result<(), QueryError> {
    let columns = Vec::from_iter(into.0.columns.iter().map(String::as_str));
    insert(sandbox, into, &columns, [row.iter().map(cell)].into_iter())
}

/// Loads a table that is the same at every moment. `sql` is all that will be asked of it.
pub(super) fn load_fixed(
    sandbox: &Sandbox,
    into @ (schema, trial): (&Schema, u64),
    subject: Subject<'_>,
    sql: &str,
) -> Result<(), QueryError> {
    let (seen, name) = (subject.observations, &schema.name);
    let columns = Vec::from_iter(schema.columns.iter().map(String::as_str));
    let named = |name| seen.snapshots.iter().filter(move |it| it.name == name);
    match &schema.source {
        Source::Ops => {
            // SQLite does not report the columns on which such joins match.
            let needs_all = mentions(sql, "using") || mentions(sql, "natural");
            let read = sandbox.columns_read(name);
            let is_needed =
                |it: &usize| *it == 0 || needs_all || read.iter().any(|r| r == OPS[*it]);
            let places = Vec::from_iter((0..OPS.len()).filter(is_needed));
            let columns = Vec::from_iter(places.iter().map(|place| OPS[*place]));
            let row = |op| {
                places
                    .iter()
                    .map(move |place| of_operation(op, OPS[*place]))
            };
            insert(sandbox, into, &columns, subject.ops.iter().map(row))
        }
        Source::Faults => {
            let rows = seen.faults.iter().map(|fault| {
                let span = fault.widest();
                [
                    Cell::from(fault.index as i64),
                    Cell::from(&*fault.fault_type),
                    Cell::from(fault.description.as_str()),
                    Cell::Json(serde_json::json!(fault.nodes).to_string()),
                    integer(span.map(|span| span.from_ts)),
                    integer(span.map(|span| span.to_ts)),
                    Cell::from(i64::from(fault.landed())),
                ]
            });
            insert(sandbox, into, &columns, rows)
        }
        Source::Logs => {
            let lines = seen.logs.iter().flat_map(|logs| &logs.lines);
            let rows =
                lines.map(|it| [Cell::from(&*it.node), integer(it.ts), Cell::from(&*it.text)]);
            insert(sandbox, into, &columns, rows)
        }
        Source::Before(of) => {
            let before = named(of.as_str()).filter(|it| it.time == SnapshotTime::BeforeLoad);
            load_snapshots(sandbox, schema, &[(trial, before.collect())])
        }
        Source::History(of) => {
            load_snapshots(sandbox, schema, &[(trial, named(of.as_str()).collect())])
        }
        Source::Current(_) | Source::Trials => Ok(()),
    }
}

fn of_operation<'a>(op: &'a Operation, column: &str) -> Cell<'a> {
    match column {
        "op_id" => Cell::from(op.op_id as i64),
        "process_id" => Cell::from(op.process_id as i64),
        "op_type" => Cell::from(op.op_type.name()),
        "key" => cell(&op.key),
        "input" => cell(&op.input),
        "output" => cell(&op.output),
        "outcome" => Cell::from(op.outcome.name()),
        "error" => text(op.error.as_deref()),
        "invoke_ts" => Cell::from(op.invoke_ts),
        "complete_ts" => integer(Some(op.complete_ts).filter(|ts| *ts != NEVER)),
        "node" => text(op.node_seen.as_deref()),
        "is_final" => Cell::from(i64::from(op.is_final)),
        "idempotency_key" => text(op.idempotency_key()),
        _ => text(op.tenant()),
    }
}

/// Replaces the table's rows with those of each trial's snapshots.
pub(super) fn load_snapshots(
    sandbox: &Sandbox,
    schema: &Schema,
    trials: &[(u64, Vec<&Snapshot>)],
) -> Result<(), QueryError> {
    let mut tables = Vec::new();
    for (trial, snapshots) in trials {
        let mut times = Vec::from_iter(snapshots.iter().map(|it| it.time));
        times.sort();
        times.dedup();
        tables.extend(snapshots.iter().filter_map(|snapshot| {
            let table = snapshot.table.as_deref().ok()?;
            let place =
                |name: &String| (table.columns.iter()).position(|it| it.eq_ignore_ascii_case(name));
            let sample = times.partition_point(|time| *time < snapshot.time);
            let places = Vec::from_iter(schema.columns.iter().map(place));
            Some(((*trial, sample, *snapshot), table, places))
        }));
    }
    let types = (0..schema.columns.len()).map(|column| {
        let own = tables
            .iter()
            .filter_map(|(_, table, places)| Some((table, places[column]?)));
        affinity(
            own.flat_map(|(table, place)| table.rows.iter().filter_map(move |it| it.get(place))),
        )
    });
    schema.create(sandbox, &Vec::from_iter(types))?;
    let columns = Vec::from_iter(schema.columns.iter().map(String::as_str));
    if columns.is_empty() {
        return Ok(());
    }
    for &((trial, sample, snapshot), table, ref places) in &tables {
        let rows = table.rows.iter().map(|row| {
            places.iter().zip(&columns).map(move |it| match it {
                (Some(place), _) => row.get(*place).map_or(NULL, cell),
                (None, &NODE) => Cell::from(snapshot.node.as_str()),
                (None, &TS) => Cell::from(snapshot.taken.from_ts),
                (None, &SAMPLE) => Cell::from(sample as i64),
                (None, _) => NULL,
            })
        });
        insert(sandbox, (schema, trial), &columns, rows)?;
    }
    let rows: usize = tables.iter().map(|(_, table, _)| table.rows.len()).sum();
    let read = sandbox.columns_read(&schema.name);
    let indexed = |it: &&String| rows * read.len() <= MAX_INDEXED_CELLS && read.contains(it);
    for column in schema.columns.iter().filter(indexed) {
        let index = quoted(&format!("{} by {column}", schema.name));
        let (table, column) = (quoted(&schema.name), quoted(column));
        (sandbox.connection)
            .execute_batch(&format!("CREATE INDEX {index} ON {table} ({column})"))?;
    }
    Ok(())
}

/// With one, `17` and `'17'` are equal, whichever of them the snapshot and the history have.
fn affinity<'a>(values: impl Iterator<Item = &'a Value>) -> &'static str {
    let (mut has_number, mut has_text, mut has_numeral) = (false, false, false);
    let mut fractions = FxHashMap::default();
    // As numbers, the versions `1.1` and `1.10` would be one.
    let mut stays_distinct = |text: &'a str| match text.parse::<f64>() {
        Ok(number) if text.parse::<i64>().is_err() => {
            *fractions.entry(number.to_bits()).or_insert(text) == text
        }
        _ => true,
    };
    for value in values {
        match value {
            Value::Null => {}
            Value::Bool(_) | Value::Int(_) | Value::Float(_) => has_number = true,
            Value::Text(text) if is_numeral(text) && stays_distinct(text) => has_numeral = true,
            _ => has_text = true,
        }
    }
    match (has_text, has_number) {
        (false, _) if has_number || has_numeral => "NUMERIC",
        (true, false) => "TEXT",
        _ => "",
    }
}

/// Whether it is a number as programs print one. `007`, `1e5` and a long string of digits are ids.
fn is_numeral(text: &str) -> bool {
    match text.contains(['.', '+']) || text.contains("e-") {
        true => text.parse::<serde_json::Number>().is_ok(),
        false => text.parse::<i64>().is_ok_and(|n| n.to_string() == text),
    }
}
