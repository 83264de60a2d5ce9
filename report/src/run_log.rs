//! `run-log.md`: what was done, in order, with real exit codes and measured values.

use refute_history::{CommandOutcome, Nanos, Side};
use refute_verdict::{CheckResult, FaultResult, HostHealth, RunResult, TrialResult};

use crate::document::{Block, Document, Line, Span, bullets, output, paragraph, table};
use crate::words::{bytes, decimal, list, millis, seconds, tally};
use crate::{markdown, sections};

pub fn run_log(result: &RunResult) -> String {
    let mut blocks = vec![sections::provenance(result), Block::Section("What ran")];
    let scenarios = result.scenarios.iter();
    let trials = scenarios.flat_map(|s| s.trials.iter().map(move |trial| (s.label(), trial)));
    let mut trials: Vec<_> = trials.collect();
    trials.sort_by_key(|(_, trial)| trial.number);
    blocks.extend(result.soak.iter().map(|soak| {
        paragraph(sections::soak_summary(soak) + " Only the rounds that it kept are here.")
    }));
    blocks.extend(result.exploration.iter().map(|search| {
        paragraph(sections::search_summary(search) + " Only the trials that it kept are here.")
    }));
    for (scenario, trial) in trials {
        let place = sections::place(result, trial.number);
        let title = format!(
            "{place}: {scenario}, seed {}, {}",
            trial.seed, trial.purpose
        );
        blocks.push(Block::Heading(title.into()));
        blocks.extend(of_trial(trial));
    }
    let skipped = result.not_run.iter();
    let skipped =
        skipped.map(|s| vec![s.label().into(), list(&s.seeds).into(), (&s.reason).into()]);
    if let Some(skipped) = table(&["Scenario", "Seeds", "Why"], skipped) {
        blocks.extend([Block::Section("What was skipped"), skipped]);
    }
    let heading = sections::heading(result);
    markdown::write(&Document {
        subject: format!("Run log of {}", heading.subject),
        reason: result.reason.clone(),
        blocks,
        ..heading
    })
}

fn of_trial(trial: &TrialResult) -> Vec<Block> {
    let phases = trial.phases.iter();
    let phases = list(phases.map(|phase| format!("{} {}", phase.name, millis(phase.took_ms))));
    let mut facts = vec![
        ("Began", (&trial.started_at).into()),
        ("Phases", phases.into()),
        ("Operations", tally(trial.ops).into()),
    ];
    facts.extend(
        trial
            .checks
            .iter()
            .map(|checked| ("Check", check(checked).into())),
    );
    facts.extend(
        trial
            .hosts
            .iter()
            .map(|health| ("Host", host(health).into())),
    );
    facts.extend(trial.problems.iter().map(|problem| {
        (
            "Problem",
            format!("{} ({})", problem.message, problem.kind).into(),
        )
    }));
    facts.extend(trial.notes.iter().map(|note| ("Note", note.into())));
    let reason = trial.reason.iter().map(|reason| format!(": {reason}"));
    facts.push((
        "Outcome",
        format!("{}{}", trial.outcome, reason.collect::<String>()).into(),
    ));

    let mut blocks = vec![Block::Facts(facts)];
    let rows = events(trial)
        .into_iter()
        .map(|(ts, what)| vec![seconds(ts).into(), what.into()]);
    blocks.extend(table(&["Since the load began", "Event"], rows));
    let unapplied = trial
        .faults
        .iter()
        .filter(|fault| fault.record.applied.is_none());
    let unapplied = unapplied.map(|f| format!("{}: {}", sections::fault_name(&f.record), proof(f)));
    let unsettled = trial
        .recoveries
        .iter()
        .filter(|r| r.settled_ts.is_none())
        .map(|recovery| {
            let state = if recovery.running {
                "did not settle"
            } else {
                "was down"
            };
            let detail = recovery.detail.iter().map(|detail| format!(": {detail}"));
            format!("{} {state}{}", recovery.node, detail.collect::<String>())
        });
    blocks.extend(bullets(unapplied.chain(unsettled)));
    for step in &trial.steps {
        let node = step.node.iter().map(|node| format!("on {node}"));
        blocks.extend(command(&step.key, node.collect(), &step.outcome));
    }
    blocks.extend(
        trial
            .command
            .iter()
            .flat_map(|ran| command("command", String::new(), ran)),
    );
    blocks
}

