//! Writes `result.json` and the views of it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::PoisonError;

use refute_report::{Digest, Excerpt, Excerpts, Inquiry};
use refute_verdict::{RESULT_FORMAT, RunResult};

use super::files::{self, Durability};
use super::{RESULT, RunDirectory};
use crate::error::CampaignError;

pub(super) const NAMES: &[&str] = &["report.md", "report.html", "junit.xml", "run-log.md"];

/// By the `identity` of each inquiry, since a finding's id changes as others are found.
pub(super) type KnownExcerpts = HashMap<String, Excerpt>;

impl RunDirectory {
    /// `result.json` comes last, so that whoever waits for it finds the reports as current.
    pub fn publish(&self, result: &RunResult) -> Result<(), CampaignError> {
        let excerpts = self.excerpts(result);
        let markdown = refute_report::markdown_with_logs(result, &excerpts);
        self.write_view("report.md", &markdown)?;
        self.write_view("run-log.md", &refute_report::run_log(result))?;
        self.write_view("junit.xml", &refute_report::junit(result))?;
        self.write_view("report.html", &self.page(result, &excerpts))?;
        files::write_json(&self.root.join(RESULT), result)
    }

    pub fn holds_a_result(root: &Path) -> bool {
        root.join(RESULT).exists()
    }

    /// The result as it was last published, even by a run that goes on.
    pub fn published(root: &Path) -> Result<RunResult, CampaignError> {
        files::read_json(&root.join(RESULT), RESULT_FORMAT)
    }

    fn excerpts(&self, result: &RunResult) -> Excerpts {
        let mut known = self.excerpts.lock().unwrap_or_else(PoisonError::into_inner);
        let mut earlier = std::mem::take(&mut *known);
        let each = result.findings.iter().filter_map(|finding| {
            let inquiry = Inquiry::of_finding(result, finding)?;
            let excerpt = (earlier.remove(&inquiry.identity()))
                .unwrap_or_else(|| inquiry.excerpt(&|logs| self.whole_logs(logs)));
            known.insert(inquiry.identity(), excerpt.clone());
            Some((finding.id.clone(), excerpt))
        });
        each.collect()
    }

    /// Forgets the digests of rounds that a soak has dropped, so that memory does not grow.
    fn page(&self, result: &RunResult, excerpts: &Excerpts) -> String {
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
        refute_report::html_with_logs(result, &digests, excerpts)
    }

    fn write_view(&self, name: &str, text: &str) -> Result<(), CampaignError> {
        files::write(&self.root.join(name), text.as_bytes(), Durability::Cached)
    }
}
