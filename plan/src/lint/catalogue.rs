//! What lint must be told about checkers and drivers, which this crate does not know.

use refute_history::{Category, Model, Need, OptionError, Options};

use crate::Observer;

pub trait Catalogue {
    fn checkers(&self) -> &[CheckerFacts];

    fn drivers(&self) -> &[DriverFacts];

    /// Whether a scenario that names this checker does without its model's default one.
    fn checks_data(&self, name: &str) -> bool {
        Model::BUILT_IN
            .iter()
            .any(|model| model.default_checker() == name)
    }

    fn validate_checker(&self, name: &str, options: &Options) -> Result<(), OptionError>;

    /// Whether the tables that a checker's options name exist, given the names of the snapshots.
    fn validate_tables(
        &self,
        _name: &str,
        _options: &Options,
        _snapshots: &[String],
    ) -> Result<(), OptionError> {
        Ok(())
    }

    fn validate_observer(&self, _observer: &Observer) -> Result<(), OptionError> {
        Ok(())
    }

    fn validate_driver(
        &self,
        name: &str,
        options: &Options,
        model: Model,
    ) -> Result<(), OptionError>;

    /// Whether the driver's options serve exactly these operations of one's own, each given with an
    /// example of its input where the plan shows its form. Names those that look like reads.
    #[doc(hidden)]
    fn validate_operations(
        &self,
        _driver: &str,
        _options: &Options,
        _operations: &[(&str, Option<serde_json::Value>)],
    ) -> Result<Vec<String>, OptionError> {
        Ok(Vec::new())
    }

    /// The driver's options that are templates, each with its key.
    fn driver_templates(&self, name: &str, options: &Options) -> Vec<(String, String)>;
}

#[derive(Clone, Debug)]
pub struct CheckerFacts {
    pub name: &'static str,
    pub models: &'static [Model],
    pub categories: &'static [Category],
    /// Empty for a checker that may report any.
    pub anomalies: &'static [&'static str],
    pub needs: &'static [Need],
    pub is_threshold: bool,
}

#[derive(Clone, Debug)]
pub struct DriverFacts {
    pub name: &'static str,
    pub models: &'static [Model],
    pub finds_leader: bool,
    /// Whether it passes idempotency keys on to the system.
    pub replays: bool,
}
