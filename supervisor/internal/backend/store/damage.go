package store

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

// errBadRow is a row that SQLite can read, and whose JSON cannot be.
var errBadRow = errors.New("a stored call is not valid JSON")

// Damaged reports whether err comes from a database whose content is corrupt.
func Damaged(err error) bool {
	_, corrupt := errors.AsType[corruptError](err)
	return corrupt || errors.Is(err, errBadRow) || hasCode(err, sqlite3.SQLITE_CORRUPT) || hasCode(err, sqlite3.SQLITE_NOTADB)
}

// CheckRecord reads all of the record database, and returns the first damage that it finds.
// The next start then sets the record aside, whatever its size.
func (s *Store) CheckRecord(ctx context.Context) error {
	err := checkRecord(ctx, s.recordReader)
	if Damaged(err) {
		return errors.Join(err, os.WriteFile(suspectMark(s.Dir()), nil, 0o600))
	}
	return err
}

// maxCheckedAtStart is the largest record that a start waits for. The check takes most of a minute for each GiB.
const maxCheckedAtStart = 64 << 20

// suspectMark is an empty file that says a check has found damage.
func suspectMark(dir string) string { return recordSchema.path(dir) + ".suspect" }

// checkCanWait reports whether the record is large, and not known to be damaged.
// Command ids are guarded outside it, so no command runs twice for damage that is found late.
func checkCanWait(dir string) bool {
	record, err := os.Stat(recordSchema.path(dir))
	_, unmarked := os.Stat(suspectMark(dir))
	return err == nil && record.Size() > maxCheckedAtStart && unmarked != nil
}

// FinishCheck checks a record that was too large to check at the start, and logs any damage.
func (s *Store) FinishCheck(ctx context.Context, log *slog.Logger) {
	if !s.recordUnchecked {
		return
	}
	if err := s.CheckRecord(ctx); Damaged(err) {
		log.Error("record.db is damaged", "error", err, "hint", recordSchema.whenDamaged)
	}
}

func checkRecord(ctx context.Context, db *sql.DB) error {
	var verdict string
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return corruptError(strings.Join(strings.Fields(verdict), " "))
	}
	// SQLite checks only the structure of its pages, and not the text in them.
	var bad bool
	err := db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM calls WHERE NOT json_valid(body))").Scan(&bad)
	if err == nil && bad {
		return errBadRow
	}
	return err
}

// A corruptError is what SQLite's own check has found.
type corruptError string

func (e corruptError) Error() string { return string(e) }

// DamagedRecords lists the record databases that were set aside, and that nobody has removed yet.
func (s *Store) DamagedRecords() (paths []string) {
	entries, _ := os.ReadDir(s.Dir()) // The directory is open and locked.
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, "record.db"+damagedSuffix) && !strings.HasSuffix(name, "-wal") {
			paths = append(paths, filepath.Join(s.Dir(), name))
		}
	}
	return paths
}

const damagedSuffix = ".damaged-"

// setAsideIfDamaged renames a damaged record database, so that an empty one is made. It returns the new name, or "".
func setAsideIfDamaged(ctx context.Context, dir string) (aside string, err error) {
	defer func() {
		if err == nil {
			_ = os.Remove(suspectMark(dir)) // One that stays costs only a slower start.
		}
	}()
	path := recordSchema.path(dir)
	if _, err := os.Stat(path); err != nil {
		return "", nil //nolint:nilerr // Opening it makes it, or says what is wrong.
	}
	db := recordSchema.readOnly(dir)
	err = checkRecord(ctx, db)
	if _ = db.Close(); !Damaged(err) {
		return "", nil
	}
	aside = path + damagedSuffix + time.Now().UTC().Format("20060102T150405Z")
	// The database goes last, since its log must never be applied to another.
	if err := os.Rename(path+"-wal", aside+"-wal"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", recordSchema.unusable(dir, err)
	}
	if err := errors.Join(os.RemoveAll(path+"-shm"), os.Rename(path, aside)); err != nil {
		return "", recordSchema.unusable(dir, err)
	}
	return aside, nil
}

// salvageSecrets copies what can still be read of the secrets in a damaged record, since live sessions may print them again.
func (s *Store) salvageSecrets(ctx context.Context, aside string) {
	db := connect(aside, 1, "mode=ro&immutable=1")
	defer db.Close()
	rows, err := db.QueryContext(ctx, "SELECT sandbox_id, value FROM secrets")
	if err != nil {
		return
	}
	defer rows.Close()
	var secrets []Secret
	for secret := (Secret{}); rows.Next() && rows.Scan(&secret.SandboxID, &secret.Value) == nil; {
		secrets = append(secrets, secret)
	}
	_, _ = rows.Err(), s.AddSecrets(ctx, secrets) // A part is better than none.
}
