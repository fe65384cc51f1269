package app

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/bulkhead-sandbox/bulkhead/internal/atomicfile"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func FileOrStream(args []string) string {
	if len(args) == 0 {
		return StandardStream
	}
	return args[0]
}

// Save writes content to a file, with progress, and says so unless stdout is taken by the content.
func (a *App) Save(box *client.Sandbox, what, file string, content io.Reader) error {
	if file == StandardStream {
		return a.SaveTo(file, content)
	}
	line := a.StartProgress()
	metered := line.Meter("saving "+what, content)
	err := a.SaveTo(file, metered)
	line.Clear()
	if err != nil {
		return err
	}
	return a.Print(render.SavedFile{Sandbox: box.Name(), Path: file, Size: metered.Total.Load()}, func() error {
		return a.Say("Saved %s of %s to %s (%s).", what, box.Name(), file, human.Size(metered.Total.Load()))
	})
}

// StandardStream, as a file's name, means stdin or stdout.
const StandardStream = "-"

// SaveTo writes content to path, or to stdout for "-". A file appears only once it
// is whole, so a transfer that breaks off leaves the old one. Only its owner may read it.
// It is compressed if its name ends in .gz or .tgz.
func (a *App) SaveTo(path string, content io.Reader) error {
	if path == StandardStream {
		_, err := io.Copy(a.Stdout, content)
		return err
	}
	err := saveFile(path, content)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return cmdline.LocalError("cannot write %s: %w", path, failure.Err).WithHint("name a file in a directory that you can write to")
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
	return atomicfile.Write(path, 0o600, func(draft *os.File) error { return fill(draft, content) })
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

// OpenLocal opens path, or stdin for "-".
func (a *App) OpenLocal(path string) (io.ReadCloser, error) {
	if path == StandardStream {
		return io.NopCloser(a.Stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, cmdline.LocalError("cannot read %s: %w", path, errors.Unwrap(err)).WithHint("check the file's name")
	}
	return file, nil
}

// Gunzipped undoes gzip, if source has it. It fails on a source that is empty.
func Gunzipped(source io.Reader) (io.Reader, error) {
	const gzipMagic = "\x1f\x8b"
	buffered := bufio.NewReader(source)
	start, err := buffered.Peek(len(gzipMagic))
	if string(start) == gzipMagic {
		return gzip.NewReader(buffered)
	}
	return buffered, err
}
