package soak

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

// restoredFiles always get the same content, so a restore that was applied in part shows.
var restoredFiles = []string{"./first", "./restored/middle", "./z-last"}

// backup checks that a backup is whole, has the marker, and holds no half of a restore.
func (w *worker) backup() {
	var files map[string]string
	saved := w.retry("backup", func(ctx context.Context) error {
		archive, err := w.box.Backup(ctx)
		if err != nil {
			return err
		}
		defer archive.Close()
		whole, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		files, err = contents(whole)
		return err
	})
	if !saved {
		return
	}
	w.backups++
	if got := files["./marker"]; got != w.box.Name()+"\n" {
		w.t.Errorf("%s: the marker in a backup is %q", w.box.Name(), got)
	}
	for _, name := range restoredFiles {
		if files[name] != files[restoredFiles[0]] {
			w.t.Errorf("%s: a backup has %q in %s, and %q in %s", w.box.Name(), files[name], name, files[restoredFiles[0]], restoredFiles[0])
		}
	}
}

func contents(archive []byte) (map[string]string, error) {
	files := map[string]string{}
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(r)
		if err != nil {
			return nil, err
		}
		files[h.Name] = string(content)
	}
}

// restore puts content into each of restoredFiles, and reads it back.
func (w *worker) restore(content string) {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, name := range restoredFiles {
		harness.Check(w.t, out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		harness.Must(io.WriteString(out, content))(w.t)
	}
	harness.Check(w.t, out.Close())
	if !w.retry("restore", func(ctx context.Context) error { return w.box.Restore(ctx, bytes.NewReader(archive.Bytes())) }) {
		return
	}
	w.restores++
	for _, name := range restoredFiles {
		if got := w.read(name); got != content {
			w.t.Errorf("%s: restored %q to %s, and read %q", w.box.Name(), content, name, got)
		}
	}
}
