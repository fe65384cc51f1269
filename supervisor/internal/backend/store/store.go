// Package store keeps a supervisor's state in two SQLite databases.
//
// The lifecycle database holds what is wanted of each sandbox, and its operations.
// Every commit there reaches the disk before it is acknowledged. The record database
// holds history, events and samples. Its commits survive a killed supervisor but wait
// for no disk, so a power cut may cost the latest. Neither ever waits for the other.
package store

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var (
	lifecycleSchema = schema{name: "lifecycle", synchronous: "FULL",
		whenDamaged: "with the supervisor stopped, move lifecycle.db* out of its state directory; every sandbox and workspace is kept"}
	recordSchema = schema{name: "record", synchronous: "NORMAL",
		whenDamaged: "restart the supervisor, which sets record.db aside; every sandbox and workspace is kept"}
)

// maxReaders bounds the connections, each with its own cache, that query the record.
const maxReaders = 4

// A Store is an open state directory. It is safe for concurrent use.
type Store struct {
	// dir is held open for its lock.
	dir       *os.File
	lifecycle *sql.DB
	// recordWriter has one connection, so writers queue here and not in SQLite's sleeps.
	recordWriter *sql.DB
	// recordReader cannot write, and never holds up recordWriter.
	recordReader *sql.DB
	// recordUnchecked is true if the record was too large to check at the start.
	recordUnchecked bool
}

// Open locks the state directory, making it if needed, and brings its databases up to date.
// It changes nothing in a directory that is in use, or that a newer release wrote.
func Open(ctx context.Context, dir string) (*Store, error) {
	locked, err := lock(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: locked}
	if err := s.open(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context) (err error) {
	for _, schema := range []schema{lifecycleSchema, recordSchema} {
		if err := schema.refuseNewer(ctx, s.Dir()); err != nil && (schema != recordSchema || !Damaged(err)) {
			return err
		}
	}
	if s.lifecycle, err = lifecycleSchema.open(ctx, s.Dir()); err != nil {
		return err
	}
	if checkCanWait(s.Dir()) && s.openRecord(ctx) == nil {
		s.recordUnchecked = true
		return nil
	}
	aside, err := setAsideIfDamaged(ctx, s.Dir())
	if err != nil {
		return err
	}
	if err := s.openRecord(ctx); err != nil {
		return err
	}
	if aside != "" {
		s.salvageSecrets(ctx, aside)
	}
	return nil
}

func (s *Store) openRecord(ctx context.Context) (err error) {
	if s.recordWriter, err = recordSchema.open(ctx, s.Dir()); err != nil {
		return err
	}
	s.recordReader = connect(recordSchema.path(s.Dir()), maxReaders, "_pragma=query_only(1)")
	return nil
}

// lock takes a lock that the kernel drops with its owner, so a crash leaves none behind.
func lock(dir string) (*os.File, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	var file *os.File
	if err == nil {
		file, err = os.Open(dir)
	}
	if err != nil {
		return nil, proto.CodeStoreUnavailable.Errorf("cannot open the state directory: %w", err).
			WithHint("pass --state-dir with a directory that this user may write")
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, proto.CodeStoreUnavailable.Errorf("cannot use the state directory %s: another supervisor is using it", dir).
				WithHint("stop that supervisor, or give this one its own --state-dir and --namespace")
		}
		return nil, proto.CodeStoreUnavailable.Errorf("cannot lock the state directory %s: %w", dir, err).
			WithHint("pass --state-dir with a directory on a local file system")
	}
	return file, nil
}

// Dir is the state directory, as an absolute path.
func (s *Store) Dir() string { return s.dir.Name() }

// Close closes the databases and gives up the lock.
func (s *Store) Close() error {
	var errs []error
	for _, db := range []*sql.DB{s.recordReader, s.recordWriter, s.lifecycle} {
		if db != nil {
			errs = append(errs, db.Close())
		}
	}
	return errors.Join(append(errs, s.dir.Close())...)
}

// transact commits what change does, or nothing.
func transact(ctx context.Context, db *sql.DB, change func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback() // SQLite has often rolled back already
		return err
	}
	return tx.Commit()
}

// unavailable gives a failure of the record database its code. It returns nil for nil.
func unavailable(doing string, err error) error { return recordSchema.failure(doing, err) }
