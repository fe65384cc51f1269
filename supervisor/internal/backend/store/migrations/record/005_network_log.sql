-- One row adds up a sandbox's attempts at one destination that had one verdict.
CREATE TABLE network_log (
    sandbox_id  TEXT NOT NULL,
    destination TEXT NOT NULL,
    verdict     TEXT NOT NULL,
    reason      TEXT NOT NULL,
    rule        TEXT NOT NULL,
    count       INTEGER NOT NULL,
    sent        INTEGER NOT NULL,
    received    INTEGER NOT NULL,
    duration_ms REAL NOT NULL,
    -- Nanoseconds since 1970.
    first       INTEGER NOT NULL,
    last        INTEGER NOT NULL,
    PRIMARY KEY (sandbox_id, destination, verdict)
) STRICT, WITHOUT ROWID;
