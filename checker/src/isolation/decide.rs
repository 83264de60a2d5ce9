//! From transactions to a verdict on one level, and to the levels that they rule out.

use super::cycles::Cycle;
use super::findings::Findings;
use super::graph::Graph;
use super::inference::Inference;
use super::level::{Base, Level, LevelName, Order};
use super::origins::Origins;
use super::proof::{self, Undecided};
use super::shares::in_shares;
use super::transactions::Transactions;
use super::{cycles, explain, lists, registers, successions};
use crate::{Budget, Check};

/// The levels between read committed and snapshot isolation take a pass each, so beyond so many
/// transactions only the one that was asked for is looked at.
const SURVEYED_FOR_WEAK_LEVELS: usize = 10_000;

/// With `is_long`, it spends nothing on levels other than the one that was asked for.
pub fn decide(txns: &Transactions<'_>, level: Level, is_long: bool, budget: &Budget) -> Check {
    let needs_graph = level.base == Base::Uncommitted
        || (txns.holds_lists && (level.base >= Base::Snapshot || level.order == Order::Realtime));
    let decided = (is_long && !needs_graph).then(|| decide_without_graph(txns, level, budget));
    let surveyed = decided
        .flatten()
        .map_or_else(|| survey(txns, level, is_long, budget), Ok);
    surveyed.unwrap_or_else(|undecided| Check::unknown(undecided.to_string()))
}

/// Most long histories are valid, and an order proves that sooner than the dependency graph is built.
fn decide_without_graph(txns: &Transactions<'_>, level: Level, budget: &Budget) -> Option<Check> {
    let origins = Origins::new(txns);
    let mut inference = trace(txns, &origins, true, false, budget).ok()?;
    if inference.findings.rule_out(level) || doubt(&inference).is_some() {
        return None;
    }
    let mut findings = std::mem::take(&mut inference.findings);
    let (traced, committed) = (inference.traced(), &inference.committed);
    let history = traced.whole(level);
    if proof::holds_readily(&history, level, budget) {
        return Some(result(committed, level, None, |_| &findings));
    }
    // The graph has names for the cycles of read committed, and for those of the levels above these.
    let is_weak = (Base::Monotonic..Base::Snapshot).contains(&level.base);
    if !is_weak || !proof::holds_readily(&history, Base::Committed.with(level.order), budget) {
        return None;
    }
    let undecided = proof::prove(traced, &history, level, &mut findings, budget).err();
    Some(result(
        committed,
        level,
        undecided.map(|it| it.to_string()),
        |_| &findings,
    ))
}

fn survey(
    txns: &Transactions<'_>,
    level: Level,
    is_long: bool,
    budget: &Budget,
) -> Result<Check, Undecided> {
    let origins = Origins::new(txns);
    let order = if is_long {
        level.order
    } else {
        Order::Realtime
    };
    let (mut inference, cyclic) = analyse(txns, &origins, true, level, order, budget)?;
    let (mut clean, mut doubt) = (std::mem::take(&mut inference.findings), doubt(&inference));
    let traced = inference.traced();
    if !clean.rule_out(level)
        && let Some(open) = proof::open_part(traced, &inference, cyclic.as_ref(), level)
        && let Err(undecided) = proof::prove(traced, &open, level, &mut clean, budget)
    {
        doubt = Some(undecided.to_string());
    }
    let may_break_weak_levels =
        level.base < Base::Snapshot || clean.rule_out(Base::Snapshot.with(Order::Process));
    if txns.ops.len() <= SURVEYED_FOR_WEAK_LEVELS
        && may_break_weak_levels
        && !clean.rule_out(Base::Committed.with(Order::Any))
    {
        proof::rule_out_weak_levels(&traced.whole(level), &mut clean, budget);
    }
    let committed = std::mem::take(&mut inference.committed);
    drop((inference, cyclic));

    // Under read uncommitted an unknown that was seen may yet have aborted, so what rests on it
    // does not count. That takes a second look, which can only find less than the first.
    let dirty = match clean.rule_out(Base::Uncommitted.with(Order::Realtime)) {
        false => Ok(Findings::default()),
        true => analyse(txns, &origins, false, level, order, budget).map(|(it, _)| it.findings),
    };
    let dirty = match level.base {
        Base::Uncommitted => dirty?,
        _ => dirty.unwrap_or_default(),
    };
    Ok(result(&committed, level, doubt, |level| match level.base {
        Base::Uncommitted => &dirty,
        _ => &clean,
    }))
}

fn result<'a>(
    committed: &[bool],
    level: Level,
    doubt: Option<String>,
    findings_for: impl Fn(Level) -> &'a Findings,
) -> Check {
    let anomalies = findings_for(level).forbidden_by(level);
    let mut check = match doubt {
        Some(reason) if anomalies.is_empty() => Check::unknown(reason),
        _ => Check::of(anomalies),
    };
    let is_ruled_out = |name: &&LevelName| findings_for(name.level()).rule_out(name.level());
    let ruled_out = LevelName::ALL.iter().filter(is_ruled_out);
    check.rules_out = ruled_out.map(ToString::to_string).collect();
    let committed = committed.iter().filter(|committed| **committed).count();
    check.measuring("committed transactions", committed as f64)
}

