//! A request's plan as it runs, with each scenario once for each cell of its matrix.

use std::borrow::Cow;

use refute_plan::{Cell, Plan};
use refute_verdict::{RunRecord, shell};

use super::{CampaignError, RunRequest, secrets};

impl RunRequest {
    /// The cells are stored and shown, so they have `--set` as it is recorded, without secrets.
    #[doc(hidden)]
    #[must_use]
    pub fn in_cells(mut self) -> RunRequest {
        let mut record = RunRecord {
            overrides: self.overrides.clone(),
            ..RunRecord::default()
        };
        secrets::conceal_for(&self, &mut record);
        if let Cow::Owned(plan) = self.plan.in_cells(&record.overrides) {
            self.plan = plan;
        }
        self
    }

    /// The same, for a `command` that tests one system.
    pub(crate) fn in_one_cell(self, command: &str) -> Result<RunRequest, CampaignError> {
        let request = self.in_cells();
        require_one_cell(&request.plan, command)?;
        Ok(request)
    }
}

/// Refuses to test one cell of `plan` in the name of all. The plan must be in its cells.
pub fn require_one_cell(plan: &Plan, command: &str) -> Result<(), CampaignError> {
    let Some(first) = plan.scenarios.first() else {
        return Ok(());
    };
    let cells = plan.scenarios.iter().filter(|it| it.name == first.name);
    let mut varying: Cell = first.cell.clone();
    varying.retain(|name, value| cells.clone().any(|it| it.cell.get(name) != Some(value)));
    if varying.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "`{command}` tests one cell of a matrix, and this one has {}",
        cells.count()
    );
    let hint = format!("choose one, as with{}", shell::sets(&varying, &[]));
    Err(CampaignError::unfit("several-cells", cause, &hint))
}