fn events(trial: &TrialResult) -> Vec<(Nanos, String)> {
    let of_nodes = trial.node_events.iter();
    let mut events: Vec<_> = of_nodes.map(|e| (e.ts, sections::node_event(e))).collect();
    if let Some(load) = trial.load {
        events.push((load.from_ts, "the load began".to_owned()));
        events.push((load.to_ts, "the load ended".to_owned()));
    }
    for fault in &trial.faults {
        let record = &fault.record;
        let name = format!("{} ({})", sections::fault_name(record), record.fault_type);
        events.extend(sections::trigger_matches(record).map(|(matched, told)| (matched.ts, told)));
        let applied = record.applied.map(|applied| applied.from_ts);
        events.extend(applied.map(|ts| (ts, format!("applied {name}: {}", proof(fault)))));
        let undo = match (record.healed, &record.error) {
            (true, _) => format!("healed {name}"),
            (false, None) => format!("could not heal {name}"),
            (false, Some(error)) => format!("could not heal {name}: {error}"),
        };
        events.extend(record.lifted.map(|lifted| (lifted.to_ts, undo)));
    }
    let settled = trial.recoveries.iter();
    events.extend(settled.filter_map(|r| Some((r.settled_ts?, format!("{} settled", r.node)))));
    events.sort_by_key(|(ts, _)| *ts);
    events
}

fn proof(fault: &FaultResult) -> String {
    let mut parts = vec![match &fault.missing_proof {
        None => "it landed".to_owned(),
        Some(missing) => format!("not proven, as {missing}"),
    }];
    for &side in Side::ALL {
        let measured = sections::evidence(&fault.record, side).into_iter();
        parts.extend(measured.map(|value| format!("The {side}'s {value}")));
    }
    parts.extend(fault.record.notes.iter().cloned());
    parts.join(". ")
}

fn check(checked: &CheckResult) -> String {
    let check = &checked.check;
    let reread = checked
        .reread_of
        .map(|round| format!(" on the keys of round {round}"));
    let mut parts = vec![format!(
        "{}{}: {}",
        checked.checker,
        reread.unwrap_or_default(),
        check.result
    )];
    parts.extend(check.reason.clone());
    parts.extend(
        check
            .measures
            .iter()
            .map(|m| format!("{}: {}", m.what, decimal(m.value, 3))),
    );
    parts.extend(
        (!check.rules_out.is_empty()).then(|| format!("rules out {}", list(&check.rules_out))),
    );
    parts.extend(checked.canary.iter().map(|canary| {
        let fate = if canary.caught {
            "was caught"
        } else {
            "survived"
        };
        format!("the canary {fate}: {}", canary.description)
    }));
    parts.join("; ")
}

fn host(health: &HostHealth) -> String {
    let stall = health.longest_stall_ms;
    let mut parts = vec![format!("of {}: longest stall {stall} ms", health.node)];
    let pressures = [
        ("CPU", health.cpu_pressure),
        ("memory", health.memory_pressure),
        ("I/O", health.io_pressure),
    ];
    for (name, share) in pressures {
        parts.extend(share.map(|share| format!("{name} pressure {:.0}%", share * 100.0)));
    }
    parts.extend(
        health
            .free_disk_bytes
            .map(|free| format!("{} of disk free", bytes(free as f64))),
    );
    list(parts)
}

fn command(key: &str, place: String, ran: &CommandOutcome) -> Vec<Block> {
    let ending = match ran.exit_code {
        Some(code) => format!("exited with code {code}:"),
        None if ran.timed_out => "timed out:".to_owned(),
        None => "did not run to its end:".to_owned(),
    };
    let told = Line::from(Span::Code(key.to_owned())).and(Line::from(place).0);
    let typed = format!("$ {}", ran.command);
    let typed = typed.lines().map(str::to_owned);
    let mut blocks = vec![
        paragraph(told.and([Span::Text(ending)])),
        Block::Verbatim(typed.collect()),
    ];
    blocks.extend(output([&ran.output]));
    blocks
}
