//! The answers that are still to be spelt, and from them an estimate of what a state has cost.
//!
//! Costs are in appends. They only rank states, so no answer depends on their being right.

use std::collections::BTreeMap;
use std::ops::Range;

use refute_history::Nanos;
use rustc_hash::FxHashMap;

use super::{State, draw};
use crate::linearizability::object::{Action, Call, UNSEEN, ValueId};
use crate::linearizability::sweep::open::Open;
use crate::linearizability::sweep::slots::Slots;
use crate::linearizability::texts::Texts;

/// How many of the calls that have not begun are looked at for `get`s.
const LOOKAHEAD_CALLS: usize = 100;

/// With more distinct appends than this, few repeat, and their supply is not counted.
const MAX_COUNTED_WORDS: usize = 64;

/// The usual weights. They were found by trial, on histories of 30 to 100 clients.
const USUAL: Weights = Weights {
    put: 3.0,
    expiring: 0.3,
    owed: 0.85,
    future: 0.7,
};
const WAITING_GET: f32 = 0.1;
const UNCOVERED_CALL: f32 = 0.02;
const HOPELESS_GET: f32 = 1000.0;

/// How far a seed moves each weight and each call's price, as shares, and each `get`'s cost.
const WEIGHT_SPREAD: f32 = 0.4;
const PRICE_SPREAD: f32 = 0.5;
const GET_SPREAD: f32 = 0.3;

#[derive(Clone, Copy)]
struct Weights {
    put: f32,
    /// The share of its price that a call has when it is about to end.
    expiring: f32,
    /// The share of their price that calls have which an open `get` needs, and a later one.
    owed: f32,
    future: f32,
}

/// A `get` that is open, or is about to begin.
pub struct Target<const W: usize> {
    pub answer: ValueId,
    pub slot: Option<usize>,
    length: usize,
    /// The length of the shortest put with which it begins.
    head: usize,
    /// How much of it the target before it shares.
    shared: usize,
    needs: Vec<Need<W>>,
    /// Its cost: for each append that it lacks, and for being unanswered at all.
    rate: f32,
    fee: f32,
}

/// So many of the open calls `among` must be left, since those that begin later are too few.
struct Need<const W: usize> {
    /// It is met once more bytes than this are spelt. For a put, any beginning will do.
    at: Option<usize>,
    among: Slots<W>,
    count: u32,
}

pub struct Targets<'a, const W: usize> {
    pub texts: &'a Texts<'a>,
    calls: &'a [Call],
    /// The texts of puts and of appends, each with the times at which those calls begin.
    puts: BTreeMap<&'a [u8], Vec<Nanos>>,
    put_lengths: Vec<usize>,
    words: Vec<(ValueId, Vec<Nanos>)>,
    word_length: f32,
    /// Without one, the weights are the usual ones.
    pub seed: Option<u64>,
    weights: Weights,
    /// Sorted by answer.
    pub all: Vec<Target<W>>,
    prices: Vec<f32>,
    continuing: FxHashMap<ValueId, (Range<usize>, usize)>,
}

