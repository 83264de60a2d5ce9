//! The values that a finding is about, and where a line of text mentions them.

use aho_corasick::AhoCorasick;
use refute_history::{OpType, Value};
use refute_verdict::Invariant;

use super::Inquiry;

/// A longer list is a whole state, whose elements are not what the finding is about.
const MAX_PLAIN_IN_VALUE: usize = 24;
const MAX_VALUES: usize = 64;
const MAX_VALUE_BYTES: usize = 200;
/// A shorter value turns up in lines by chance.
const DISTINCTIVE_BYTES: usize = 3;

pub(super) struct Sought {
    pub text: String,
    /// The checker names it. The others are merely in the witness.
    pub is_in_question: bool,
}

impl Sought {
    pub fn is_distinctive(&self) -> bool {
        self.text.len() >= DISTINCTIVE_BYTES
    }
}

pub(super) struct Values {
    pub all: Vec<Sought>,
    matcher: Option<AhoCorasick>,
}

impl Values {
    pub fn of(inquiry: &Inquiry<'_>) -> Values {
        let kind = inquiry.finding.map(|it| &it.kind);
        let checks = inquiry.trial.iter().flat_map(|it| &it.checks);
        let mut anomalies = checks.flat_map(|it| &it.check.anomalies);
        let rows = anomalies.find(|it| Some(&it.kind) == kind);
        let rows = rows.map(Invariant::values_in).unwrap_or_default();
        let witness = inquiry.witness();
        let in_question = witness.iter().flat_map(|op| &op.in_question).chain(&rows);
        let of_ops = witness.iter().flat_map(|op| {
            let parts = [&op.key, &op.input, &op.output]
                .into_iter()
                .flat_map(plain_parts);
            // In a transaction, each step starts with its verb.
            let is_verb =
                |it: &String| op.op_type == OpType::Txn && ["r", "w", "append"].contains(&&**it);
            parts.filter(move |it| !is_verb(it))
        });
        let in_question = in_question.flat_map(plain_parts).map(|it| (it, true));
        let mut all: Vec<Sought> = Vec::new();
        for (text, is_in_question) in in_question.chain(of_ops.map(|it| (it, false))) {
            let is_new = !all.iter().any(|known| known.text == text);
            if is_new && all.len() < MAX_VALUES && (1..=MAX_VALUE_BYTES).contains(&text.len()) {
                all.push(Sought {
                    text,
                    is_in_question,
                });
            }
        }
        let matcher = AhoCorasick::new(all.iter().map(|it| &it.text)).ok();
        Values { all, matcher }
    }

    /// The places in `all` of those that stand in the line as words of their own.
    pub fn mentioned_in(&self, line: &str) -> Vec<usize> {
        let matcher = self.matcher.iter().filter(|_| !self.all.is_empty());
        let found = matcher.flat_map(|it| it.find_overlapping_iter(line));
        let whole = found.filter(|it| stands_alone(line.as_bytes(), it.start(), it.end()));
        let mut places = Vec::from_iter(whole.map(|it| it.pattern().as_usize()));
        places.sort_unstable();
        places.dedup();
        places
    }
}

/// Its numbers and texts, as a program would print them.
fn plain_parts(value: &Value) -> Vec<String> {
    let mut parts = Vec::new();
    for_each_plain(value, &mut |it| parts.push(it.to_plain()));
    if parts.len() > MAX_PLAIN_IN_VALUE {
        parts.clear();
    }
    parts
}

pub(super) fn for_each_plain(value: &Value, visit: &mut impl FnMut(&Value)) {
    match value {
        Value::Null | Value::Bool(_) => {}
        Value::Int(_) | Value::Float(_) | Value::Text(_) => visit(value),
        Value::List(items) => items.iter().for_each(|it| for_each_plain(it, visit)),
        Value::Map(pairs) => pairs.iter().for_each(|it| for_each_plain(&it.1, visit)),
    }
}

/// `17` is in `order-17` and `id=17,`. It is not in `170`, `10.17.0.1` or `12:17:03`.
fn stands_alone(line: &[u8], start: usize, end: usize) -> bool {
    let joins = |edge: u8, next: Option<&u8>, beyond: Option<&u8>| match next {
        Some(b'.' | b':' | b'-' | b'/') => {
            edge.is_ascii_digit() && beyond.is_some_and(u8::is_ascii_digit)
        }
        Some(next) => edge.is_ascii_alphanumeric() && next.is_ascii_alphanumeric(),
        None => false,
    };
    let before = |by: usize| line.get(start.checked_sub(by)?);
    !joins(line[start], before(1), before(2))
        && !joins(line[end - 1], line.get(end), line.get(end + 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_not_found_within_another_or_in_a_time_or_an_address() {
        let has = |line: &str| {
            let start = line.find("17").unwrap();
            stands_alone(line.as_bytes(), start, start + 2)
        };
        for line in [
            "17",
            "order-17 paid",
            "GET /orders/17.",
            r#"{"id":17}"#,
            "é17é",
        ] {
            assert!(has(line), "{line}");
        }
        for line in ["170", "a17", "10.17.0.1", "12:17:03", "2026-01-17", "17.5"] {
            assert!(!has(line), "{line}");
        }
    }
}
