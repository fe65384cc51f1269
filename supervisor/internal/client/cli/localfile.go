package cli

import (
	"bufio"
	"compress/gzip"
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
// A name that ends in .gz or .tgz gets what it promises.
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
	fill := copyPlain
	if ext := filepath.Ext(path); ext == ".gz" || ext == ".tgz" {
		fill = copyGzipped
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".bulkhead-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err = fill(file, content); err == nil {
		err = file.Sync()
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	// The name must be on disk too, before the caller deletes the original.
	// Not every directory can be opened or synced, and the file is whole all the same.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}

func copyPlain(w io.Writer, content io.Reader) error {
	_, err := io.Copy(w, content)
	return err
}

func copyGzipped(w io.Writer, content io.Reader) error {
	zipper := gzip.NewWriter(w)
	if err := copyPlain(zipper, content); err != nil {
		return err
	}
	return zipper.Close()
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

// gunzipped undoes gzip, if source has it. It fails on a source that is empty.
func gunzipped(source io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(len(gzipMagic))
	if string(start) == gzipMagic {
		return gzip.NewReader(buffered)
	}
	return buffered, err
}
