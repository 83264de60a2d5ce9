//! Calls and answers as the first release has them, in JSON.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How calls and answers are written for the peer of one control stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Typed,
    Json,
}

/// What a peer has said that it reads. Until it has greeted, it gets JSON, which every peer reads.
#[derive(Clone, Default)]
pub(crate) struct Negotiation(Arc<AtomicBool>);

impl Negotiation {
    pub fn greeted(&self, typed_calls: bool) {
        self.0.store(typed_calls, Relaxed);
    }

    pub fn encoding(&self) -> Encoding {
        match self.0.load(Relaxed) {
            true => Encoding::Typed,
            false => Encoding::Json,
        }
    }
}

pub(crate) fn to_json(content: &impl Serialize) -> Bytes {
    serde_json::to_vec(content).unwrap_or_default().into()
}

/// A request's types refuse the keys that they do not know.
pub(crate) fn from_json<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json)
}
