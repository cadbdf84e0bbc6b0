-- +goose Up
-- The id of the hour's last batch of DNS, TLS and HTTP records.
ALTER TABLE hours ADD COLUMN last_name_id INTEGER NOT NULL DEFAULT 0;
