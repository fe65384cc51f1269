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

	// maxOpenIDFiles bounds the descriptors that are kept open.
	maxOpenIDFiles = 128

	// These two stand in place of a digest, for an id that has run nothing after all and for one of release 0.1.0.
	freedID       = 0
	unknownDigest = math.MaxUint64
)

// An idLog is a second copy of the command ids that each sandbox has used, in two plain files
// for each sandbox. It guards an id whose row was damaged, dropped or never written.
type idLog struct {
	dir string
	db  *store.Store

	mu sync.Mutex
	// open has the newer file of the sandboxes that ran a command lately, by sandbox id.
	open map[string]*idFile
	// buffer is for reading, which happens for each command that comes with an id.
	buffer [2048 * idRecordSize]byte
}

// create makes the directory, with the ids that an earlier release kept only in the store.
func (l *idLog) create(ctx context.Context) error {
	if _, err := os.Stat(l.dir); err == nil {
		return nil
	}
	histories, err := l.db.HistorySizes(ctx)
	if err != nil {
		return err
	}
	draft := l.dir + ".new"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return err
	}
	for _, history := range histories {
		ids, err := l.db.CommandIDs(ctx, history.SandboxID)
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

// An idFile is a sandbox's newer file.
type idFile struct {
	*os.File
	// size leaves out a record that was written only in part, so that the next one replaces it.
	size     int64
	hasOlder bool
}

// file needs the lock. It makes the file if there is none.
func (l *idLog) file(sandboxID string) (*idFile, error) {
	if f := l.open[sandboxID]; f != nil {
		return f, nil
	}
	if l.open == nil || len(l.open) >= maxOpenIDFiles {
		l.closeAll()
	}
	// The disk may have been full when the supervisor started.
	if err := l.create(context.Background()); err != nil {
		return nil, err
	}
	older, newer := l.files(sandboxID)
	file, err := os.OpenFile(newer, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	_, err = os.Stat(older)
	f := &idFile{File: file, size: size - size%idRecordSize, hasOlder: !errors.Is(err, fs.ErrNotExist)}
	f.reserve()
	l.open[sandboxID] = f
	return f, nil
}

// closeAll needs the lock.
func (l *idLog) closeAll() {
	for _, f := range l.open {
		_ = f.Close() // Every write has been checked.
	}
	l.open = map[string]*idFile{}
}

func (l *idLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeAll()
}

// reserve ignores a failure, which shows when an id cannot be written.
func (f *idFile) reserve() {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, f.size, idLogReserve)
}

// prepare makes a sandbox's file ahead of its first command.
func (l *idLog) prepare(sandboxID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _ = l.file(sandboxID) // A failure shows when an id cannot be written.
}

func (l *idLog) add(sandboxID, id string, digest uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, err := l.file(sandboxID)
	if err != nil {
		return err
	}
	if _, err := f.WriteAt(appendIDRecord(nil, id, digest), f.size); err != nil {
		return err
	}
	if f.size += idRecordSize; f.size > maxIDLog {
		l.closeAll()
		older, newer := l.files(sandboxID)
		return os.Rename(newer, older)
	}
	if f.size%(idLogReserve/4) == 0 {
		f.reserve()
	}
	return nil
}

func (l *idLog) free(sandboxID, id string) error { return l.add(sandboxID, id, freedID) }

// find reports whether an id is in use, by its latest record. The digest is zero if it is not known.
func (l *idLog) find(sandboxID, id string) (digest uint64, used bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	older, newer := l.files(sandboxID)
	if f := l.open[sandboxID]; f != nil && !f.hasOlder {
		err = l.scan(f, f.size, hashID(id), &digest)
	} else {
		err = errors.Join(l.scanPath(older, hashID(id), &digest), l.scanPath(newer, hashID(id), &digest))
	}
	if err != nil {
		return 0, false, proto.CodeStoreUnavailable.Errorf("cannot tell whether %s has run: %w", id, err)
	}
	if digest == unknownDigest {
		return 0, true, nil
	}
	return digest, digest != freedID, nil
}

func (l *idLog) scanPath(path string, hash uint64, digest *uint64) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	return l.scan(file, math.MaxInt64, hash, digest)
}

// scan sets digest from each record with the hash, among the file's first size bytes.
func (l *idLog) scan(file io.ReaderAt, size int64, hash uint64, digest *uint64) (err error) {
	var n int
	for offset := int64(0); offset < size && err == nil; offset += int64(n) {
		n, err = file.ReadAt(l.buffer[:min(size-offset, int64(len(l.buffer)))], offset)
		for rest := l.buffer[:n]; len(rest) >= idRecordSize; rest = rest[idRecordSize:] {
			if binary.BigEndian.Uint64(rest) == hash {
				*digest = binary.BigEndian.Uint64(rest[8:])
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (l *idLog) remove(sandboxID string) error {
	l.close()
	older, newer := l.files(sandboxID)
	return errors.Join(os.RemoveAll(older), os.RemoveAll(newer))
}
