package workspace

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxLinks   = 40
	maxEntries = 100_000
)

// Files returns the archive of an absolute path. Its methods read single files and list
// directories from such archives, which are all that an engine offers of a stopped container.
type Files func(path string) (io.ReadCloser, error)

// An entry is an archive whose first header has been read.
type entry struct {
	io.Closer
	path   string
	header *tar.Header
	rest   *tar.Reader
	// whole is the archive from its start, for use in place of rest.
	whole io.Reader
}

func (open Files) entry(name string, follow bool) (*entry, error) {
	for range maxLinks {
		archive, err := open.anyName(name)
		if err != nil {
			return nil, err
		}
		var head bytes.Buffer
		source := &struct{ io.Reader }{io.TeeReader(archive, &head)}
		e := &entry{Closer: archive, path: name, rest: tar.NewReader(source), whole: io.MultiReader(&head, archive)}
		if e.header, err = e.rest.Next(); errors.Is(err, io.EOF) {
			return nil, errors.Join(proto.CodeFileNotFound.Errorf("cannot read %q: no such file or directory", name), archive.Close())
		} else if err != nil {
			return nil, errors.Join(fmt.Errorf("cannot read %s: %w", name, err), archive.Close())
		}
		source.Reader = archive
		if !follow || e.header.Typeflag != tar.TypeSymlink {
			return e, nil
		}
		_ = archive.Close()
		name = resolve(path.Dir(name), e.header.Linkname)
	}
	return nil, proto.CodeFileNotFound.Errorf("cannot read %s: too many levels of symbolic links", name)
}

// anyName also opens a path that is not UTF-8, of which Docker returns an empty archive. It takes
// the entries from an archive of the nearest directory that Docker can name.
func (open Files) anyName(name string) (io.ReadCloser, error) {
	dir := name
	for !utf8.ValidString(dir) {
		dir = path.Dir(dir)
	}
	if dir == name {
		return open(name)
	}
	outer, err := open(dir)
	if err != nil {
		return nil, err
	}
	wanted := path.Join("/", path.Base(dir), strings.TrimPrefix(name, dir))
	rebase := func(entry *string) (within bool) {
		full := path.Join("/", *entry)
		*entry = path.Base(name) + strings.TrimPrefix(full, wanted)
		return treecopy.Within(full, wanted)
	}
	return pipe(func(w io.Writer) error {
		defer outer.Close()
		return rewrite(w, outer, func(h *tar.Header) (bool, error) {
			keep := rebase(&h.Name)
			if keep && h.Typeflag == tar.TypeLink && !rebase(&h.Linkname) {
				return false, proto.CodeUnsupported.Errorf("cannot read %q while the sandbox is not running: it has a hard link elsewhere", name).
					WithHint("start the sandbox, or take a backup")
			}
			return keep, nil
		})
	}), nil
}

// Resolve makes a caller's path absolute, starting at dir.
func Resolve(dir, name string) string { return resolve(dir, filename.Decode(name)) }

func resolve(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

type readCloser struct {
	io.Reader
	io.Closer
}

// Stat describes a file.
func (open Files) Stat(name string, follow bool) (proto.FileInfo, error) {
	e, err := open.entry(name, follow)
	if err != nil {
		return proto.FileInfo{}, err
	}
	defer e.Close()
	return describe(name, e.header), nil
}

// Read returns a file's content.
func (open Files) Read(name string) (io.ReadCloser, error) {
	e, err := open.entry(name, true)
	if err != nil {
		return nil, err
	}
	switch e.header.Typeflag {
	case tar.TypeReg:
		return readCloser{e.rest, e}, nil
	case tar.TypeDir:
		err = proto.CodeIsDirectory.Errorf("cannot read %s: it is a directory", name).WithHint("copy it as an archive")
	default:
		err = proto.CodeSpecialFile.Errorf("cannot read %s: it is not a regular file", name)
	}
	_ = e.Close()
	return nil, err
}

// Archive returns a file or tree with the base of name as its top entry.
func (open Files) Archive(name string, follow bool) (io.ReadCloser, error) {
	e, err := open.entry(name, follow)
	if err != nil {
		return nil, err
	}
	rename := func(old string) string {
		if e.path == "/" {
			return path.Join(".", old)
		}
		_, rest, _ := strings.Cut(path.Clean(old), "/")
		return path.Join(path.Base(name), rest)
	}
	return pipe(func(w io.Writer) error {
		defer e.Close()
		return rewrite(w, e.whole, func(h *tar.Header) (bool, error) {
			if h.Name = rename(h.Name); h.Typeflag == tar.TypeLink {
				h.Linkname = rename(h.Linkname)
			}
			return true, nil
		})
	}), nil
}

// List describes the entries of a directory. It has to read past all that is below them.
func (open Files) List(name string) ([]proto.FileInfo, error) {
	e, err := open.entry(name, true)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	if e.header.Typeflag != tar.TypeDir {
		return nil, proto.CodeNotDirectory.Errorf("cannot list %s: it is not a directory", name)
	}
	infos, top := []proto.FileInfo{}, path.Clean("/"+e.header.Name)
	for {
		h, err := e.rest.Next()
		switch {
		case errors.Is(err, io.EOF):
			slices.SortFunc(infos, func(a, b proto.FileInfo) int { return strings.Compare(a.Name, b.Name) })
			return infos, nil
		case err != nil:
			return nil, fmt.Errorf("cannot list %s: %w", name, err)
		case len(infos) == maxEntries:
			return nil, proto.CodeTooLarge.Errorf("cannot list %s: it has more than %d entries", name, maxEntries).WithHint("copy it as an archive")
		case path.Dir(path.Clean("/"+h.Name)) == top:
			infos = append(infos, describe(path.Join(name, path.Base(h.Name)), h))
		}
	}
}

func describe(name string, h *tar.Header) proto.FileInfo {
	name = filename.Encode(name)
	info := proto.FileInfo{
		Name: path.Base(name), Path: name, Type: proto.FileSpecial, Size: h.Size,
		Mode: fmt.Sprintf("%04o", h.Mode&0o7777), UID: h.Uid, GID: h.Gid, ModifiedAt: h.ModTime.UTC(),
	}
	switch h.Typeflag {
	case tar.TypeReg, tar.TypeLink:
		info.Type = proto.FileRegular
	case tar.TypeDir:
		info.Type = proto.FileDirectory
	case tar.TypeSymlink:
		info.Type, info.LinkTarget = proto.FileSymlink, filename.Encode(h.Linkname)
	}
	return info
}
