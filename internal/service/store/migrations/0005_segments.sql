-- +goose Up
-- The files of the flow history. hour is the window of first_start. A provisional segment
-- holds the flows of its hour's provisional digest, and is replaced with it.
CREATE TABLE segments (
    id INTEGER PRIMARY KEY,
    hour INTEGER NOT NULL,
    provisional INTEGER NOT NULL,
    first_start INTEGER NOT NULL,
    last_start INTEGER NOT NULL,
    flows INTEGER NOT NULL,
    size INTEGER NOT NULL,
    stored INTEGER NOT NULL
);
CREATE INDEX segments_by_hour ON segments (hour, provisional);
