//! Tells lint about the checkers and drivers that this binary has.

use refute_checker::Invariant;
use refute_history::{CheckerName, Model, OptionError, Options};
use refute_plan::{Catalogue, CheckerFacts, DriverFacts, Linted, Observer, Vars};
use refute_workload::snapshots;

/// The checker that runs a team's own program, which names anomalies as it likes.
const OWN_CHECKER: CheckerName = CheckerName::Command;

pub fn checks_data(checker: &str) -> bool {
    refute_checker::find(checker).is_some_and(|entry| entry.checks_data)
}

pub fn lint(source: &[u8], overrides: &Vars) -> Linted {
    refute_plan::lint(source, &BuiltIn::new(), overrides)
}

pub struct BuiltIn {
    checkers: Vec<CheckerFacts>,
    drivers: Vec<DriverFacts>,
}

impl BuiltIn {
    pub fn new() -> BuiltIn {
        let checkers = refute_checker::CHECKERS.iter().map(|entry| CheckerFacts {
            name: entry.name,
            models: entry.models,
            categories: entry.categories,
            anomalies: if entry.name == OWN_CHECKER.name() {
                &[]
            } else {
                entry.anomalies
            },
            needs: entry.needs,
            is_threshold: entry.is_threshold,
        });
        let drivers = refute_workload::DRIVERS.iter().map(|entry| DriverFacts {
            name: entry.name,
            models: entry.models,
            finds_leader: entry.finds_leader,
            replays: entry.replays,
        });
        BuiltIn {
            checkers: checkers.collect(),
            drivers: drivers.collect(),
        }
    }
}

impl Catalogue for BuiltIn {
    fn checkers(&self) -> &[CheckerFacts] {
        &self.checkers
    }

    fn drivers(&self) -> &[DriverFacts] {
        &self.drivers
    }

    fn checks_data(&self, name: &str) -> bool {
        checks_data(name)
    }

    fn validate_checker(&self, name: &str, options: &Options) -> Result<(), OptionError> {
        refute_checker::find(name).map_or(Ok(()), |entry| (entry.build)(options).map(drop))
    }

    fn validate_tables(
        &self,
        name: &str,
        options: &Options,
        snapshots: &[String],
    ) -> Result<(), OptionError> {
        match CheckerName::named(name) {
            Some(CheckerName::Invariant) => Invariant::of(options)?.validate(Some(snapshots)),
            _ => Ok(()),
        }
    }

    fn validate_observer(&self, observer: &Observer) -> Result<(), OptionError> {
        match (
            &observer.http,
            &observer.sql,
            observer.options.keys().next(),
        ) {
            (Some(_), ..) => snapshots::validate_http(&observer.options),
            (_, Some(_), _) => snapshots::validate_sql(&observer.options),
            (.., Some(key)) => Err(OptionError::new(key, format!("unknown option `{key}`"))),
            _ => Ok(()),
        }
    }

    fn validate_driver(
        &self,
        name: &str,
        options: &Options,
        model: Model,
    ) -> Result<(), OptionError> {
        refute_workload::find(name).map_or(Ok(()), |entry| (entry.validate)(options, model))
    }

    fn validate_operations(
        &self,
        driver: &str,
        options: &Options,
        operations: &[(&str, Option<serde_json::Value>)],
    ) -> Result<Vec<String>, OptionError> {
        let entry = refute_workload::find(driver);
        entry.map_or(Ok(Vec::new()), |it| {
            (it.validate_operations)(options, operations)
        })
    }

    fn driver_templates(&self, name: &str, options: &Options) -> Vec<(String, String)> {
        refute_workload::find(name).map_or(Vec::new(), |entry| (entry.templates)(options))
    }
}
