package history

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

const (
	// A record is 8 bytes of an id's hash, and then the digest of its request.
	idRecordSize = 16
	// maxIDLog is the size at which a sandbox's file becomes its older one.
	maxIDLog = 32768 * idRecordSize

	// idLogReserve is the space that a file keeps allocated ahead, so that ids are still stored on a full disk.
	idLogReserve = 1024 * idRecordSize

	// These two stand in place of a digest, for an id that has run nothing after all and for one of release 0.1.0.
	freedID       = 0
	unknownDigest = math.MaxUint64
)

// An idLog is a second copy of the command ids that each sandbox has used, in two plain files
// for each sandbox. It guards an id whose row was damaged, dropped or never written.
type idLog struct {
	dir string

	mu sync.Mutex
	// buffer is for reading, which happens for each command that comes with an id.
	buffer [2048 * idRecordSize]byte
}

// create makes the directory, with the ids that an earlier release kept only in the store.
func (l *idLog) create(ctx context.Context, db *store.Store) error {
	if _, err := os.Stat(l.dir); err == nil {
		return nil
	}
	histories, err := db.HistorySizes(ctx)
	if err != nil {
		return err
	}
	draft := l.dir + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	for _, history := range histories {
		ids, err := db.CommandIDs(ctx, history.SandboxID)
		if err != nil {
			return err
		}
		var records []byte
		for _, id := range ids[max(len(ids)-maxIDLog/idRecordSize, 0):] {
			records = appendIDRecord(records, id, unknownDigest)
		}
		if err := os.WriteFile(filepath.Join(draft, history.SandboxID), records, 0o600); err != nil {
			return err
		}
	}
	return os.Rename(draft, l.dir)
}

func hashID(id string) uint64 {
	sum := sha256.Sum256([]byte(id))
	return binary.BigEndian.Uint64(sum[:])
}

func appendIDRecord(records []byte, id string, digest uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(records, hashID(id)), digest)
}

func (l *idLog) files(sandboxID string) (older, newer string) {
	newer = filepath.Join(l.dir, sandboxID)
	return newer + ".1", newer
}

func (l *idLog) add(sandboxID, id string, digest uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	older, newer := l.files(sandboxID)
	file, err := os.OpenFile(newer, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		// This overwrites a record that was written only in part.
		_, err = file.WriteAt(appendIDRecord(nil, id, digest), size-size%idRecordSize)
	}
	if err == nil && size >= maxIDLog {
		return os.Rename(newer, older)
	}
	if size%(idLogReserve/4) == 0 {
		reserveAfter(file, size)
	}
	return err
}

// reserve makes a sandbox's file ahead of its first command.
func (l *idLog) reserve(sandboxID string) {
	_, newer := l.files(sandboxID)
	if file, err := os.OpenFile(newer, os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		size, _ := file.Seek(0, io.SeekEnd)
		reserveAfter(file, size)
		_ = file.Close()
	}
}

// reserveAfter ignores a failure, which shows when an id cannot be written.
func reserveAfter(file *os.File, size int64) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, size, idLogReserve)
}

func (l *idLog) free(sandboxID, id string) error { return l.add(sandboxID, id, freedID) }

// find reports whether an id is in use, by its latest record. The digest is zero if it is not known.
func (l *idLog) find(sandboxID, id string) (digest uint64, used bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	older, newer := l.files(sandboxID)
	for _, path := range []string{older, newer} {
		if err := l.scan(path, hashID(id), &digest); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, false, proto.CodeStoreUnavailable.Errorf("cannot tell whether %s has run: %w", id, err)
		}
	}
	if digest == unknownDigest {
		return 0, true, nil
	}
	return digest, digest != freedID, nil
}

func (l *idLog) scan(path string, hash uint64, digest *uint64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for err == nil {
		var n int
		n, err = io.ReadFull(file, l.buffer[:])
		for rest := l.buffer[:n]; len(rest) >= idRecordSize; rest = rest[idRecordSize:] {
			if binary.BigEndian.Uint64(rest) == hash {
				*digest = binary.BigEndian.Uint64(rest[8:])
			}
		}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil
	}
	return err
}

func (l *idLog) remove(sandboxID string) error {
	older, newer := l.files(sandboxID)
	return errors.Join(os.RemoveAll(older), os.RemoveAll(newer))
}
