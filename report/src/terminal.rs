//! The verdict table and then each witness in plain words, for a terminal.

use refute_history::text::harmless;
use refute_verdict::{Class, ExplorationResult, Finding, RunResult, ScenarioResult, SoakResult};
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::document::Tone;
use crate::sections::{self, Grid, Witness};
use crate::summary::explain_command;
use crate::words::{clipped, count, list};

/// Longer lines are hard to read, however wide the window, and shorter ones are mostly indent.
const WIDTHS: (usize, usize) = (40, 100);
/// The report has the rest.
const LISTED: usize = 12;
const OUTPUT_LINE_CHARS: usize = 300;
const BOLD: &str = "1";

/// Where the text goes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Screen {
    pub colour: bool,
    /// Without it no line is wrapped, so that a pipe or a log can be searched by line.
    pub columns: Option<usize>,
}

struct Page {
    screen: Screen,
    lines: Vec<String>,
}

pub fn terminal(result: &RunResult, screen: Screen) -> String {
    terminal_in(result, screen, None)
}

/// The same, for a run whose directory is known, so that each finding can point to `refute explain`.
pub fn terminal_in(result: &RunResult, screen: Screen, dir: Option<&str>) -> String {
    let mut page = Page {
        screen,
        lines: Vec::new(),
    };
    page.table(result);
    for finding in &result.findings {
        page.finding(result, finding);
        let explain = dir.map(|dir| explain_command(dir, &finding.id));
        (page.lines).extend(explain.map(|command| format!("    $ {}", harmless(&command))));
    }
    result.soak.iter().for_each(|soak| page.soak(soak));
    (result.exploration.iter()).for_each(|search| page.search(search));
    if let Some(grid) = Grid::of(result) {
        let lines = grid.lines(|tone, text| page.paint(colour(tone), text));
        page.lines.push(String::new());
        page.lines.extend(lines);
    }
    let heading = sections::heading(result);
    page.lines.push(String::new());
    heading
        .warnings
        .iter()
        .for_each(|warning| page.prose("", warning));
    let start = page.lines.len();
    page.prose("", &format!("{}: {}", heading.verdict, heading.reason));
    let painted = page.paint(colour(heading.tone), &heading.verdict);
    page.lines[start] = page.lines[start].replacen(&heading.verdict, &painted, 1);
    page.lines.join("\n")
}

fn colour(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "1;32",
        Tone::Smoke => "1;36",
        Tone::Bad => "1;31",
        Tone::Doubtful => "1;33",
        Tone::Expected | Tone::Neutral => BOLD,
    }
}

fn verdict_name(scenario: &ScenarioResult) -> &'static str {
    scenario.verdict.map_or("not run", |verdict| verdict.name())
}

impl Page {
    fn paint(&self, style: &str, text: &str) -> String {
        match self.screen.colour {
            true => format!("\x1b[{style}m{text}\x1b[0m"),
            false => text.to_owned(),
        }
    }

