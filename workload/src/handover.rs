//! What a node's clients take with them when its pod moves to another machine.
//!
//! They go on as the same processes. They draw no number twice, release the locks that they hold,
//! and still read back in the end what they made before.

use serde::{Deserialize, Serialize};

use crate::generators::{RememberedResults, ScriptState};
use crate::spec::Stripe;

/// Agents of different releases may meet here, so a field that one does not know is refused.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClientsState {
    /// By the client's index.
    pub(crate) clients: Vec<(u32, ClientState)>,
    /// For each slot of the key pool.
    pub(crate) generations: Vec<usize>,
    pub(crate) results: RememberedResults,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClientState {
    pub process_id: u64,
    pub process_ids: Stripe,
    pub op_ids: Stripe,
    pub script: ScriptState,
}
