-- +goose Up
-- A user has either the SHA-256 hash of a token, or an OIDC identity. Sessions refer to id, so it is never reused.
CREATE TABLE users (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    created INTEGER NOT NULL,
    token_hash BLOB UNIQUE,
    identity TEXT UNIQUE
);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    user TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT NOT NULL,
    details TEXT NOT NULL
);
CREATE INDEX audit_by_user ON audit (user);
CREATE INDEX audit_by_target ON audit (target);
-- +goose StatementBegin
CREATE TRIGGER audit_no_update BEFORE UPDATE ON audit BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER audit_no_delete BEFORE DELETE ON audit BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
-- +goose StatementEnd

ALTER TABLE incidents ADD COLUMN assignee TEXT NOT NULL DEFAULT '';
