//! Turns domain types into wire types, and back.
//!
//! The macros name every field and variant of both types, so one that is added to either side
//! does not compile until it is converted.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::Hash;

use indexmap::IndexMap;

pub(crate) trait ToWire<W> {
    fn to_wire(self) -> W;
}

pub(crate) trait FromWire<W>: Sized {
    fn from_wire(wire: W) -> Result<Self, WireError>;
}

/// Why a message that protobuf could read means nothing here.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) struct WireError {
    /// The fields that lead to it, the outermost first.
    path: Vec<&'static str>,
    defect: Defect,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Defect {
    #[error("is missing")]
    Missing,
    #[error("is empty, or of a kind that this version does not know")]
    UnknownKind,
    #[error("has the value {0}, which this version does not know")]
    UnknownValue(i32),
    #[error("has a field that this version does not know")]
    UnknownField,
    #[error("is invalid: {0}")]
    Invalid(String),
}

impl From<Defect> for WireError {
    fn from(defect: Defect) -> WireError {
        let path = Vec::new();
        WireError { path, defect }
    }
}

impl WireError {
    fn invalid(cause: impl ToString) -> WireError {
        Defect::Invalid(cause.to_string()).into()
    }

    fn within(mut self, field: &'static str) -> WireError {
        self.path.insert(0, field);
        self
    }
}

impl fmt::Display for WireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_slice() {
            [] => write!(f, "the message {}", self.defect),
            path => write!(f, "`{}` {}", path.join("."), self.defect),
        }
    }
}

/// Reads one field, and names it in any error.
pub(crate) fn field<T: FromWire<W>, W>(name: &'static str, wire: W) -> Result<T, WireError> {
    T::from_wire(wire).map_err(|error| error.within(name))
}

/// Protobuf drops the fields that a reader does not know. What it kept is then shorter than what
/// the sender says that it sent.
pub(crate) fn require_whole(
    message: &impl prost::Message,
    sent_bytes: u64,
) -> Result<(), WireError> {
    match (message.encoded_len() as u64) < sent_bytes {
        true => Err(Defect::UnknownField.into()),
        false => Ok(()),
    }
}

/// A field that holds a message is optional on the wire, even where the domain requires it.
macro_rules! required {
    (sent $domain:ty => $wire:ty) => {
        impl ToWire<Option<$wire>> for $domain {
            fn to_wire(self) -> Option<$wire> {
                Some(ToWire::<$wire>::to_wire(self))
            }
        }
    };
    (received $domain:ty => $wire:ty) => {
        impl FromWire<Option<$wire>> for $domain {
            fn from_wire(wire: Option<$wire>) -> Result<Self, WireError> {
                FromWire::<$wire>::from_wire(wire.ok_or(super::Defect::Missing)?)
            }
        }
    };
    ($domain:ty => $wire:ty) => {
        required!(sent $domain => $wire);
        required!(received $domain => $wire);
    };
}

/// Structs that Refute only writes.
macro_rules! sent_messages {
    ($($domain:path => $wire:path { $($field:ident),* $(,)? }
        $(renaming { $($own:ident: $theirs:ident),+ })? $(skipping { $($skipped:ident),+ })?;)+) => {$(
        impl ToWire<$wire> for $domain {
            fn to_wire(self) -> $wire {
                let Self { $($field,)* $($($own,)+)? $($($skipped: _,)+)? } = self;
                $wire { $($field: $field.to_wire(),)* $($($theirs: $own.to_wire(),)+)? }
            }
        }

        required!(sent $domain => $wire);
    )+};
}

/// Structs that Refute writes and reads.
macro_rules! messages {
    ($($domain:path => $wire:path { $($field:ident),* $(,)? }
        $(renaming { $($own:ident: $theirs:ident),+ })?;)+) => {$(
        sent_messages! { $domain => $wire { $($field),* } $(renaming { $($own: $theirs),+ })?; }

        impl FromWire<$wire> for $domain {
            fn from_wire(wire: $wire) -> Result<Self, WireError> {
                Ok(Self {
                    $($field: super::field(stringify!($field), wire.$field)?,)*
                    $($($own: super::field(stringify!($theirs), wire.$theirs)?,)+)?
                })
            }
        }

        required!(received $domain => $wire);
    )+};
}

/// Pairs, which are messages of two fields on the wire.
macro_rules! pairs {
    ($(($a:ty, $b:ty) => $wire:path { $first:ident, $second:ident };)+) => {$(
        impl ToWire<$wire> for ($a, $b) {
            fn to_wire(self) -> $wire {
                $wire { $first: self.0.to_wire(), $second: self.1.to_wire() }
            }
        }

        impl FromWire<$wire> for ($a, $b) {
            fn from_wire(wire: $wire) -> Result<Self, WireError> {
                Ok((
                    super::field(stringify!($first), wire.$first)?,
                    super::field(stringify!($second), wire.$second)?,
                ))
            }
        }
    )+};
}

/// Lists and options within a oneof or a list, where protobuf needs a message around them.
macro_rules! wrappers {
    ($($domain:ty => $wire:path { $field:ident };)+) => {$(
        impl ToWire<$wire> for $domain {
            fn to_wire(self) -> $wire {
                $wire { $field: self.to_wire() }
            }
        }

        impl FromWire<$wire> for $domain {
            fn from_wire(wire: $wire) -> Result<Self, WireError> {
                super::field(stringify!($field), wire.$field)
            }
        }
    )+};
}

