//! Operations of one's own, as SQL with bound parameters.

mod statement;
mod values;

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::TryStreamExt;
use refute_history::{OptionError, Value, nearest};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error};

use self::statement::{Statement, StatementError};
use self::values::{Parameter, rows_as_value};
use super::sort;
use crate::ClientError;
use crate::driver::{Answer, OpError, Request};
use crate::drivers::{Described, Served, require_same_names};
use crate::wire::LARGEST_REPLY_BYTES;

/// An operation that has met this many errors of the plan's making, and no success, ends the load.
const MAX_MISTAKES: u32 = 20;

/// What a row costs in memory beyond its own bytes, roughly.
const ROW_OVERHEAD_BYTES: usize = 64;

/// The parameters that every operation has, unless its input has a field of that name.
const WHOLE_INPUT: &str = "input";
const TENANT: &str = "tenant";
const IDEMPOTENCY_KEY: &str = "idempotency_key";

/// One statement, or a list that runs as one transaction.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "each of `statements` is SQL text, or a list of such texts"
)]
pub(super) enum Written {
    One(String),
    Several(Vec<String>),
}

pub(super) struct OwnStatements(BTreeMap<String, Transaction>);

struct Transaction {
    statements: Vec<Statement>,
    record: Mutex<TrackRecord>,
}

#[derive(Default)]
struct TrackRecord {
    has_succeeded: bool,
    /// How many errors pointed at the SQL or its input, and the last of them.
    mistakes: u32,
    last_mistake: String,
}

impl OwnStatements {
    pub const KEY: &str = "statements";

    pub fn parse(written: &BTreeMap<String, Written>) -> Result<OwnStatements, OptionError> {
        let each = written.iter().map(|(name, written)| {
            let transaction = Transaction::parse(written).map_err(|error| {
                let key = format!("{}.{name}", OwnStatements::KEY);
                OptionError::new(&key, format!("in `{name}`: {error}")).hint(error.hint())
            })?;
            Ok((name.clone(), transaction))
        });
        each.collect::<Result<_, _>>().map(OwnStatements)
    }

    pub fn check_operations(&self, operations: &Described) -> Served {
        require_same_names(OwnStatements::KEY, self.0.keys(), operations)?;
        for (name, example) in operations {
            let Some(example) = example else { continue };
            let fields = example.as_object().into_iter().flat_map(|it| it.keys());
            let fields: Vec<&str> = fields.map(String::as_str).collect();
            let known = [&fields[..], &[WHOLE_INPUT, TENANT, IDEMPOTENCY_KEY]].concat();
            let parameters = self.0[*name]
                .statements
                .iter()
                .flat_map(|it| &it.parameters);
            let mut firsts = parameters.filter_map(|path| path.split('.').next());
            if let Some(unknown) = firsts.find(|first| !known.contains(first)) {
                let hint = match nearest(unknown, known.iter().copied()) {
                    Some(meant) => format!("did you mean `:{meant}`?"),
                    None => format!("its parameters are :{}", known.join(", :")),
                };
                let message = format!("the input of `{name}` has no field `{unknown}`");
                return Err(
                    OptionError::new(&format!("{}.{name}", OwnStatements::KEY), message).hint(hint),
                );
            }
        }
        Ok(Vec::new())
    }

    fn of(&self, request: &Request) -> Result<&Transaction, OpError> {
        let found = self.0.get(request.op_type.name());
        found.ok_or_else(|| request.unserved())
    }

    /// Whether the request runs outside a transaction, so that no error shows it had no effect.
    pub fn stands_alone(&self, request: &Request) -> bool {
        self.of(request).is_ok_and(Transaction::stands_alone)
    }

    /// Gives the rows of the last statement that has columns.
    pub async fn perform(&self, client: &Client, request: &Request) -> Answer {
        let transaction = self.of(request)?;
        let mut output = Value::Null;
        for statement in &transaction.statements {
            let parameters = statement
                .parameters
                .iter()
                .map(|path| parameter(request, path));
            let parameters = parameters.collect::<Result<Vec<_>, _>>()?;
            match run(client, statement, parameters).await {
                Ok(Value::Null) => {}
                Ok(rows) => output = rows,
                Err(RunError::Server(error)) => return Err(transaction.blame(request, &error)),
                Err(RunError::TooLarge) => {
                    let (name, limit) = (request.op_type, LARGEST_REPLY_BYTES >> 20);
                    return Err(OpError::broken(format!(
                        "the rows of `{name}` exceed {limit} MiB"
                    )));
                }
            }
        }
        transaction.record().has_succeeded = true;
        Ok(output)
    }

    /// Otherwise a misspelt column would look like a server that refuses one operation.
    pub fn complaint(&self) -> Option<ClientError> {
        self.0
            .iter()
            .find_map(|(name, it)| it.record().complaint(name))
    }
}

