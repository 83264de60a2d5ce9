//! Gathers anomalies and coverage into one answer.

use crate::{Anomaly, Check, Measure};

/// One fault can lose thousands of writes. A few show it, and a measure counts the rest.
const EXAMPLES_OF_A_KIND: usize = 5;
const LOST: &str = "lost";

/// How far one part of a history (a key, a heal, a window) could be judged.
pub(crate) enum Coverage {
    Decided,
    /// Nothing happened in it that could have gone wrong.
    Idle,
    Undecided(String),
}

impl Coverage {
    pub(crate) fn decided_if(exercised: bool) -> Coverage {
        match exercised {
            true => Coverage::Decided,
            false => Coverage::Idle,
        }
    }
}

pub(crate) struct Findings {
    /// In the order in which they are reported.
    kinds: &'static [&'static str],
    examples: Vec<Anomaly>,
    found: Vec<(&'static str, usize)>,
    measures: Vec<Measure>,
    decided: Vec<String>,
    undecided: Vec<String>,
    reason: Option<String>,
}

impl Findings {
    pub(crate) fn new(kinds: &'static [&'static str]) -> Findings {
        Findings {
            kinds,
            examples: Vec::new(),
            found: Vec::new(),
            measures: Vec::new(),
            decided: Vec::new(),
            undecided: Vec::new(),
            reason: None,
        }
    }

    /// Counts an anomaly. `describe` runs a bounded number of times, so it may scan the history.
    pub(crate) fn report(
        &mut self,
        kind: &'static str,
        describe: impl FnOnce(&'static str) -> Anomaly,
    ) {
        let known = self.found.iter().position(|(other, _)| *other == kind);
        let place = known.unwrap_or_else(|| {
            self.found.push((kind, 0));
            self.found.len() - 1
        });
        self.found[place].1 += 1;
        if self.found[place].1 <= EXAMPLES_OF_A_KIND {
            self.examples.push(describe(kind));
        }
    }

    /// Ends each example of a `lost` element with how many were lost, and has `detail` say it too.
    pub(crate) fn total_losses(&mut self, is_exact: bool) {
        let found = self.found.iter().find(|(kind, _)| *kind == LOST);
        let Some(&(_, total)) = found else { return };
        let at_least = if is_exact { "" } else { "at least " };
        let were = if total == 1 {
            "element was"
        } else {
            "elements were"
        };
        for example in self
            .examples
            .iter_mut()
            .filter(|example| example.kind == LOST)
        {
            example.explanation += &format!("; in all, {at_least}{total} {were} lost");
            example.detail["total"] = total.into();
        }
    }

    /// Takes over the losses that another checker found, and has totalled.
    pub(crate) fn adopt_losses(&mut self, mut anomalies: Vec<Anomaly>) {
        anomalies.retain(|anomaly| anomaly.kind == LOST);
        let total = anomalies
            .first()
            .and_then(|lost| lost.detail["total"].as_u64());
        self.found.extend(total.map(|total| (LOST, total as usize)));
        self.examples.extend(anomalies);
    }

    pub(crate) fn count(&mut self, what: &str, more: usize) {
        *self.measure(what, 0.0) += more as f64;
    }

    pub(crate) fn highest(&mut self, what: &str, value: f64) {
        let highest = self.measure(what, value);
        *highest = highest.max(value);
    }

    pub(crate) fn lowest(&mut self, what: &str, value: f64) {
        let lowest = self.measure(what, value);
        *lowest = lowest.min(value);
    }

    fn measure(&mut self, what: &str, value: f64) -> &mut f64 {
        let known = self.measures.iter().position(|other| other.what == what);
        let place = known.unwrap_or_else(|| {
            let what = what.to_owned();
            self.measures.push(Measure { what, value });
            self.measures.len() - 1
        });
        &mut self.measures[place].value
    }

    pub(crate) fn cover(&mut self, part: String, coverage: Coverage) {
        match coverage {
            Coverage::Decided => self.decided.push(part),
            Coverage::Idle => {}
            Coverage::Undecided(reason) => {
                self.reason.get_or_insert(reason);
                self.undecided.push(part);
            }
        }
    }

    /// Withdraws what was decided, for a checker that learns only at the end that it was idle.
    pub(crate) fn cover_nothing(&mut self, reason: &str) {
        self.decided.clear();
        self.reason.get_or_insert_with(|| reason.to_owned());
    }

    /// Valid only if some part was decided and none was left open. `idle` says why none was.
    pub(crate) fn finish(mut self, idle: &str) -> Check {
        let rank = |anomaly: &Anomaly| self.kinds.iter().position(|kind| *kind == anomaly.kind);
        self.examples.sort_by_key(rank);
        let mut check = match self.reason {
            _ if !self.examples.is_empty() => Check::of(self.examples),
            Some(reason) => Check::unknown(reason),
            None if self.decided.is_empty() => Check::unknown(idle),
            None => Check::of(Vec::new()),
        };
        if !self.undecided.is_empty() {
            (check.decided, check.undecided) = (self.decided, self.undecided);
        }
        check.measures = self.measures;
        let counts = self.found.into_iter();
        counts.fold(check, |check, (kind, count)| {
            check.measuring(format!("{kind} anomalies"), count as f64)
        })
    }
}
