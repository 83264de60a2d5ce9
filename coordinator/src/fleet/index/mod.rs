//! The queue, the list of runs and the history of verdicts, in SQLite.

mod endings;
mod listing;
mod schema;
mod verdicts;
mod webhook_calls;

use std::path::Path;
use std::sync::Mutex;

use refute_plan::Vars;
use refute_proto::{Hold, MAX_LISTED_RUNS, RunKind, RunState, RunSummary};
use rusqlite::types::Type;
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::lock;
use schema::MIGRATIONS;
pub use verdicts::Changed;
pub use webhook_calls::WebhookCall;

/// What lets a run go on after a restart.
pub enum Kept {
    Order {
        plan: Vec<u8>,
        settings: Vec<u8>,
    },
    /// What it needs that cannot be stored.
    Lacking(String),
}

pub struct Unended {
    pub summary: RunSummary,
    pub cancelled: bool,
    pub kept: Kept,
}

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error("its index is damaged: {0}")]
    Damaged(rusqlite::Error),
    #[error(
        "its index has schema version {0}, and this Refute reads up to {known}; nothing was changed",
        known = MIGRATIONS.len()
    )]
    Newer(u32),
    #[error("the coordinator's index failed: {0}")]
    Failed(rusqlite::Error),
}

pub struct Index(Mutex<Connection>);

impl Index {
    pub fn open(path: &Path) -> Result<Index, IndexError> {
        let mut db = Connection::open(path).map_err(IndexError::Damaged)?;
        let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let version = version.map_err(IndexError::Damaged)?;
        let due = MIGRATIONS.get(version as usize..);
        let due = due.ok_or(IndexError::Newer(version))?;
        let migrated = db.transaction().and_then(|change| {
            for (migration, reached) in due.iter().zip(version + 1..) {
                change.execute_batch(migration)?;
                change.pragma_update(None, "user_version", reached)?;
            }
            change.commit()
        });
        migrated.map_err(IndexError::Damaged)?;
        Ok(Index(Mutex::new(db)))
    }

    /// A commit waits for the disk, and the renewal of leases must not wait with it.
    fn with<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, IndexError> {
        let done = tokio::task::block_in_place(|| work(&lock(&self.0)));
        done.map_err(IndexError::Failed)
    }

    /// Makes all of its changes, or none.
    fn atomically<T>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, IndexError> {
        self.with(|db| {
            let change = db.unchecked_transaction()?;
            let done = work(&change)?;
            change.commit().map(|()| done)
        })
    }

    pub fn add(
        &self,
        run: &RunSummary,
        kept: &Kept,
        kind: RunKind,
        overrides: &Vars,
    ) -> Result<(), IndexError> {
        let (plan, settings, unstored) = match kept {
            Kept::Order { plan, settings } => (Some(plan), Some(settings), None),
            Kept::Lacking(what) => (None, None, Some(what)),
        };
        let sql = "INSERT INTO runs
            (id, name, soak, operator, state, submitted_at, agents, plan, settings, unstored,
                kind, overrides)
            VALUES (?, ?, ?, ?, ?, ?, '[]', ?, ?, ?, ?, ?)";
        let values = params![
            run.id,
            run.name,
            run.soak,
            run.operator,
            run.state.name(),
            run.submitted_at,
            plan,
            settings,
            unstored,
            kind.name(),
            json!(overrides).to_string()
        ];
        self.with(|db| db.execute(sql, values)).map(drop)
    }

    pub fn update(&self, run: &RunSummary, cancelled: bool) -> Result<(), IndexError> {
        self.with(|db| update(db, run, cancelled))
    }

