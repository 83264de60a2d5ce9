//! The workloads of Maelstrom and Jepsen whose rules Refute knows.

use crate::{Model, named_enum};

named_enum! {
    /// A workload of Maelstrom's or Jepsen's, by its name there.
    Workload {
        Broadcast = "broadcast",
        GSet = "g-set",
        GCounter = "g-counter",
        PnCounter = "pn-counter",
        UniqueIds = "unique-ids",
        LinKv = "lin-kv",
        Kafka = "kafka",
        TxnListAppend = "txn-list-append",
        TxnRwRegister = "txn-rw-register",
        SetFull = "set-full",
        Bank = "bank",
    }
}

impl Workload {
    /// The model of its operations, once [`Workload::translate`] has had them.
    pub fn model(self) -> Model {
        match self {
            Workload::Broadcast | Workload::GSet | Workload::SetFull => Model::Set,
            Workload::GCounter | Workload::PnCounter => Model::Counter,
            Workload::UniqueIds | Workload::Kafka => Model::Custom,
            Workload::LinKv => Model::Register,
            Workload::TxnListAppend => Model::ListAppend,
            Workload::TxnRwRegister => Model::RwRegister,
            Workload::Bank => Model::Ledger,
        }
    }
}
