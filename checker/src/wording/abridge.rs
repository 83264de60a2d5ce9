//! Shortens a long value without cutting a number, or leaving out an element that matters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use refute_history::Value;

/// A longer run of digits is data rather than a number, and may be cut.
const MAX_NUMBER_BYTES: usize = 40;
/// An element can be repeated a million times. A few copies show that, and a sentence counts them.
const MAX_COPIES_SHOWN: usize = 5;
/// So short a list is a transaction's step or a log's entry, which means nothing without all its parts.
const TUPLE_ITEMS: usize = 3;

/// `value` as JSON of about `chars` characters, and as many more as the elements of `focus` need.
pub fn abridged(value: &Value, focus: &[Value], chars: usize) -> String {
    let json = value.to_string();
    if json.chars().nth(chars).is_none() || focus.contains(value) {
        return json;
    }
    let part = |part| abridged(part, focus, chars);
    match value {
        Value::List(items) => {
            let has = |index, element: &Value| copies(&items[index], element) > 0;
            let shown = some_items(items.len(), |index| part(&items[index]), has, focus, chars);
            format!("[{shown}]")
        }
        Value::Map(pairs) => {
            let has = |index: usize, element: &Value| {
                pairs[index].0 == *element || copies(&pairs[index].1, element) > 0
            };
            let pair = |index: usize| {
                let (key, value) = &pairs[index];
                let key = abridged(&key.to_plain().as_str().into(), focus, chars);
                format!("{key}:{}", part(value))
            };
            format!("{{{}}}", some_items(pairs.len(), pair, has, focus, chars))
        }
        Value::Text(_) => some_text(&json, focus, chars),
        Value::Null | Value::Bool(_) | Value::Int(_) | Value::Float(_) => json,
    }
}

/// How often `element` is in `value`, at any depth.
pub fn copies(value: &Value, element: &Value) -> usize {
    match value {
        _ if value == element => 1,
        Value::List(items) => items.iter().map(|item| copies(item, element)).sum(),
        _ => 0,
    }
}

/// The first items, those in focus and the last ones, which tell how far a read got.
fn some_items(
    count: usize,
    word: impl Fn(usize) -> String,
    has: impl Fn(usize, &Value) -> bool,
    focus: &[Value],
    chars: usize,
) -> String {
    let mut kept = match count <= TUPLE_ITEMS {
        true => BTreeSet::from_iter(0..count),
        false => BTreeSet::from([count - 1]),
    };
    for element in focus {
        let holders = (0..count).filter(|&index| has(index, element));
        kept.extend(holders.take(MAX_COPIES_SHOWN));
    }
    // Each item is worded once, since wording it again at every depth would be exponential.
    let mut words: BTreeMap<_, _> = kept.into_iter().map(|index| (index, word(index))).collect();
    let mut fill = |indexes: &mut dyn Iterator<Item = usize>, mut room: usize| {
        for index in indexes {
            let text = words.get(&index).cloned().unwrap_or_else(|| word(index));
            let Some(left) = room.checked_sub(text.chars().count() + 1) else {
                break;
            };
            room = left;
            words.insert(index, text);
        }
    };
    fill(&mut (0..count / 2), chars / 4);
    fill(&mut (count / 2..count).rev(), chars / 2);
    let (mut parts, mut next) = (Vec::new(), 0);
    for (index, text) in words {
        parts.extend((index > next).then(|| "…".to_owned()));
        parts.push(text);
        next = index + 1;
    }
    parts.join(",")
}

/// The start of a quoted text, its end, and where it holds a text that is in focus.
fn some_text(json: &str, focus: &[Value], chars: usize) -> String {
    let offsets = || json.char_indices().map(|(offset, _)| offset);
    let head = offsets().nth((chars / 4).max(1)).unwrap_or(json.len());
    let tail = offsets().nth_back(3 * chars / 4).unwrap_or(0);
    let mut kept: Vec<Range<usize>> = vec![0..head, tail..json.len()];
    for element in focus
        .iter()
        .filter(|element| element.as_text().is_some_and(|t| !t.is_empty()))
    {
        let quoted = element.to_string();
        let found = json.match_indices(&quoted[1..quoted.len() - 1]);
        let found = found.map(|(at, text)| at..at + text.len());
        kept.extend(found.take(MAX_COPIES_SHOWN));
    }
    kept.sort_by_key(|range| range.start);
    let (mut shown, mut next) = (String::new(), 0);
    for range in kept {
        let start = outside_number(json, range.start).start.max(next);
        let end = outside_number(json, range.end).end.max(start);
        shown.extend((start > next).then_some('…'));
        shown += &json[start..end];
        next = end;
    }
    shown
}

/// The nearest byte offsets before and after `at` where a cut leaves every number whole.
pub fn outside_number(text: &str, at: usize) -> Range<usize> {
    let bytes = text.as_bytes();
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let splits = |&at: &usize| match at.checked_sub(1).map(|before| (before, bytes[before])) {
        Some((_, b'0'..=b'9')) => {
            is_digit(at) || (bytes.get(at) == Some(&b'.') && is_digit(at + 1))
        }
        Some((_, b'-')) => is_digit(at),
        Some((point, b'.')) => is_digit(at) && point.checked_sub(1).is_some_and(is_digit),
        _ => false,
    };
    let start = (0..=at).rev().take(MAX_NUMBER_BYTES).find(|at| !splits(at));
    let end = (at..=text.len())
        .take(MAX_NUMBER_BYTES)
        .find(|at| !splits(at));
    start.zip(end).map_or(at..at, |(start, end)| start..end)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(value: serde_json::Value, focus: serde_json::Value, chars: usize) -> String {
        let focus: Vec<Value> = serde_json::from_value(focus).unwrap();
        abridged(&serde_json::from_value(value).unwrap(), &focus, chars)
    }

    #[test]
    fn a_list_loses_whole_items_and_keeps_those_in_focus() {
        let list = json!(Vec::from_iter((1000..1100).chain([1069, 7])));
        assert_eq!(shown(list.clone(), json!([]), 24), "[1000,…,1099,1069,7]");
        assert_eq!(shown(list, json!([1069]), 0), "[…,1069,…,1069,7]");
        let log = json!([[0, 50], [1, 51], [2, 52], [3, 53]]);
        assert_eq!(shown(log, json!([[1, 51]]), 8), "[…,[1,51],…,[3,53]]");
        let ledger = json!({"a": 10, "b": 20, "c": -30, "d": 40, "e": 50});
        assert_eq!(shown(ledger, json!(["c"]), 8), r#"{…,"c":-30,…,"e":50}"#);
        assert_eq!(shown(json!([]), json!([]), 0), "[]");
    }

    #[test]
    fn a_text_is_cut_between_its_numbers_at_any_width() {
        let numbers: Vec<String> = (1000..1050).map(|n| format!("-{n}.25")).collect();
        for chars in 0..100 {
            let text = shown(json!(numbers.join("é")), json!(["1020."]), chars);
            let mut parts = text.split(['"', 'é', '…']).filter(|part| !part.is_empty());
            assert!(
                parts.all(|part| numbers.iter().any(|n| n == part)),
                "{text}"
            );
            assert!(text.contains("-1020.25") && text.contains('…'), "{text}");
        }
    }

    #[test]
    fn endless_digits_and_endless_copies_stay_short() {
        assert!(shown(json!("7".repeat(100_000)), json!([]), 80).len() < 200);
        assert!(shown(json!(vec![7; 100_000]), json!([7]), 80).len() < 200);
    }
}
