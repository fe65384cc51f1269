package fake

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// A tree holds files by their absolute paths. Links are kept, and never followed.
type tree map[string]file

// A file's header has all but its name and size. Its data is never changed in place.
type file struct {
	header tar.Header
	data   []byte
}

var directory = file{header: tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}}

func regularFile(data []byte) file {
	return file{header: tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}, data: data}
}

func newTree(top string) tree { return tree{top: directory} }

func newRoot() tree { return tree{"/": directory, "/tmp": directory, driver.LogDir: directory} }

func (t tree) size() (size int64) {
	for _, f := range t {
		size += int64(len(f.data))
	}
	return size
}

func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// resolve starts a relative path where commands do.
func (c *container) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(c.WorkDir, name)
}

func (c *container) treeOf(name string) tree {
	if within(name, c.Settings.Spec.WorkspacePath()) {
		return c.workspace
	}
	return c.root
}

func (c *container) stat(name string) (file, error) {
	f, found := c.treeOf(name)[name]
	if !found {
		return f, proto.CodeFileNotFound.Errorf("cannot find %s: no such file or directory", name)
	}
	return f, nil
}

// put makes or replaces a file, with its parents.
func (c *container) put(name string, f file) {
	if _, err := c.stat(path.Dir(name)); err != nil {
		c.put(path.Dir(name), directory)
	}
	c.treeOf(name)[name] = f
}

// removeAll removes a file, or a directory with all that it holds.
func (c *container) removeAll(name string) {
	maps.DeleteFunc(c.treeOf(name), func(other string, _ file) bool { return within(other, name) })
}

// pack returns a tar archive whose top entry is the base of top.
func (c *container) pack(top string) ([]byte, error) {
	if _, err := c.stat(top); err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	w, files := tar.NewWriter(&archive), c.treeOf(top)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if !within(name, top) {
			continue
		}
		f := files[name]
		f.header.Name, f.header.Size = path.Join(path.Base(top), strings.TrimPrefix(name, top)), int64(len(f.data))
		if f.header.Typeflag == tar.TypeDir {
			f.header.Name += "/"
		}
		if err := w.WriteHeader(&f.header); err != nil {
			return nil, err
		}
		_, _ = w.Write(f.data) // Close reports a failure.
	}
	err := w.Close()
	return archive.Bytes(), err
}

// unpack passes each whole entry of an archive to put, with its path below dir.
func unpack(archive io.Reader, dir string, put func(name string, f file) error) error {
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var data []byte
		if err == nil {
			data, err = io.ReadAll(r)
		}
		if err != nil {
			return proto.CodeBadArchive.Errorf("cannot read the archive: %w", err)
		}
		header.Format = tar.FormatUnknown
		if err := put(path.Join(dir, header.Name), file{*header, data}); err != nil {
			return err
		}
	}
}
