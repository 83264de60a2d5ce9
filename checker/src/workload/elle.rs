//! The isolation level that Elle's consistency models ask for.

use crate::isolation::LevelName;

/// The level that implies all of `models`, which is Elle's default if there are none. `None` if no
/// one of them implies the rest, or if Refute has no level for one.
#[doc(hidden)]
pub fn level_of_elle(models: &[&str]) -> Option<&'static str> {
    let strictest = LevelName::StrictSerializable;
    let levels = Vec::from_iter(models.iter().map(|model| level_named(model)));
    let covers = |own: &LevelName| {
        let implies = |other: LevelName| own.level().implies(other.level());
        implies(strictest) || levels.iter().all(|other| other.is_some_and(implies))
    };
    let strongest = levels.iter().flatten().copied().find(covers);
    (strongest.or(models.is_empty().then_some(strictest))).map(LevelName::name)
}

/// Elle also knows the levels by Adya's names.
fn level_named(model: &str) -> Option<LevelName> {
    Some(match model {
        // Elle's has no order of sessions.
        "read-atomic" => LevelName::ReadAtomicCerone,
        // Elle's is a model of single objects, not of transactions.
        "causal" => return None,
        "PL-1" => LevelName::ReadUncommitted,
        "PL-2" => LevelName::ReadCommitted,
        "PL-CS" => LevelName::CursorStability,
        "PL-2.99" => LevelName::RepeatableRead,
        "PL-SI" => LevelName::SnapshotIsolation,
        "PL-3" | "conflict-serializable" => LevelName::Serializable,
        "PL-SS" => LevelName::StrictSerializable,
        "strong-session-PL-1" => LevelName::StrongSessionReadUncommitted,
        "strong-session-PL-2" => LevelName::StrongSessionReadCommitted,
        "strong-PL-1" => LevelName::StrongReadUncommitted,
        "strong-PL-2" => LevelName::StrongReadCommitted,
        _ => return LevelName::named(model),
    })
}
