//! Hides secrets in text, also where they are escaped or cut short.

mod escapes;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use escapes::{DECODERS, Decoded};

pub const REDACTED: &str = "[redacted]";

/// Whoever cuts a text that is yet to be redacted puts this at the cut.
pub const CUT: &str = "…";

/// Servers mark their own cuts too.
const CUT_MARKS: [&str; 2] = [CUT, "..."];

/// A shorter piece of a secret stands beside a cut by chance, and gives little away.
const MIN_PIECE_BYTES: usize = 4;

/// JSON that is quoted in a JSON log line is escaped twice.
const MAX_ESCAPE_DEPTH: usize = 2;

/// The texts to hide.
#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<String>,
}

/// Where a text holds a secret, and which of the redactor's secrets that is.
type Match = (Range<usize>, usize);

impl Redactor {
    /// Logs are redacted line by line, so each line of a key or a certificate is a secret.
    pub fn new<'a>(
        values: impl IntoIterator<Item = &'a String>,
        is_secret: impl Fn(&str) -> bool,
    ) -> Redactor {
        let lines = values.into_iter().flat_map(|value| value.lines());
        let lines = lines.map(str::trim);
        let lines = lines.filter(|line| !line.is_empty() && is_secret(line));
        let mut secrets: Vec<String> = lines.map(str::to_owned).collect();
        secrets.sort();
        secrets.dedup();
        Redactor { secrets }
    }

    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.replace(text, |_| REDACTED.into())
    }

    /// Gives each secret a marker of its own, so that values that differed still do.
    pub fn redact_distinctly<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.replace(text, |secret| match secret {
            0 => REDACTED.into(),
            _ => format!("[redacted {}]", secret + 1).into(),
        })
    }

    fn replace<'a>(
        &self,
        text: &'a str,
        marker: impl Fn(usize) -> Cow<'static, str>,
    ) -> Cow<'a, str> {
        if self.secrets.is_empty() {
            return text.into();
        }
        let mut matches = self.find(text, MAX_ESCAPE_DEPTH);
        matches.retain(|(range, _)| !is_in_marker(text, range));
        if matches.is_empty() {
            return text.into();
        }
        // Secrets that overlap become one marker, which is that of the first and longest.
        matches.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
        let (mut redacted, mut done) = (String::new(), 0);
        for (range, secret) in matches {
            if range.start >= done {
                redacted += &text[done..range.start];
                redacted += &marker(secret);
            }
            done = done.max(range.end);
        }
        (redacted + &text[done..]).into()
    }

    fn find(&self, text: &str, depth: usize) -> Vec<Match> {
        let (mut matches, cuts) = (Vec::new(), cuts(text));
        for (index, secret) in self.secrets.iter().enumerate() {
            let whole = text.match_indices(secret.as_str());
            let whole = whole.map(|(at, _)| at..at + secret.len());
            let pieces = cuts.iter().flat_map(|cut| pieces(text, cut, secret));
            matches.extend(whole.chain(pieces).map(|range| (range, index)));
        }
        let decoders = DECODERS.iter().filter(|_| depth > 0);
        for decoded in decoders.filter_map(|decoder| Decoded::of(text, decoder)) {
            let found = self.find(&decoded.text, depth - 1).into_iter();
            matches.extend(found.map(|(range, index)| (decoded.origin(range), index)));
        }
        matches
    }
}

/// The places at which something was left out. A row of marks is one cut.
fn cuts(text: &str) -> Vec<Range<usize>> {
    let mut cuts: Vec<Range<usize>> = Vec::new();
    for mark in CUT_MARKS {
        for (at, _) in text.match_indices(mark) {
            match cuts.last_mut() {
                Some(last) if last.end == at => last.end += mark.len(),
                _ => cuts.push(at..at + mark.len()),
            }
        }
    }
    cuts
}

/// The start of `secret` that stands before the cut, and the end of it that stands after.
fn pieces(text: &str, cut: &Range<usize>, secret: &str) -> impl Iterator<Item = Range<usize>> {
    let (before, after) = (&text[..cut.start], &text[cut.end..]);
    let lengths = || (MIN_PIECE_BYTES..secret.len()).rev();
    let is_start = |length: &usize| secret.get(..*length).is_some_and(|it| before.ends_with(it));
    let is_end = |length: &usize| {
        let end = secret.get(secret.len() - length..);
        end.is_some_and(|it| after.starts_with(it))
    };
    let (start, end) = (lengths().find(is_start), lengths().find(is_end));
    let start = start.map(|length| cut.start - length..cut.start);
    let end = end.map(|length| cut.end..cut.end + length);
    start.into_iter().chain(end)
}

/// Agents and the coordinator both redact, and a short secret may be part of the marker's word.
fn is_in_marker(text: &str, range: &Range<usize>) -> bool {
    let mut starts = range.end.saturating_sub(REDACTED.len())..=range.start;
    starts.any(|start| text.as_bytes()[start..].starts_with(REDACTED.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(values: &[&str]) -> Redactor {
        let values: Vec<String> = values.iter().map(|value| value.to_string()).collect();
        Redactor::new(&values, |_| true)
    }

    #[test]
    fn a_secret_is_hidden_however_it_is_escaped() {
        let redactor = redactor(&[r#"p"a\s/s'<é😀%41"#]);
        for written in [
            r#"p"a\s/s'<é😀%41"#,
            r#"p\"a\\s/s'<é😀%41"#,
            r#"p\"a\\s\/s'\u003c\u00E9\ud83d\ude00%41"#,
            r#"p\\\"a\\\\s/s'<\\u00e9\\ud83d\\ude00%41"#,
            r#"p"a\\s/s\'<\xc3\xa9\xf0\x9f\x98\x80%41"#,
            r#"p"a\s/s'\''<é😀%41"#,
            "p%22a%5Cs%2Fs%27%3C%C3%A9%F0%9F%98%80%2541",
        ] {
            let text = format!("é\\n 100% <{written}> \\");
            assert_eq!(redactor.redact(&text), "é\\n 100% <[redacted]> \\");
        }
    }

    #[test]
    fn what_a_cut_leaves_of_a_secret_is_hidden() {
        let redactor = redactor(&["correct-hörse"]);
        for (text, redacted) in [
            ("bad correct-h…", "bad [redacted]…"),
            ("'corr...' is bad", "'[redacted]...' is bad"),
            ("…t-hörse is bad", "…[redacted] is bad"),
            ("correct, and cor…", "correct, and cor…"),
        ] {
            assert_eq!(redactor.redact(text), redacted);
        }
    }

    #[test]
    fn secrets_that_overlap_leave_nothing_and_markers_stay_whole() {
        let redactor = redactor(&["abcdef", "defghi", "act", "one\n  two\n"]);
        let once = redactor.redact("abcdefghi, two acts");
        assert_eq!(once, "[redacted], [redacted] [redacted]s");
        assert_eq!(redactor.redact(&once), once);
        let distinct = redactor.redact_distinctly("abcdef defghi");
        assert_eq!(distinct, "[redacted] [redacted 3]");
    }
}
