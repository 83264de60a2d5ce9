//! Items grouped by a small number, in two allocations however many groups there are.

use std::ops::Range;

#[derive(Clone)]
pub struct Groups<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T> Default for Groups<T> {
    fn default() -> Groups<T> {
        Groups {
            starts: vec![0],
            items: Vec::new(),
        }
    }
}

impl<T: Copy> Groups<T> {
    pub fn new(count: usize, unsorted: &[T], group_of: impl Fn(&T) -> u32) -> Groups<T> {
        Groups::of_each(count, unsorted.iter().copied(), group_of)
    }

    /// A counting sort, which keeps the order of the items within each group.
    pub fn of_each(
        count: usize,
        unsorted: impl Iterator<Item = T> + Clone,
        group_of: impl Fn(&T) -> u32,
    ) -> Groups<T> {
        // Each group's next place is kept one further on, where it ends up as the next one's start.
        let mut starts = vec![0u32; count + 2];
        (unsorted.clone()).for_each(|item| starts[group_of(&item) as usize + 2] += 1);
        for group in 2..count + 2 {
            starts[group] += starts[group - 1];
        }
        let total = starts.pop().unwrap_or_default() as usize;
        let mut items = (unsorted.clone().next()).map_or(Vec::new(), |first| vec![first; total]);
        unsorted.for_each(|item| {
            let next = &mut starts[group_of(&item) as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        });
        Groups { starts, items }
    }

    /// Adds a group after the others.
    pub fn push(&mut self, group: impl IntoIterator<Item = T>) {
        self.items.extend(group);
        self.starts.push(self.items.len() as u32);
    }

    /// The same groups, with only the items to keep.
    pub fn filtered(&self, keep: impl Fn(&T) -> bool) -> Groups<T> {
        let mut kept = Groups::default();
        for group in 0..self.count() {
            kept.push(self.of(group).iter().copied().filter(&keep));
        }
        kept
    }

    pub fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    /// Where a group is among the items.
    pub fn range(&self, group: u32) -> Range<u32> {
        self.starts[group as usize]..self.starts[group as usize + 1]
    }

    /// The group of the item at a place.
    pub fn group_at(&self, place: u32) -> u32 {
        self.starts.partition_point(|start| *start <= place) as u32 - 1
    }

    pub fn of(&self, group: u32) -> &[T] {
        let range = self.range(group);
        &self.items[range.start as usize..range.end as usize]
    }

    pub fn of_mut(&mut self, group: u32) -> &mut [T] {
        let range = self.range(group);
        &mut self.items[range.start as usize..range.end as usize]
    }

    pub fn items(&self) -> &[T] {
        &self.items
    }
}
