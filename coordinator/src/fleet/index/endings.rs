//! What the index keeps of a run that has ended, and whether its directory may be removed.

use refute_proto::{RunDetails, RunSummary};
use rusqlite::{Connection, params};
use serde_json::json;

use super::listing::details;
use super::{Changed, Index, IndexError, summary, update, verdicts, webhook_calls};
use crate::fleet::outcome::Outcome;

impl Index {
    /// Stores a run's end, its verdicts and the webhook's call together, so that no crash parts them.
    pub fn end(
        &self,
        (run, cancelled): (&RunSummary, bool),
        outcome: &Outcome,
        webhook_body: impl FnOnce(RunDetails, &[Changed]) -> Option<String>,
    ) -> Result<Vec<Changed>, IndexError> {
        self.atomically(|db| {
            update(db, run, cancelled)?;
            let changes = store(db, &run.id, outcome)?;
            let sql = "SELECT * FROM runs WHERE id = ?";
            let stored = db.query_row(sql, [&run.id], |row| details(db, row))?;
            if let Some(body) = webhook_body(stored, &changes) {
                webhook_calls::add(db, &run.id, &body)?;
            }
            Ok(changes)
        })
    }

    /// The first runs to have ended of those whose outcomes an earlier release did not store.
    pub fn without_outcome(&self, limit: u32) -> Result<Vec<RunSummary>, IndexError> {
        let sql = "SELECT * FROM runs WHERE files IS NULL AND ended_at IS NOT NULL
            ORDER BY ended_at, position LIMIT ?";
        self.with(|db| db.prepare(sql)?.query_map([limit], summary)?.collect())
    }

    pub fn add_outcomes(&self, outcomes: &[(String, Outcome)]) -> Result<(), IndexError> {
        self.atomically(|db| {
            (outcomes.iter()).try_for_each(|(id, outcome)| store(db, id, outcome).map(drop))
        })
    }

    /// The oldest runs that may be pruned, of those that ended by `settled`: any that ended before
    /// `expired`, and any after which `keep` others with a directory have ended.
    pub fn prunable(
        &self,
        keep: Option<u32>,
        (expired, settled): (&str, &str),
        limit: u32,
    ) -> Result<Vec<String>, IndexError> {
        let sql = "SELECT id FROM (
                SELECT id, files, ended_at,
                    row_number() OVER (ORDER BY ended_at DESC, position DESC) AS place
                FROM runs WHERE files IN ('prunable', 'spared')
            ) WHERE files = 'prunable' AND (place > ? OR ended_at < ?) AND ended_at <= ?
            ORDER BY place DESC LIMIT ?";
        let values = params![keep, expired, settled, limit];
        self.with(|db| {
            db.prepare(sql)?
                .query_map(values, |row| row.get(0))?
                .collect()
        })
    }

    pub fn mark_pruned(&self, ids: &[String], at: &str) -> Result<(), IndexError> {
        let sql = "UPDATE runs SET files = 'none', pruned_at = ? WHERE id = ?";
        self.atomically(|db| (ids.iter()).try_for_each(|id| db.execute(sql, [at, id]).map(drop)))
    }

    pub fn pruned_at(&self, id: &str) -> Result<Option<String>, IndexError> {
        let sql = "SELECT max(pruned_at) FROM runs WHERE id = ?";
        self.with(|db| db.query_row(sql, [id], |row| row.get(0)))
    }
}

fn store(db: &Connection, id: &str, outcome: &Outcome) -> rusqlite::Result<Vec<Changed>> {
    let sql = "UPDATE runs SET files = ?, progress = ?, residue = ?,
        kind = coalesce(?, kind), overrides = coalesce(?, overrides) WHERE id = ?";
    let asked = outcome.asked.as_ref();
    db.prepare_cached(sql)?.execute(params![
        outcome.files.name(),
        json!(outcome.progress).to_string(),
        json!(outcome.residue).to_string(),
        asked.map(|(kind, _)| kind.name()),
        asked.map(|(_, overrides)| json!(overrides).to_string()),
        id
    ])?;
    let each = outcome.verdicts.iter().map(|it| verdicts::add(db, id, it));
    each.filter_map(Result::transpose).collect()
}
