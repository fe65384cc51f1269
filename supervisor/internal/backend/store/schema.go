package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"modernc.org/sqlite"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// migrations holds DATABASE/NNN_topic.sql. A file that has been released never changes.
//
//go:embed migrations
var migrations embed.FS

// ErrNewer is wrapped by the error for a store that this release is too old for.
var ErrNewer = errors.New("a newer release of Bulkhead wrote it")

// A schema describes one database. Its version is the number of the last migration applied.
type schema struct {
	name        string
	synchronous string
	// whenDamaged is the hint for a database that is corrupt.
	whenDamaged string
}

type migration struct {
	version int
	file    string
}

func (s schema) path(dir string) string { return filepath.Join(dir, s.name+".db") }

// steps lists the schema's migrations in order.
func (s schema) steps() []migration {
	files, _ := fs.Glob(migrations, "migrations/"+s.name+"/*.sql") // the pattern is valid
	steps := make([]migration, len(files))
	for i, file := range files {
		number, _, _ := strings.Cut(path.Base(file), "_")
		version, _ := strconv.Atoi(number) // a test checks the names
		steps[i] = migration{version, file}
	}
	return steps
}

func (s schema) latest() (version int) {
	for _, step := range s.steps() {
		version = step.version
	}
	return version
}

// refuseNewer reads the database's version in a way that writes nothing.
func (s schema) refuseNewer(ctx context.Context, dir string) error {
	if _, err := os.Stat(s.path(dir)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	db := s.readOnly(dir)
	defer db.Close()
	version, err := versionOf(ctx, db)
	if err != nil {
		return s.unusable(dir, err)
	}
	if version > s.latest() {
		return proto.CodeStoreUnavailable.
			Errorf("cannot use %s: %w (schema %d, and this release knows %d)", s.path(dir), ErrNewer, version, s.latest()).
			WithHint("install the newer release again; nothing was changed")
	}
	return nil
}

// readOnly opens the database in a way that writes nothing.
func (s schema) readOnly(dir string) *sql.DB {
	access := "mode=ro"
	if _, err := os.Stat(s.path(dir) + "-wal"); errors.Is(err, fs.ErrNotExist) {
		access += "&immutable=1" // Otherwise even a reader would make a log file.
	}
	return connect(s.path(dir), 1, access)
}

// open returns the database's one writing connection, with every migration applied.
func (s schema) open(ctx context.Context, dir string) (*sql.DB, error) {
	// Environment values are kept here. SQLite gives its other files the mode of this one.
	file, err := os.OpenFile(s.path(dir), os.O_CREATE|os.O_RDWR, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return nil, s.unusable(dir, err)
	}
	db := connect(s.path(dir), 1, "_txlock=immediate&_pragma=journal_mode(WAL)&_pragma=journal_size_limit(16777216)"+
		"&_pragma=foreign_keys(1)&_pragma=synchronous("+s.synchronous+")")
	if err := s.migrate(ctx, db); err != nil {
		return nil, errors.Join(s.unusable(dir, err), db.Close())
	}
	return db, nil
}

func (s schema) migrate(ctx context.Context, db *sql.DB) error {
	version, err := versionOf(ctx, db)
	if err != nil {
		return err
	}
	for _, step := range s.steps() {
		if step.version <= version {
			continue
		}
		script, err := migrations.ReadFile(step.file)
		if err != nil {
			return err
		}
		err = transact(ctx, db, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, fmt.Sprintf("%s;\nPRAGMA user_version = %d", script, step.version))
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", step.file, err)
		}
	}
	return nil
}

func (s schema) unusable(dir string, err error) error {
	failure := proto.CodeStoreUnavailable.Errorf("cannot open %s: %w", s.path(dir), err)
	if Damaged(err) {
		return failure.WithHint("%s", s.whenDamaged)
	}
	return failure.WithHint("check that this user may write there, and that the disk has room")
}

// failure gives an error of the open database its code. It returns nil for nil.
func (s schema) failure(doing string, err error) error {
	if err == nil {
		return nil
	}
	failure := proto.CodeStoreUnavailable.Errorf("cannot %s: %w", doing, err)
	if Damaged(err) {
		return failure.WithHint("%s", s.whenDamaged)
	}
	return hint.With(failure, proto.Step{Action: proto.ActionDoctor, Note: "that checks the state directory's disk"})
}

func hasCode(err error, primary int) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&0xff == primary
}

func versionOf(ctx context.Context, db *sql.DB) (version int, err error) {
	err = db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&version)
	return version, err
}

// connect makes a pool, which opens the file at its first use.
func connect(file string, connections int, options string) *sql.DB {
	name := url.URL{Scheme: "file", Path: file, RawQuery: "_pragma=busy_timeout(5000)&" + options}
	db, _ := sql.Open("sqlite", name.String()) // fails only for a driver that is not linked in
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}
