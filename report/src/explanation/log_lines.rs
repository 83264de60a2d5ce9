//! Chooses the few lines of the nodes' logs that bear on a trial's outcome.
//!
//! Three rankings take turns: the lines that mention the finding's values, those of a kind that the
//! control never printed, and those nearest to a fault, an exit or an operation of the witness.

use std::collections::{HashMap, HashSet};

use refute_history::error_lines::is_error;
use refute_history::{Interval, LogLine, Logs, Nanos};
use refute_plan::Purpose;
use refute_verdict::LogRecord;
use serde::Serialize;

use super::Inquiry;
use super::timeline::{Anchor, anchors};
use super::values::{Sought, Values};
use crate::words::clipped;

pub(super) const MAX_LINES: usize = 60;
const KEPT_CHARS: usize = 1_000;
/// A value in more lines than this is told apart only by the time.
const MAX_MENTIONS: usize = 40;
/// The same for a value that is merely in the witness, such as a key that many operations share.
const MAX_PASSING_MENTIONS: usize = 6;
/// An agent stamps a line as it reads it, which may be after the client has had its answer.
const STAMP_SLACK: Nanos = 20_000_000;
/// Further from a fault or an operation, a line has no more to do with it than any other.
const NEAR: Nanos = 1_000_000_000;
/// So that one chatty statement does not take all the room.
const MAX_MENTIONING_OF_A_KIND: usize = 8;
const MAX_NEAR_OF_A_KIND: usize = 3;

/// By the id of each finding.
pub type Excerpts = HashMap<String, Excerpt>;

