//! Each model's operations, as SQL. Keys and values travel as parameters, never in a statement.

use std::sync::atomic::{AtomicBool, Ordering};

use refute_history::{Model, OpType, Value};
use tokio_postgres::Client;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::sort;
use crate::driver::{Answer, OpError, Request, Step};
use crate::generators::InitialAccounts;
use crate::wire::values::{cell, number};

/// A key has one cell, or many items. An item is a member, a message or an account.
pub(super) const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS refute_cells (key text PRIMARY KEY, value text NOT NULL);
    CREATE TABLE IF NOT EXISTS refute_items (
        key text, name text, amount bigint NOT NULL, PRIMARY KEY (key, name));
    CREATE INDEX IF NOT EXISTS refute_items_in_order ON refute_items (key, amount)";

const GET: &str = "SELECT value FROM refute_cells WHERE key = $1";
const PUT: &str = "INSERT INTO refute_cells VALUES ($1, $2)
    ON CONFLICT (key) DO UPDATE SET value = $2 RETURNING value";
const APPEND: &str = "INSERT INTO refute_cells AS old VALUES ($1, $2)
    ON CONFLICT (key) DO UPDATE SET value = old.value || $2 RETURNING key";
const INCREASE: &str = "INSERT INTO refute_cells AS old VALUES ($1, $2) ON CONFLICT (key)
    DO UPDATE SET value = (old.value::bigint + $2::bigint)::text RETURNING value";
const CREATE: &str =
    "INSERT INTO refute_cells VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING key";
const SWAP: &str = "UPDATE refute_cells SET value = $2 WHERE key = $1 AND value = $3 RETURNING key";
const UNLOCK: &str = "DELETE FROM refute_cells WHERE key = $1 AND value = $2 RETURNING key";

const INSERT: &str = "INSERT INTO refute_items VALUES ($1, $2, $3::bigint) ON CONFLICT DO NOTHING";
const REMOVE: &str = "DELETE FROM refute_items WHERE key = $1 AND name = $2";
const ITEMS: &str = "SELECT name, amount::text FROM refute_items
    WHERE key = $1 AND amount >= $2::bigint ORDER BY refute_items.amount";
const DEQUEUE: &str = "DELETE FROM refute_items WHERE key = $1 AND name = (
    SELECT name FROM refute_items WHERE key = $1 ORDER BY amount LIMIT 1 FOR UPDATE) RETURNING name";
const DRAIN: &str = "WITH gone AS (DELETE FROM refute_items WHERE key = $1 RETURNING name, amount)
    SELECT name FROM gone ORDER BY amount";
const BALANCE: &str = "SELECT amount::text FROM refute_items WHERE key = $1 AND name = $2";
const SET_BALANCE: &str =
    "UPDATE refute_items SET amount = $3::bigint WHERE key = $1 AND name = $2";

pub(super) struct Sql {
    client: Client,
    model: Model,
    owner: String,
    lacks_tables: AtomicBool,
}

