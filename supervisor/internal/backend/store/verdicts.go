package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// failureKinds are the values of the calls table's failure column.
var failureKinds = []string{"lost", "timed_out", "host", "limit", "canceled", "could_not_run", "refused"}

// A Verdict says whose fault a sandbox's failures were. Triggers outdate it with each event and each failed call.
type Verdict struct {
	SandboxID string
	Fault     proto.Fault
	Cause     proto.Cause
	At        time.Time
	Summary   string
	Command   string
	// Changes counts the sandbox's events and failed calls.
	Changes int64
	// Current is true if the verdict was reached at that count.
	Current bool
}

// Verdicts returns the stored verdicts of some sandboxes, by id. A sandbox with no events has none.
func (s *Store) Verdicts(ctx context.Context, sandboxIDs []string) (map[string]Verdict, error) {
	ids, _ := json.Marshal(sandboxIDs) // strings always encode
	rows, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (v Verdict, err error) {
		var at int64
		if err = rows.Scan(&v.SandboxID, &v.Fault, &v.Cause, &at, &v.Summary, &v.Command, &v.Changes, &v.Current); at != 0 {
			v.At = time.Unix(0, at).UTC()
		}
		return v, err
	}, `SELECT sandbox_id, fault, cause, at, summary, command, changes, judged = changes FROM verdicts WHERE sandbox_id IN (SELECT value FROM json_each(?))`, string(ids))
	verdicts := make(map[string]Verdict, len(rows))
	for _, v := range rows {
		verdicts[v.SandboxID] = v
	}
	return verdicts, unavailable("read verdicts", err)
}

// OutdatedVerdicts returns the ids of the sandboxes whose record has grown since they were judged.
func (s *Store) OutdatedVerdicts(ctx context.Context) ([]string, error) {
	ids, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (id string, err error) {
		err = rows.Scan(&id)
		return id, err
	}, `SELECT sandbox_id FROM verdicts WHERE judged != changes`)
	return ids, unavailable("read verdicts", err)
}

// SaveVerdict stores v, unless the sandbox's record has grown since v.Changes was read.
func (s *Store) SaveVerdict(ctx context.Context, v Verdict) error {
	_, err := s.recordWriter.ExecContext(ctx, `UPDATE verdicts SET judged = changes, fault = ?, cause = ?, at = ?, summary = ?, command = ?
		WHERE sandbox_id = ? AND changes = ?`,
		v.Fault, v.Cause, nanosOr(v.At, 0), v.Summary, v.Command, v.SandboxID, v.Changes)
	return unavailable("record a verdict", err)
}

// FailedCalls returns the newest calls of each kind of failure, oldest first, so that many of one
// kind hide none of another. Its cost does not depend on the length of the history.
func (s *Store) FailedCalls(ctx context.Context, sandboxID string, ofEachKind int) ([]proto.Call, error) {
	kinds, _ := json.Marshal(failureKinds) // strings always encode
	found, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (kind string, err error) {
		err = rows.Scan(&kind)
		return kind, err
	}, `SELECT value FROM json_each(?2) WHERE EXISTS (SELECT 1`+byFailure+` AND failure = value)`, sandboxID, string(kinds))
	var calls []proto.Call
	for i := 0; i < len(found) && err == nil; i++ {
		var page []proto.Call
		page, err = s.callPage(ctx, ofEachKind, `SELECT id, body, request, NULL`+byFailure+` AND failure = ?2 ORDER BY id DESC`, sandboxID, found[i])
		calls = append(calls, page...)
	}
	slices.SortFunc(calls, func(a, b proto.Call) int { return cmp.Compare(a.Seq, b.Seq) })
	return calls, unavailable("read the history", err)
}

const byFailure = " FROM calls INDEXED BY calls_by_failure WHERE id >> 40 = " + historyNumber