#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    /// The most telling first.
    pub(super) lines: Vec<Chosen>,
    pub(super) total: usize,
    pub(super) comparison: Option<Comparison>,
    pub(super) gap: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Chosen {
    pub line: LogLine,
    /// Among all lines, which are in the order of their times.
    pub place: usize,
    pub mentions: Vec<String>,
    /// Where the control printed no line of its kind: how many this trial did.
    pub not_in_control: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Comparison {
    pub trial: u64,
    pub purpose: Purpose,
    pub had_faults: bool,
    /// How many kinds of line it never printed.
    pub kinds_lacking: usize,
}

/// The lines of one kind: where the one nearest to an anchor is, and how many there are.
struct Kind {
    nearest: (Nanos, usize),
    count: usize,
}

impl Inquiry<'_> {
    /// `read` gives all lines of some logs.
    pub fn excerpt(&self, read: &dyn Fn(&[LogRecord]) -> Logs) -> Excerpt {
        let Some(trial) = self.trial else {
            return Excerpt::default();
        };
        let Logs { mut lines, gap } = read(&trial.logs);
        lines.retain(|it| !it.text.trim().is_empty());
        lines.sort_by_key(|it| it.ts);
        let (anchors, values) = (anchors(self), Values::of(self));
        let kinds = Vec::from_iter(lines.iter().map(|it| kind_of(&it.text)));
        // A log that is not whole cannot show that a line was never printed.
        let control = self.control().map(|it| (it, read(&it.logs)));
        let control = control.filter(|(_, logs)| logs.gap.is_none());
        let new = control
            .as_ref()
            .map(|(_, logs)| new_kinds(&lines, &kinds, logs, &anchors));
        let new = new.unwrap_or_default();
        let mentioning = self.mentioning(&lines, &values, &anchors);
        let rankings = [
            few_of_a_kind(
                mentioning.iter().map(|it| it.0),
                &kinds,
                MAX_MENTIONING_OF_A_KIND,
            ),
            match control {
                Some(_) => errors_first(&new, &lines),
                None => errors(&lines, &kinds, &anchors),
            },
            few_of_a_kind(near(&lines, &anchors), &kinds, MAX_NEAR_OF_A_KIND),
        ];
        let mut taken = HashSet::new();
        let places = in_turn(&rankings).filter(|it| taken.insert(*it));
        let chosen = places.take(MAX_LINES).map(|place| {
            let mentions = mentioning
                .iter()
                .filter(|it| it.0 == place)
                .flat_map(|it| &it.1);
            Chosen {
                line: LogLine {
                    text: clipped(&lines[place].text, KEPT_CHARS),
                    ..lines[place].clone()
                },
                place,
                mentions: mentions.map(|it| values.all[*it].text.clone()).collect(),
                not_in_control: new.get(&kinds[place]).map(|it| it.count),
            }
        });
        Excerpt {
            lines: chosen.collect(),
            total: lines.len(),
            comparison: control.map(|(control, _)| Comparison {
                trial: control.number,
                purpose: control.purpose,
                had_faults: !control.faults.is_empty(),
                kinds_lacking: new.len(),
            }),
            gap,
        }
    }

    /// Each line with the values that it mentions. Rare values and those in question count most.
    fn mentioning(
        &self,
        lines: &[LogLine],
        values: &Values,
        anchors: &[Anchor<'_>],
    ) -> Vec<(usize, Vec<usize>)> {
        // What was printed before the load can hold a value only by chance.
        let each = lines
            .iter()
            .enumerate()
            .filter(|(_, it)| it.ts.is_none_or(|ts| ts >= 0));
        let each = each.map(|(place, it)| (place, values.mentioned_in(&it.text)));
        let mut found = Vec::from_iter(each.filter(|it| !it.1.is_empty()));
        let mut counts = vec![0_usize; values.all.len()];
        (found.iter().flat_map(|it| &it.1)).for_each(|value| counts[*value] += 1);
        let spans = Vec::from_iter(self.witness().iter().map(|op| {
            Interval {
                from_ts: op.invoke_ts,
                to_ts: op
                    .complete_ts
                    .unwrap_or(op.invoke_ts.saturating_add(NEAR))
                    .saturating_add(STAMP_SLACK),
            }
        }));
        found.retain_mut(|(place, mentioned)| {
            let is_during = |ts| spans.iter().any(|it| (it.from_ts..=it.to_ts).contains(&ts));
            if !lines[*place].ts.is_some_and(is_during) {
                let most = |it: &Sought| match (it.is_in_question, it.is_distinctive()) {
                    (true, _) => MAX_MENTIONS,
                    (false, true) => MAX_PASSING_MENTIONS,
                    (false, false) => 0,
                };
                mentioned.retain(|it| counts[*it] <= most(&values.all[*it]));
            }
            !mentioned.is_empty()
        });
        let weight = |value: &usize| {
            let sought = &values.all[*value];
            let factor = |is: bool| if is { 8 } else { 1 };
            10_000 * factor(sought.is_in_question) * factor(sought.is_distinctive())
                / counts[*value]
        };
        found.sort_by_cached_key(|(place, mentioned)| {
            let weight: usize = mentioned.iter().map(weight).sum();
            (std::cmp::Reverse(weight), distance(&lines[*place], anchors))
        });
        found
    }
}

/// A hash of a line without the words that hold a digit, such as times, counts and most ids.
pub(super) fn kind_of(line: &str) -> u64 {
    // FNV-1a.
    let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    let (mut hash, mut follows_status) = (0xcbf2_9ce4_8422_2325, false);
    let bytes = line.as_bytes();
    for word in bytes.split(|it| it.is_ascii() && !it.is_ascii_alphanumeric()) {
        // A request that failed is another kind of line than one that did not.
        let is_failure = follows_status && matches!(word, [b'4' | b'5', b'0'..=b'9', b'0'..=b'9']);
        if word.is_empty() {
            continue;
        } else if is_failure || !word.iter().any(u8::is_ascii_digit) {
            hash = word.iter().chain(b" ").fold(hash, mix);
        } else if word.len() == 1 {
            // The version in `HTTP/1.1" 500`.
            continue;
        }
        follows_status = [&b"http"[..], b"status", b"code"]
            .iter()
            .any(|it| word.eq_ignore_ascii_case(it));
    }
    hash
}

fn distance(line: &LogLine, anchors: &[Anchor<'_>]) -> Nanos {
    let each = anchors
        .iter()
        .filter_map(|it| Some(it.ts.saturating_sub(line.ts?).saturating_abs()));
    each.min().unwrap_or(Nanos::MAX)
}

fn kinds_among(
    lines: &[LogLine],
    kinds: &[u64],
    anchors: &[Anchor<'_>],
    is_wanted: impl Fn(u64) -> bool,
) -> HashMap<u64, Kind> {
    let mut all: HashMap<u64, Kind> = HashMap::new();
    for (place, kind) in kinds.iter().enumerate().filter(|it| is_wanted(*it.1)) {
        let nearest = (distance(&lines[place], anchors), place);
        let known = all.entry(*kind).or_insert(Kind { nearest, count: 0 });
        (known.nearest, known.count) = (known.nearest.min(nearest), known.count + 1);
    }
    all
}

fn new_kinds(
    lines: &[LogLine],
    kinds: &[u64],
    control: &Logs,
    anchors: &[Anchor<'_>],
) -> HashMap<u64, Kind> {
    let usual: HashSet<u64> = control.lines.iter().map(|it| kind_of(&it.text)).collect();
    kinds_among(lines, kinds, anchors, |kind| !usual.contains(&kind))
}

/// One line of each kind.
fn errors_first(kinds: &HashMap<u64, Kind>, lines: &[LogLine]) -> Vec<usize> {
    let mut all = Vec::from_iter(kinds.values().map(|it| it.nearest));
    all.sort_unstable();
    // Telling an error is slow, and random words can make every line a kind of its own.
    all.truncate(100 * MAX_LINES);
    all.sort_by_cached_key(|(_, place)| !is_error(&lines[*place].text));
    all.into_iter().map(|(_, place)| place).collect()
}

/// With no control to compare with, errors are the best guess at what is unusual.
fn errors(lines: &[LogLine], kinds: &[u64], anchors: &[Anchor<'_>]) -> Vec<usize> {
    let all = errors_first(&kinds_among(lines, kinds, anchors, |_| true), lines);
    all.into_iter()
        .take_while(|it| is_error(&lines[*it].text))
        .collect()
}

/// The lines just before and after each anchor, the anchors taking turns.
fn near(lines: &[LogLine], anchors: &[Anchor<'_>]) -> Vec<usize> {
    let each = anchors.iter().map(|anchor| {
        let split = lines.partition_point(|it| it.ts.is_none_or(|ts| ts <= anchor.ts));
        let is_near =
            |place: &usize| distance(&lines[*place], std::slice::from_ref(anchor)) <= NEAR;
        let is_there = |place: &usize| anchor.node.is_none_or(|node| *lines[*place].node == *node);
        let before = (0..split)
            .rev()
            .take_while(|it| anchor.is_an_end || is_near(it));
        let before = before
            .filter(is_there)
            .take(if anchor.is_an_end { 12 } else { 3 });
        let after = (split..lines.len())
            .take_while(is_near)
            .filter(is_there)
            .take(2);
        Vec::from_iter(in_turn(&[before.collect(), after.collect()]))
    });
    in_turn(&Vec::from_iter(each)).collect()
}

/// The first of each list, then the second of each, and so on.
fn in_turn(lists: &[Vec<usize>]) -> impl Iterator<Item = usize> {
    let longest = lists.iter().map(Vec::len).max().unwrap_or(0);
    (0..longest).flat_map(|rank| lists.iter().filter_map(move |it| it.get(rank).copied()))
}

fn few_of_a_kind(
    places: impl IntoIterator<Item = usize>,
    kinds: &[u64],
    most: usize,
) -> Vec<usize> {
    let mut taken: HashMap<u64, HashSet<usize>> = HashMap::new();
    let few = places.into_iter().filter(|place| {
        let alike = taken.entry(kinds[*place]).or_default();
        alike.len() < most && alike.insert(*place)
    });
    few.take(MAX_LINES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_differ_in_their_numbers_are_one_kind_unless_a_request_failed() {
        let alike = |one, other| kind_of(one) == kind_of(other);
        assert!(alike(
            "12:00:01 charged order 7 for 3f9a",
            "12:10:44 charged order 417 for 77be"
        ));
        assert!(!alike("charged order 7", "refunded order 7"));
        assert!(!alike("оплачен 7", "отменён 7"));
        assert!(alike(
            r#""POST /a/1 HTTP/1.1" 200 5"#,
            r#""POST /a/404 HTTP/1.1" 201 500"#
        ));
        assert!(!alike(
            r#""POST /a HTTP/1.1" 200 -"#,
            r#""POST /a HTTP/1.1" 503 -"#
        ));
        assert!(!alike(r#"{"status":200}"#, r#"{"status":409}"#));
    }
}
