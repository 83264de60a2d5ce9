//! What a summary keeps of `refute points`.

use refute_report::summary::Trimmer;
use schemars::JsonSchema;
use serde::Serialize;

use super::Brief;

/// Replicas do alike, so a few names say which nodes are meant.
const MAX_NODES: usize = 5;

#[derive(Serialize, JsonSchema)]
pub struct PointsBrief {
    scenario: String,
    /// What cut the trial short or was left behind, so that the list may be incomplete.
    problems: Vec<String>,
    /// Each once, however many nodes it came on. Calls between services come first.
    points: Vec<PointBrief>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct PointBrief {
    /// `when: …` to paste into a fault, or `fault: …` for a whole one.
    pub yaml: String,
    pub nodes: Vec<String>,
    /// On all those nodes together.
    pub count: u64,
}

impl PointsBrief {
    pub fn of(
        scenario: &str,
        problems: &[String],
        of_each_node: &[PointBrief],
        trimmer: &mut Trimmer,
    ) -> Brief {
        let mut points: Vec<PointBrief> = Vec::new();
        for point in of_each_node {
            match points.iter_mut().find(|known| known.yaml == point.yaml) {
                Some(known) => {
                    known.nodes.extend(point.nodes.iter().cloned());
                    known.count += point.count;
                }
                None => points.push(point.clone()),
            }
        }
        trimmer.suggest("Paste a `when` into a fault. No verdict was reached", None);
        Brief::Points(PointsBrief {
            scenario: scenario.to_owned(),
            problems: trimmer.texts("problems", problems),
            points: trimmer.list("points", points, |trimmer, point| PointBrief {
                yaml: trimmer.text(&point.yaml),
                nodes: trimmer.at_most(MAX_NODES, "nodes", point.nodes, |_, node| node),
                count: point.count,
            }),
        })
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("What the nodes did in {}:", self.scenario)];
        let problems = self.problems.iter();
        lines.extend(problems.map(|problem| format!("The trial was not complete: {problem}")));
        lines.extend((self.points.is_empty()).then(|| "  nothing was seen".to_owned()));
        let points = self.points.iter();
        lines.extend(
            points.map(|it| format!("  {}  # {}× on {}", it.yaml, it.count, it.nodes.join(", "))),
        );
        lines
    }
}
