//! Tells the rows that a query returned, and finds the operations that they are about.

use refute_history::{Operation, SnapshotTime, Value};
use rusqlite::types::Value as Sql;
use serde::{Deserialize, Serialize};

use super::Invariant;
use super::judge::Breach;
use super::sandbox::Rows;
use crate::{Anomaly, Subject, wording};

const ROWS_TOLD: usize = 3;

/// A value that more operations carry than this names none of them.
const MAX_CARRIERS: usize = 3;

/// An anomaly's `detail`.
#[derive(Serialize, Deserialize)]
pub(super) struct Detail {
    columns: Vec<String>,
    rows: Vec<Vec<serde_json::Value>>,
    count: usize,
    pub time: Option<SnapshotTime>,
    /// The hash of the first row, in hexadecimal.
    pub first_row: String,
    pub may_be_late: bool,
    pub was_shrinking: bool,
}

impl Detail {
    pub fn values(self) -> Vec<Value> {
        let rows = self.rows.iter().take(ROWS_TOLD);
        let cells = rows.flat_map(|row| self.columns.iter().zip(row));
        let cells = cells.filter(|(name, _)| !is_id(name));
        Vec::from_iter(cells.filter_map(|(_, cell)| Value::deserialize(cell).ok()))
    }
}

fn is_id(column: &str) -> bool {
    column.to_ascii_lowercase().ends_with("op_id")
}

fn json(cell: &Sql) -> serde_json::Value {
    match cell {
        Sql::Null | Sql::Blob(_) => serde_json::Value::Null,
        Sql::Integer(number) => (*number).into(),
        Sql::Real(number) => (*number).into(),
        Sql::Text(text) => text.as_str().into(),
    }
}

pub(super) fn show(cell: &Sql) -> String {
    match cell {
        Sql::Text(text) => format!("'{}'", text.chars().take(120).collect::<String>()),
        other => json(other).to_string(),
    }
}

pub(super) fn anomaly(invariant: &Invariant, subject: Subject<'_>, breach: &Breach) -> Anomaly {
    let (rows, count) = (&breach.rows, breach.rows.all.len());
    let when = match (breach.time, invariant.within) {
        (None, _) => String::new(),
        (Some((SnapshotTime::AtEnd(_), _)), None) => " at the end".to_owned(),
        (Some((SnapshotTime::AtEnd(_), _)), Some(within)) => {
            let source = invariant.source.iter().map(|it| format!(" ({it})"));
            format!(
                " {within} after the system settled{}",
                String::from_iter(source)
            )
        }
        (Some((_, ts)), _) => format!(" at {}", wording::time(subject, ts)),
    };
    let told = rows.shown.iter().take(ROWS_TOLD).map(|row| {
        let cells = rows.columns.iter().zip(row);
        Vec::from_iter(cells.map(|(name, cell)| format!("{name} = {}", show(cell)))).join(", ")
    });
    let told = Vec::from_iter(told.chain((count > ROWS_TOLD).then(|| "…".to_owned()))).join("; ");
    let noun = if count == 1 { "row" } else { "rows" };
    let trend = if breach.was_shrinking {
        ", and was still catching up"
    } else {
        ""
    };
    let name = &invariant.name;
    let explanation = format!("the query `{name}` returned {count} {noun}{when}{trend}: {told}");
    let time = breach.time.map(|(time, _)| time);
    let detail = Detail {
        columns: rows.columns.clone(),
        rows: (rows.shown.iter())
            .map(|row| row.iter().map(json).collect())
            .collect(),
        count,
        time,
        first_row: format!("{:x}", rows.all[0]),
        may_be_late: matches!(time, Some(SnapshotTime::AtEnd(_))) && invariant.within.is_none(),
        was_shrinking: breach.was_shrinking,
    };
    Anomaly {
        detail: serde_json::json!(detail),
        ..Anomaly::new(name, operations(rows, subject.ops), explanation)
    }
}

/// Those in a column `op_id`, or else the few that were given the first cell of a row.
fn operations(rows: &Rows, ops: &[Operation]) -> Vec<u64> {
    let told = || rows.shown.iter().take(ROWS_TOLD);
    let mut ids: Vec<u64> = if rows.columns.iter().any(|name| is_id(name)) {
        let cells = told().flat_map(|row| rows.columns.iter().zip(row));
        let named = Vec::from_iter(cells.filter(|it| is_id(it.0)).map(|it| it.1));
        let is_named = |id: &u64| named.contains(&&Sql::Integer(*id as i64));
        ops.iter().map(|op| op.op_id).filter(is_named).collect()
    } else {
        let carriers = |first: &Sql| {
            let all = ops.iter().filter(|op| carries(&op.input, first));
            let ids = Vec::from_iter(all.map(|op| op.op_id).take(MAX_CARRIERS + 1));
            (ids.len() <= MAX_CARRIERS).then_some(ids)
        };
        // A computed cell, such as a count, equals some input only by chance.
        let is_stored = rows.columns[0]
            .chars()
            .all(|c| c.is_alphabetic() || c == '_');
        let firsts = told().filter_map(|row| row.first().filter(|_| is_stored));
        firsts.filter_map(carriers).flatten().collect()
    };
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn carries(value: &Value, cell: &Sql) -> bool {
    match (value, cell) {
        (Value::Int(own), Sql::Integer(other)) => own == other,
        (Value::Text(own), Sql::Text(other)) => own == other,
        (Value::List(items), _) => items.iter().any(|item| carries(item, cell)),
        (Value::Map(pairs), _) => pairs.iter().any(|(_, item)| carries(item, cell)),
        _ => false,
    }
}
