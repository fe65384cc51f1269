package store

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// historyNumber and firstID are those of the sandbox that is a query's first argument. Adding zero
	// drops the column's affinity, with which SQLite would not seek in an index on an expression.
	historyNumber = "(SELECT number + 0 FROM histories WHERE sandbox_id = ?1)"
	firstID       = "(" + historyNumber + " << 40)"
	lastSeq       = "(SELECT coalesce(max(id), 0) & 0xffffffffff FROM calls WHERE id BETWEEN " + firstID + " AND " + firstID + " + 0xffffffffff)"
	// byTime selects from the sandbox's calls through the index on span and start.
	byTime = " FROM calls INDEXED BY calls_by_time WHERE id >> 40 = " + historyNumber

	// A page ends at either bound. No read is held open while a slow caller takes one.
	pageCalls = 256
	pageBytes = 4 << 20
)

// Calls yields the calls that match q, oldest first, with nothing masked. It leaves
// out the data of uploads unless asked.
func (s *Store) Calls(ctx context.Context, sandboxID string, q proto.TimelineQuery, withUploads bool) iter.Seq2[proto.Call, error] {
	return func(yield func(proto.Call, error) bool) {
		const matching = ` FROM calls NOT INDEXED WHERE id > ` + firstID + ` + ?2 AND id <= ` + firstID + ` + ?3 AND started_at BETWEEN ?4 AND ?5
			AND (?6 = '' OR request_id = ?6) AND (?7 = '[]' OR kind IN (SELECT value FROM json_each(?7)))`
		kinds, _ := json.Marshal(append([]string{}, q.Kinds...)) // Strings always encode.
		after, through, err := s.seqRange(ctx, sandboxID, q)
		arguments := func(last any) []any {
			return []any{sandboxID, after, through, nanosOr(q.Since, 0), nanosOr(q.Until, math.MaxInt64), q.RequestID, string(kinds), last}
		}
		if err == nil && q.Last > 0 {
			err = s.recordReader.QueryRowContext(ctx, "SELECT id & 0xffffffffff"+matching+" ORDER BY id DESC LIMIT 1 OFFSET ?8", arguments(q.Last)...).Scan(&after)
			if errors.Is(err, sql.ErrNoRows) {
				err = nil
			}
		}
		for err == nil {
			var page []proto.Call
			page, err = s.callPage(ctx, pageCalls, "SELECT id, body, request, iif(?8, upload, NULL)"+matching+" ORDER BY id", arguments(withUploads)...)
			if err == nil && len(page) == 0 {
				return
			}
			for _, call := range page {
				if after = call.Seq; !yield(call, nil) {
					return
				}
			}
		}
		yield(proto.Call{}, unavailable("read the history", err))
	}
}

// seqRange narrows q's times to sequence numbers, through the index. The end is fixed
// here, so that reading a busy history comes to an end.
func (s *Store) seqRange(ctx context.Context, sandboxID string, q proto.TimelineQuery) (after, through int64, err error) {
	err = s.recordReader.QueryRowContext(ctx, "SELECT "+lastSeq, sandboxID).Scan(&through)
	after = min(q.After, maxSeq)
	if err != nil || q.Since.IsZero() && q.Until.IsZero() {
		return after, through, err
	}
	var first, last int64
	const edge = `SELECT id & 0xffffffffff` + byTime + ` AND span = spans.value AND started_at BETWEEN ?2 AND ?3 ORDER BY started_at`
	err = s.recordReader.QueryRowContext(ctx, `SELECT coalesce(min((`+edge+`, id LIMIT 1)), 0), coalesce(max((`+edge+` DESC, id DESC LIMIT 1)), 0)
		FROM json_each('[-1, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9]') AS spans`,
		sandboxID, nanosOr(q.Since, 0), nanosOr(q.Until, math.MaxInt64)).Scan(&first, &last)
	return max(after, first-1), min(through, last), err
}

// CallsOverlapping returns the calls that were under way at some moment between from and to,
// oldest first. Where there are many, it returns those that began last, up to limit for each
// order of magnitude of duration, so that a crowd of short calls hides no long one. Its cost
// does not depend on the length of the history.
func (s *Store) CallsOverlapping(ctx context.Context, sandboxID string, from, to time.Time, limit int) ([]proto.Call, error) {
	var calls []proto.Call
	for span := pendingSpan; span <= maxSpan; span++ {
		var earliest int64
		if span != pendingSpan {
			earliest = nanosOr(from, 0) - int64(longest(span))
		}
		page, err := s.callPage(ctx, limit, `SELECT id, body, request, NULL`+byTime+` AND span = ?2 AND started_at BETWEEN ?3 AND ?4
			AND (span < 0 OR started_at + (body ->> 'duration_ms') * 1000000 >= ?5) ORDER BY started_at DESC`,
			sandboxID, span, earliest, nanosOr(to, math.MaxInt64), nanosOr(from, 0))
		if err != nil {
			return nil, unavailable("read the history", err)
		}
		calls = append(calls, page...)
	}
	slices.SortFunc(calls, func(a, b proto.Call) int { return cmp.Compare(a.Seq, b.Seq) })
	return calls, nil
}

// PendingCalls returns every call that has no end on record.
func (s *Store) PendingCalls(ctx context.Context) ([]SandboxCall, error) {
	histories, err := s.HistorySizes(ctx)
	if err != nil {
		return nil, err
	}
	var pending []SandboxCall
	for _, history := range histories {
		for after := int64(0); ; {
			page, err := s.callPage(ctx, pageCalls, `SELECT id, body, request, NULL`+byTime+` AND span = -1 AND id & 0xffffffffff > ?2 ORDER BY id`, history.SandboxID, after)
			if err != nil {
				return nil, unavailable("read the history", err)
			}
			if len(page) == 0 {
				break
			}
			for _, call := range page {
				pending, after = append(pending, SandboxCall{history.SandboxID, call}), call.Seq
			}
		}
	}
	return pending, nil
}

func (s *Store) callPage(ctx context.Context, limit int, query string, arguments ...any) ([]proto.Call, error) {
	rows, err := s.recordReader.QueryContext(ctx, query, arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var page []proto.Call
	for size := 0; len(page) < limit && size < pageBytes && rows.Next(); {
		call, err := scanCall(rows)
		if err != nil {
			return nil, err
		}
		page, size = append(page, call), size+len(call.Request)
		if call.Upload != nil {
			size += len(call.Upload.Data)
		}
	}
	return page, rows.Err()
}

func scanCall(row interface{ Scan(...any) error }, more ...any) (call proto.Call, err error) {
	var id int64
	var body, request, upload []byte
	if err := row.Scan(append([]any{&id, &body, &request, &upload}, more...)...); err != nil {
		return call, err
	}
	if json.Unmarshal(body, &call) != nil {
		return call, errBadRow
	}
	call.Seq, call.Request = id&maxSeq, request
	if call.Upload != nil && call.Upload.Kept {
		call.Upload.Data = upload
	}
	return call, nil
}

// nanosOr is t as the store keeps it, held within the years that it can keep, or unset for no time.
func nanosOr(t time.Time, unset int64) int64 {
	if t.IsZero() {
		return unset
	}
	return max(int64(t.Sub(time.Unix(0, 0))), 0)
}
