//! The scenarios that are one step smaller than a given one, the boldest step first.

use std::time::Duration;

use refute_history::units::Period;
use refute_plan::faults::{Kill, PowerLoss};
use refute_plan::{
    Fault, FaultKind, Nodes, Plan, Purpose, Scenario, System, Target, Trigger, Vars,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::trial::Origin;

/// Shorter than this, a fault has hardly time to land, and clients hardly time to meet it.
const SHORTEST_FAULT: Duration = Duration::from_millis(200);
/// The load before the first fault and after the last, and a whole load without faults.
const SHORTEST_CALM: Duration = Duration::from_millis(250);

/// A search spends no trials on making a load shorter than this.
const SHORT_LOAD: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Size {
    pub faults: usize,
    pub injections: usize,
    /// Zero where `select` finds them.
    pub nodes: usize,
    pub clients: u32,
    pub duration: Period,
}

impl Size {
    pub(super) fn of(plan: &Plan, scenario: &Scenario) -> Size {
        let spec = plan.trial(scenario, 1, Purpose::Shrink, &Vars::new());
        let nodes = spec
            .system
            .groups
            .iter()
            .map(|group| group.nodes.len())
            .sum();
        Size {
            faults: scenario.faults.len(),
            injections: spec.schedule.len(),
            nodes,
            clients: scenario
                .workload
                .as_ref()
                .map_or(0, |load| load.clients(nodes)),
            duration: spec.duration,
        }
    }
}

/// With its defaults written out, since each would otherwise move when something else shrinks.
pub(super) fn pinned(scenario: &Scenario, nodes: usize) -> Scenario {
    let mut pinned = scenario.clone();
    pinned.duration = Some(scenario.load_duration());
    for fault in &mut pinned.faults {
        let (at, length) = scenario.timing(fault);
        (fault.at, fault.length) = (Some(at), Some(length));
    }
    if let Some(workload) = &mut pinned.workload {
        workload.clients = Some(workload.clients(nodes));
    }
    pinned
}

/// Seconds go before nodes and clients, since they make every later trial cheaper.
pub(super) fn than(plan: &Plan, scenario: &Scenario, origin: Origin) -> Vec<Scenario> {
    let mut smaller = fewer_faults(scenario);
    smaller.extend(fewer_requests(scenario));
    // A threshold is set for a system's size and a load's length. Missing it with less says nothing.
    if origin != Origin::Threshold {
        smaller.extend(fewer_seconds(scenario));
        smaller.extend(fewer_nodes(plan, scenario));
        smaller.extend(fewer_clients(scenario));
    }
    smaller.retain(|candidate| candidate != scenario);
    smaller
}

/// The same for the schedule alone. A milder crash tells what the bug needs, and may need no root.
pub(super) fn schedules(scenario: &Scenario) -> Vec<Scenario> {
    let mut smaller = vec![changed(scenario, |s| s.faults.clear())];
    smaller.extend(fewer_faults(scenario));
    smaller.extend(fewer_targets(scenario));
    for (place, fault) in scenario.faults.iter().enumerate() {
        let FaultKind::PowerLoss(keys) = &fault.kind else {
            continue;
        };
        let kill = FaultKind::Kill(Kill {
            signal: None,
            grace: None,
            process: None,
        });
        let on_ext4 = FaultKind::PowerLoss(PowerLoss {
            crash_model: None,
            ..keys.clone()
        });
        let milder = [kill, on_ext4].into_iter();
        smaller.extend(milder.map(|kind| changed(scenario, |s| s.faults[place].kind = kind)));
    }
    // A load with no fault finds more, the longer it is.
    if !scenario.faults.is_empty() && scenario.load_duration().0 > SHORT_LOAD {
        smaller.extend(fewer_seconds(scenario));
    }
    smaller.retain(|candidate| candidate != scenario);
    smaller
}

fn changed(scenario: &Scenario, change: impl FnOnce(&mut Scenario)) -> Scenario {
    let mut changed = scenario.clone();
    change(&mut changed);
    changed
}

fn fewer_faults(scenario: &Scenario) -> Vec<Scenario> {
    let places = 0..scenario.faults.len();
    let alone = places.clone().map(|kept| {
        let others = places.clone().rev().filter(|place| *place != kept);
        changed(scenario, |s| {
            others.for_each(|it| remove(&mut s.faults, it))
        })
    });
    let without = (places.clone()).map(|i| changed(scenario, |s| remove(&mut s.faults, i)));
    let once = (places.clone()).map(|i| changed(scenario, |s| s.faults[i].every = None));
    alone.chain(without).chain(once).collect()
}

/// A crash of every node at one node's event may need only that node.
fn fewer_targets(scenario: &Scenario) -> Vec<Scenario> {
    let each = (0..scenario.faults.len()).map(|place| {
        changed(scenario, |s| {
            let fault = &mut s.faults[place];
            let hits_all = matches!(&fault.target, Some(Target::Word(word)) if word == "all");
            let when = fault.when.as_mut().filter(|_| hits_all);
            let watched = when.and_then(|when| when.node.take());
            fault.target = watched.or(fault.target.take());
        })
    });
    each.collect()
}

/// A fault on many requests may need only its first.
fn fewer_requests(scenario: &Scenario) -> Vec<Scenario> {
    let each = (0..scenario.faults.len()).map(|place| {
        changed(scenario, |s| {
            let kind = &mut s.faults[place].kind;
            if let FaultKind::Http(keys) = kind {
                (keys.percent, keys.nth) = (None, Some(1));
            } else if let FaultKind::DropReply(keys) = kind {
                (keys.percent, keys.nth) = (None, Some(1));
            }
        })
    });
    each.collect()
}

/// A step that waited for the end of this one takes its place.
fn remove(faults: &mut Vec<Fault>, place: usize) {
    let gone = faults.remove(place);
    for fault in faults.iter_mut().filter(|_| gone.id.is_some()) {
        if let Some(when) = fault.when.as_mut().filter(|when| when.after == gone.id) {
            when.after = gone.when.as_ref().and_then(|it| it.after.clone());
            fault.at = fault.at.max(gone.at);
            fault.when.take_if(|when| *when == Trigger::default());
        }
    }
}

fn fewer_seconds(scenario: &Scenario) -> Vec<Scenario> {
    let (load, faults) = (scenario.load_duration().0, &scenario.faults);
    let timings = || faults.iter().map(|fault| scenario.timing(fault));
    let halve = |time: Duration| Duration::from_millis(time.as_millis() as u64 / 2);
    let retimed = |load: Duration, retime: &dyn Fn(Duration) -> Duration, scale: bool| {
        changed(scenario, |s| {
            s.duration = Some(Period(load));
            for fault in &mut s.faults {
                fault.at = fault.at.map(|at| Period(retime(at.0)));
                if scale {
                    fault.length = fault.length.map(|length| Period(halve(length.0)));
                    fault.every = fault.every.map(|every| Period(halve(every.0)));
                }
            }
        })
    };
    let mut shorter = Vec::new();
    let first = timings().map(|(at, _)| at.0).min();
    let last = timings().map(|(at, length)| at.0 + length.0).max();
    if let Some((first, last)) = first.zip(last) {
        let head = first.saturating_sub(SHORTEST_CALM);
        let tail = load.saturating_sub(last + SHORTEST_CALM);
        let tail = if faults.iter().any(|fault| fault.every.is_some()) {
            Duration::ZERO
        } else {
            tail
        };
        for (head, tail) in [(head, tail), (Duration::ZERO, tail), (head, Duration::ZERO)] {
            shorter.push(retimed(
                load.saturating_sub(head + tail),
                &|at| at - head,
                false,
            ));
        }
    }
    let can_halve = timings().all(|(_, length)| halve(length.0) >= SHORTEST_FAULT);
    if can_halve && halve(load) >= SHORTEST_CALM {
        shorter.push(retimed(halve(load), &halve, true));
    }
    shorter
}

fn fewer_nodes(plan: &Plan, scenario: &Scenario) -> Vec<Scenario> {
    let fewer = |system: &System| -> Vec<Nodes> {
        // Attached nodes are there whether or not the plan counts them.
        match system.nodes.as_ref().filter(|_| system.select.is_none()) {
            Some(Nodes::Count(count)) => below(*count).map(Nodes::Count).collect(),
            Some(Nodes::Names(names)) => below(names.len())
                .map(|n| Nodes::Names(names[..n].to_vec()))
                .collect(),
            None => Vec::new(),
        }
    };
    let system = plan.system_of(scenario);
    let whole = fewer(&system).into_iter().map(|nodes| {
        changed(scenario, |s| {
            s.system.get_or_insert_default().nodes = Some(nodes)
        })
    });
    let groups = system.groups.iter().flatten().flat_map(|(name, group)| {
        fewer(group).into_iter().map(move |nodes| {
            changed(scenario, |s| {
                let groups = s
                    .system
                    .get_or_insert_default()
                    .groups
                    .get_or_insert_default();
                groups.entry(name.clone()).or_default().nodes = Some(nodes);
            })
        })
    });
    whole.chain(groups).collect()
}

fn fewer_clients(scenario: &Scenario) -> Vec<Scenario> {
    let clients = scenario.workload.as_ref().and_then(|load| load.clients);
    let each = below(clients.unwrap_or(0) as usize).map(|clients| {
        changed(scenario, |s| {
            s.workload
                .iter_mut()
                .for_each(|load| load.clients = Some(clients as u32));
        })
    });
    each.collect()
}

/// Half, and then one fewer, but never none.
fn below(count: usize) -> impl Iterator<Item = usize> {
    let steps = [count.div_ceil(2), count.saturating_sub(1)];
    steps
        .into_iter()
        .filter(move |fewer| (1..count).contains(fewer))
}
