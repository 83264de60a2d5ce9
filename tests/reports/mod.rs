//! The reports of real runs, read back by a browser, a Markdown parser and an XML parser.

pub mod browser;
mod files;
mod review;
mod runs;
mod witnesses;

/// Markup of every format that a report has, and what moves a terminal's cursor or reverses text.
const AWKWARD: &str = "</title></text></pre><script>throw 1</script><img src=x onerror=\"throw 2\">\
    ]]>&amp; | **b** [l](x) ``` \u{1b}[2J\u{7}\u{202e}\u{ffff}\n# end";
/// The part of it that every view shows unchanged.
const SHOWN: &str = "</title></text></pre><script>throw 1</script>";

#[track_caller]
fn assert_no_controls(view: &str) {
    let is_control = |c: &char| (c.is_control() && *c != '\n') || *c == '\u{202e}';
    assert_eq!(view.chars().find(is_control), None, "{view}");
}
