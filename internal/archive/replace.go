package archive

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// OpenDir is [os.OpenRoot], which on its own would wait for ever if path were a pipe.
func OpenDir(path string) (*os.Root, error) {
	root, err := os.OpenRoot(path + "/.")
	return root, withPath(path, err)
}

// A Draft holds a file's content until all of it has arrived. It has no name, so a crash leaves nothing behind.
type Draft struct {
	*os.File
	// linkable is true if the file itself can be given a name. If not, it has to be copied.
	linkable bool
}

// NewDraft makes an empty draft on the file system of dir.
func NewDraft(dir *os.Root) (*Draft, error) {
	if file, err := openUnnamed(dir); err == nil {
		return &Draft{file, true}, nil
	}
	name := HiddenName()
	file, err := dir.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := dir.Remove(name); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &Draft{file, false}, nil
}

// Fill reads content to its end.
func (d *Draft) Fill(content io.Reader, buffer []byte) error {
	// Hiding the file's ReadFrom keeps it from making a buffer of its own.
	_, err := io.CopyBuffer(struct{ io.Writer }{d}, content, buffer)
	return err
}

// CopyTo writes the whole draft to a file.
func (d *Draft) CopyTo(file *os.File) (size int64, err error) {
	if _, err := d.Seek(0, io.SeekStart); err != nil {
		return 0, err
	}
	return io.Copy(file, d.File)
}

// Place makes the draft the file name in dir, at once and in place of any that is there.
func (d *Draft) Place(dir *os.Root, name string, mode fs.FileMode) error {
	if d.linkable && d.Chmod(mode) == nil {
		// A link can be refused where /proc is not mounted, and a copy still works there.
		if err := swapIn(dir, name, func(name string) error { return link(d.File, dir, name) }); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return renameIn(dir, name, func(hidden string) error {
		file, err := dir.OpenFile(hidden, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = d.CopyTo(file)
		return cmp.Or(err, file.Chmod(mode), file.Close())
	})
}

const hiddenPrefix, hiddenRandom = ".bulkhead-", 12

// HiddenName returns a fresh name for an entry that is not whole yet.
func HiddenName() string { return hiddenPrefix + rand.Text()[:hiddenRandom] }

// IsHiddenName reports whether name may have come from [HiddenName].
func IsHiddenName(name string) bool {
	return strings.HasPrefix(name, hiddenPrefix) && len(name) == len(hiddenPrefix)+hiddenRandom
}

// swapIn has create make an entry in one step. It takes a hidden name first only if name is in use.
func swapIn(dir *os.Root, name string, create func(name string) error) error {
	if err := create(name); !errors.Is(err, fs.ErrExist) {
		return withPath(filepath.Join(dir.Name(), name), err)
	}
	return renameIn(dir, name, create)
}

// renameIn has create make an entry under a hidden name, and renames that to name.
func renameIn(dir *os.Root, name string, create func(hidden string) error) error {
	hidden := HiddenName()
	// Even a rename that succeeds leaves the hidden name, if both are links to one file.
	defer dir.Remove(hidden) //nolint:errcheck // usually gone
	err := create(hidden)
	if err == nil {
		err = dir.Rename(hidden, name)
	}
	if errors.Is(err, syscall.EBUSY) {
		// A link has no content of its own to copy, and may lead to a pipe.
		if info, statErr := dir.Lstat(hidden); statErr == nil && info.Mode().IsRegular() {
			err = overwrite(dir, hidden, name)
		}
	}
	return withPath(filepath.Join(dir.Name(), name), err)
}

// overwrite is for a file that is a mount point, such as /etc/hosts in a container.
func overwrite(dir *os.Root, hidden, name string) error {
	from, err := dir.Open(hidden)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := dir.Remove(hidden); err != nil {
		return err
	}
	to, err := dir.OpenFile(name, os.O_WRONLY|os.O_TRUNC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// withPath makes a file system's error name path, and not a hidden name or a part of the path.
func withPath(path string, err error) error {
	switch failure := err.(type) { //nolint:errorlint // a wrapped one is the sender's
	case *fs.PathError:
		return &fs.PathError{Op: "write", Path: path, Err: failure.Err}
	case *os.LinkError:
		return &fs.PathError{Op: "write", Path: path, Err: failure.Err}
	}
	return err
}
