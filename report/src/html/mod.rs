//! Writes a document as one page with no script, which loads nothing.

use refute_verdict::RunResult;
use serde::Serialize;

use crate::document::{Block, Card, Document, Fold, Line, Span, Tone};
use crate::figures::PATTERNS;
use crate::words::{address, escaped};
use crate::{Digests, Excerpts, sections};

/// Also that of `refute ui`.
pub const PAGE_STYLE: &str = include_str!("page.css");
const FIGURE_STYLE: &str = include_str!("figures.css");
/// Should some text ever get past `escaped`, the browser still runs and fetches nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// `report.html`. A trial with no digest is drawn without its operations.
pub fn html(result: &RunResult, digests: &Digests) -> String {
    html_with_logs(result, digests, &Excerpts::new())
}

/// The same, in which each finding shows its log lines.
#[doc(hidden)]
pub fn html_with_logs(result: &RunResult, digests: &Digests, excerpts: &Excerpts) -> String {
    write(&sections::report(result, Some(digests), excerpts))
}

/// The top of a run's report, for a page that lists runs. Its texts are not escaped.
#[derive(Clone, Debug, Serialize)]
pub struct Headline {
    pub subject: String,
    pub verdict: String,
    /// A class of [`PAGE_STYLE`].
    pub tone: &'static str,
    pub reason: String,
}

impl Headline {
    pub fn of(result: &RunResult) -> Headline {
        let heading = sections::heading(result);
        Headline {
            verdict: heading.headline(),
            tone: class(heading.tone),
            subject: heading.subject,
            reason: heading.reason,
        }
    }
}

pub(crate) fn write(document: &Document) -> String {
    let (subject, verdict) = (escaped(&document.subject), escaped(&document.headline()));
    let (tone, reason) = (class(document.tone), escaped(&document.reason));
    let links = document.blocks.iter().filter_map(|block| match block {
        Block::Section(title) => Some(format!("<a href=\"#{}\">{title}</a>", anchor(title))),
        _ => None,
    });
    let links: String = links.collect();
    let warnings = each(&document.warnings, |warning| {
        format!("<p class=\"warning\">{}</p>\n", escaped(warning))
    });
    let (head, body) = (facts(&document.facts), each(&document.blocks, block));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{verdict}: {subject}</title>\n<style>\n{PAGE_STYLE}{FIGURE_STYLE}</style>\n</head>\n<body>\n{PATTERNS}\n\
         <nav><div><b>Refute</b>{links}</div></nav>\n<main>\n<header>\n\
         <h1><span class=\"badge {tone}\">{verdict}</span> {subject}</h1>\n\
         <p class=\"reason\">{reason}</p>\n{warnings}{head}</header>\n{body}</main>\n</body>\n</html>\n"
    )
}

fn each<T>(items: &[T], write: impl Fn(&T) -> String) -> String {
    items.iter().map(write).collect()
}

fn anchor(title: &str) -> String {
    title.to_lowercase().replace(' ', "-")
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Good => "good",
        Tone::Smoke => "smoke",
        Tone::Bad => "bad",
        Tone::Doubtful => "doubtful",
        Tone::Expected => "expected",
        Tone::Neutral => "neutral",
    }
}

fn block(block: &Block) -> String {
    let items = |items: &[Line]| each(items, |item| format!("<li>{}</li>", line(item)));
    let written = match block {
        Block::Section(title) => format!("<h2 id=\"{}\">{title}</h2>", anchor(title)),
        Block::Heading(title) => format!("<h3>{}</h3>", line(title)),
        Block::Paragraph(words) => format!("<p>{}</p>", line(words)),
        Block::List(all) => format!("<ul>{}</ul>", items(all)),
        Block::Numbered(all) => format!("<ol>{}</ol>", items(all)),
        Block::Facts(all) => facts(all),
        Block::Table(head, rows) => {
            let head = each(head, |name| format!("<th>{}</th>", escaped(name)));
            let cell = |cell: &Line| format!("<td>{}</td>", line(cell));
            let rows = each(rows, |row| format!("<tr>{}</tr>\n", each(row, cell)));
            format!(
                "<div class=\"table\"><table><thead><tr>{head}</tr></thead>\n\
                 <tbody>{rows}</tbody></table></div>"
            )
        }
        Block::Verbatim(lines) => format!("<pre>{}</pre>", each(lines, |raw| escaped(raw) + "\n")),
        Block::Figure(figure) => format!(
            "<figure>{}<figcaption>{}</figcaption></figure>",
            figure.svg(),
            escaped(figure.caption())
        ),
        Block::Card(inner) => card(inner),
    };
    written + "\n"
}

fn facts(all: &[(&str, Line)]) -> String {
    let fact = |(name, value): &(_, _)| format!("<dt>{name}</dt><dd>{}</dd>", line(value));
    format!("<dl>{}</dl>", each(all, fact))
}

fn card(card: &Card) -> String {
    let (anchor, title) = (escaped(&card.anchor), line(&card.title));
    let body = each(&card.body, block);
    let open = match card.fold {
        Fold::Never => {
            return format!("<article id=\"{anchor}\"><h3>{title}</h3>\n{body}</article>");
        }
        Fold::Open => " open",
        Fold::Closed => "",
    };
    // A link to something inside a closed fold opens it.
    format!(
        "<details{open}><summary>{title}</summary><div id=\"{anchor}\">\n{body}</div></details>"
    )
}

fn line(line: &Line) -> String {
    let link = |to: String, text| format!("<a href=\"{to}\">{}</a>", escaped(text));
    let spans = line.0.iter().map(|span| match span {
        Span::Text(text) => escaped(text),
        Span::Strong(text) => format!("<strong>{}</strong>", escaped(text)),
        Span::Quiet(text) => format!("<span class=\"quiet\">{}</span>", escaped(text)),
        Span::Aside(text) => format!("<small>{}</small>", escaped(text)),
        Span::Code(text) => format!("<code>{}</code>", escaped(text)),
        Span::Badge(tone, text) => {
            let (tone, text) = (class(*tone), escaped(text));
            format!("<span class=\"badge {tone}\">{text}</span>")
        }
        Span::Link { text, anchor } => link(format!("#{}", escaped(anchor)), text),
        Span::File { text, path } => link(address(path), text),
    });
    spans.collect::<Vec<_>>().join(" ")
}
