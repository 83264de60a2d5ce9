//! Whether a matrix makes sense, and whether the plan does in each of its cells.

use std::collections::HashSet;

use super::{At, Linter};
use crate::diagnostics::{quoted, suggest};
use crate::{Diagnostics, Expect, Expected, Scenario, Vars, cell_text, limits, value_text};

impl Linter<'_> {
    /// Gives whether the matrix has cells that are worth linting.
    pub(super) fn matrix(&mut self) -> bool {
        let (plan, at) = (self.plan, self.root.key("matrix"));
        let declared = plan.vars.keys().map(String::as_str);
        for (name, values) in &plan.matrix {
            let (at, shown) = (at.key(name), quoted(name));
            if !plan.vars.contains_key(name) {
                let hint = match plan.vars.is_empty() {
                    true => "declare it under `vars` first".to_owned(),
                    false => format!("{}, or declare it", suggest(name, declared.clone())),
                };
                let message = format!("the matrix varies {shown}, which is not in `vars`");
                self.error(at.name(), message, hint.replace("?, or", "? Or"));
            } else if !self.is_read(name) && values.len() > 1 {
                let message = format!("no template reads {shown}, so its cells are all alike");
                self.warn(at.name(), message, format!("use `{{{{ vars.{name} }}}}`"));
            }
            if values.is_empty() {
                let message = format!("the matrix has no value for {shown}");
                self.error(at.name(), message, "list its values, or remove it");
            }
            let mut seen = HashSet::new();
            for (at, value) in at.each(values) {
                if !seen.insert(value_text(value)) {
                    let value = quoted(&value_text(value));
                    let message = format!("the matrix has {value} twice for {shown}");
                    self.error(at, message, "list each value once");
                }
            }
        }
        let cells = (plan.matrix.values()).fold(1, |cells, it| it.len().saturating_mul(cells));
        if cells > limits::CELLS {
            let message = format!(
                "the matrix has {cells} cells, and the most is {}",
                limits::CELLS
            );
            self.error(at.name(), message, "list fewer values, or split the plan");
        }
        for (at, scenario) in self.root.key("scenarios").each(&plan.scenarios) {
            self.pinned_variables(scenario, at);
            self.expected_cells(scenario, at.key("expect_in"));
        }
        (1..=limits::CELLS).contains(&cells)
    }

    /// The result would name a cell that the scenario did not run in.
    fn pinned_variables(&mut self, scenario: &Scenario, at: At) {
        let searched = scenario.explore.iter().flat_map(|it| it.vars.keys());
        let searched = searched.map(|name| (name, at.key("explore")));
        for (name, at) in scenario.vars.keys().map(|name| (name, at)).chain(searched) {
            if self.plan.matrix.contains_key(name) {
                let message = format!(
                    "the scenario sets {}, which the matrix varies",
                    quoted(name)
                );
                let hint = "remove it here, or take it out of `matrix`";
                self.error(at.key("vars").key(name).name(), message, hint);
            }
        }
    }

    fn expected_cells(&mut self, scenario: &Scenario, at: At) {
        let matrix = &self.plan.matrix;
        if scenario.expect_in.is_empty() {
            return;
        }
        if matrix.is_empty() {
            let message = "`expect_in` names cells, and the plan has no `matrix`";
            return self.error(at.name(), message, "add one, or remove `expect_in`");
        }
        if matches!(
            scenario.expect,
            None | Some(Expect::Outcome(Expected::Pass))
        ) {
            let message = "`expect_in` says where a failure is expected, and none is";
            self.error(at.name(), message, "add `expect: fail`");
        }
        for (at, pattern) in at.each(&scenario.expect_in) {
            if pattern.is_empty() {
                let message = "this item of `expect_in` matches every cell";
                self.error(at, message, "give it a name and a value of the matrix");
            }
            for (name, value) in pattern {
                let (at, names) = (at.key(name), matrix.keys().map(String::as_str));
                if self.known(at.name(), "name of the matrix", name, names) {
                    let listed = Vec::from_iter(matrix[name].iter().map(value_text));
                    let kind = format!("value of {} in the matrix:", quoted(name));
                    self.known(
                        at,
                        &kind,
                        &value_text(value),
                        listed.iter().map(AsRef::as_ref),
                    );
                }
            }
        }
    }

    /// Lints the scenarios in each cell. What is wrong in only some cells names the first of them.
    pub(super) fn scenarios_in_each_cell(&mut self) {
        let cells = self.plan.cells(self.overrides);
        let mut fresh = Diagnostics::default();
        fresh.text.clone_from(&self.diagnostics.text);
        let each = cells.iter().map(|cell| {
            let mut diagnostics = fresh.clone();
            let overrides = Vars::from_iter(self.overrides.clone().into_iter().chain(cell.clone()));
            let mut linter = Linter {
                overrides: &overrides,
                diagnostics: &mut diagnostics,
                ..*self
            };
            linter.scenarios();
            diagnostics.into_found()
        });
        let found = Vec::from_iter(each);
        for (index, own) in found.iter().enumerate() {
            let is_new = |it: &&_| !found[..index].iter().any(|other| other.contains(*it));
            for entry in own.iter().filter(is_new) {
                let (mut diagnostic, is_for_a_run) = entry.clone();
                let alike = found.iter().filter(|other| other.contains(entry)).count();
                if alike < cells.len() {
                    let cell = cell_text(&cells[index]);
                    diagnostic.message += &format!(", in the cell [{cell}]");
                    (diagnostic.message)
                        .extend((alike > 1).then(|| format!(" and {} more", alike - 1)));
                }
                self.diagnostics.adopt(diagnostic, is_for_a_run);
            }
        }
    }
}