    pub fn hold(&self) -> Result<Option<Hold>, IndexError> {
        let hold = |row: &Row<'_>| {
            Ok(Hold {
                operator: row.get("operator")?,
                since: row.get("since")?,
            })
        };
        self.with(|db| db.query_row("SELECT * FROM hold", [], hold).optional())
    }

    /// Stores the hold together with the runs that it cancels, and their reasons.
    pub fn set_hold(&self, hold: &Hold, cancelled: &[RunSummary]) -> Result<(), IndexError> {
        let sql = "UPDATE runs SET cancelled = 1, reason = ? WHERE id = ? AND ended_at IS NULL";
        self.atomically(|db| {
            db.execute("DELETE FROM hold", [])?;
            db.execute(
                "INSERT INTO hold VALUES (?, ?)",
                [&hold.operator, &hold.since],
            )?;
            let mut runs = cancelled.iter();
            runs.try_for_each(|run| db.execute(sql, params![run.reason, run.id]).map(drop))
        })
    }

    pub fn clear_hold(&self) -> Result<(), IndexError> {
        self.with(|db| db.execute("DELETE FROM hold", [])).map(drop)
    }

    pub fn find(&self, id: &str) -> Result<Option<RunSummary>, IndexError> {
        let sql = "SELECT * FROM runs WHERE id = ?";
        self.with(|db| db.query_row(sql, [id], summary).optional())
    }

    pub fn newest(&self) -> Result<Vec<RunSummary>, IndexError> {
        let sql = "SELECT * FROM (SELECT * FROM runs ORDER BY position DESC LIMIT ?)
            ORDER BY position";
        self.with(|db| {
            db.prepare(sql)?
                .query_map([MAX_LISTED_RUNS], summary)?
                .collect()
        })
    }

    pub fn unended(&self) -> Result<Vec<Unended>, IndexError> {
        let sql = "SELECT * FROM runs WHERE ended_at IS NULL ORDER BY position";
        let unended = |row: &Row<'_>| {
            Ok(Unended {
                summary: summary(row)?,
                cancelled: row.get("cancelled")?,
                kept: match row.get("unstored")? {
                    Some(what) => Kept::Lacking(what),
                    None => Kept::Order {
                        plan: row.get("plan")?,
                        settings: row.get("settings")?,
                    },
                },
            })
        };
        self.with(|db| db.prepare(sql)?.query_map([], unended)?.collect())
    }
}

/// The plan of a run that has ended is in its run directory, and is dropped here.
fn update(db: &Connection, run: &RunSummary, cancelled: bool) -> rusqlite::Result<()> {
    let sql = "UPDATE runs SET
        state = ?1, verdict = ?2, reason = ?3, ended_at = ?4, agents = ?5, cancelled = ?6,
        plan = iif(?4 IS NULL, plan, NULL), settings = iif(?4 IS NULL, settings, NULL)
        WHERE id = ?7";
    let values = params![
        run.state.name(),
        run.verdict,
        run.reason,
        run.ended_at,
        json!(run.agents).to_string(),
        cancelled,
        run.id
    ];
    db.execute(sql, values).map(drop)
}

fn unreadable(cause: serde_json::Error) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, cause.into())
}

/// Reads a column that holds JSON.
fn json_in<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    let json: Option<String> = row.get(column)?;
    serde_json::from_str(json.as_deref().unwrap_or("null")).map_err(unreadable)
}

/// Reads a column that holds the name of an enum's variant.
fn name_in<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_value(json!(row.get::<_, Option<String>>(column)?)).map_err(unreadable)
}

fn count_in(row: &Row<'_>, column: &str) -> rusqlite::Result<u64> {
    row.get(column).map(i64::unsigned_abs)
}

fn summary(row: &Row<'_>) -> rusqlite::Result<RunSummary> {
    let (state, agents): (String, String) = (row.get("state")?, row.get("agents")?);
    Ok(RunSummary {
        id: row.get("id")?,
        name: row.get("name")?,
        soak: row.get("soak")?,
        operator: row.get("operator")?,
        state: RunState::named(&state).unwrap_or(RunState::Failed),
        verdict: row.get("verdict")?,
        reason: row.get("reason")?,
        submitted_at: row.get("submitted_at")?,
        ended_at: row.get("ended_at")?,
        agents: serde_json::from_str(&agents).unwrap_or_default(),
    })
}
