-- A body is JSON, and may hold environment values. Members have no row here: each sandbox's own body names its pool.

CREATE TABLE pools (
    id   TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;
