//! A result in a few kilobytes, for a reader who pays for every word.

mod next;
mod run;

use std::collections::BTreeMap;

use refute_plan::Cell;
use schemars::JsonSchema;
use serde::Serialize;

use crate::words::{clipped, clipped_cell};
pub use next::{Origin, explain_command};
pub use run::RunBrief;

/// How many items a list keeps and how many characters a text keeps, from the most generous down.
const LIMITS: [(usize, usize); 12] = [
    (60, 600),
    (40, 400),
    (30, 400),
    (22, 400),
    (16, 300),
    (12, 300),
    (8, 300),
    (5, 240),
    (3, 200),
    (2, 120),
    (1, 80),
    (1, 24),
];

/// A command cannot be cut, so it gets this many bytes for each character that a text keeps.
const COMMAND_BYTES_PER_CHAR: usize = 4;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NextStep {
    pub why: String,
    /// For a POSIX shell. Null where no single command does it, or where it is too long to show.
    pub command: Option<String>,
}

/// Cuts lists and texts to one pair of limits, and collects what every summary ends with.
pub struct Trimmer {
    items: usize,
    characters: usize,
    /// How many items were left out, by the list's key.
    pub omitted: BTreeMap<&'static str, usize>,
    pub next: Vec<NextStep>,
}

impl Trimmer {
    /// To be tried in turn, until the summary is small enough.
    pub fn each() -> impl Iterator<Item = Trimmer> {
        LIMITS.into_iter().map(|(items, characters)| Trimmer {
            items,
            characters,
            omitted: BTreeMap::new(),
            next: Vec::new(),
        })
    }

    pub fn text(&self, text: &str) -> String {
        clipped(text, self.characters)
    }

    pub(crate) fn cell(&self, cell: &Cell) -> Cell {
        clipped_cell(cell, |text| self.text(text))
    }

    /// The first items, and always at least one.
    pub fn list<T, U>(
        &mut self,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        brief: impl FnMut(&mut Trimmer, T) -> U,
    ) -> Vec<U> {
        self.at_most(usize::MAX, key, items, brief)
    }

    /// The same, for a list that deserves no more than `most` items even where there is room.
    pub fn at_most<T, U>(
        &mut self,
        most: usize,
        key: &'static str,
        items: impl IntoIterator<Item = T>,
        mut brief: impl FnMut(&mut Trimmer, T) -> U,
    ) -> Vec<U> {
        let mut items = items.into_iter().fuse();
        let first = items.by_ref().take(self.items.min(most));
        let kept = first.map(|item| brief(self, item)).collect();
        if let rest @ 1.. = items.count() {
            *self.omitted.entry(key).or_default() += rest;
        }
        kept
    }

    pub fn texts<T: AsRef<str>>(
        &mut self,
        key: &'static str,
        texts: impl IntoIterator<Item = T>,
    ) -> Vec<String> {
        self.list(key, texts, |trimmer, text| trimmer.text(text.as_ref()))
    }

    pub fn suggest(&mut self, why: impl Into<String>, command: impl Into<Option<String>>) {
        let (mut why, mut command) = (why.into(), command.into());
        let longest = self.characters * COMMAND_BYTES_PER_CHAR;
        if command.take_if(|command| command.len() > longest).is_some() {
            why += " (the command is too long to show)";
        }
        self.next.push(NextStep { why, command });
    }
}
