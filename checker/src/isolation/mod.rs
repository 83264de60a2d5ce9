//! Transactional isolation, by dependency graphs.
//!
//! The anomalies are those of Adya's thesis, and the way to infer dependencies from what clients
//! saw is that of Kingsbury and Alvaro's Elle.

mod cycles;
mod decide;
mod explain;
mod explain_witness;
mod findings;
mod graph;
mod groups;
mod inference;
mod level;
mod lists;
mod origins;
mod plant;
mod proof;
mod registers;
mod repeats;
mod sessions;
mod shares;
mod solver;
mod sub_history;
mod successions;
#[cfg(test)]
mod tests;
mod transactions;
mod verify;
mod weak;
mod witness;

use refute_history::packed::Packed;
use refute_history::{
    Category, CheckerName, Model, Nanos, Operation, OptionError, Options, nearest, parse_options,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Anomaly, Budget, Canary, Check, Checker, Entry, Malformed, Subject, Verification};
use level::Level;
pub(crate) use level::LevelName;
use transactions::{Transactions, pack};

/// Above what the graph and its searches were measured to take, for a step or a transaction.
const BYTES_PER_ITEM: usize = 160;
/// Keeps the numbers of all states and links within 32 bits.
const MAX_ITEMS: usize = 1 << 28;
/// Below so many transactions, finding out about other levels takes a fraction of a second.
const LONG_HISTORY: usize = 100_000;

pub const ENTRY: Entry = Entry {
    name: CheckerName::Isolation.name(),
    models: &[Model::ListAppend, Model::RwRegister],
    categories: &[
        Category::Isolation,
        Category::Safety,
        Category::Ordering,
        Category::Durability,
        Category::Idempotency,
    ],
    catches: "Whatever the isolation level forbids: dirty, torn and stale reads, lost updates, \
              write skew, and every other cycle of dependencies among transactions.",
    blind_spots: "Predicate reads and phantoms. A lost write, where the level lets a reader live \
                  in the past. With rw-register a read does not show which write replaced which, \
                  so G0 is never seen, and a write lost under a later one leaves no trace.",
    anomalies: &[
        "G0",
        "G0-process",
        "G0-realtime",
        "G1a",
        "G1b",
        "G1c",
        "G1c-process",
        "G1c-realtime",
        "G-single",
        "G-single-process",
        "G-single-realtime",
        "G-nonadjacent",
        "G-nonadjacent-process",
        "G-nonadjacent-realtime",
        "G2-item",
        "G2-item-process",
        "G2-item-realtime",
        "lost-update",
        "internal",
        "duplicate-elements",
        "garbage-read",
        "incompatible-order",
        explain_witness::NO_VALID_ORDER,
        explain_witness::G_CURSOR,
        explain_witness::NON_MONOTONIC_READ,
        explain_witness::FRACTURED_READ,
        explain_witness::CAUSALITY_VIOLATION,
    ],
    needs: &[],
    is_threshold: false,
    checks_data: true,
    options_schema: || schemars::schema_for!(IsolationOptions),
    build,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct IsolationOptions {
    /// The isolation level that the system claims.
    #[serde(default = "strictest")]
    level: LevelName,
}

fn strictest() -> LevelName {
    LevelName::StrictSerializable
}

fn build(options: &Options) -> Result<Box<dyn Checker>, OptionError> {
    let typed = options.get("level").and_then(|level| level.as_str());
    if let Some(typed) = typed.filter(|typed| LevelName::named(typed).is_none()) {
        let names = || LevelName::ALL.iter().map(|level| level.name());
        let hint = match nearest(&typed.to_lowercase(), names()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the levels are {}", names().collect::<Vec<_>>().join(", ")),
        };
        return Err(
            OptionError::new("level", format!("unknown isolation level `{typed}`")).hint(hint),
        );
    }
    let level = parse_options::<IsolationOptions>(options)?.level.level();
    Ok(Box::new(Isolation {
        level,
        long_from: LONG_HISTORY,
    }))
}

struct Isolation {
    level: Level,
    /// From so many transactions on, other levels are not looked at.
    long_from: usize,
}

impl Isolation {
    fn decide(&self, ops: &[Operation], packed: &Packed, budget: &Budget) -> Check {
        let items = ops.len() + packed.steps().len();
        if items > MAX_ITEMS {
            return Check::unknown(format!("there are over {MAX_ITEMS} transactions and steps"));
        }
        let mut budget = budget.clone();
        let Some(spare_bytes) = budget.max_memory_bytes.checked_sub(items * BYTES_PER_ITEM) else {
            budget.mark_out_of_memory();
            return Check::unknown(format!(
                "the memory limit is too low: the dependency graph needs about {} MiB",
                (items * BYTES_PER_ITEM).div_ceil(1 << 20)
            ));
        };
        budget.max_memory_bytes = spare_bytes;
        let txns = Transactions::new(ops, packed, budget.threads);
        let check = decide::decide(&txns, self.level, ops.len() >= self.long_from, &budget);
        budget.advance(ops.len() as u64);
        check
    }
}

impl Checker for Isolation {
    fn check(&self, subject: Subject<'_>, budget: &Budget) -> Result<Check, Malformed> {
        let ops = repeats::merged(subject.ops);
        Ok(self.decide(&ops, &pack(subject.model, &ops)?, budget))
    }

    fn check_packed(&self, ops: &[Operation], steps: &Packed, budget: &Budget) -> Option<Check> {
        Some(self.decide(ops, steps, budget))
    }

    fn verify(&self, subject: Subject<'_>, anomaly: &Anomaly, budget: &Budget) -> Verification {
        let mut alone = [anomaly.clone()];
        self.verify_all(subject, &mut alone, budget);
        std::mem::take(&mut alone[0].verification)
    }

    fn verify_all(&self, subject: Subject<'_>, anomalies: &mut [Anomaly], budget: &Budget) {
        if !anomalies.is_empty() {
            let ops = repeats::merged(subject.ops);
            verify::verify(subject.model, &ops, self.level, anomalies, budget);
        }
    }

    fn plant(&self, subject: Subject<'_>, after_ts: Nanos) -> Option<Canary> {
        let ops = repeats::merged(subject.ops);
        let packed = pack(subject.model, &ops).ok()?;
        let txns = Transactions::new(&ops, &packed, 1);
        plant::plant(&txns, subject.ops, self.level, after_ts)
    }
}
