package workspace

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// margin is the disk space that a copy leaves free, whatever size a sandbox gives its files.
	margin     = 64 << 20
	tempPrefix = "partial-"
)

// A Spool is a directory for workspaces on their way between two containers.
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
	return err
}

// Path is the backup of the sandbox with an id.
func (s Spool) Path(id string) string { return filepath.Join(string(s), id+".tar") }

// Keep writes a sandbox's backup. When it returns, the file is whole and on disk, or as it was.
func (s Spool) Keep(id string, produce func(io.Writer) error) error {
	file, err := s.write(produce)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = file.Sync(); err == nil {
		err = os.Rename(file.Name(), s.Path(id))
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	dir, err := os.Open(string(s))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Hold returns what produce wrote, in a file that is gone once it is closed.
func (s Spool) Hold(produce func(io.Writer) error) (*os.File, error) {
	file, err := s.write(produce)
	if err != nil {
		return nil, err
	}
	_, err = file.Seek(0, io.SeekStart)
	if err = errors.Join(err, os.Remove(file.Name())); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Drop removes a sandbox's backup, if it has one.
func (s Spool) Drop(id string) error {
	if err := os.Remove(s.Path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s Spool) write(produce func(io.Writer) error) (*os.File, error) {
	file, err := os.CreateTemp(string(s), tempPrefix)
	if err != nil {
		return nil, err
	}
	w := bufio.NewWriterSize(sparing{file}, 1<<20)
	if err = produce(w); err == nil {
		err = w.Flush()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, nil
}

// A sparing writer stops short of filling the disk.
type sparing struct{ file *os.File }

func (s sparing) Write(p []byte) (int, error) {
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
