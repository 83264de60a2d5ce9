//! `refute check`: runs a checker on histories from anywhere.

mod choice;
pub mod input;
mod page;
mod view;
mod watch;

use std::path::{Path, PathBuf};
use std::time::Duration;

use refute_checker::{Budget, Check, Checker, Decision, Subject, Verification, examine};
use refute_history::formats::{History, ReadOptions};
use refute_history::text::harmless;
use refute_history::units::{Period, PeriodError};
use refute_plan::Bytes;
use serde::Serialize;

use crate::exit::{Exit, Failure};
use crate::output::Output;
use choice::Choice;
pub use choice::{models, workloads};
use page::Page;
use watch::{Limit, Watch};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  refute check history.edn --model register\n  refute check history.edn --workload broadcast\n  refute check history.jsonl --model list-append --isolation snapshot-isolation"
)]
pub struct Arguments {
    /// Histories in Refute's or Jepsen's formats, gzipped or not; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    choice: Choice,

    /// Values are Jepsen's `[key value]` tuples, and each key is checked alone
    #[arg(long)]
    independent: bool,

    /// Give up on a history after checking it for this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = seconds_or_period)]
    timeout: Duration,

    /// Give up on a history that needs more than this, such as 500MB [default: half of the machine's]
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<Bytes>,

    /// Also draw the histories and their witnesses, as one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

fn seconds_or_period(text: &str) -> Result<Duration, PeriodError> {
    let in_seconds = text.parse::<f64>().ok().map(|_| format!("{text}s"));
    let period: Period = in_seconds.as_deref().unwrap_or(text).parse()?;
    Ok(period.0)
}

/// The line that `--json` prints for a file.
#[derive(Serialize)]
struct Checked<'a> {
    file: &'a str,
    ops: usize,
    #[serde(flatten)]
    check: &'a Check,
    /// Records that are no client's operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    set_aside: Option<u64>,
}

struct Session<'a> {
    arguments: &'a Arguments,
    checker: Box<dyn Checker>,
    options: ReadOptions,
    max_memory_bytes: u64,
    watch: Watch,
}

impl Arguments {
    pub fn run(self, output: &Output) -> Result<Exit, Failure> {
        let max_memory_bytes = self
            .max_memory
            .map_or_else(watch::half_of_memory, |size| size.0);
        let session = Session {
            arguments: &self,
            checker: self.choice.build()?,
            options: ReadOptions {
                is_for_checking: true,
                ..input::options(Some(self.choice.model()?), self.independent)
            },
            max_memory_bytes,
            watch: Watch::start(max_memory_bytes),
        };
        let mut page = self.html.as_deref().map(Page::at).transpose()?;
        let (mut exit, mut history) = (Exit::Pass, History::default());
        for path in &self.files {
            let ended = session.file(path, &mut history, page.as_mut(), output);
            if let (Some(page), Err(failure)) = (&mut page, &ended) {
                page.add_refused(path, failure);
            }
            exit = exit.max(ended.unwrap_or_else(|failure| output.fail(&failure)));
        }
        // Freeing millions of values one by one would take longer than checking them did.
        std::mem::forget(history);
        if let Some(page) = page {
            page.write(&self.choice.in_words()?)?;
        }
        Ok(exit)
    }
}

impl Session<'_> {
    fn file(
        &self,
        path: &Path,
        history: &mut History,
        page: Option<&mut Page>,
        output: &Output,
    ) -> Result<Exit, Failure> {
        *history = History::default();
        let budget = Budget::new(usize::MAX, self.options.threads);
        let job = self.watch.begin(input::name(path), &budget);
        let (model, workload) = (
            self.arguments.choice.model()?,
            self.arguments.choice.workload,
        );
        let read = input::read_as(workload, path, &self.options, &budget);
        let read = read.map(|read| *history = read);
        if self.checker.measures_time(model) {
            history.use_clock();
        }
        let observations = history.observations();
        let subject = Subject {
            model,
            ops: &history.ops,
            observations: &observations,
        };
        let mut check = match read {
            Err(_) if budget.is_expired() => Check::unknown("the file was not read to its end"),
            Err(failure) => return Err(failure),
            Ok(()) if history.ops.is_empty() => Check::unknown("the history has no operations"),
            Ok(()) => {
                job.start_checking(history.ops.len(), self.arguments.timeout);
                let mut budget = budget.clone();
                let left = self.max_memory_bytes.saturating_sub(watch::memory_in_use());
                budget.max_memory_bytes = usize::try_from(left).unwrap_or(usize::MAX);
                examine(&*self.checker, subject, &budget).map_err(|malformed| {
                    let line = history.line_of(malformed.op_id).unwrap_or_default();
                    input::broken(path, line, &malformed.cause)
                })?
            }
        };
        if let Some(limit) = job.end().filter(|_| check.result == Decision::Unknown) {
            check.reason = Some(self.reason(limit, &check));
        }
        drop_rejected(&mut check, output);
        let checked = Checked {
            file: &path.to_string_lossy(),
            ops: history.ops.len(),
            check: &check,
            set_aside: Some(history.set_aside).filter(|&count| count > 0),
        };
        output.result(&checked, || view::text(path, history, subject, &check));
        if let Some(page) = page {
            page.add(path, subject, &check);
        }
        Ok(match check.result {
            Decision::Valid => Exit::Pass,
            Decision::Invalid => Exit::Violation,
            Decision::Unknown => Exit::Inconclusive,
        })
    }

    /// A checker knows only that its budget ran out, not which limit ended it.
    fn reason(&self, limit: Limit, check: &Check) -> String {
        let cause = match limit {
            Limit::Time => format!(
                "the time limit was reached (--timeout {})",
                Period(self.arguments.timeout)
            ),
            Limit::Memory => format!(
                "the memory limit was reached (--max-memory {})",
                Bytes(self.max_memory_bytes)
            ),
        };
        match (check.undecided.len(), check.decided.len()) {
            (0, _) | (1, 0) => cause,
            (undecided, decided) => format!(
                "{cause}, with {undecided} of {} keys undecided",
                undecided + decided
            ),
        }
    }
}

/// An anomaly that its verifier rejects is Refute's mistake, and no finding.
fn drop_rejected(check: &mut Check, output: &Output) {
    check.anomalies.retain(|anomaly| {
        let Verification::Rejected(why) = &anomaly.verification else {
            return true;
        };
        let warning = format!(
            "warning: a witness of {} was rejected, which is a bug in Refute: {why}",
            anomaly.kind
        );
        output.note(harmless(&warning));
        false
    });
    if check.result == Decision::Invalid && check.anomalies.is_empty() {
        *check =
            Check::unknown("the checker found an anomaly, but its verifier rejected the witness");
    }
}

#[cfg(test)]
mod tests {
    use refute_checker::Anomaly;

    use super::*;

    #[test]
    fn a_rejected_witness_is_never_reported_as_invalid() {
        let rejected = Anomaly {
            verification: Verification::Rejected("it has an order".to_owned()),
            ..Anomaly::new("stale-read", vec![1], String::new())
        };
        let unverified = Anomaly::new("stale-read", vec![2], String::new());
        let mut both = Check::of(vec![rejected.clone(), unverified.clone()]);
        drop_rejected(&mut both, &Output::new(true));
        assert_eq!(both, Check::of(vec![unverified]));
        let mut alone = Check::of(vec![rejected]);
        drop_rejected(&mut alone, &Output::new(true));
        assert_eq!(
            (alone.result, alone.anomalies.len()),
            (Decision::Unknown, 0)
        );
    }
}
