-- +goose Up
-- An hour may have several provisional digests. Each covers its records with IDs in (after_record_id, last_record_id].
ALTER TABLE digests ADD COLUMN after_record_id INTEGER NOT NULL DEFAULT 0;
ALTER TABLE digests ADD COLUMN last_record_id INTEGER NOT NULL DEFAULT 0;
UPDATE digests SET last_record_id = coalesce((SELECT digested FROM hours WHERE hour = digests.hour), 0) WHERE draft;
-- The last_record_id of a provisional segment's digest.
ALTER TABLE segments ADD COLUMN last_record_id INTEGER;
UPDATE segments SET last_record_id = 0 WHERE provisional;
-- The value of digested after the hour was last digested from all of its records.
ALTER TABLE hours ADD COLUMN rebuilt INTEGER NOT NULL DEFAULT 0;
UPDATE hours SET rebuilt = digested;
-- The latest end of a batch's records, if they need stitching.
ALTER TABLE records ADD COLUMN last_end INTEGER;
-- These indexes cover their queries, since a column after a blob is slow to read.
DROP INDEX records_by_hour;
CREATE INDEX records_by_hour ON records (hour, id, size, last_end);
DROP INDEX digests_by_hour;
CREATE INDEX digests_by_hour ON digests (hour, draft, size, after_record_id, last_record_id);
