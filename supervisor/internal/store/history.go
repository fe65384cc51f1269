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
}

// A CallWrite adds a call, if it has no Seq yet, or else replaces all but its request.
type CallWrite struct {
	SandboxID string
	Call      *proto.Call
}

// CallWriter returns a writer, of which a store must have only one. It is closed with the store.
func (s *Store) CallWriter(ctx context.Context) (*CallWriter, error) {
	w := &CallWriter{db: s.recordWriter, lastID: map[string]int64{}}
	var errs [3]error
	w.insert, errs[0] = w.db.PrepareContext(ctx, `INSERT INTO calls (id, span, command_id, bytes, body, upload, started_at, kind, request_id, request)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`)
	w.update, errs[1] = w.db.PrepareContext(ctx, `UPDATE calls
		SET span = ?2, command_id = ?3, bytes = ?4 + coalesce(octet_length(request), 0), body = ?5, upload = ?6 WHERE id = ?1`)
	w.command, errs[2] = w.db.PrepareContext(ctx, `SELECT id, body, request, NULL FROM calls INDEXED BY calls_by_command
		WHERE id >> 40 = ? AND command_id = ? ORDER BY id LIMIT 1`)
	return w, unavailable("open the history", errors.Join(errs[:]...))
}

// Write makes all the writes or none. It gives each new call its Seq, which is used up
// even if the write fails, so that the loss shows as a gap.
func (w *CallWriter) Write(ctx context.Context, writes []CallWrite) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	ids := make([]int64, len(writes))
	for i, write := range writes {
		last, err := w.last(ctx, write.SandboxID)
		if err != nil {
			return unavailable("record a call", err)
		}
		if ids[i] = last&^maxSeq | write.Call.Seq; write.Call.Seq == 0 {
			ids[i], w.lastID[write.SandboxID] = last+1, last+1
		}
	}
	err := transact(ctx, w.db, func(tx *sql.Tx) error {
		for i, write := range writes {
			if err := w.write(ctx, tx, ids[i], *write.Call); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return unavailable("record a call", err)
	}
	for i, write := range writes {
		write.Call.Seq = ids[i] & maxSeq
	}
	return nil
}

func (w *CallWriter) write(ctx context.Context, tx *sql.Tx, id int64, call proto.Call) error {
	request := sql.NullString{String: string(call.Request), Valid: call.Request != nil}
	call.Request = nil
	var upload []byte
	if call.Upload != nil {
		upload, call.Upload = call.Upload.Data, &proto.Upload{Size: call.Upload.Size, Kept: call.Upload.Kept}
	}
	body, err := json.Marshal(&call)
	if err != nil {
		return err
	}
	size := rowOverhead + len(body) + len(upload)
	command := sql.NullString{String: call.CommandID, Valid: mayHaveRun(&call)}
	if call.Seq != 0 {
		_, err = tx.StmtContext(ctx, w.update).ExecContext(ctx, id, spanOf(&call), command, size, string(body), upload)
		return err
	}
	_, err = tx.StmtContext(ctx, w.insert).ExecContext(ctx, id, spanOf(&call), command, size+len(request.String), string(body), upload,
		call.Time.UnixNano(), string(call.Kind), call.RequestID, request)
	return err
}

func (w *CallWriter) last(ctx context.Context, sandboxID string) (int64, error) {
	id, known := w.lastID[sandboxID]
	if known {
		return id, nil
	}
	err := w.db.QueryRowContext(ctx, "SELECT number << 40 | last_seq FROM histories WHERE sandbox_id = ?", sandboxID).Scan(&id)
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

// FirstCallOf returns the first call that may have started a command. It asks the
// writing connection, whose cache no write invalidates.
func (w *CallWriter) FirstCallOf(ctx context.Context, sandboxID, commandID string) (call proto.Call, found bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	last, err := w.last(ctx, sandboxID)
	if err == nil {
		call, err = scanCall(w.command.QueryRowContext(ctx, last>>seqBits, commandID))
	}
	if errors.Is(err, sql.ErrNoRows) {
		return call, false, nil
	}
	return call, err == nil, unavailable("look up a command", err)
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
		return err
	}))
}

func mayHaveRun(call *proto.Call) bool {
	if call.Kind != proto.CallExec || call.CommandID == "" {
		return false
	}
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
// met one that began at or after before. It keeps pending calls, and takes one small bite, so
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
