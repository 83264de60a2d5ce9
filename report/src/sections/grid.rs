//! A matrix's verdicts as a grid: one name's values across, and the scenarios and the rest down.

use refute_history::text::harmless;
use refute_plan::value_text;
use refute_verdict::{RunResult, ScenarioResult, Standing};

use super::verdicts::{finding_links, scenario_tone, verdict};
use crate::document::{Block, Line, Span, Tone};

/// More columns of verdicts would not fit a terminal.
const MAX_ACROSS: usize = 4;

pub(crate) struct Grid<'a> {
    head: Vec<String>,
    rows: Vec<Row<'a>>,
}

struct Row<'a> {
    /// The scenario's name, and the value of each name that goes down.
    keys: Vec<String>,
    cells: Vec<&'a ScenarioResult>,
}

fn value_of(scenario: &ScenarioResult, name: &str) -> String {
    let text = scenario.cell.get(name).map(value_text).unwrap_or_default();
    if text.is_empty() {
        "\"\"".to_owned()
    } else {
        text.into_owned()
    }
}

impl<'a> Grid<'a> {
    /// Gives nothing without a matrix.
    pub fn of(result: &'a RunResult) -> Option<Grid<'a>> {
        let first = result.scenarios.first().filter(|it| !it.cell.is_empty())?;
        let values = |name: &str| {
            let mut values = Vec::new();
            for value in result.scenarios.iter().map(|it| value_of(it, name)) {
                values.extend((!values.contains(&value)).then_some(value));
            }
            values
        };
        let across =
            (first.cell.keys()).rfind(|name| (2..=MAX_ACROSS).contains(&values(name).len()));
        let down = Vec::from_iter(first.cell.keys().filter(|name| Some(*name) != across));
        let mut rows: Vec<Row<'a>> = Vec::new();
        // Each scenario has every cell, in the matrix's order, so each row fills from the left.
        for scenario in &result.scenarios {
            let mut keys = vec![scenario.name.clone()];
            keys.extend(down.iter().map(|name| value_of(scenario, name)));
            match rows.iter_mut().rfind(|row| row.keys == keys) {
                Some(row) => row.cells.push(scenario),
                None => rows.push(Row {
                    keys,
                    cells: vec![scenario],
                }),
            }
        }
        let mut head = vec!["Scenario".to_owned()];
        head.extend(down.into_iter().cloned());
        match across {
            Some(name) => head.extend(values(name).iter().map(|value| format!("{name}={value}"))),
            None => head.push("Verdict".to_owned()),
        }
        Some(Grid { head, rows })
    }

    /// In columns of plain text. `paint` gets each verdict.
    pub fn lines(&self, paint: impl Fn(Tone, &str) -> String) -> Vec<String> {
        let plain = |texts: &[String]| Vec::from_iter(texts.iter().map(|it| (None, harmless(it))));
        let mut table = vec![plain(&self.head)];
        table.extend(self.rows.iter().map(|row| {
            let verdicts = row
                .cells
                .iter()
                .map(|it| (Some(scenario_tone(it)), in_words(it)));
            Vec::from_iter(plain(&row.keys).into_iter().chain(verdicts))
        }));
        let width = |column: usize| {
            let texts = table.iter().filter_map(|row| row.get(column));
            texts
                .map(|(_, text)| text.chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths = Vec::from_iter((0..self.head.len()).map(width));
        let lines = table.iter().map(|row| {
            let each = row.iter().zip(&widths).map(|((tone, text), width)| {
                let gap = " ".repeat(width + 2 - text.chars().count());
                tone.map_or_else(|| text.clone(), |tone| paint(tone, text)) + &gap
            });
            String::from_iter(each).trim_end().to_owned()
        });
        lines.collect()
    }
}

/// The lines of the result's grid, without colour. There are none without a matrix.
pub(crate) fn plain_grid(result: &RunResult) -> Vec<String> {
    Grid::of(result).map_or_else(Vec::new, |grid| grid.lines(|_, text| text.to_owned()))
}

fn in_words(scenario: &ScenarioResult) -> String {
    match (scenario.verdict, scenario.counts_as) {
        (None, Standing::LeftOut) => "left out".to_owned(),
        (None, _) => "not run".to_owned(),
        (Some(verdict), _) if scenario_tone(scenario) == Tone::Expected => {
            format!("{verdict} (expected)")
        }
        (Some(verdict), counts) if verdict.standing() != counts => {
            format!("{verdict} (counts as {counts})")
        }
        (Some(verdict), _) => verdict.to_string(),
    }
}

pub(super) fn section(result: &RunResult) -> Vec<Block> {
    let Some(Grid { head, rows }) = Grid::of(result) else {
        return Vec::new();
    };
    let rows = rows.into_iter().map(|Row { keys, cells }| {
        let keys = keys
            .into_iter()
            .enumerate()
            .map(|(column, key)| match column {
                0 => Line::from(key),
                _ => Span::Code(key).into(),
            });
        let verdicts = cells.into_iter().map(|scenario| {
            let mut line = verdict(scenario);
            line.0.splice(1..1, finding_links(result, scenario));
            line
        });
        let mut row = Vec::from_iter(keys.chain(verdicts));
        row.resize(head.len(), Line::default());
        row
    });
    let rows = rows.collect();
    vec![Block::Section("Matrix"), Block::Table(head, rows)]
}
