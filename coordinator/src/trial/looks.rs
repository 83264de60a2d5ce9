//! The snapshots at the end of a trial that are worth keeping.

use refute_history::Snapshot;
use refute_verdict::Awaited;

/// The looks at the end that a verdict can rest on: the first two, the last two, and the two on
/// either side of each deadline.
#[derive(Default)]
pub(super) struct Looks {
    /// Each with whether it stays once it is no longer among the last two.
    all: Vec<(Vec<Snapshot>, bool)>,
}

impl Looks {
    /// Says whether it differs from the last.
    pub fn add(&mut self, look: Vec<Snapshot>, awaited: &Awaited) -> bool {
        let tables = |look: &[Snapshot]| Vec::from_iter(look.iter().map(|it| it.table.clone()));
        let differs = (self.all.last()).is_none_or(|(last, _)| tables(last) != tables(&look));
        let times = |look: &[Snapshot]| Vec::from_iter(look.iter().map(|it| it.taken.from_ts));
        let crosses_a_deadline =
            self.all
                .first()
                .zip(self.all.last())
                .is_some_and(|(first, last)| {
                    let mut each = times(&first.0)
                        .into_iter()
                        .zip(times(&last.0))
                        .zip(times(&look));
                    each.any(|((first_ts, last_ts), now_ts)| {
                        let mut due = awaited
                            .deadlines()
                            .map(|it| first_ts.saturating_add(it.nanos()));
                        due.any(|due_ts| last_ts < due_ts && due_ts <= now_ts)
                    })
                });
        if let Some(last) = self.all.last_mut() {
            last.1 |= crosses_a_deadline;
        }
        self.all
            .push((look, crosses_a_deadline || self.all.len() < 2));
        if let Some(old) = self
            .all
            .len()
            .checked_sub(3)
            .filter(|old| !self.all[*old].1)
        {
            self.all.remove(old);
        }
        differs
    }

    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.all.iter().flat_map(|(look, _)| look.clone()).collect()
    }
}