impl<'a, const W: usize> Targets<'a, W> {
    pub fn new(calls: &'a [Call], texts: &'a Texts<'a>) -> Targets<'a, W> {
        let mut puts = BTreeMap::<_, Vec<_>>::new();
        let mut words = BTreeMap::<_, Vec<_>>::new();
        let (mut appends, mut bytes) = (0, 0);
        for call in calls {
            if call.action == Action::Write && call.new != UNSEEN {
                puts.entry(texts.text(call.new))
                    .or_default()
                    .push(call.begin);
            } else if call.action == Action::Append && !texts.suffix(call.new).is_empty() {
                (appends, bytes) = (appends + 1, bytes + texts.suffix(call.new).len());
                words.entry(call.new).or_default().push(call.begin);
            }
        }
        let mut put_lengths = Vec::from_iter(puts.keys().map(|text| text.len()));
        put_lengths.sort_unstable();
        put_lengths.dedup();
        let is_counted = words.len() <= MAX_COUNTED_WORDS;
        Targets {
            texts,
            calls,
            puts,
            put_lengths,
            words: words.into_iter().filter(|_| is_counted).collect(),
            word_length: bytes.max(1) as f32 / appends.max(1) as f32,
            seed: None,
            weights: USUAL,
            all: Vec::new(),
            prices: vec![0.0; Slots::<W>::CAPACITY],
            continuing: FxHashMap::default(),
        }
    }

    fn noise(&self, what: u64) -> f32 {
        self.seed.map_or(0.0, |seed| draw(seed, what))
    }

    /// Prepares for the end of a call, when those from `next` on have not begun.
    pub fn aim(&mut self, open: &Open<W>, ending: usize, next: usize) {
        let vary = |usual, number: u64| usual * (1.0 + WEIGHT_SPREAD * self.noise(number << 32));
        let weights = Weights {
            put: vary(USUAL.put, 1),
            expiring: vary(USUAL.expiring, 2),
            owed: vary(USUAL.owed, 3),
            future: vary(USUAL.future, 4),
        };
        self.weights = weights;
        for slot in open.all - open.observers {
            let call = &open.calls[slot];
            let sooner = open
                .all
                .into_iter()
                .filter(|&it| open.calls[it].end < call.end);
            let life = (2.0 * sooner.count() as f32 / open.all.count() as f32).min(1.0);
            let full = if open.writes.has(slot) {
                weights.put
            } else {
                1.0
            };
            self.prices[slot] = full
                * (weights.expiring + (1.0 - weights.expiring) * life)
                * (1.0 + PRICE_SPREAD * self.noise(call.op.into()));
        }
        self.prices[ending] = 0.0;

        // No `get` can see the present text once a later put has ended.
        let mut horizon = Nanos::MAX;
        let later = self.calls[next..].iter().take(LOOKAHEAD_CALLS);
        let later = later.take_while(|call| {
            if call.action == Action::Write {
                horizon = horizon.min(call.end);
            }
            call.begin <= horizon
        });
        let later = later.filter(|call| call.action == Action::Read);
        let present = open
            .observers
            .into_iter()
            .map(|it| (&open.calls[it], Some(it)));
        let mut gets = Vec::from_iter(present.chain(later.map(|call| (call, None))));
        gets.sort_by_key(|(get, _)| get.old);

        self.all.clear();
        self.continuing.clear();
        let mut before: &[u8] = &[];
        for (get, slot) in gets {
            let text = self.texts.text(get.old);
            let (head, needs) = self.needs(open, text, open.calls[ending].end..get.end);
            let bias = slot.map_or(0.0, |_| GET_SPREAD * self.noise(get.op.into()));
            self.all.push(Target {
                answer: get.old,
                slot,
                length: text.len(),
                head,
                shared: text.iter().zip(before).take_while(|(a, b)| a == b).count(),
                needs,
                rate: slot.map_or(weights.future, |_| weights.owed + bias),
                fee: slot.map_or(0.0, |_| WAITING_GET + bias),
            });
            before = text;
        }
    }

    /// The length of the answer's put, and what it needs beyond the calls that begin in `time`.
    fn needs(&self, open: &Open<W>, text: &[u8], time: Range<Nanos>) -> (usize, Vec<Need<W>>) {
        let supply = |begins: &[Nanos]| {
            let begun = |by: Nanos| begins.partition_point(|&begin| begin <= by);
            begun(time.end).saturating_sub(begun(time.start))
        };
        let those = |kind: Slots<W>, fits: &dyn Fn(ValueId) -> bool| {
            let mut slots = Slots::NONE;
            (kind.into_iter()).for_each(|slot| slots.set(slot, fits(open.calls[slot].new)));
            slots
        };
        let lengths = self.put_lengths.iter();
        let mut puts = lengths.filter_map(|&it| Some((it, self.puts.get(text.get(..it)?)?)));
        let head = puts.clone().next().map_or(0, |(length, _)| length);

        let (mut words, mut at) = (Vec::new(), head);
        let begins = |at: usize, word| text[at..].starts_with(self.texts.suffix(word));
        while let Some(word) = self.words.iter().position(|it| begins(at, it.0)) {
            words.push((at, word));
            at += self.texts.suffix(self.words[word].0).len();
        }
        let (mut needs, mut counts) = (Vec::new(), [0usize; MAX_COUNTED_WORDS]);
        for &(at, word) in words.iter().rev().take(Slots::<W>::CAPACITY) {
            counts[word] += 1;
            let (suffix, begins) = &self.words[word];
            if let count @ 1.. = counts[word].saturating_sub(supply(begins)) as u32 {
                let among = those(open.appends, &|new| new == *suffix);
                let at = Some(at);
                needs.push(Need { at, among, count });
            }
        }
        if puts.all(|(_, begins)| supply(begins) == 0) {
            let is_head = |new| new != UNSEEN && text.starts_with(self.texts.text(new));
            let (at, among, count) = (None, those(open.writes, &is_head), 1);
            needs.push(Need { at, among, count });
        }
        (head, needs)
    }

    /// The targets that begin with a text, and its length.
    pub fn continuing(&mut self, value: ValueId) -> (Range<usize>, usize) {
        let found = self.continuing.entry(value).or_insert_with(|| {
            let (answers, length) = self.texts.open(value).continuations();
            let place = |answer| self.all.partition_point(|target| target.answer < answer);
            (place(answers.start)..place(answers.end), length)
        });
        found.clone()
    }

    /// What the state has spent, and what it must spend if the targets share all that they can.
    pub fn cost(&mut self, open: &Open<W>, state: &State<W>) -> f32 {
        let (now, past) = (
            self.continuing(state.value),
            self.continuing(state.replaced),
        );
        let writers = open.all - open.observers;
        let spent = (state.done & writers).into_iter().map(|it| self.prices[it]);
        let uncovered = (writers - state.done - state.covered).count() as f32;
        let (mut cost, mut shared) = (spent.sum::<f32>() + UNCOVERED_CALL * uncovered, 0);
        for (place, target) in self.all.iter().enumerate() {
            shared = shared.min(target.shared);
            if target.slot.is_some_and(|slot| state.done.has(slot)) {
                continue;
            }
            let is_covered = target.slot.is_some_and(|slot| state.covered.has(slot));
            let own = (now.0.contains(&place).then_some(now.1))
                .max((is_covered && past.0.contains(&place)).then_some(past.1));
            let mut needs = target.needs.iter().take_while(|need| own <= need.at);
            if needs.any(|need| (need.among - state.done).count() < need.count) {
                cost += HOPELESS_GET;
            }
            let spelt = shared.max(own.unwrap_or(0));
            let put = if spelt < target.head {
                self.weights.put
            } else {
                0.0
            };
            let rest = target.length.saturating_sub(spelt.max(target.head)) as f32;
            cost += target.fee + target.rate * (put + rest / self.word_length);
            shared = target.length;
        }
        cost
    }
}
