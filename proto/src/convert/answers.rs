//! The types of `answers.proto`.

use refute_history::{ClientRoute, CommandOutcome, Nanos, SnapshotError, Table, Value};
use refute_plan::{Point, ServiceCall, ServicePoint, Target, Trigger};

use super::{Defect, FromWire, ToWire, WireError};
use crate::answers::Body;
use crate::wire::{self, answer_body, snapshot_error::Kind};
use crate::{
    Capture, Captured, Closed, Discovery, HandedOver, Health, LeaderAnswer, Lifted, Loaded,
    Location, Matched, Readiness, Watched,
};

oneofs! {
    Body => wire::AnswerBody, in answer_body {
        holding {
            Done, Discovery, Location, Prepared, Readiness, Leader, Loaded, Command, Armed, Matched,
            Watched, Lifted, Ports, Captured, Health, Closed, HandedOver,
        }
    };
    Result<Nanos, String> => wire::Reached, in reached {
        holding { Ok, Err }
    };
    Captured => wire::Captured, in captured {
        holding { Ok, Err }
    };
    Capture => wire::Capture, in capture {
        holding { Text, Table }
    };
    Target => wire::Target, in target {
        holding { Word, Names }
        with_fields { InGroup { group, pick } }
    };
}

messages! {
    Discovery => wire::Discovery { nodes, elsewhere, others };
    Location => wire::Location { addresses, dir, pod_uid, replacements };
    HandedOver => wire::HandedOver { clients };
    Readiness => wire::Readiness { reached, running };
    LeaderAnswer => wire::LeaderAnswer { asked, leader, remark, is_outsider };
    Loaded => wire::Loaded {
        operations, keys, unsent, broken, last_write_ns, last_answer_ns, crashes, route,
        highest_unique,
    };
    Matched => wire::Matched { event, at_ns, acted_ns };
    Watched => wire::Watched { occurrences, others, served, released_early };
    Point => wire::Point { node, when, count, seen, outside, is_private };
    Trigger => wire::When {
        call, path, peer, port, side, hold, log, leader_change, operation, after, nth, node, process,
    };
    ServicePoint => wire::ServicePoint { node, call, count, seen };
    ServiceCall => wire::ServiceCall { port, method, path } renaming { from: from_node };
    Lifted => wire::Lifted { applied, lifted, healed, lapsed, error, notes };
    Table => wire::Table { columns, rows };
    Health => wire::Health {
        longest_stall_ms, cpu_pressure, memory_pressure, io_pressure, free_disk_bytes, programs,
    };
    Closed => wire::Closed { residue };
}

pairs! {
    (String, String) => wire::discovery::Elsewhere { node, machine };
    (String, String) => wire::Program { path, sha256 };
    (u64, String) => wire::loaded::Crashes { count, first };
}

wrappers! {
    Option<CommandOutcome> => answer_body::Prepared { setup };
    Option<String> => answer_body::Armed { signal };
    Option<Matched> => answer_body::MaybeMatched { matched };
    Option<Lifted> => answer_body::MaybeLifted { lifted };
    Vec<u16> => answer_body::Ports { ports };
    Vec<String> => wire::target::Names { names };
    Vec<Value> => wire::value::List { items };
}

enums! {
    ClientRoute => wire::ClientRoute { OwnNode, AnyNode, Unseen };
}

impl ToWire<wire::Nothing> for () {
    fn to_wire(self) -> wire::Nothing {
        wire::Nothing {}
    }
}

impl FromWire<wire::Nothing> for () {
    fn from_wire(_: wire::Nothing) -> Result<(), WireError> {
        Ok(())
    }
}

impl ToWire<wire::SnapshotError> for SnapshotError {
    fn to_wire(self) -> wire::SnapshotError {
        let kind = match self {
            SnapshotError::Failed(cause) => Kind::Failed(cause),
            SnapshotError::Malformed(cause) => Kind::Malformed(cause),
            SnapshotError::TooLarge(limit) => Kind::TooLarge(limit),
            // The type is `non_exhaustive`, so the compiler demands this arm.
            other => Kind::Failed(other.to_string()),
        };
        wire::SnapshotError { kind: Some(kind) }
    }
}

impl FromWire<wire::SnapshotError> for SnapshotError {
    fn from_wire(wire: wire::SnapshotError) -> Result<SnapshotError, WireError> {
        Ok(match wire.kind.ok_or(Defect::UnknownKind)? {
            Kind::Failed(cause) => SnapshotError::Failed(cause),
            Kind::Malformed(cause) => SnapshotError::Malformed(cause),
            Kind::TooLarge(limit) => SnapshotError::TooLarge(limit),
        })
    }
}
