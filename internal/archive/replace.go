package archive

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// OpenDir is [os.OpenRoot], which on its own would wait for ever if path were a pipe.
func OpenDir(path string) (*os.Root, error) {
	root, err := os.OpenRoot(path + "/.")
	return root, blame(path, err)
}

// Replace makes the file name in dir from what fill writes. Until fill has
// succeeded, the old file is untouched and the new one has a hidden name.
func Replace(dir *os.Root, name string, fill func(*os.File) error) error {
	return swapIn(dir, name, func(draft string) error {
		file, err := dir.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		err = fill(file)
		if closeErr := file.Close(); err == nil {
			err = closeErr
		}
		return err
	})
}

// swapIn has create make an entry under a hidden name, and renames that to name.
func swapIn(dir *os.Root, name string, create func(draft string) error) error {
	draft := ".bulkhead-" + rand.Text()[:12]
	// Even a rename that succeeds leaves the draft, if both are links to one file.
	defer dir.Remove(draft) //nolint:errcheck // usually gone
	err := create(draft)
	if err == nil {
		err = dir.Rename(draft, name)
	}
	if errors.Is(err, syscall.EBUSY) {
		// A link has no content of its own to copy, and may lead to a pipe.
		if info, statErr := dir.Lstat(draft); statErr == nil && info.Mode().IsRegular() {
			err = overwrite(dir, draft, name)
		}
	}
	return blame(filepath.Join(dir.Name(), name), err)
}

// overwrite is for a file that is a mount point, such as /etc/hosts in a container.
func overwrite(dir *os.Root, draft, name string) error {
	from, err := dir.Open(draft)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := dir.OpenFile(name, os.O_WRONLY|os.O_TRUNC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// blame makes a file system's error name path, and not a draft or a part of the path.
func blame(path string, err error) error {
	switch failure := err.(type) { //nolint:errorlint // a wrapped one is the sender's
	case *fs.PathError:
		return &fs.PathError{Op: "write", Path: path, Err: failure.Err}
	case *os.LinkError:
		return &fs.PathError{Op: "write", Path: path, Err: failure.Err}
	}
	return err
}
