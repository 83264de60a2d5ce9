//! What a summary keeps of `refute shrink`.

use refute_coordinator::campaign::Shrunk;
use refute_report::summary::Trimmer;
use refute_verdict::{Size, shell};
use schemars::JsonSchema;
use serde::Serialize;

use super::Brief;

#[derive(Serialize, JsonSchema)]
pub struct ShrinkBrief {
    scenario: String,
    /// The kind of violation that was kept.
    violation: String,
    /// Null if the violation did not show again, so that nothing was written.
    plan: Option<String>,
    before: Size,
    after: Option<Size>,
    trials: usize,
    /// Every smaller step was tried.
    minimal: bool,
    interrupted: bool,
    /// How Refute itself failed, and what it left behind.
    failures: Vec<String>,
}

impl ShrinkBrief {
    pub fn of(shrunk: &Shrunk, trimmer: &mut Trimmer) -> Brief {
        let plan = shrunk.plan.as_ref().map(|it| it.display().to_string());
        match &plan {
            Some(plan) => {
                let secrets = shrunk.needs_set.iter();
                let secrets = secrets.map(|name| format!(", with `--set {name}=…`"));
                let secrets = trimmer.text(&secrets.collect::<String>());
                trimmer.suggest(
                    format!("Run the small plan before and after a fix{secrets}"),
                    format!("refute run {} --summary", shell::path(plan)),
                );
            }
            None => {
                let why =
                    "Make the violation likelier, with more seeds or a trigger, and run again";
                trimmer.suggest(why, None);
            }
        }
        Brief::Shrink(ShrinkBrief {
            scenario: refute_plan::label(&shrunk.scenario, &shrunk.cell),
            violation: trimmer.text(&shrunk.violation),
            plan,
            before: shrunk.before,
            after: shrunk.after,
            trials: shrunk.trials,
            minimal: shrunk.minimal,
            interrupted: shrunk.interrupted,
            failures: trimmer.texts("failures", &shrunk.failures),
        })
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let (violation, trials) = (&self.violation, self.trials);
        let mut lines = vec![match &self.plan {
            Some(plan) => format!("{plan} still shows {violation} (trials: {trials})"),
            None => {
                format!("Nothing was written: {violation} did not show again (trials: {trials})")
            }
        }];
        lines.extend(
            self.failures
                .iter()
                .map(|it| format!("Refute failed: {it}")),
        );
        lines.extend(self.interrupted.then(|| "It was interrupted.".to_owned()));
        let Some(after) = self.after else {
            return lines;
        };
        for (label, it) in [("before", self.before), ("after", after)] {
            lines.push(format!(
                "  {label}: faults {}, injections {}, nodes {}, clients {}, load {}",
                it.faults, it.injections, it.nodes, it.clients, it.duration
            ));
        }
        let cut_short = "The search was cut short, so a smaller plan may show it too.";
        lines.extend((!self.minimal).then(|| cut_short.to_owned()));
        lines
    }
}
