//! The names and the constants that a query spells out.

use std::sync::LazyLock;

use regex::Regex;
use rusqlite::types::Value as Sql;

static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let token = r"--[^\n]*|'(?<text>(?:[^']|'')*)'|(?<number>[0-9]+(?:\.[0-9]+)?)|(?<name>\w+)";
    Regex::new(token).expect("every test of an invariant uses it")
});

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"(?i)\b(?:date|time|datetime|julianday|unixepoch|strftime|timediff)\s*\((?:\s*\)|[^()]*'now')";
    Regex::new(call).expect("every test of an invariant uses it")
});

/// The start of a call that asks for the present time.
pub(super) fn clock_call(sql: &str) -> Option<&str> {
    CLOCK.find(sql).map(|call| call.as_str())
}

pub(super) fn mentions(sql: &str, name: &str) -> bool {
    let mut names = TOKEN.captures_iter(sql).filter_map(|it| it.name("name"));
    names.any(|found| found.as_str().eq_ignore_ascii_case(name))
}

/// Each text, and each number with its neighbours: what the query may compare a cell with.
pub(super) fn constants(sql: &str) -> Vec<Sql> {
    let mut all = Vec::new();
    for token in TOKEN.captures_iter(sql) {
        // Without its wildcards, the pattern of a LIKE matches itself.
        let text = token.name("text").map(|it| it.as_str().replace("''", "'"));
        let text = text.map(|text| Sql::Text(text.replace(['%', '*'], "")));
        let number = token.name("number").and_then(|it| it.as_str().parse().ok());
        let numbers = number.into_iter().flat_map(|n: f64| [n, n + 1.0, n - 1.0]);
        for constant in text.into_iter().chain(numbers.map(Sql::Real)) {
            all.extend((!all.contains(&constant)).then_some(constant));
        }
    }
    all
}

/// A table's or a column's name, as SQL that means nothing else.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\"").replace('\0', ""))
}
