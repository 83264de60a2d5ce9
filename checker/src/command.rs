//! A team's own checker. Whoever runs a trial runs the programs; this reads what they said.

use refute_history::{
    Category, CheckerName, CommandCheck, Model, Nanos, OptionError, Options, parse_options,
};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Command.name(),
    models: Model::ALL,
    categories: Category::ALL,
    catches: "whatever the team's program rejects by exiting with 1",
    blind_spots: "whatever that program misses; Refute cannot verify what it reports",
    anomalies: &["rejected"],
    needs: &[],
    is_threshold: false,
    checks_data: false,
    options_schema: || schemars::schema_for!(Command),
    build,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Command {
    /// A program that is given the history's path, and exits with 0 (valid), 1 (invalid) or 3 (unknown).
    run: String,
    /// A program that is given the same path, and prints the history with a violation planted.
    canary: String,
}

fn build(options: &Options) -> Result<Box<dyn Checker>, OptionError> {
    let command: Command = parse_options(options)?;
    for (key, program) in [("run", &command.run), ("canary", &command.canary)] {
        if program.trim().is_empty() {
            return Err(OptionError::new(key, format!("option `{key}` is empty")));
        }
    }
    Ok(Box::new(command))
}

impl Command {
    fn record<'a>(&self, subject: Subject<'a>) -> Option<&'a CommandCheck> {
        let mut records = subject.observations.command_checks.iter();
        records.find(|record| record.run == self.run)
    }
}

/// The ids on each line such as `witness: 3, 17` or `{"witness": [3, 17]}`, each once.
fn named_operations(output: &str) -> Vec<u64> {
    #[derive(Deserialize)]
    struct Named {
        witness: Vec<u64>,
    }
    let of_line = |line: &str| match line.trim().strip_prefix("witness:") {
        Some(ids) => (ids.split([',', ' ', '\t', '[', ']']))
            .filter_map(|id| id.parse().ok())
            .collect(),
        None => serde_json::from_str(line).map_or(Vec::new(), |named: Named| named.witness),
    };
    let mut ids: Vec<u64> = output.lines().flat_map(of_line).collect();
    let mut seen = FxHashSet::default();
    ids.retain(|id| seen.insert(*id));
    ids
}

impl Checker for Command {
    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        let run = &self.run;
        let Some(outcome) = self.record(subject).map(|record| &record.on_history) else {
            return Ok(Check::unknown(format!(
                "`{run}` was not run on this history; only a run does that"
            )));
        };
        let saying = |what: &str| match outcome.output.trim() {
            "" => format!("`{run}` {what}"),
            output => format!("`{run}` {what}: {output}"),
        };
        Ok(match outcome.exit_code {
            _ if outcome.timed_out => Check::unknown(saying("ran out of time")),
            Some(0) => Check::of(Vec::new()),
            Some(1) => {
                let mut witness = named_operations(&outcome.output);
                let known: FxHashSet<u64> = subject.ops.iter().map(|op| op.op_id).collect();
                let mut told = saying("rejected the history");
                if let Some(id) = witness.iter().find(|id| !known.contains(id)) {
                    told += &format!(" (the history has no operation {id})");
                }
                witness.retain(|id| known.contains(id));
                Check::of(vec![Anomaly::new("rejected", witness, told)])
            }
            Some(3) => Check::unknown(saying("could not decide")),
            Some(code) => Check::unknown(saying(&format!(
                "exited with {code}, which is none of 0, 1 and 3"
            ))),
            None => Check::unknown(saying("was killed")),
        })
    }

    /// Only the program knows what its witness shows, so only the record of its exit is compared.
    fn verify(&self, subject: Subject<'_>, _: &Anomaly, _: &Budget) -> Verification {
        match self
            .record(subject)
            .and_then(|record| record.on_history.exit_code)
        {
            Some(1) => Verification::Unverified,
            _ => Verification::Rejected("the program did not exit with 1".to_owned()),
        }
    }

    fn plant(&self, subject: Subject<'_>, _: Nanos) -> Option<Canary> {
        let mut observations = subject.observations.clone();
        let mut records = observations.command_checks.iter_mut();
        let record = records.find(|record| record.run == self.run)?;
        record.on_history = record.on_canary.take()?;
        Some(Canary {
            description: format!("checked the history that `{}` printed", self.canary),
            ops: Vec::new(),
            observations: Some(observations),
        })
    }
}
