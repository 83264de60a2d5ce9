//! The violations of a key with appends that need no search of its whole history.
//!
//! Each way only names a few suspect calls. A small search then decides whether they are a witness.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use refute_history::Nanos;

use super::object::{Action, Call, Object, ValueId};
use super::sweep::Limits;
use super::witness;
use crate::Budget;

/// A stretch in which no more calls than this are open at once is searched on its own.
const CALM_OPEN_CALLS: usize = 6;

/// Texts compared, for each call of the history and for one `get`.
const STEPS_PER_CALL: usize = 20_000;
const STEPS_PER_GET: usize = 200_000;

/// Longer spellings are given the benefit of the doubt, which keeps the stack short.
const MAX_WORDS: usize = 512;

/// Comparisons of states for all the suspects, which is enough for at least so many.
const WORK: u64 = 40_000_000;
const SUSPECTS_AT_LEAST: u64 = 20;

const MAX_RIVALS: usize = 64;

pub fn find(object: &Object<'_>, budget: &Budget) -> Option<Vec<u32>> {
    let (mut suspects, calm) = survey(object, budget);
    // The whole history is left to the search that follows.
    let certain = witness::required(&object.calls).len();
    suspects.extend(
        calm.into_iter()
            .filter(|it| (2..certain).contains(&it.len())),
    );
    confirm(object, suspects, WORK, budget)
}

/// Tries the `get` at which a search got stuck with each other one near it, since two answers may
/// need the same put or append. The latest calls before the two say what they can start from.
pub fn rivals(object: &Object<'_>, at: Nanos, round: u32, budget: &Budget) -> Option<Vec<u32>> {
    let certain = || object.calls.iter().filter(|call| !call.optional);
    let gets = || certain().rev().filter(|call| !call.mutates());
    let stuck = gets().find(|get| get.end == at)?;
    let others = gets().filter(|get| get.begin <= at && get.op != stuck.op);
    let suspects = others.take(MAX_RIVALS).map(|other| {
        let begin = other.begin.min(stuck.begin);
        let latest = [Action::Write, Action::Read]
            .map(|action| certain().rfind(|call| call.action == action && call.end < begin));
        let calls = latest.into_iter().flatten().chain([other, stuck]);
        calls.map(|call| call.op).collect()
    });
    confirm(object, suspects, WORK << round.min(32), budget)
}

fn confirm(
    object: &Object<'_>,
    suspects: impl IntoIterator<Item = Vec<u32>>,
    mut work: u64,
    budget: &Budget,
) -> Option<Vec<u32>> {
    let each = work / SUSPECTS_AT_LEAST;
    suspects.into_iter().find(|suspect| {
        if work == 0 || budget.is_expired() {
            return false;
        }
        let mut limits = Limits {
            work: each,
            ..witness::SHRINKING
        };
        let is_witness = witness::holds(object, suspect, &mut limits, budget);
        work = work.saturating_sub(each - limits.work + object.calls.len() as u64);
        is_witness
    })
}

/// Each `get` that seems not to follow from a call before it, with that call; and the calm
/// stretches, the last first.
fn survey(object: &Object<'_>, budget: &Budget) -> (Vec<Vec<u32>>, Vec<Vec<u32>>) {
    let calls = &object.calls;
    let (mut suspects, mut calm) = (Vec::new(), vec![Vec::new()]);
    let mut open = BinaryHeap::new();
    // Of the puts, appends and `get`s that have ended, the last to have begun.
    let mut latest: [Option<&Call>; 3] = [None; 3];
    let mut writers: Vec<&Call> = Vec::new();
    let mut steps = STEPS_PER_CALL * calls.len();
    for (position, call) in calls.iter().enumerate() {
        while let Some(&Reverse((end, ended))) = open.peek()
            && end < call.begin
        {
            open.pop();
            let ended: &Call = &calls[ended];
            let kind = &mut latest[match ended.action {
                Action::Write => 0,
                Action::Append => 1,
                _ => 2,
            }];
            *kind = kind
                .filter(|other| other.begin > ended.begin)
                .or(Some(ended));
        }
        writers.extend(call.mutates().then_some(call));
        if call.optional {
            continue;
        }
        match calm.last_mut() {
            Some(stretch) if open.len() < CALM_OPEN_CALLS => stretch.push(call.op),
            Some(stretch) if stretch.is_empty() => {}
            _ => calm.push(Vec::new()),
        }
        open.push(Reverse((call.end, position)));
        if call.mutates() || steps == 0 || budget.is_expired() {
            continue;
        }
        let since = latest[0].map_or(Nanos::MIN, |put| put.begin);
        writers.retain(|writer| writer.end >= since);
        let during = calls[position..]
            .iter()
            .take_while(|it| it.begin <= call.end);
        let mut speller = Speller {
            object,
            writers: writers
                .iter()
                .copied()
                .chain(during.filter(|it| it.mutates()))
                .collect(),
            steps: STEPS_PER_GET.min(steps),
        };
        speller.writers.sort_by_key(|writer| Reverse(writer.end));
        let answer = object.text(call.old);
        let newer = latest[1..]
            .iter()
            .filter(|it| it.is_some_and(|it| it.begin >= since));
        let mut anchors = latest[..1].iter().chain(newer);
        if let Some(anchor) = anchors.find(|&&it| !speller.spells(answer, it, call.end, 0)) {
            let first = anchor.or_else(|| calls.iter().find(|it| !it.optional));
            suspects.push(first.into_iter().chain([call]).map(|it| it.op).collect());
        }
        steps = steps.saturating_sub(STEPS_PER_GET.min(steps) - speller.steps + writers.len());
    }
    calm.reverse();
    (suspects, calm)
}

struct Speller<'a> {
    object: &'a Object<'a>,
    /// Those that are not used yet, the last to end first.
    writers: Vec<&'a Call>,
    steps: usize,
}

impl Speller<'_> {
    /// Whether the key seems able to hold `text` by `time`, and after the anchor or else the start.
    fn spells(&mut self, text: &[u8], anchor: Option<&Call>, time: Nanos, words: usize) -> bool {
        let object = self.object;
        let is_there = match anchor.map(|it| (it.action, it)) {
            None => object.starts.iter().any(|&it| object.text(it) == text),
            Some((Action::Read, get)) => object.text(get.old) == text,
            Some((Action::Write, put)) => object.text(put.new) == text,
            Some((_, append)) => text.ends_with(object.text(append.new)),
        };
        self.steps = self.steps.saturating_sub(self.writers.len());
        if is_there || self.steps == 0 || words == MAX_WORDS {
            return true;
        }
        let mut tried: Vec<ValueId> = Vec::new();
        for place in 0..self.writers.len() {
            let writer = self.writers[place];
            if anchor.is_some_and(|anchor| writer.end < anchor.begin) {
                break;
            }
            let rest = text.strip_suffix(object.text(writer.new));
            let Some(rest) = rest.filter(|_| writer.begin <= time) else {
                continue;
            };
            if writer.action == Action::Write && rest.is_empty() {
                return true;
            } else if writer.action == Action::Append && !tried.contains(&writer.new) {
                tried.push(writer.new);
                self.writers.remove(place);
                let is_spelt = self.spells(rest, anchor, time.min(writer.end), words + 1);
                self.writers.insert(place, writer);
                if is_spelt {
                    return true;
                }
            }
        }
        false
    }
}
