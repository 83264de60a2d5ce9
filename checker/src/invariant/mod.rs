//! A team's claim as an SQL query that must return no rows.

mod canary;
mod database;
mod judge;
mod load;
mod query;
mod sandbox;
mod schema;
mod witness;
mod words;

use refute_history::units::Period;
use refute_history::{
    Category, CheckerName, Model, Nanos, OptionError, Options, Value, parse_options,
};
use schemars::JsonSchema;
use serde::Deserialize;

use self::database::{Database, Undecided};
use self::judge::Judge;
pub use self::query::{Answer, AnswerLimit, BadQuery, RunQuery};
use self::sandbox::{Author, QueryError, Sandbox};
use self::schema::{Schema, Source, resolve};
use self::witness::Detail;
use crate::{
    Anomaly, Budget, Canary, CanaryResult, Check, Checker, Entry, Malformed, Subject, Verification,
};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Invariant.name(),
    models: Model::ALL,
    categories: Category::ALL,
    catches: "any row that its query returns from the history, the faults, the logs and the \
        snapshots; the anomaly has the invariant's name",
    blind_spots: "whatever the query does not ask, and states between two snapshots",
    anomalies: &[],
    needs: &[],
    is_threshold: false,
    checks_data: false,
    options_schema: || schemars::schema_for!(Invariant),
    build: |options| Ok(Box::new(Invariant::of(options)?)),
};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invariant {
    /// What is wrong if the query returns a row. It is the anomaly's name.
    name: String,
    /// A query, in SQLite's dialect, that must return no rows.
    never: String,
    /// It need only come to hold this soon after the nodes have settled.
    within: Option<Period>,
    /// Where `within` is promised.
    source: Option<String>,
    /// An INSERT, UPDATE or DELETE after which the query must return a row, in place of the usual canary.
    plant: Option<String>,
    /// Whether it must also hold in each sample of a snapshot that has `every`.
    #[serde(default = "yes")]
    during_load: bool,
}

fn yes() -> bool {
    true
}

impl Invariant {
    pub fn of(options: &Options) -> Result<Invariant, OptionError> {
        let invariant: Invariant = parse_options(options)?;
        if invariant.name.trim().is_empty() {
            let error = OptionError::new("name", "option `name` is empty");
            return Err(error.hint("say what is wrong if it fires, such as `charged-twice`"));
        }
        if invariant.within.is_some_and(|within| within.0.is_zero()) {
            let error = OptionError::new("within", "option `within` is zero");
            return Err(error.hint("leave it out, for an invariant that must hold at once"));
        }
        if invariant.within.is_some() && invariant.source.iter().all(|it| it.trim().is_empty()) {
            let error = OptionError::new("source", "`within` needs a `source`");
            return Err(error.hint("name the SLO or the document that promises this time"));
        }
        invariant.validate(None)?;
        Ok(invariant)
    }

    /// Whether SQLite accepts its statements, given the snapshots' names if those are known.
    pub fn validate(&self, snapshots: Option<&[String]>) -> Result<(), OptionError> {
        let open = |name: &String| (name.clone(), Vec::new());
        let available = Schema::all(snapshots.unwrap_or_default().iter().map(open).collect());
        let plant = self
            .plant
            .as_deref()
            .map(|sql| ("plant", Author::Plant, sql));
        for (key, author, sql) in [("never", Author::Query, &*self.never)]
            .into_iter()
            .chain(plant)
        {
            let mut used = Vec::new();
            let resolved = Sandbox::open(&Budget::default())
                .and_then(|sandbox| resolve(&sandbox, (author, sql), &available, &mut used));
            match resolved {
                Err(QueryError::NoTable(_)) if snapshots.is_none() => continue,
                // Only the snapshots can tell which of them has the column.
                Err(QueryError::Ambiguous(_)) if used.iter().any(|it| it.is_open) => {}
                Err(error) => return Err(refusal(key, &error, &available, &used)),
                Ok(()) => {}
            }
            let is_observed = used
                .iter()
                .any(|it| matches!(it.source, Source::Current(_)));
            if author == Author::Query && self.within.is_some() && !is_observed {
                let message =
                    "`within` has the system observed again, and the query reads no snapshot";
                return Err(
                    OptionError::new("within", message).hint("remove `within` and `source`")
                );
            }
        }
        Ok(())
    }

