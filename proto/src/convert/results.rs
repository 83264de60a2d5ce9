//! The types of `results.proto`.

use refute_history as history;
use refute_plan as plan;
use refute_verdict as verdict;

use super::{FromWire, ToWire, WireError, field};
use crate::wire;

enums! {
    verdict::RunVerdict => wire::RunVerdict { Fail, Blocked, Inconclusive, DoneWithConcerns, Done };
    verdict::Verdict => wire::Verdict {
        FailReproducible, FailNondeterministic, InconclusiveEnv, InconclusiveFaultNotProven,
        InconclusiveOracleTooWeak, PartialSurface, PartialModel, PassSmoke, PassHardening,
    };
    verdict::Blame => wire::Blame { Sut, Harness, Checker, Environment };
    verdict::Tier => wire::Tier { Smoke, Hardening };
    history::Category => wire::Category {
        Safety, Liveness, Durability, Performance, Operational, Idempotency, Isolation, Ordering,
        Membership, Boundary, Fairness,
    };
    verdict::Narrowness => wire::Narrowness { OneFaultKind, OneFailover, SymmetricPartitions };
    verdict::Severity => wire::Severity { P0, P1, P2, P3 };
    verdict::Trigger => wire::FindingTrigger { MessageTiming, FaultTiming, Reboot, NoFault };
    verdict::Control => wire::ControlOutcome {
        FaultNeeded, FaultNotNeeded, Inconclusive, NotRun, NotApplicable,
    };
    verdict::Standing => wire::Standing { Failure, Inconclusive, Partial, NotRun, LeftOut, Pass };
    plan::ConfidenceLevel => wire::ConfidenceLevel { Low, Medium, High };
    plan::Purpose => wire::Purpose {
        Planned, Rerun, Control, Shrink, Points, Explore, Blind, Replay,
    };
    verdict::TrialOutcome => wire::TrialOutcome { Violated, Inconclusive, Partial, Held };
    verdict::Decision => wire::Decision { Valid, Invalid, Unknown };
    history::Side => wire::EvidenceSide { Injector, Victim };
    verdict::ProblemKind => wire::ProblemKind {
        UnmetNeed, NeverReady, AgentLost, OperationsLost, Client, Interrupted, Internal,
    };
    verdict::SoakVerdict => wire::SoakVerdict { Accepted, NotAccepted };
    verdict::Class => wire::IncidentClass {
        InvariantBreak, ProductPathFailure, HarnessRace, ExternalEnvironmentalCascade, Unclassified,
    };
    verdict::Owner => wire::CaveatOwner { Harness, Environment, Product };
    verdict::SearchStrategy => wire::SearchStrategy { Guided, Random };
}

oneofs! {
    verdict::Verification => wire::Verification, in verification {
        empty { Verified, Unverified }
        holding { Rejected }
    };
    history::Bound => wire::Bound, in bound {
        holding { AtLeast, AtMost, SumAtLeast }
    };
    history::NodeChange => wire::NodeChange, in node_change {
        empty { Started }
        with_fields { Exited { code, signal, asked } }
    };
}

pairs! {
    (String, String) => wire::fault_record::Cut { to_node, from_node };
    (String, u16) => wire::fault_record::ForeignPort { node, port };
}

messages! {
    verdict::Checkout => wire::Checkout { commit, branch, dirty, in_conflict, behind };
    verdict::PointCounts => wire::PointCounts { seen, attacked };
}

