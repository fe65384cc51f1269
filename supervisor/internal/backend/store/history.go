package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"math/bits"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	seqBits = 40
	maxSeq  = 1<<seqBits - 1
	// rowOverhead is about what a call's short columns and index entries take.
	rowOverhead = 160
	pendingSpan = -1
	// maxSpan is that of calls that took up to two years, and of any that claim more.
	maxSpan = 9
)

// A CallWriter adds to the histories of sandboxes. Its statements are compiled once,
// since it is on the path of every command.
type CallWriter struct {
	db                      *sql.DB
	insert, update, command *sql.Stmt

	mu sync.Mutex
	// lastID holds the id of each history's latest call, by sandbox id.
	lastID map[string]int64
	now    func() time.Time
}

// A SandboxCall is a call, and the history that it belongs to.
type SandboxCall struct {
	SandboxID string
	Call      proto.Call
}

// CallWriter returns a writer, of which a store must have only one. It is closed with the store.
func (s *Store) CallWriter(ctx context.Context) (*CallWriter, error) {
	w := &CallWriter{db: s.recordWriter, lastID: map[string]int64{}, now: time.Now}
	var errs [3]error
	w.insert, errs[0] = w.db.PrepareContext(ctx, `INSERT INTO calls (span, bytes, id, command_id, body, upload, started_at, kind, request_id, request, digest)
		VALUES (-1, 0, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	w.update, errs[1] = w.db.PrepareContext(ctx, `UPDATE calls
		SET span = ?2, command_id = ?3, body = ?5, upload = coalesce(?6, upload),
			bytes = ?4 + coalesce(octet_length(request), 0) + coalesce(octet_length(?6), octet_length(upload), 0)
		WHERE id = ?1`)
	w.command, errs[2] = w.db.PrepareContext(ctx, `SELECT id, body, request, NULL, digest FROM calls INDEXED BY calls_by_command
		WHERE id >> 40 = ? AND command_id = ? ORDER BY id LIMIT 1`)
	return w, unavailable("open the history", errors.Join(errs[:]...))
}

// Add writes a call that is about to be made, in one statement, and gives it its Seq. The
// number is used up even if the write fails, so that the loss shows as a gap. digest is that
// of the request, for a call that starts a command.
func (w *CallWriter) Add(ctx context.Context, sandboxID string, call *proto.Call, digest uint64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	id, err := w.last(ctx, sandboxID)
	if err != nil {
		return unavailable("record a call", err)
	}
	id++
	w.lastID[sandboxID] = id
	call.Time, call.State = w.now(), proto.CallPending // Under the lock, times rise with sequence numbers.
	body, upload := bodyOfCall(*call)
	request := sql.NullString{String: string(call.Request), Valid: call.Request != nil}
	_, err = w.insert.ExecContext(ctx, id, commandIDOf(call), body, upload, call.Time.UnixNano(), string(call.Kind), call.RequestID, request, int64(digest))
	if err == nil {
		call.Seq = id & maxSeq
	}
	return unavailable("record a call", err)
}

// Update rewrites calls, in one commit. It leaves their requests, and the data of an upload unless it is given.
func (w *CallWriter) Update(ctx context.Context, calls []SandboxCall) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	ids := make([]int64, len(calls))
	for i, c := range calls {
		last, err := w.last(ctx, c.SandboxID)
		if err != nil {
			return unavailable("record the end of a call", err)
		}
		ids[i] = last&^maxSeq | c.Call.Seq
	}
	return unavailable("record the end of a call", transact(ctx, w.db, func(tx *sql.Tx) error {
		update := tx.StmtContext(ctx, w.update)
		for i, c := range calls {
			body, upload := bodyOfCall(c.Call)
			if _, err := update.ExecContext(ctx, ids[i], spanOf(&c.Call), commandIDOf(&c.Call), rowOverhead+len(body), body, upload); err != nil {
				return err
			}
		}
		return nil
	}))
}

// bodyOfCall leaves out what has a column of its own.
func bodyOfCall(call proto.Call) (body string, upload []byte) {
	if call.Request = nil; call.Upload != nil {
		upload, call.Upload = call.Upload.Data, &proto.Upload{Size: call.Upload.Size, Kept: call.Upload.Kept}
	}
	text, _ := json.Marshal(&call) // Only a time out of range could fail, and this one is the clock's.
	return string(text), upload
}

func (w *CallWriter) last(ctx context.Context, sandboxID string) (int64, error) {
	id, known := w.lastID[sandboxID]
	if known {
		return id, nil
	}
	err := w.db.QueryRowContext(ctx, "SELECT number << 40 | max(dropped, "+lastSeq+") FROM histories WHERE sandbox_id = ?1", sandboxID).Scan(&id)
	if errors.Is(err, sql.ErrNoRows) {
		var added sql.Result
		if added, err = w.db.ExecContext(ctx, "INSERT INTO histories (sandbox_id) VALUES (?)", sandboxID); err == nil {
			id, err = added.LastInsertId()
			id <<= seqBits
		}
	}
	if err == nil {
		w.lastID[sandboxID] = id
	}
	return id, err
}

// A StartedCommand is the call that started a command.
type StartedCommand struct {
	proto.Call
	// Digest is that of its request, or zero if that is not known.
	Digest uint64
}

// FirstCallOf returns the first call that may have started a command, or nil. It asks the
// writing connection, whose cache no write invalidates.
func (w *CallWriter) FirstCallOf(ctx context.Context, sandboxID, commandID string) (*StartedCommand, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var call proto.Call
	var digest int64
	last, err := w.last(ctx, sandboxID)
	if err == nil {
		call, err = scanCall(w.command.QueryRowContext(ctx, last>>seqBits, commandID), &digest)
	}
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, unavailable("look up a command", err)
	}
	return &StartedCommand{call, uint64(digest)}, nil
}

// Forget drops what is left of a history.
func (w *CallWriter) Forget(ctx context.Context, sandboxID string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.lastID, sandboxID)
	return unavailable("drop a history", transact(ctx, w.db, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "DELETE FROM calls WHERE id BETWEEN "+firstID+" AND "+firstID+" + ?2", sandboxID, maxSeq)
		if err == nil {
			_, err = tx.ExecContext(ctx, "DELETE FROM histories WHERE sandbox_id = ?", sandboxID)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, "DELETE FROM secrets WHERE sandbox_id = ?", sandboxID)
		}
		return err
	}))
}

// commandIDOf is the id of the command that a call may have started.
func commandIDOf(call *proto.Call) sql.NullString {
	return sql.NullString{String: call.CommandID, Valid: call.Kind == proto.CallExec && MayHaveRun(call)}
}

// MayHaveRun reports whether a call may have started a command, and so has used up its id.
func MayHaveRun(call *proto.Call) bool {
	if call.Result != nil {
		return call.Result.Outcome != proto.OutcomeNotStarted
	}
	return call.State != proto.CallAnswered
}

func spanOf(call *proto.Call) int {
	if call.State == proto.CallPending {
		return pendingSpan
	}
	return min((bits.Len64(uint64(max(call.Duration, 0)))+3)/4, maxSpan)
}

// longest is the most that a call of the span can have taken.
func longest(span int) time.Duration { return time.Millisecond << (4 * span) }

// A HistorySize is the space that one sandbox's history takes.
type HistorySize struct {
	SandboxID string
	Bytes     int64
}

// HistorySizes lists every history, the largest first.
func (s *Store) HistorySizes(ctx context.Context) ([]HistorySize, error) {
	rows, err := s.recordReader.QueryContext(ctx, "SELECT sandbox_id, bytes FROM histories ORDER BY bytes DESC")
	if err != nil {
		return nil, unavailable("measure the history", err)
	}
	defer rows.Close()
	var sizes []HistorySize
	for rows.Next() {
		var size HistorySize
		if err := rows.Scan(&size.SandboxID, &size.Bytes); err != nil {
			return nil, unavailable("measure the history", err)
		}
		sizes = append(sizes, size)
	}
	return sizes, unavailable("measure the history", rows.Err())
}

// DropOldestCalls drops calls from the start of a history until it has freed enough bytes and
// met one that began at or after before. It keeps pending calls, and drops at most 200, so
// that other writers do not wait. It returns what it freed, which is zero when nothing is left to do.
func (s *Store) DropOldestCalls(ctx context.Context, sandboxID string, enough int64, before time.Time) (freed int64, err error) {
	const oldest = `SELECT id, bytes, started_at FROM calls WHERE id BETWEEN ` + firstID + ` AND ` + firstID + ` + ?2 AND span >= 0 ORDER BY id LIMIT 200`
	var through sql.NullInt64
	err = s.recordReader.QueryRowContext(ctx, `SELECT max(id), coalesce(sum(bytes), 0)
		FROM (SELECT *, sum(bytes) OVER (ORDER BY id) - bytes AS ahead FROM (`+oldest+`)) WHERE ahead < ?3 OR started_at < ?4`,
		sandboxID, maxSeq, enough, nanosOr(before, 0)).Scan(&through, &freed)
	if err == nil && through.Valid {
		_, err = s.recordWriter.ExecContext(ctx, "DELETE FROM calls WHERE id BETWEEN ? AND ? AND span >= 0", through.Int64&^maxSeq, through.Int64)
	}
	return freed, unavailable("drop old calls", err)
}
