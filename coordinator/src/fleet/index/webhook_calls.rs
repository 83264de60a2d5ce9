//! The calls of the webhook that have not succeeded yet.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{Index, IndexError};

/// When more wait, the oldest are dropped.
const MAX_WAITING_CALLS: u32 = 1000;

pub struct WebhookCall {
    position: i64,
    pub run: String,
    pub body: String,
    /// Those that have failed.
    pub attempts: u32,
    /// When to try next, in milliseconds since 1970.
    pub due_ms: i64,
}

pub(super) fn add(db: &Connection, run: &str, body: &str) -> rusqlite::Result<()> {
    db.execute(
        "INSERT INTO webhook_calls (run, body) VALUES (?, ?)",
        [run, body],
    )?;
    let sql = "DELETE FROM webhook_calls WHERE position IN
        (SELECT position FROM webhook_calls ORDER BY position DESC LIMIT -1 OFFSET ?)";
    if db.execute(sql, [MAX_WAITING_CALLS])? > 0 {
        tracing::error!("too many calls of the webhook wait, so the oldest is dropped");
    }
    Ok(())
}

impl Index {
    pub fn next_webhook_call(&self) -> Result<Option<WebhookCall>, IndexError> {
        let sql = "SELECT * FROM webhook_calls ORDER BY due_ms, position LIMIT 1";
        let call = |row: &Row<'_>| {
            Ok(WebhookCall {
                position: row.get("position")?,
                run: row.get("run")?,
                body: row.get("body")?,
                attempts: row.get("attempts")?,
                due_ms: row.get("due_ms")?,
            })
        };
        self.with(|db| db.query_row(sql, [], call).optional())
    }

    pub fn postpone(&self, call: &WebhookCall, due_ms: i64) -> Result<(), IndexError> {
        let sql = "UPDATE webhook_calls SET attempts = attempts + 1, due_ms = ? WHERE position = ?";
        self.with(|db| db.execute(sql, params![due_ms, call.position]))
            .map(drop)
    }

    pub fn forget(&self, call: &WebhookCall) -> Result<(), IndexError> {
        let sql = "DELETE FROM webhook_calls WHERE position = ?";
        self.with(|db| db.execute(sql, [call.position])).map(drop)
    }
}
