-- The settings of each named session, from its making until it is closed. A body is JSON, and may hold environment values.
-- A sandbox's body has new fields from this version on, which an older release would drop.

CREATE TABLE sessions (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, name)
) STRICT;

CREATE TRIGGER sessions_end_with_their_sandbox AFTER UPDATE OF deleted_at ON sandboxes WHEN NEW.deleted_at IS NOT NULL
BEGIN
    DELETE FROM sessions WHERE sandbox_id = NEW.id;
END;