    pub fn within(&self) -> Option<Period> {
        self.within
    }

    pub fn may_read_logs(&self) -> bool {
        words::mentions(&self.never, "logs")
    }

    /// Whether it does not hold yet, and has time left. An error is for its check to report.
    pub fn is_awaited(&self, subject: Subject<'_>, budget: &Budget) -> bool {
        let awaited = || Judge::new(self, subject, None, budget)?.is_awaited();
        self.within.is_some() && awaited().unwrap_or(false)
    }

    /// Whether a system that has not settled might yet mend it.
    pub fn may_be_late(anomaly: &Anomaly) -> bool {
        Detail::deserialize(&anomaly.detail).is_ok_and(|detail| detail.may_be_late)
    }

    /// Whether it shows only that the system was too slow.
    pub fn is_slowness(anomaly: &Anomaly) -> bool {
        Detail::deserialize(&anomaly.detail).is_ok_and(|detail| detail.was_shrinking)
    }

    /// The cells of the first rows that it returned, other than the ids of operations.
    pub fn values_in(anomaly: &Anomaly) -> Vec<Value> {
        Detail::deserialize(&anomaly.detail).map_or_else(|_| Vec::new(), Detail::values)
    }

    fn returns_again(
        &self,
        subject: Subject<'_>,
        detail: &Detail,
        budget: &Budget,
    ) -> Result<bool, Undecided> {
        let database = Database::open(subject, &self.never, None, budget)?;
        if let Some(moment) = (database.moments().iter()).find(|it| Some(it.time) == detail.time) {
            database.go_to(moment)?;
        }
        let is_the_first = |row| format!("{row:x}") == detail.first_row;
        Ok(database.sandbox.any_row(&self.never, is_the_first)?)
    }
}

fn refusal(key: &str, error: &QueryError, available: &[Schema], used: &[Schema]) -> OptionError {
    let hint = schema::hint(error, available, used);
    OptionError::new(key, format!("option `{key}`: {error}")).hint(hint)
}

impl Checker for Invariant {
    fn measures_time(&self, _: Model) -> bool {
        let columns = ["invoke_ts", "complete_ts"];
        columns
            .iter()
            .any(|name| words::mentions(&self.never, name))
    }

    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        let checked = Judge::new(self, subject, None, budget).and_then(|judge| {
            let anomaly = (judge.decide()?).map(|it| witness::anomaly(self, subject, &it));
            let check = Check::of(Vec::from_iter(anomaly));
            Ok(match judge.samples_checked() {
                0 => check,
                samples => check.measuring("samples", samples as f64),
            })
        });
        Ok(checked.unwrap_or_else(|why| Check::unknown(format!("`{}`: {why}", self.name))))
    }

    /// The query is the claim itself, so it can only be asked again, of a new copy of the records.
    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, budget: &Budget) -> Verification {
        let Ok(detail) = Detail::deserialize(&anomaly.detail) else {
            return Verification::Rejected("the anomaly does not give its rows".to_owned());
        };
        match self.returns_again(subject, &detail, budget) {
            Ok(true) => Verification::Verified,
            Ok(false) => {
                Verification::Rejected("the query does not return that row again".to_owned())
            }
            Err(_) => Verification::Unverified,
        }
    }

    fn plant(&self, _: Subject<'_>, _: Nanos) -> Option<Canary> {
        None
    }

    fn search_canary(&self, subject: Subject<'_>, budget: &Budget) -> Option<CanaryResult> {
        let plant = self.plant.as_deref();
        let searched = Judge::new(self, subject, plant, budget).and_then(|judge| {
            let deciding = judge.deciding_moment().map(|(moment, _)| moment);
            let moment = deciding.or(judge.last_moment());
            moment.map_or(Ok(()), |moment| judge.database.go_to(moment))?;
            Ok(canary::search(&judge, &self.never, plant))
        });
        let (caught, told) = match searched {
            Ok(result) => (result.caught, result.description),
            Err(why) => (false, why.to_string()),
        };
        let description = format!("`{}`: {told}", self.name);
        Some(CanaryResult {
            caught,
            description,
        })
    }
}
