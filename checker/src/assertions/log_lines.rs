//! Lines that no node may ever print.

use refute_history::{
    Category, CheckerName, LogLine, Model, Nanos, OptionError, Options, parse_options,
};
use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Anomaly, Budget, Canary, CanaryResult, Check, Checker, Entry, Malformed, Subject, Verification,
    wording,
};

const FORBIDDEN: &str = "forbidden-line";
const QUOTED_CHARACTERS: usize = 400;

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::LogLines.name(),
    models: Model::ALL,
    categories: Category::ALL,
    catches: "a line that a node printed, and that the plan forbids",
    blind_spots: "what the system does not notice, or writes only to a file",
    anomalies: &[FORBIDDEN],
    needs: &[],
    is_threshold: false,
    checks_data: false,
    options_schema: || schemars::schema_for!(Settings),
    build,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// A regular expression that no line may match.
    never: String,
    /// A regular expression for the lines that are allowed all the same.
    except: Option<String>,
    /// A forbidden line, for the canary. By default one is made from `never`.
    example: Option<String>,
}

struct LogLines {
    never: Regex,
    except: Option<Regex>,
    example: String,
}

fn build(options: &Options) -> Result<Box<dyn Checker>, OptionError> {
    let Settings {
        never,
        except,
        example,
    } = parse_options(options)?;
    let compile = |key: &str, pattern: &str| {
        let hint = "write a regular expression, with a backslash before each literal bracket";
        let wrong =
            |cause: &str| OptionError::new(key, format!("option `{key}`: {cause}")).hint(hint);
        let regex = Regex::new(pattern).map_err(|error| {
            let told = error.to_string();
            wrong(
                told.lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: "),
            )
        })?;
        match regex.is_match("") && regex.is_match("any line") {
            true => Err(wrong("it matches every line")),
            false => Ok(regex),
        }
    };
    let checker = LogLines {
        never: compile("never", &never)?,
        except: except.map(|it| compile("except", &it)).transpose()?,
        example: example
            .unwrap_or_else(|| regex_syntax::parse(&never).map_or(String::new(), |it| sample(&it))),
    };
    if !checker.forbids(&checker.example) || checker.example.contains('\n') {
        let message = format!(
            "the canary's line {:?} would not be forbidden",
            checker.example
        );
        let hint = "give as `example` one line that `never` matches and `except` does not";
        return Err(OptionError::new("example", message).hint(hint));
    }
    Ok(Box::new(checker))
}

/// A text that the expression most likely matches.
fn sample(expression: &Hir) -> String {
    match expression.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => String::new(),
        HirKind::Literal(text) => String::from_utf8_lossy(&text.0).into_owned(),
        HirKind::Class(Class::Unicode(class)) => {
            let all = class.iter().flat_map(|range| range.start()..=range.end());
            all.filter(|it| !it.is_control()).take(1).collect()
        }
        // One that may be empty often stands between two words.
        HirKind::Repetition(it) => sample(&it.sub).repeat(it.min.max(1) as usize),
        HirKind::Capture(group) => sample(&group.sub),
        HirKind::Concat(parts) => parts.iter().map(sample).collect(),
        HirKind::Alternation(choices) => choices.first().map(sample).unwrap_or_default(),
    }
}

impl LogLines {
    fn forbids(&self, line: &str) -> bool {
        self.never.is_match(line) && !self.except.iter().any(|it| it.is_match(line))
    }
}

impl Checker for LogLines {
    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        let Some(logs) = &subject.observations.logs else {
            return Ok(Check::unknown("only a run has the nodes' logs"));
        };
        let forbidden = Vec::from_iter(logs.lines.iter().filter(|it| self.forbids(&it.text)));
        let check = match (forbidden.iter().min_by_key(|it| it.ts), &logs.gap) {
            (Some(first), _) => {
                let when = first
                    .ts
                    .map(|ts| format!(" at {}", wording::time(subject, ts)));
                let text: String = first.text.chars().take(QUOTED_CHARACTERS).collect();
                let (node, when) = (&first.node, when.unwrap_or_default());
                let told = match forbidden.len() {
                    1 => format!("{node} printed a forbidden line{when}: {text}"),
                    count => {
                        format!("{node} printed the first of {count} forbidden lines{when}: {text}")
                    }
                };
                Check::of(vec![Anomaly {
                    detail: serde_json::json!({"node": node, "line": text}),
                    ..Anomaly::new(FORBIDDEN, Vec::new(), told)
                }])
            }
            (None, Some(gap)) => Check::unknown(gap),
            (None, None) => Check::of(Vec::new()),
        };
        Ok(check.measuring("lines", logs.lines.len() as f64))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        let told = |key| anomaly.detail[key].as_str();
        let is_it = |it: &LogLine| {
            told("node") == Some(&*it.node)
                && told("line").is_some_and(|start| it.text.starts_with(start))
        };
        let mut lines = subject.observations.logs.iter().flat_map(|it| &it.lines);
        match lines.any(|it| is_it(it) && self.never.is_match(&it.text)) {
            true => Verification::Verified,
            false => Verification::Rejected("that node's log has no such line".to_owned()),
        }
    }

    fn plant(&self, subject: Subject<'_>, _: Nanos) -> Option<Canary> {
        let mut observations = subject.observations.clone();
        let last = observations.logs.as_mut()?.lines.last_mut()?;
        last.text.clone_from(&self.example);
        Some(Canary {
            description: format!("had {} print {:?}", last.node, self.example),
            ops: Vec::new(),
            observations: Some(observations),
        })
    }

    /// Nodes that print nothing may well be logging somewhere else.
    fn search_canary(&self, subject: Subject<'_>, _: &Budget) -> Option<CanaryResult> {
        let is_silent = (subject.observations.logs.iter()).all(|it| it.lines.is_empty());
        is_silent.then(|| CanaryResult {
            caught: false,
            description: "no node printed a line; have them log to standard output or error"
                .to_owned(),
        })
    }
}
