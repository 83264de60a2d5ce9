//! The types of `runs.proto`.

use prost::Message;
use refute_history::units::Period;
use refute_plan::limits;
use refute_verdict::{
    ExplorationSettings, RunVerdict, SearchStrategy, Selection, SoakVerdict, Tier,
};

use super::results::optional;
use super::{Defect, FromWire, ToWire, WireError, field, require_whole};
use crate::wire::{self, run_update, settings, submit_request::Source};
use crate::{
    AgentSummary, CheckStep, Event, OperatorRequest, Piece, RunOrder, RunState, RunSummary,
    RunUpdate, Settings, ShippedFile, Watch,
};

enums! {
    RunState => wire::RunState { Queued, Running, Finished, Cancelled, Failed };
}

messages! {
    AgentSummary => wire::Agent { name, version, labels, run };
    ShippedFile => wire::File { path, executable, content };
    Watch => wire::WatchRequest { id, replay, attend };
    Piece => wire::Piece { path, content };
    OperatorRequest => wire::OperatorCommand {
        id, scenario, template, node, nodes, trial_id, seed, timeout, check,
    };
}

pairs! {
    (CheckStep, String) => wire::operator_command::Check { step, history };
}

oneofs! {
    CheckStep => wire::CheckStep, in check_step {
        empty { OnHistory, PlantCanary, OnCanary, OnNothing }
        with_fields { WithModel { after_ts } }
    };
    Event => wire::Event, in event {
        with_fields {
            RunStarted { id, planned_trials },
            TrialStarted { number, scenario, seed, purpose },
            TrialEnded { number, outcome, ops, reason },
            Explored { trials, points, findings, triage_trial, left_ms },
            Phase { name },
            Operations { count },
            FaultApplied { description },
            FaultLifted { description, landed },
        }
    };
}

impl ToWire<wire::RunStatus> for RunSummary {
    fn to_wire(self) -> wire::RunStatus {
        let verdict = self.verdict.as_deref();
        wire::RunStatus {
            verdict: verdict.and_then(RunVerdict::named).to_wire(),
            soak_verdict: verdict.and_then(SoakVerdict::named).to_wire(),
            id: self.id,
            name: self.name,
            soak: self.soak,
            operator: self.operator,
            state: self.state.to_wire(),
            reason: self.reason,
            submitted_at: self.submitted_at.to_wire(),
            ended_at: self.ended_at.to_wire(),
            agents: self.agents,
        }
    }
}

impl FromWire<wire::RunStatus> for RunSummary {
    fn from_wire(run: wire::RunStatus) -> Result<RunSummary, WireError> {
        let of_run: Option<RunVerdict> = field("verdict", run.verdict)?;
        let of_soak: Option<SoakVerdict> = field("soak_verdict", run.soak_verdict)?;
        let verdict = (of_soak.map(SoakVerdict::name)).or(of_run.map(RunVerdict::name));
        Ok(RunSummary {
            id: run.id,
            name: run.name,
            soak: run.soak,
            operator: run.operator,
            state: field("state", run.state)?,
            verdict: verdict.map(str::to_owned),
            reason: run.reason,
            submitted_at: field("submitted_at", run.submitted_at)?,
            ended_at: field("ended_at", run.ended_at)?,
            agents: run.agents,
        })
    }
}

impl ToWire<wire::RunUpdate> for RunUpdate {
    fn to_wire(self) -> wire::RunUpdate {
        let kind = match self {
            RunUpdate::Status(run) => run_update::Kind::Status(run.to_wire()),
            RunUpdate::Event(event) => run_update::Kind::Event(event.to_wire()),
            RunUpdate::Commands(due) => run_update::Kind::Commands(wire::OperatorCommandList {
                commands: due.to_wire(),
            }),
        };
        wire::RunUpdate { kind: Some(kind) }
    }
}

/// Nothing, for news from a newer coordinator that this version cannot show.
impl FromWire<wire::RunUpdate> for Option<RunUpdate> {
    fn from_wire(update: wire::RunUpdate) -> Result<Self, WireError> {
        Ok(match update.kind {
            Some(run_update::Kind::Status(run)) => Some(RunUpdate::Status(field("status", run)?)),
            Some(run_update::Kind::Event(event)) => {
                Event::from_wire(event).ok().map(RunUpdate::Event)
            }
            Some(run_update::Kind::Commands(due)) => {
                Some(RunUpdate::Commands(field("commands", due.commands)?))
            }
            None => None,
        })
    }
}

