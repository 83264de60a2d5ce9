//! A plan's `matrix`: its cells, and each scenario in each of them.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::Value;

use crate::{Plan, Scenario, Vars, limits};

/// The values that each of some variables takes in turn.
pub type Matrix = IndexMap<String, Vec<Value>>;

/// One value for each of a matrix's names. It is empty where there is no matrix.
pub type Cell = Vars;

/// A variable's value as `--set` spells it. Values that are spelt alike count as one in a matrix.
pub fn value_text(value: &Value) -> Cow<'_, str> {
    value
        .as_str()
        .map_or_else(|| value.to_string().into(), Cow::from)
}

/// `version=3.5, fsync=true`.
pub fn cell_text(cell: &Cell) -> String {
    let each = cell
        .iter()
        .map(|(name, value)| format!("{name}={}", value_text(value)));
    Vec::from_iter(each).join(", ")
}

/// What a scenario is called in one cell: `reads [version=3.5]`, or without a matrix `reads`.
pub fn label(scenario: &str, cell: &Cell) -> String {
    match cell.is_empty() {
        true => scenario.to_owned(),
        false => format!("{scenario} [{}]", cell_text(cell)),
    }
}

impl Plan {
    /// The last name changes fastest. A name that `overrides` has takes only that value. A plan
    /// without a matrix has one cell, which is empty.
    pub(crate) fn cells(&self, overrides: &Vars) -> Vec<Cell> {
        let mut cells = vec![Cell::new()];
        for (name, listed) in &self.matrix {
            let values = overrides
                .get(name)
                .map_or(&listed[..], std::slice::from_ref);
            let longer = cells.iter().flat_map(|cell| {
                values.iter().map(|value| {
                    let mut cell = cell.clone();
                    cell.insert(name.clone(), value.clone());
                    cell
                })
            });
            // Lint refuses more.
            cells = longer.take(limits::CELLS).collect();
        }
        cells
    }

    /// The plan as it runs: with no matrix, but with each scenario once for each cell.
    ///
    /// Doing this to the result changes nothing.
    #[doc(hidden)]
    pub fn in_cells(&self, overrides: &Vars) -> Cow<'_, Plan> {
        if self.matrix.is_empty() {
            return Cow::Borrowed(self);
        }
        let cells = self.cells(overrides);
        let each = (self.scenarios.iter())
            .flat_map(|scenario| cells.iter().map(|cell| scenario.in_cell(cell, overrides)));
        Cow::Owned(Plan {
            matrix: Matrix::new(),
            scenarios: each.collect(),
            ..self.clone()
        })
    }

    /// The value in the matrix that is spelt like this one.
    #[doc(hidden)]
    pub fn listed_value(&self, name: &str, value: &Value) -> Option<&Value> {
        let of_cells = self.scenarios.iter().filter_map(|it| it.cell.get(name));
        let mut listed = self.matrix.get(name).into_iter().flatten().chain(of_cells);
        listed.find(|listed| value_text(listed) == value_text(value))
    }
}

impl Scenario {
    fn in_cell(&self, cell: &Cell, overrides: &Vars) -> Scenario {
        let mut scenario = self.clone();
        let has = |(name, value): (&String, &Value)| {
            cell.get(name).map(value_text) == Some(value_text(value))
        };
        let patterns = std::mem::take(&mut scenario.expect_in);
        if !patterns.is_empty() && !patterns.iter().any(|pattern| pattern.iter().all(has)) {
            scenario.expect = None;
        }
        // A value of `--set` may be a secret's stand-in, and each trial gets the real one anyway.
        let own = cell.clone().into_iter();
        (scenario.vars).extend(own.filter(|(name, _)| !overrides.contains_key(name)));
        scenario.cell = cell.clone();
        scenario
    }

    /// Its name, with its cell if it has one.
    #[doc(hidden)]
    pub fn label(&self) -> String {
        label(&self.name, &self.cell)
    }

    #[doc(hidden)]
    pub fn is(&self, name: &str, cell: &Cell) -> bool {
        self.name == name && self.cell == *cell
    }
}
