-- The digest of the request that started a command. It is 0 for other calls, and for those of release 0.1.0.
ALTER TABLE calls ADD COLUMN digest INTEGER NOT NULL DEFAULT 0;

-- The environment values that calls have given to a sandbox. They outlive those calls, so
-- that what is masked in a history does not depend on which of its calls are still kept.
CREATE TABLE secrets (
    sandbox_id TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, value)
) STRICT, WITHOUT ROWID;

INSERT OR IGNORE INTO secrets
SELECT sandbox_id, env.value
FROM calls JOIN histories ON number = calls.id >> 40, json_each(iif(json_valid(request), request, '{}'), '$.env') AS env
WHERE env.type = 'text';
