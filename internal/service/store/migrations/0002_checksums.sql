-- +goose Up
-- A checksum is the CRC-32C of the row's blob. It is NULL in rows that were written before this migration.
ALTER TABLE state ADD COLUMN checksum INTEGER;
ALTER TABLE records ADD COLUMN checksum INTEGER;
ALTER TABLE digests ADD COLUMN checksum INTEGER;
ALTER TABLE baseline ADD COLUMN checksum INTEGER;
ALTER TABLE samples ADD COLUMN checksum INTEGER;

-- Corrupt blobs that were removed from the table named by source. hour is set if flows of that hour were lost.
CREATE TABLE quarantine (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    source TEXT NOT NULL,
    description TEXT NOT NULL,
    hour INTEGER,
    data BLOB
);
