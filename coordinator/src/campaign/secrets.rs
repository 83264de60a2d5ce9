//! Keeps the values of `system.env` out of what the run records of its own request.

use std::collections::BTreeMap;

use refute_plan::{Plan, Vars};
use refute_verdict::RunRecord;
use serde_json::Value;

use super::{CampaignError, RunRequest};

/// A shorter value, such as `1`, is inside most texts by chance, and is hidden only where it is all.
const MIN_SECRET_CHARS: usize = 4;

fn marker(name: &str) -> String {
    format!("${{{name}}}")
}

/// This process's values of the variables that the plan names.
pub(crate) fn values_of_env(plan: &Plan) -> BTreeMap<String, String> {
    let systems = plan.scenarios.iter().filter_map(|s| s.system.as_ref());
    let systems = systems.chain([&plan.system]);
    let systems = systems.flat_map(|s| s.groups.iter().flat_map(|g| g.values()).chain([s]));
    let names = systems.flat_map(|system| system.env.iter().flatten());
    let values = names.filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    values.collect()
}

/// Like [`conceal`], with the request's variables. A value that the matrix lists is in the plan for
/// all to read, and stays, so that its cell is still known.
pub(super) fn conceal_for(request: &RunRequest, record: &mut RunRecord) {
    match &request.remote {
        Some(remote) => conceal(&remote.env, record),
        None => conceal(&values_of_env(&request.plan), record),
    }
    for (name, value) in &request.overrides {
        if request.plan.listed_value(name, value).is_some() {
            record.overrides.insert(name.clone(), value.clone());
        }
    }
}

/// Puts `${NAME}` for each value, and lists the names that it used.
pub(super) fn conceal(env: &BTreeMap<String, String>, record: &mut RunRecord) {
    let mut secrets: Vec<_> = env.iter().filter(|(_, value)| !value.is_empty()).collect();
    // One value may contain another.
    secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    for (name, secret) in secrets {
        let mut used = false;
        rewrite(record, &mut |text| {
            let found =
                text == secret || (secret.len() >= MIN_SECRET_CHARS && text.contains(secret));
            used |= found;
            found.then(|| text.replace(secret, &marker(name)))
        });
        record.redacted.extend(used.then(|| name.clone()));
    }
}

/// The values of `--set`, as a run's record has them.
pub(crate) fn concealed(env: &BTreeMap<String, String>, overrides: &Vars) -> Vars {
    let mut record = RunRecord {
        overrides: overrides.clone(),
        ..RunRecord::default()
    };
    conceal(env, &mut record);
    record.overrides
}

/// The record as it was before [`conceal`], if its variables are still set.
pub(super) fn reveal(record: &RunRecord) -> Result<RunRecord, CampaignError> {
    let mut revealed = record.clone();
    for name in &record.redacted {
        let secret = std::env::var(name).map_err(|_| {
            let cause = format!("the run was given the value of {name}, which is not set now");
            CampaignError::unfit("missing-variable", cause, "set it as it was for the run")
        })?;
        let marker = marker(name);
        rewrite(&mut revealed, &mut |text| {
            text.contains(&marker)
                .then(|| text.replace(&marker, &secret))
        });
    }
    Ok(revealed)
}

type Rewrite<'a> = dyn FnMut(&str) -> Option<String> + 'a;

fn rewrite(record: &mut RunRecord, change: &mut Rewrite<'_>) {
    let provenance = &mut record.provenance;
    let branch = provenance.checkout.iter_mut().flat_map(|c| &mut c.branch);
    for text in branch.chain([&mut provenance.plan_path, &mut provenance.plan_dir]) {
        if let Some(changed) = change(text) {
            *text = changed;
        }
    }
    let overrides: &mut Vars = &mut record.overrides;
    overrides
        .values_mut()
        .for_each(|v| rewrite_value(v, change));
}

fn rewrite_value(value: &mut Value, change: &mut Rewrite<'_>) {
    let changed = match value {
        Value::String(text) => change(text),
        Value::Number(number) => change(&number.to_string()),
        Value::Array(items) => return items.iter_mut().for_each(|v| rewrite_value(v, change)),
        Value::Object(map) => {
            for (key, mut item) in std::mem::take(map) {
                rewrite_value(&mut item, change);
                map.insert(change(&key).unwrap_or(key), item);
            }
            return;
        }
        Value::Null | Value::Bool(_) => None,
    };
    if let Some(changed) = changed {
        *value = Value::String(changed);
    }
}
