use refute_history::OpType::{Add, Read};
use rustc_hash::FxHashSet;

use super::{Bounds, UNREACHABLE};
use crate::Verification;
use crate::oracle::{Checked, Rejection, Witness, require};

/// The verifier lists sums one by one, and gives up when it has looked at this many.
const MAX_SUMS: usize = 1 << 24;

pub(super) fn verify(witness: Witness<'_>, options: &Bounds) -> Checked<Verification> {
    let read = witness.ok(0, &[Read])?;
    let allowance = match read.is_final {
        true if Witness::is_observers_last(read, &witness.finals(read, Read)) => 0,
        false if !options.eventual => options.max_staleness.nanos(),
        _ => i64::MAX,
    };
    let (mut least, mut counted) = (i128::from(options.initial), FxHashSet::default());
    // By how much each add in doubt can raise the count above `least`.
    let mut rises = Vec::new();
    for add in witness.possible(read, Add) {
        let amount = add.input.as_int();
        let amount = i128::from(amount.ok_or(Rejection::Unmet("an add has no amount"))?);
        let is_due =
            allowance < i64::MAX && add.latest().saturating_add(allowance) < read.earliest();
        if is_due && add.idempotency_key().is_none_or(|key| counted.insert(key)) {
            least += amount;
        } else if !read.precedes(add) {
            least += amount.min(0);
            rises.push(amount.abs());
        }
    }
    let above = i128::from(read.output.as_int().unwrap_or(0)) - least;
    let below = rises.iter().sum::<i128>() - above;
    let is_wrong = match witness.kind() {
        "too-low" => above < 0,
        "too-high" => below < 0,
        UNREACHABLE => match is_a_sum(above.min(below), &rises) {
            Some(is_a_sum) => !is_a_sum,
            None => return Ok(Verification::Unverified),
        },
        other => return Err(Rejection::ForeignAnomaly(other.to_owned())),
    };
    require(is_wrong, "the adds allow that value")?;
    Ok(Verification::Verified)
}

fn is_a_sum(wanted: i128, parts: &[i128]) -> Option<bool> {
    // A wrong multiple is the usual error among thousands of adds, and needs no list.
    let mut divisor = 0;
    for mut part in parts.iter().copied() {
        while part != 0 {
            (divisor, part) = (part, divisor % part);
        }
    }
    if divisor != 0 && wanted % divisor != 0 {
        return Some(false);
    }
    let (mut sums, mut looked_at) = (FxHashSet::from_iter([0]), 0);
    for part in parts {
        looked_at += sums.len();
        if looked_at > MAX_SUMS {
            return None;
        }
        let more = sums.iter().map(|sum| sum + part);
        sums.extend(Vec::from_iter(more.filter(|sum| *sum <= wanted)));
    }
    Some(sums.contains(&wanted))
}
