package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// standardStream, as a file's name, means stdin or stdout.
const standardStream = "-"

// saveTo writes content to path, or to stdout for "-". A file appears only once it
// is whole, so a transfer that breaks off leaves the old one. Only its owner may read it.
func (a *app) saveTo(path string, content io.Reader) error {
	if path == standardStream {
		_, err := io.Copy(a.stdout, content)
		return err
	}
	err := saveFile(path, content)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return localError("cannot write %s: %w", path, failure.Err).WithHint("name a file in a directory that you can write to")
	}
	return err
}

func saveFile(path string, content io.Reader) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		// A device or a pipe, such as /dev/stdout, must not be replaced.
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".bulkhead-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if _, err = io.Copy(file, content); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// openLocal opens path, or stdin for "-".
func (a *app) openLocal(path string) (io.ReadCloser, error) {
	if path == standardStream {
		return io.NopCloser(a.stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, localError("cannot read %s: %w", path, errors.Unwrap(err)).WithHint("check the file's name")
	}
	return file, nil
}
