-- Times are nanoseconds since 1970.

CREATE TABLE events (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    sandbox_id TEXT NOT NULL,
    time       INTEGER NOT NULL,
    type       TEXT NOT NULL,
    request_id TEXT NOT NULL,
    -- The agent's log record that the event came from, or NULL for the supervisor's own.
    source     TEXT,
    -- A proto.Event, as JSON.
    body       TEXT NOT NULL
) STRICT;

CREATE INDEX events_by_sandbox ON events (sandbox_id, seq);
CREATE UNIQUE INDEX events_by_source ON events (sandbox_id, source) WHERE source IS NOT NULL;

CREATE TABLE samples (
    sandbox_id    TEXT NOT NULL,
    time          INTEGER NOT NULL,
    memory        INTEGER NOT NULL,
    memory_limit  INTEGER NOT NULL,
    pids          INTEGER NOT NULL,
    pid_limit     INTEGER NOT NULL,
    disk          INTEGER NOT NULL,
    disk_limit    INTEGER NOT NULL,
    cpu_percent   REAL NOT NULL,
    oom_kills     INTEGER NOT NULL,
    refused_forks INTEGER NOT NULL,
    PRIMARY KEY (sandbox_id, time)
) STRICT, WITHOUT ROWID;
