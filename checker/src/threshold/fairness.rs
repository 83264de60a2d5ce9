//! No tenant is starved: each gets a part of what an equal split would give it.

use std::collections::BTreeMap;

use refute_history::units::{Percent, Period};
use refute_history::{Category, CheckerName, Model, Nanos, Operation};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Deserialize;

use super::windows::{self, Window, windows};
use super::{build, falls_short, timed_out, was_served};
use crate::oracle::{Checked, Coverage, Findings, Witness, lacks_clock, replacing, require};
use crate::{
    Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Need, Subject, Verification,
};

pub(crate) const ENTRY: Entry = Entry {
    name: CheckerName::Fairness.name(),
    models: Model::ALL,
    categories: &[
        Category::Fairness,
        Category::Performance,
        Category::Liveness,
    ],
    catches: "a tenant whose successful operations are under `min` of the average tenant's",
    blind_spots: "all tenants starving alike; a tenant that is served as often, but slowly",
    anomalies: &["starved"],
    needs: &[Need::Tenants],
    is_threshold: true,
    checks_data: false,
    options_schema: || schemars::schema_for!(Fairness),
    build: build::<Fairness>,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Fairness {
    /// What each tenant must get of an equal share of the successful operations.
    min: Percent,
    /// It must hold in each window of this length. Without it, over the whole load.
    window: Option<Period>,
    /// How much of the start of the load is left out.
    #[serde(default)]
    warmup: Period,
    /// Where the number comes from: an SLO, a baseline, a specification.
    source: String,
}

/// Every tenant of the load, at zero: one that is stuck sends nothing in a window, and counts.
fn tenants(ops: &[Operation]) -> BTreeMap<&str, usize> {
    let mut tenants = BTreeMap::new();
    for tenant in ops
        .iter()
        .filter(|op| !op.is_final)
        .filter_map(Operation::tenant)
    {
        tenants.insert(tenant, 0);
    }
    tenants
}

fn served<'a>(
    window: &Window<'a>,
    mut tenants: BTreeMap<&'a str, usize>,
) -> BTreeMap<&'a str, usize> {
    for tenant in window
        .ops
        .iter()
        .filter(|op| was_served(op))
        .filter_map(|op| op.tenant())
    {
        *tenants.entry(tenant).or_default() += 1;
    }
    tenants
}

impl Checker for Fairness {
    fn measures_time(&self, _: Model) -> bool {
        self.window.is_some() || self.warmup.nanos() > 0
    }

    fn check(&self, subject: Subject<'_>, _: &Budget) -> Result<Check, Malformed> {
        if let Some(unknown) = lacks_clock(subject).filter(|_| self.measures_time(subject.model)) {
            return Ok(unknown);
        }
        let tenants = tenants(subject.ops);
        if tenants.len() < 2 {
            return Ok(Check::unknown("the history has fewer than two tenants"));
        }
        let mut findings = Findings::new(ENTRY.anomalies);
        for window in windows(subject, self.window, self.warmup) {
            let served = served(&window, tenants.clone());
            let total: usize = served.values().sum();
            findings.cover(window.name(subject), Coverage::decided_if(total > 0));
            for (&tenant, &count) in served.iter().filter(|_| total > 0) {
                let share = 100.0 * (count * tenants.len()) as f64 / total as f64;
                findings.lowest("lowest part of an equal share (%)", share);
                if falls_short(count * tenants.len(), total, self.min.0) {
                    findings.report("starved", |kind| {
                        let (when, min, source) = (window.name(subject), self.min, &self.source);
                        let text = format!(
                            "tenant {tenant} had {count} of the {total} successful operations {when}: \
                             {share:.1}% of an equal share, and it must have {min} ({source})"
                        );
                        let mut own: Vec<_> = window.ops.iter().copied().filter(|op| op.tenant() == Some(tenant)).collect();
                        own.sort_by_key(|op| was_served(op));
                        let mut anomaly = window.anomaly(kind, own.into_iter(), text);
                        anomaly.detail["tenant"] = tenant.into();
                        anomaly
                    });
                }
            }
        }
        Ok(findings.finish("no tenant's operation succeeded after the warm-up"))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, _: &Budget) -> Verification {
        Witness::confirm(subject, anomaly, |witness| verify(witness, self))
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        let (windows, tenants) = (
            windows(subject, self.window, self.warmup),
            tenants(subject.ops),
        );
        windows
            .iter()
            .rev()
            .filter(|window| window.ends_after(after_ts))
            .find_map(|window| {
                let served = served(window, tenants.clone());
                let (&tenant, &count) = served.iter().min_by_key(|(_, count)| **count)?;
                let others = served.values().sum::<usize>() - count;
                let kept = (0..count)
                    .rfind(|&kept| falls_short(kept * tenants.len(), others + kept, self.min.0))?;
                let own = window
                    .ops
                    .iter()
                    .filter(|op| was_served(op) && op.tenant() == Some(tenant));
                let description =
                    format!("timed out {} operations of tenant {tenant}", count - kept);
                replacing(subject, description, own.skip(kept).map(|op| timed_out(op)))
            })
    }
}

fn verify(witness: Witness<'_>, options: &Fairness) -> Checked {
    let tenant: String = witness.detail("tenant")?;
    let load = witness.subject.ops.iter().filter(|op| !op.is_final);
    let everyone: FxHashSet<&str> = load.filter_map(Operation::tenant).collect();
    require(
        everyone.contains(tenant.as_str()),
        "there is no such tenant",
    )?;
    let mut ops = windows::named_by(witness, options.window, options.warmup)?;
    ops.retain(|op| op.tenant().is_some() && (op.is_ok() || op.is_mismatch()));
    let own = ops.iter().filter(|op| op.tenant() == Some(&tenant)).count();
    let equal_share = ops.len() as f64 / everyone.len() as f64;
    require(
        (own as f64) < equal_share * options.min.fraction(),
        "the tenant had its share",
    )
}
