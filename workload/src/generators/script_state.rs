//! What one client's script hands over when its node moves.

use refute_history::Value;
use serde::{Deserialize, Serialize};

use crate::spec::Stripe;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ScriptState {
    pub values: Stripe,
    pub idempotency_keys: Option<Stripe>,
    pub locks: HeldLocks,
}

/// Nobody else could free these.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HeldLocks {
    pub certain: Option<Value>,
    pub doubtful: Vec<Value>,
}
