//! Isolation levels: what a level forbids, and which order of transactions it respects.

use refute_history::named_enum;

named_enum! {
    /// An isolation level, by its usual name.
    LevelName {
        ReadUncommitted = "read-uncommitted",
        ReadCommitted = "read-committed",
        RepeatableRead = "repeatable-read",
        SnapshotIsolation = "snapshot-isolation",
        Serializable = "serializable",
        StrongSessionReadUncommitted = "strong-session-read-uncommitted",
        StrongSessionReadCommitted = "strong-session-read-committed",
        StrongSessionSnapshotIsolation = "strong-session-snapshot-isolation",
        StrongSessionSerializable = "strong-session-serializable",
        StrongReadUncommitted = "strong-read-uncommitted",
        StrongReadCommitted = "strong-read-committed",
        StrongSnapshotIsolation = "strong-snapshot-isolation",
        StrongSerializable = "strong-serializable",
        StrictSerializable = "strict-serializable",
        CursorStability = "cursor-stability",
        MonotonicAtomicView = "monotonic-atomic-view",
        StrongSessionMonotonicAtomicView = "strong-session-monotonic-atomic-view",
        ReadAtomicCerone = "read-atomic-cerone",
        ReadAtomic = "read-atomic",
        CausalCerone = "causal-cerone",
        Causal = "causal",
    }
}

/// What is forbidden. Each forbids all that the ones before it do, except that only the last two
/// forbid what cursor stability does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Base {
    /// Cycles of `ww` edges.
    Uncommitted,
    /// Cycles of `ww` and `wr` edges.
    Committed,
    /// A write between a transaction's read of a key and its own write of it (Adya's G-cursor).
    Cursor,
    /// Missing a write of a transaction that an earlier read saw (Bailis et al.).
    Monotonic,
    /// Missing a write of a transaction that any read sees, or that is earlier in the session.
    Atomic,
    /// Missing a write of any transaction that leads to the reader by reads and sessions.
    Causal,
    /// Cycles without two adjacent `rw` edges (Cerone and Gotsman).
    Snapshot,
    /// All cycles. Without predicate reads, this is Adya's repeatable read too.
    Serial,
}

/// The order, outside the data, that transactions must appear to keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    #[default]
    Any,
    Process,
    Realtime,
}

impl Base {
    /// Those that are defined by the cycles of the dependency graph.
    pub const OF_CYCLES: [Base; 4] = [
        Base::Uncommitted,
        Base::Committed,
        Base::Snapshot,
        Base::Serial,
    ];

    pub fn with(self, order: Order) -> Level {
        Level { base: self, order }
    }
}

impl Order {
    pub const ALL: [Order; 3] = [Order::Any, Order::Process, Order::Realtime];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level {
    pub base: Base,
    pub order: Order,
}

impl Level {
    /// Whether it forbids everything that `weaker` forbids.
    pub fn implies(self, weaker: Level) -> bool {
        let misses_cursor = weaker.base == Base::Cursor
            && matches!(self.base, Base::Monotonic | Base::Atomic | Base::Causal);
        self.base >= weaker.base && self.order >= weaker.order && !misses_cursor
    }

    /// The last name for it, which is the most usual one.
    pub fn name(self) -> Option<LevelName> {
        LevelName::ALL
            .iter()
            .copied()
            .rfind(|name| name.level() == self)
    }
}

impl LevelName {
    pub fn level(self) -> Level {
        use {Base::*, LevelName::*, Order::*};
        match self {
            ReadUncommitted => Uncommitted.with(Any),
            ReadCommitted => Committed.with(Any),
            SnapshotIsolation => Snapshot.with(Any),
            RepeatableRead | Serializable => Serial.with(Any),
            StrongSessionReadUncommitted => Uncommitted.with(Process),
            StrongSessionReadCommitted => Committed.with(Process),
            StrongSessionSnapshotIsolation => Snapshot.with(Process),
            StrongSessionSerializable => Serial.with(Process),
            StrongReadUncommitted => Uncommitted.with(Realtime),
            StrongReadCommitted => Committed.with(Realtime),
            StrongSnapshotIsolation => Snapshot.with(Realtime),
            StrongSerializable | StrictSerializable => Serial.with(Realtime),
            CursorStability => Cursor.with(Any),
            MonotonicAtomicView => Monotonic.with(Any),
            StrongSessionMonotonicAtomicView => Monotonic.with(Process),
            ReadAtomicCerone => Atomic.with(Any),
            ReadAtomic => Atomic.with(Process),
            CausalCerone => Base::Causal.with(Any),
            LevelName::Causal => Base::Causal.with(Process),
        }
    }
}
