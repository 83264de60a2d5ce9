//! A query with its tables, and the moments at which the snapshots that it reads were taken.

use std::collections::BTreeMap;

use refute_history::{Nanos, Snapshot, SnapshotError, SnapshotTime, Value};
use rustc_hash::FxHashSet;

use super::load::{load_fixed, load_snapshots};
use super::sandbox::{Author, QueryError, Sandbox};
use super::schema::{Schema, Source, resolve};
use crate::{Budget, Subject};

/// An invariant sees one trial, and no table of its shows that trial's number.
const ONLY_TRIAL: u64 = 0;

/// Why an invariant was not decided.
#[derive(Debug, thiserror::Error)]
pub(super) enum Undecided {
    #[error("its query: {0}")]
    Query(#[from] QueryError),
    #[error("its query: there is no column `{column}`; {known}")]
    NoColumn { column: String, known: String },
    #[error("the snapshot `{name}` of {node}, taken {when}, {error}")]
    Snapshot {
        name: String,
        node: String,
        when: &'static str,
        error: SnapshotError,
    },
    #[error("the snapshot `{0}` was not taken at the end")]
    NotTaken(String),
    #[error("only a run has the logs that it reads")]
    NoLogs,
    #[error("{0}")]
    LogGap(String),
    #[error("it returns rows, and the snapshots end before its `within` does")]
    CutShort,
    #[error(
        "it returns other rows at each look, and its snapshots are not taken at one instant; \
         give it `within`, or the system a `settle.until`"
    )]
    StillChanging,
    #[error(
        "it returned rows before the load too, and `ops` has only this trial's operations; \
         leave out what `{0}_before` holds"
    )]
    OlderData(String),
}

impl Undecided {
    pub fn unless_taken(snapshot: &Snapshot) -> Result<(), Undecided> {
        let failed = |error: &SnapshotError| Undecided::Snapshot {
            name: snapshot.name.clone(),
            node: snapshot.node.clone(),
            when: match snapshot.time {
                SnapshotTime::BeforeLoad => "before the load",
                SnapshotTime::DuringLoad(_) => "during the load",
                SnapshotTime::AtEnd(_) => "at the end",
            },
            error: error.clone(),
        };
        snapshot.table.as_ref().map(drop).map_err(failed)
    }
}

/// The snapshots that a query reads, as they were asked for at one time.
#[derive(Clone, Debug)]
pub(super) struct Moment<'a> {
    pub time: SnapshotTime,
    pub snapshots: Vec<&'a Snapshot>,
}

impl Moment<'_> {
    pub fn ts(&self) -> Nanos {
        let starts = self.snapshots.iter().map(|it| it.taken.from_ts);
        starts.min().unwrap_or_default()
    }

    pub fn require_whole(&self) -> Result<(), Undecided> {
        (self.snapshots.iter().copied()).try_for_each(Undecided::unless_taken)
    }

    pub fn is_whole(&self) -> bool {
        self.snapshots.iter().all(|it| it.table.is_ok())
    }

    /// Whether each snapshot still has every row that it had then.
    pub fn includes(&self, earlier: &Moment<'_>) -> bool {
        fn rows(snapshot: &Snapshot) -> impl Iterator<Item = &Vec<Value>> {
            snapshot.table.iter().flat_map(|table| &table.rows)
        }
        self.snapshots
            .iter()
            .zip(&earlier.snapshots)
            .all(|(now, then)| {
                let now = FxHashSet::from_iter(rows(now));
                rows(then).all(|row| now.contains(row))
            })
    }

    pub fn has_rows_of(&self, other: &Moment<'_>) -> bool {
        let theirs = other.snapshots.iter().map(|it| &it.table);
        self.snapshots.iter().map(|it| &it.table).eq(theirs)
    }
}

pub(super) struct Database<'a> {
    pub sandbox: Sandbox,
    /// Those that the query reads.
    pub tables: Vec<Schema>,
    subject: Subject<'a>,
}

impl<'a> Database<'a> {
    /// Loads all but the tables that change with the moment.
    pub fn open(
        subject: Subject<'a>,
        query: &str,
        plant: Option<&str>,
        budget: &Budget,
    ) -> Result<Database<'a>, Undecided> {
        let (sandbox, mut tables) = (Sandbox::open(budget)?, Vec::new());
        let available = Schema::of_snapshots(&subject.observations.snapshots);
        let statements = [(Author::Query, query)].into_iter();
        for statement in statements.chain(plant.map(|sql| (Author::Plant, sql))) {
            let resolved = resolve(&sandbox, statement, &available, &mut tables);
            resolved.map_err(|error| explain(error, &tables))?;
        }
        let sql = [query, plant.unwrap_or_default()].join("\n");
        for schema in &tables {
            load_fixed(&sandbox, (schema, ONLY_TRIAL), subject, &sql)?;
        }
        Ok(Database {
            sandbox,
            tables,
            subject,
        })
    }

    pub fn reads(&self, source: &Source) -> bool {
        self.tables.iter().any(|it| it.source == *source)
    }

    /// The tables that change with the moment, each with its snapshot's name.
    pub fn current(&self) -> impl Iterator<Item = (&Schema, &str)> {
        self.tables.iter().filter_map(|it| match &it.source {
            Source::Current(name) => Some((it, name.as_str())),
            _ => None,
        })
    }

    /// The moments of the snapshots whose names `is_read` takes, in order.
    pub fn moments_of(&self, is_read: impl Fn(&str) -> bool) -> Vec<Moment<'a>> {
        let mut by_time: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let all = self.subject.observations.snapshots.iter();
        for snapshot in all.filter(|it| is_read(&it.name)) {
            by_time.entry(snapshot.time).or_default().push(snapshot);
        }
        let moment = |(time, snapshots)| Moment { time, snapshots };
        by_time.into_iter().map(moment).collect()
    }

    pub fn moments(&self) -> Vec<Moment<'a>> {
        self.moments_of(|name| self.current().any(|(_, read)| read == name))
    }

    /// Makes the snapshots' tables those of that moment.
    pub fn go_to(&self, moment: &Moment<'_>) -> Result<(), Undecided> {
        for (schema, name) in self.current() {
            let own = moment.snapshots.iter().filter(|it| it.name == name);
            let own = Vec::from_iter(own.copied());
            if own.is_empty() {
                return Err(Undecided::NotTaken(name.to_owned()));
            }
            load_snapshots(&self.sandbox, schema, &[(ONLY_TRIAL, own)])?;
        }
        Ok(())
    }
}

fn explain(error: QueryError, tables: &[Schema]) -> Undecided {
    const SHOWN: usize = 20;
    let QueryError::NoColumn(column) = error else {
        return error.into();
    };
    let known = tables.iter().map(|table| {
        let columns = table.columns[..table.columns.len().min(SHOWN)].join("`, `");
        format!("`{}` has `{columns}`", table.name)
    });
    let known = Vec::from_iter(known).join(", and ");
    Undecided::NoColumn { column, known }
}
