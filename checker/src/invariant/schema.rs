//! Finds the tables that a statement needs, and creates them empty.

use refute_history::{Snapshot, Table, nearest};

use super::sandbox::{Author, QueryError, Sandbox};
use super::words::{clock_call, mentions, quoted};

pub(super) const OPS: [&str; 14] = [
    "op_id",
    "process_id",
    "op_type",
    "key",
    "input",
    "output",
    "outcome",
    "error",
    "invoke_ts",
    "complete_ts",
    "node",
    "is_final",
    "idempotency_key",
    "tenant",
];
const FAULTS: [&str; 7] = [
    "fault_id",
    "type",
    "description",
    "nodes",
    "from_ts",
    "to_ts",
    "landed",
];
const LOGS: [&str; 3] = ["node", "ts", "line"];
const TRIALS: [&str; 6] = ["scenario", "seed", "purpose", "outcome", "reason", "cell"];

/// A snapshot's table has these only if the query names them, so that `SELECT *` does not.
pub(super) const NODE: &str = "_node";
pub(super) const TS: &str = "_ts";
pub(super) const SAMPLE: &str = "_sample";

/// No statement names more unknown columns than this.
const MAX_GUESSES: usize = 500;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Source {
    Ops,
    Faults,
    Logs,
    /// Only a query of a whole run has it.
    Trials,
    /// The snapshot of that name, at the moment that is being checked.
    Current(String),
    Before(String),
    History(String),
}

#[derive(Clone, Debug)]
pub(super) struct Schema {
    pub name: String,
    pub source: Source,
    pub columns: Vec<String>,
    /// No row has told its columns, so it has whichever a statement asks for.
    pub is_open: bool,
    /// In a query of a whole run, the name of a further, first column with the trial's number.
    pub trial_column: Option<&'static str>,
}

impl Schema {
    fn fixed(name: &str, source: Source, columns: &[&str]) -> Schema {
        Schema {
            name: name.to_owned(),
            source,
            columns: columns.iter().map(|it| it.to_string()).collect(),
            is_open: false,
            trial_column: None,
        }
    }

    /// All that a query may name, given each snapshot's name and columns.
    pub fn all(observed: Vec<(String, Vec<String>)>) -> Vec<Schema> {
        let built_in = [
            ("ops", Source::Ops, &OPS[..]),
            ("faults", Source::Faults, &FAULTS),
            ("logs", Source::Logs, &LOGS),
        ];
        let built_in = built_in.map(|(name, source, columns)| Schema::fixed(name, source, columns));
        let observed = observed.into_iter().flat_map(|(name, columns)| {
            let views = [
                ("", Source::Current(name.clone())),
                ("_before", Source::Before(name.clone())),
                ("_history", Source::History(name.clone())),
            ];
            views.map(|(suffix, source)| Schema {
                name: format!("{name}{suffix}"),
                source,
                is_open: columns.is_empty(),
                columns: columns.clone(),
                trial_column: None,
            })
        });
        built_in.into_iter().chain(observed).collect()
    }

    /// Each snapshot has the columns that it had at any time.
    pub fn of_snapshots<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Vec<Schema> {
        let mut observed: Vec<(String, Table)> = Vec::new();
        for snapshot in snapshots {
            let known = observed.iter().position(|it| it.0 == snapshot.name);
            let place = known.unwrap_or_else(|| {
                observed.push((snapshot.name.clone(), Table::default()));
                observed.len() - 1
            });
            for name in snapshot.table.iter().flat_map(|table| &table.columns) {
                let _already_there = observed[place].1.add_column(name.clone());
            }
        }
        let columns = |(name, table): (String, Table)| (name, table.columns);
        Schema::all(observed.into_iter().map(columns).collect())
    }

