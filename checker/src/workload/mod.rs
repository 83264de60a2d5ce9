//! Which checker applies the rules of a workload of Maelstrom's or Jepsen's, and with what options.
//!
//! The checkers in this folder fit no model of a plan, so the catalogue does not list them.

mod elle;
mod kafka;
mod unique_ids;

use refute_history::{Options, Workload};

use crate::Entry;
use crate::data::{bounds, conservation, no_lost_ack};
pub use elle::level_of_elle;

/// The `:total-amount` of `jepsen.tests.bank`, which a test may change.
const BANK_TOTAL: i64 = 100;

/// The checker for a history that [`Workload::translate`] has had, and its default options.
pub fn checker_of(workload: Workload) -> (&'static Entry, Options) {
    let with = |name: &str, value| Options::from_iter([(name.to_owned(), value)]);
    let on = |flag| with(flag, true.into());
    match workload {
        // Maelstrom makes a set of whatever a node returns.
        Workload::Broadcast | Workload::GSet => (&no_lost_ack::ENTRY, on("allow_duplicates")),
        Workload::SetFull => (&no_lost_ack::ENTRY, Options::new()),
        Workload::GCounter | Workload::PnCounter => (&bounds::ENTRY, on("eventual")),
        Workload::UniqueIds => (&unique_ids::ENTRY, Options::new()),
        Workload::LinKv => (&crate::linearizability::ENTRY, Options::new()),
        Workload::Kafka => (&kafka::ENTRY, Options::new()),
        Workload::TxnListAppend | Workload::TxnRwRegister => {
            (&crate::isolation::ENTRY, Options::new())
        }
        Workload::Bank => (&conservation::ENTRY, with("usual_total", BANK_TOTAL.into())),
    }
}
