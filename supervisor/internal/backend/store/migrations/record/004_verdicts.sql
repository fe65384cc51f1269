-- How a call failed, if it did so in a way that can decide whose fault an episode was.
ALTER TABLE calls ADD COLUMN failure TEXT GENERATED ALWAYS AS (CASE
    WHEN span < 0 OR NOT json_valid(body) THEN NULL
    WHEN body ->> '$.state' = 'lost' OR body ->> '$.result.outcome' = 'lost' THEN 'lost'
    WHEN body ->> '$.result.outcome' = 'timed_out' THEN 'timed_out'
    WHEN body ->> '$.result.hits[0].host' OR body ->> '$.result.network_failure' = 'supervisor_away' THEN 'host'
    WHEN body ->> '$.result.limits_hit[0]' IS NOT NULL OR body ->> '$.error.code' IN ('disk_full', 'out_of_memory', 'pid_limit') THEN 'limit'
    WHEN body ->> '$.result.outcome' = 'canceled' THEN 'canceled'
    WHEN body ->> '$.result.outcome' = 'not_started' OR body ->> '$.result.exit_code' IN (126, 127) THEN 'could_not_run'
    WHEN body ->> '$.error.code' GLOB 'sandbox_*' OR body ->> '$.error.code' GLOB 'agent_*' OR body ->> '$.error.code' GLOB 'engine_*' THEN 'refused'
END) VIRTUAL;

CREATE INDEX calls_by_failure ON calls (id >> 40, failure, id) WHERE failure IS NOT NULL;

-- A verdict is derived from a sandbox's events and failed calls. changes counts those, and judged
-- is the count that the verdict was reached at, so a verdict is current only while the two are equal.
CREATE TABLE verdicts (
    sandbox_id TEXT PRIMARY KEY,
    changes    INTEGER NOT NULL DEFAULT 1,
    judged     INTEGER NOT NULL DEFAULT 0,
    fault      TEXT NOT NULL DEFAULT '',
    cause      TEXT NOT NULL DEFAULT '',
    -- Nanoseconds since 1970, or 0 if there is no cause.
    at         INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

CREATE INDEX verdicts_outdated ON verdicts (sandbox_id) WHERE judged != changes;

INSERT INTO verdicts (sandbox_id) SELECT DISTINCT sandbox_id FROM events;

CREATE TRIGGER event_outdates_verdict AFTER INSERT ON events BEGIN
    INSERT INTO verdicts (sandbox_id) VALUES (new.sandbox_id) ON CONFLICT DO UPDATE SET changes = changes + 1;
END;
CREATE TRIGGER call_outdates_verdict AFTER UPDATE ON calls WHEN new.failure IS NOT NULL BEGIN
    UPDATE verdicts SET changes = changes + 1 WHERE sandbox_id = (SELECT sandbox_id FROM histories WHERE number = new.id >> 40);
END;
