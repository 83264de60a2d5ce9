//! `refute diff`: compares two runs, each judged again from its records.

use std::path::PathBuf;

use refute_coordinator::campaign;
use refute_history::text::harmless;
use refute_verdict::{Change, Comparison, Finding, Verdict, compare};

use crate::exit::{Exit, Failure};
use crate::output::Output;
use crate::summary::{self, DiffBrief};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  refute diff before after")]
pub struct Arguments {
    /// The earlier run's directory
    before: PathBuf,
    /// The later run's directory
    after: PathBuf,
}

impl Arguments {
    pub fn run(self, output: &Output) -> Result<Exit, Failure> {
        let before = campaign::judge_again(&self.before)?;
        let after = campaign::judge_again(&self.after)?;
        let comparison = compare(&before, &after);
        let exits = comparison.scenarios.iter().map(|each| match each.change {
            Change::Regressed => Exit::Violation,
            Change::Weakened => Exit::Inconclusive,
            _ => Exit::Pass,
        });
        let exit = exits.max().unwrap_or(Exit::Pass);
        if output.summary {
            let after = (&after, &*self.after.to_string_lossy());
            return Ok(summary::print(output, exit, |it| {
                DiffBrief::of(&comparison, after, it)
            }));
        }
        output.result(&comparison, || in_words(&comparison));
        Ok(exit)
    }
}

fn in_words(comparison: &Comparison) -> String {
    let verdict = |verdict: Option<Verdict>| verdict.map_or("not run", Verdict::name);
    let scenarios = comparison.scenarios.iter().map(|scenario| {
        let (before, after) = (verdict(scenario.before), verdict(scenario.after));
        match before == after {
            true => format!("{:13} {}: {after}", scenario.change, scenario.label()),
            false => format!(
                "{:13} {}: {before} → {after}",
                scenario.change,
                scenario.label()
            ),
        }
    });
    let finding = |what: &str, found: &Finding| {
        format!(
            "{what:13} {} in {}: {}",
            found.kind,
            found.label(),
            found.symptom
        )
    };
    let new = comparison
        .new_findings
        .iter()
        .map(|found| finding("new finding", found));
    let gone = comparison
        .gone_findings
        .iter()
        .map(|found| finding("finding gone", found));
    let differences = comparison.differences.iter();
    let differences = differences.map(|difference| format!("{:13} {difference}", "differs"));
    let overall = format!(
        "{} → {}",
        comparison.before.verdict, comparison.after.verdict
    );
    let lines = scenarios
        .chain(new)
        .chain(gone)
        .chain(differences)
        .chain((comparison.doubts.iter()).map(|doubt| format!("{:13} {doubt}", "may be luck")))
        .chain([overall]);
    // Names and values cannot move the cursor, or start a line of their own.
    let lines: Vec<String> = lines.map(|line| harmless(&line)).collect();
    lines.join("\n")
}