    /// The tables of all trials together. A name that the user has taken gets a `_` before it.
    pub fn of_run<'a>(snapshots: impl IntoIterator<Item = &'a Snapshot>) -> Vec<Schema> {
        let mut all = Schema::of_snapshots(snapshots);
        let is_taken = all.iter().any(|it| it.name.eq_ignore_ascii_case("trials"));
        let name = if is_taken { "_trials" } else { "trials" };
        all.insert(0, Schema::fixed(name, Source::Trials, &TRIALS));
        for schema in &mut all {
            let is_taken = schema.has("trial");
            schema.trial_column = Some(if is_taken { "_trial" } else { "trial" });
        }
        all
    }

    pub fn column_names(&self) -> impl Iterator<Item = &str> {
        let own = self.columns.iter().map(String::as_str);
        self.trial_column.into_iter().chain(own)
    }

    pub fn snapshot(&self) -> Option<&str> {
        match &self.source {
            Source::Ops | Source::Faults | Source::Logs | Source::Trials => None,
            Source::Current(name) | Source::Before(name) | Source::History(name) => Some(name),
        }
    }

    fn has(&self, column: &str) -> bool {
        (self.columns.iter()).any(|it| it.eq_ignore_ascii_case(column))
    }

    /// Replaces the table. `types` are the columns' affinities, as far as they go.
    pub fn create(&self, sandbox: &Sandbox, types: &[&str]) -> Result<(), QueryError> {
        let typed =
            self.columns.iter().enumerate().map(|(place, name)| {
                format!("{} {}", quoted(name), types.get(place).unwrap_or(&""))
            });
        let trial = self.trial_column.map(|name| format!("{name} INTEGER"));
        let typed = trial.into_iter().chain(typed);
        let (name, mut columns) = (quoted(&self.name), Vec::from_iter(typed).join(", "));
        if columns.is_empty() {
            columns += Table::VALUE;
        }
        let sql = format!("DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})");
        Ok(sandbox.connection.execute_batch(&sql)?)
    }
}

/// Adds to `used` those of `available` that the statement needs, until SQLite accepts it.
pub(super) fn resolve(
    sandbox: &Sandbox,
    (author, sql): (Author, &str),
    available: &[Schema],
    used: &mut Vec<Schema>,
) -> Result<(), QueryError> {
    if let Some(call) = clock_call(sql) {
        return Err(QueryError::Unrepeatable(call.to_owned()));
    }
    let last_part = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    for _ in 0..MAX_GUESSES {
        let Err(error) = sandbox.with_statement(author, sql, |_| Ok(())) else {
            return Ok(());
        };
        let changed = match &error {
            QueryError::NoTable(name) => {
                let is_it = |it: &&Schema| it.name.eq_ignore_ascii_case(&last_part(name));
                let found = available.iter().find(is_it);
                let found = found.filter(|_| !used.iter().any(|it| is_it(&it)));
                found.and_then(|schema| {
                    let mut schema = schema.clone();
                    for extra in [NODE, TS, SAMPLE] {
                        if schema.snapshot().is_some() && mentions(sql, extra) && !schema.has(extra)
                        {
                            schema.columns.push(extra.to_owned());
                        }
                    }
                    used.push(schema);
                    used.last_mut()
                })
            }
            QueryError::NoColumn(name) => {
                let name = last_part(name);
                let mut open = used.iter_mut().find(|it| it.is_open && !it.has(&name));
                if let Some(schema) = &mut open {
                    schema.columns.push(name);
                }
                open
            }
            _ => None,
        };
        changed.ok_or(error)?.create(sandbox, &[])?;
    }
    Err(QueryError::RanAway("columns"))
}

/// What to do about a statement that [`resolve`] refused.
pub(super) fn hint(error: &QueryError, available: &[Schema], used: &[Schema]) -> String {
    let choice =
        |typed: &str, known: Vec<&str>, otherwise: &str| match nearest(typed, known.clone()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("there are `{}`{otherwise}", known.join("`, `")),
        };
    match error {
        QueryError::NoTable(name) => {
            let is_plain = |it: &&Schema| it.snapshot().is_none_or(|of| of == it.name);
            let names = available.iter().filter(is_plain).map(|it| it.name.as_str());
            choice(name, names.collect(), "; `system.observe` adds more")
        }
        QueryError::NoColumn(name) if !used.is_empty() => {
            let names = used.iter().flat_map(Schema::column_names);
            choice(name, names.collect(), "; text goes in single quotes")
        }
        _ => "write one statement in SQLite's dialect of SQL".to_owned(),
    }
}
