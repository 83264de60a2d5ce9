//! The plan as a document for a reviewer.

mod markdown;

use indexmap::IndexSet;
use serde_json::Value;

use crate::ranges::spanning;
use crate::{Expect, Fault, GroupSpec, Plan, Scenario, System};
use markdown::Markdown;

const NO_FAULT: &str = "no fault";

impl Plan {
    /// The test-plan document, in Markdown, without the checkers that version 2 implies.
    pub fn to_markdown(&self) -> String {
        self.to_markdown_with(|_| true)
    }

    /// The test-plan document, in Markdown. `checks_data` says which checkers are checkers of data.
    #[doc(hidden)]
    pub fn to_markdown_with(&self, checks_data: impl Fn(&str) -> bool) -> String {
        let mut page = Markdown::default();
        page.heading(
            1,
            &self
                .name
                .as_ref()
                .map_or("Test plan".to_owned(), |name| format!("Test plan: {name}")),
        );
        page.prose("Architecture", &self.architecture);
        self.write_scope(&mut page);
        self.write_claims(&mut page, "Claims", false);
        self.write_claims(&mut page, "Missing claims", true);
        page.heading(2, "Model of the system");
        write_system(&mut page, &self.system);
        self.write_tests_and_hypotheses(&mut page);
        self.write_matrix(&mut page);
        page.prose("Techniques", &self.techniques);
        self.write_needs(&mut page);
        page.heading(2, "Scenarios");
        if self.scenarios.is_empty() {
            page.paragraph("None.");
        }
        for scenario in &self.scenarios {
            let implied = self.implied_checker(scenario, &checks_data);
            write_scenario(&mut page, scenario, implied);
        }
        page.prose("Adequacy", &self.adequacy);
        page.prose("Residual uncertainty", &self.residual_uncertainty);
        page.heading(2, "Confidence");
        page.paragraph(
            &self
                .confidence
                .as_ref()
                .map_or("Not stated.".to_owned(), |confidence| {
                    format!(
                        "Level: {}. {}",
                        confidence.level,
                        or_nothing(&confidence.statement)
                    )
                }),
        );
        self.write_not_covered(&mut page);
        page.prose("Gaps", &self.gaps);
        page.prose("Open questions", &self.open_questions);
        page.0.trim_end().to_owned()
    }

    fn write_scope(&self, page: &mut Markdown) {
        page.heading(2, "Scope");
        match &self.scope {
            None => page.paragraph("The whole project."),
            Some(scope) => page.points(&labelled([
                ("Change", or_nothing(&scope.change)),
                ("Base", or_nothing(&scope.base)),
                ("Paths", scope.paths.join(", ")),
            ])),
        }
    }

    fn write_claims(&self, page: &mut Markdown, title: &str, missing: bool) {
        page.heading(2, title);
        let rows = self
            .claims
            .iter()
            .filter(|claim| claim.missing == missing)
            .map(|claim| {
                vec![
                    claim.id.clone(),
                    claim.category.to_string(),
                    claim.statement.clone(),
                    or_nothing(&claim.source),
                    claim.surfaces.join(", "),
                ]
            });
        page.table(&["Claim", "Category", "Statement", "Source", "Arms"], rows);
    }

    fn write_tests_and_hypotheses(&self, page: &mut Markdown) {
        page.heading(2, "Existing tests");
        let tests = self.existing_tests.iter().map(|test| {
            vec![
                or_nothing(&test.path),
                or_nothing(&test.command),
                test.covers.join(", "),
            ]
        });
        page.table(&["Path", "Command", "Covers"], tests);
        page.heading(2, "Hypotheses");
        let hypotheses = self.hypotheses.iter().map(|hypothesis| {
            let attacks = names(self.attacks_on(hypothesis));
            let attacks = if attacks.is_empty() {
                "no scenario".to_owned()
            } else {
                attacks
            };
            vec![
                hypothesis.id.clone(),
                hypothesis.claim.clone(),
                hypothesis.statement.clone(),
                attacks,
            ]
        });
        page.table(
            &["Hypothesis", "Claim", "Statement", "Attacked by"],
            hypotheses,
        );
    }

