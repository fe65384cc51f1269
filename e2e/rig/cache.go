package rig

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Cached returns a file or directory that outlives the run. Unless a run with the
// same recipe has done so, it first has build make it at the path given.
func (r *Rig) Cached(name, recipe string, build func(path string) error) (string, error) {
	path := filepath.Join(r.cache, name+"-"+digest(recipe))
	unlock, err := lock(path)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	partial := path + "." + r.id
	r.cleaner.add(cleanup{Dir: partial})
	if err := build(partial); err != nil {
		return "", errors.Join(fmt.Errorf("cannot make %s: %w", name, err), os.RemoveAll(partial))
	}
	return path, os.Rename(partial, path)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:12] }

// lock waits until no other goroutine or process is at work on path.
func lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(path + ".lock")
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock %s: %w", path, err), file.Close())
	}
	return func() { _ = file.Close() }, nil
}
