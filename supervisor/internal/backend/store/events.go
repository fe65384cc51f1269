package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// AddEvent appends to a sandbox's timeline. source names the agent's log record that the
// event came from, if any. An event from a source that is already there is not added.
func (s *Store) AddEvent(ctx context.Context, event *proto.Event, source string) error {
	body, err := json.Marshal(event)
	if err == nil {
		_, err = s.recordWriter.ExecContext(ctx, `
			INSERT OR IGNORE INTO events (sandbox_id, time, type, request_id, source, body) VALUES (?, ?, ?, ?, nullif(?, ''), ?)`,
			event.SandboxID, event.Time.UnixNano(), event.Type, event.RequestID, source, string(body))
	}
	return unavailable("record an event", err)
}

// Events returns the entries of a sandbox's timeline that q selects, in the order that they were recorded.
func (s *Store) Events(ctx context.Context, sandboxID string, q proto.TimelineQuery) ([]proto.Event, error) {
	kinds, _ := json.Marshal(append([]string{}, q.Kinds...)) // strings always encode
	since, until := periodOf(q)
	events, err := newestRows(ctx, s.recordReader, func(rows *sql.Rows) (event proto.Event, err error) {
		var seq int64
		var body []byte
		if err = rows.Scan(&seq, &body); err == nil {
			err = json.Unmarshal(body, &event)
		}
		event.Seq = seq
		return event, err
	}, `
		SELECT seq, body FROM events
		WHERE sandbox_id = ?1 AND seq > ?2 AND time BETWEEN ?3 AND ?4 AND ?5 IN ('', request_id)
		  AND (?6 = '[]' OR EXISTS (SELECT 1 FROM json_each(?6) WHERE instr(events.type || '.', value || '.') = 1))
		ORDER BY seq DESC LIMIT coalesce(nullif(?7, 0), -1)`,
		sandboxID, q.After, since, until, q.RequestID, string(kinds), q.Last)
	return events, unavailable("read events", err)
}

// TrimEvents keeps a sandbox's newest events. Its agent's and the supervisor's are counted
// apart, so that a flood of the first cannot push out the second.
func (s *Store) TrimEvents(ctx context.Context, sandboxID string, keep int) error {
	_, err := s.recordWriter.ExecContext(ctx, `
		DELETE FROM events WHERE seq IN (
			SELECT seq FROM (
				SELECT seq, row_number() OVER (PARTITION BY source IS NULL ORDER BY seq DESC) AS age
				FROM events WHERE sandbox_id = ?)
			WHERE age > ?)`, sandboxID, keep)
	return unavailable("drop old events", err)
}

// ForgetTimeline drops a sandbox's events, samples, peaks and verdict.
func (s *Store) ForgetTimeline(ctx context.Context, sandboxID string) error {
	_, err := s.recordWriter.ExecContext(ctx, `
		DELETE FROM events WHERE sandbox_id = ?1;
		DELETE FROM verdicts WHERE sandbox_id = ?1;
		DELETE FROM peaks WHERE sandbox_id = ?1;
		DELETE FROM samples WHERE sandbox_id = ?1`, sandboxID)
	return unavailable("drop a sandbox's timeline", err)
}

// periodOf gives q's times as they are stored. Sub holds a time that does not fit at the edge.
func periodOf(q proto.TimelineQuery) (since, until int64) {
	epoch := time.Unix(0, 0)
	if q.Until.IsZero() {
		return int64(q.Since.Sub(epoch)), math.MaxInt64
	}
	return int64(q.Since.Sub(epoch)), int64(q.Until.Sub(epoch))
}

// newestRows runs a query that gives the newest first, and returns its rows oldest first.
func newestRows[T any](ctx context.Context, db *sql.DB, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	items := []T{}
	for rows.Next() {
		item, err := scan(rows)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	slices.Reverse(items)
	return items, rows.Err()
}