/// Enums without data, whose variants have the same names on the wire.
macro_rules! enums {
    ($($domain:path => $wire:path { $($variant:ident),+ $(,)? };)+) => {$(
        impl ToWire<i32> for $domain {
            fn to_wire(self) -> i32 {
                match self {
                    $(Self::$variant => <$wire>::$variant.into(),)+
                }
            }
        }

        impl FromWire<i32> for $domain {
            fn from_wire(number: i32) -> Result<Self, WireError> {
                type Wire = $wire;
                match Wire::try_from(number) {
                    $(Ok(Wire::$variant) => Ok(Self::$variant),)+
                    Ok(Wire::Unspecified) => Err(super::Defect::Missing.into()),
                    Err(_) => Err(super::Defect::UnknownValue(number).into()),
                }
            }
        }
    )+};
}

/// Enums with data, each of which is a message with a oneof named `kind`. A variant with fields is
/// a message of its own name within that one.
macro_rules! oneofs {
    ($($domain:path => $wire:path, in $module:ident {
        $(empty { $($empty:ident),+ $(,)? })?
        $(holding { $($holder:ident),+ $(,)? })?
        $(with_fields { $($variant:ident { $($field:ident),+ $(,)? }),+ $(,)? })?
    };)+) => {$(
        impl ToWire<$wire> for $domain {
            fn to_wire(self) -> $wire {
                use wire::$module as nested;
                let kind = match self {
                    $($(Self::$empty => nested::Kind::$empty(wire::Nothing {}),)+)?
                    $($(Self::$holder(held) => nested::Kind::$holder(held.to_wire()),)+)?
                    $($(Self::$variant { $($field),+ } => {
                        nested::Kind::$variant(nested::$variant { $($field: $field.to_wire()),+ })
                    })+)?
                };
                $wire { kind: Some(kind) }
            }
        }

        impl FromWire<$wire> for $domain {
            fn from_wire(wire: $wire) -> Result<Self, WireError> {
                use wire::$module as nested;
                Ok(match wire.kind.ok_or(super::Defect::UnknownKind)? {
                    $($(nested::Kind::$empty(wire::Nothing {}) => Self::$empty,)+)?
                    $($(nested::Kind::$holder(held) => Self::$holder(FromWire::from_wire(held)?),)+)?
                    $($(nested::Kind::$variant(nested::$variant { $($field),+ }) => Self::$variant {
                        $($field: super::field(stringify!($field), $field)?),+
                    },)+)?
                })
            }
        }

        required!($domain => $wire);
    )+};
}

// After the macros, which they use.
mod answers;
mod overview;
mod requests;
mod results;
mod runs;
mod values;

impl<T: ToWire<W>, W> ToWire<W> for Box<T> {
    fn to_wire(self) -> W {
        (*self).to_wire()
    }
}

impl<T: FromWire<W>, W> FromWire<W> for Box<T> {
    fn from_wire(wire: W) -> Result<Self, WireError> {
        T::from_wire(wire).map(Box::new)
    }
}

impl<T: ToWire<W>, W> ToWire<Option<W>> for Option<T> {
    fn to_wire(self) -> Option<W> {
        self.map(T::to_wire)
    }
}

impl<T: FromWire<W>, W> FromWire<Option<W>> for Option<T> {
    fn from_wire(wire: Option<W>) -> Result<Self, WireError> {
        wire.map(T::from_wire).transpose()
    }
}

impl<T: ToWire<W>, W> ToWire<Vec<W>> for Vec<T> {
    fn to_wire(self) -> Vec<W> {
        self.into_iter().map(T::to_wire).collect()
    }
}

impl<T: FromWire<W>, W> FromWire<Vec<W>> for Vec<T> {
    fn from_wire(wire: Vec<W>) -> Result<Self, WireError> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<T: ToWire<W>, W> ToWire<BTreeMap<String, W>> for BTreeMap<String, T> {
    fn to_wire(self) -> BTreeMap<String, W> {
        let each = self.into_iter();
        each.map(|(key, value)| (key, value.to_wire())).collect()
    }
}

impl<T: FromWire<W>, W> FromWire<BTreeMap<String, W>> for BTreeMap<String, T> {
    fn from_wire(wire: BTreeMap<String, W>) -> Result<Self, WireError> {
        let each = wire.into_iter();
        each.map(|(key, value)| Ok((key, T::from_wire(value)?)))
            .collect()
    }
}

/// Protobuf's maps have no order, so a map whose order counts is a list of pairs.
impl<K, V, W> ToWire<Vec<W>> for IndexMap<K, V>
where
    (K, V): ToWire<W>,
{
    fn to_wire(self) -> Vec<W> {
        self.into_iter().map(ToWire::to_wire).collect()
    }
}

impl<K: Hash + Eq, V, W> FromWire<Vec<W>> for IndexMap<K, V>
where
    (K, V): FromWire<W>,
{
    fn from_wire(wire: Vec<W>) -> Result<Self, WireError> {
        wire.into_iter().map(<(K, V)>::from_wire).collect()
    }
}
