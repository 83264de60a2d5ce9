//! What is wrong with a plan, where, and what to do about it.

use std::fmt;

use indexmap::IndexSet;
use refute_history::{named_enum, nearest};
use serde::Serialize;

/// One mistake, copied through a long plan, should not bury the first report of it.
const MAX_OF_A_SEVERITY: usize = 50;

/// Enough to recognise a value by, and short enough for one line.
const LONGEST_QUOTE: usize = 80;

named_enum! {
    Severity {
        Error = "error",
        Warning = "warning",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub hint: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// How many characters of the line it is about.
    #[serde(skip)]
    pub width: usize,
}

/// A place in the plan's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub line: usize,
    pub column: usize,
    pub width: usize,
}

impl Span {
    pub const START: Span = Span {
        line: 1,
        column: 1,
        width: 1,
    };
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics {
    /// The plan as UTF-8 with plain line ends, which lines and columns refer to.
    pub text: String,
    found: Vec<Diagnostic>,
    /// The warnings that are not about the plan's argument. They have a limit of their own.
    for_a_run: Vec<Diagnostic>,
}

impl Diagnostics {
    /// In the order of the file.
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.of(Severity::Error)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &Diagnostic> {
        self.of(Severity::Warning)
    }

    /// The warnings that bear on a run. The others are about the plan's argument, for its reviewer.
    #[doc(hidden)]
    pub fn warnings_for_a_run(&self) -> &[Diagnostic] {
        &self.for_a_run
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    /// Whether further errors would be dropped, and so are not worth looking for.
    pub(crate) fn is_full(&self) -> bool {
        self.errors().count() >= MAX_OF_A_SEVERITY
    }

    fn of(&self, severity: Severity) -> impl Iterator<Item = &Diagnostic> {
        self.found
            .iter()
            .filter(move |found| found.severity == severity)
    }

    pub(crate) fn error(
        &mut self,
        at: impl Into<Span>,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.add(Severity::Error, at.into(), message.into(), hint.into());
    }

    pub(crate) fn add(&mut self, severity: Severity, at: Span, message: String, hint: String) {
        let new = Diagnostic::new(severity, at, message, hint);
        self.adopt(new, severity == Severity::Warning);
    }

    pub(crate) fn adopt(&mut self, new: Diagnostic, is_for_a_run: bool) {
        if is_for_a_run {
            insert(&mut self.for_a_run, new.clone());
        }
        insert(&mut self.found, new);
    }

    /// Each, with whether it is a warning that bears on a run.
    pub(crate) fn into_found(self) -> Vec<(Diagnostic, bool)> {
        let others = self
            .found
            .into_iter()
            .filter(|it| !self.for_a_run.contains(it));
        let others = Vec::from_iter(others.map(|it| (it, false)));
        let for_a_run = self.for_a_run.into_iter().map(|it| (it, true));
        for_a_run.chain(others).collect()
    }

    /// A warning about the plan's argument, which a run does not repeat.
    pub(crate) fn advise(
        &mut self,
        at: impl Into<Span>,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) {
        let new = Diagnostic::new(Severity::Warning, at.into(), message.into(), hint.into());
        insert(&mut self.found, new);
    }
}

impl Diagnostic {
    fn new(severity: Severity, at: Span, message: String, hint: String) -> Diagnostic {
        Diagnostic {
            severity,
            message,
            hint,
            line: at.line,
            column: at.column,
            width: at.width,
        }
    }
}

/// Keeps the order of the file.
fn insert(all: &mut Vec<Diagnostic>, new: Diagnostic) {
    let alike = all.iter().filter(|old| old.severity == new.severity);
    if alike.count() < MAX_OF_A_SEVERITY && !all.contains(&new) {
        let after = all.partition_point(|old| (old.line, old.column) <= (new.line, new.column));
        all.insert(after, new);
    }
}

/// The first error, on one line.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.errors().next() {
            Some(first) => write!(f, "line {}: {}", first.line, first.message),
            None => f.write_str("no errors"),
        }
    }
}

impl std::error::Error for Diagnostics {}

/// A user's text in backticks, cut short if it is long.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// `a`, `b` or `c`.
pub(crate) fn either<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const MAX_LISTED: usize = 25;
    let mut names = names.into_iter().map(|name| quoted(name.as_ref()));
    let listed: Vec<String> = names.by_ref().take(MAX_LISTED).collect();
    match (listed.split_last(), names.count()) {
        (None, _) => "nothing".to_owned(),
        (Some((only, [])), _) => only.clone(),
        (Some((last, others)), 0) => format!("{} or {last}", others.join(", ")),
        (_, more) => format!("{} or {more} more", listed.join(", ")),
    }
}

/// The hint for a name that is not among `known`.
pub(crate) fn suggest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known = Vec::from_iter(IndexSet::<&str>::from_iter(known));
    let alike = known
        .iter()
        .copied()
        .find(|name| name.eq_ignore_ascii_case(typed));
    // The distance costs the product of the lengths, and no long text is a slip of the hand.
    let short = |name: &&str| name.len().max(typed.len()) <= 2 * LONGEST_QUOTE;
    match alike.or_else(|| nearest(typed, known.iter().copied().filter(short))) {
        // A name of two letters is near to every other, so the rest are shown too.
        Some(near) if typed.len() <= 3 && known.len() > 1 => {
            format!("did you mean {}? Write {}", quoted(near), either(known))
        }
        Some(near) => format!("did you mean {}?", quoted(near)),
        None if known.is_empty() => {
            "there is none to choose from; add it, or remove this".to_owned()
        }
        None => format!("write {}", either(known)),
    }
}
