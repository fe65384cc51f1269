-- Times are Unix nanoseconds. A body is JSON, and the other columns repeat what is looked up or enforced.

CREATE TABLE sandboxes (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    deleted_at INTEGER,
    body       TEXT NOT NULL
) STRICT;

-- A name is free again once its sandbox is deleted.
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (name) WHERE deleted_at IS NULL;
CREATE INDEX sandboxes_deleted_by_name ON sandboxes (name, deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX sandboxes_by_deletion ON sandboxes (deleted_at);

CREATE TABLE operations (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL UNIQUE,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    ended_at   INTEGER,
    body       TEXT NOT NULL
) STRICT;

CREATE INDEX operations_by_sandbox ON operations (sandbox_id);
CREATE INDEX operations_by_end ON operations (ended_at);
