//! The types of `requests.proto`.

use indexmap::IndexMap;
use refute_history::own::OwnOperation;
use refute_history::units::{Percent, Period};
use refute_history::{Call, CallSide, OpKind, OpType, Options, TableFormat};
use refute_plan::{
    CallPattern, EventPattern, FaultKind, GroupSpec, Injection, Observer, OperationPattern, Peer,
    Place, Rate, Ready, Selector, Settle, Start, Step, Workload,
};

use super::{FromWire, ToWire, WireError, field};
use crate::wire;
use crate::{
    Condition, Effect, Gate, Opening, PlanDir, Replacement, Request, RoundSpec, ShippedFile,
    SnapshotSource, WatchSpec,
};

oneofs! {
    Request => wire::Request, in request {
        empty {
            Start, Initialise, Connect, IsLeader, Locate, ForeignPorts, TryWrites, EndRound, Abort,
            Close, HandOver,
        }
        holding { Discover, Open, Await, Configure, Observe }
        with_fields {
            Prepare { members },
            LeadsShard { key },
            Moved { members },
            Load { start_ns },
            ExtendLoad { until_ns },
            CutLoad { at_ns },
            AnnounceHeal { at_ns },
            SpareKey { from_ns },
            Run { step, timeout },
            Arm { fault, injection },
            Fire { fault, at_ns },
            End { fault },
            Watch { watch, spec },
            OpenWatch { watch, gate, at_ns },
            AwaitMatch { watch },
            CloseWatch { watch },
            EndWatch { watch },
            Lift { fault },
            FinalReads { keys, deadline },
            OperatorAnswer { id, outcome },
        }
    };
    PlanDir => wire::PlanDir, in plan_dir {
        holding { Shared, Shipped }
    };
    Step => wire::Step, in step {
        holding { Plain }
        with_fields { Placed { run, on } }
    };
    Start => wire::Start, in start {
        holding { One, Several }
    };
    Gate => wire::Gate, in gate {
        holding { Applied, Lifted }
    };
    Effect => wire::Effect, in effect {
        empty { Report }
        with_fields { Fire { fault, is_only_part }, End { fault } }
    };
    EventPattern => wire::EventPattern, in event_pattern {
        empty { Survey }
        holding { Operation }
        with_fields { Call { pattern, peers }, Log { pattern, process } }
    };
    OperationPattern => wire::OperationPattern, in operation_pattern {
        holding { Acknowledged }
        with_fields { Ended { op_type, outcome } }
    };
    SnapshotSource => wire::SnapshotSource, in snapshot_source {
        empty { Assertions }
        holding { Observer }
    };
}

messages! {
    Selector => wire::Selector {
        namespace, labels, container, compose_project, service, agent_labels, unit, pid_file,
        data_dir,
    };
    Opening => wire::Opening {
        node, group, faults, calls, longest_hold, workload, runs_commands, collects_assertions,
        plan_dir, trial_id, seed, vars, env, replacement,
    };
    Replacement => wire::Replacement { pod, uid, machine, reported_exits };
    GroupSpec => wire::GroupSpec {
        name, nodes, counted, setup, start, select, ready, settle, leader, owner, user,
    };
    Ready => wire::Ready { http, tcp, command, timeout };
    Settle => wire::Settle { until, timeout };
    Workload => wire::Workload {
        driver, options, clients, timeout, keys, rate, to, operations, generator, ops, replay,
        tenants,
    };
    OwnOperation => wire::OwnOperation { weight, kind, input, is_final };
    RoundSpec => wire::RoundSpec {
        model, workload, clients, total_clients, duration, key_prefix, seed, unique_above, resumed,
    };
    Injection => wire::Injection { fault, length, peers, seed };
    Peer => wire::injection::Peer { name, addresses };
    WatchSpec => wire::WatchSpec { event, nth, hold, not_before_ns, gates, effect };
    CallPattern => wire::CallPattern { call, path, peer, port, side, process };
    Observer => wire::Observer {
        node, http, sql, command, options, format, select, columns, every, timeout,
    };
}

pairs! {
    (String, String) => wire::TextField { name, value };
    (FaultKind, Period) => wire::opening::PlannedFault { fault, longest };
    (String, OwnOperation) => wire::workload::NamedOperation { name, operation };
}

wrappers! {
    Vec<ShippedFile> => wire::plan_dir::Files { files };
    IndexMap<String, String> => wire::start::Processes { processes };
}

enums! {
    Place => wire::Place { Operator, Node };
    Condition => wire::Condition { Ready, DriverSettled, Settled };
    OpKind => wire::OperationKind { Write, Read };
    Call => wire::SystemCall {
        Open, Write, Fsync, Rename, Unlink, Truncate, Connect, Send, Receive,
    };
    CallSide => wire::CallSide { Before, After };
    TableFormat => wire::TableFormat { Json, JsonLines, Csv, Lines };
}

impl ToWire<wire::FaultKind> for FaultKind {
    fn to_wire(self) -> wire::FaultKind {
        let mut parameters = serde_json::json!(self);
        if let Some(keys) = parameters.as_object_mut() {
            keys.shift_remove("type");
        }
        wire::FaultKind {
            fault_type: self.name().to_owned(),
            parameters: parameters.to_string(),
        }
    }
}

impl FromWire<wire::FaultKind> for FaultKind {
    fn from_wire(wire: wire::FaultKind) -> Result<FaultKind, WireError> {
        let keys = serde_json::from_str(&wire.parameters);
        let mut keys: Options = keys.map_err(WireError::invalid)?;
        keys.insert("type".to_owned(), wire.fault_type.into());
        serde_json::from_value(keys.into()).map_err(WireError::invalid)
    }
}

required!(FaultKind => wire::FaultKind);

/// The clients cannot work with a number that a plan could not hold.
fn in_range(number: f64, is_in_range: bool) -> Result<f64, WireError> {
    match number.is_finite() && is_in_range {
        true => Ok(number),
        false => Err(WireError::invalid(format_args!("{number} is out of range"))),
    }
}

impl ToWire<f64> for Rate {
    fn to_wire(self) -> f64 {
        self.0
    }
}

impl FromWire<f64> for Rate {
    fn from_wire(rate: f64) -> Result<Rate, WireError> {
        in_range(rate, rate > 0.0).map(Rate)
    }
}

impl ToWire<f64> for Percent {
    fn to_wire(self) -> f64 {
        self.0
    }
}

impl FromWire<f64> for Percent {
    fn from_wire(share: f64) -> Result<Percent, WireError> {
        in_range(share, (0.0..=100.0).contains(&share)).map(Percent)
    }
}

impl ToWire<wire::workload::Weight> for (OpType, f64) {
    fn to_wire(self) -> wire::workload::Weight {
        let (op_type, weight) = (self.0.to_wire(), self.1);
        wire::workload::Weight { op_type, weight }
    }
}

impl FromWire<wire::workload::Weight> for (OpType, f64) {
    fn from_wire(wire: wire::workload::Weight) -> Result<Self, WireError> {
        let weight = in_range(wire.weight, wire.weight >= 0.0)?;
        Ok((field("op_type", wire.op_type)?, weight))
    }
}
