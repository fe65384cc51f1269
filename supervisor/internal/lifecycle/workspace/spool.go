package workspace

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/atomicfile"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// margin is the disk space that a copy leaves free, whatever size a sandbox gives its files.
	margin     = 64 << 20
	tempPrefix = "partial-"
)

// A Spool is a directory on the host. It holds a rebuild's copies until they are in the new container, and a backup while it is restored.
type Spool string

// Tidy makes the directory, and removes the copies that were cut short.
func (s Spool) Tidy() error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(s))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(string(s), entry.Name())))
		}
	}
	return errors.Join(err, atomicfile.RemoveDrafts(string(s)))
}

// Path is the copy of the workspace of the sandbox with an id.
func (s Spool) Path(id string) string { return filepath.Join(string(s), id+".tar") }

// pathOf is the copy of the workspace or of a kept directory.
func (s Spool) pathOf(id string, spec proto.Spec, dir string) string {
	if dir == spec.WorkspacePath() {
		return s.Path(id)
	}
	return filepath.Join(string(s), fmt.Sprintf("%s.kept-%.8x.tar", id, sha256.Sum256([]byte(dir))))
}

// keep writes a copy. When it returns, the file is whole and on disk, or as it was.
func (s Spool) keep(path string, produce func(io.Writer) error) error {
	return atomicfile.Write(path, 0o600, func(draft *os.File) error { return fill(draft, produce) })
}

// Hold returns what produce wrote, in a file that is gone once it is closed.
func (s Spool) Hold(produce func(io.Writer) error) (*os.File, error) {
	file, err := os.CreateTemp(string(s), tempPrefix)
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = fill(file, produce)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Drop removes all of a sandbox's copies.
func (s Spool) Drop(id string) error {
	entries, err := os.ReadDir(string(s))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); name == id+".tar" || strings.HasPrefix(name, id+".kept-") {
			err = errors.Join(err, os.Remove(filepath.Join(string(s), name)))
		}
	}
	return err
}

func fill(file *os.File, produce func(io.Writer) error) error {
	w := bufio.NewWriterSize(marginWriter{file}, 1<<20)
	if err := produce(w); err != nil {
		return err
	}
	return w.Flush()
}

// A marginWriter fails before it would fill the disk.
type marginWriter struct{ file *os.File }

func (s marginWriter) Write(p []byte) (int, error) {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(s.file.Fd()), &disk); err != nil {
		return 0, err
	}
	if disk.Bavail*uint64(disk.Bsize) < margin+uint64(len(p)) {
		return 0, proto.CodeDiskFull.Errorf("the copy would leave less than %s free in %s", human.Size(margin), filepath.Dir(s.file.Name())).
			WithHint("free some space on the supervisor's host")
	}
	return s.file.Write(p)
}
