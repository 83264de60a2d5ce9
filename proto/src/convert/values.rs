//! Numbers, times, users' own values, and the other types of `values.proto`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use bytes::Bytes;
use prost_types::{Duration, Timestamp};
use refute_history::units::Period;
use refute_history::{CommandOutcome, Interval, Model, OpType, Options, Outcome, Tally, Value};
use refute_plan::{Member, Vars};
use serde_json::Value as Json;

use super::{Defect, FromWire, ToWire, WireError};
use crate::wire::{self, value::Kind};

/// A map takes three levels of messages, and protobuf's readers stop at 100.
const MAX_VALUE_DEPTH: usize = 16;

macro_rules! unchanged {
    ($($kind:ty),+) => {$(
        impl ToWire<$kind> for $kind {
            fn to_wire(self) -> $kind {
                self
            }
        }

        impl FromWire<$kind> for $kind {
            fn from_wire(wire: $kind) -> Result<$kind, WireError> {
                Ok(wire)
            }
        }
    )+};
}

unchanged!(bool, i32, i64, u32, u64, f64, String, Bytes);

macro_rules! widened {
    ($($narrow:ty => $wide:ty),+) => {$(
        impl ToWire<$wide> for $narrow {
            fn to_wire(self) -> $wide {
                self as $wide
            }
        }

        impl FromWire<$wide> for $narrow {
            fn from_wire(wire: $wide) -> Result<$narrow, WireError> {
                let too_large = |_| WireError::invalid(format_args!("{wire} is too large"));
                wire.try_into().map_err(too_large)
            }
        }
    )+};
}

widened!(u16 => u32, usize => u64);

macro_rules! as_text {
    ($($kind:ty),+) => {$(
        impl ToWire<String> for $kind {
            fn to_wire(self) -> String {
                self.to_string()
            }
        }

        impl FromWire<String> for $kind {
            fn from_wire(text: String) -> Result<$kind, WireError> {
                text.parse().map_err(WireError::invalid)
            }
        }
    )+};
}

as_text!(IpAddr, OpType);

impl ToWire<Bytes> for Vec<u8> {
    fn to_wire(self) -> Bytes {
        self.into()
    }
}

impl FromWire<Bytes> for Vec<u8> {
    fn from_wire(wire: Bytes) -> Result<Vec<u8>, WireError> {
        Ok(wire.into())
    }
}

impl ToWire<Duration> for Period {
    fn to_wire(self) -> Duration {
        Duration {
            seconds: self.0.as_secs().try_into().unwrap_or(i64::MAX),
            nanos: self.0.subsec_nanos() as i32,
        }
    }
}

impl FromWire<Duration> for Period {
    fn from_wire(wire: Duration) -> Result<Period, WireError> {
        // A time that a plan could not hold is refused in the same words.
        wire.to_string()
            .parse::<Period>()
            .map_err(WireError::invalid)?;
        wire.try_into().map(Period).map_err(WireError::invalid)
    }
}

required!(Period => Duration);

/// Refute keeps moments as text, in RFC 3339.
impl ToWire<Timestamp> for String {
    fn to_wire(self) -> Timestamp {
        self.parse().unwrap_or_default()
    }
}

impl FromWire<Timestamp> for String {
    fn from_wire(wire: Timestamp) -> Result<String, WireError> {
        let moment = jiff::Timestamp::new(wire.seconds, wire.nanos);
        Ok(format!("{:.3}", moment.map_err(WireError::invalid)?))
    }
}

required!(String => Timestamp);

fn value_at(depth: usize, value: Json) -> wire::Value {
    let inner = |value| value_at(depth + 1, value);
    let kind = match value {
        Json::Null => Kind::Null(wire::Nothing {}),
        Json::Bool(flag) => Kind::Flag(flag),
        Json::Number(number) => (number.as_i64().map(Kind::Integer))
            .or(number.as_u64().map(Kind::LargeInteger))
            .unwrap_or(Kind::Number(number.as_f64().unwrap_or_default())),
        Json::String(text) => Kind::Text(text),
        Json::Array(_) | Json::Object(_) if depth == MAX_VALUE_DEPTH => {
            Kind::DeepJson(value.to_string())
        }
        Json::Array(items) => Kind::List(wire::value::List {
            items: items.into_iter().map(inner).collect(),
        }),
        Json::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| wire::Field {
                name,
                value: Some(inner(value)),
            });
            let fields = fields.collect();
            Kind::Map(wire::value::Map { fields })
        }
    };
    wire::Value { kind: Some(kind) }
}

impl ToWire<wire::Value> for Json {
    fn to_wire(self) -> wire::Value {
        value_at(0, self)
    }
}

impl FromWire<wire::Value> for Json {
    fn from_wire(wire: wire::Value) -> Result<Json, WireError> {
        Ok(match wire.kind.ok_or(Defect::UnknownKind)? {
            Kind::Null(wire::Nothing {}) => Json::Null,
            Kind::Flag(flag) => flag.into(),
            Kind::Integer(number) => number.into(),
            Kind::LargeInteger(number) => number.into(),
            Kind::Number(number) if number.is_finite() => number.into(),
            Kind::Number(number) => {
                return Err(WireError::invalid(format_args!("{number} is not finite")));
            }
            Kind::Text(text) => text.into(),
            Kind::List(list) => Json::Array(FromWire::from_wire(list.items)?),
            Kind::Map(map) => Json::Object(FromWire::from_wire(map.fields)?),
            Kind::DeepJson(json) => json.parse().map_err(WireError::invalid)?,
        })
    }
}

required!(Json => wire::Value);

impl ToWire<wire::Value> for Value {
    fn to_wire(self) -> wire::Value {
        serde_json::json!(self).to_wire()
    }
}

impl FromWire<wire::Value> for Value {
    fn from_wire(wire: wire::Value) -> Result<Value, WireError> {
        serde_json::from_value(Json::from_wire(wire)?).map_err(WireError::invalid)
    }
}

required!(sent Value => wire::Value);

impl ToWire<Vec<wire::Field>> for Options {
    fn to_wire(self) -> Vec<wire::Field> {
        self.into_iter().map(ToWire::to_wire).collect()
    }
}

impl FromWire<Vec<wire::Field>> for Options {
    fn from_wire(wire: Vec<wire::Field>) -> Result<Options, WireError> {
        wire.into_iter().map(<(String, Json)>::from_wire).collect()
    }
}

impl ToWire<BTreeMap<String, wire::Value>> for Vars {
    fn to_wire(self) -> BTreeMap<String, wire::Value> {
        BTreeMap::from_iter(self).to_wire()
    }
}

impl FromWire<BTreeMap<String, wire::Value>> for Vars {
    fn from_wire(wire: BTreeMap<String, wire::Value>) -> Result<Vars, WireError> {
        BTreeMap::<String, Json>::from_wire(wire).map(Vars::from_iter)
    }
}

pairs! {
    (String, Json) => wire::Field { name, value };
}

messages! {
    Interval => wire::Interval { from_ts, to_ts };
    Tally => wire::Tally { ok, fail, unknown };
    Member => wire::Member { name, index, group, addresses, dir };
    CommandOutcome => wire::CommandOutcome { command, exit_code, timed_out, output };
}

enums! {
    Outcome => wire::OperationOutcome { Ok, Fail, Unknown };
    Model => wire::Model {
        Register, Kv, Lock, Lease, Set, Counter, Ledger, Queue, Log, Session, Membership,
        ListAppend, RwRegister, Watch, Custom,
    };
}
