//! Writes a document as Markdown, in which no text can become markup.

use refute_verdict::RunResult;

use refute_history::text::harmless;

use crate::document::{Block, Document, Line, Span};
use crate::words::address;
use crate::{Excerpts, sections};

/// `report.md`.
pub fn markdown(result: &RunResult) -> String {
    markdown_with_logs(result, &Excerpts::new())
}

/// The same, in which each finding shows its log lines.
#[doc(hidden)]
pub fn markdown_with_logs(result: &RunResult, excerpts: &Excerpts) -> String {
    write(&sections::report(result, None, excerpts))
}

pub(crate) fn write(document: &Document) -> String {
    let mut parts = vec![
        format!("# {}: {}", text(&document.subject), document.headline()),
        line(&Line::from(&document.reason)),
    ];
    let warnings = document.warnings.iter();
    parts.extend(warnings.map(|warning| format!("> {}", line(&warning.into()))));
    parts.extend((!document.facts.is_empty()).then(|| facts(&document.facts)));
    blocks(&document.blocks, &mut parts);
    parts.join("\n\n") + "\n"
}

fn blocks(all: &[Block], parts: &mut Vec<String>) {
    let lines = |each: &mut dyn Iterator<Item = String>| each.collect::<Vec<_>>().join("\n");
    let mut card_level = "###";
    for block in all {
        let part = match block {
            Block::Section(title) => {
                card_level = "###";
                format!("## {title}")
            }
            Block::Heading(title) => {
                card_level = "####";
                format!("### {}", line(title))
            }
            Block::Paragraph(words) => line(words),
            Block::List(items) => lines(&mut items.iter().map(|item| format!("- {}", line(item)))),
            Block::Numbered(items) => {
                let numbered = items.iter().zip(1..);
                lines(&mut numbered.map(|(item, number)| format!("{number}. {}", line(item))))
            }
            Block::Facts(all) => facts(all),
            Block::Table(head, rows) => {
                let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
                let top = [
                    row(head.iter().map(|name| text(name)).collect()),
                    row(vec!["---".to_owned(); head.len()]),
                ];
                let rows = rows.iter().map(|all| row(all.iter().map(line).collect()));
                lines(&mut top.into_iter().chain(rows))
            }
            Block::Verbatim(raw) => {
                let shown = lines(&mut raw.iter().map(|raw| harmless(raw)));
                let longest = shown.split(|c| c != '`').map(str::len).max();
                let fence = "`".repeat(longest.unwrap_or(0).max(2) + 1);
                format!("{fence}\n{shown}\n{fence}")
            }
            Block::Figure(_) => continue,
            Block::Card(card) => {
                parts.push(format!("{card_level} {}", line(&card.title)));
                blocks(&card.body, parts);
                continue;
            }
        };
        parts.push(part);
    }
}

fn facts(all: &[(&str, Line)]) -> String {
    let each = all.iter();
    Vec::from_iter(each.map(|(name, value)| format!("* **{name}:** {}", line(value)))).join("\n")
}

fn line(line: &Line) -> String {
    let spans = line.0.iter().enumerate().map(|(place, span)| match span {
        Span::Aside(raw) if place > 0 => format!("({})", text(raw)),
        Span::Code(raw) if !raw.is_empty() && !raw.contains(['`', '|', '\\']) => {
            format!("`{}`", harmless(raw))
        }
        Span::Strong(raw) | Span::Badge(_, raw) => format!("**{}**", text(raw)),
        Span::File { text: raw, path } => format!("[{}]({})", text(raw), address(path)),
        Span::Text(raw)
        | Span::Quiet(raw)
        | Span::Aside(raw)
        | Span::Code(raw)
        | Span::Link { text: raw, .. } => text(raw),
    });
    spans.collect::<Vec<_>>().join(" ")
}

/// Escapes what is markup where it stands, in CommonMark or on GitHub, and no more: people read
/// these files raw too.
fn text(raw: &str) -> String {
    let raw = harmless(raw);
    let raw = raw.trim();
    let mut shown = String::with_capacity(raw.len());
    for (at, character) in raw.char_indices() {
        let (before, after) = (&raw[..at], &raw[at + character.len_utf8()..]);
        let ends_a_list_number = || {
            at > 0
                && before.bytes().all(|byte| byte.is_ascii_digit())
                && (after.is_empty() || after.starts_with(' '))
        };
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | ']' | '<' | '>' | '&' | '|' | '~' | '#' | '$' => true,
            '_' => {
                !before.ends_with(char::is_alphanumeric)
                    || !after.starts_with(char::is_alphanumeric)
            }
            '-' | '+' | '=' => at == 0,
            ':' => after.starts_with("//"),
            '.' => before.ends_with("www") || ends_a_list_number(),
            ')' => ends_a_list_number(),
            _ => false,
        };
        if is_markup {
            shown.push('\\');
        }
        shown.push(character);
    }
    shown
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    /// Every text of up to three of these pieces, as a paragraph.
    #[test]
    fn a_markdown_parser_reads_any_text_back_as_that_text() {
        let pieces = [
            "", "a", " ", "1", ".", ")", "-", "+", "=", "_", "*", "`", "#", ">", "<b>", "&lt;",
            "~~", "[x](y)", "!", "|", "\\", "$", "---", "\n",
        ];
        for index in 0..pieces.len().pow(3) {
            let piece = |place| pieces[index / pieces.len().pow(place) % pieces.len()];
            let raw = [piece(0), piece(1), piece(2)].concat();
            let (written, mut read) = (text(&raw), String::new());
            let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
            for event in Parser::new_ext(&written, options | Options::ENABLE_MATH) {
                match event {
                    Event::Text(text) => read += &text,
                    Event::Start(Tag::Paragraph) | Event::End(_) => {}
                    markup => panic!("{raw:?} became {markup:?}"),
                }
            }
            assert_eq!(read, harmless(&raw).trim());
        }
    }
}
