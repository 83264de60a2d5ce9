//! Finds runs and trends for an operator.

use refute_proto::OperatorError::{self, NotFound, Refused};
use refute_proto::{
    MAX_LISTED_RUNS, MAX_TREND_POINTS, MAX_TRENDS, RunFilter, RunListing, RunSummary, TrendFilter,
    TrendList,
};

use super::outcome::cut;
use super::{Fleet, time_ago};

/// Fewer characters would soon name a run by accident.
const MIN_ID_CHARS: usize = 4;

/// gRPC sends an error in a header, which clients keep to a few kilobytes.
const MAX_CANDIDATES: u32 = 5;

const DEFAULT_TRENDS: u32 = 200;
const DEFAULT_TREND_POINTS: u32 = 20;

fn within(name: &str, given: Option<u32>, default: u32, most: u32) -> Result<u32, OperatorError> {
    match given.unwrap_or(default) {
        count if (1..=most).contains(&count) => Ok(count),
        count => Err(Refused(format!(
            "`{name}` is {count}, and must be from 1 to {most}"
        ))),
    }
}

impl Fleet {
    /// The run that has this id, or the only one whose id begins or ends with it, as it is stored.
    pub(super) fn stored_run(&self, id: &str) -> Result<RunSummary, OperatorError> {
        if let Some(run) = self.index.find(id).map_err(OperatorError::failed)? {
            return Ok(run);
        }
        let missing = format!("the coordinator has no run `{}`", cut(id));
        if id.len() < MIN_ID_CHARS {
            return Err(NotFound(format!(
                "{missing}; give at least {MIN_ID_CHARS} characters of an id"
            )));
        }
        let found = self
            .index
            .named_by(&id.to_ascii_lowercase(), MAX_CANDIDATES + 1);
        let mut found = found.map_err(OperatorError::failed)?;
        if found.len() <= 1 {
            return found.pop().ok_or(NotFound(missing));
        }
        let mut names = Vec::from_iter(
            found
                .iter()
                .map(|run| format!("{} ({})", run.id, run.state)),
        );
        if let Some(last) = names.get_mut(MAX_CANDIDATES as usize) {
            *last = "older ones".to_owned();
        }
        Err(Refused(format!(
            "`{id}` could be any of the runs {}; ids begin alike, so give the end of one",
            names.join(", ")
        )))
    }

    pub(super) fn find_runs(&self, mut filter: RunFilter) -> Result<RunListing, OperatorError> {
        let limit = within("limit", filter.limit, MAX_LISTED_RUNS, MAX_LISTED_RUNS)?;
        if filter.ids.len() > MAX_LISTED_RUNS as usize {
            return Err(Refused(format!(
                "`ids` has more than {MAX_LISTED_RUNS} entries"
            )));
        }
        for id in &mut filter.ids {
            *id = self.stored_run(id)?.id;
        }
        let after = filter.since.map(|age| time_ago(age.0)).unwrap_or_default();
        // In this order, since a run is in the index as ended before it stops being live.
        let live = self.live_runs();
        let found = self.index.matching(&filter, &after, limit);
        let mut found = found.map_err(OperatorError::failed)?;
        for (_, stored) in found
            .runs
            .iter_mut()
            .filter(|(_, it)| !it.status.state.has_ended())
        {
            if let Some(run) = live.iter().find(|run| run.id == stored.status.id) {
                stored.status = run.summary();
                stored.progress = run.progress().now();
                stored.faults = run.faults.in_force();
            }
        }
        let states = &filter.states;
        (found.runs).retain(|(_, run)| states.is_empty() || states.contains(&run.status.state));
        found.runs.sort_by_key(|(position, _)| *position);
        let count = found.runs.len();
        let newest = found
            .runs
            .into_iter()
            .skip(count.saturating_sub(limit as usize));
        Ok(RunListing {
            runs: newest.map(|(_, run)| run).collect(),
            matching: count as u64 + found.omitted,
            hold: self.hold.current(),
        })
    }

    pub(super) fn trends(&self, filter: &TrendFilter) -> Result<TrendList, OperatorError> {
        let points = within(
            "points",
            filter.points,
            DEFAULT_TREND_POINTS,
            MAX_TREND_POINTS,
        )?;
        let limit = within("limit", filter.limit, DEFAULT_TRENDS, MAX_TRENDS)?;
        let trends = self.index.trends(filter, points, limit);
        trends.map_err(OperatorError::failed)
    }
}
