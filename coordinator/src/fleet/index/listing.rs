//! Finds runs by a filter, or by a part of their ids.

use refute_proto::{RunDetails, RunFilter, RunSummary};
use rusqlite::{Connection, Row, named_params, params};
use serde_json::json;

use super::{Index, IndexError, count_in, json_in, name_in, summary};
use crate::fleet::outcome::abridged;

/// The end of a UUID of version 7 is random, and its beginning is a time. `runs_by_ending` has as
/// many characters.
const SHORT_ID_CHARS: usize = 8;

const MATCHES: &str = "(:plan IS NULL OR name = :plan) AND submitted_at >= :after
    AND (:ids = '[]' OR id IN (SELECT value FROM json_each(:ids)))
    AND (:states = '[]' OR ended_at IS NULL OR state IN (SELECT value FROM json_each(:states)))";

/// Runs with their places in the order of submission.
pub struct Found {
    /// The newest that have ended, and all that have not, whatever their state.
    pub runs: Vec<(i64, RunDetails)>,
    /// How many more have ended and match.
    pub omitted: u64,
}

impl Index {
    /// `after` is the earliest time of submission.
    pub fn matching(
        &self,
        filter: &RunFilter,
        after: &str,
        limit: u32,
    ) -> Result<Found, IndexError> {
        let values = named_params! {
            ":plan": filter.plan,
            ":after": after,
            ":ids": json!(filter.ids).to_string(),
            ":states": json!(filter.states).to_string(),
        };
        let ended = format!("FROM runs WHERE ended_at IS NOT NULL AND {MATCHES}");
        let sql = format!(
            "SELECT * FROM runs WHERE ended_at IS NULL AND {MATCHES}
            UNION ALL SELECT * FROM (SELECT * {ended} ORDER BY position DESC LIMIT {limit})"
        );
        self.with(|db| {
            let placed = |row: &Row<'_>| Ok((row.get("position")?, details(db, row)?));
            let runs: rusqlite::Result<_> = db.prepare(&sql)?.query_map(values, placed)?.collect();
            let counting = format!("SELECT count(*) AS runs {ended}");
            let ended = db.query_row(&counting, values, |row| count_in(row, "runs"))?;
            Ok(Found {
                runs: runs?,
                omitted: ended.saturating_sub(limit.into()),
            })
        })
    }

    /// The newest runs whose ids begin or end with `part`.
    pub fn named_by(&self, part: &str, limit: u32) -> Result<Vec<RunSummary>, IndexError> {
        let sql =
            "SELECT * FROM runs WHERE ?1 IN (substr(id, 1, length(?1)), substr(id, -length(?1)))
            ORDER BY position DESC LIMIT ?2";
        self.with(|db| {
            db.prepare(sql)?
                .query_map(params![part, limit], summary)?
                .collect()
        })
    }
}

/// The whole id, if its end is also the end or the beginning of another.
pub(super) fn short_id(db: &Connection, id: &str) -> rusqlite::Result<String> {
    // A dash follows the first eight characters of a UUID, and a dot sorts right after a dash.
    let sql = "SELECT EXISTS (SELECT 1 FROM runs WHERE substr(id, -8) = ?1 AND id != ?2)
        OR EXISTS (SELECT 1 FROM runs WHERE id > ?1 AND id < ?1 || '.' AND id != ?2)";
    let end = id
        .get(id.len().saturating_sub(SHORT_ID_CHARS)..)
        .unwrap_or(id);
    let is_taken = db
        .prepare_cached(sql)?
        .query_row([end, id], |row| row.get(0))?;
    Ok(if is_taken { id } else { end }.to_owned())
}

pub(super) fn details(db: &Connection, row: &Row<'_>) -> rusqlite::Result<RunDetails> {
    let status = summary(row)?;
    Ok(RunDetails {
        short_id: short_id(db, &status.id)?,
        status,
        kind: name_in(row, "kind")?,
        overrides: abridged(&json_in(row, "overrides")?),
        progress: json_in(row, "progress")?,
        faults: Vec::new(),
        residue: json_in(row, "residue")?,
        pruned_at: row.get("pruned_at")?,
    })
}