impl ToWire<wire::SubmitRequest> for RunOrder {
    fn to_wire(self) -> wire::SubmitRequest {
        let settings: wire::Settings = self.settings.to_wire();
        wire::SubmitRequest {
            source: Some(Source::PlanBytes(self.plan.into())),
            settings_size: settings.encoded_len() as u64,
            settings: Some(settings),
            files: self.files.to_wire(),
            env: self.env,
            id: self.id,
            attended: self.attended,
            trace_parent: self.trace_parent,
        }
    }
}

impl FromWire<wire::SubmitRequest> for RunOrder {
    fn from_wire(request: wire::SubmitRequest) -> Result<RunOrder, WireError> {
        let plan = match request.source {
            Some(Source::Plan(text)) => text.into(),
            Some(Source::PlanBytes(bytes)) => bytes.into(),
            None => return Err(WireError::from(Defect::Missing).within("plan")),
        };
        let settings = request.settings.unwrap_or_default();
        let settings = require_whole(&settings, request.settings_size)
            .and_then(|()| settings_of(&request.id, settings));
        Ok(RunOrder {
            settings: settings.map_err(|error| error.within("settings"))?,
            id: request.id,
            plan,
            files: field("files", request.files)?,
            env: request.env,
            attended: request.attended,
            trace_parent: request.trace_parent,
        })
    }
}

impl ToWire<wire::Settings> for Settings {
    fn to_wire(self) -> wire::Settings {
        let Settings {
            plan_path,
            plan_dir,
            checkout,
            overrides,
            selection,
            check_timeout,
            soak_for,
            exploration,
            jobs,
        } = self;
        let work = match (exploration, soak_for) {
            (Some(search), _) => settings::Work::Explore(search.to_wire()),
            (None, Some(length)) => settings::Work::Soak(settings::Soak {
                length: length.to_wire(),
            }),
            (None, None) => settings::Work::Run(wire::Nothing {}),
        };
        wire::Settings {
            selection: selection.to_wire(),
            overrides: overrides.to_wire(),
            check_timeout: check_timeout.to_wire(),
            work: Some(work),
            plan_path,
            plan_dir,
            checkout: checkout.to_wire(),
            jobs: jobs.unwrap_or(0),
        }
    }
}

// A search's jobs go in `Settings`, and only the coordinator resumes one.
sent_messages! {
    ExplorationSettings => settings::Explore { length, strategy, stop_at_first, out }
        skipping { jobs, resumed_at };
}

fn text_or(given: String, default: &str) -> String {
    match given.is_empty() {
        true => default.to_owned(),
        false => given,
    }
}

fn settings_of(run: &str, wire: wire::Settings) -> Result<Settings, WireError> {
    let selection: Selection = field("selection", wire.selection.unwrap_or_default())?;
    let (soak_for, exploration) = match wire.work {
        None | Some(settings::Work::Run(wire::Nothing {})) => (None, None),
        Some(settings::Work::Soak(soak)) => (Some(field("soak.length", soak.length)?), None),
        Some(settings::Work::Explore(search)) => (None, Some(search_of(run, search)?)),
    };
    if soak_for.is_some() && selection.shard.is_some() {
        return Err(WireError::invalid("a soak has no shards").within("selection.shard"));
    }
    if (soak_for.is_some() || exploration.is_some()) && selection.tier == Tier::Smoke {
        let cause = "a soak and a search have no smoke tier";
        return Err(WireError::invalid(cause).within("selection.tier"));
    }
    if wire.jobs > limits::JOBS {
        let cause = format!("the most is {}", limits::JOBS);
        return Err(WireError::invalid(cause).within("jobs"));
    }
    if soak_for.is_some() && wire.jobs > 1 {
        return Err(WireError::invalid("a soak has one system").within("jobs"));
    }
    Ok(Settings {
        // A bare `plan.yaml` may be some other plan, whose pass would look like a fix.
        plan_path: text_or(wire.plan_path, &format!("{run}/plan.yaml")),
        plan_dir: text_or(wire.plan_dir, "."),
        checkout: field("checkout", wire.checkout)?,
        overrides: field("overrides", wire.overrides)?,
        selection,
        check_timeout: field("check_timeout", wire.check_timeout)?,
        soak_for,
        exploration,
        jobs: Some(wire.jobs).filter(|jobs| *jobs > 1),
    })
}

fn search_of(run: &str, wire: settings::Explore) -> Result<ExplorationSettings, WireError> {
    let length: Period = field("explore.length", wire.length)?;
    if length.0.as_millis() == 0 {
        return Err(WireError::invalid("it leaves no time for a trial").within("explore.length"));
    }
    Ok(ExplorationSettings {
        length,
        resumed_at: Period::default(),
        strategy: optional("explore.strategy", wire.strategy)?.unwrap_or(SearchStrategy::Guided),
        jobs: None,
        stop_at_first: wire.stop_at_first,
        out: text_or(wire.out, &format!("refute-runs/{run}")),
    })
}