    /// Wraps at spaces only, so that a name or a key can be copied whole.
    fn prose(&mut self, lead: &str, text: &str) {
        let width = self
            .screen
            .columns
            .map_or(usize::MAX, |n| n.clamp(WIDTHS.0, WIDTHS.1));
        let (text, indent) = (harmless(text), " ".repeat(lead.len()));
        let options = Options::new(width)
            .initial_indent(lead)
            .subsequent_indent(&indent)
            .break_words(false)
            .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit)
            .word_separator(WordSeparator::AsciiSpace)
            .word_splitter(WordSplitter::NoHyphenation);
        let lines = textwrap::wrap(&text, options);
        self.lines.extend(lines.into_iter().map(String::from));
    }

    fn table(&mut self, result: &RunResult) {
        let unattacked: Vec<_> = sections::unattacked(result).collect();
        let names = result.scenarios.iter().map(verdict_name);
        let names = names.chain(unattacked.iter().map(|(_, _, state, _)| *state));
        let width = names.map(str::len).max().unwrap_or(0);
        let ids = result.claims.iter().map(|claim| claim.id.chars().count());
        let claim_width = ids.max().unwrap_or(0).min(WIDTHS.0);
        let row = |page: &mut Page, tone, verdict: &str, claim: &str, name: &str| {
            let verdict = page.paint(colour(tone), &format!("{verdict:width$}"));
            let (claim, name) = (harmless(claim), harmless(name));
            page.lines
                .push(format!("{verdict}  {claim:claim_width$}  {name}"));
        };
        let mut scenarios = Vec::from_iter(&result.scenarios);
        scenarios.sort_by_key(|scenario| scenario.verdict.is_none());
        for scenario in scenarios {
            let name = match scenario.checkers.as_slice() {
                [] => scenario.label(),
                checkers => format!("{} ({})", scenario.label(), list(checkers)),
            };
            let tone = sections::scenario_tone(scenario);
            row(
                self,
                tone,
                verdict_name(scenario),
                &scenario.falsifies,
                &name,
            );
            if let Some(mut reason) = sections::outcome_in_words(result, scenario) {
                let has_findings = sections::findings_of(result, scenario).next().is_some();
                let blame = scenario.blame.filter(|_| !has_findings);
                reason.extend(blame.map(|blame| format!(" (blame: {blame})")));
                self.prose("    ", &reason);
            } else if scenario.schedules > 0 {
                self.prose("    ", &sections::held_in(result, scenario));
            }
            scenario
                .notes
                .iter()
                .for_each(|note| self.prose("    note: ", note));
        }
        for (claim, tone, state, reason) in unattacked {
            row(self, tone, state, &claim.id, &reason);
        }
        (sections::narrow_passes(result).iter()).for_each(|narrow| self.prose("", narrow));
    }

    fn finding(&mut self, result: &RunResult, finding: &Finding) {
        let title = format!("{} {}: {}", finding.id, finding.severity, finding.kind);
        let (claim, trial) = (
            harmless(&finding.claim),
            sections::place(result, finding.trial),
        );
        let mut title = format!(
            "{}, against {claim}, in {trial}",
            self.paint(BOLD, &harmless(&title))
        );
        let cell = harmless(&refute_plan::cell_text(&finding.cell));
        title.extend((!cell.is_empty()).then(|| format!(", with {cell}")));
        self.lines.extend([String::new(), title]);
        (finding.summary.iter()).for_each(|summary| self.prose("    ", summary));
        let witness = Witness::of(finding, &[]);
        self.prose("    ", &witness.lead());
        let steps: Vec<String> = match finding.cycle.is_empty() {
            true => witness.operations().collect(),
            false => witness.edges().collect(),
        };
        for (step, number) in steps.iter().take(LISTED).zip(1..) {
            self.prose(&format!("    {number:2}. "), step);
        }
        let rest = steps.len().saturating_sub(LISTED) + finding.witness_omitted;
        if rest > 0 {
            self.prose("        ", &format!("and {rest} more"));
        }
        let output: Vec<&str> = finding
            .output
            .iter()
            .flat_map(|text| text.lines())
            .collect();
        for line in &output[output.len().saturating_sub(LISTED)..] {
            self.lines.push(format!(
                "    | {}",
                harmless(&clipped(line, OUTPUT_LINE_CHARS))
            ));
        }
        let refutation = finding.refutation.join(" ");
        self.prose(
            "    ",
            &format!("{refutation} ({})", sections::classification(finding)),
        );
        let command = format!("    $ {}", harmless(&finding.reproduce));
        if !self.lines.contains(&command) {
            self.lines.push(command);
        }
    }

    fn search(&mut self, search: &ExplorationResult) {
        self.lines.push(String::new());
        let sentences = [sections::search_summary(search)].into_iter();
        let sentences = Vec::from_iter(sentences.chain(sections::last_new_point(search)));
        self.prose("", &sentences.join(" "));
        (search.limits.iter()).for_each(|limit| self.prose("  - ", limit));
        for it in search.undecided.iter().take(LISTED) {
            let (trials, first) = (count(it.count, "undecided trial"), it.trial);
            self.prose(
                "  - ",
                &format!("{trials}, such as trial {first}: {}", it.reason),
            );
        }
    }

    fn soak(&mut self, soak: &SoakResult) {
        self.lines.push(String::new());
        self.prose("", &sections::soak_summary(soak));
        for &class in Class::ALL {
            let incidents = soak.classes.of(class);
            let blocks = incidents > 0 && class.blocks_shipping();
            let blocks = if blocks { "  blocks shipping" } else { "" };
            self.lines
                .push(format!("    {class:30} {incidents:5}{blocks}"));
        }
        for caveat in soak.caveats.iter().take(LISTED) {
            let (owner, rounds) = (caveat.owner, count(caveat.count, "round"));
            self.prose(
                "  - ",
                &format!("for the {owner}: {} ({rounds})", caveat.text),
            );
        }
        if let Some(rest @ 1..) = soak.caveats.len().checked_sub(LISTED) {
            self.prose(
                "  - ",
                &format!("and {}", count(rest as u64, "more caveat")),
            );
        }
    }
}
