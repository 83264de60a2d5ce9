//! The index's tables. A step is never edited once it is released.

/// Each takes the schema from the version before it. `user_version` counts those applied.
pub const MIGRATIONS: &[&str] = &[RUNS, HISTORY];

const RUNS: &str = "CREATE TABLE runs (
        position INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT,
        soak INTEGER NOT NULL,
        operator TEXT NOT NULL,
        state TEXT NOT NULL,
        verdict TEXT,
        reason TEXT,
        submitted_at TEXT NOT NULL,
        ended_at TEXT,
        agents TEXT NOT NULL,
        cancelled INTEGER NOT NULL DEFAULT 0,
        plan BLOB,
        settings BLOB,
        unstored TEXT
    ) STRICT";

/// The runs that had ended are left with no `files`, until their directories have been read.
const HISTORY: &str = "
    ALTER TABLE runs ADD COLUMN kind TEXT NOT NULL DEFAULT 'run';
    ALTER TABLE runs ADD COLUMN overrides TEXT NOT NULL DEFAULT '{}';
    ALTER TABLE runs ADD COLUMN progress TEXT;
    ALTER TABLE runs ADD COLUMN residue TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE runs ADD COLUMN files TEXT;
    ALTER TABLE runs ADD COLUMN pruned_at TEXT;
    UPDATE runs SET kind = 'soak' WHERE soak;
    UPDATE runs SET
        overrides = coalesce(CAST(settings AS TEXT) -> 'overrides', '{}'),
        kind = iif(CAST(settings AS TEXT) ->> 'exploration' IS NULL, kind, 'explore')
        WHERE json_valid(CAST(settings AS TEXT));
    CREATE INDEX runs_by_ending ON runs (substr(id, -8));
    CREATE INDEX runs_by_files ON runs (files, ended_at);

    CREATE TABLE hold (operator TEXT NOT NULL, since TEXT NOT NULL) STRICT;

    CREATE TABLE series (
        id INTEGER PRIMARY KEY,
        digest TEXT NOT NULL UNIQUE,
        plan TEXT,
        scenario TEXT NOT NULL,
        about TEXT NOT NULL,
        runs INTEGER NOT NULL DEFAULT 0,
        last_verdict INTEGER,
        last_change INTEGER
    ) STRICT;
    CREATE TABLE verdicts (
        position INTEGER PRIMARY KEY,
        series INTEGER NOT NULL,
        run TEXT NOT NULL,
        verdict TEXT NOT NULL,
        standing TEXT NOT NULL,
        change TEXT,
        previous INTEGER
    ) STRICT;
    CREATE INDEX verdicts_by_series ON verdicts (series, position);

    CREATE TABLE webhook_calls (
        position INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        body TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0,
        due_ms INTEGER NOT NULL DEFAULT 0
    ) STRICT";
