-- What E2B's API knows beyond a sandbox or a snapshot. A body is JSON, and may hold tokens and environment values.
-- A sandbox's own body has a new field from this version on, which an older release would drop.

CREATE TABLE e2b (
    kind TEXT NOT NULL,
    id   TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT;

CREATE TRIGGER e2b_ends_with_its_sandbox AFTER UPDATE OF deleted_at ON sandboxes WHEN NEW.deleted_at IS NOT NULL
BEGIN
    DELETE FROM e2b WHERE kind = 'sandbox' AND id = NEW.id;
END;
