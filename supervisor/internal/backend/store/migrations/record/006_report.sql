-- What a report says of a verdict besides its cause. Every verdict is reached again, to fill them.
ALTER TABLE verdicts ADD COLUMN summary TEXT NOT NULL DEFAULT '';
ALTER TABLE verdicts ADD COLUMN command TEXT NOT NULL DEFAULT '';
UPDATE verdicts SET changes = changes + 1 WHERE fault != 'none';

-- A command's text is stored masked, so it is masked again when the sandbox gets a new secret.
CREATE TRIGGER secret_outdates_verdict AFTER INSERT ON secrets BEGIN
    UPDATE verdicts SET changes = changes + 1 WHERE sandbox_id = new.sandbox_id AND (command != '' OR judged != changes);
END;

-- The most that each sandbox has used, and what it ran out of. Triggers keep it, so it
-- outlasts the thinning of samples, and a report reads one row however long the history is.
CREATE TABLE peaks (
    sandbox_id  TEXT PRIMARY KEY,
    memory      INTEGER NOT NULL DEFAULT 0,
    pids        INTEGER NOT NULL DEFAULT 0,
    disk        INTEGER NOT NULL DEFAULT 0,
    -- The size of the largest file system that was sampled.
    disk_size   INTEGER NOT NULL DEFAULT 0,
    cpu_percent REAL NOT NULL DEFAULT 0,
    -- The sum of 1 for memory, 2 for processes and 4 for disk.
    ran_out     INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- The events that show a sandbox at one of its own limits. /dev/shm has a limit of its own.
CREATE VIEW limit_hits AS
SELECT seq, sandbox_id, CASE body ->> '$.pressure.resource' WHEN 'memory' THEN 1 WHEN 'pids' THEN 2 WHEN 'disk' THEN 4 ELSE 0 END AS bit
FROM events
WHERE type = 'limit.hit' AND json_valid(body) AND body ->> '$.pressure.host' IS NULL AND body ->> '$.pressure.path' IS NOT '/dev/shm';

INSERT INTO peaks (sandbox_id, memory, pids, disk, disk_size, cpu_percent)
SELECT sandbox_id, max(memory), max(pids), max(disk), max(disk_limit), max(cpu_percent) FROM samples GROUP BY sandbox_id;

INSERT INTO peaks (sandbox_id, ran_out) SELECT sandbox_id, sum(DISTINCT bit) FROM limit_hits WHERE true GROUP BY sandbox_id
ON CONFLICT DO UPDATE SET ran_out = excluded.ran_out;

CREATE TRIGGER sample_raises_peaks AFTER INSERT ON samples BEGIN
    INSERT INTO peaks (sandbox_id, memory, pids, disk, disk_size, cpu_percent)
    VALUES (new.sandbox_id, new.memory, new.pids, new.disk, new.disk_limit, new.cpu_percent)
    ON CONFLICT DO UPDATE SET memory = max(memory, excluded.memory), pids = max(pids, excluded.pids), disk = max(disk, excluded.disk),
        disk_size = max(disk_size, excluded.disk_size), cpu_percent = max(cpu_percent, excluded.cpu_percent);
END;

CREATE TRIGGER limit_hit_marks_peaks AFTER INSERT ON events WHEN new.type = 'limit.hit' BEGIN
    INSERT INTO peaks (sandbox_id, ran_out) SELECT sandbox_id, bit FROM limit_hits WHERE seq = new.seq
    ON CONFLICT DO UPDATE SET ran_out = ran_out | excluded.ran_out;
END;

-- A command can grow and end between two samples. Its result has its own peak.
CREATE TRIGGER result_raises_peaks AFTER UPDATE ON calls WHEN new.kind = 'exec' AND json_valid(new.body) BEGIN
    INSERT INTO peaks (sandbox_id, memory, pids)
    SELECT sandbox_id, new.body ->> '$.result.usage.peak_memory_bytes', new.body ->> '$.result.usage.peak_processes'
    FROM histories WHERE number = new.id >> 40 AND new.body ->> '$.result.usage.peak_memory_bytes' > 0
    ON CONFLICT DO UPDATE SET memory = max(memory, excluded.memory), pids = max(pids, excluded.pids)
    WHERE excluded.memory > memory OR excluded.pids > pids;
END;
