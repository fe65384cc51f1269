-- Times are Unix nanoseconds. A body is JSON, and the other columns repeat what is looked up.

CREATE TABLE histories (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    sandbox_id TEXT NOT NULL UNIQUE,
    -- The highest sequence number that was dropped, so that none is used twice.
    dropped    INTEGER NOT NULL DEFAULT 0,
    bytes      INTEGER NOT NULL DEFAULT 0
) STRICT;

-- A call's id is its history's number, shifted left by 40 bits, plus its own sequence
-- number. So each history is one run of the table, in order, and needs no index.
CREATE TABLE calls (
    id         INTEGER PRIMARY KEY,
    started_at INTEGER NOT NULL,
    -- A call took less than 16^span milliseconds. One that is pending has span -1.
    span       INTEGER NOT NULL,
    kind       TEXT NOT NULL,
    request_id TEXT NOT NULL,
    -- Set only where the call may have started that command.
    command_id TEXT,
    -- Zero until the call's end is written, which spares the write that its caller waits for a page.
    bytes      INTEGER NOT NULL,
    body       TEXT NOT NULL,
    request    TEXT,
    upload     BLOB
) STRICT;

-- Within one span, the calls that overlap a moment started in a known range before it.
CREATE INDEX calls_by_time ON calls (id >> 40, span, started_at);
CREATE INDEX calls_by_command ON calls (id >> 40, command_id) WHERE command_id IS NOT NULL;

CREATE TRIGGER call_changed AFTER UPDATE ON calls BEGIN
    UPDATE histories SET bytes = bytes + new.bytes - old.bytes WHERE number = new.id >> 40;
END;
CREATE TRIGGER call_dropped AFTER DELETE ON calls BEGIN
    UPDATE histories SET bytes = bytes - old.bytes, dropped = max(dropped, old.id & 0xffffffffff) WHERE number = old.id >> 40;
END;
