package treecopy

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// An archive is in the POSIX pax format, as `tar --format=posix --sparse --xattrs` writes it.
// The headers are written here, since archive/tar cannot write a file with holes.

const (
	blockSize = 512
	// maxPath bounds a path, and with it the directories that are open at once.
	maxPath = 128 << 10
	// maxRecords is the most that archive/tar reads of one entry's pax records.
	maxRecords = 1 << 20

	xattrPrefix = "SCHILY.xattr."
	// Tar has no type for a socket. It is an empty file with this comment, which other readers ignore.
	socketComment = "bulkhead: socket"
)

// A record's key cannot hold "=". GNU tar escapes it in this way.
var (
	escapeXattr   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeXattr = strings.NewReplacer("%25", "%", "%3D", "=")
)

// hardLink is the kind of an entry that is another name for an earlier one. The other kinds are those of stat.
const hardLink = 1

var typeFlags = map[uint32]byte{
	unix.S_IFREG: tar.TypeReg, unix.S_IFDIR: tar.TypeDir, unix.S_IFLNK: tar.TypeSymlink, hardLink: tar.TypeLink,
	unix.S_IFIFO: tar.TypeFifo, unix.S_IFCHR: tar.TypeChar, unix.S_IFBLK: tar.TypeBlock,
}

// An entry is one file of an archive.
type entry struct {
	metadata
	// path is clean and relative. The top is ".".
	path string
	kind uint32
	// target is a symbolic link's text, or the path of a hard link's first name.
	target string
	device uint64
	size   int64
	// extents are the parts of a regular file that the archive holds, in order. The rest are holes.
	extents []extent
	sparse  bool
}

type extent struct{ offset, length int64 }

func (x extent) end() int64 { return x.offset + x.length }

// stored counts the bytes of content that follow the entry's header.
func (e *entry) stored() (size int64) {
	for _, x := range e.extents {
		size += x.length
	}
	return size
}

func padding(size int64) []byte { return make([]byte, -size&(blockSize-1)) }

// A header is a ustar block, and the pax records for what does not fit in it.
type header struct {
	block   [blockSize]byte
	records []byte
}

func (h *header) record(key, value string) {
	// The length in front of a record counts its own digits.
	rest := len(key) + len(value) + len(" =\n")
	length := rest + len(strconv.Itoa(rest+len(strconv.Itoa(rest))))
	h.records = fmt.Appendf(h.records, "%d %s=%s\n", length, key, value)
}

func (h *header) text(offset int, key, value string) {
	const width = 100
	if copy(h.block[offset:offset+width], value) < len(value) {
		h.record(key, value)
	}
}

func (h *header) number(offset, width int, key string, value int64) {
	if value < 0 || value >= 1<<(3*(width-1)) {
		h.record(key, strconv.FormatInt(value, 10))
		value = 0
	}
	copy(h.block[offset:], fmt.Sprintf("%0*o", width-1, value))
}

// newHeader fills in a block, at the offsets that POSIX gives its fields.
func newHeader(e *entry, name, target string, flag byte, size int64) *header {
	h := &header{}
	h.text(0, "path", name)
	h.number(100, 8, "", int64(e.mode))
	h.number(108, 8, "uid", int64(e.uid))
	h.number(116, 8, "gid", int64(e.gid))
	h.number(124, 12, "size", size)
	h.number(136, 12, "", min(max(e.modified.Unix(), 0), 1<<33-1))
	h.block[156] = flag
	h.text(157, "linkpath", target)
	copy(h.block[257:], "ustar\x0000")
	h.number(329, 8, "", int64(unix.Major(e.device)))
	h.number(337, 8, "", int64(unix.Minor(e.device)))
	sum := 8 * int(' ')
	for _, b := range h.block {
		sum += int(b)
	}
	copy(h.block[148:], fmt.Sprintf("%06o\x00 ", sum))
	return h
}

func formatTime(t time.Time) string {
	if t.Unix() < 0 && t.Nanosecond() > 0 {
		return fmt.Sprintf("-%d.%09d", -(t.Unix() + 1), 1e9-t.Nanosecond())
	}
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond())
}

// extentMap is the list that starts the content of a file in GNU's sparse format 1.0.
func (e *entry) extentMap() []byte {
	extents := e.extents
	if n := len(extents); n == 0 || extents[n-1].end() < e.size {
		extents = append(slices.Clip(extents), extent{offset: e.size}) // GNU tar takes the file's size from the last one
	}
	text := fmt.Appendf(nil, "%d\n", len(extents))
	for _, x := range extents {
		text = fmt.Appendf(text, "%d\n%d\n", x.offset, x.length)
	}
	return append(text, padding(int64(len(text)))...)
}

// writeHeader writes all of an entry that comes before its content.
func writeHeader(w io.Writer, e *entry) error {
	name, target, flag := "./"+e.path, e.target, typeFlags[e.kind]
	var extentMap []byte
	switch {
	case e.path == ".":
		name = "./"
	case e.kind == unix.S_IFDIR:
		name += "/"
	case e.kind == hardLink:
		target = "./" + target
	case e.kind == unix.S_IFSOCK:
		flag = tar.TypeReg
	case e.sparse:
		// A reader that does not know the format then does not put the list under the file's name.
		name, extentMap = "./GNUSparseFile.0/content", e.extentMap()
	}
	h := newHeader(e, name, target, flag, int64(len(extentMap))+e.stored())
	h.record("mtime", formatTime(e.modified))
	if e.kind == unix.S_IFSOCK {
		h.record("comment", socketComment)
	}
	if e.sparse {
		h.record("GNU.sparse.major", "1")
		h.record("GNU.sparse.minor", "0")
		h.record("GNU.sparse.name", "./"+e.path)
		h.record("GNU.sparse.realsize", strconv.FormatInt(e.size, 10))
	}
	for _, key := range slices.Sorted(maps.Keys(e.xattrs)) {
		h.record(xattrPrefix+escapeXattr.Replace(key), e.xattrs[key])
	}
	size := int64(len(h.records))
	if size > maxRecords {
		return tooLarge(e.path, "its extended attributes take more than 1 MiB")
	}
	pax := newHeader(&entry{}, "./PaxHeaders/entry", "", tar.TypeXHeader, size)
	_, err := w.Write(slices.Concat(pax.block[:], h.records, padding(size), h.block[:], extentMap))
	return err
}
