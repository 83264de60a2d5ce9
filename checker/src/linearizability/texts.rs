//! The states of a key with appends. Only a text that some `get`'s answer begins with can still
//! be read, so those get numbers and all others are [`UNSEEN`].

use super::object::{UNSEEN, ValueId};

pub struct Texts<'a> {
    /// Sorted and distinct.
    answers: Vec<&'a [u8]>,
    /// A state is its length plus this number of the first answer that begins with it.
    bases: Vec<ValueId>,
    /// What appends add, by their `new`.
    suffixes: Vec<&'a [u8]>,
}

impl<'a> Texts<'a> {
    /// Nothing, if there are too many states to number.
    pub fn new(mut answers: Vec<&'a [u8]>, suffixes: Vec<&'a [u8]>) -> Option<Texts<'a>> {
        answers.sort_unstable();
        answers.dedup();
        let mut bases = Vec::with_capacity(answers.len());
        let mut next = UNSEEN + 1;
        for answer in &answers {
            bases.push(next);
            next = next.checked_add(ValueId::try_from(answer.len() + 1).ok()?)?;
        }
        Some(Texts {
            answers,
            bases,
            suffixes,
        })
    }

    pub fn state(&self, text: &[u8]) -> ValueId {
        let first = self.answers.partition_point(|answer| *answer < text);
        match self.answers.get(first) {
            Some(answer) if answer.starts_with(text) => self.bases[first] + text.len() as ValueId,
            _ => UNSEEN,
        }
    }

    /// The text of a state other than [`UNSEEN`].
    pub fn text(&self, state: ValueId) -> &'a [u8] {
        let first = self.bases.partition_point(|&base| base <= state) - 1;
        &self.answers[first][..(state - self.bases[first]) as usize]
    }

    pub fn suffix(&self, suffix: ValueId) -> &'a [u8] {
        self.suffixes[suffix as usize]
    }

    /// The state, ready to have many suffixes tried on it.
    pub fn open(&self, state: ValueId) -> Prefix<'_> {
        let Some(first) = self
            .bases
            .partition_point(|&base| base <= state)
            .checked_sub(1)
        else {
            return Prefix {
                texts: self,
                answers: 0..0,
                length: 0,
            };
        };
        let length = (state - self.bases[first]) as usize;
        let (text, later) = (&self.answers[first][..length], &self.answers[first..]);
        // Few answers share a long prefix, so look near before looking far.
        let mut reach = 1;
        while later
            .get(reach)
            .is_some_and(|answer| answer.starts_with(text))
        {
            reach *= 2;
        }
        let unsure = &later[reach / 2..reach.min(later.len())];
        let count = reach / 2 + unsure.partition_point(|answer| answer.starts_with(text));
        Prefix {
            texts: self,
            answers: first..first + count,
            length,
        }
    }

    /// Every state that is an answer, or that one of the suffixes brings closer to one.
    pub fn useful_states(&self, suffixes: &[ValueId]) -> Vec<ValueId> {
        let mut states = vec![UNSEEN];
        for answer in &self.answers {
            let continues = |rest: &[u8]| {
                let mut suffixes = suffixes.iter();
                rest.is_empty() || suffixes.any(|&id| rest.starts_with(self.suffixes[id as usize]))
            };
            let lengths = (0..=answer.len()).filter(|&length| continues(&answer[length..]));
            states.extend(lengths.map(|length| self.state(&answer[..length])));
        }
        states
    }
}

pub struct Prefix<'a> {
    texts: &'a Texts<'a>,
    /// The answers that begin with it.
    answers: std::ops::Range<usize>,
    length: usize,
}

impl Prefix<'_> {
    /// A range that holds the states of just the answers that begin with it, and its length.
    pub fn continuations(&self) -> (std::ops::Range<ValueId>, usize) {
        let base = |answer| *self.texts.bases.get(answer).unwrap_or(&ValueId::MAX);
        (
            base(self.answers.start)..base(self.answers.end),
            self.length,
        )
    }

    pub fn append(&self, suffix: ValueId) -> ValueId {
        let suffix = self.texts.suffixes[suffix as usize];
        let answers = &self.texts.answers[self.answers.clone()];
        let first = answers.partition_point(|answer| &answer[self.length..] < suffix);
        match answers.get(first) {
            Some(answer) if answer[self.length..].starts_with(suffix) => {
                self.texts.bases[self.answers.start + first]
                    + (self.length + suffix.len()) as ValueId
            }
            _ => UNSEEN,
        }
    }
}
