// Package atomicfile replaces a file so that a crash leaves either the old one or the whole new one.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	draftPrefix = ".bulkhead-"
	draftMode   = 0o600
)

// Write makes the file at path from what fill writes. The file is on disk when Write returns nil.
// Until fill has succeeded, the new content is in a hidden draft beside path.
func Write(path string, mode fs.FileMode, fill func(draft *os.File) error) error {
	dir := filepath.Dir(path)
	draft, err := os.CreateTemp(dir, draftPrefix)
	if err != nil {
		return err
	}
	// Some file systems have no modes, and refuse any change from the draft's own.
	if err = fill(draft); err == nil && mode != draftMode {
		err = draft.Chmod(mode)
	}
	if err == nil {
		err = draft.Sync()
	}
	if closeErr := draft.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name())
		return err
	}
	return syncDir(dir)
}

// syncDir passes over a directory that the user may not read, or whose file system cannot sync one.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// RemoveDrafts removes what crashes left in a directory where no Write is under way.
func RemoveDrafts(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
