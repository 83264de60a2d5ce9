//! What one path on the command line asks for: which file to read, and by which rules.

use std::path::{Path, PathBuf};

use refute_checker::level_of_elle;
use refute_history::Workload;
use refute_history::text::harmless;

use super::choice::Choice;
use super::store::{Description, Store};
use super::{Arguments, input};
use crate::exit::Failure;

pub struct Target<'a> {
    /// As the user wrote it.
    pub given: &'a Path,
    pub file: PathBuf,
    pub choice: Choice,
    pub independent: bool,
}

impl<'a> Target<'a> {
    pub fn of(given: &'a Path, arguments: &Arguments) -> Result<Target<'a>, Failure> {
        let mut target = Target {
            given,
            file: given.to_owned(),
            choice: arguments.choice.clone(),
            independent: arguments.independent,
        };
        if input::is_folder(given) {
            let store = Store::find(given)?;
            target.complete(Description::of(&store))?;
            target.file = store.history_of(target.choice.workload);
        }
        Ok(target)
    }

    pub fn is_store(&self) -> bool {
        self.file != self.given
    }

    pub fn in_words(&self) -> Result<String, Failure> {
        let keys = if self.independent {
            ", independent keys"
        } else {
            ""
        };
        Ok(harmless(&(self.choice.in_words()? + keys)))
    }

    /// Takes from the store what the flags leave open.
    fn complete(&mut self, store: Description) -> Result<(), Failure> {
        let (choice, name) = (&mut self.choice, input::name(self.given));
        if choice.model().is_err() {
            (choice.workload, choice.model) = (store.workload, store.model);
        }
        let model = choice.model().map_err(|failure| Failure {
            message: match &store.name {
                Some(workload) => format!(
                    "{name} is a run of `{}`, a workload that Refute has no rules for",
                    harmless(workload)
                ),
                None => format!("{name} does not say which workload it is a run of"),
            },
            ..failure
        })?;
        let is_as_stored = store.model() == Some(model);
        self.independent |= store.is_independent && (is_as_stored || store.model().is_none());
        if !is_as_stored {
            return Ok(());
        }
        self.independent |= store.workload == Some(Workload::LinKv);
        // The store's options are those of its own checker.
        if choice
            .checker
            .as_deref()
            .is_some_and(|name| name != model.default_checker())
        {
            return Ok(());
        }
        let is_given = |key: &str| {
            let mut given = choice.options.iter().filter_map(|it| it.split_once('='));
            given.any(|(name, _)| name == key)
        };
        if let Some(models) = &store.consistency_models
            && choice.isolation.is_none()
            && !is_given("level")
        {
            choice.isolation = Some(level_for(&name, models)?.to_owned());
        }
        if choice.initial.is_none() && !is_given("initial") {
            choice.initial = store.initial;
        }
        let open = store.options.into_iter().filter(|(key, _)| !is_given(key));
        let open = Vec::from_iter(open.map(|(key, value)| format!("{key}={value}")));
        choice.options.extend(open);
        Ok(())
    }
}

fn level_for(store: &str, models: &[String]) -> Result<&'static str, Failure> {
    level_of_elle(&Vec::from_iter(models.iter().map(String::as_str))).ok_or_else(|| {
        let models = harmless(&models.join(", "));
        let message = format!("{store} was tested for {models}, which is no one level of Refute's");
        Failure::bad_input("usage", message).hint("choose one with `--isolation LEVEL`")
    })
}
