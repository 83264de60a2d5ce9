//! Numbers, times and other people's text, as every view words them.

use std::fmt::Display;

use refute_history::text::harmless;
use refute_history::{Nanos, Tally, Timeline};
use refute_plan::{Cell, value_text};
use refute_verdict::wording::outside_number;

/// For the content of an element or a quoted attribute, in HTML, SVG and XML alike.
pub(crate) fn escaped(text: &str) -> String {
    harmless(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// A relative address that can only name a file below the report.
pub(crate) fn address(path: &str) -> String {
    let encoded = path.bytes().map(|byte| match byte {
        b'/' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    format!("./{}", encoded.collect::<String>())
}

/// The start of a text. A number that the limit would cut is left out whole.
pub(crate) fn clipped(text: &str, characters: usize) -> String {
    let offset = |place| text.char_indices().nth(place).map(|(offset, _)| offset);
    match offset(characters).and(offset(characters.saturating_sub(1))) {
        None => text.to_owned(),
        Some(end) => format!("{}…", &text[..outside_number(text, end).start]),
    }
}

/// `1,204`.
pub(crate) fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (place, digit) in digits.chars().enumerate() {
        if place > 0 && (digits.len() - place).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 round`, `1,204 rounds`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

pub(crate) fn tally(ops: Tally) -> String {
    let [ok, fail, unknown] = [ops.ok, ops.fail, ops.unknown].map(grouped);
    format!("{ok} ok, {fail} failed, {unknown} unknown")
}

/// With at most that many decimals, and no zero at their end.
pub(crate) fn decimal(value: f64, places: usize) -> String {
    let text = format!("{value:.places$}");
    match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text,
    }
}

/// To three digits, in the largest of the units that it fills.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let unit = units.iter().rfind(|(size, _)| value.abs() >= *size);
    let (size, name) = unit.unwrap_or(&units[0]);
    let places = match (value / size).abs() {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{}{name}", decimal(value / size, places))
}

/// `250`, `1.2k`.
pub(crate) fn amount(value: f64) -> String {
    scaled(value, &[(1.0, ""), (1e3, "k"), (1e6, "M")])
}

pub(crate) fn bytes(value: f64) -> String {
    let units = [(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB")];
    scaled(value, &units)
}

/// A length of time: `6.55 ms`, `2.5 min`.
pub(crate) fn length(nanos: f64) -> String {
    let units = [
        (1.0, " ns"),
        (1e3, " µs"),
        (1e6, " ms"),
        (1e9, " s"),
        (60e9, " min"),
        (3600e9, " h"),
    ];
    scaled(nanos, &units)
}

pub(crate) fn millis(millis: u64) -> String {
    length(millis as f64 * 1e6)
}

pub(crate) fn seconds(ts: Nanos) -> String {
    format!("{:.3} s", ts as f64 / 1e9)
}

pub(crate) fn moment(timeline: Timeline, ts: Nanos) -> String {
    match timeline {
        Timeline::Lines => format!("line {ts}"),
        Timeline::Events => format!("event {ts}"),
        Timeline::Nanos if ts.unsigned_abs() < 1_000_000 => format!("{ts} ns"),
        Timeline::Nanos => seconds(ts),
    }
}

/// A cell in which each value that `clip` shortens has become that shorter text.
pub(crate) fn clipped_cell(cell: &Cell, clip: impl Fn(&str) -> String) -> Cell {
    let mut cell = cell.clone();
    for value in cell.values_mut() {
        let text = clip(&value_text(value));
        if text != value_text(value) {
            *value = text.into();
        }
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_keep_their_size() {
        assert_eq!(grouped(1_234_567), "1,234,567");
        assert_eq!(grouped(100), "100");
        assert_eq!(length(6_549_013.0), "6.55 ms");
        assert_eq!(length(100e6), "100 ms");
        assert_eq!(length(150e9), "2.5 min");
        assert_eq!(amount(0.0), "0");
    }

    #[test]
    fn a_text_is_not_clipped_within_a_number() {
        assert_eq!(clipped("é 12 3456 7", 8), "é 12 …");
        assert_eq!(clipped("é 12 3456 7", 10), "é 12 3456…");
        assert_eq!(clipped("é 12 3456 7", 11), "é 12 3456 7");
    }

    #[test]
    fn a_path_cannot_become_another_kind_of_address() {
        assert_eq!(address("javascript:a(\" )"), "./javascript%3Aa%28%22%20%29");
    }
}
