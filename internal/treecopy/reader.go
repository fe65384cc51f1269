package treecopy

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// maxHeaders bounds all that comes before one entry's content.
	maxHeaders = 4 << 20
	// maxExpanded bounds a file in one of GNU's older sparse formats, whose holes are read as zeros.
	maxExpanded = 1 << 40
)

// Check reads an archive up to its end marker. It fails if the archive is cut short or damaged,
// or names a path outside its directory.
func Check(archive io.Reader) error {
	for r := newReader(archive); ; {
		if e, err := r.next(); e == nil {
			return err
		}
	}
}

// A reader reads any tar archive, and skips the holes of a file where archive/tar would fill them in.
type reader struct {
	source  *source
	content io.Reader
}

func newReader(archive io.Reader) *reader {
	return &reader{source: &source{archive: archive}, content: bytes.NewReader(nil)}
}

// A source is an archive that must not end yet.
type source struct {
	archive io.Reader
	offset  int64
	// headers gets what is read while it is set.
	headers *bytes.Buffer
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.archive.Read(p)
	s.offset += int64(n)
	if s.headers != nil {
		if s.headers.Write(p[:n]); s.headers.Len() > maxHeaders {
			return 0, tar.ErrFieldTooLong
		}
	}
	if err == io.EOF {
		if n > 0 {
			return n, nil
		}
		return 0, io.ErrUnexpectedEOF
	}
	return n, err
}

// Read reads the extents of the present entry, one after another.
func (r *reader) Read(p []byte) (int, error) {
	n, err := r.content.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		err = badArchive(err)
	}
	return n, err
}

// next returns nil at the archive's end marker.
func (r *reader) next() (*entry, error) {
	for {
		if _, err := io.Copy(io.Discard, r); err != nil {
			return nil, err
		}
		if _, err := io.ReadFull(r.source, padding(r.source.offset)); err != nil {
			return nil, badArchive(err)
		}
		// Each entry gets a tar.Reader of its own, so that content can be read around it.
		var headers bytes.Buffer
		parser := tar.NewReader(r.source)
		r.source.headers = &headers
		h, err := parser.Next()
		r.source.headers, r.content = nil, parser
		switch {
		case err == io.EOF: //nolint:errorlint // a wrapped one is not a clean end
			return nil, nil
		case err != nil:
			return nil, badArchive(err)
		case h.Typeflag == tar.TypeXGlobalHeader: // git archive puts the commit there
			continue
		}
		e, err := entryOf(h)
		if err != nil {
			return nil, badArchive(err)
		}
		if e.kind == unix.S_IFREG && h.Typeflag != tar.TypeGNUSparse && h.PAXRecords["GNU.sparse.major"] == "1" && h.PAXRecords["GNU.sparse.minor"] == "0" {
			if e.extents, err = extentsIn(headers.Bytes()); err != nil {
				return nil, badArchive(err)
			}
			r.content = io.LimitReader(r.source, e.stored())
		} else if isSparse(h) && h.Size > maxExpanded {
			return nil, badArchive(fmt.Errorf("%s is larger than 1 TiB, and in an old sparse format", quote(e.path)))
		}
		return e, nil
	}
}

// IsSocket reports whether an entry stands for a socket, for which tar has no type.
func IsSocket(h *tar.Header) bool {
	return h.Typeflag == tar.TypeReg && h.PAXRecords["comment"] == socketComment
}

func isSparse(h *tar.Header) bool {
	return h.Typeflag == tar.TypeGNUSparse || h.PAXRecords["GNU.sparse.major"] != "" || h.PAXRecords["GNU.sparse.map"] != ""
}

func entryOf(h *tar.Header) (e *entry, err error) {
	e = &entry{
		metadata: metadata{mode: uint32(h.Mode & modeBits), uid: h.Uid, gid: h.Gid, modified: h.ModTime, xattrs: map[string]string{}},
		target:   h.Linkname, device: unix.Mkdev(uint32(h.Devmajor), uint32(h.Devminor)),
	}
	if e.path, err = localPath(h.Name); err != nil {
		return nil, err
	}
	for kind, flag := range typeFlags {
		if flag == h.Typeflag {
			e.kind = kind
		}
	}
	for key, value := range h.PAXRecords {
		if name, found := strings.CutPrefix(key, xattrPrefix); found && portable(name) {
			e.xattrs[unescapeXattr.Replace(name)] = value
		}
	}
	switch {
	case min(e.uid, e.gid) < 0 || int64(max(e.uid, e.gid)) >= math.MaxUint32:
		err = fmt.Errorf("%s has the owner %d:%d", quote(e.path), e.uid, e.gid)
	case e.path == "." && e.kind != unix.S_IFDIR:
		err = errors.New("its top is not a directory")
	case e.kind == hardLink:
		e.target, err = localPath(e.target)
	case IsSocket(h):
		e.kind = unix.S_IFSOCK
	case e.kind == unix.S_IFREG, h.Typeflag == tar.TypeGNUSparse, h.Typeflag == tar.TypeCont:
		e.kind, e.size, e.extents, e.sparse = unix.S_IFREG, h.Size, []extent{{0, h.Size}}, isSparse(h)
	case e.kind == 0:
		err = fmt.Errorf("%s has the unknown type %q", quote(e.path), h.Typeflag)
	}
	return e, err
}

func localPath(name string) (string, error) {
	switch name = path.Clean(name); {
	case len(name) > maxPath:
		return "", fmt.Errorf("%s is longer than %d bytes", quote(name), maxPath)
	case path.IsAbs(name) || Within(name, ".."):
		return "", fmt.Errorf("%s is outside the workspace", quote(name))
	}
	return name, nil
}

// extentsIn finds the list of extents behind an entry's headers. archive/tar has read and
// checked that list, but does not give it out.
func extentsIn(headers []byte) ([]extent, error) {
	for len(headers) >= blockSize && strings.IndexByte("xLK", headers[156]) >= 0 {
		size, err := strconv.ParseUint(strings.Trim(string(headers[124:136]), " \x00"), 8, 31)
		if err != nil {
			return nil, tar.ErrHeader
		}
		headers = headers[min(len(headers), blockSize+int(size)+len(padding(int64(size)))):]
	}
	list := bytes.NewReader(headers[min(len(headers), blockSize):])
	var count int
	var extents []extent
	_, err := fmt.Fscanf(list, "%d\n", &count)
	for ; err == nil && count > 0; count-- {
		var x extent
		_, err = fmt.Fscanf(list, "%d\n%d\n", &x.offset, &x.length)
		extents = append(extents, x)
	}
	return extents, err
}

// badArchive leaves the error of a sender that has named its own cause.
func badArchive(err error) error {
	if _, named := errors.AsType[*proto.Error](err); named {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it breaks off, or is not a tar archive")
	}
	return proto.CodeBadArchive.Errorf("cannot read the archive: %w", err).WithHint("use a whole tar file with relative names, as a backup is")
}