    fn write_matrix(&self, page: &mut Markdown) {
        let types = |scenario: &Scenario| {
            if scenario.faults.is_empty() {
                vec![NO_FAULT]
            } else {
                scenario.fault_types()
            }
        };
        let faults: IndexSet<&str> = self.scenarios.iter().flat_map(types).collect();
        let rows = self
            .claims
            .iter()
            .flat_map(|claim| self.arms_of(claim))
            .map(|arm| {
                let under = |fault: &&str| {
                    names(
                        arm.scenarios
                            .iter()
                            .copied()
                            .filter(|scenario| types(scenario).contains(fault)),
                    )
                };
                let state = match (arm.scenarios.is_empty(), arm.excused) {
                    (false, _) => "tested",
                    (true, true) => "not covered",
                    (true, false) => "no scenario",
                };
                [arm.name(), state.to_owned()]
                    .into_iter()
                    .chain(faults.iter().map(under))
                    .collect()
            });
        page.heading(2, "Coverage matrix");
        page.table(
            &["Claim", "Coverage"]
                .into_iter()
                .chain(faults.iter().copied())
                .collect::<Vec<_>>(),
            rows,
        );
    }

    fn write_needs(&self, page: &mut Markdown) {
        fn listed(all: impl Iterator<Item = impl ToString>) -> String {
            Vec::from_iter(all.map(|one| one.to_string()).collect::<IndexSet<_>>()).join(", ")
        }
        let systems: Vec<_> = self
            .scenarios
            .iter()
            .map(|scenario| self.system_of(scenario).settled())
            .collect();
        let drivers = self
            .scenarios
            .iter()
            .filter_map(|scenario| Some(&scenario.workload.as_ref()?.driver));
        page.heading(2, "Environment needs");
        page.points(&labelled([
            (
                "Runs on",
                listed(systems.iter().map(|system| system.runs_on)),
            ),
            (
                "Faults that the machines must support",
                listed(self.scenarios.iter().flat_map(Scenario::fault_types)),
            ),
            ("Drivers", listed(drivers)),
            (
                "Files beside the plan",
                listed(systems.iter().flat_map(|system| &system.files)),
            ),
            (
                "Environment variables",
                listed(systems.iter().flat_map(|system| &system.env)),
            ),
            ("Variables", keys(&self.vars)),
            ("Matrix", keys(&self.matrix)),
        ]));
    }

    fn write_not_covered(&self, page: &mut Markdown) {
        let owned = self.not_covered.iter().map(|exempt| {
            vec![
                exempt.claim.clone(),
                or_nothing(&exempt.surface),
                exempt.reason.clone(),
            ]
        });
        let arms = self.claims.iter().flat_map(|claim| self.arms_of(claim));
        let overlooked = arms
            .filter(|arm| arm.scenarios.is_empty() && !arm.excused)
            .map(|arm| {
                vec![
                    arm.claim.id.clone(),
                    arm.surface.unwrap_or_default().to_owned(),
                    "No reason is given.".to_owned(),
                ]
            });
        page.heading(2, "Not covered");
        page.table(&["Claim", "Arm", "Reason"], owned.chain(overlooked));
    }
}

fn write_system(page: &mut Markdown, system: &System) {
    let row = |group: &GroupSpec| {
        let nodes = match &group.select {
            Some(selector) => format!("those with {}", keys(selector)),
            None => group.nodes.join(", "),
        };
        vec![
            group.name.clone().unwrap_or("all".to_owned()),
            nodes,
            keys(&group.start),
            keys(&group.ready),
        ]
    };
    let groups = system.clone().settled().groups;
    page.table(
        &["Group", "Nodes", "Started by", "Ready when"],
        groups
            .iter()
            .filter(|group| **group != GroupSpec::default())
            .map(row),
    );
    if let Some(snapshots) = &system.observe {
        let row = |(name, how): (&String, _)| vec![name.clone(), keys(how)];
        page.table(&["Snapshot", "Taken by"], snapshots.iter().map(row));
    }
}

