//! Turns what an agent captured into a table like the snapshot's earlier ones.

use std::collections::HashMap;
use std::sync::Mutex;

use refute_history::{SnapshotError, Table, TableFormat};
use refute_plan::Observer;
use refute_proto::Capture;

use crate::lock;

/// For each snapshot's name, the columns that it first had.
#[derive(Default)]
pub(super) struct KnownColumns(Mutex<HashMap<String, Vec<String>>>);

impl KnownColumns {
    /// With no observer, it is the SDK's assertions. Blocks.
    pub fn table_of(
        &self,
        name: String,
        capture: Capture,
        observer: Option<Observer>,
    ) -> Result<Table, SnapshotError> {
        let Observer {
            format,
            select,
            columns,
            ..
        } = observer.unwrap_or(Observer {
            format: Some(TableFormat::JsonLines),
            ..Observer::default()
        });
        let mut table = match capture {
            Capture::Text(bytes) => Table::read(&bytes, format, select.as_deref())?,
            Capture::Table(table) => table,
        };
        let mut all = lock(&self.0);
        let first = all.entry(name).or_default();
        let known = Vec::from_iter(first.iter().chain(&columns).map(String::as_str));
        // An object such as `{"error": "try later"}` would read as one row of nulls.
        let is_known = |own: &String| known.iter().any(|it| it.eq_ignore_ascii_case(own));
        if let (Some(own), Some(usual)) = (table.columns.first(), known.first())
            && !table.columns.iter().any(is_known)
        {
            let told =
                format!("it has the column `{own}`, and none of the usual ones, such as `{usual}`");
            return Err(SnapshotError::Malformed(told));
        }
        if first.is_empty() {
            first.clone_from(&table.columns);
        }
        for column in columns {
            let _already_there = table.add_column(column);
        }
        Ok(table)
    }
}