impl Transaction {
    fn parse(written: &Written) -> Result<Transaction, StatementError> {
        let texts = match written {
            Written::One(text) => std::slice::from_ref(text),
            Written::Several(texts) => texts,
        };
        let statements = texts.iter().map(|text| Statement::parse(text));
        let transaction = Transaction {
            statements: statements.collect::<Result<_, _>>()?,
            record: Mutex::default(),
        };
        match texts.len() {
            0 => Err(StatementError::Empty),
            2.. if transaction.stands_alone() => Err(StatementError::NotAlone),
            _ => Ok(transaction),
        }
    }

    fn stands_alone(&self) -> bool {
        self.statements.iter().any(|it| it.stands_alone)
    }

    fn record(&self) -> MutexGuard<'_, TrackRecord> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Once a statement has worked, the same error is the system's: a crash may have taken its table.
    fn blame(&self, request: &Request, error: &Error) -> OpError {
        let sorted = match (sort(error), error.code()) {
            // Row-level security refuses some rows, and lets others in.
            (refused, Some(&SqlState::INSUFFICIENT_PRIVILEGE)) => OpError::fail(refused.message()),
            (sorted, _) => sorted,
        };
        let Some(code) = error.code().filter(|code| is_mistake(code, request)) else {
            return sorted;
        };
        let mut record = self.record();
        record.mistakes = record.mistakes.saturating_add(1);
        sorted.message().clone_into(&mut record.last_mistake);
        let is_certain = *code == SqlState::SYNTAX_ERROR || record.mistakes >= MAX_MISTAKES;
        let complaint = record
            .complaint(request.op_type.name())
            .filter(|_| is_certain);
        complaint.map_or(sorted, OpError::Broken)
    }
}

impl TrackRecord {
    fn complaint(&self, name: &str) -> Option<ClientError> {
        let error = &self.last_mistake;
        (!self.has_succeeded && self.mistakes > 0)
            .then(|| ClientError::new(format!("the SQL of `{name}` never worked: {error}")))
    }
}

/// Whether the error is about the SQL or its input, rather than the data or the server's state.
fn is_mistake(code: &SqlState, request: &Request) -> bool {
    // Unsupported features, bad values, unknown schemas, and syntax or unknown names.
    const CLASSES: [&str; 4] = ["0A", "22", "3F", "42"];
    CLASSES.iter().any(|class| code.code().starts_with(class))
        || [
            SqlState::NOT_NULL_VIOLATION,
            SqlState::ACTIVE_SQL_TRANSACTION,
            SqlState::INVALID_TRANSACTION_TERMINATION,
        ]
        .contains(code)
        || *code == SqlState::READ_ONLY_SQL_TRANSACTION && !request.is_write()
}

/// The value of `:a`, or of `:a.b` for a field within a field.
fn parameter(request: &Request, path: &str) -> Result<Parameter, OpError> {
    let mut steps = path.split('.');
    let first = steps.next().unwrap_or_default();
    let root = match (request.input.field(first), first) {
        (Some(field), _) => Some(field.clone()),
        (None, WHOLE_INPUT) => Some(request.input.clone()),
        (None, TENANT) => Some(request.tenant.as_deref().into()),
        (None, IDEMPOTENCY_KEY) => Some(request.idempotency_key.as_deref().into()),
        (None, _) => None,
    };
    let found = root.and_then(|root| steps.try_fold(&root, |map, step| map.field(step)).cloned());
    let missing = || {
        format!(
            "the input of `{}` has nothing for `:{path}`",
            request.op_type
        )
    };
    found
        .map(Parameter)
        .ok_or_else(|| OpError::broken(missing()))
}

#[derive(Debug, thiserror::Error)]
enum RunError {
    #[error(transparent)]
    Server(#[from] Error),
    #[error("the rows are too large")]
    TooLarge,
}

/// Null for a statement without columns.
async fn run(
    client: &Client,
    statement: &Statement,
    parameters: Vec<Parameter>,
) -> Result<Value, RunError> {
    // It is prepared anew each time, since another operation may have altered its tables.
    let prepared = client.prepare(&statement.text).await?;
    let mut stream = std::pin::pin!(client.query_raw(&prepared, parameters).await?);
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while let Some(row) = stream.try_next().await? {
        bytes += row.raw_size_bytes() + ROW_OVERHEAD_BYTES;
        if bytes > LARGEST_REPLY_BYTES {
            return Err(RunError::TooLarge);
        }
        rows.push(row);
    }
    match prepared.columns() {
        [] => Ok(Value::Null),
        _ => Ok(rows_as_value(client, &rows).await?),
    }
}
