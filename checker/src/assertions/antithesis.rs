//! The assertions that the Antithesis SDKs write to `ANTITHESIS_SDK_LOCAL_OUTPUT`.

use std::collections::BTreeMap;

use refute_history::{Category, CheckerName, Model, Nanos, Snapshot, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Anomaly, Budget, Canary, CanaryResult, Check, Checker, Entry, Malformed, Subject, Verification,
    oracle,
};

const FAILED: &str = "assertion-failed";
const COLUMN: &str = "antithesis_assert";
const MAX_ANOMALIES: usize = 10;
const QUOTED_CHARACTERS: usize = 300;

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Antithesis.name(),
    models: Model::ALL,
    categories: Category::ALL,
    catches: "an `always` of the Antithesis SDKs that was false, and an `unreachable` that was reached",
    blind_spots: "whatever the system does not assert, and assertions that it neither reaches nor catalogues",
    anomalies: &[FAILED],
    needs: &[],
    is_threshold: false,
    checks_data: false,
    options_schema: || schemars::schema_for!(Antithesis),
    build: oracle::build::<Antithesis>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Antithesis {
    /// The snapshot that holds the SDK's output, for nodes that Refute does not start.
    from: Option<String>,
    /// The messages of the assertions that this scenario need not reach.
    #[serde(default)]
    not_reached: Vec<String>,
}

/// One line of an SDK's. With `hit` false, it only declares the assertion.
#[derive(Clone, Deserialize)]
struct Assertion {
    #[serde(skip)]
    node: String,
    assert_type: Kind,
    message: String,
    hit: bool,
    must_hit: bool,
    condition: bool,
    #[serde(default)]
    location: serde_json::Value,
    #[serde(default)]
    details: serde_json::Value,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Always,
    Sometimes,
    Reachability,
}

#[derive(Debug, thiserror::Error)]
enum Unread {
    #[error("the SDK's output on {0} {1}")]
    Snapshot(String, refute_history::SnapshotError),
    #[error("an assertion on {0} is malformed: {1}")]
    Assertion(String, serde_json::Error),
}

impl Assertion {
    fn can_fail(&self) -> bool {
        self.assert_type == Kind::Always || self.assert_type == Kind::Reachability && !self.must_hit
    }

    fn failed(&self) -> bool {
        self.hit && self.can_fail() && (self.assert_type == Kind::Reachability || !self.condition)
    }

    fn anomaly(&self) -> Anomaly {
        let Assertion {
            node,
            message,
            location,
            details,
            ..
        } = self;
        let mut told = match self.assert_type {
            Kind::Always => format!("on {node}, the assertion `{message}` was false"),
            _ => format!("{node} reached `{message}`, which it asserts to be unreachable"),
        };
        if let Some(file) = location["file"].as_str().filter(|it| !it.is_empty()) {
            told += &format!(" ({file}:{})", location["begin_line"]);
        }
        if details.as_object().is_some_and(|it| !it.is_empty()) {
            told += ": ";
            told.extend(details.to_string().chars().take(QUOTED_CHARACTERS));
        }
        Anomaly {
            detail: serde_json::json!({"node": node, "message": message}),
            ..Anomaly::new(FAILED, Vec::new(), told)
        }
    }
}

fn judge(all: &[Assertion]) -> Check {
    let mut failed = Vec::from_iter(all.iter().filter(|it| it.failed()));
    failed.sort_by_key(|it| &it.message);
    failed.dedup_by_key(|it| &it.message);
    Check::of(
        failed
            .iter()
            .take(MAX_ANOMALIES)
            .map(|it| it.anomaly())
            .collect(),
    )
}

impl Antithesis {
    fn snapshots<'a>(&self, subject: Subject<'a>) -> impl Iterator<Item = &'a Snapshot> + Clone {
        let name = self.from.as_deref().unwrap_or(Snapshot::ASSERTIONS);
        (subject.observations.snapshots.iter()).filter(move |it| it.name == name)
    }

    /// All that could be read at any time, since a restart may empty the file; and the first gap.
    fn read(&self, subject: Subject<'_>) -> (Vec<Assertion>, Option<Unread>) {
        let (mut all, mut gap) = (Vec::new(), None);
        let last = self.snapshots(subject).map(|it| it.time).max();
        for Snapshot {
            node, table, time, ..
        } in self.snapshots(subject)
        {
            let table = match table {
                Ok(table) => table,
                Err(error) => {
                    let counts = Some(*time) == last;
                    gap = gap.or(counts.then(|| Unread::Snapshot(node.clone(), error.clone())));
                    continue;
                }
            };
            let place = table.columns.iter().position(|it| it == COLUMN);
            let cells = table.rows.iter().filter_map(|row| row.get(place?));
            for cell in cells.filter(|it| !it.is_null()) {
                match serde_json::to_value(cell).and_then(serde_json::from_value) {
                    Ok(read) => all.push(Assertion {
                        node: node.clone(),
                        ..read
                    }),
                    Err(error) => gap = gap.or(Some(Unread::Assertion(node.clone(), error))),
                }
            }
        }
        (all, gap)
    }
}

impl Checker for Antithesis {
    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        let (all, gap) = self.read(subject);
        let mut check = judge(&all);
        match gap {
            Some(gap) if check.anomalies.is_empty() => return Ok(Check::unknown(gap.to_string())),
            None if all.is_empty() => {
                let reason = "no node wrote an assertion to ANTITHESIS_SDK_LOCAL_OUTPUT; build it with the SDK enabled";
                return Ok(Check::unknown(reason));
            }
            _ => {}
        }
        let mut reached = BTreeMap::new();
        for it in all
            .iter()
            .filter(|it| it.must_hit && !self.not_reached.contains(&it.message))
        {
            let held = it.hit && (it.condition || it.assert_type != Kind::Sometimes);
            *reached.entry(it.message.clone()).or_default() |= held;
        }
        check.reached = reached;
        Ok(check)
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        let own = self
            .snapshots(subject)
            .filter(|it| anomaly.detail["node"] == *it.node);
        let rows = own.flat_map(|it| &it.table).flat_map(|table| &table.rows);
        let mut lines = rows.flatten().map(|cell: &Value| serde_json::json!(cell));
        let is_failure = |line: serde_json::Value| {
            let is_false = line["assert_type"] == "always" && line["condition"] == false;
            let is_forbidden = line["assert_type"] == "reachability" && line["must_hit"] == false;
            line["message"] == anomaly.detail["message"]
                && line["hit"] == true
                && (is_false || is_forbidden)
        };
        match lines.any(is_failure) {
            true => Verification::Verified,
            false => Verification::Rejected("that node wrote no such line".to_owned()),
        }
    }

    fn plant(&self, _: Subject<'_>, _: Nanos) -> Option<Canary> {
        None
    }

    fn search_canary(&self, subject: Subject<'_>, _: &Budget) -> Option<CanaryResult> {
        let (mut all, _) = self.read(subject);
        let could_have =
            |it: &&mut Assertion| it.can_fail() && (it.hit || it.assert_type != Kind::Always);
        let description = match all.iter_mut().find(could_have) {
            Some(it) => {
                (it.hit, it.condition) = (true, false);
                format!("made `{}` fail on {}", it.message, it.node)
            }
            None => "no `always` was reached, and no `unreachable` is catalogued".to_owned(),
        };
        let caught = !judge(&all).anomalies.is_empty();
        Some(CanaryResult {
            caught,
            description,
        })
    }
}