impl Sql {
    pub fn new(client: Client, model: Model, index: u32) -> Sql {
        Sql {
            client,
            model,
            owner: format!("client-{index}"),
            lacks_tables: AtomicBool::new(false),
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn is_open(&self) -> bool {
        !self.client.is_closed()
    }

    /// Whether a query has found a table missing since this was last asked.
    pub fn found_tables_missing(&self) -> bool {
        self.lacks_tables.swap(false, Ordering::Relaxed)
    }

    pub async fn script(&self, statements: &str) -> Result<(), OpError> {
        let done = self.client.batch_execute(statements).await;
        done.map_err(|error| sort(&error))
    }

    async fn rows(&self, statement: &str, texts: &[&str]) -> Result<Vec<Vec<String>>, OpError> {
        let typed = texts
            .iter()
            .map(|text| (text as &(dyn ToSql + Sync), Type::TEXT));
        let typed: Vec<_> = typed.collect();
        let rows = self.client.query_typed(statement, &typed).await;
        if rows
            .as_ref()
            .is_err_and(|error| error.code() == Some(&SqlState::UNDEFINED_TABLE))
        {
            self.lacks_tables.store(true, Ordering::Relaxed);
        }
        let rows = rows.map_err(|error| sort(&error))?.into_iter();
        let columns = rows.map(|row| (0..row.len()).map(|at| row.try_get(at)).collect());
        columns.collect::<Result<_, _>>().map_err(OpError::broken)
    }

    /// The first column of the first row.
    pub async fn value(&self, statement: &str, texts: &[&str]) -> Result<Option<String>, OpError> {
        Ok(self
            .rows(statement, texts)
            .await?
            .into_iter()
            .flatten()
            .next())
    }

    /// Asks a question whose answer is a boolean, as text.
    pub async fn holds(&self, question: &str, texts: &[&str]) -> Result<bool, OpError> {
        Ok(self.value(question, texts).await?.as_deref() == Some("true"))
    }

    pub async fn is_standby(&self) -> Result<bool, OpError> {
        self.holds("SELECT pg_is_in_recovery()::text", &[]).await
    }

    async fn run(&self, statement: &str, texts: &[&str]) -> Answer {
        self.rows(statement, texts).await.map(|_| Value::Null)
    }

    /// Runs a statement that returns a row if it did anything.
    async fn or_else(&self, refusal: OpError, statement: &str, texts: &[&str]) -> Answer {
        let done = self.value(statement, texts).await?;
        done.map(|_| Value::Null).ok_or(refusal)
    }

    /// The row lock lasts until COMMIT, so the numbers are drawn in the order of commits.
    async fn next_number(&self, key: &str) -> Result<String, OpError> {
        let drawn = self
            .value(INCREASE, &[&format!("{key}/count"), "1"])
            .await?;
        Ok(drawn.unwrap_or_default())
    }

    /// It is one transaction, so that a standby never shows only some of them.
    pub async fn open_accounts(&self, initial: &InitialAccounts) -> Result<(), OpError> {
        if initial.ledgers.is_empty() {
            return Ok(());
        }
        let balance = initial.balance.to_string();
        self.script("BEGIN").await?;
        for ledger in &initial.ledgers {
            for account in &initial.accounts {
                self.run(INSERT, &[ledger, account, &balance]).await?;
            }
        }
        self.script("COMMIT").await
    }

    pub async fn perform(&self, request: &Request) -> Answer {
        use OpType::*;
        let (key, text) = (&request.stored_key(), &request.input.to_plain());
        let names = |rows: Vec<Vec<String>>| Value::list(rows.iter().map(|row| number(&row[0])));
        match (self.model, request.op_type) {
            (Model::Set, Read) | (_, View) => self.rows(ITEMS, &[key, "0"]).await.map(names),
            (Model::Log, Read) => {
                let rows = self.rows(ITEMS, &[key, text]).await?;
                let entry = |row: &Vec<String>| Value::list([number(&row[1]), number(&row[0])]);
                Ok(Value::list(rows.iter().map(entry)))
            }
            (Model::Ledger, Read) => {
                let rows = self.rows(ITEMS, &[key, &i64::MIN.to_string()]).await?;
                if rows.is_empty() && self.is_standby().await? {
                    return Err(OpError::fail("the accounts have not reached this standby"));
                }
                Ok(Value::map(
                    rows.iter().map(|row| (&*row[0], number(&row[1]))),
                ))
            }
            (_, Read | Get) => Ok(cell(self.model, self.value(GET, &[key]).await?.as_deref())),
            (_, Write | Put) => self.run(PUT, &[key, text]).await,
            (Model::Kv, Append) => self.run(APPEND, &[key, text]).await,
            (Model::Counter, Add) => self.run(INCREASE, &[key, text]).await,
            (_, Add | Join) => self.run(INSERT, &[key, text, "0"]).await,
            (_, Leave) => self.run(REMOVE, &[key, text]).await,
            (_, op_type @ (Append | Enqueue)) => {
                let offset = self.next_number(key).await?;
                self.run(INSERT, &[key, text, &offset]).await?;
                Ok((op_type == Append).then(|| number(&offset)).into())
            }
            (_, Dequeue) => Ok(cell(
                self.model,
                self.value(DEQUEUE, &[key]).await?.as_deref(),
            )),
            (_, Drain) => self.rows(DRAIN, &[key]).await.map(names),
            (_, Cas) => match request.swap() {
                (Value::Null, new) => {
                    self.or_else(OpError::mismatch(), CREATE, &[key, &new.to_plain()])
                        .await
                }
                (old, new) => {
                    let (old, new) = (old.to_plain(), new.to_plain());
                    self.or_else(OpError::mismatch(), SWAP, &[key, &new, &old])
                        .await
                }
            },
            (_, Acquire) => {
                self.or_else(OpError::fail("held"), CREATE, &[key, &self.owner])
                    .await?;
                Ok(number(&self.next_number(key).await?))
            }
            (_, Release) => {
                let refusal = OpError::fail("not the holder");
                self.or_else(refusal, UNLOCK, &[key, &self.owner]).await
            }
            (_, Transfer) => self.transfer(key, request).await,
            (_, Txn) => self.transact(request).await,
            _ => Err(request.unserved()),
        }
    }

    /// It reads, and then writes what it computed, so that only isolation keeps the total.
    async fn transfer(&self, key: &str, request: &Request) -> Answer {
        let (from, to, amount) = request.transfer();
        let mut changes = [(from, -amount), (to, amount)];
        // A fixed order of rows avoids deadlocks.
        changes.sort();
        for (account, change) in changes {
            let before = self.value(BALANCE, &[key, account]).await?;
            let before = before.and_then(|text| text.parse::<i64>().ok());
            let before = before.ok_or_else(|| OpError::fail("no such account"))?;
            let after = before.saturating_add(change);
            if after < 0 {
                return Err(OpError::fail("insufficient funds"));
            }
            self.run(SET_BALANCE, &[key, account, &after.to_string()])
                .await?;
        }
        Ok(Value::Null)
    }

    async fn transact(&self, request: &Request) -> Answer {
        let mut done = Vec::new();
        for step in Vec::from_iter(request.steps()) {
            let key = &request.stored(step.key);
            done.push(
                step.done(match step.action {
                    Step::APPEND => {
                        self.run(APPEND, &[key, &format!("{},", step.value)])
                            .await?
                    }
                    Step::WRITE => self.run(PUT, &[key, &step.value.to_plain()]).await?,
                    _ => cell(self.model, self.value(GET, &[key]).await?.as_deref()),
                }),
            );
        }
        Ok(Value::list(done))
    }
}
