package treecopy

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// maxExtents keeps a file's list of extents within the 1 MiB that archive/tar reads.
	maxExtents = 25_000
	// linkOverhead is about what it costs to remember a file, beside its path.
	linkOverhead = 80
)

type saver struct {
	out      io.Writer
	excluded exclusions
	buffer   []byte
	// linked has the files of which some names are still to come.
	linked               map[inode]firstName
	linkMemory, linkUsed int
}

type inode struct{ device, number uint64 }

type firstName struct {
	path string
	// left counts the names that have not been met.
	left uint64
}

// save writes the tree at top as an archive. Files that go meanwhile are left out.
func save(out io.Writer, top *dir, excluded exclusions, linkMemory int) error {
	s := saver{out: out, excluded: excluded, buffer: make([]byte, bufferSize), linked: map[inode]firstName{}, linkMemory: linkMemory}
	if err := s.addDirectory(top); err != nil {
		return err
	}
	_, err := out.Write(make([]byte, 2*blockSize))
	return err
}

func (s *saver) addDirectory(d *dir) error {
	m, err := d.ownMetadata()
	if err != nil {
		return err
	}
	if err := writeHeader(s.out, &entry{metadata: m, path: d.path("."), kind: unix.S_IFDIR}); err != nil {
		return err
	}
	return d.each(func(name string, stat *unix.Stat_t) error {
		if err := s.add(d, name, stat); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	})
}

func (s *saver) add(d *dir, name string, stat *unix.Stat_t) (err error) {
	e := &entry{path: d.path(name), kind: kindOf(stat), device: stat.Rdev}
	switch {
	case s.excluded.cover(e.path), isStaging(d, name, stat):
		return nil
	case len(e.path) > maxPath:
		return tooLarge(e.path, "its path is longer than "+human.Size(maxPath))
	case e.kind == unix.S_IFDIR:
		return d.in(name, s.addDirectory)
	}
	if e.metadata, err = d.metadata(name, stat); err != nil {
		return err
	}
	id := inode{stat.Dev, stat.Ino}
	if first, seen := s.linked[id]; seen && stat.Nlink > 1 {
		if s.linked[id] = (firstName{first.path, first.left - 1}); first.left == 1 {
			delete(s.linked, id)
			s.linkUsed -= len(first.path) + linkOverhead
		}
		e.kind, e.target, e.xattrs = hardLink, first.path, nil
		return writeHeader(s.out, e)
	}
	if err := s.addContent(d, name, e); err != nil || stat.Nlink < 2 {
		return err
	}
	s.linked[id] = firstName{e.path, uint64(stat.Nlink) - 1} //nolint:unconvert // its type differs between processors
	if s.linkUsed += len(e.path) + linkOverhead; s.linkUsed > s.linkMemory {
		return tooLarge(e.path, fmt.Sprintf("more than %d files have hard links to keep", len(s.linked)-1))
	}
	return nil
}

func (s *saver) addContent(d *dir, name string, e *entry) error {
	switch e.kind {
	case unix.S_IFREG:
		return s.addFile(d, name, e)
	case unix.S_IFLNK:
		n, err := unix.Readlinkat(d.fd, name, s.buffer)
		if err != nil {
			return err
		}
		e.target = string(s.buffer[:n])
	}
	return writeHeader(s.out, e)
}

// addFile saves a file that grows, as a log does, with the size that it had when it was opened.
func (s *saver) addFile(d *dir, name string, e *entry) error {
	// The flags keep a pipe or link that has taken the file's place from hanging or misleading the save.
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || kindOf(&stat) != unix.S_IFREG {
		return changed(d.absolute(name))
	}
	e.size, e.extents = stat.Size, extentsOf(fd, stat.Size)
	e.sparse = e.stored() < e.size
	if err := writeHeader(s.out, e); err != nil {
		return err
	}
	for _, x := range e.extents {
		for at := x.offset; at < x.end(); {
			n, err := unix.Pread(fd, s.buffer[:min(bufferSize, x.end()-at)], at)
			if err != nil {
				return err
			} else if n == 0 {
				return changed(d.absolute(name))
			}
			if _, err := s.out.Write(s.buffer[:n]); err != nil {
				return err
			}
			at += int64(n)
		}
	}
	_, err = s.out.Write(padding(e.stored()))
	return err
}

// extentsOf lists the parts of a file that hold data. If there are too many, the smallest holes
// are saved as zeros, which a restore turns into holes again.
func extentsOf(fd int, size int64) (extents []extent) {
	var smallestHole int64 = 1
	for at := int64(0); at < size; {
		start, err := unix.Seek(fd, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || start >= size {
			break
		}
		end, holeErr := unix.Seek(fd, start, unix.SEEK_HOLE)
		if err != nil || holeErr != nil || end <= start {
			return []extent{{0, size}} // the file system does not tell, or the file is changing
		}
		at = min(end, size)
		extents = appendExtent(extents, extent{start, at - start}, smallestHole)
		for len(extents) > maxExtents {
			smallestHole *= 2
			joined := extents[:0]
			for _, x := range extents {
				joined = appendExtent(joined, x, smallestHole)
			}
			extents = joined
		}
	}
	return extents
}

func appendExtent(extents []extent, next extent, smallestHole int64) []extent {
	if n := len(extents); n > 0 && next.offset-extents[n-1].end() < smallestHole {
		extents[n-1].length = next.end() - extents[n-1].offset
		return extents
	}
	return append(extents, next)
}

func changed(path string) error {
	return proto.CodeBackupFailed.Errorf("cannot save %s: it changed while it was being read", quote(path)).
		WithHint("pause or stop the sandbox, and try again")
}

func tooLarge(path, why string) error {
	return proto.CodeTooLarge.Errorf("cannot save %s: %s", quote(path), why).WithHint("remove or move that, and try again")
}