/// Goes through the keys on several threads, each with an inference of its own.
fn by_key<'a>(
    new: impl Fn() -> Inference<'a> + Sync,
    infer: impl Fn(&mut Inference<'a>, u32) + Sync,
    txns: &Transactions<'_>,
    budget: &Budget,
) -> Result<Inference<'a>, Undecided> {
    let steps = txns.steps.items().len();
    // Keys differ widely in their steps, so the shares are of steps.
    let first_key = |step: usize| match step {
        0 => 0,
        _ => txns.step(step as u32 - 1).key + 1,
    };
    let shares = in_shares(steps, budget.threads, |share| {
        let mut inference = new();
        let keys = first_key(share.start)..first_key(share.end);
        (keys.take_while(|_| !budget.is_expired())).for_each(|key| infer(&mut inference, key));
        inference
    });
    let joined = shares.into_iter().reduce(Inference::joined);
    joined
        .filter(|_| !budget.is_expired())
        .ok_or(Undecided::OutOfTime)
}

/// Traces the reads to their writes, and finds the anomalies that need no cycle.
fn trace<'a>(
    txns: &'a Transactions<'a>,
    origins: &'a Origins,
    reads_prove_commits: bool,
    is_linking: bool,
    budget: &Budget,
) -> Result<Inference<'a>, Undecided> {
    let new = || Inference {
        is_linking,
        ..Inference::new(txns, origins, reads_prove_commits)
    };
    if txns.holds_lists {
        return by_key(new, lists::infer, txns, budget);
    }
    let traced = by_key(new, registers::trace, txns, budget)?;
    if !is_linking || !reads_prove_commits {
        return Ok(traced);
    }
    let sources = successions::sources(txns, origins, &traced.repeating_keys);
    let link = |inference: &mut Inference<'_>, key| {
        if traced.repeating_keys.binary_search(&key).is_err() {
            successions::infer(inference, key, &sources);
        }
    };
    let linked = by_key(new, link, txns, budget)?;
    Ok(traced.joined(linked))
}

/// Finds the anomalies that need no search, and the part of the graph that has cycles.
fn analyse<'a>(
    txns: &'a Transactions<'a>,
    origins: &'a Origins,
    reads_prove_commits: bool,
    asked: Level,
    order: Order,
    budget: &Budget,
) -> Result<(Inference<'a>, Option<Graph>), Undecided> {
    let mut inference = trace(txns, origins, reads_prove_commits, true, budget)?;
    let mut links = std::mem::take(&mut inference.links);
    links.add_orders(txns, &inference.committed, order);
    let cyclic = links.into_graph().cyclic_part();
    let bases = match reads_prove_commits {
        true => &Base::OF_CYCLES[..],
        false => &Base::OF_CYCLES[..1],
    };
    let is_complete = cyclic.as_ref().is_none_or(|cyclic| {
        let mut known = cycles_of_levels_asked(cyclic, bases, asked, budget);
        bases.iter().all(|base| {
            let has_time = !budget.is_expired();
            if has_time {
                find_cycles(&mut inference, cyclic, &mut known, *base, asked, budget);
            }
            has_time
        })
    });
    match is_complete || inference.findings.rule_out(asked) {
        true => Ok((inference, cyclic)),
        false => Err(Undecided::OutOfTime),
    }
}

/// These searches are needed whatever the others find, so they can run side by side.
fn cycles_of_levels_asked(
    graph: &Graph,
    bases: &[Base],
    asked: Level,
    budget: &Budget,
) -> Vec<(Level, Vec<Cycle>)> {
    // With its doubled states, snapshot isolation is as much work as all the others.
    let shares = in_shares(2, budget.threads, |halves| {
        let is_own = |base: &&Base| halves.contains(&usize::from(**base == Base::Snapshot));
        let mut found = Vec::new();
        for base in bases.iter().filter(is_own) {
            let levels = Order::ALL.into_iter().rev().map(|order| base.with(order));
            for level in levels.filter(|level| asked.implies(*level) && !budget.is_expired()) {
                let cycles = cycles::short_cycles(graph.view(level), budget);
                let has_none = cycles.is_empty();
                found.push((level, cycles));
                if has_none {
                    break;
                }
            }
        }
        found
    });
    shares.into_iter().flatten().collect()
}

fn find_cycles(
    inference: &mut Inference<'_>,
    graph: &Graph,
    known: &mut Vec<(Level, Vec<Cycle>)>,
    base: Base,
    asked: Level,
    budget: &Budget,
) {
    for order in Order::ALL.into_iter().rev() {
        let level = base.with(order);
        // Beyond the level that was asked for, only whether a level is ruled out matters.
        if !asked.implies(level) && inference.findings.rule_out(level) {
            continue;
        }
        let cycles = match known.iter().position(|(of, _)| *of == level) {
            Some(place) => known.swap_remove(place).1,
            None => cycles::short_cycles(graph.view(level), budget),
        };
        if cycles.is_empty() {
            return;
        }
        let classified = cycles.iter().map(|cycle| (cycle.classify(), cycle));
        for ((kind, weakest), cycle) in classified {
            // A cycle of a weaker level is that level's to report, when its turn comes.
            if weakest == level {
                let mut findings = std::mem::take(&mut inference.findings);
                findings.add(&kind, level, || explain::cycle(inference, &kind, cycle));
                inference.findings = findings;
            }
        }
    }
}

/// Why finding no anomaly would prove nothing, if so.
fn doubt(inference: &Inference<'_>) -> Option<String> {
    let steps = || inference.txns.steps.items().iter();
    let reason = if let Some(ambiguity) = &inference.ambiguity {
        ambiguity
    } else if !inference.committed.contains(&true) {
        "no transaction committed"
    } else if !inference.txns.holds_lists {
        return None;
    } else if !steps().any(|step| step.is_read) {
        "no committed transaction read anything"
    } else if !steps().any(|step| !step.is_read && inference.committed[step.txn as usize]) {
        "no committed transaction wrote anything"
    } else {
        return None;
    };
    Some(reason.to_owned())
}
