//! `junit.xml`: a test case for each scenario in each cell. It is green only when the exit code is 0.

use refute_verdict::{RunResult, ScenarioResult, Standing, TrialResult};

use crate::document::Tone;
use crate::sections::{self, Witness};
use crate::words::escaped;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Passed,
    Failure,
    Error,
    Skipped,
}

struct Case {
    class: String,
    name: String,
    millis: u64,
    status: Status,
    verdict: String,
    message: String,
    details: Vec<String>,
}

pub fn junit(result: &RunResult) -> String {
    let heading = sections::heading(result);
    let each = result.scenarios.iter();
    let mut cases: Vec<Case> = each
        .map(|s| of_scenario(result, &heading.subject, s))
        .collect();
    let status = match heading.tone {
        _ if result.refute_failed() => Status::Error,
        Tone::Bad => Status::Failure,
        Tone::Good | Tone::Smoke if !result.interrupted => Status::Passed,
        _ => Status::Error,
    };
    // What no scenario shows: a claim with no scenario, residue, or a soak's own verdict.
    let is_shown = status == Status::Passed || cases.iter().any(|case| case.status == status);
    if result.soak.is_some() || result.refute_failed() || !is_shown {
        cases.push(Case {
            class: heading.subject.clone(),
            name: if result.soak.is_some() {
                "the soak"
            } else {
                "the run"
            }
            .to_owned(),
            millis: 0,
            status,
            verdict: heading.verdict,
            message: result.reason.clone(),
            details: heading.warnings,
        });
    }
    let with = |status| cases.iter().filter(|case| case.status == status).count();
    let totals = format!(
        r#"name="{}" tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3}""#,
        escaped(&heading.subject),
        cases.len(),
        with(Status::Failure),
        with(Status::Error),
        with(Status::Skipped),
        cases.iter().map(|case| case.millis as f64).sum::<f64>() / 1e3,
    );
    // JUnit's schema has a time with neither a fraction nor a zone.
    let began = result
        .started_at
        .split(['.', 'Z'])
        .next()
        .unwrap_or_default();
    let (began, id) = (escaped(began), escaped(&result.run_id));
    let cases: String = cases.iter().map(Case::xml).collect();
    let mut grid = String::from_iter(
        sections::plain_grid(result)
            .iter()
            .map(|it| escaped(it) + "\n"),
    );
    if !grid.is_empty() {
        grid = format!("    <system-out>{grid}</system-out>\n");
    }
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites {totals}>
  <testsuite {totals} timestamp="{began}">
    <properties><property name="run_id" value="{id}"/></properties>
{cases}{grid}  </testsuite>
</testsuites>
"#
    )
}

fn of_scenario(result: &RunResult, plan: &str, scenario: &ScenarioResult) -> Case {
    let mut details = Vec::new();
    for finding in sections::findings_of(result, scenario) {
        let witness = Witness::of(finding, &[]);
        let (id, severity, kind) = (&finding.id, finding.severity, &finding.kind);
        details.push(format!("{id} {severity}: {kind}: {}", witness.lead()));
        details.extend(finding.summary.iter().map(|summary| format!("  {summary}")));
        let ops = witness.operations();
        let rest = finding.output.iter().chain(&finding.refutation).cloned();
        let told = witness
            .edges()
            .chain(ops)
            .chain(witness.omission())
            .chain(rest);
        details.extend(told.map(|line| format!("  {line}")));
        details.push(format!("  $ {}", finding.reproduce));
    }
    details.extend(scenario.notes.iter().cloned());
    let phases = scenario
        .trials
        .iter()
        .flat_map(|trial: &TrialResult| &trial.phases);
    let blame = scenario.blame.map(|blame| format!(" (blame: {blame})"));
    let reason = sections::beyond_findings(result, scenario).unwrap_or_default();
    Case {
        class: format!("{plan}.{}", scenario.falsifies),
        name: scenario.label(),
        millis: phases.fold(0, |sum, phase| phase.took_ms.saturating_add(sum)),
        status: match scenario.counts_as {
            Standing::Pass => Status::Passed,
            Standing::Failure => Status::Failure,
            Standing::Inconclusive | Standing::Partial if result.soak.is_none() => Status::Error,
            _ => Status::Skipped,
        },
        verdict: scenario.verdict.map_or("not run", |v| v.name()).to_owned(),
        message: reason + &blame.unwrap_or_default(),
        details,
    }
}

impl Case {
    fn xml(&self) -> String {
        let [class, name, verdict, message] =
            [&self.class, &self.name, &self.verdict, &self.message].map(|text| escaped(text));
        let details: String = self
            .details
            .iter()
            .map(|line| escaped(line) + "\n")
            .collect();
        let told = format!(r#"type="{verdict}" message="{verdict}: {message}">{details}"#);
        let body = match self.status {
            Status::Passed => format!("<system-out>{verdict}\n{details}</system-out>"),
            Status::Failure => format!("<failure {told}</failure>"),
            Status::Error => format!("<error {told}</error>"),
            Status::Skipped => format!(r#"<skipped message="{verdict}: {message}"/>"#),
        };
        let time = self.millis as f64 / 1e3;
        format!(
            r#"    <testcase classname="{class}" name="{name}" time="{time:.3}">
      {body}
    </testcase>
"#
        )
    }
}
