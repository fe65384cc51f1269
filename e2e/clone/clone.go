// Package clone fills a stopped supervisor's store with copies of its deleted sandboxes, since making thousands would take hours.
package clone

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	_ "modernc.org/sqlite" // the store's driver

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

// A Copy is a sandbox like the one with the id Of, whose life was Earlier.
type Copy struct {
	Of      string
	Earlier time.Duration
}

// Sandboxes adds the copies, with their originals' verdicts and peaks. A report must have been made
// since the originals were deleted. Each copy also gets this many calls and samples.
func Sandboxes(t testing.TB, sup *harness.Supervisor, copies []Copy, history int) {
	t.Helper()
	db := harness.Must(sql.Open("sqlite", "file:"+filepath.Join(sup.StateDir, "record.db")+"?_pragma=synchronous(off)&_pragma=cache_size(-262144)"))(t)
	defer db.Close()
	db.SetMaxOpenConns(1)
	exec := func(query string, args ...any) {
		t.Helper()
		harness.Must(db.ExecContext(t.Context(), query, args...))(t)
	}
	earlier := func(field string) string {
		return fmt.Sprintf(`'$.%s', strftime('%%Y-%%m-%%dT%%H:%%M:%%fZ', body ->> '$.%[1]s', (-earlier / 1e9) || ' seconds')`, field)
	}
	exec(`ATTACH ? AS lifecycle`, filepath.Join(sup.StateDir, "lifecycle.db"))
	exec(`CREATE TEMP TABLE copies AS SELECT format('%s-%d', value ->> 'Of', key) AS copy, key AS n, value ->> 'Of' AS original, value ->> 'Earlier' AS earlier
		FROM json_each(?)`, string(harness.Must(json.Marshal(copies))(t)))
	exec(`INSERT INTO sandboxes (id, name, deleted_at, body)
		SELECT copy, 'rollout-' || n, deleted_at - earlier, json_set(body, '$.id', copy, '$.spec.name', 'rollout-' || n, ` +
		earlier("created_at") + "," + earlier("changed_at") + "," + earlier("deleted_at") + `) FROM copies JOIN sandboxes ON id = original`)
	exec(`INSERT INTO verdicts (sandbox_id, changes, judged, fault, cause, at, summary, command)
		SELECT copy, 1, 1, fault, cause, max(at - earlier, 0), summary, command FROM copies JOIN verdicts ON sandbox_id = original`)
	exec(`INSERT INTO peaks SELECT copy, memory, pids, disk, disk_size, cpu_percent, ran_out FROM copies JOIN peaks ON sandbox_id = original`)
	if history == 0 {
		return
	}
	exec(`CREATE TEMP TABLE steps AS WITH RECURSIVE s (step) AS (SELECT 1 UNION ALL SELECT step + 1 FROM s WHERE step < ?) SELECT step FROM s`, history)
	exec(`CREATE TEMP TABLE call AS SELECT * FROM calls WHERE kind = 'exec' AND span >= 0 AND failure IS NULL LIMIT 1`)
	exec(`INSERT INTO histories (sandbox_id) SELECT copy FROM copies`)
	exec(`INSERT INTO calls (id, started_at, span, kind, request_id, bytes, body, request)
		SELECT (number << 40) + step, started_at - earlier + step, span, kind, request_id, call.bytes, body, request
		FROM copies CROSS JOIN histories ON sandbox_id = copy CROSS JOIN steps CROSS JOIN call`)
	exec(`INSERT INTO samples SELECT copy, started_at - earlier + step, 1, 0, 1, 0, 0, 0, 0, 0, 0 FROM copies CROSS JOIN steps CROSS JOIN call`)
}
