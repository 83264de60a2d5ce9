//! Finds what would stop a plan from running, or from meaning what it seems to say.

mod abort;
mod anomalies;
mod argument;
mod catalogue;
mod checkers;
mod explore;
mod faults;
mod matrix;
mod observe;
mod operations;
mod place;
mod scenario;
mod stage;
mod system;
mod triggers;
mod workload;

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::diagnostics::{Span, quoted, suggest};
use crate::{Diagnostics, Plan, Severity, TemplateError, Vars, reading};
pub use catalogue::{Catalogue, CheckerFacts, DriverFacts};
pub(crate) use place::At;
pub(crate) use system::{ports, stays_inside};

#[derive(Clone, Debug)]
pub struct Linted {
    /// Present only if there is no error.
    pub plan: Option<Plan>,
    pub diagnostics: Diagnostics,
}

/// Reads and checks a plan. `overrides` are the variables of `--set`.
pub fn lint(source: &[u8], catalogue: &dyn Catalogue, overrides: &Vars) -> Linted {
    let mut diagnostics = Diagnostics::default();
    let Some((plan, root)) = reading::read(source, &mut diagnostics) else {
        return Linted {
            plan: None,
            diagnostics,
        };
    };
    let root = At::root(&root);
    let mut linter = Linter {
        plan: &plan,
        root,
        catalogue,
        overrides,
        diagnostics: &mut diagnostics,
    };
    linter.overridden_variables();
    linter.argument();
    match linter.matrix() && !plan.matrix.is_empty() {
        true => linter.scenarios_in_each_cell(),
        false => linter.scenarios(),
    }
    Linted {
        plan: (!diagnostics.has_errors()).then_some(plan),
        diagnostics,
    }
}

impl Plan {
    /// Whether `lint` accepts a plan that Refute has made itself.
    #[doc(hidden)]
    pub fn passes(&self, lint: fn(&[u8], &Vars) -> Linted, overrides: &Vars) -> bool {
        lint(self.to_yaml().as_bytes(), overrides).plan.is_some()
    }
}

struct Linter<'a> {
    plan: &'a Plan,
    root: At<'a>,
    catalogue: &'a dyn Catalogue,
    overrides: &'a Vars,
    diagnostics: &'a mut Diagnostics,
}

/// The variables that a template has beyond the plan's own.
type Extra = Map<String, Value>;

impl Linter<'_> {
    fn error(&mut self, at: impl Into<Span>, message: impl Into<String>, hint: impl Into<String>) {
        self.diagnostics.error(at, message, hint);
    }

    fn warn(&mut self, at: impl Into<Span>, message: impl Into<String>, hint: impl Into<String>) {
        self.diagnostics
            .add(Severity::Warning, at.into(), message.into(), hint.into());
    }

    /// Whether `name` is one of the `known` things of its kind. It is an error if not.
    fn known<'k>(
        &mut self,
        at: impl Into<Span>,
        kind: &str,
        name: &str,
        known: impl IntoIterator<Item = &'k str> + Clone,
    ) -> bool {
        let found = known.clone().into_iter().any(|known| known == name);
        if !found && !self.diagnostics.is_full() {
            self.error(
                at,
                format!("unknown {kind} {}", quoted(name)),
                suggest(name, known),
            );
        }
        found
    }

    fn distinct<'n>(&mut self, kind: &str, names: impl IntoIterator<Item = (At<'n>, &'n str)>) {
        let mut seen = HashSet::new();
        for (at, name) in names {
            if name.trim().is_empty() {
                self.error(at, format!("this {kind} is empty"), "write one");
            } else if !seen.insert(name) {
                self.error(
                    at,
                    format!("the {kind} {} is used twice", quoted(name)),
                    "give each its own",
                );
            }
        }
    }

    fn within(&mut self, at: At, what: &str, count: usize, most: usize) {
        if !(1..=most).contains(&count) {
            self.error(
                at,
                format!("{count} is out of range for {what}"),
                format!("there may be from 1 to {most}"),
            );
        }
    }

    /// Reports a template that failed, at the faulty text if that can be found.
    fn rendered(&mut self, at: At, rendered: Result<String, TemplateError>) -> Option<String> {
        let report = |error: TemplateError| {
            let exact = error
                .excerpt
                .and_then(|excerpt| at.find(&excerpt, &self.diagnostics.text));
            self.error(exact.unwrap_or(at.into()), error.message, error.hint);
        };
        rendered.map_err(report).ok()
    }

    /// Whether some template names the variable.
    fn is_read(&self, name: &str) -> bool {
        let text = &self.diagnostics.text;
        let reads = ["vars.", "vars['", "vars[\""].map(|start| format!("{start}{name}"));
        reads.iter().any(|read| {
            let ends_there = |(at, _)| {
                !text[at + read.len()..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
            };
            text.match_indices(read.as_str()).any(ends_there)
        })
    }

    /// A misspelt `--set` would test the base build and call it the fix.
    fn overridden_variables(&mut self) {
        let plan = self.plan;
        let of_scenarios = plan
            .scenarios
            .iter()
            .flat_map(|scenario| scenario.vars.keys());
        let declared = plan.vars.keys().chain(of_scenarios).map(String::as_str);
        for name in self.overrides.keys() {
            if !self.is_read(name) {
                self.known(
                    self.root.key("vars").name(),
                    "`--set` variable",
                    name,
                    declared.clone(),
                );
            }
        }
    }
}
