package store

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// reserveSize is the disk space held back, so that a sandbox can be deleted once the disk is full.
const reserveSize = 4 << 20

// A SandboxRow is a sandbox's record. The store does not read its Body.
type SandboxRow struct {
	ID, Name  string
	DeletedAt time.Time
	Body      []byte
}

// An OperationRow is an operation's record. The store does not read its Body.
type OperationRow struct {
	ID, SandboxID string
	EndedAt       time.Time
	Body          []byte
}

// Save writes a sandbox, which may be nil, and operations in one transaction. They are on disk when it returns.
func (s *Store) Save(ctx context.Context, box *SandboxRow, operations ...OperationRow) error {
	// Cancelling a commit would leave its outcome unknown.
	ctx = context.WithoutCancel(ctx)
	write := func(tx *sql.Tx) (err error) {
		if box != nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO sandboxes (id, name, deleted_at, body) VALUES (?, ?, ?, ?)
				ON CONFLICT (id) DO UPDATE SET deleted_at = excluded.deleted_at, body = excluded.body`,
				box.ID, box.Name, nullTime(box.DeletedAt), string(box.Body))
		}
		for _, op := range operations {
			if err != nil {
				break
			}
			_, err = tx.ExecContext(ctx, `INSERT INTO operations (id, sandbox_id, ended_at, body) VALUES (?, ?, ?, ?)
				ON CONFLICT (id) DO UPDATE SET ended_at = excluded.ended_at, body = excluded.body`,
				op.ID, op.SandboxID, nullTime(op.EndedAt), string(op.Body))
		}
		return err
	}
	return lifecycleSchema.failure("record the change", s.usingReserve(func() error { return transact(ctx, s.lifecycle, write) }))
}

// usingReserve tries a write again, with the reserved space, if the disk is full.
func (s *Store) usingReserve(write func() error) error {
	err := write()
	if (hasCode(err, sqlite3.SQLITE_FULL) || hasCode(err, sqlite3.SQLITE_IOERR)) && os.Remove(s.reservePath()) == nil {
		err = write()
	}
	return err
}

func nullTime(t time.Time) sql.NullInt64 {
	return sql.NullInt64{Int64: t.UnixNano(), Valid: !t.IsZero()}
}

func (s *Store) reservePath() string { return filepath.Join(s.Dir(), "reserve") }

// Reserve allocates the file that [Store.Save] removes when the disk is full. It does nothing if space is already short.
func (s *Store) Reserve() error {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(s.dir.Fd()), &disk); err != nil || disk.Bavail*uint64(disk.Bsize) < 2*reserveSize {
		return err
	}
	file, err := os.OpenFile(s.reservePath(), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fallocate(int(file.Fd()), 0, 0, reserveSize), file.Close())
}

// Sandboxes returns the body of each sandbox that is not deleted.
func (s *Store) Sandboxes(ctx context.Context) ([][]byte, error) {
	return s.bodies(ctx, `SELECT body FROM sandboxes WHERE deleted_at IS NULL`)
}

// DeletedSandboxes returns the bodies of the sandboxes that were deleted before a time, newest first.
func (s *Store) DeletedSandboxes(ctx context.Context, before time.Time, limit int) ([][]byte, error) {
	return s.bodies(ctx, `SELECT body FROM sandboxes WHERE deleted_at < ? ORDER BY deleted_at DESC LIMIT ?`, before.UnixNano(), limit)
}

// DeletedSandbox returns the body of the deleted sandbox with an id, or else of the last to have that name, or else nil.
func (s *Store) DeletedSandbox(ctx context.Context, ref string) ([]byte, error) {
	bodies, err := s.bodies(ctx, `SELECT body FROM sandboxes WHERE id = ?1 AND deleted_at IS NOT NULL
		UNION ALL SELECT * FROM (SELECT body FROM sandboxes WHERE name = ?1 AND deleted_at IS NOT NULL ORDER BY deleted_at DESC LIMIT 1)`, ref)
	if len(bodies) == 0 {
		return nil, err
	}
	return bodies[0], nil
}

// ForgetSandbox removes a deleted sandbox's record, with its operations.
func (s *Store) ForgetSandbox(ctx context.Context, id string) error {
	_, err := s.lifecycle.ExecContext(ctx, `DELETE FROM sandboxes WHERE id = ? AND deleted_at IS NOT NULL`, id)
	return lifecycleSchema.failure("forget a sandbox", err)
}

// OpenOperations returns the body of each operation that has not ended, in the order that they came.
func (s *Store) OpenOperations(ctx context.Context) ([][]byte, error) {
	return s.bodies(ctx, `SELECT body FROM operations WHERE ended_at IS NULL ORDER BY seq`)
}

// Operation returns an operation's body.
func (s *Store) Operation(ctx context.Context, id string) ([]byte, error) {
	bodies, err := s.bodies(ctx, `SELECT body FROM operations WHERE id = ?`, id)
	if err != nil {
		return nil, err
	}
	if len(bodies) == 0 {
		return nil, proto.CodeOperationNotFound.Errorf("cannot find the operation %.140q", id).
			WithHint("`bulkhead events NAME` lists a sandbox's operations")
	}
	return bodies[0], nil
}

// FirstOperation returns the body of the oldest operation that is kept of a sandbox, or nil.
func (s *Store) FirstOperation(ctx context.Context, sandboxID string) ([]byte, error) {
	bodies, err := s.bodies(ctx, `SELECT body FROM operations WHERE sandbox_id = ? ORDER BY seq LIMIT 1`, sandboxID)
	if len(bodies) == 0 {
		return nil, err
	}
	return bodies[0], err
}

// ForgetOperations removes the operations that ended before a time.
func (s *Store) ForgetOperations(ctx context.Context, before time.Time) error {
	_, err := s.lifecycle.ExecContext(ctx, `DELETE FROM operations WHERE ended_at < ?`, before.UnixNano())
	return lifecycleSchema.failure("forget old operations", err)
}

func (s *Store) bodies(ctx context.Context, query string, args ...any) ([][]byte, error) {
	const doing = "read the lifecycle records"
	rows, err := s.lifecycle.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, lifecycleSchema.failure(doing, err)
	}
	defer rows.Close()
	var bodies [][]byte
	for rows.Next() {
		var body []byte
		if err := rows.Scan(&body); err != nil {
			return nil, lifecycleSchema.failure(doing, err)
		}
		bodies = append(bodies, body)
	}
	return bodies, lifecycleSchema.failure(doing, rows.Err())
}
