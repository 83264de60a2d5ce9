//! Each scenario's verdicts over time, which outlive the runs' directories.

use refute_proto::{Series, Trend, TrendFilter, TrendList, TrendPoint, VerdictChange};
use refute_verdict::{Standing, Verdict};
use rusqlite::{Connection, OptionalExtension, Row, params};
use serde::Serialize;
use serde_json::json;

use super::listing::short_id;
use super::{Index, IndexError, count_in, json_in, name_in};
use crate::fleet::changes::{Judged, change};
use crate::fleet::outcome::ScenarioVerdict;

const POINTS: &str =
    "SELECT it.*, runs.ended_at, earlier.verdict AS before, earlier.run AS before_run
    FROM verdicts AS it JOIN runs ON runs.id = it.run
    LEFT JOIN verdicts AS earlier ON earlier.position = it.previous";

/// A verdict that differs from the one before it.
#[derive(Serialize)]
pub struct Changed {
    #[serde(flatten)]
    pub series: Series,
    pub verdict: Verdict,
    pub counts_as: Standing,
    pub change: VerdictChange,
}

fn judged(row: &Row<'_>) -> rusqlite::Result<Judged> {
    Ok(Judged {
        verdict: name_in(row, "verdict")?,
        standing: name_in(row, "standing")?,
    })
}

fn series_of(db: &Connection, new: &ScenarioVerdict) -> rusqlite::Result<i64> {
    let sql = "INSERT INTO series (digest, plan, scenario, about) VALUES (?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET about = excluded.about RETURNING id";
    let Series { plan, scenario, .. } = &new.series;
    let values = params![new.digest, plan, scenario, json!(new.series).to_string()];
    db.prepare_cached(sql)?.query_row(values, |row| row.get(0))
}

pub(super) fn add(
    db: &Connection,
    run: &str,
    new: &ScenarioVerdict,
) -> rusqlite::Result<Option<Changed>> {
    let series = series_of(db, new)?;
    let last = |condition: &str| {
        let sql = format!(
            "SELECT * FROM verdicts WHERE series = ? {condition} ORDER BY position DESC LIMIT 1"
        );
        let read = |row: &Row<'_>| {
            let place: (i64, String) = (row.get("position")?, row.get("run")?);
            Ok((judged(row)?, place))
        };
        db.prepare_cached(&sql)?
            .query_row([series], read)
            .optional()
    };
    let (before, place) = last("")?.unzip();
    let (previous, before_run) = place.unzip();
    let kind = match before.filter(|before| new.judged.differs_from(*before)) {
        Some(before) => {
            let decisive = last("AND standing IN ('pass', 'failure')")?;
            Some(change(before, decisive.map(|it| it.0.standing), new.judged))
        }
        None => None,
    };

    let Judged { verdict, standing } = new.judged;
    let sql = "INSERT INTO verdicts (series, run, verdict, standing, change, previous)
        VALUES (?, ?, ?, ?, ?, ?)";
    let changed = kind.map(|kind| kind.name());
    let values = params![
        series,
        run,
        verdict.name(),
        standing.name(),
        changed,
        previous
    ];
    let position = db.prepare_cached(sql)?.insert(values)?;
    let sql = "UPDATE series SET runs = runs + 1, last_verdict = ?1,
        last_change = iif(?2, ?1, last_change) WHERE id = ?3";
    db.prepare_cached(sql)?
        .execute(params![position, kind.is_some(), series])?;

    let changed = kind.zip(before).zip(before_run);
    Ok(changed.map(|((kind, before), before_run_id)| Changed {
        series: new.series.clone(),
        verdict,
        counts_as: standing,
        change: VerdictChange {
            kind,
            before: before.verdict,
            before_run_id,
        },
    }))
}

fn point(db: &Connection, row: &Row<'_>) -> rusqlite::Result<TrendPoint> {
    let (run_id, Judged { verdict, standing }): (String, _) = (row.get("run")?, judged(row)?);
    Ok(TrendPoint {
        short_id: short_id(db, &run_id)?,
        run_id,
        ended_at: row.get("ended_at")?,
        verdict,
        counts_as: standing,
        change: match name_in(row, "change")? {
            Some(kind) => Some(VerdictChange {
                kind,
                before: name_in(row, "before")?,
                before_run_id: row.get("before_run")?,
            }),
            None => None,
        },
    })
}

fn trend(db: &Connection, series: &Row<'_>, points: u32) -> rusqlite::Result<Trend> {
    let (id, last_change): (i64, Option<i64>) = (series.get("id")?, series.get("last_change")?);
    let newest = format!("{POINTS} WHERE it.series = ? ORDER BY it.position DESC LIMIT ?");
    let mut newest = db.prepare_cached(&newest)?;
    let newest = newest.query_map(params![id, points], |row| point(db, row))?;
    let mut points = newest.collect::<rusqlite::Result<Vec<_>>>()?;
    points.reverse();
    let mut changed = db.prepare_cached(&format!("{POINTS} WHERE it.position = ?"))?;
    Ok(Trend {
        series: json_in(series, "about")?,
        runs: count_in(series, "runs")?,
        points,
        last_change: changed
            .query_row([last_change], |row| point(db, row))
            .optional()?,
    })
}

impl Index {
    pub fn trends(
        &self,
        filter: &TrendFilter,
        points: u32,
        limit: u32,
    ) -> Result<TrendList, IndexError> {
        let matching =
            "FROM series WHERE (?1 IS NULL OR plan = ?1) AND (?2 IS NULL OR scenario = ?2)
            AND (NOT ?3 OR last_change IS NOT NULL)";
        let sql = format!(
            "SELECT * FROM (SELECT * {matching} ORDER BY last_verdict DESC LIMIT {limit})
            ORDER BY plan, scenario, id"
        );
        let values = params![filter.plan, filter.scenario, filter.changed];
        self.with(|db| {
            let mut listing = db.prepare(&sql)?;
            let trends = listing.query_map(values, |series| trend(db, series, points))?;
            let counting = format!("SELECT count(*) AS series {matching}");
            Ok(TrendList {
                trends: trends.collect::<rusqlite::Result<_>>()?,
                matching: db.query_row(&counting, values, |row| count_in(row, "series"))?,
            })
        })
    }
}
