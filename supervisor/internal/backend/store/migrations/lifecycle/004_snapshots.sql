-- A snapshot has a row from before its image is made until after that is removed. A body is JSON, and may hold environment values.

CREATE TABLE snapshots (
    id   TEXT PRIMARY KEY,
    body TEXT NOT NULL
) STRICT;