fn write_scenario(page: &mut Markdown, scenario: &Scenario, implied: Option<&str>) {
    let faults = scenario.faults.iter().map(|fault| {
        let times = |fault: &Fault| {
            let (at, length) = scenario.timing(fault);
            let every = fault.every.map(|every| format!(", every {every}"));
            fault.describe_timing(at, length) + &every.unwrap_or_default()
        };
        let times = spanning(&times(fault), &times(&fault.at_high_ends()));
        let requires = fault
            .requires
            .map(|evidence| format!(", with a {evidence}"))
            .unwrap_or_default();
        format!("{} {times}{requires}", fault.describe())
    });
    let checkers = scenario
        .checker_options()
        .into_iter()
        .map(|(name, options)| match options.is_empty() {
            true => name,
            false => format!("{name} ({})", keys(&options)),
        })
        .chain(implied.map(|name| format!("{name} (the model's default)")));
    let expected = match &scenario.expect {
        None => "pass".to_owned(),
        Some(Expect::Outcome(outcome)) => outcome.to_string(),
        Some(Expect::Anomaly { fail }) => format!("fail, with {fail}"),
    };
    page.heading(3, &scenario.name);
    page.points(&labelled([
        ("Falsifies", scenario.falsifies.clone()),
        ("Arm", or_nothing(&scenario.surface)),
        ("Hypotheses", scenario.hypotheses.join(", ")),
        ("Model", keys(&scenario.model)),
        ("Checkers", checkers.collect::<Vec<_>>().join(", ")),
        ("Tolerates", scenario.tolerates.join(", ")),
        ("Workload", keys(&scenario.workload)),
        ("Command", keys(&scenario.command)),
        (
            "Faults",
            if scenario.faults.is_empty() {
                "none".to_owned()
            } else {
                faults.collect::<Vec<_>>().join("; ")
            },
        ),
        ("Aborts if", keys(&scenario.abort_if)),
        ("Why they are combined", or_nothing(&scenario.combination)),
        ("System", keys(&scenario.system)),
        ("Variables", keys(&scenario.vars)),
        (
            "Trials",
            format!(
                "{} of {}",
                scenario.planned_seeds().len(),
                scenario.load_duration()
            ),
        ),
        ("Expected", expected),
        ("Only in the cells with", keys(&scenario.expect_in)),
    ]));
}

fn or_nothing(text: &Option<String>) -> String {
    text.clone().unwrap_or_default()
}

fn names<'a>(scenarios: impl Iterator<Item = &'a Scenario>) -> String {
    scenarios
        .map(|scenario| scenario.name.as_str())
        .collect::<Vec<_>>()
        .join(", ")
}

/// A point for each fact that there is.
fn labelled<const N: usize>(facts: [(&str, String); N]) -> Vec<String> {
    let present = facts.into_iter().filter(|(_, fact)| !fact.is_empty());
    present
        .map(|(label, fact)| format!("{label}: {fact}"))
        .collect()
}

/// A part of the plan on one line, much as it was written.
fn keys(part: &impl serde::Serialize) -> String {
    fn line(value: &Value, nested: bool) -> String {
        let parts: Vec<String> = match value {
            Value::Null => return String::new(),
            Value::String(text) => return text.clone(),
            Value::Array(items) => items.iter().map(|item| line(item, true)).collect(),
            Value::Object(entries) => entries
                .iter()
                .map(|(key, value)| format!("{key} {}", line(value, true)))
                .collect(),
            other => return other.to_string(),
        };
        if nested {
            format!("({})", parts.join(", "))
        } else {
            parts.join(", ")
        }
    }
    line(&serde_json::json!(part), false)
}
