//! What a report is made of. Text in it is raw: each writer escapes it for its own format.

use refute_verdict::{Standing, Verdict};

use crate::figures::Figure;
use crate::words::clipped;

/// The run directory has the whole of a log. A report shows enough to see what kind it is.
const OUTPUT_LINES: usize = 30;
const OUTPUT_LINE_CHARS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tone {
    Good,
    /// A pass that is not a full one.
    Smoke,
    Bad,
    Doubtful,
    /// A failure that the plan asked for.
    Expected,
    Neutral,
}

impl From<Standing> for Tone {
    fn from(standing: Standing) -> Tone {
        match standing {
            Standing::Pass => Tone::Good,
            Standing::Failure => Tone::Bad,
            Standing::Inconclusive | Standing::Partial | Standing::NotRun => Tone::Doubtful,
            Standing::LeftOut => Tone::Neutral,
        }
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Tone {
        match verdict {
            Verdict::PassSmoke => Tone::Smoke,
            _ => verdict.standing().into(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Span {
    Text(String),
    Strong(String),
    Quiet(String),
    /// A remark on what precedes it, on a line of its own where the format has room.
    Aside(String),
    Code(String),
    Badge(Tone, String),
    /// To an anchor in the same page.
    Link {
        text: String,
        anchor: String,
    },
    /// To a file of the run directory.
    File {
        text: String,
        path: String,
    },
}

/// Spans, which writers join with spaces.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line(pub Vec<Span>);

impl Line {
    #[must_use]
    pub fn and(mut self, more: impl IntoIterator<Item = Span>) -> Line {
        self.0.extend(more);
        self
    }
}

impl From<Span> for Line {
    fn from(span: Span) -> Line {
        Line(vec![span])
    }
}

impl From<String> for Line {
    fn from(text: String) -> Line {
        Line::default().and((!text.is_empty()).then_some(Span::Text(text)))
    }
}

impl From<&str> for Line {
    fn from(text: &str) -> Line {
        text.to_owned().into()
    }
}

impl From<&String> for Line {
    fn from(text: &String) -> Line {
        text.clone().into()
    }
}

pub(crate) enum Block {
    Section(&'static str),
    Heading(Line),
    Paragraph(Line),
    List(Vec<Line>),
    Numbered(Vec<Line>),
    Table(Vec<String>, Vec<Vec<Line>>),
    Facts(Vec<(&'static str, Line)>),
    Verbatim(Vec<String>),
    /// Markdown has none, so nothing may be said in a figure alone.
    Figure(Figure),
    Card(Card),
}

pub(crate) struct Card {
    pub anchor: String,
    pub title: Line,
    pub fold: Fold,
    pub body: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fold {
    Never,
    Open,
    Closed,
}

pub(crate) struct Document {
    /// What was tested.
    pub subject: String,
    pub tone: Tone,
    pub verdict: String,
    pub reason: String,
    /// What a reader must know before trusting the verdict.
    pub warnings: Vec<String>,
    /// What was tested and how, for the head of the page.
    pub facts: Vec<(&'static str, Line)>,
    pub blocks: Vec<Block>,
}

impl Document {
    /// The verdict, such that a smoke pass cannot be taken for a full one.
    pub fn headline(&self) -> String {
        match self.tone {
            Tone::Smoke => format!("{}, smoke only", self.verdict),
            _ => self.verdict.clone(),
        }
    }
}

pub(crate) fn paragraph(text: impl Into<Line>) -> Block {
    Block::Paragraph(text.into())
}

pub(crate) fn remark(text: impl Into<String>) -> Block {
    paragraph(Span::Quiet(text.into()))
}

pub(crate) fn bullets<T: Into<Line>>(items: impl IntoIterator<Item = T>) -> Option<Block> {
    let items: Vec<Line> = items.into_iter().map(Into::into).collect();
    (!items.is_empty()).then_some(Block::List(items))
}

/// Leaves out the columns that are empty, and is nothing without rows.
pub(crate) fn table(head: &[&str], rows: impl IntoIterator<Item = Vec<Line>>) -> Option<Block> {
    let mut rows: Vec<Vec<Line>> = rows.into_iter().collect();
    let mut head: Vec<String> = head.iter().map(|name| (*name).to_owned()).collect();
    for column in (0..head.len()).rev() {
        if rows.iter().all(|row| row[column].0.is_empty()) {
            head.remove(column);
            rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    (!rows.is_empty()).then_some(Block::Table(head, rows))
}

/// The end of what a program wrote.
pub(crate) fn output<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> Option<Block> {
    let mut lines = Vec::new();
    for text in texts {
        let each = text.as_ref().lines();
        lines.extend(each.map(|line| clipped(line, OUTPUT_LINE_CHARS)));
    }
    if lines.len() > OUTPUT_LINES {
        lines.splice(..lines.len() - OUTPUT_LINES, ["…".to_owned()]);
    }
    (!lines.is_empty()).then_some(Block::Verbatim(lines))
}

pub(crate) fn badge(tone: Tone, text: impl ToString) -> Span {
    Span::Badge(tone, text.to_string())
}

pub(crate) fn verdict_badge(verdict: Option<Verdict>) -> Span {
    match verdict {
        Some(verdict) => badge(verdict.into(), verdict),
        None => badge(Tone::Neutral, "not run"),
    }
}
