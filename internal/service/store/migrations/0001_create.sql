-- Times are Unix nanoseconds, and 0 is none. An hour is a window of event time.

-- +goose Up
CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE positions (key TEXT PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;

CREATE TABLE hours (
    hour INTEGER PRIMARY KEY,
    -- Ids of records: its last, its last that need pairing, and the last of any hour when it was digested.
    received INTEGER NOT NULL DEFAULT 0,
    halves INTEGER NOT NULL DEFAULT 0,
    digested INTEGER NOT NULL DEFAULT 0,
    -- How often its digests have changed, and how often they had when it was reviewed.
    revision INTEGER NOT NULL DEFAULT 0,
    reviewed INTEGER NOT NULL DEFAULT 0,
    flows INTEGER NOT NULL DEFAULT 0,
    record_bytes INTEGER NOT NULL DEFAULT 0,
    touched INTEGER NOT NULL
);
CREATE TABLE records (id INTEGER PRIMARY KEY AUTOINCREMENT, hour INTEGER NOT NULL, size INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX records_by_hour ON records (hour, id, size);
-- A draft is made from the records that are still stored, and is replaced when more arrive.
CREATE TABLE digests (id INTEGER PRIMARY KEY AUTOINCREMENT, hour INTEGER NOT NULL, draft INTEGER NOT NULL, size INTEGER NOT NULL, data BLOB NOT NULL);
CREATE INDEX digests_by_hour ON digests (hour, draft, size);
CREATE TABLE traffic (start INTEGER PRIMARY KEY, flows INTEGER NOT NULL, bytes INTEGER NOT NULL, flagged INTEGER NOT NULL);
CREATE TABLE baseline (hour INTEGER PRIMARY KEY, share REAL NOT NULL, data BLOB NOT NULL);

CREATE TABLE incidents (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    severity INTEGER NOT NULL,
    status TEXT NOT NULL,
    verdict TEXT NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen INTEGER NOT NULL,
    updated INTEGER NOT NULL,
    suppression INTEGER NOT NULL,
    withdrawn INTEGER NOT NULL,
    words TEXT NOT NULL
);
CREATE INDEX incidents_by_severity ON incidents (withdrawn, severity, last_seen, first_seen, status, kind, suppression, verdict);
CREATE INDEX incidents_by_time ON incidents (withdrawn, last_seen, severity, first_seen, status, kind, suppression, verdict);
CREATE INDEX incidents_by_status ON incidents (status, last_seen);
CREATE INDEX incidents_by_update ON incidents (updated);
CREATE INDEX incidents_by_suppression ON incidents (suppression) WHERE suppression != 0;
CREATE TABLE bodies (n INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, body TEXT NOT NULL);
CREATE TABLE extents (n INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, extent BLOB NOT NULL);
CREATE TABLE samples (n INTEGER PRIMARY KEY REFERENCES incidents ON DELETE CASCADE, data BLOB NOT NULL);
CREATE TABLE parties (
    address BLOB NOT NULL,
    n INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,
    PRIMARY KEY (address, n)
) WITHOUT ROWID;
CREATE INDEX parties_by_incident ON parties (n);
CREATE TABLE aliases (alias TEXT PRIMARY KEY, n INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE) WITHOUT ROWID;
CREATE INDEX aliases_by_incident ON aliases (n);

CREATE TABLE suppressions (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
CREATE TABLE models (version INTEGER PRIMARY KEY AUTOINCREMENT, active INTEGER NOT NULL, body TEXT NOT NULL, file BLOB NOT NULL);
CREATE TABLE outbox (sequence INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT NOT NULL, event TEXT NOT NULL);
CREATE INDEX outbox_by_destination ON outbox (destination, sequence);
