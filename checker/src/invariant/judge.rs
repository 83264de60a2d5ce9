//! At which moments an invariant must hold, and whether it did.

use refute_history::{Nanos, SnapshotError, SnapshotTime};
use rustc_hash::FxHashSet;

use super::Invariant;
use super::database::{Database, Moment, Undecided};
use super::sandbox::Rows;
use super::schema::{Source, TS};
use super::words::mentions;
use crate::{Budget, Subject};

/// The rows that the query returned, and when.
pub(super) struct Breach {
    pub rows: Rows,
    /// Absent if it reads no snapshot.
    pub time: Option<(SnapshotTime, Nanos)>,
    /// Its `within` passed while it returned fewer and fewer rows.
    pub was_shrinking: bool,
}

pub(super) struct Judge<'a> {
    invariant: &'a Invariant,
    pub subject: Subject<'a>,
    pub database: Database<'a>,
    moments: Vec<Moment<'a>>,
    /// Present if the query compares `ops` with snapshots that may hold older data, as in a soak.
    before: Option<Moment<'a>>,
    /// The rows that it returned then, with no operation. They are about that data.
    pub older: FxHashSet<u64>,
}

impl<'a> Judge<'a> {
    pub fn new(
        invariant: &'a Invariant,
        subject: Subject<'a>,
        plant: Option<&str>,
        budget: &Budget,
    ) -> Result<Judge<'a>, Undecided> {
        let database = Database::open(subject, &invariant.never, plant, budget)?;
        let moments = database.moments();
        let mut older = FxHashSet::default();
        let has_older = subject.observations.has_older_data && database.reads(&Source::Ops);
        let before = moments
            .first()
            .filter(|it| has_older && it.time == SnapshotTime::BeforeLoad);
        let before = before.cloned();
        if let Some(before) = before.as_ref().filter(|it| it.is_whole()) {
            let unused = Subject {
                ops: &[],
                ..subject
            };
            let empty = Database::open(unused, &invariant.never, None, budget)?;
            empty.go_to(before)?;
            older.extend(empty.sandbox.rows(&invariant.never, |_| true)?.all);
        }
        Ok(Judge {
            invariant,
            subject,
            database,
            moments,
            before,
            older,
        })
    }

    fn at_end(&self) -> impl DoubleEndedIterator<Item = &Moment<'a>> {
        (self.moments.iter()).filter(|it| matches!(it.time, SnapshotTime::AtEnd(_)))
    }

    pub fn last_moment(&self) -> Option<&Moment<'a>> {
        self.at_end().rfind(|it| it.is_whole())
    }

    /// The moment that decides an invariant with `within`, and whether its time was up by then.
    pub fn deciding_moment(&self) -> Option<(&Moment<'a>, bool)> {
        let due_ts = (self.at_end().next()?.ts()).saturating_add(self.invariant.within?.nanos());
        let overdue = self.at_end().find(|it| it.is_whole() && it.ts() >= due_ts);
        overdue
            .map(|it| (it, true))
            .or(Some((self.last_moment()?, false)))
    }

    fn rows_at(&self, moment: Option<&Moment<'_>>) -> Result<Rows, Undecided> {
        moment.map_or(Ok(()), |moment| self.database.go_to(moment))?;
        let (sandbox, sql) = (&self.database.sandbox, &self.invariant.never);
        let rows = sandbox.rows(sql, |row| !self.older.contains(&row))?;
        let Some((before, moment)) = self.before.as_ref().zip(moment) else {
            return Ok(rows);
        };
        let kept = match self.older.is_empty() {
            true => Rows::default(),
            false => sandbox.rows(sql, |row| self.older.contains(&row))?,
        };
        if rows.all.is_empty() && kept.all.is_empty() {
            return Ok(rows);
        }
        before.require_whole()?;
        // Only where the data and the result have both just grown can old rows be told from new.
        let has_grown = || FxHashSet::from_iter(kept.all) == self.older && moment.includes(before);
        match self.older.is_empty() || has_grown() {
            true => Ok(rows),
            false => Err(Undecided::OlderData(before.snapshots[0].name.clone())),
        }
    }

    fn breach_at(&self, moment: Option<&Moment<'_>>) -> Result<Option<Breach>, Undecided> {
        let rows = self.rows_at(moment)?;
        Ok((!rows.all.is_empty()).then(|| Breach {
            rows,
            time: moment.map(|it| (it.time, it.ts())),
            was_shrinking: false,
        }))
    }

    pub fn decide(&self) -> Result<Option<Breach>, Undecided> {
        self.require_fixed_tables()?;
        let breach = match (self.database.current().next(), self.invariant.within) {
            (None, _) => self.breach_at(None)?,
            (Some((_, name)), within) => {
                let last = self.at_end().next_back();
                let last = last.ok_or_else(|| Undecided::NotTaken(name.to_owned()))?;
                let breach = match within {
                    Some(_) => self.eventually(last)?,
                    None if last.snapshots.len() > 1 => self
                        .during_load()?
                        .map_or_else(|| self.twice_running(), |it| Ok(Some(it)))?,
                    None => self
                        .during_load()?
                        .map_or_else(|| self.first_breach(self.at_end()), |it| Ok(Some(it)))?,
                };
                if breach.is_none() {
                    last.require_whole()?;
                    self.require_samples(&self.samples())?;
                }
                breach
            }
        };
        Ok(breach)
    }

    /// A query may ask for what is absent, so a table with a gap can show neither result.
    fn require_fixed_tables(&self) -> Result<(), Undecided> {
        for table in &self.database.tables {
            let moments = |of: &str| self.database.moments_of(|name| name == of);
            match &table.source {
                Source::Logs => {
                    let logs = self.subject.observations.logs.as_ref();
                    if let Some(gap) = &logs.ok_or(Undecided::NoLogs)?.gap {
                        return Err(Undecided::LogGap(gap.clone()));
                    }
                }
                Source::Before(of) => moments(of)
                    .iter()
                    .take(1)
                    .try_for_each(Moment::require_whole)?,
                Source::History(of) => {
                    let all = moments(of);
                    all.last().map_or(Ok(()), Moment::require_whole)?;
                    self.require_samples(&Vec::from_iter(all.iter().filter(is_sample)))?;
                }
                Source::Ops | Source::Faults | Source::Trials | Source::Current(_) => {}
            }
        }
        Ok(())
    }

    /// Two tables are never seen at one instant, so only a query of one snapshot alone has any.
    fn samples(&self) -> Vec<&Moment<'a>> {
        let Invariant {
            within,
            during_load,
            ..
        } = self.invariant;
        let applies = self.database.tables.len() == 1 && within.is_none() && *during_load;
        (self.moments.iter().filter(|it| applies && is_sample(it))).collect()
    }

    pub fn samples_checked(&self) -> usize {
        self.samples().iter().filter(|it| it.is_whole()).count()
    }

    /// A node that a fault has hit need not answer. Nothing else excuses a missing sample.
    fn require_samples(&self, samples: &[&Moment<'_>]) -> Result<(), Undecided> {
        let faults = self.subject.observations.faults.iter();
        let first_fault_ts = faults.filter_map(|it| Some(it.widest()?.from_ts)).min();
        let mut snapshots = samples.iter().flat_map(|it| &it.snapshots);
        snapshots.try_for_each(|snapshot| {
            let may_be_hit = first_fault_ts.is_some_and(|ts| ts <= snapshot.taken.to_ts);
            match snapshot.table {
                Err(SnapshotError::Failed(_) | SnapshotError::Malformed(_)) if may_be_hit => Ok(()),
                _ => Undecided::unless_taken(snapshot),
            }
        })
    }

    fn during_load(&self) -> Result<Option<Breach>, Undecided> {
        self.first_breach(self.samples().into_iter())
    }

    /// Whether the query is sure to give the same rows at both.
    fn is_same(&self, one: &Moment<'_>, other: &Moment<'_>) -> bool {
        !mentions(&self.invariant.never, TS) && one.has_rows_of(other)
    }

    fn first_breach<'m>(
        &self,
        moments: impl Iterator<Item = &'m Moment<'m>>,
    ) -> Result<Option<Breach>, Undecided> {
        let mut moments = Vec::from_iter(moments.filter(|it| it.is_whole()));
        moments.dedup_by(|later, earlier| self.is_same(later, earlier));
        let mut breaches = moments.into_iter().map(|it| self.breach_at(Some(it)));
        breaches.find_map(Result::transpose).transpose()
    }

    /// The system may act between two snapshots of one moment, so a row must still be there next time.
    fn twice_running(&self) -> Result<Option<Breach>, Undecided> {
        let mut earlier: Option<(&Moment<'_>, Option<Breach>)> = None;
        for moment in self.at_end().filter(|it| it.is_whole()) {
            let breach = match &earlier {
                Some((last, None)) if self.is_same(last, moment) => None,
                _ => self.breach_at(Some(moment))?,
            };
            if let (Some((_, Some(first))), Some(second)) = (&earlier, &breach) {
                let first = FxHashSet::from_iter(&first.rows.all);
                if second.rows.all.iter().any(|row| first.contains(row)) {
                    return Ok(breach);
                }
            }
            earlier = Some((moment, breach));
        }
        match earlier {
            Some((_, Some(_))) => Err(Undecided::StillChanging),
            _ => Ok(None),
        }
    }

    fn eventually(&self, last: &Moment<'_>) -> Result<Option<Breach>, Undecided> {
        let Some((moment, is_overdue)) = self.deciding_moment() else {
            return Ok(None);
        };
        let Some(mut breach) = self.breach_at(Some(moment))? else {
            return Ok(None);
        };
        if !is_overdue {
            return last.require_whole().and(Err(Undecided::CutShort));
        }
        let mut earlier = self
            .at_end()
            .filter(|it| it.is_whole() && it.time < moment.time);
        if let Some(earlier) = earlier.next_back().filter(|it| !self.is_same(it, moment)) {
            breach.was_shrinking = self.rows_at(Some(earlier))?.all.len() > breach.rows.all.len();
        }
        Ok(Some(breach))
    }

    /// Whether another look at the system could still make it hold in time.
    pub fn is_awaited(&self) -> Result<bool, Undecided> {
        let Some((moment, false)) = self.deciding_moment() else {
            return Ok(false);
        };
        self.database.go_to(moment)?;
        let is_new = |row| !self.older.contains(&row);
        Ok((self.database.sandbox).any_row(&self.invariant.never, is_new)?)
    }
}

fn is_sample(moment: &&Moment<'_>) -> bool {
    matches!(moment.time, SnapshotTime::DuringLoad(_))
}
