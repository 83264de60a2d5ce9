//! How the commands that end with a judged run print it and exit.

use std::path::Path;

use refute_coordinator::campaign::CampaignError;
use refute_report::summary::{Origin, RunBrief};
use refute_verdict::{RunResult, RunVerdict, SoakVerdict};

use crate::exit::{Exit, Failure};
use crate::output::Output;
use crate::summary::{self, Brief};

/// For a run on this machine, into `dir`.
pub fn here(dir: &Path) -> Origin {
    Origin {
        dir: Some(dir.display().to_string()),
        ..Origin::default()
    }
}

/// Prints a run, and gives its exit code. `interrupted` is about this command, not the record.
pub fn conclude(output: &Output, result: &RunResult, origin: &Origin, interrupted: bool) -> Exit {
    let exit = match (&result.soak, result.verdict) {
        _ if result.refute_failed() => Exit::RefuteFailed,
        _ if interrupted && result.aborted.is_none() => Exit::Interrupted,
        (Some(soak), _) if soak.verdict == SoakVerdict::Accepted => Exit::Pass,
        (Some(soak), _) if soak.classes.blame_the_product() => Exit::Violation,
        (None, RunVerdict::Done) => Exit::Pass,
        (None, RunVerdict::Fail) => Exit::Violation,
        _ => Exit::Inconclusive,
    };
    if output.summary {
        return summary::print(output, exit, |trimmer| {
            Brief::Run(Box::new(RunBrief::of(result, origin, trimmer)))
        });
    }
    let dir = origin.dir.as_deref();
    output.result(result, || {
        refute_report::terminal_in(result, output.screen(), dir)
    });
    exit
}

/// The same for a run that this command has just carried out.
pub fn conclude_live(
    output: &Output,
    result: &RunResult,
    origin: &Origin,
    interrupted: bool,
) -> Exit {
    let exit = conclude(output, result, origin, interrupted);
    if let Some(dir) = origin.dir.as_ref().filter(|_| !output.summary) {
        output.note(format_args!("The reports are in {dir}"));
    }
    exit
}

impl From<CampaignError> for Failure {
    fn from(error: CampaignError) -> Failure {
        let exit = match error.is_bad_input() {
            true => Exit::BadInput,
            false => Exit::RefuteFailed,
        };
        Failure::new(exit, error.code(), error.to_string()).hint(error.hint())
    }
}