sent_messages! {
    verdict::RunResult => wire::RunResult {
        run_id, verdict, reason, name, started_at, ended_at, interrupted, aborted, failures, residue,
        selection, overrides, provenance, merged, claims, findings, scenarios, not_run, coverage,
        confidence, uncertainty, soak, exploration, redacted,
    } skipping { format };
    verdict::Selection => wire::Selection { scenarios, tier, seed, shard };
    verdict::Merged => wire::Merged { runs, missing_shards };
    verdict::Host => wire::Host { kernel, architecture, cores };
    verdict::Program => wire::Program { path, sha256 };
    verdict::ClaimResult => wire::ClaimResult {
        id, verdict, reason, category, statement, source, missing, scenarios, arms, not_covered,
        rests_on,
    };
    verdict::NarrowBasis => wire::NarrowBasis { kind, measured };
    verdict::ArmResult => wire::ArmResult { surface, verdict, scenarios, not_covered };
    verdict::Finding => wire::Finding {
        id, scenario, claim, kind, checker, severity, blame, trigger, symptom, expected, trial, seed,
        witness, witness_omitted, cycle, output, verification, seen_in, out_of, control, refutation,
        reproduce, summary, replay, replay_rate, cell,
    };
    verdict::WitnessOperation => wire::WitnessOperation {
        op_id, process_id, op_type, key, input, output, outcome, error, invoke_ts, complete_ts,
        node_seen, is_final, in_question, text,
    };
    verdict::Edge => wire::Edge { kind, explanation } renaming { from: from_op, to: to_op };
    verdict::ScenarioResult => wire::ScenarioResult {
        name, falsifies, verdict, blame, reason, counts_as, expects_failure, surface, hypotheses,
        model, checkers, fault_types, seeds, schedules, notes, trials, cell,
    };
    verdict::NotRun => wire::NotRun { scenario, seeds, reason, left_out, cell };
    verdict::Coverage => wire::Coverage {
        claims, hypotheses, scenarios, trials, injections, matrix, gaps,
    };
    verdict::Share => wire::Share { planned, achieved };
    verdict::CoverageCell => wire::CoverageCell { claim, fault, scenarios, injections, verdict };
    verdict::ConfidenceChange => wire::Confidence { planned, statement, supported, explanation };

    verdict::TrialResult => wire::TrialResult {
        number, id, seed, purpose, started_at, outcome, blame, reason, whole, history, ops, checks,
        faults, schedule, audit, notes, problems, nodes, load, phases, node_events, recoveries,
        command, steps, logs, hosts,
    };
    verdict::CheckResult => wire::CheckResult { checker, check, canary, reread_of };
    verdict::Check => wire::Check {
        result, reason, anomalies, decided, undecided, rules_out, measures, reached,
    };
    verdict::Anomaly => wire::Anomaly { kind, witness, explanation, cycle, detail, verification };
    verdict::Measure => wire::Measure { what, value };
    verdict::CanaryResult => wire::Canary { caught, description };
    verdict::FaultResult => wire::FaultResult { record, landed, missing_proof, ops_during };
    history::FaultRecord => wire::FaultRecord {
        index, fault_type, description, nodes, participants, cut, signal, when, until, due, late,
        foreign_ports, applied, lifted, spread_ns, healed, evidence, demands, error, notes,
    };
    history::SentSignal => wire::SentSignal { name, grace_ns, process };
    history::TriggerRecord => wire::TriggerRecord {
        wanted, watched, occurrences, matched, ended_ts, nearest,
    };
    history::TriggerMatch => wire::TriggerMatch { node, event, ts, local, released_early };
    history::NearEvent => wire::NearEvent { node, clause, count };
    history::Evidence => wire::FaultEvidence { side, what, value, node, needs };
    verdict::AuditItem => wire::AuditItem { question, holds, measured };
    verdict::Problem => wire::Problem { kind, node, message };
    verdict::Phase => wire::Phase { name, took_ms };
    history::NodeEvent => wire::NodeEvent { ts, node, process, change };
    verdict::Recovery => wire::Recovery { node, settled_ts, running, detail };
    verdict::StepRecord => wire::StepRecord { key, node, outcome };
    verdict::LogRecord => wire::LogRecord { node, path, alarming_lines, last_lines };
    verdict::HostHealth => wire::HostHealth {
        node, longest_stall_ms, cpu_pressure, memory_pressure, io_pressure, free_disk_bytes,
    };

    verdict::SoakResult => wire::SoakResult {
        verdict, reason, injections, landed, rounds, operations, planned_ms, elapsed_ms, classes,
        caveats, incidents, timeline,
    };
    verdict::Classes => wire::IncidentCounts {
        invariant_break, product_path_failure, harness_race, external_environmental_cascade,
        unclassified,
    };
    verdict::Incident => wire::Incident { round, scenario, injection, symptom, evidence }
        renaming { class: incident_class };
    verdict::Caveat => wire::Caveat { owner, text, count };
    verdict::Stretch => wire::Stretch {
        first_round, rounds, ended_ms, ops, injections, incidents, slowest_recovery_ms,
        memory_bytes, disk_bytes,
    };

    verdict::ExplorationResult => wire::ExplorationResult {
        strategy, trials, decided, triage_trials, points, seconds_to_first_finding, planned_ms,
        elapsed_ms, injections, never_attacked, undecided, limits, timeline,
    };
    verdict::ExploredPoint => wire::ExploredPoint { scenario, role, phase, clause, attacks, misses };
    verdict::Undecided => wire::Undecided { scenario, verdict, blame, count, trial, reason };
    verdict::Discovered => wire::SearchMoment { elapsed_ms, trials, points, behaviours, findings };
}

/// Reads an enum that a caller need not set.
pub(super) fn optional<T: FromWire<i32>>(
    name: &'static str,
    number: i32,
) -> Result<Option<T>, WireError> {
    field(name, (number != 0).then_some(number))
}

impl FromWire<wire::Selection> for verdict::Selection {
    fn from_wire(wire: wire::Selection) -> Result<Self, WireError> {
        Ok(verdict::Selection {
            scenarios: wire.scenarios,
            tier: optional("tier", wire.tier)?.unwrap_or_default(),
            seed: wire.seed,
            shard: field("shard", wire.shard)?,
        })
    }
}

impl ToWire<wire::Shard> for verdict::Shard {
    fn to_wire(self) -> wire::Shard {
        let (index, count) = (self.index(), self.count());
        wire::Shard { index, count }
    }
}

impl FromWire<wire::Shard> for verdict::Shard {
    fn from_wire(wire::Shard { index, count }: wire::Shard) -> Result<Self, WireError> {
        let written = format!("{index}/{count}");
        written.parse().map_err(WireError::invalid)
    }
}

impl ToWire<Option<wire::Provenance>> for verdict::Tested {
    fn to_wire(self) -> Option<wire::Provenance> {
        let verdict::Tested { recorded, programs } = self;
        let verdict::Provenance {
            plan_path,
            plan_dir,
            plan_sha256,
            refute_version,
            checkout,
            host,
        } = recorded;
        Some(wire::Provenance {
            plan_path,
            plan_dir,
            plan_sha256,
            refute_version,
            checkout: checkout.to_wire(),
            host: host.to_wire(),
            programs: programs.to_wire(),
        })
    }
}

impl ToWire<wire::Value> for plan::Fault {
    fn to_wire(self) -> wire::Value {
        serde_json::json!(self).to_wire()
    }
}

impl ToWire<String> for history::FaultType {
    fn to_wire(self) -> String {
        self.to_string()
    }
}

impl ToWire<String> for verdict::Audited {
    fn to_wire(self) -> String {
        self.to_string()
    }
}
