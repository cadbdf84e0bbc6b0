-- +goose Up
CREATE INDEX bodies_by_sequence ON bodies (body ->> '$.sequence') WHERE body ->> '$.sequence' IS NOT NULL;
