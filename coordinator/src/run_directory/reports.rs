//! Writes `result.json` and the views of it.

use std::path::Path;
use std::sync::PoisonError;

use refute_report::Digest;
use refute_verdict::{RESULT_FORMAT, RunResult};

use super::files::{self, Durability};
use super::{RESULT, RunDirectory};
use crate::error::CampaignError;

pub(super) const NAMES: &[&str] = &["report.md", "report.html", "junit.xml", "run-log.md"];

impl RunDirectory {
    /// `result.json` comes last, so that whoever waits for it finds the reports as current.
    pub fn publish(&self, result: &RunResult) -> Result<(), CampaignError> {
        self.write_view("report.md", &refute_report::markdown(result))?;
        self.write_view("run-log.md", &refute_report::run_log(result))?;
        self.write_view("junit.xml", &refute_report::junit(result))?;
        self.write_view("report.html", &self.page(result))?;
        files::write_json(&self.root.join(RESULT), result)
    }

    pub fn holds_a_result(root: &Path) -> bool {
        root.join(RESULT).exists()
    }

    /// The result as it was last published, even by a run that goes on.
    pub fn published(root: &Path) -> Result<RunResult, CampaignError> {
        files::read_json(&root.join(RESULT), RESULT_FORMAT)
    }

    /// Forgets the digests of rounds that a soak has dropped, so that memory does not grow.
    fn page(&self, result: &RunResult) -> String {
        let mut digests = self.digests.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = std::mem::take(&mut *digests);
        for trial in result.trials() {
            let digest = earlier.remove(&trial.id).or_else(|| {
                // The trial's own result says so if its history cannot be read.
                let ops = self.history(trial.history.as_ref()?).unwrap_or_default();
                Some(Digest::of_trial(trial, &ops))
            });
            digests.extend(digest.map(|digest| (trial.id.clone(), digest)));
        }
        refute_report::html(result, &digests)
    }

    fn write_view(&self, name: &str, text: &str) -> Result<(), CampaignError> {
        files::write(&self.root.join(name), text.as_bytes(), Durability::Cached)
    }
}
