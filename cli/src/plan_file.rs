//! Reads and lints a plan's file, and shows what is wrong with it.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report,
    SourceOffset,
};
use refute_history::text::printable;
use refute_plan::{Diagnostic, Diagnostics, Linted, Plan, Vars, limits};
use serde_json::Value;

use crate::catalogue;
use crate::exit::Failure;
use crate::output::Output;

/// A longer line, as in a plan written as JSON, would fill the screen and show nothing.
const LONGEST_SHOWN_LINE: usize = 400;

/// With `--summary`, of the errors or the warnings. `refute lint` has them all.
const MAX_IN_SUMMARY: usize = 3;

pub struct LoadedPlan {
    pub path: PathBuf,
    /// The plan's folder, absolute.
    pub dir: PathBuf,
    pub source: Vec<u8>,
    pub plan: Plan,
    /// The variables of `--set`.
    pub overrides: Vars,
}

/// Gives a plan that has no errors, and prints the warnings that bear on a run. Each of `sets` is `K=V`.
pub fn load(path: &Path, sets: &[String], output: &Output) -> Result<LoadedPlan, Failure> {
    let (loaded, diagnostics) = examine(path, sets)?;
    let loaded = loaded.ok_or_else(|| refusal(path, &diagnostics, output))?;
    let warnings = diagnostics.warnings_for_a_run().iter();
    for warning in within_summary(warnings.map(|it| briefly(path, it)), output) {
        output.note(warning);
    }
    Ok(loaded)
}

fn within_summary(diagnostics: impl Iterator<Item = String>, output: &Output) -> Vec<String> {
    let mut all = Vec::from_iter(diagnostics);
    if output.summary && all.len() > MAX_IN_SUMMARY {
        let rest = all.split_off(MAX_IN_SUMMARY).len();
        all.push(format!("and {rest} more, which `refute lint` shows"));
    }
    all
}

/// Gives the plan if it has no errors, and what lint found in either case.
pub fn examine(path: &Path, sets: &[String]) -> Result<(Option<LoadedPlan>, Diagnostics), Failure> {
    let mut overrides: Vars = sets
        .iter()
        .map(|set| variable(set))
        .collect::<Result<_, _>>()?;
    let (source, dir) = read(path).map_err(|error| {
        let message = format!("cannot read the plan {}: {error}", path.display());
        Failure::bad_input("unreadable-plan", printable(&message))
            .hint("give the path of a YAML file; `refute init` writes one")
    })?;
    // `--set version=3.5` chooses the matrix's own value, be that a number or text.
    if let Some(Ok(plan)) = (!sets.is_empty()).then(|| refute_plan::parse(&source)) {
        for (name, value) in &mut overrides {
            *value = plan.listed_value(name, value).unwrap_or(value).clone();
        }
    }
    let Linted { plan, diagnostics } = catalogue::lint(&source, &overrides);
    let dir = match plan.as_ref().and_then(|plan| plan.dir.as_ref()) {
        None => dir,
        // The slash refuses a file.
        Some(own) => dir.join(own).join("./").canonicalize().map_err(|error| {
            let message = format!("{}: cannot enter its `dir`, {own}: {error}", path.display());
            Failure::bad_input("invalid-plan", printable(&message))
                .hint("name the folder that holds the plan's scripts, or remove `dir`")
        })?,
    };
    let path = path.to_owned();
    Ok((
        plan.map(|plan| LoadedPlan {
            path,
            dir,
            source,
            plan,
            overrides,
        }),
        diagnostics,
    ))
}

fn read(path: &Path) -> std::io::Result<(Vec<u8>, PathBuf)> {
    let mut source = Vec::new();
    File::open(path)?
        .take(limits::PLAN_BYTES as u64 + 1)
        .read_to_end(&mut source)?;
    let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty());
    Ok((source, dir.unwrap_or(Path::new(".")).canonicalize()?))
}

/// A value is text, unless it is a switch, a list, a map, or a number that prints as it was typed.
fn variable(set: &str) -> Result<(String, Value), Failure> {
    let Some((name, text)) = set.split_once('=').filter(|(name, _)| !name.is_empty()) else {
        let message = printable(&format!("`--set {set}` lacks a name or a value"));
        return Err(Failure::bad_input("invalid-set", message).hint("write `--set NAME=VALUE`"));
    };
    let typed = serde_json::from_str(text).ok().filter(|value| match value {
        Value::Number(number) => number.to_string() == text,
        Value::String(_) | Value::Null => false,
        _ => true,
    });
    let name = name.strip_prefix("vars.").unwrap_or(name);
    Ok((name.to_owned(), typed.unwrap_or_else(|| text.into())))
}

/// The first error as the message, and every error with its excerpt for a terminal.
pub fn refusal(path: &Path, diagnostics: &Diagnostics, output: &Output) -> Failure {
    let text = printable(&diagnostics.text);
    let excerpts = diagnostics
        .errors()
        .map(|error| with_excerpt(path, &text, error, output.colour));
    let first = diagnostics.errors().next();
    let message = first.map(|first| format!("{}: {}", place(path, first), first.message));
    Failure {
        hint: first.map(|first| first.hint.clone()),
        rendered: Some(within_summary(excerpts, output).join("\n\n")),
        ..Failure::bad_input("invalid-plan", message.unwrap_or_default())
    }
}

fn place(path: &Path, found: &Diagnostic) -> String {
    format!("{}:{}:{}", path.display(), found.line, found.column)
}

pub fn briefly(path: &Path, found: &Diagnostic) -> String {
    let Diagnostic {
        severity,
        message,
        hint,
        ..
    } = found;
    printable(&format!(
        "{severity}: {}: {message}\n  help: {hint}",
        place(path, found)
    ))
}

fn with_excerpt(path: &Path, text: &str, error: &Diagnostic, colour: bool) -> String {
    let line = text.lines().nth(error.line - 1);
    let Some(line) = line.filter(|line| line.len() <= LONGEST_SHOWN_LINE) else {
        return briefly(path, error);
    };
    let offset = |column: usize| {
        line.char_indices()
            .nth(column - 1)
            .map_or(line.len(), |(at, _)| at)
    };
    let line_start = SourceOffset::from_location(text, error.line, 1).offset();
    let span = line_start + offset(error.column)..line_start + offset(error.column + error.width);
    let described = MietteDiagnostic::new(printable(&error.message))
        .with_help(printable(&error.hint))
        .with_label(LabeledSpan::underline(span));
    let source = NamedSource::new(printable(&path.to_string_lossy()), text.to_owned());
    let mut theme = if colour {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    theme.characters.error = "error:".to_owned();
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(false)
        .with_context_lines(1);
    let mut shown = String::new();
    match handler.render_report(
        &mut shown,
        Report::new(described).with_source_code(source).as_ref(),
    ) {
        Ok(()) => shown.trim().to_owned(),
        Err(_) => briefly(path, error),
    }
}
